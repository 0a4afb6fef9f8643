//! Any bytes as one of the kernel's records.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    std::hint::black_box(contend_record::parse_perf_record(bytes));
});

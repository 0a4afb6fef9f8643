//! Any bytes as a counter log, and then through the default estimator.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(log) = contend_counters::log::parse(bytes, None) {
        std::hint::black_box(contend_counters::Estimator::default().estimate(&log.series).is_ok());
    }
});

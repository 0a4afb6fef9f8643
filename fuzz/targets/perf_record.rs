//! Any bytes as an event's attributes, and then as one of its records.

#![no_main]

use contend_record::perf::record::{Body, Layout};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((attributes, record)) = bytes.split_at_checked(104) else { return };
    let layout = Layout::of(&contend_record::perf::attributes_from(attributes));
    if let Some(Body::Sample(sample)) = layout.parse(record).map(|record| record.body) {
        std::hint::black_box((sample.snapshot().is_some(), sample.call_chain().count(), layout.id(record)));
    }
});

//! Well-formed items that make no sense, straight into the analysis.

#![no_main]

#[path = "../../crates/contend-trace/tests/trace/nonsense.rs"]
mod nonsense;
#[path = "../../crates/contend-analysis/tests/analysis/soundness.rs"]
mod soundness;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut analysis = contend_analysis::Analysis::default();
    nonsense::items(bytes).into_iter().for_each(|item| analysis.take(item));
    assert_eq!(soundness::faults(&analysis.finish(Default::default())), []);
});

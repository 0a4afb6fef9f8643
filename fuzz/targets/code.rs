//! Any bytes as a function and what follows it, analysed and probed in every way.

#![no_main]

#[path = "../../crates/contend-code/tests/machine/ordeal.rs"]
mod ordeal;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| ordeal::ordeal(bytes));

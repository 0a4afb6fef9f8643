//! Synthetic traces in; times, chosen events and combined reports out.

#![expect(clippy::single_range_in_vec_init, reason = "a filter takes a list of ranges")]

mod ask;
mod chaos;
mod jobs;
#[path = "../../../contend-trace/tests/trace/nonsense.rs"]
mod nonsense;
mod parts;
mod robustness;
mod schedule;
#[allow(dead_code)]
#[path = "../analysis/script.rs"]
mod script;
#[path = "../analysis/soundness.rs"]
mod soundness;

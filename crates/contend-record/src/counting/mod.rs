//! Counts events, which take turns on the counters.

#[derive(Default)]
pub struct Options {}

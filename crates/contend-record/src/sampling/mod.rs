//! Samples of an event that the user chose.

#[derive(Default)]
pub struct Options {}

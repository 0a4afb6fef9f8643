//! What a long recording keeps.

#[derive(Default)]
pub struct Options {}

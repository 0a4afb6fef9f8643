//! The kernel's level, with privilege.

#[derive(Default)]
pub struct Options {}

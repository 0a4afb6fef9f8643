//! Markers and user-level schedulers, as a user meets them.

fn main() {}

//! `threads`, `events`, `export` and combined reports, as a user meets them.

fn main() {}

//! `stat` and `estimate`, as a user meets them.

fn main() {}

//! `cache`, as a user meets them.

fn main() {}

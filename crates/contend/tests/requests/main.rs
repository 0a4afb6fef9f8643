//! `requests`, `--keep-last` and the kernel level, as a user meets them.

fn main() {}

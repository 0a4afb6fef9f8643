//! `--sample`, `import` and the cost model, as a user meets them.

fn main() {}

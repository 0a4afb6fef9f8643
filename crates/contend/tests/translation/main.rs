//! Programs under the translator, as a user meets them.

fn main() {}

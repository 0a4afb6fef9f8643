//! Programs under the translator, as a user meets them.

mod behaviour;
mod streams;
#[path = "../suite/mod.rs"]
#[allow(dead_code)]
mod suite;

fn main() -> std::process::ExitCode {
    suite::run([behaviour::all(), streams::all()].into_iter().flatten())
}

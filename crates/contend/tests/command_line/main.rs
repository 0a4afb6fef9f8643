//! The commands, options, exit codes and JSON, as a user meets them.

#[path = "../events/mod.rs"]
mod events;
mod failures;
mod json;
mod options;
mod probes;
#[path = "../suite/mod.rs"]
mod suite;
mod terminal;

fn main() -> std::process::ExitCode {
    suite::run([failures::all(), options::all(), probes::all(), json::all(), terminal::all()].into_iter().flatten())
}

//! Markers and user-level schedulers, as a user meets them.

#[path = "../events/mod.rs"]
#[allow(dead_code)]
mod events;
mod marks;
#[path = "../suite/mod.rs"]
mod suite;
mod tasks;

fn main() -> std::process::ExitCode {
    suite::run(marks::all().into_iter().chain(tasks::all()))
}

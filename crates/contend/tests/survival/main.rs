//! However a run ends, the program is unharmed, and the recording opens and says what it lacks.

mod endings;
#[path = "../events/mod.rs"]
mod events;
mod privacy;
mod reach;
mod recorder;
#[path = "../suite/mod.rs"]
mod suite;

fn main() -> std::process::ExitCode {
    suite::run([endings::all(), recorder::all(), reach::all(), privacy::all()].into_iter().flatten())
}

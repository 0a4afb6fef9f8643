//! `threads`, `events`, `export` and combined reports, as a user meets them.

#[path = "../../../contend-analysis/tests/queries/chaos.rs"]
mod chaos;
mod clusters;
mod exports;
mod questions;
mod relay;
#[path = "../suite/mod.rs"]
mod suite;

fn main() -> std::process::ExitCode {
    suite::run([questions::all(), exports::all(), clusters::all()].into_iter().flatten())
}

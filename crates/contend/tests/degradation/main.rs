//! Where something is denied, Contend gives the best result that it can, and says what is missing and how to get it.

mod limits;
mod programs;
#[path = "../suite/mod.rs"]
mod suite;

use contend_lab::Document;

/// The problem that `pair lock` plants.
fn finds_the_lock(report: &Document) -> bool {
    report.finds("lock", "take_turn")
}

fn main() -> std::process::ExitCode {
    suite::run(limits::all().into_iter().chain(programs::all()))
}

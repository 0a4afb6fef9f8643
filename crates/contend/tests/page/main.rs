//! `--html`, as a user meets it: the file, and the page in headless Chromium.

mod browser;
mod commands;
mod files;
#[path = "../../../contend-trace/tests/trace/nonsense.rs"]
mod nonsense;
mod recordings;
mod report;
#[path = "../../../contend-analysis/tests/analysis/script.rs"]
#[allow(dead_code)]
mod script;
#[path = "../../../contend-analysis/tests/analysis/soundness.rs"]
mod soundness;
#[path = "../suite/mod.rs"]
mod suite;

fn main() -> std::process::ExitCode {
    suite::run(files::all().into_iter().chain(report::all()).chain(commands::all()))
}

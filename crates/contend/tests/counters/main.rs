//! `stat` and `estimate`, as a user meets them.

mod estimate;
mod stat;
#[path = "../suite/mod.rs"]
mod suite;

fn main() -> std::process::ExitCode {
    suite::run([stat::all(), estimate::all()].into_iter().flatten())
}

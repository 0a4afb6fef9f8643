//! `--sample`, `import` and the cost model, as a user meets them.

mod chosen;
mod costs;
mod damage;
#[path = "../events/mod.rs"]
#[allow(dead_code)]
mod events;
mod import;
mod precise;
mod samples;
#[path = "../suite/mod.rs"]
mod suite;

fn main() -> std::process::ExitCode {
    suite::run([chosen::all(), costs::all(), import::all(), damage::all(), precise::all()].into_iter().flatten())
}

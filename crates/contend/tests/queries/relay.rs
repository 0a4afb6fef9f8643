//! The one recording of `relay.c` that most tests ask about.

use std::sync::OnceLock;

use contend_lab::{Document, Workbench};
use serde_json::Value;

use crate::suite::bench;

pub const ROUNDS: u64 = 40;
pub const TASKS: u64 = 4;

/// With the CPU time that the kernel charged each task. A static would never remove its folder, so it keeps only bytes.
pub fn recorded() -> (Workbench, Vec<u64>) {
    static RUN: OnceLock<(Vec<u8>, Vec<u64>)> = OnceLock::new();
    let (trace, charged) = RUN.get_or_init(|| {
        let bench = bench(&["queries/relay"]);
        let outcome = bench.run(&format!("contend record --no-solo --probe compute -- ./relay {ROUNDS}")).exited(0);
        let charged = outcome.stdout.lines().map(|line| line.parse().unwrap()).collect();
        (std::fs::read(bench.path("contend.trace")).unwrap(), charged)
    });
    let bench = bench(&[]);
    std::fs::write(bench.path("contend.trace"), trace).unwrap();
    (bench, charged.clone())
}

#[track_caller]
pub fn ask(bench: &Workbench, command: &str) -> Document {
    Document::parse(&bench.run(&format!("contend {command} --json -")).exited(0).stdout)
}

pub fn total(rows: &[Value], field: &str) -> u64 {
    rows.iter().map(|row| row[field].as_u64().expect(field)).sum()
}

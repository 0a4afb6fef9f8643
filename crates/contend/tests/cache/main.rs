//! `cache`, as a user meets it.

mod classes;
mod options;
mod sharing;
#[path = "../suite/mod.rs"]
#[allow(dead_code)]
mod suite;

use contend_lab::{Document, Workbench};
use serde_json::Value;

fn main() -> std::process::ExitCode {
    suite::run([classes::all(), sharing::all(), options::all()].into_iter().flatten())
}

/// Runs a line in which `CACHE` stands for the command.
#[track_caller]
fn emulate(bench: &Workbench, line: &str) -> Document {
    bench.run(&line.replace("CACHE", "contend cache --json cache.json")).exited(0);
    Document::parse(&std::fs::read_to_string(bench.path("cache.json")).unwrap())
}

/// The entry of a list whose field has this in it.
#[track_caller]
fn entry<'a>(report: &'a Document, list: &str, field: &str, part: &str) -> &'a Value {
    let found = report.list(list).iter().find(|entry| entry[field].as_str().is_some_and(|text| text.contains(part)));
    found.unwrap_or_else(|| panic!("no {part} among the {list}"))
}

/// Cold, capacity, conflict, true sharing and false sharing.
fn classes(entry: &Value, level: usize) -> [u64; 5] {
    ["cold", "capacity", "conflict", "true_sharing", "false_sharing"]
        .map(|class| entry["levels"][level][class].as_u64().unwrap())
}

#[track_caller]
fn assert_near(found: u64, expected: u64, tolerance: f64) {
    assert!(found.abs_diff(expected) as f64 <= tolerance * expected as f64, "{found} is not near {expected}");
}

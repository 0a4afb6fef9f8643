//! The fields that other tools rely on.

use crate::suite::{KERNEL_RECORDS, bench, trials};
use contend_lab::Document;
use libtest_mimic::Trial;
use serde_json::Value;

pub fn all() -> Vec<Trial> {
    trials![
        the_json_has_every_documented_field,
        run_and_report_write_the_same_json,
        each_threads_account_sums_to_its_lifetime if KERNEL_RECORDS,
    ]
}

fn assert_fields<'a>(objects: impl IntoIterator<Item = &'a Value>, fields: &str) {
    let objects: Vec<_> = objects.into_iter().collect();
    assert!(!objects.is_empty(), "nothing has {fields}");
    for field in fields.split_whitespace() {
        objects.iter().for_each(|object| assert!(object.get(field).is_some(), "no {field} in {object:#}"));
    }
}

fn the_json_has_every_documented_field() {
    let report = bench(&["pair"]).best_of_three("contend run -- ./pair lock 300", |it| it.finds("lock", "take_turn"));
    let findings = report.list("findings");
    assert_eq!(report.0["version"], 1);
    assert_fields([&report.0["recording"]], "wall_ns events samples lost_events predicted_overhead missing");
    assert_fields(findings, "function file line callers inlined score score_low score_high sci cause resource");
    assert_fields(findings, "culprits speedup speedup_low speedup_high advice");
    assert_fields(findings.iter().flat_map(|it| it["culprits"].as_array().unwrap()), "function thread share");
    assert_fields(report.list("blocks"), "function kind file line calls total_ns sci score");
    for finding in findings {
        let number = |field: &str| finding[field].as_f64().unwrap();
        assert!([0.0, number("score_low"), number("score"), number("score_high"), 1.0].is_sorted(), "{finding:#}");
        assert!(["speedup_low", "speedup", "speedup_high"].map(number).is_sorted(), "{finding:#}");
    }
}

fn run_and_report_write_the_same_json() {
    let bench = bench(&["pair"]);
    let later = bench.observe("contend run --json run.json -- ./pair lock 100");
    assert_eq!(Document::parse(&std::fs::read_to_string(bench.path("run.json")).unwrap()), later);
}

fn each_threads_account_sums_to_its_lifetime() {
    let report = bench(&["pair"]).observe("contend run -- sh -c './pair lock 200 && ./pair share 200'");
    assert!(report.list("threads").len() >= 6);
    for thread in report.list("threads") {
        let parts = ["running_ns", "spinning_ns", "runnable_ns", "blocked_ns", "idle_ns", "observer_ns"];
        let sum: Option<u64> = parts.iter().map(|part| thread[part].as_u64()).sum();
        assert_eq!(sum, thread["lifetime_ns"].as_u64(), "{thread:#}");
        let reasons: Option<u64> = thread["blocked_by"].as_object().unwrap().values().map(Value::as_u64).sum();
        assert_eq!(reasons, thread["blocked_ns"].as_u64(), "{thread:#}");
    }
}

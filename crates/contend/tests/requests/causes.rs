//! `requests` on servers with planted noise.

use contend_lab::{Document, Workbench};
use libtest_mimic::Trial;
use serde_json::Value;

use crate::DISK;
use crate::suite::{KERNEL_RECORDS, bench, trials};

pub fn all() -> Vec<Trial> {
    trials![
        a_cpu_hog_is_preemption if KERNEL_RECORDS,
        a_lock_holder_is_named if KERNEL_RECORDS,
        page_faults_are_paging if KERNEL_RECORDS,
        fsync_is_disk if DISK,
        a_sleep_is_sleep if KERNEL_RECORDS,
        more_to_do_is_work if KERNEL_RECORDS,
        a_request_is_followed_into_another_process,
        one_command_records_and_explains_and_ends_as_the_program_did,
        a_stream_prints_summaries_and_keeps_only_the_slow,
        a_recording_without_requests_says_how_to_get_some,
    ]
}

fn requests(bench: &Workbench, options: &str) -> Document {
    Document::parse(&bench.run(&format!("contend requests --json - {options}")).exited(0).stdout)
}

/// Through a probe with the tests' own privilege, and through markers with none. Returns the culprits of the cause.
fn assert_found(noise: &str, cause: &str) -> String {
    let programs = ["requests/noisy_server", "requests/noisy_server-marked"];
    let mut culprits = String::new();
    for (bench, command) in [
        (bench(&programs), "--probe handle -- ./noisy_server"),
        (bench(&programs).unprivileged(), "./noisy_server-marked"),
    ] {
        let hit = bench.run(&format!("contend record {command} {noise} 6000")).exited(0).stdout;
        let document = requests(&bench, "");
        let all = document.list("requests");
        assert_eq!(all.len(), 6000);
        let hit: Vec<_> = hit.lines().map(|id| &all[id.parse::<usize>().unwrap() - 1]).collect();
        let wrong: Vec<_> = hit.iter().filter(|request| request["cause"] != cause).collect();
        assert!(!hit.is_empty() && wrong.len() <= 1 + hit.len() / 10, "of {}: {wrong:#?}", hit.len());
        let causes = document.0["kinds"][0]["causes"].as_array().unwrap();
        culprits += &causes.iter().find(|own| own["cause"] == cause).unwrap()["culprits"].to_string();
    }
    culprits
}

fn a_cpu_hog_is_preemption() {
    assert!(assert_found("hog", "preemption").contains("compactor"));
}

fn a_lock_holder_is_named() {
    assert!(assert_found("lock", "lock").contains("table_lock, released by compactor"));
}

fn page_faults_are_paging() {
    assert_found("faults", "paging");
}

fn fsync_is_disk() {
    assert!(assert_found("fsync", "disk").contains("/journal"));
}

fn a_sleep_is_sleep() {
    assert_found("sleep", "sleep");
}

fn more_to_do_is_work() {
    assert_found("work", "work");
}

fn a_request_is_followed_into_another_process() {
    let bench = bench(&["requests/relay"]);
    bench.run("contend record ./relay").exited(0);
    let document = requests(&bench, "--slower-than 4ms --show 20");
    assert!(document.list("requests").iter().filter_map(|request| request["id"].as_u64()).eq(1..=100));
    assert!(document.list("requests").iter().skip(9).step_by(10).all(|request| request["cause"] == "queueing"));
    let steps = document.0["shown"][0]["timeline"].as_array().unwrap();
    assert_eq!(
        steps.iter().filter_map(|step| step["duration_ns"].as_u64()).sum::<u64>(),
        document.0["shown"][0]["duration_ns"]
    );
    assert!(bench.run("contend requests --show 20").exited(0).stdout.contains("queueing"));
    bench.run("contend requests --show 101").exited(2).said("no whole request has the id 101");
}

fn one_command_records_and_explains_and_ends_as_the_program_did() {
    let bench = bench(&["requests/many_requests"]);
    let outcome = bench.run("contend requests --of handle -- sh -c './many_requests 5000; exit 3'").exited(3);
    assert!(outcome.stdout.is_empty() && outcome.stderr.lines().all(|line| line.len() <= 80), "{outcome:#?}");
    outcome.said("handle: 5000 requests").said("p99.9").said("--of handle --show");
    bench.run("contend requests --json - -- ./many_requests 1").exited(125).said("would mix");
    bench.run("contend requests --budget 5").exited(2);
}

fn a_stream_prints_summaries_and_keeps_only_the_slow() {
    let bench = bench(&["requests/many_requests"]);
    let outcome = bench.run("contend requests --every 100ms --json slow.json -- ./many_requests 500000").exited(0);
    assert!(outcome.stderr.matches(" s  get: ").count() >= 2, "{outcome:#?}");
    let document = Document::parse(&std::fs::read_to_string(bench.path("slow.json")).unwrap());
    let slow: &[Value] = document.list("requests");
    assert!(
        (400..50_000).contains(&slow.len()) && slow.iter().all(|request| request["slow"] == true),
        "{}",
        slow.len()
    );
    assert!(!bench.path("contend.trace").exists());
}

fn a_recording_without_requests_says_how_to_get_some() {
    let bench = bench(&["requests/many_requests"]);
    bench.run("contend record true").exited(0);
    bench.run("contend requests").exited(2).said("--of FUNCTION -- PROGRAM");
    bench.run("contend record --probe handle ./many_requests 10").exited(0);
    bench.run("contend requests --of handel").exited(2).said("There are: get, handle");
}

//! `--keep-last`: what is saved, and when.

use contend_lab::{Document, Workbench};
use libtest_mimic::Trial;

use crate::suite::{bench, trials};

pub fn all() -> Vec<Trial> {
    trials![the_window_is_saved_on_a_signal_on_a_marker_and_at_the_end, requests_in_a_window_are_whole]
}

/// The report is of the last half second alone, and still knows the threads that began before it.
fn assert_is_window(bench: &Workbench, trace: &str) {
    let report = bench.report(trace);
    let wall = report.count("wall_ns");
    assert!(wall >= 500_000_000 && !report.missing().concat().contains("cut short"), "{:#}", report.0["recording"]);
    let threads = report.list("threads");
    assert_eq!(threads.iter().filter(|thread| thread["name"] == "contender").count(), 2);
    assert!(threads.iter().all(|thread| thread["lifetime_ns"].as_u64().unwrap() <= wall));
    let losses = [report.list("findings"), report.list("not_worth_fixing")].concat();
    let locks: Vec<_> = losses.iter().filter(|loss| loss["cause"] == "lock").map(|loss| &loss["resource"]).collect();
    assert_eq!(locks, ["late_lock"], "{}", bench.details(trace));
}

fn the_window_is_saved_on_a_signal_on_a_marker_and_at_the_end() {
    let bench = bench(&["requests/phases"]);
    std::fs::write(bench.path("contend.trace.1"), "kept").unwrap();
    let mut job = bench.start("contend record --keep-last 0.5 --snapshots 2 ./phases");
    job.expect("ready");
    // The program has no handler, and would die of a signal that was passed on.
    job.signal(libc::SIGUSR2);
    job.wait_until("snapshot", || bench.path("contend.trace.2").exists().then_some(()));
    job.send("\n");
    job.wait_until("snapshot", || bench.path("contend.trace.3").exists().then_some(()));
    job.send("\n");
    job.finish().exited(0).said("contend report contend.trace.3");
    ["contend.trace.2", "contend.trace.3", "contend.trace"].iter().for_each(|trace| assert_is_window(&bench, trace));
    assert_eq!(std::fs::read_to_string(bench.path("contend.trace.1")).unwrap(), "kept");
    assert!(!bench.path("contend.trace.4").exists());
    bench.report("contend.trace").admits("--snapshots");
}

fn requests_in_a_window_are_whole() {
    let bench = bench(&["requests/many_requests"]);
    bench.run("contend record --keep-last 0.05 --probe handle ./many_requests 300000").exited(0);
    let list = |of| Document::parse(&bench.run(&format!("contend requests --of {of} --json -")).exited(0).stdout);
    let ids: Vec<_> = list("get").list("requests").iter().filter_map(|request| request["id"].as_u64()).collect();
    assert!(ids[0] > 100_000 && ids.iter().copied().eq(ids[0]..=300_000), "from {}", ids[0]);
    assert!(list("handle").list("requests").len().abs_diff(ids.len()) <= 1);
}

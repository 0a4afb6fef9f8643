//! What the options of `run` promise, and the demo.

use crate::events::holds;
use crate::suite::{KERNEL_RECORDS, bench, trials};
use contend_lab::{Document, first_success};
use libtest_mimic::Trial;

pub fn all() -> Vec<Trial> {
    trials![
        fail_above_turns_a_high_score_into_exit_1,
        the_programs_own_failure_outranks_the_gate,
        no_solo_holds_no_thread,
        a_smaller_budget_observes_less if KERNEL_RECORDS,
        duration_ends_the_recording_but_not_the_program,
        the_demo_finds_its_three_problems,
    ]
}

fn fail_above_turns_a_high_score_into_exit_1() {
    let bench = bench(&["pair"]);
    bench.best_of_three("contend run --fail-above 1 -- ./pair lock 300", |report| report.has_cause("lock"));
    bench.run("contend report --fail-above 0.01").exited(1).said("above");
    bench.run("contend report --fail-above 1").exited(0);
    bench.run("contend run --fail-above 0.01 -- true").exited(0);
    let gated =
        first_success(|| bench.run("contend run --fail-above 0.01 -- ./pair lock 300").code.filter(|code| *code != 0));
    assert_eq!(gated, Some(1));
}

fn the_programs_own_failure_outranks_the_gate() {
    bench(&["pair"]).run("contend run --fail-above 0.01 -- sh -c './pair lock 300; exit 3'").exited(3);
}

fn no_solo_holds_no_thread() {
    let bench = bench(&["pair"]);
    let trace = bench.path("contend.trace");
    bench.best_of_three("contend run -- ./pair share 600", |_| !holds(&trace).is_empty());
    let report = bench.observe("contend run --no-solo -- ./pair share 600");
    assert_eq!((report.count("solo_windows"), holds(&trace)), (0, vec![]));
    report.admits("--no-solo");
}

fn a_smaller_budget_observes_less() {
    let bench = bench(&["pair"]);
    let generous = bench.observe("contend run --budget 30 -- ./pair share 1000");
    let overhead = |report: &Document| report.0["recording"]["predicted_overhead"].as_f64().unwrap();
    bench.best_of_three("contend run --budget 0.5 -- ./pair share 1000", |frugal| {
        frugal.count("events") < generous.count("events") && overhead(frugal) < overhead(&generous).min(0.05)
    });
}

fn duration_ends_the_recording_but_not_the_program() {
    let bench = bench(&["pair"]);
    let mut job = bench.start("contend run --duration 0.2 -- ./pair lock");
    job.expect("ready");
    let has_summary = || bench.report("contend.trace").0["recording"]["predicted_overhead"].as_f64();
    job.wait_until("finished recording", || bench.path("contend.trace").exists().then(has_summary).flatten());
    job.send("\n");
    job.expect("alive");
    assert!(job.finish().exited(0).stdout.ends_with("done\n"));
    let wall = bench.report("contend.trace").count("wall_ns");
    assert!((200_000_000..5_000_000_000).contains(&wall), "{wall} ns");
}

fn the_demo_finds_its_three_problems() {
    let causes = ["lock", "false-sharing", "imbalance"];
    bench(&[]).best_of_three("contend demo", |report| causes.iter().all(|cause| report.has_cause(cause)));
}

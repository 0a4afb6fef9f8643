//! A recording covers the program's descendants, and needs none of their files afterwards.

use crate::suite::{KERNEL_RECORDS, bench, trials};
use libtest_mimic::Trial;

pub fn all() -> Vec<Trial> {
    trials![
        children_are_followed_through_fork_and_exec,
        a_child_with_a_cleared_environment_is_named_as_missed if KERNEL_RECORDS,
        the_report_is_the_same_without_the_binary,
        a_binary_deleted_while_it_runs_is_still_named,
    ]
}

fn children_are_followed_through_fork_and_exec() {
    let line = r#"contend run -- sh -c 'sh -c "exec ./pair lock 300" & wait'"#;
    let report = bench(&["pair"]).best_of_three(line, |report| report.finds("lock", "take_turn"));
    assert_eq!((report.processes(), report.list("threads").len()), (2, 4));
    assert!(!report.missing().concat().contains("Lock waits"), "{:?}", report.missing());
}

fn a_child_with_a_cleared_environment_is_named_as_missed() {
    let report = bench(&["pair"]).observe("contend run -- sh -c 'env -i ./pair lock 100; true'");
    assert!(report.admits("LD_PRELOAD").contains("pair"));
    assert_eq!(report.list("threads").len(), 4);
}

fn the_report_is_the_same_without_the_binary() {
    let bench = bench(&["pair", "crowd"]);
    let original = bench.best_of_three("contend record -- ./pair lock 300", |it| it.finds("lock", "take_turn"));
    bench.run("cp crowd pair").exited(0);
    assert_eq!(bench.report("contend.trace"), original);
    bench.run("rm pair").exited(0);
    bench.run("mv contend.trace bin/moved").exited(0);
    assert_eq!(bench.report("bin/moved"), original);
}

fn a_binary_deleted_while_it_runs_is_still_named() {
    let bench = bench(&["pair"]);
    let job = bench.start("contend record -- ./pair lock");
    job.expect("ready");
    job.wait_until("named function on disk", || bench.details("contend.trace").contains("take_turn").then_some(()));
    bench.run("rm pair").exited(0);
    job.finish().exited(0);
    let details = bench.details("contend.trace");
    assert!(details.contains("take_turn (pair.c:"), "{details}");
}

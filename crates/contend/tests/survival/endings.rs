//! The program is interrupted, crashes or is killed. Contend ends as it did, with a whole recording.

use crate::suite::{bench, trials};
use contend_lab::{Job, Workbench};
use libc::{SIGINT, SIGKILL, SIGSEGV};
use libtest_mimic::Trial;
use std::time::Duration;

pub fn all() -> Vec<Trial> {
    trials![
        ctrl_c_reaches_the_program_exactly_once,
        an_interrupt_to_contend_alone_is_passed_on,
        a_second_interrupt_reaches_the_program_too,
        a_crash_leaves_a_whole_recording,
        a_killed_program_leaves_a_whole_recording,
    ]
}

fn assert_whole(bench: &Workbench, threads: usize) {
    let report = bench.report("contend.trace");
    assert!(!report.missing().concat().contains("cut short"), "{:?}", report.missing());
    assert_eq!(report.list("threads").len(), threads);
}

fn interrupted_once(bench: &Workbench, interrupt: fn(&Job, i32)) -> Job {
    let job = bench.start("contend run -- ./interruptible");
    job.expect("ready");
    interrupt(&job, SIGINT);
    job.expect("interrupted");
    // Time for a second copy to arrive, which would kill the program.
    std::thread::sleep(Duration::from_millis(300));
    assert!(job.outcome().is_none(), "{:#?}", job.outcome());
    job
}

fn assert_winds_down(interrupt: fn(&Job, i32)) {
    let bench = bench(&["interruptible"]);
    let outcome = interrupted_once(&bench, interrupt).finish();
    assert_eq!(outcome.exited(0).said("contend.trace").stdout, "ready\ninterrupted\ndone\n");
    assert_whole(&bench, 1);
}

fn ctrl_c_reaches_the_program_exactly_once() {
    assert_winds_down(Job::signal_group);
}

fn an_interrupt_to_contend_alone_is_passed_on() {
    assert_winds_down(Job::signal);
}

fn a_second_interrupt_reaches_the_program_too() {
    let bench = bench(&["interruptible"]);
    for second in [Job::signal_group, Job::signal] {
        let job = interrupted_once(&bench, Job::signal_group);
        second(&job, SIGINT);
        job.wait().died_of(SIGINT).said("contend.trace");
        assert_whole(&bench, 1);
    }
}

fn assert_survives(signal: i32) {
    let bench = bench(&["pair"]);
    let job = bench.start("contend run -- ./pair lock");
    let program = job.expect("ready");
    std::thread::sleep(Duration::from_millis(200));
    bench.run(&format!("sh -c 'kill -{signal} {program}'")).exited(0);
    job.wait().died_of(signal).said("contend.trace");
    assert_whole(&bench, 3);
}

fn a_crash_leaves_a_whole_recording() {
    assert_survives(SIGSEGV);
}

fn a_killed_program_leaves_a_whole_recording() {
    assert_survives(SIGKILL);
}

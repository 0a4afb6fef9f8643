//! Threads that wait for one with more to do.

use contend_analysis::{Cause, Report};
use contend_trace::Class;

use crate::script::{MAIN, MS, SECOND, Script, rounds};
use crate::verdict::{assert_clean, assert_names, assert_near, culprit, only};

/// In each round of 10 ms, thread 3 works throughout and thread 2 for `short`.
fn meet_at_a_barrier(short: u64) -> Report {
    let mut script = Script::on_cpus(2);
    script.team(&[SECOND; 2]);
    script.global(0x1000, "step_done");
    for (_, round) in rounds(0..SECOND, 10 * MS) {
        for (tid, length, stack) in [(2, short, "edge_cells < step"), (3, 10 * MS - 10, "inner_cells < step")] {
            script.work(tid, tid - 2, round.start..round.start + length, stack);
            script.wait(tid, round.start + length..round.end, Class::Barrier, 0x1000, "pthread_barrier_wait < step");
        }
    }
    script.report()
}

#[test]
fn a_barrier_is_named_with_the_stragglers_code() {
    let report = meet_at_a_barrier(2 * MS);
    let finding = only(&report, Cause::Imbalance, "step");
    assert_names(finding, &["barrier step_done"]);
    assert_eq!((culprit(finding), finding.culprits[0].thread.as_deref()), ("inner_cells", Some("worker (3)")));
    assert_near(finding.speedup, 10.0 / 6.0, 0.02);
}

#[test]
fn threads_that_reach_a_barrier_together_lose_nothing() {
    assert_clean(&meet_at_a_barrier(10 * MS - 20));
}

/// Each thread has its CPU for 20 ms in 30, works for its given part of that, and spins for the rest.
fn openmp_imbalances_beside_a_hog(works: [u64; 2]) -> usize {
    let mut script = Script::on_cpus(2);
    script.team(&[3 * SECOND; 2]);
    for (_, round) in rounds(0..3 * SECOND, 30 * MS) {
        for (tid, work) in (2..).zip(works) {
            let (done, end) = (round.start + work, round.start + 20 * MS);
            script.on_cpu(tid, tid - 2, round.start..end, true);
            script.samples(tid, round.start..done, "row < region < GOMP_parallel", None, &[]);
            script.samples(tid, done..end, "GOMP_barrier < GOMP_parallel", Some(Default::default()), &[]);
        }
    }
    script.report().findings.iter().filter(|finding| finding.cause == Cause::Imbalance).count()
}

#[test]
fn another_process_neither_hides_an_openmp_imbalance_nor_makes_one() {
    assert_eq!(openmp_imbalances_beside_a_hog([3 * MS, 20 * MS]), 1);
    assert_eq!(openmp_imbalances_beside_a_hog([14 * MS, 14 * MS]), 0);
}

/// In every round, thread 2 is done after 2 ms and waits on a semaphore that thread 3 posts after 10.
fn meet_on_a_semaphore(jobs: [&str; 2]) -> Report {
    let mut script = Script::on_cpus(2);
    script.team(&[SECOND; 2]);
    script.global(0x1000, "step_done");
    script.work(3, 1, 0..SECOND, jobs[1]);
    for (_, round) in rounds(0..SECOND, 10 * MS) {
        script.work(2, 0, round.start..round.start + 2 * MS, jobs[0]);
        script.wake(3, round.end, Class::Semaphore, 0x1000, "sem_post < assist");
        script.wait(2, round.start + 2 * MS..round.end, Class::Semaphore, 0x1000, "sem_wait < step");
    }
    script.report()
}

#[test]
fn a_semaphore_is_a_barrier_only_between_threads_with_one_job() {
    let report = meet_on_a_semaphore(["cells", "cells"]);
    let finding = only(&report, Cause::Imbalance, "step");
    assert_names(finding, &["the wait on step_done"]);
    assert_near(finding.speedup, 10.0 / 6.0, 0.03);
    assert_clean(&meet_on_a_semaphore(["write_block", "compress"]));
}

fn join_after(jobs: [(u64, &str); 2]) -> Report {
    let mut script = Script::on_cpus(2);
    script.team(&jobs.map(|(end, _)| end));
    (0..).zip(jobs).for_each(|(cpu, (end, stack))| script.work(cpu + 2, cpu, 0..end, stack));
    script.report()
}

#[test]
fn a_join_is_named_with_the_stragglers_code() {
    let report = join_after([(200 * MS, "sum_rows"), (SECOND, "sum_rows")]);
    let finding = only(&report, Cause::Imbalance, "main");
    assert_names(finding, &["join"]);
    assert_eq!((culprit(finding), finding.culprits[0].thread.as_deref()), ("sum_rows", Some("worker (3)")));
    assert_near(finding.speedup, 1000.0 / 600.0, 0.01);
}

#[test]
fn threads_with_different_jobs_need_not_end_together() {
    assert_clean(&join_after([(200 * MS, "load_fonts"), (SECOND, "sum_rows")]));
}

/// In each round the main thread prepares alone, starts a helper, does a small `part`, and waits for the helper.
fn join_a_helper(part: &str) -> Report {
    let mut script = Script::on_cpus(2);
    for (number, round) in rounds(0..SECOND, 50 * MS) {
        let (helper, start) = (2 + number, round.start + 15 * MS);
        script.on_cpu(MAIN, 0, round.start..start + 5 * MS, false);
        script.samples(MAIN, round.start..start, "load_rows", None, &[]);
        script.samples(MAIN, start..start + 5 * MS, part, None, &[]);
        script.thread(helper, start..round.end - 2);
        script.work(helper, 1, start..round.end - 2, "sort_rows");
        script.wait(MAIN, start + 5 * MS..round.end - 1, Class::Join, helper.into(), "pthread_join < main");
    }
    script.report()
}

#[test]
fn a_joiner_is_judged_by_what_it_does_beside_its_team() {
    assert_near(only(&join_a_helper("sort_rows"), Cause::Imbalance, "main").speedup, 50.0 / 35.0, 0.02);
    assert_clean(&join_a_helper("load_fonts"));
}

#[test]
fn waiting_for_a_thread_that_lost_its_cpu_is_no_longer_work() {
    let mut script = Script::on_cpus(2);
    script.team(&[SECOND; 2]);
    for (_, round) in rounds(0..SECOND, 20 * MS) {
        script.work_until_preempted(2, 0, round.start..round.start + 8 * MS, "sum_rows");
        script.work(3, 1, round.start..round.start + 8 * MS, "sum_rows");
    }
    assert!(script.report().findings.iter().all(|finding| finding.cause != Cause::Imbalance));
}

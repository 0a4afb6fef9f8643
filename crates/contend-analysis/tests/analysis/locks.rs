//! Waits for locks, and what ending them would gain.

use std::ops::Range;

use contend_analysis::Cause;
use contend_trace::{Class, Nanos, Wake, What};

use crate::script::{MAIN, MS, SECOND, Script, rounds};
use crate::verdict::{assert_clean, assert_names, assert_near, culprit, only};

const LOCK: u64 = 0x1000;

/// Threads 2 and 3 hold the lock in turn, so that each waits half the time.
fn take_turns(script: &mut Script, span: Range<u64>) {
    script.global(LOCK, "pool.lock");
    for (round, span) in rounds(span, 5 * MS) {
        let (holder, waiter) = (2 + round % 2, 3 - round % 2);
        script.work(holder, holder - 2, span.clone(), "refill < serve");
        script.wake(holder, span.end, Class::Mutex, LOCK, "pthread_mutex_unlock < refill < serve");
        script.wait(waiter, span, Class::Mutex, LOCK, "pthread_mutex_lock < take < serve");
    }
}

#[test]
fn a_lock_is_named_with_its_waiter_and_holder_and_a_busier_decoy_is_not() {
    let mut script = Script::on_cpus(2);
    script.team(&[SECOND; 2]);
    take_turns(&mut script, 0..SECOND);
    script.global(0x2000, "statistics.lock");
    for (_, span) in rounds(0..SECOND, 500) {
        let tid = 2 + (span.start / (5 * MS) % 2) as u32;
        script.wait(tid, span.start..span.start + 1, Class::Mutex, 0x2000, "pthread_mutex_lock < count < serve");
    }
    let report = script.report();
    let finding = only(&report, Cause::Lock, "take");
    assert_eq!((finding.resource.as_deref(), culprit(finding)), (Some("pool.lock"), "refill"));
    assert_eq!(finding.callers, ["serve"]);
    assert_near(finding.score, 0.5, 1e-6);
    assert_near(finding.speedup, 2.0, 0.03);
}

#[test]
fn a_loss_off_the_critical_path_is_not_worth_fixing() {
    let mut script = Script::on_cpus(4);
    script.team(&[600 * MS, 600 * MS, SECOND]);
    take_turns(&mut script, 0..600 * MS);
    script.work(4, 2, 0..SECOND, "render");
    let report = script.report();
    assert!(report.findings.is_empty(), "{:#?}", report.findings);
    assert_names(&report.not_worth_fixing[0], &["pool.lock"]);
    assert_near(report.not_worth_fixing[0].score, 0.5, 1e-6);
    assert_near(report.not_worth_fixing[0].speedup, 1.0, 1e-6);
}

#[test]
fn the_gain_ends_where_another_path_becomes_critical() {
    // The pair would end at 300 ms instead of 600. The main thread also waits for `render`, then works for 400 ms.
    for (render_ends, wall_without_loss) in [(100, 700.0), (450, 850.0)] {
        let mut script = Script::on_cpus(4);
        script.team(&[600 * MS, 600 * MS, render_ends * MS]);
        take_turns(&mut script, 0..600 * MS);
        script.work(4, 2, 0..render_ends * MS, "render");
        script.work(MAIN, 0, 600 * MS..SECOND, "main");
        assert_near(only(&script.report(), Cause::Lock, "take").speedup, 1000.0 / wall_without_loss, 0.01);
    }
}

#[test]
fn a_gain_passes_to_the_thread_that_waits_for_the_result() {
    // Thread 4 is signalled at 600 ms, which would be 300, and then works for 400 ms.
    let mut script = Script::on_cpus(4);
    script.team(&[600 * MS, 600 * MS, SECOND]);
    take_turns(&mut script, 0..600 * MS);
    script.on_cpu(4, 2, 0..1, false);
    script.wake(3, 600 * MS, Class::Condition, 0x3000, "pthread_cond_signal < serve");
    script.wait(4, 1..600 * MS, Class::Condition, 0x3000, "pthread_cond_wait < render");
    script.work(4, 2, 600 * MS..SECOND, "render");
    assert_near(only(&script.report(), Cause::Lock, "take").speedup, 1000.0 / 700.0, 0.01);
}

#[test]
fn a_pool_that_waits_for_work_loses_nothing() {
    let mut script = Script::on_cpus(4);
    script.work(MAIN, 3, 0..SECOND, "produce < main");
    for tid in 2..5 {
        script.thread(tid, 0..SECOND);
        for (_, round) in rounds(0..SECOND, 20 * MS) {
            let woken = round.start + u64::from(tid) * 3 * MS;
            script.wake(MAIN, woken, Class::Condition, 0x3000, "pthread_cond_signal < produce < main");
            let asleep = (woken + MS).saturating_sub(20 * MS)..woken;
            script.wait(tid, asleep, Class::Condition, 0x3000, "pthread_cond_wait < next_job");
            script.work(tid, tid - 2, woken..woken + MS, "run_job");
        }
    }
    assert_clean(&script.report());
}

#[test]
fn a_waker_that_loses_its_cpu_has_not_lost_that_time_to_the_lock() {
    let mut script = Script::on_cpus(1);
    script.team(&[SECOND; 2]);
    for (round, span) in rounds(0..SECOND, 5 * MS) {
        let (tid, stack) = (2 + round % 2, script.stack("pthread_mutex_unlock < serve"));
        script.work_until_preempted(tid, 0, span.clone(), "serve");
        script.wait(tid, span.start + 10..span.start + 20, Class::Mutex, LOCK, "pthread_mutex_lock < serve");
        let wake = Wake { class: Class::Mutex, object: LOCK, stack, cost: Nanos::micros(5 * MS + 4), everyone: false };
        script.event(span.end - 2, tid, What::Wake(wake));
    }
    assert!(script.report().findings.iter().all(|finding| finding.cause != Cause::Lock));
}

#[test]
fn names_that_only_resemble_a_librarys_are_the_users() {
    let mut script = Script::on_cpus(2);
    script.team(&[SECOND; 2]);
    script.global(LOCK, "queue");
    for (round, span) in rounds(0..SECOND, 5 * MS) {
        script.work(2 + round % 2, round % 2, span.clone(), "rust_app::refill");
        let stack = "<std::sync::Mutex<rust_app::inputs::Queue>>::lock < rust_app::take";
        script.wait(3 - round % 2, span, Class::Mutex, LOCK, stack);
    }
    assert_eq!(only(&script.report(), Cause::Lock, "rust_app::take").resource.as_deref(), Some("queue"));
}

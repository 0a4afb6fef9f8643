//! Tasks that starve others, those that only seem to, and calls that follow a task.

use std::ops::Range;

use contend_trace::*;

use crate::script::{MAIN, MS, SECOND, Script, rounds};

const HOG: u64 = 1;
const VICTIM: u64 = 2;

fn runtime(group: Option<&str>) -> Script {
    let mut script = Script::on_cpus(2);
    for (id, name) in [(HOG, "hog"), (VICTIM, "victim")] {
        let label = Label { name: name.into(), group: group.map(String::from), ..Label::default() };
        script.define(Definition::Label(LabelId(id as u32), label));
    }
    script
}

fn step(script: &mut Script, time: u64, tid: u32, id: u64, step: TaskStep) {
    script.event(time, tid, What::Mark(Mark::Task { task: TaskKey { scheduler: Scheduler::Tokio, id }, step }));
}

fn poll(script: &mut Script, tid: u32, id: u64, span: Range<u64>) {
    step(script, span.start, tid, id, TaskStep::Run(Some(LabelId(id as u32))));
    step(script, span.end, tid, id, TaskStep::Suspend);
}

/// In each round the hog blocks for 20 ms, and the victim is woken and runs `after` that.
fn blocking(group: Option<&str>, after: u64) -> Script {
    let mut script = runtime(group);
    for (_, Range { start, .. }) in rounds(0..SECOND, 50 * MS) {
        let end = start + 20 * MS;
        script.on_cpu(MAIN, 0, start..start + 20, false);
        script.wait(MAIN, start + 15..end - 5, Class::Sync, 0, "fsync < save");
        script.on_cpu(MAIN, 0, end - 10..end + after + 100, false);
        poll(&mut script, MAIN, HOG, start + 10..end);
        step(&mut script, end + after, MAIN, VICTIM, TaskStep::Wake);
        poll(&mut script, MAIN, VICTIM, end + after + 1..end + after + 50);
    }
    script
}

#[test]
fn a_blocking_call_that_delays_a_task_is_reported_with_both_sides() {
    let report = blocking(None, 5).report();
    let (finding, starved) = (&report.findings[0], report.findings[0].starved.as_ref().unwrap());
    assert_eq!((starved.by.as_str(), starved.is_blocking, starved.runs), ("hog", true, 20));
    assert_eq!(finding.place.function.as_deref(), Some("victim"));
    assert_eq!(finding.culprits[0].place.function.as_deref(), Some("save"));
    assert!((0.18..0.22).contains(&finding.score), "{finding:#?}");
}

#[test]
fn a_blocking_call_behind_which_nobody_waited_is_no_finding() {
    assert!(blocking(None, 5 * MS).report().findings.is_empty());
}

#[test]
fn the_blocking_pool_may_block() {
    assert!(blocking(Some(BLOCKING_POOL), 5).report().findings.is_empty());
}

#[test]
fn a_fiber_that_awaits_work_is_not_blamed_but_one_that_writes_is() {
    let findings = |class: Class| {
        let mut script = runtime(None);
        for (_, Range { start, end }) in rounds(0..SECOND, 20 * MS) {
            script.on_cpu(MAIN, 0, start..start + 100, false);
            script.wait(MAIN, start + 90..end - 1, class, 0, "wait < schedule");
            for (time, id) in [(start + 10, VICTIM), (start + 30, VICTIM + 1), (start + 50, HOG)] {
                let task = TaskKey { scheduler: Scheduler::Fiber, id };
                script.event(
                    time,
                    MAIN,
                    What::Mark(Mark::Task { task, step: TaskStep::Run(Some(LabelId(id as u32))) }),
                );
            }
        }
        script.report().findings.iter().filter(|finding| finding.starved.is_some()).count()
    };
    assert_eq!([Class::Condition, Class::Sync].map(findings), [0, 1]);
}

/// The two take turns, each woken as the other begins.
fn computing(victims_turn: u64) -> Script {
    let mut script = runtime(None);
    script.work(MAIN, 0, 0..SECOND, "crunch");
    for (_, Range { start, end }) in rounds(0..SECOND, 20 * MS) {
        step(&mut script, start + 2, MAIN, VICTIM, TaskStep::Wake);
        poll(&mut script, MAIN, HOG, start + 1..end - victims_turn);
        poll(&mut script, MAIN, VICTIM, end - victims_turn + 1..end - 1);
    }
    script
}

#[test]
fn a_long_poll_that_delays_a_short_one_is_reported_without_a_gain() {
    let report = computing(100).report();
    assert!(!report.findings[0].starved.as_ref().unwrap().is_blocking);
    assert!(report.findings[0].score > 0.9 && report.findings[0].speedup == 1.0, "{:#?}", report.findings);
}

#[test]
fn equal_tasks_that_take_turns_are_no_finding() {
    assert!(computing(10 * MS).report().findings.is_empty());
}

#[test]
fn a_call_follows_its_task_to_another_thread() {
    let mut script = runtime(None);
    let block = script.block("parse");
    script.thread(2, 0..1000);
    script.on_cpu(MAIN, 0, 0..1000, false);
    script.on_cpu(2, 1, 0..620, true);
    script.on_cpu(2, 1, 650..1000, false);
    poll(&mut script, MAIN, HOG, 100..300);
    poll(&mut script, MAIN, VICTIM, 301..900);
    poll(&mut script, 2, HOG, 600..800);
    script.event(200, MAIN, What::Call(CallStep::Enter(block)));
    script.calls(2, &[(700, CallStep::Exit)]);
    let report = script.report();
    let parse = report.blocks.iter().find(|block| block.complete).unwrap();
    assert_eq!(
        [parse.total_ns, parse.running_ns, parse.runnable_ns, parse.suspended_ns],
        [200_000, 170_000, 30_000, 300_000].map(Some)
    );
}

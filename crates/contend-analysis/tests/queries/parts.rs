//! The report on a part of a run is that of a run which had only that part.

use contend_analysis::query::{Filter, Pattern, Selector};
use contend_analysis::{Cause, Report};
use contend_trace::{Class, Item, Mark, What};

use crate::ask::{between, member};
use crate::script::{MS, SECOND, Script, rounds};

/// Threads 2 and 3 work apart for a second, and then take turns at a lock for a second. Thread 4 never waits.
fn calm_then_contended() -> Script {
    let mut script = Script::on_cpus(3);
    script.team(&[2 * SECOND, 2 * SECOND, SECOND]);
    (2..=4).for_each(|tid| script.work(tid, tid - 2, 0..SECOND, "prepare"));
    for (round, span) in rounds(SECOND..2 * SECOND, 5 * MS) {
        let (holder, waiter) = (2 + round % 2, 3 - round % 2);
        script.work(holder, holder - 2, span.clone(), "refill < serve");
        script.call(holder, span.start + 1..span.end - 1, "refill");
        script.wake(holder, span.end, Class::Mutex, 0x1000, "pthread_mutex_unlock < refill < serve");
        script.wait(waiter, span, Class::Mutex, 0x1000, "pthread_mutex_lock < take < serve");
    }
    script
}

fn report(items: &[Item], filter: Filter) -> Report {
    member(items, &filter).into_report()
}

fn lock_score(report: &Report) -> Option<u32> {
    report
        .findings
        .iter()
        .find(|finding| finding.cause == Cause::Lock)
        .map(|finding| (finding.score * 100.0).round() as u32)
}

fn calls(report: &Report, function: &str) -> Option<u64> {
    report.blocks.iter().find(|block| block.place.function.as_deref() == Some(function))?.calls
}

#[test]
fn a_range_of_time_is_judged_by_itself() {
    let items = calm_then_contended().items();
    assert_eq!(lock_score(&report(&items, Filter::default())), Some(25));
    assert_eq!(lock_score(&report(&items, between(0..SECOND))), None);
    let late = report(&items, between(1500 * MS..3 * SECOND));
    assert_eq!((lock_score(&late), late.recording.wall_ns, calls(&late, "refill")), (Some(50), 500_000_000, Some(100)));
    assert_eq!(late.threads.iter().map(|thread| thread.tid).collect::<Vec<_>>(), [1, 2, 3]);
}

#[test]
fn what_lies_between_stop_and_start_is_cut_out() {
    let mut script = calm_then_contended();
    for (time, mark) in
        [(0, Mark::Stop), (1100, Mark::Start), (1300, Mark::Stop), (1602, Mark::Start), (1902, Mark::Stop)]
    {
        script.event(time * MS, 1, What::Mark(mark));
    }
    let report = report(&script.items(), Filter::default());
    assert_eq!(
        (lock_score(&report), report.recording.wall_ns, calls(&report, "refill")),
        (Some(50), 500_000_000, Some(100))
    );
}

#[test]
fn a_filter_keeps_the_findings_and_the_calls_of_what_it_names() {
    let (items, all) = (calm_then_contended().items(), Filter::default);
    let outcome = |filter| {
        let report = report(&items, filter);
        (lock_score(&report).is_some(), calls(&report, "refill"), calls(&report, "take"))
    };
    assert_eq!(outcome(Filter { threads: vec![Selector::Id(3)], ..all() }), (true, Some(100), Some(100)));
    assert_eq!(outcome(Filter { threads: vec![Selector::Id(4)], ..all() }), (false, None, None));
    assert_eq!(outcome(Filter { cpus: vec![2..=2], ..all() }), (false, None, None));
    assert_eq!(outcome(Filter { functions: vec![Pattern::new("take")], ..all() }), (true, None, Some(200)));
    assert_eq!(outcome(Filter { functions: vec![Pattern::new("prepare")], ..all() }), (false, None, None));
    assert_eq!(outcome(Filter { events: vec![Pattern::new("wait")], ..all() }), (true, None, Some(200)));
}

//! What is missing from a recording is said, and nothing is measured across it.

use contend_trace::CallStep::{Enter, Exit};
use contend_trace::{Damage, Nanos, Source, Usage, What};

use crate::script::{MS, SECOND, Script, analyse, rounds};
use crate::verdict::{account, assert_clean, assert_near, block};

fn lose_switches(script: &mut Script, time: u64) {
    script.event(time, 0, What::Lost { source: Source::Switches, count: 500 });
}

#[test]
fn a_call_that_spans_a_gap_is_counted_but_not_timed() {
    let mut script = Script::on_cpus(1);
    let enter = Enter(script.block("serve"));
    script.thread(2, 0..1000);
    script.calls(2, &[(0, enter), (10, Exit), (20, enter)]);
    script.gap(500);
    script.calls(2, &[(900, Exit), (910, enter), (920, Exit)]);
    let report = script.report();
    let serve = block(&report, "serve");
    assert_eq!((serve.calls, serve.total_ns, serve.sci), (Some(3), Some(20_000), Some(0.0)));
}

/// A thread is preempted, and next seen much later. The records that show it running in between are gone.
fn preempted_before(lose: fn(&mut Script, u64)) -> Script {
    let mut script = Script::on_cpus(1);
    script.team(&[SECOND]);
    script.work_until_preempted(2, 0, 0..50 * MS, "work");
    lose(&mut script, 949 * MS);
    script.work(2, 0, 950 * MS..SECOND, "work");
    script
}

#[test]
fn no_preemption_spans_a_gap() {
    assert_eq!(preempted_before(|_, _| {}).report().findings.len(), 1);
    assert_clean(&preempted_before(Script::gap).report());
}

#[test]
fn no_preemption_spans_lost_switch_records() {
    let report = preempted_before(lose_switches).report();
    assert_clean(&report);
    assert_eq!(report.recording.lost_events, 500);
    assert!(report.recording.missing.iter().any(|line| line.contains("500 of the kernel's records")));
}

#[test]
fn no_absence_within_a_call_spans_lost_switch_records() {
    let mut script = preempted_before(lose_switches);
    let enter = Enter(script.block("work"));
    script.calls(2, &[(MS, enter), (999 * MS, Exit)]);
    let runnable = block(&script.report(), "work").runnable_ns;
    assert!(runnable.is_none_or(|runnable| runnable <= 1_000_000), "{runnable:?}");
}

#[test]
fn switch_records_count_again_after_a_gap() {
    let mut script = Script::on_cpus(1);
    script.team(&[SECOND]);
    rounds(0..100 * MS, 10 * MS).for_each(|(_, round)| script.work(2, 0, round.start..round.start + MS, "work"));
    script.gap(100 * MS);
    script.work(2, 0, 101 * MS..SECOND, "work");
    assert_near(account(&script.report(), 2).running_ns.unwrap() as f64, 909e6, 10e6);
}

#[test]
fn the_kernels_totals_outweigh_an_untypical_start() {
    let mut script = Script::on_cpus(1);
    script.team(&[SECOND]);
    let usage = |running| What::Usage(Box::new(Usage { running: Nanos::micros(running), ..Usage::default() }));
    script.event(1, 2, usage(0));
    rounds(0..10 * MS, 500).for_each(|(_, round)| script.work(2, 0, round.start..round.start + 50, "work"));
    script.event(10 * MS, 0, What::Switches { on: false });
    script.event(900 * MS, 2, usage(720 * MS));
    assert_near(account(&script.report(), 2).running_ns.unwrap() as f64, 800e6, 20e6);
}

#[test]
fn a_recording_cut_short_says_so() {
    for is_cut_short in [false, true] {
        let mut script = Script::on_cpus(1);
        script.work(1, 0, 0..10 * MS, "main");
        script.is_cut_short = is_cut_short;
        let recording = script.report().recording;
        assert_eq!(recording.wall_ns, 10_000_000);
        assert_eq!(recording.predicted_overhead.is_none(), is_cut_short);
        assert_eq!(recording.missing.len(), usize::from(is_cut_short));
        assert!(recording.missing.iter().all(|line| line.contains("cut short")));
    }
}

#[test]
fn damage_and_unknown_records_are_listed_as_missing() {
    let missing = analyse(Script::on_cpus(1).items(), Damage { chunks: 2, unknown_records: 3 }).recording.missing;
    assert!(missing[0].starts_with("2 parts") && missing[1].starts_with("3 records"), "{missing:?}");
}

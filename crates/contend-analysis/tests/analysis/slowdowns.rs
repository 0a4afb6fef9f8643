//! Code that runs more slowly beside other threads than in a solo window, and what the samples blame.

use contend_analysis::{Cause, Report};
use contend_trace::*;

use crate::script::{MAIN, MS, SECOND, Script, analyse, rounds};
use crate::verdict::{assert_clean, assert_names, assert_near, block, culprit, only};

const WINDOW: u64 = 200;
const STRIP: u64 = 40;
const PERIOD: u64 = 20 * MS;
const LINE: u64 = 0x1_0000;

/// Threads 2 and 3 run `update` for a second, and are each the soloist once in every period.
///
/// `passes` gives a strip's passes from whether it is solo, and `address` a sample's from its thread and number.
fn run_pair(script: &mut Script, mut passes: impl FnMut(bool) -> u32, address: impl Fn(u32, u64) -> Option<u64>) {
    let (block, location) = (script.block("update"), script.location("update"));
    let soloists = [None, Some(2), None, Some(3), None];
    for (_, period) in rounds(0..SECOND, PERIOD) {
        let soloists = soloists.iter().map(|tid| tid.map(|tid| Soloist::Cpu(Cpu(tid - 2)))).collect();
        let experiment =
            Experiment { window: Nanos::micros(WINDOW), soloists, blocks: vec![(0, block)], covered: Vec::new() };
        script.event(period.start + MS, 0, What::Experiment(Box::new(experiment)));
    }
    for tid in [2, 3] {
        script.on_cpu(tid, tid - 2, 0..SECOND, false);
        for (number, span) in rounds(0..SECOND, MS) {
            let access = address(tid, number.into()).map(RuntimeAddr);
            let access =
                access.map(|address| Access { location, address, size: 8, writes: true, atomic: false, stalled: true });
            script.samples(tid, span, "update < worker", None, access.as_slice());
        }
        for (_, period) in rounds(0..SECOND, PERIOD) {
            for (soloist, (_, window)) in soloists.into_iter().zip(rounds(period.start + MS..period.end, WINDOW)) {
                if soloist.is_some_and(|soloist| soloist != tid) {
                    script.event(window.end, tid, What::Hold { length: Nanos::micros(WINDOW) });
                    continue;
                }
                for (_, span) in rounds(window, STRIP) {
                    let (passes, length) = (passes(soloist.is_some()), Nanos::micros(STRIP));
                    let strip = Strip { block, passes, length, outside: Nanos::ZERO, company: 0 };
                    script.event(span.end, tid, What::Strip(strip));
                }
            }
        }
    }
}

#[test]
fn windows_in_which_a_tight_loop_had_a_probe_give_way_to_those_without() {
    let mut script = Script::on_cpus(2);
    script.team(&[SECOND; 2]);
    let mut strips = 0;
    // Only in each thread's first periods, while it is probed, does the loop seem to suffer.
    let passes = |is_solo| {
        strips += 1;
        if is_solo || strips % 1000 > 300 { 200 } else { 50 }
    };
    run_pair(&mut script, passes, own_line);
    let (inner, outer) = (script.block("update"), script.block("worker"));
    let mut items = script.items();
    for item in &mut items {
        match item {
            Item::Event(Event { time, what: What::Experiment(experiment), .. }) if *time > Nanos::millis(320) => {
                (experiment.blocks, experiment.covered) = (vec![(0, outer)], vec![(inner, outer)]);
            }
            Item::Event(Event { time, what: What::Strip(strip), .. }) if *time > Nanos::millis(320) => {
                strip.block = outer
            }
            _ => {}
        }
    }
    assert_clean(&analyse(items, Damage::default()));
}

fn twice_as_fast_alone(is_solo: bool) -> u32 {
    if is_solo { 200 } else { 100 }
}

fn slowed(mut script: Script, address: impl Fn(u32, u64) -> Option<u64>) -> Report {
    script.team(&[SECOND; 2]);
    run_pair(&mut script, twice_as_fast_alone, address);
    script.report()
}

fn own_line(tid: u32, _: u64) -> Option<u64> {
    Some(LINE * u64::from(tid))
}

#[test]
fn a_slowdown_that_nothing_explains_is_scored_and_unknown() {
    let report = slowed(Script::on_cpus(2), own_line);
    let finding = only(&report, Cause::Unknown, "update");
    assert_eq!((report.recording.solo_windows, finding.resource.as_ref()), (100, None));
    assert!(!finding.advice.is_empty());
    assert_near(finding.score, 0.5, 0.01);
    assert_near(finding.speedup, 2.0, 0.05);
    // Always slow, so the paper's score sees nothing.
    assert_eq!(finding.sci, Some(0.0));
}

#[test]
fn a_window_in_which_another_thread_ran_on_is_not_used() {
    let mut script = Script::on_cpus(3);
    script.thread(4, 0..SECOND);
    script.work(4, 2, 0..SECOND / 2, "never_probed");
    assert_eq!(slowed(script, own_line).recording.solo_windows, 50);
}

#[test]
fn an_experiment_with_a_gap_or_lost_switch_records_is_not_used() {
    let mut script = Script::on_cpus(2);
    script.gap(MS + 4 * WINDOW);
    script.event(PERIOD + MS + 4 * WINDOW, 0, What::Lost { source: Source::Switches, count: 1 });
    assert_eq!(slowed(script, own_line).recording.solo_windows, 96);
}

#[test]
fn work_that_depends_on_the_input_has_a_high_sci_and_no_finding() {
    for seed in 0..10 {
        let (mut script, mut random) = (Script::on_cpus(2), fastrand::Rng::with_seed(seed));
        script.team(&[SECOND; 2]);
        run_pair(&mut script, |_| 2000 / random.u32(1..20), own_line);
        let report = script.report();
        assert!(block(&report, "update").sci.unwrap() > 0.7);
        assert!(report.findings.is_empty(), "seed {seed}: {:#?}", report.findings);
    }
}

#[test]
fn a_shared_line_that_costs_nothing_is_no_finding() {
    let mut script = Script::on_cpus(2);
    script.team(&[SECOND; 2]);
    run_pair(&mut script, |_| 100, |tid, _| Some(LINE + 8 * u64::from(tid)));
    assert_clean(&script.report());
}

#[test]
fn different_bytes_of_one_line_are_false_sharing() {
    let mut script = Script::on_cpus(2);
    script.global(LINE, "totals.left");
    script.global(LINE + 8, "totals.right");
    let report = slowed(script, |tid, _| Some(LINE + 8 * u64::from(tid - 2)));
    let finding = only(&report, Cause::FalseSharing, "update");
    assert_names(finding, &["totals."]);
    assert_eq!(culprit(finding), "update");
    for side in ["totals.left, bytes 0-7 of the line: worker (2)", "totals.right, bytes 8-15 of the line: worker (3)"] {
        assert!(finding.evidence.iter().any(|detail| detail.text.starts_with(side)), "{:#?}", finding.evidence);
    }
}

#[test]
fn the_same_bytes_are_true_sharing() {
    let mut script = Script::on_cpus(2);
    script.global(LINE, "totals.all");
    assert_names(only(&slowed(script, |_, _| Some(LINE)), Cause::TrueSharing, "update"), &["totals.all"]);
}

#[test]
fn a_slowdown_with_many_faults_is_paging() {
    let mut script = Script::on_cpus(2);
    let stack = script.stack("update < worker");
    [2, 3]
        .into_iter()
        .for_each(|tid| script.event(MS, tid, What::Fault { stack, count: 200_000, had_page: Some(false) }));
    assert_names(only(&slowed(script, own_line), Cause::Paging, "update"), &["page faults"]);
}

/// Both threads run on node 1, and use a table that is on `node`.
fn table_on(node: u32) -> Report {
    let mut script = Script::on_machine([(0, 1), (1, 1), (2, 0), (3, 0)], None);
    let kind = ObjectKind::Heap { size: 1 << 30, allocated_at: Some(script.stack("malloc < load_table < main")) };
    for tid in [2, 3] {
        let object = Some(Object { start: RuntimeAddr(LINE), kind: kind.clone() });
        let address = RuntimeAddr(LINE * tid);
        script.define(Definition::Datum(Datum { pid: Pid(MAIN), address, object, path: None, node: Some(node) }));
    }
    slowed(script, own_line)
}

#[test]
fn remote_memory_is_named_with_its_node_and_the_threads_nodes() {
    assert_names(only(&table_on(0), Cause::Numa, "update"), &["load_table", "on node 0", "used from node 1"]);
}

#[test]
fn local_memory_is_not_numa() {
    only(&table_on(1), Cause::Unknown, "update");
}

#[test]
fn threads_on_one_core_share_hardware() {
    let report = slowed(Script::on_machine([(0, 0), (0, 0)], None), own_line);
    assert_names(only(&report, Cause::SharedHardware, "update"), &["sibling hyperthread"]);
}

#[test]
fn stalls_on_ever_new_lines_share_hardware() {
    let mut script = Script::on_cpus(2);
    script.is_roaming = true;
    let report = slowed(script, |tid, number| Some((u64::from(tid) << 32) + number * 4096));
    assert_names(only(&report, Cause::SharedHardware, "update"), &["memory bandwidth"]);
}

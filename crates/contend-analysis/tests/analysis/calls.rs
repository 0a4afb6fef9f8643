//! The paper's score, and the split of a call's time, for functions whose every call is recorded.

use std::collections::{BTreeMap, BTreeSet};

use contend_trace::CallStep::{Abandon, Enter, Exit};
use contend_trace::{Nanos, What};

use crate::script::{MS, Script};
use crate::verdict::{assert_clean, assert_near, block};

#[test]
fn sci_takes_the_fastest_call_of_each_thread_and_context() {
    let mut script = Script::on_cpus(2);
    let [step, outer] = ["step", "outer"].map(|name| Enter(script.block(name)));
    script.thread(2, 0..1000);
    script.thread(3, 0..500);
    // 10, 30 and 20 alone, an excess of 30; 100 and 150 under `outer`, an excess of 50.
    script.calls(2, &[(0, step), (10, Exit), (20, step), (50, Exit), (60, step), (80, Exit)]);
    script.calls(2, &[(100, outer), (110, step), (210, Exit), (220, step), (370, Exit), (400, Exit)]);
    // 40 and 55 alone, an excess of 15.
    script.calls(3, &[(0, step), (40, Exit), (50, step), (105, Exit)]);
    let report = script.report();
    let step = block(&report, "step");
    assert_eq!((step.calls, step.total_ns, step.complete), (Some(7), Some(405_000), true));
    assert_eq!(step.sci, Some(95.0 / 1500.0));
    let contexts: Vec<_> = step.contexts.iter().map(|context| (context.callers.join(" "), context.sci)).collect();
    assert_eq!(contexts, [("outer".into(), Some(50.0 / 1000.0)), (String::new(), Some(45.0 / 1500.0))]);
    assert_eq!(block(&report, "outer").sci, Some(0.0));
}

#[test]
fn a_hold_is_no_part_of_the_call_that_it_falls_in() {
    let mut script = Script::on_cpus(2);
    let step = Enter(script.block("step"));
    script.thread(2, 0..1000);
    script.on_cpu(2, 0, 0..150, false);
    script.on_cpu(2, 0, 200..1000, false);
    script.event(220, 2, What::Hold { length: Nanos::micros(110) });
    script.calls(2, &[(0, step), (15, Exit), (100, step), (225, Exit)]);
    let report = script.report();
    let step = block(&report, "step");
    assert_eq!((step.total_ns, step.blocked_ns, step.observer_ns), (Some(30_000), Some(0), Some(110_000)));
}

/// The lengths of the calls that returned and the number that began, by chain (innermost first) and thread.
type Executions = BTreeMap<(Vec<&'static str>, u32), (Vec<u64>, u64)>;

const FUNCTIONS: [&str; 3] = ["a", "b", "c"];

fn lifetime(tid: u32) -> u64 {
    u64::from(tid) * 10 * MS
}

fn random_calls(script: &mut Script, random: &mut fastrand::Rng) -> Executions {
    let mut executions = Executions::new();
    for tid in 2..random.u32(3..6) {
        script.thread(tid, 0..lifetime(tid));
        let (mut chain, mut starts, mut steps, mut now) = (Vec::new(), Vec::new(), Vec::new(), 0);
        for _ in 0..random.usize(1..150) {
            now += random.u64(..100);
            if chain.is_empty() || (chain.len() < 4 && random.bool()) {
                chain.insert(0, random.choice(FUNCTIONS).unwrap());
                starts.push(now);
                executions.entry((chain.clone(), tid)).or_default().1 += 1;
                steps.push((now, Enter(script.block(chain[0]))));
            } else {
                let (length, returns) = (now - starts.pop().unwrap(), random.u8(..8) > 0);
                executions.entry((chain.clone(), tid)).or_default().0.extend(returns.then_some(length));
                chain.remove(0);
                steps.push((now, if returns { Exit } else { Abandon }));
            }
        }
        steps.chunks(random.usize(1..40)).for_each(|batch| script.calls(tid, batch));
    }
    executions
}

/// The calls, their total time and the score of some chains, straight from the definition.
fn reference(executions: &Executions, is_wanted: impl Fn(&[&str]) -> bool) -> (u64, u64, Option<f64>) {
    let (mut calls, mut total, mut excess, mut threads) = (0, 0, None, BTreeSet::new());
    for ((_, tid), (lengths, begun)) in executions.iter().filter(|((chain, _), _)| is_wanted(chain)) {
        calls += begun;
        threads.insert(*tid);
        for length in lengths {
            total += length * 1000;
            *excess.get_or_insert(0) += length - lengths.iter().min().unwrap();
        }
    }
    (calls, total, excess.map(|excess| excess as f64 / threads.into_iter().map(lifetime).sum::<u64>() as f64))
}

#[test]
fn sci_matches_a_plain_reference_with_recursion_and_abandoned_calls() {
    for seed in 0..300 {
        println!("seed {seed}");
        let mut script = Script::on_cpus(2);
        let executions = random_calls(&mut script, &mut fastrand::Rng::with_seed(seed));
        let report = script.report();
        for name in executions.keys().map(|(chain, _)| chain[0]).collect::<BTreeSet<_>>() {
            // A recursive call's time is already in the outermost call's.
            let (_, total, sci) = reference(&executions, |chain| chain[0] == name && !chain[1..].contains(&name));
            let (block, (calls, ..)) = (block(&report, name), reference(&executions, |chain| chain[0] == name));
            assert_eq!((block.calls, block.total_ns.unwrap_or(0)), (Some(calls), total));
            assert_near(block.sci.unwrap_or(-1.0), sci.unwrap_or(-1.0), 1e-12);
            for context in &block.contexts {
                let (calls, total, sci) =
                    reference(&executions, |chain| chain[0] == name && chain[1..] == context.callers[..]);
                assert_eq!((context.calls, context.total_ns), (calls, total));
                assert_near(context.sci.unwrap_or(-1.0), sci.unwrap_or(-1.0), 1e-12);
            }
        }
    }
}

#[test]
fn deep_recursion_counts_its_time_once() {
    let mut script = Script::on_cpus(1);
    let enter = Enter(script.block("descend"));
    script.thread(2, 0..2000);
    script.calls(2, &Vec::from_iter((0..2000).map(|time| (time, if time < 1000 { enter } else { Exit }))));
    let report = script.report();
    let descend = block(&report, "descend");
    assert_eq!((descend.calls, descend.total_ns), (Some(1000), Some(1_999_000)));
}

#[test]
fn a_call_splits_into_running_runnable_and_blocked() {
    let mut script = Script::on_cpus(1);
    let enter = Enter(script.block("serve"));
    script.thread(2, 0..1000);
    for (span, is_preempted) in
        [(0..50, true), (80..200, true), (270..400, false), (600..800, false), (900..1000, false)]
    {
        script.on_cpu(2, 0, span, is_preempted);
    }
    script.calls(2, &[(100, enter), (700, Exit)]);
    let report = script.report();
    let serve = block(&report, "serve");
    assert_eq!([serve.running_ns, serve.runnable_ns, serve.blocked_ns], [330_000, 70_000, 200_000].map(Some));
}

#[test]
fn the_first_batch_of_calls_keeps_all_its_switches() {
    let mut script = Script::on_cpus(1);
    let enter = Enter(script.block("serve"));
    script.thread(2, 0..2100);
    (0..21).for_each(|round| script.on_cpu(2, 0, round * 100..round * 100 + 40, false));
    script.calls(2, &[(10, enter), (2010, Exit)]);
    assert_eq!(block(&script.report(), "serve").blocked_ns, Some(20 * 60_000));
}

#[test]
fn without_switch_records_the_split_is_unknown() {
    let mut script = Script::on_cpus(1);
    let enter = Enter(script.block("serve"));
    script.thread(2, 0..1000);
    script.calls(2, &[(100, enter), (700, Exit)]);
    let report = script.report();
    let serve = block(&report, "serve");
    assert_eq!((serve.total_ns, serve.running_ns, serve.blocked_ns), (Some(600_000), None, None));
}

#[test]
fn calls_of_unequal_length_are_no_finding() {
    let mut script = Script::on_cpus(2);
    let enter = Enter(script.block("parse"));
    script.team(&[100 * MS; 2]);
    for tid in [2, 3] {
        script.work(tid, tid - 2, 0..100 * MS, "parse");
        script.calls(tid, &[(0, enter), (MS, Exit), (MS, enter), (100 * MS, Exit)]);
    }
    let report = script.report();
    assert_eq!(block(&report, "parse").sci, Some(0.98));
    assert_clean(&report);
}

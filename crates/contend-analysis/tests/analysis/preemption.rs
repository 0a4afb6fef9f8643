//! Waiting for a CPU, which is a finding only where ending it would shorten the run.

use contend_analysis::Cause;
use contend_trace::{Cpu, Nanos, RuntimeAddr, Spin, Usage, What};

use crate::script::{MS, SECOND, Script, rounds};
use crate::verdict::{assert_clean, assert_names, assert_near, only};

fn share_cpu(script: &mut Script, cpu: u32, tids: [u32; 2]) {
    for (round, span) in rounds(0..SECOND, 4 * MS) {
        script.work_until_preempted(tids[round as usize % 2], cpu, span, "crunch");
    }
}

/// One thread that has its CPU for half of the time.
fn half_speed(quota: Option<f64>) -> Script {
    let mut script = Script::on_machine([(0, 0)], quota);
    script.team(&[SECOND]);
    rounds(0..SECOND, 10 * MS).for_each(|(_, round)| {
        script.work_until_preempted(2, 0, round.start + 5 * MS..round.end, "crunch");
    });
    script
}

#[test]
fn equal_workers_that_outnumber_the_cores_lose_nothing() {
    let mut script = Script::on_cpus(2);
    script.team(&[SECOND; 4]);
    share_cpu(&mut script, 0, [2, 3]);
    share_cpu(&mut script, 1, [4, 5]);
    assert_clean(&script.report());
}

#[test]
fn threads_pinned_together_beside_a_free_cpu_are_found() {
    let mut script = Script::on_cpus(2);
    script.team(&[SECOND; 2]);
    share_cpu(&mut script, 1, [2, 3]);
    for tid in [2, 3] {
        script.event(MS, tid, What::Usage(Box::new(Usage { allowed_cpus: vec![Cpu(1)], ..Usage::default() })));
    }
    let report = script.report();
    let finding = only(&report, Cause::Preemption, "crunch");
    assert_names(finding, &["CPU 1", "pinned"]);
    assert_near(finding.speedup, 2.0, 0.05);
}

#[test]
fn another_process_that_takes_the_cpu_is_named() {
    let mut script = half_speed(None);
    script.event(500 * MS, 0, What::Neighbour { name: "indexer".into(), cpu: Cpu(0), ran: Nanos::millis(250) });
    let report = script.report();
    let finding = only(&report, Cause::Preemption, "crunch");
    assert_names(finding, &["CPU 0", "another process"]);
    assert_eq!(finding.culprits[0].thread.as_deref(), Some("process indexer"));
    assert_near(finding.speedup, 2.0, 0.05);
}

#[test]
fn a_quota_is_blamed_only_if_it_throttled() {
    for (throttled, resource) in [(500, "quota of 0.50"), (0, "another process")] {
        let mut script = half_speed(Some(0.5));
        script.event(0, 0, What::Throttled { total: Nanos::millis(7000) });
        script.event(SECOND, 0, What::Throttled { total: Nanos::millis(7000 + throttled) });
        assert_names(only(&script.report(), Cause::Preemption, "crunch"), &[resource]);
    }
}

#[test]
fn spinning_for_a_preempted_holder_is_one_finding_of_preemption() {
    let mut script = Script::on_cpus(1);
    script.team(&[SECOND; 2]);
    script.global(0x1000, "queue.lock");
    let spin = Spin { word: Some(RuntimeAddr(0x1000)), acquires: true, ..Spin::default() };
    for (round, span) in rounds(0..SECOND, 10 * MS) {
        let (tid, blocked_from) = (2 + round % 2, span.start + 2 * MS);
        script.on_cpu(tid, 0, span.clone(), true);
        script.samples(tid, span.start..blocked_from, "push", None, &[]);
        script.samples(tid, blocked_from..span.end, "acquire < push", Some(spin), &[]);
    }
    assert_names(only(&script.report(), Cause::Preemption, "acquire"), &["holder of queue.lock"]);
}

//! Calls that compete for a disk or the address space, and calls that only wait for the world outside.

use contend_analysis::{Cause, Report};
use contend_trace::{Class, Definition, File, FileId, FileKind, Pid, Tid, What};

use crate::script::{MS, SECOND, Script, rounds};
use crate::verdict::{assert_clean, assert_names, assert_near, culprit, only};

fn file(script: &mut Script, id: u32, name: &str, kind: FileKind) {
    script.define(Definition::File(FileId(id), File { name: name.into(), kind }));
}

/// Thread 2 makes a call every millisecond, and from 200 ms on, when thread 3 joins in, every `period_beside`.
fn compete(class: Class, callee: &str, period_beside: u64) -> Report {
    let mut script = Script::on_cpus(2);
    script.team(&[SECOND; 2]);
    file(&mut script, 1, "/data/journal", FileKind::Disk { device: 8 });
    file(&mut script, 2, "/data/backup", FileKind::Disk { device: 8 });
    script.on_cpu(3, 1, 0..10, false);
    let mut call = |tid: u32, span: std::ops::Range<u64>, pause: u64, function: &str| {
        script.on_cpu(tid, tid - 2, span.start..span.start + pause, false);
        script.wait(tid, span.start + pause..span.end, class, (tid - 1).into(), &format!("{callee} < {function}"));
    };
    let victim = rounds(0..200 * MS, MS).chain(rounds(200 * MS..SECOND, period_beside));
    victim.for_each(|(_, span)| call(2, span, 20, "commit"));
    rounds(200 * MS..SECOND, 20 * MS).for_each(|(_, span)| call(3, span, 10, "back_up"));
    script.report()
}

#[test]
fn calls_that_begin_alone_but_are_joined_do_not_pass_for_undisturbed() {
    let mut script = Script::on_cpus(2);
    script.team(&[SECOND; 2]);
    file(&mut script, 1, "/data/table", FileKind::Disk { device: 8 });
    for (round, span) in rounds(0..SECOND, 2 * MS) {
        let (is_joined, mut read) = (round % 20 > 0, |tid: u32, start: u64, length: u64| {
            script.on_cpu(tid, tid - 2, start..start + 10, false);
            script.wait(tid, start + 10..start + 10 + length, Class::Read, 1, "pread < fetch");
        });
        read(2, span.start, if is_joined { 1600 } else { 800 });
        is_joined.then(|| read(3, span.start + 300, 1600));
    }
    // Thread 2's 475 joined calls took 0.8 ms longer each, and so did thread 3's.
    assert_near(only(&script.report(), Cause::Disk, "fetch").lost_ns as f64, 760e6, 30e6);
}

#[test]
fn a_slowed_write_is_named_with_its_file_and_the_io_ahead_of_it() {
    let report = compete(Class::Write, "write", 5 * MS);
    let finding = only(&report, Cause::Disk, "commit");
    assert_names(finding, &["write", "/data/journal"]);
    assert_eq!(culprit(finding), "back_up");
    // 160 calls took 4 ms longer each.
    assert_near(finding.lost_ns as f64, 640e6, 10e6);
}

#[test]
fn writes_that_overlap_without_slowing_lose_nothing() {
    assert_clean(&compete(Class::Write, "write", MS));
}

#[test]
fn mapping_calls_that_slow_each_other_are_paging() {
    assert_names(only(&compete(Class::Map, "munmap", 5 * MS), Cause::Paging, "commit"), &["address-space lock"]);
}

#[test]
fn waiting_for_a_remote_peer_loses_nothing() {
    let mut script = Script::on_cpus(2);
    script.team(&[SECOND; 2]);
    for tid in [2, 3] {
        file(&mut script, tid, &format!("socket 192.0.2.1:{tid} -> 192.0.2.9:80"), FileKind::Socket);
        for (_, round) in rounds(0..SECOND, u64::from(tid * tid + 1) * MS) {
            script.work(tid, tid - 2, round.start..round.start + MS, "fetch");
            script.wait(tid, round.start + 900..round.start + 920, Class::Write, tid.into(), "send < fetch");
            script.wait(tid, round.start + MS..round.end, Class::Read, tid.into(), "recv < fetch");
        }
    }
    assert_clean(&script.report());
}

/// Thread 3 starts a process every 10 ms, and thread 2 has five sampled faults in that time, at these moments.
fn faults_between_forks(moments: [u64; 5], had_page: Option<bool>) -> Report {
    let mut script = Script::on_cpus(2);
    script.team(&[SECOND; 2]);
    script.work(2, 0, 0..SECOND, "update");
    script.on_cpu(3, 1, 0..10, false);
    let stack = script.stack("update");
    for (child, span) in rounds(0..SECOND, 10 * MS).map(|(round, span)| (100 + round, span)) {
        script.event(span.start + 20, child, What::Start { pid: Pid(child), parent: Some(Tid(3)) });
        script.event(span.start + 50, child, What::End);
        moments
            .iter()
            .for_each(|moment| script.event(span.start + moment * MS, 2, What::Fault { stack, count: 600, had_page }));
    }
    script.report()
}

#[test]
fn faults_are_laid_to_a_fork_only_if_they_follow_it() {
    assert_names(only(&faults_between_forks([1, 1, 2, 2, 3], None), Cause::Paging, "update"), &["fork"]);
    assert_clean(&faults_between_forks([1, 3, 6, 7, 9], None));
}

#[test]
fn faults_are_laid_to_a_fork_by_their_pages_where_the_kernel_tells() {
    assert_names(only(&faults_between_forks([1, 3, 6, 7, 9], Some(true)), Cause::Paging, "update"), &["fork"]);
    assert_clean(&faults_between_forks([1, 1, 2, 2, 3], Some(false)));
}

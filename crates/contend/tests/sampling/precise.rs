//! From PEBS samples in a `perf.data` file to findings. The file is made up, with the data sources of Linux's tables.

use contend_lab::Document;
use contend_trace::sampling::{DataSource, Level};
use libtest_mimic::Trial;

use crate::suite::{bench, trials};

const PID: u64 = 100;
const LOAD: u64 = 2;
const HIT: u64 = 2 << 5;
const L1: u64 = LOAD | HIT | 8 << 5;
const MODIFIED: u64 = LOAD | HIT | 0x40 << 5 | 0x10 << 19;
const LOCAL: u64 = LOAD | HIT | 0x80 << 5;
/// As Skylake and later give it: by number, with no flag for the level.
const REMOTE: u64 = LOAD | HIT | 13 << 33 | 1 << 37;

pub fn all() -> Vec<Trial> {
    trials![
        modified_lines_at_different_bytes_are_false_sharing,
        modified_lines_at_the_same_bytes_are_true_sharing,
        remote_memory_is_numa,
        hits_and_local_memory_are_no_finding,
        throttling_and_losses_are_counted,
        data_sources_of_intel_and_amd_get_their_level,
    ]
}

fn record(kind: u64, flags: u64, words: &[u64]) -> Vec<u64> {
    [&[kind | flags << 32 | (8 + 8 * words.len() as u64) << 48], words].concat()
}

fn import(records: impl IntoIterator<Item = Vec<u64>>) -> Document {
    const FIELDS: u64 = 0xc08f;
    const PRECISE_AND_STAMPED: u64 = 2 << 15 | 1 << 18;
    let mut words = vec![u64::from_le_bytes(*b"PERFILE2"), 16];
    words.extend(record(64, 0, &[4 | 64 << 32, 0x1cd, 5003, FIELDS, 0, PRECISE_AND_STAMPED, 0, 30, 1]));
    words.extend(record(80, 0, &[7, 2 | 2 << 32]));
    words.extend(record(1, 2, &[PID | PID << 32, 0x40_0000, 0x1000, 0, u64::from_le_bytes(*b"/no/app\0"), 0, 0, 0]));
    words.extend(records.into_iter().flatten());
    let bench = bench(&[]);
    std::fs::write(bench.path("perf.data"), words.into_iter().flat_map(u64::to_le_bytes).collect::<Vec<_>>()).unwrap();
    bench.observe("contend import")
}

/// Two threads for a second. `access` gives a thread's address, data source and latency at each of its samples.
fn report(access: impl Fn(u64, u64) -> (u64, u64, u64)) -> Document {
    import((1..1000).flat_map(|step| [(step, 0), (step, 1)]).map(|(step, thread)| {
        let (address, source, latency) = access(thread, step);
        let (ids, time) = (PID | (PID + thread) << 32, step * 1_000_000 + thread);
        record(9, 2, &[0x40_0123, ids, time, address, thread, latency, source])
    }))
}

fn throttling_and_losses_are_counted() {
    let throttle = |kind, stream, time| record(kind, 0, &[time, 1, stream, PID | PID << 32, time, 0]);
    let lost = record(2, 0, &[1, 40, PID | PID << 32, 9000, 0]);
    let report = import([throttle(5, 7, 1000), throttle(5, 8, 2000), throttle(6, 7, 4000), throttle(6, 8, 6000), lost]);
    let event = &report.0["sampling"]["events"][0];
    assert_eq!([&event["throttles"], &event["throttled_ns"], &event["lost"]], [2, 7000, 40]);
}

fn causes(report: &Document) -> Vec<&str> {
    report.list("findings").iter().filter_map(|finding| finding["cause"].as_str()).collect()
}

fn modified_lines_at_different_bytes_are_false_sharing() {
    let report = report(|thread, _| (0x7000 + 8 * thread, MODIFIED, 300));
    assert_eq!(causes(&report), ["false-sharing"], "{:#}", report.0);
    assert!(report.finds("false-sharing", "app+0x123"));
    // 5003 loads of 300 cycles take half of each millisecond.
    assert!((0.3..0.5).contains(&report.list("findings")[0]["score"].as_f64().unwrap()));
}

fn modified_lines_at_the_same_bytes_are_true_sharing() {
    assert_eq!(causes(&report(|_, _| (0x7008, MODIFIED | 2 << 24, 300))), ["true-sharing"]);
}

fn remote_memory_is_numa() {
    let report = report(|thread, step| {
        ((1 + thread) << 32 | step << 12, [LOCAL, REMOTE][step as usize % 2], 250 + step % 2 * 250)
    });
    assert_eq!(causes(&report), ["numa"], "{:#}", report.0);
}

fn hits_and_local_memory_are_no_finding() {
    let quiet =
        report(|thread, step| if step % 2 == 0 { (0x7000 + 8 * thread, L1, 40) } else { (step << 12, LOCAL, 300) });
    assert!(causes(&quiet).is_empty());
}

fn data_sources_of_intel_and_amd_get_their_level() {
    const MISS: u64 = 4 << 5;
    const ANY_CACHE: u64 = 11 << 33;
    for (source, level) in [
        (L1, Some(Level::L1)),
        (MODIFIED, Some(Level::OtherCore)),
        (LOCAL, Some(Level::Memory)),
        (REMOTE, Some(Level::RemoteMemory)),
        (LOAD | HIT | 0x100 << 5, Some(Level::RemoteMemory)),
        (LOAD | HIT | ANY_CACHE | 1 << 37 | 0x10 << 19, Some(Level::RemoteCache)),
        (LOAD | MISS | 0x40 << 5, Some(Level::Memory)),
        (4 | MISS | 8 << 5, Some(Level::Other)),
        (LOAD | 1 << 5 | 15 << 33, None),
    ] {
        assert_eq!(DataSource(source).level(), level, "{source:#x}");
    }
}

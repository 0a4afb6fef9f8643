//! The parser of the kernel's records takes any bytes.

use contend_record::perf::Kind;
use contend_record::perf::record::{Layout, Record};
use contend_trace::{Pid, Tid};
use perf_event_open_sys::bindings as sys;

const IDS: u64 = 7 | 8 << 32;
const TIME: u64 = 1234;

fn record(kind: u32, fields: &[u64]) -> Vec<u8> {
    let header = u64::from(kind) | (8 + 8 * fields.len() as u64) << 48;
    [header].iter().chain(fields).flat_map(|word| word.to_ne_bytes()).collect()
}

fn parse_perf_record(bytes: &[u8]) -> Option<Record<'_>> {
    Layout::of(&Kind::Samples.attributes()).parse(bytes)
}

fn one_of_each_kind() -> [Vec<u8>; 7] {
    let text = u64::from_ne_bytes(*b"/bin/ls\0");
    let sample = [&[IDS, TIME, 0, sys::PERF_SAMPLE_REGS_ABI_64.into()][..], &[0x7000; 17], &[16, 1, 2, 16]].concat();
    [
        record(sys::PERF_RECORD_SWITCH, &[IDS, TIME]),
        record(sys::PERF_RECORD_SAMPLE, &sample),
        record(sys::PERF_RECORD_FORK, &[7, 8, TIME, IDS, TIME]),
        record(sys::PERF_RECORD_EXIT, &[7, 8, TIME, IDS, TIME]),
        record(sys::PERF_RECORD_COMM, &[IDS, text, IDS, TIME]),
        record(sys::PERF_RECORD_MMAP2, &[IDS, 0x1000, 0x1000, 0, 1, 2, 3, 5, text, IDS, TIME]),
        record(sys::PERF_RECORD_LOST, &[1, 40, IDS, TIME]),
    ]
}

#[test]
fn every_kind_of_record_gives_its_thread_and_time() {
    for bytes in one_of_each_kind() {
        let record = parse_perf_record(&bytes).unwrap();
        assert_eq!((record.pid, record.tid, record.time), (Pid(7), Tid(8), TIME));
    }
}

#[test]
fn damaged_records_are_parsed_or_refused() {
    let (originals, mut random, mut parsed) = (one_of_each_kind(), fastrand::Rng::with_seed(1), 0);
    for _ in 0..100_000 {
        let mut bytes = random.choice(&originals).unwrap().clone();
        for _ in 0..random.usize(..4) {
            let at = random.usize(..bytes.len());
            match random.bool() {
                true => bytes[at] = random.u8(..),
                false => bytes[at & !7..][..8].fill(0xff),
            }
        }
        bytes.truncate(random.usize(..2 * bytes.len()));
        parsed += usize::from(parse_perf_record(&bytes).is_some());
        assert!(bytes.len() >= 16 || parse_perf_record(&bytes).is_none());
    }
    assert!((10_000..90_000).contains(&parsed), "{parsed} were parsed");
}

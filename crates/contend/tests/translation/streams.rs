//! What the recorder reads of programs whose accesses and allocations are known.

use std::collections::BTreeMap;
use std::ops::Range;

use contend_record::translation::{Block, Event, Features, Kind, Notice, Options, Stream, Translation};
use contend_trace::Nanos;
use libtest_mimic::Trial;

use crate::suite::{bench, trials};

const PAGE: Range<u64> = 0x1000_0000..0x1000_1000;

pub fn all() -> Vec<Trial> {
    trials![
        each_form_of_address_is_recorded,
        string_instructions_count_their_elements,
        avx2_masks_and_gathers_count_their_active_lanes if "grep -qw avx2 /proc/cpuinfo",
        avx512_masks_and_scatters_count_their_active_lanes if "grep -qw avx512bw /proc/cpuinfo",
        each_thread_has_a_stream_of_its_own,
        each_allocation_is_reported_once,
    ]
}

/// What one thread did.
#[derive(Default)]
struct Log {
    /// Those within the page, as a letter for the kind, the size, and the offset.
    accesses: Vec<String>,
    allocations: Vec<String>,
}

impl Log {
    fn add(&mut self, block: &Block, record: &[u64]) {
        for access in &block.accesses {
            let address = record[usize::from(access.word)].wrapping_add(access.offset);
            let letter = match access.kind {
                Kind::Read => 'r',
                Kind::Write => 'w',
                Kind::Modify => 'm',
            };
            self.accesses
                .extend(PAGE.contains(&address).then(|| format!("{letter}{}@{}", access.size, address - PAGE.start)));
        }
    }

    fn read(&mut self, mut words: &[u64], mut block: impl FnMut(u32) -> Block) {
        while let Some(&header) = words.first() {
            let Some((event, length)) = Event::decode(words) else {
                let block = block(header.try_into().expect("a block's id"));
                self.add(&block, words);
                words = &words[block.words as usize..];
                continue;
            };
            match event {
                Event::Repeat { block: id, times, step, record } => {
                    let block = block(id);
                    (0..times as i64)
                        .for_each(|done| self.add(&block, &record.map(|word| word.wrapping_add_signed(done * step))));
                }
                Event::Lanes { block: id, lanes } => lanes.for_each(|address| self.add(&block(id), &[0, address])),
                Event::Allocate { address, size, .. } => self.allocations.push(format!("{size} {address}")),
                _ => {}
            }
            words = &words[length..];
        }
    }
}

/// The logs in the order in which the threads began, and the program's output.
fn follow(program: &str, argument: &str) -> (Vec<Log>, String) {
    let bench = bench(&[&format!("translation/{program}")]);
    let mut run = Translation::new(&Options { cores: 4, features: Features::Host, heap: true }).unwrap();
    let script = format!("exec {:?} {argument} >{:?}", bench.path(program), bench.path("output"));
    let mut child = run.launch("sh".as_ref(), &["-c".into(), script.into()]).unwrap();
    let (mut streams, mut logs): (Vec<Stream>, BTreeMap<_, Log>) = Default::default();
    loop {
        let has_exited = child.try_wait().unwrap().inspect(|status| assert!(status.success())).is_some();
        let ready: Vec<_> = streams.iter().map(|stream| stream.words().len()).collect();
        streams.extend(run.poll().into_iter().filter_map(|notice| match notice {
            Notice::Thread(stream) => Some(stream),
            _ => None,
        }));
        for (stream, ready) in streams.iter_mut().zip(ready) {
            logs.entry(stream.id)
                .or_default()
                .read(&stream.words()[..ready], |id| run.block(id).expect("a known block"));
            stream.consume(ready);
        }
        streams.retain(|stream| !stream.has_ended());
        if has_exited && streams.is_empty() {
            return (logs.into_values().collect(), std::fs::read_to_string(bench.path("output")).unwrap());
        }
        run.wait(Nanos::millis(1));
    }
}

/// For each thread that made any.
fn accesses(kind: &str) -> Vec<String> {
    follow("known_accesses", kind).0.iter().map(|log| log.accesses.join(" ")).filter(|line| !line.is_empty()).collect()
}

fn each_form_of_address_is_recorded() {
    let expected = "r1@0 w2@2 m4@4 r16@80 w8@88 r4@128 r4@256 r4@512 r8@8 w8@56 r8@56 w1@1006 w1@1004 w1@1002";
    assert_eq!(accesses("plain"), [expected]);
}

fn string_instructions_count_their_elements() {
    assert_eq!(accesses("strings"), ["r4@8 w4@108 r4@4 w4@104 w1@201 r1@200 r1@201"]);
}

fn avx2_masks_and_gathers_count_their_active_lanes() {
    assert_eq!(accesses("avx2"), ["w4@32 w4@40 r4@124 r4@156"]);
}

fn avx512_masks_and_scatters_count_their_active_lanes() {
    assert_eq!(accesses("avx512"), ["w1@1 w1@15 w1@63 w4@256 w4@260 r64@64 w4@496 w4@536"]);
}

fn each_thread_has_a_stream_of_its_own() {
    assert_eq!(accesses("threads"), ["w8@0", "w8@8", "w8@16"]);
}

fn each_allocation_is_reported_once() {
    for program in ["known_allocations", "known_allocations-static"] {
        let (logs, printed) = follow(program, "");
        let reported = logs.iter().flat_map(|log| &log.allocations).filter(|line| line.starts_with("700"));
        assert_eq!(Vec::from_iter(reported), Vec::from_iter(printed.lines()));
        assert_eq!(printed.lines().count(), 8 * 600);
    }
}

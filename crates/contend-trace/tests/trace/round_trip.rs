//! What is written is read, in order of time.

use std::collections::HashSet;
use std::io::{self, Write};
use std::mem::discriminant;

use contend_trace::{BlockId, CallBatchBuilder, CallStep, Damage, Item, Nanos, Reader, Writer};

use crate::file::{events, hold, random_items, read, write};

#[test]
fn every_kind_of_definition_and_event_comes_back_as_written() {
    // As text, since a NaN is not equal to itself.
    let definitions = |items: &[Item]| {
        format!("{:?}", Vec::from_iter(items.iter().filter(|item| matches!(item, Item::Definition(_)))))
    };
    let (mut definition_kinds, mut event_kinds) = (HashSet::new(), HashSet::new());
    for seed in 0..200 {
        let items = random_items(seed, 4000);
        let (back, damage) = read(&write(&items));
        assert_eq!(damage, Damage::default(), "seed {seed}");
        assert!(format!("{:?}", events(&back)) == format!("{:?}", events(&items)), "seed {seed}");
        assert_eq!(definitions(&back), definitions(&items), "seed {seed}");
        for item in back {
            match item {
                Item::Definition(definition) => definition_kinds.insert(discriminant(&definition)),
                Item::Event(event) => event_kinds.insert(discriminant(&event.what)),
                Item::Gap => panic!("a gap, with seed {seed}"),
            };
        }
    }
    assert_eq!((definition_kinds.len(), event_kinds.len()), (20, 26));
}

#[test]
fn a_batch_of_calls_gives_back_its_steps() {
    let enter = |block| CallStep::Enter(BlockId(block));
    let steps = [(5, enter(0)), (5, enter(u32::MAX)), (133, CallStep::Abandon), (u64::MAX, CallStep::Exit)];
    let mut builder = CallBatchBuilder::new(Nanos(3), 0);
    steps.iter().for_each(|&(time, step)| builder.push(Nanos(time), step));
    let (batch, end) = builder.finish();
    assert_eq!(Vec::from_iter(batch.steps().map(|(time, step)| (time.0, step))), steps);
    assert_eq!(end, Nanos(u64::MAX));
}

#[test]
fn streams_that_are_drained_in_turn_come_out_merged() {
    const ROUND: u64 = 1000;
    for seed in 0..50 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut writer, mut written, mut clocks) = (Writer::new(Vec::new()).unwrap(), Vec::new(), [0; 6]);
        for round in 1..30 {
            for (stream, clock) in (0..).zip(&mut clocks) {
                let drained_to = round * ROUND + random.u64(..3 * ROUND);
                while *clock < drained_to {
                    written.push(hold(*clock, stream));
                    writer.event(&hold(*clock, stream));
                    *clock += random.u64(..200);
                }
                if random.u8(..4) == 0 {
                    writer.flush();
                }
            }
            writer.advance(Nanos(round * ROUND));
        }
        written.sort_by_key(|event| event.time);
        assert_eq!(events(&read(&writer.finish().unwrap()).0), written, "seed {seed}");
    }
}

#[test]
fn a_straggler_is_kept_and_time_does_not_run_back() {
    let items = [Item::Event(hold(50, 1)), Item::Gap, Item::Event(hold(20, 2))];
    let back = events(&read(&write(&items)).0);
    assert_eq!(Vec::from_iter(back.iter().map(|event| (event.time.0, event.tid.0))), [(50, 1), (50, 2)]);
}

#[test]
fn a_long_trace_is_read_as_a_stream() {
    let file = write(&Vec::from_iter((0..400_000).map(|time| Item::Event(hold(time, 1)))));
    let mut unread = &file[..];
    assert_eq!(Reader::new(&mut unread).unwrap().take(10).count(), 10);
    assert!(unread.len() > file.len() / 2);
    assert_eq!(read(&file).0.len(), 400_000);
}

#[test]
fn a_full_disk_is_reported_and_leaves_a_file_that_opens() {
    let mut disk = [0; 300];
    let mut writer = Writer::new(&mut disk[..]).unwrap();
    for time in 0..100 {
        writer.event(&hold(time, 1));
        writer.flush();
    }
    assert_eq!(writer.finish().and_then(|mut rest| rest.flush()).unwrap_err().kind(), io::ErrorKind::WriteZero);
    assert_eq!(events(&read(&disk).0)[..5], Vec::from_iter((0..5).map(|time| hold(time, 1))));
}

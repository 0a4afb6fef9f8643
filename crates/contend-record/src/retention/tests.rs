//! Made-up runs through the flight recorder.

use contend_trace::kernel::{self, Topic};
use contend_trace::*;

use super::{FlightRecorder, Window};

const SECOND: Nanos = Nanos::millis(1000);
const MAIN: Tid = Tid(10);

struct Run(FlightRecorder);

impl Run {
    fn keeping(seconds: u64, most_bytes: usize) -> Run {
        let length = std::time::Duration::from_secs(seconds);
        let window = Window { length, most_bytes, most_snapshots: 0, on_snapshot: |_| {} };
        let mut run = Run(FlightRecorder::new(window, "unused".as_ref()));
        run.at(0, MAIN, What::Start { pid: Pid(10), parent: None });
        run
    }

    fn at(&mut self, millis: u64, tid: Tid, what: What) {
        self.0.event(&Event { time: Nanos::millis(millis), tid, what });
        self.0.advance(Nanos::millis(millis));
        self.0.flush();
    }

    fn end(mut self, millis: u64) -> (Vec<Definition>, Vec<(u64, Tid, What)>) {
        let (wall, mut file) = (Nanos::millis(millis), Vec::new());
        self.0.define(Definition::Summary(Summary { wall, ..Summary::default() }));
        self.0.finish(wall, &mut file).unwrap();
        let (mut definitions, mut events) = (Vec::new(), Vec::new());
        for item in Reader::new(&file[..]).unwrap().unbatched() {
            match item.unwrap() {
                Item::Definition(definition) => definitions.push(definition),
                Item::Event(event) => events.push((event.time.0 / 1_000_000, event.tid, event.what)),
                Item::Gap => panic!("the file is damaged"),
            }
        }
        (definitions, events)
    }
}

#[test]
fn what_still_holds_is_stated_at_time_zero() {
    let mut run = Run::keeping(1, 1 << 20);
    let task = |id, step| What::Mark(Mark::Task { task: TaskKey { id, ..TaskKey::default() }, step });
    let (worker, asleep) = (Tid(11), What::SwitchOut { cpu: Cpu(1), still_runnable: false });
    let covered = What::Kernel(kernel::Event::Coverage { topic: Topic::Faults, on: true });
    run.at(1, MAIN, What::Name("server".into()));
    run.at(2, Tid(0), covered.clone());
    for tid in [worker, Tid(12)] {
        run.at(3, tid, What::Start { pid: Pid(10), parent: Some(MAIN) });
    }
    run.at(4, worker, task(1, TaskStep::Run(Some(LabelId(5)))));
    run.at(5, worker, task(1, TaskStep::End));
    run.at(6, worker, task(2, TaskStep::Run(Some(LabelId(6)))));
    run.at(7, Tid(12), What::End);
    run.at(8999, worker, asleep.clone());
    run.at(9400, worker, What::SwitchIn { cpu: Cpu(0) });
    let (definitions, events) = run.end(10_000);
    let expected = [
        (0, MAIN, What::Start { pid: Pid(10), parent: None }),
        (0, MAIN, What::Name("server".into())),
        (0, worker, What::Start { pid: Pid(10), parent: Some(MAIN) }),
        (0, worker, What::Name("server".into())),
        (0, MAIN, task(2, TaskStep::Create(LabelId(6)))),
        (0, worker, task(2, TaskStep::Run(None))),
        (0, worker, asleep),
        (0, Tid(0), covered),
        (400, worker, What::SwitchIn { cpu: Cpu(0) }),
    ];
    assert_eq!(events, expected);
    assert!(definitions.contains(&Definition::Scope(scope::Fact::Skipped(SECOND.times(9)))));
    assert_eq!(definitions.last(), Some(&Definition::Summary(Summary { wall: SECOND, ..Summary::default() })));
}

#[test]
fn what_straddles_the_start_keeps_only_its_later_part() {
    let mut run = Run::keeping(1, 1 << 20);
    let wait = |millis| {
        let (length, stack) = (Nanos::millis(millis), StackId(0));
        What::Wait(Wait { class: Class::Mutex, object: 8, detail: 0, stack, length, weight: length, count: 1 })
    };
    let usage = |millis| What::Usage(Box::new(Usage { running: Nanos::millis(millis), ..Usage::default() }));
    let mut calls = CallBatchBuilder::new(Nanos::ZERO, 0);
    for (millis, step) in [(8990, CallStep::Enter(BlockId(1))), (9010, CallStep::Exit)] {
        calls.push(Nanos::millis(millis), step);
    }
    run.at(8500, MAIN, usage(4000));
    run.at(9010, MAIN, What::Calls(Box::new(calls.finish().0)));
    run.at(9300, MAIN, wait(8000));
    run.at(9500, MAIN, usage(4600));
    let expected = [(0, usage(0)), (10, What::Call(CallStep::Exit)), (300, wait(300)), (500, usage(300))];
    assert_eq!(run.end(10_000).1[1..], expected.map(|(time, what)| (time, MAIN, what)));
}

#[test]
fn a_window_that_outgrows_its_memory_shrinks_and_says_so() {
    let mut run = Run::keeping(100, 1000);
    (1..=10_000).for_each(|millis| run.at(millis, MAIN, What::Throttled { total: Nanos(millis) }));
    let (definitions, events) = run.end(10_000);
    assert!((10..100).contains(&events.len()), "{} events", events.len());
    assert_eq!(events.last().unwrap().2, What::Throttled { total: Nanos(10_000) });
    assert!(definitions.iter().any(|line| matches!(line, Definition::Missing(line) if line.contains("--keep-size"))));
}

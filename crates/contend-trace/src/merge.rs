//! Holds events until their turn comes, and takes batches apart as it does.
//!
//! A batch waits as one event, however many steps it has, so a high rate of steps needs no more memory than the file.

use std::cmp::Ordering;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, VecDeque};

use crate::calls::Unbatcher;
use crate::{CallBatch, Event, Nanos, Tid, What};

#[derive(Default)]
pub struct Merge {
    /// Whether batches without marks are taken apart too.
    pub unbatches: bool,
    pub unknown_steps: u64,
    pub bytes: usize,
    /// Sorted, after [`Merge::sort`]. A batch that will be taken apart stands at its start.
    waiting: VecDeque<Event>,
    open: BinaryHeap<Open>,
    opened: u64,
    now: Nanos,
}

/// The greatest is the one whose next step is earliest.
struct Open {
    /// That step's time, and a serial number that keeps a thread's batches in order.
    turn: (Nanos, u64),
    tid: Tid,
    steps: Box<Unbatcher>,
}

impl Ord for Open {
    fn cmp(&self, other: &Open) -> Ordering {
        other.turn.cmp(&self.turn)
    }
}

impl PartialOrd for Open {
    fn partial_cmp(&self, other: &Open) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Open {
    fn eq(&self, other: &Open) -> bool {
        self.turn == other.turn
    }
}

impl Eq for Open {}

fn batch_weight(batch: &CallBatch) -> usize {
    size_of::<Open>() + size_of::<Unbatcher>() + batch.bytes()
}

fn weight(event: &Event) -> usize {
    size_of::<Event>()
        + match &event.what {
            What::Calls(batch) => batch_weight(batch),
            What::Sample(sample) => size_of_val(&**sample) + size_of_val(&sample.accesses[..]),
            What::Experiment(experiment) => {
                size_of_val(&**experiment) + size_of_val(&experiment.soloists[..]) + size_of_val(&experiment.blocks[..])
            }
            What::Usage(usage) => size_of_val(&**usage) + size_of_val(&usage.allowed_cpus[..]),
            What::Name(name) | What::Neighbour { name, .. } => name.len(),
            What::Sampling(event) => {
                let crate::sampling::Event::Sample(chosen) = &**event;
                size_of_val(chosen) + size_of_val(&chosen.registers[..]) + size_of_val(&chosen.sample.accesses[..])
            }
            What::Counters(event) => size_of_val(&**event) + size_of_val(&event.readings[..]),
            _ => 0,
        }
}

impl Merge {
    fn takes_apart(&self, batch: &CallBatch) -> bool {
        self.unbatches || batch.has_marks()
    }

    pub fn add(&mut self, mut event: Event) {
        if let What::Calls(batch) = &event.what
            && self.takes_apart(batch)
        {
            event.time = batch.start();
        }
        self.bytes += weight(&event);
        self.waiting.push_back(event);
    }

    /// The sort is stable and finds the runs, so this is a merge.
    pub fn sort(&mut self) {
        self.waiting.make_contiguous().sort_by_key(|event| event.time);
    }

    /// The time up to which about half of what is held lies.
    pub fn middle(&self) -> Nanos {
        self.waiting.get(self.waiting.len() / 2).map_or(Nanos(u64::MAX), |event| event.time)
    }

    /// The earliest event, unless that is after `limit`. A straggler is moved up to the present, so that time never
    /// runs back.
    #[inline]
    pub fn next(&mut self, limit: Nanos) -> Option<Event> {
        loop {
            let waiting = self.waiting.front().map_or(Nanos(u64::MAX), |event| event.time);
            if let Some(mut open) = self.open.peek_mut().filter(|open| open.turn.0 <= waiting.min(limit)) {
                let (time, tid, what) = (open.turn.0, open.tid, open.steps.step());
                if what.is_some() && open.steps.advance() {
                    open.turn.0 = open.steps.time;
                } else {
                    self.bytes -= batch_weight(&PeekMut::pop(open).steps.batch);
                }
                let Some(what) = what else {
                    self.unknown_steps += 1;
                    continue;
                };
                self.now = self.now.max(time);
                return Some(Event { time: self.now, tid, what });
            }
            let event = self.waiting.pop_front_if(|event| event.time <= limit)?;
            self.bytes -= weight(&event);
            match event.what {
                What::Calls(batch) if self.takes_apart(&batch) => self.open(event.tid, *batch),
                _ => {
                    self.now = self.now.max(event.time);
                    return Some(Event { time: self.now, ..event });
                }
            }
        }
    }

    fn open(&mut self, tid: Tid, batch: CallBatch) {
        let mut steps = Box::new(Unbatcher::new(batch));
        if steps.advance() {
            (self.bytes, self.opened) = (self.bytes + batch_weight(&steps.batch), self.opened + 1);
            self.open.push(Open { turn: (steps.time, self.opened), tid, steps });
        }
    }
}

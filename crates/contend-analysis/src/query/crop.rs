//! Cuts parts out of a run and closes the cuts up, so that an analysis of the rest needs to know nothing of them.
//!
//! Within a cut, time stands still. Events that set a state pass through it, and all others are dropped.

use std::collections::VecDeque;

use contend_trace::{Event, Mark, Nanos, Source, Tid, Usage, What, kernel};
use rustc_hash::FxHashMap;

use super::Filter;
use crate::statistics::ratio;

/// A wait that began before this many cuts counts only from the oldest of them.
const REMEMBERED_CUTS: usize = 4096;

/// A moment at which a cut began or ended.
#[derive(Clone, Copy)]
struct Edge {
    time: Nanos,
    cropped: Nanos,
    opens: bool,
}

/// A thread's last totals, as recorded and as passed on.
#[derive(Default)]
struct Totals {
    time: Nanos,
    recorded: [Nanos; 2],
    cropped: [Nanos; 2],
}

pub struct Crop {
    /// The ends of the range that have not been reached.
    from: Option<Nanos>,
    to: Option<Nanos>,
    is_over: bool,
    is_stopped: bool,
    /// Never empty.
    edges: VecDeque<Edge>,
    totals: FxHashMap<Tid, Totals>,
}

impl Crop {
    pub fn new(filter: &Filter) -> Crop {
        let edges = [Edge { time: Nanos::ZERO, cropped: Nanos::ZERO, opens: false }].into();
        Crop {
            from: Some(filter.from),
            to: filter.to,
            is_over: false,
            is_stopped: false,
            edges,
            totals: FxHashMap::default(),
        }
    }

    pub fn is_open(&self) -> bool {
        self.edges.back().is_some_and(|edge| edge.opens)
    }

    fn cropped(&self, time: Nanos) -> Nanos {
        let edge = self.edges[self.edges.partition_point(|edge| edge.time <= time).saturating_sub(1)];
        edge.cropped + if edge.opens { time - edge.time } else { Nanos::ZERO }
    }

    fn update(&mut self, time: Nanos) {
        let opens = self.from.is_none() && !self.is_over && !self.is_stopped;
        if opens != self.is_open() {
            self.edges.push_back(Edge { time, cropped: self.cropped(time), opens });
            self.edges.drain(..self.edges.len().saturating_sub(2 * REMEMBERED_CUTS));
        }
    }

    /// Comes before [`Crop::pass`], with each event as it was recorded.
    pub fn advance(&mut self, time: Nanos, what: Option<&What>) {
        if let Some(from) = self.from.take_if(|from| *from <= time) {
            self.update(from);
        }
        if let Some(to) = self.to.take_if(|to| *to <= time) {
            self.is_over = true;
            self.update(to);
        }
        if let Some(is_stopped) = what.and_then(stops) {
            self.is_stopped = is_stopped;
            self.update(time);
        }
    }

    pub fn length(&mut self, wall: Nanos) -> Nanos {
        self.advance(wall, None);
        self.cropped(wall)
    }

    /// Moves an event to its new time and shortens it, or says that it is to be dropped.
    pub fn pass(&mut self, event: &mut Event) -> bool {
        let (recorded, now) = (event.time, self.cropped(event.time));
        let kept = |length: Nanos| now - self.cropped(recorded - length);
        event.time = now;
        match &mut event.what {
            What::Wait(wait) => {
                let (length, whole) = (kept(wait.length), wait.length);
                if length < whole {
                    // The short waits that it stands for came before it, and are not cut in proportion.
                    (wait.length, wait.weight, wait.count) = (length, length, 1);
                }
                length > Nanos::ZERO || self.is_open()
            }
            What::Hold { length } | What::Observer { length, .. } => {
                *length = kept(*length);
                *length > Nanos::ZERO
            }
            What::Strip(strip) => self.is_open() && kept(strip.length) == strip.length,
            What::Usage(usage) => {
                self.crop_usage(recorded, event.tid, usage);
                self.is_open()
            }
            What::Start { .. } if !self.is_over => {
                self.totals.insert(event.tid, Totals { time: recorded, ..Totals::default() });
                true
            }
            What::End => {
                self.totals.remove(&event.tid);
                !self.is_over
            }
            What::Name(_) => true,
            What::SwitchIn { .. } | What::SwitchOut { .. } | What::Switches { .. } => !self.is_over,
            What::Lost { source: Source::Switches | Source::Calls, .. } | What::Mark(Mark::Task { .. }) => {
                !self.is_over
            }
            What::Kernel(kernel::Event::Coverage { .. } | kernel::Event::Woken { .. }) => !self.is_over,
            What::Kernel(event) => {
                event.length_mut().into_iter().for_each(|length| *length = kept(*length));
                self.is_open()
            }
            _ => self.is_open(),
        }
    }

    /// What a thread used between two readings is taken to be spread evenly over the time between them.
    fn crop_usage(&mut self, time: Nanos, tid: Tid, usage: &mut Usage) {
        let mut totals = self.totals.remove(&tid).unwrap_or_default();
        let share = ratio((self.cropped(time) - self.cropped(totals.time)).as_f64(), (time - totals.time).as_f64());
        for (index, total) in [&mut usage.running, &mut usage.runnable].into_iter().enumerate() {
            let used = *total - std::mem::replace(&mut totals.recorded[index], *total);
            totals.cropped[index] += Nanos((used.as_f64() * share) as u64);
            *total = totals.cropped[index];
        }
        self.totals.insert(tid, Totals { time, ..totals });
    }
}

/// Whether the program says here that its region of interest ends, or begins.
pub fn stops(what: &What) -> Option<bool> {
    match what {
        What::Mark(Mark::Stop) => Some(true),
        What::Mark(Mark::Start) => Some(false),
        _ => None,
    }
}

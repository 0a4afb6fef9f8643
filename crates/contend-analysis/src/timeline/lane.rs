//! The states of one thread or task, one after another.
//!
//! A hold is known only when it has ended. So while an experiment is on, finished intervals wait here, and a hold
//! that spans a context switch can still be cut out of them.

use std::ops::Range;

use contend_trace::{Cpu, Nanos, Pid, Tid};

use super::{Change, Interval, State, TaskId, Times};

/// No thread is switched more often within one hold.
const MOST_UNSETTLED: usize = 64;

/// What all lanes share.
#[derive(Default)]
pub(super) struct Present {
    pub now: Nanos,
    /// Since when context switches have been off, if they are.
    pub gap_start: Option<Nanos>,
    /// When the last gap ended.
    pub tracked_since: Nanos,
    pub may_hold: bool,
    pub changes: Vec<Change>,
}

impl Present {
    pub fn has_gap_in(&self, span: &Range<Nanos>) -> bool {
        span.start < self.tracked_since || self.gap_start.is_some_and(|start| start < span.end)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Lane {
    /// Its span ends where it starts.
    pub(super) open: Interval,
    times: Times,
    unsettled: Vec<Interval>,
}

impl Lane {
    pub(super) fn new(pid: Pid, tid: Tid, task: Option<TaskId>, state: State, now: Nanos) -> Lane {
        Lane { open: Interval { pid, tid, task, state, span: now..now, ..Interval::default() }, ..Lane::default() }
    }

    pub fn state(&self) -> State {
        self.open.state
    }

    pub fn since(&self) -> Nanos {
        self.open.span.start
    }

    pub fn cpu(&self) -> Option<Cpu> {
        self.open.cpu
    }

    pub fn tid(&self) -> Tid {
        self.open.tid
    }

    /// The totals up to `now`, which for one that has ended is its end. Two readings differ by the time between them.
    pub fn times(&self, now: Nanos) -> Times {
        let mut times = self.times;
        times.book(self.open.state, now - self.since());
        times
    }

    /// One of [`Lane::times`].
    #[inline]
    pub fn time(&self, state: State, now: Nanos) -> Nanos {
        self.times.of(state) + if self.open.state == state { now - self.since() } else { Nanos::ZERO }
    }

    /// Ends the open interval at `end`, and goes on in the same state.
    #[inline]
    pub(super) fn cut(&mut self, end: Nanos, present: &mut Present) {
        if end <= self.since() {
            return;
        }
        let is_on_thread = !matches!(self.open.state, State::Unknown | State::Ready | State::Suspended);
        let span = self.since()..end;
        let closed = Interval { is_presumed: is_on_thread && present.has_gap_in(&span), span, ..self.open };
        self.times.book(closed.state, end - self.since());
        self.open = Interval { span: end..end, begins_slice: false, has_migrated: false, ..self.open };
        if present.may_hold && self.unsettled.len() < MOST_UNSETTLED {
            self.unsettled.push(closed);
        } else {
            self.settle(present);
            present.changes.push(Change::Interval(closed));
        }
    }

    #[inline]
    pub(super) fn enter(&mut self, state: State, cpu: Option<Cpu>, present: &mut Present) {
        self.cut(present.now, present);
        (self.open.state, self.open.begins_slice, self.open.has_migrated) = (State::Unknown, false, false);
        self.correct(state, cpu);
    }

    /// Says what the open interval has been from its start.
    #[inline]
    pub(super) fn correct(&mut self, state: State, cpu: Option<Cpu>) {
        self.open.begins_slice |= state == State::Running && self.open.state != State::Running;
        self.open.has_migrated |= cpu.zip(self.open.last_cpu).is_some_and(|(cpu, last)| cpu != last);
        (self.open.state, self.open.cpu, self.open.last_cpu) = (state, cpu, cpu.or(self.open.last_cpu));
    }

    /// Cuts out a hold that ends now. Waiting for a CPU stays what it is, since the thread could not have run anyway.
    pub(super) fn hold(&mut self, start: Nanos, present: &mut Present) {
        let may_hold = std::mem::replace(&mut present.may_hold, true);
        self.cut(present.now, present);
        present.may_hold = may_hold;
        for mut interval in self.unsettled.drain(..) {
            let Range { start: from, end } = interval.span;
            if end > start && matches!(interval.state, State::Running | State::Blocked | State::Unknown) {
                if from < start {
                    present.changes.push(Change::Interval(Interval { span: from..start, ..interval }));
                    interval = Interval { span: start..end, begins_slice: false, has_migrated: false, ..interval };
                }
                self.times.rebook(interval.state, State::Held, end - interval.span.start);
                interval.state = State::Held;
            }
            present.changes.push(Change::Interval(interval));
        }
    }

    /// No hold can reach back before this moment.
    #[inline]
    pub(super) fn settle(&mut self, present: &mut Present) {
        if !self.unsettled.is_empty() {
            present.changes.extend(self.unsettled.drain(..).map(Change::Interval));
        }
    }
}

//! The lower level: which thread each CPU runs.
//!
//! When switch records stop, a thread that has just been switching is in an unknown state until its next record. One
//! that has been steady is presumed to stay as it is, unless its next record shows otherwise.

use std::ops::Range;

use contend_trace::kernel::Waker;
use contend_trace::{Cpu, Nanos, Pid, STEADY, Tid};

use super::lane::{Lane, Present};
use super::tasks::Slot;
use super::{Change, Moment, State, Timeline, Wakeup};

const MOST_ENDED: usize = 1 << 14;

#[derive(Default)]
pub struct Thread {
    pub pid: Pid,
    pub name: Option<String>,
    /// Its end is known only once it has ended.
    pub life: Range<Nanos>,
    pub has_ended: bool,
    pub lane: Lane,
    /// Outermost first.
    pub(super) tasks: Vec<Slot>,
    /// Unlike the lane's, this is not moved by holds.
    switched_at: Nanos,
    last_known: State,
    /// It began within the recording, and so had not run before its first switch.
    is_new: bool,
    woken: Option<Moment>,
}

/// A thread's time in one state as the kernel sees it, which knows nothing of holds. It is handed out at once.
#[derive(Clone)]
pub struct Stint {
    pub tid: Tid,
    pub state: State,
    pub span: Range<Nanos>,
    /// Differs from `state` only where that is unknown.
    pub last_known: State,
    /// See [`super::Interval::is_presumed`].
    pub is_presumed: bool,
}

#[derive(Default)]
pub struct Core {
    /// The thread, and since when. Across a gap, it is the one that was last seen here.
    pub occupant: Option<(Tid, Nanos)>,
    pub previous: Tid,
    /// The time of the occupants before this one.
    pub used: Nanos,
}

impl Thread {
    /// When the kernel last changed its state. Holds do not move this.
    pub fn switched_at(&self) -> Nanos {
        self.switched_at
    }
}

impl Timeline {
    pub(super) fn thread_mut(&mut self, tid: Tid) -> &mut Thread {
        let now = self.present.now;
        self.threads.entry(tid).or_insert_with(|| {
            *self.thread_counts.entry(Pid::default()).or_default() += 1;
            let lane = Lane::new(Pid::default(), tid, None, State::Unknown, now);
            Thread { life: now..now, lane, switched_at: now, ..Thread::default() }
        })
    }

    pub(super) fn start(&mut self, tid: Tid, pid: Pid, parent: Option<Tid>) {
        if let Some(thread) = self.threads.get(&tid) {
            if thread.pid != pid && !thread.has_ended {
                self.leave_process(tid);
                let thread = self.thread_mut(tid);
                (thread.pid, thread.lane.open.pid) = (pid, pid);
                *self.thread_counts.entry(pid).or_default() += 1;
            }
            return;
        }
        let (now, name) = (self.present.now, parent.and_then(|parent| self.threads.get(&parent)?.name.clone()));
        let lane = Lane::new(pid, tid, None, State::Unknown, now);
        let thread = Thread { pid, name, life: now..now, lane, switched_at: now, ..Thread::default() };
        self.threads.insert(tid, Thread { is_new: parent.is_some(), ..thread });
        *self.thread_counts.entry(pid).or_default() += 1;
        if self.is_tracking() && parent.is_some() {
            self.enter(tid, State::Runnable, None);
        }
    }

    pub(super) fn end(&mut self, tid: Tid) {
        if self.thread_mut(tid).has_ended {
            return;
        }
        self.leave_process(tid);
        self.end_stint(tid, self.present.now);
        self.on_lanes(tid, |lane, present| {
            lane.enter(State::Unknown, None, present);
            lane.settle(present);
        });
        let (now, thread) = (self.present.now, self.thread_mut(tid));
        (thread.has_ended, thread.life.end) = (true, now);
        self.ended_threads += 1;
    }

    /// For a reader that has no more use for threads that have ended, and may meet any number of them.
    pub fn forget_ended_threads(&mut self) {
        if self.ended_threads > MOST_ENDED.max(self.threads.len() / 2) {
            self.threads.retain(|_, thread| !thread.has_ended);
            self.switching.retain(|tid| self.threads.contains_key(tid));
            self.unseen.retain(|tid| self.threads.contains_key(tid));
            self.ended_threads = 0;
        }
    }

    fn leave_process(&mut self, tid: Tid) {
        let Thread { pid, ref tasks, .. } = self.threads[&tid];
        if let Some(&outermost) = tasks.first() {
            self.suspend(outermost);
        }
        let left = self.thread_counts.entry(pid).or_insert(1);
        *left -= 1;
        if *left == 0 {
            self.thread_counts.remove(&pid);
            self.tasks.end_process(pid, &mut self.present);
        }
    }

    /// A wake-up that comes before the thread has left its CPU ends no sleep.
    pub(super) fn woken(&mut self, tid: Tid, by: Waker) {
        if self.thread_mut(tid).lane.state() == State::Blocked && self.is_tracking() {
            self.enter(tid, State::Runnable, None);
            self.thread_mut(tid).woken = if let Waker::Thread(waker) = by { Some(self.moment(waker)) } else { None };
        }
    }

    pub(super) fn switch_in(&mut self, tid: Tid, cpu: Cpu) {
        self.has_switches = true;
        let thread = self.thread_mut(tid);
        let (woken, state) = (thread.woken.take(), thread.lane.state());
        match (state, thread.last_known) {
            (State::Unknown, State::Unknown) if !thread.is_new => {}
            (State::Unknown, State::Unknown | State::Runnable) => self.reveal(tid, State::Runnable, None),
            (State::Unknown | State::Running, _) => self.reveal(tid, State::Blocked, None),
            _ => {}
        }
        self.enter(tid, State::Running, Some(cpu));
        if let Some(from) = woken.filter(|_| state == State::Runnable) {
            let to = Moment { time: self.present.now, tid, task: None };
            self.present.changes.push(Change::Wakeup(Wakeup { from, to }));
        }
    }

    pub(super) fn switch_out(&mut self, tid: Tid, cpu: Cpu, still_runnable: bool) {
        self.has_switches = true;
        let lane = &self.thread_mut(tid).lane;
        match (lane.state(), lane.cpu()) {
            (State::Running, Some(known)) if known == cpu => {}
            (State::Running, None) => {
                self.vacate(tid, self.present.now);
                self.on_lanes(tid, |lane, _| lane.correct(State::Running, Some(cpu)));
            }
            _ => self.reveal(tid, State::Running, Some(cpu)),
        }
        self.enter(tid, if still_runnable { State::Runnable } else { State::Blocked }, None);
    }

    /// The thread has done something, so it is running.
    #[inline]
    pub(super) fn at_work(&mut self, tid: Tid) -> &Thread {
        let (is_tracking, tracked_since) = (self.is_tracking(), self.present.tracked_since);
        let thread = self.thread_mut(tid);
        let is_stale = thread.switched_at < tracked_since;
        // A fresh record stands, since the thread's clock may be a little ahead of the kernel's.
        match thread.lane.state() {
            State::Running => {}
            State::Unknown if !is_tracking => {}
            State::Unknown => self.reveal(tid, State::Running, None),
            _ if !is_tracking => self.enter(tid, State::Unknown, None),
            _ if is_stale => self.reveal(tid, State::Running, None),
            _ => {}
        }
        &self.threads[&tid]
    }

    /// The thread is not in the state that it was thought to be in. No record says that it changed, so it did so while
    /// there were none, and has been in `state` since they came back.
    fn reveal(&mut self, tid: Tid, state: State, cpu: Option<Cpu>) {
        let known_since = if self.present.gap_start.is_some() { self.present.now } else { self.present.tracked_since };
        if self.threads[&tid].has_ended {
            return;
        }
        self.on_lanes(tid, |lane, _| lane.correct(State::Unknown, None));
        self.end_stint(tid, known_since);
        self.on_lanes(tid, |lane, present| {
            lane.cut(known_since, present);
            lane.correct(state, cpu);
        });
        self.begin_stint(tid);
    }

    pub(super) fn enter(&mut self, tid: Tid, state: State, cpu: Option<Cpu>) {
        if self.threads[&tid].has_ended {
            return;
        }
        self.end_stint(tid, self.present.now);
        self.on_lanes(tid, |lane, present| lane.enter(state, cpu, present));
        self.begin_stint(tid);
    }

    /// Changes the thread's lane, and that of the task that it runs.
    #[inline]
    pub(super) fn on_lanes(&mut self, tid: Tid, change: impl Fn(&mut Lane, &mut Present)) {
        let Some(thread) = self.threads.get_mut(&tid).filter(|thread| !thread.has_ended) else { return };
        change(&mut thread.lane, &mut self.present);
        if let Some(&slot) = thread.tasks.last() {
            change(&mut self.tasks.at_mut(slot).lane, &mut self.present);
        }
        if self.present.may_hold {
            self.unsettled.insert(tid);
        }
    }

    fn end_stint(&mut self, tid: Tid, end: Nanos) {
        self.vacate(tid, end);
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        let (span, state) = (thread.switched_at..end.max(thread.switched_at), thread.lane.state());
        thread.switched_at = span.end;
        let is_presumed = self.present.has_gap_in(&span);
        self.stints.push(Stint { tid, state, span, last_known: thread.last_known, is_presumed });
    }

    fn vacate(&mut self, tid: Tid, end: Nanos) {
        let Some(core) = self.threads[&tid].lane.open.last_cpu.and_then(|cpu| self.cores.get_mut(&cpu)) else { return };
        if let Some((_, since)) = core.occupant.take_if(|(occupant, _)| *occupant == tid) {
            (core.used, core.previous) = (core.used + (end - since), tid);
            self.busy_cpus -= 1;
        }
    }

    fn begin_stint(&mut self, tid: Tid) {
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        let is_known = thread.lane.state() != State::Unknown;
        if is_known {
            thread.last_known = thread.lane.state();
            self.switching.insert(tid);
        }
        if let Some(cpu) = thread.lane.open.last_cpu.filter(|_| thread.last_known == State::Running) {
            let occupant = &mut self.cores.entry(cpu).or_default().occupant;
            self.busy_cpus += usize::from(occupant.is_none());
            if occupant.is_none() || thread.lane.cpu().is_some() {
                *occupant = Some((tid, thread.switched_at));
            }
        }
    }

    pub(super) fn lose_track(&mut self) {
        if self.present.gap_start.is_some() {
            return;
        }
        let now = self.present.now;
        for tid in std::mem::take(&mut self.switching) {
            if self.threads[&tid].switched_at + STEADY >= now {
                self.enter(tid, State::Unknown, None);
                self.unseen.push(tid);
            }
        }
        self.present.gap_start = Some(now);
    }

    pub(super) fn regain_track(&mut self) {
        if self.present.gap_start.take().is_none() {
            return;
        }
        self.present.tracked_since = self.present.now;
        for tid in std::mem::take(&mut self.unseen) {
            if self.threads[&tid].lane.state() == State::Unknown {
                self.enter(tid, State::Unknown, None);
            }
        }
    }
}

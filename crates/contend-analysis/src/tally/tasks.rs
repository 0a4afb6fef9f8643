//! Tasks that keep others from their thread, by a long poll or a blocking call.
//!
//! A task that was woken during the long run waited from then on. But a thread that is stuck does not look at its
//! timers and sockets either, so most victims are woken only once it is free again. Those became due at some time
//! during the long run, and are taken to have waited half of it.

use std::collections::VecDeque;
use std::ops::Range;

use contend_trace::{BLOCKING_POOL, LabelId, Nanos, Scheduler, StackId, Tid};
use rustc_hash::FxHashMap;

use crate::catalog::Catalog;
use crate::statistics::{Series, Sums};
use crate::timeline::{Change, Run, State, TaskId, Timeline, Wakeup};

const LONG: Nanos = Nanos::millis(1);
/// A thread that takes this long between two tasks, or sleeps there, had none waiting.
const IDLE: Nanos = Nanos::micros(500);
/// Tasks that all compute for long merely take turns. A victim's run is this many times shorter than the hog's.
const MUCH_SHORTER: u64 = 10;
const MOST_HOGS: usize = 16;
const MOST_STACKS: usize = 256;

/// The kind of task, and whether it blocks rather than computes.
pub type Offender = (Option<LabelId>, bool);

#[derive(Default)]
pub struct Starvation {
    /// The time during which some task waited behind it.
    pub by_thread: Sums<Tid>,
    /// The part of that whose start was seen.
    pub certain: f64,
    pub series: Series,
    /// The waiting of each kind of task.
    pub victims: Sums<Option<LabelId>>,
    pub runs: u64,
    pub longest: Nanos,
    /// What it was seen doing.
    pub stacks: Sums<StackId>,
}

struct Hog {
    task: TaskId,
    offender: Offender,
    span: Range<Nanos>,
    stacks: Vec<(StackId, f64)>,
    /// The longest wait behind it so far, and the longest whose start was seen.
    waits: [Nanos; 2],
    /// Without wake-ups, one task that follows it may only be its consumer, so it takes two.
    follower: Option<TaskId>,
}

#[derive(Default)]
struct Worker {
    /// Since it was last idle, oldest first.
    hogs: VecDeque<Hog>,
    last_end: Nanos,
    /// Of the present run: its wake-up, what it was seen doing while running and while blocked, and the
    /// blocked time that is not its fault.
    wakeup: Option<Wakeup>,
    stacks: [Vec<(StackId, f64)>; 2],
    excused: Nanos,
}

#[derive(Default)]
pub struct Tasks {
    pub starvations: FxHashMap<Offender, Starvation>,
    /// The running time of each kind of task.
    pub work: Sums<Option<LabelId>>,
    /// Samples and waits, by the kind of task that they fell in.
    pub inside: Sums<(LabelId, StackId)>,
    workers: FxHashMap<Tid, Worker>,
}

impl Tasks {
    /// A sample, a wait, or a look at a blocked thread.
    pub fn note(&mut self, tid: Tid, (stack, weight): (StackId, f64), is_blocked: bool, timeline: &Timeline) {
        let Some(task) = timeline.task_on(tid) else { return };
        self.inside.extend(task.label.map(|label| ((label, stack), weight)));
        let stacks = &mut self.workers.entry(tid).or_default().stacks[usize::from(is_blocked)];
        if stacks.len() < MOST_STACKS {
            stacks.push((stack, weight));
        }
    }

    /// That is the lock's loss.
    pub fn note_lock_wait(&mut self, tid: Tid, weight: Nanos) {
        self.workers.entry(tid).and_modify(|worker| worker.excused += weight);
    }

    /// A fiber that waits for a condition or a ready descriptor is its scheduler, with nothing to run.
    pub fn note_idle_fiber(&mut self, tid: Tid) {
        let worker = self.workers.entry(tid).or_default();
        worker.excused = Nanos(u64::MAX);
        worker.hogs.clear();
    }

    pub fn note_sleep(&mut self, tid: Tid, timeline: &Timeline) {
        if let Some(worker) = self.workers.get_mut(&tid).filter(|_| timeline.task_on(tid).is_none()) {
            worker.hogs.clear();
        }
    }

    /// After a step of one of `scheduler`'s tasks. Those of OpenMP are there to compute for long.
    pub fn step(&mut self, scheduler: Scheduler, timeline: &Timeline, catalog: &Catalog) {
        for change in timeline.changes().iter().filter(|_| scheduler != Scheduler::OpenMp) {
            match change {
                Change::Wakeup(wakeup) => self.workers.entry(wakeup.to.tid).or_default().wakeup = Some(*wakeup),
                Change::Run(run) => self.run_ended(run, catalog),
                _ => {}
            }
        }
    }

    fn run_ended(&mut self, run: &Run, catalog: &Catalog) {
        let worker = self.workers.entry(run.tid).or_default();
        let wakeup = worker.wakeup.take().filter(|wakeup| wakeup.to.task == Some(run.task));
        let is_on_time = run.span.start < std::mem::replace(&mut worker.last_end, run.span.end) + IDLE;
        if !is_on_time {
            worker.hogs.clear();
        }
        let running = run.times.of(State::Running) + run.times.of(State::Unknown);
        let blocked = run.times.of(State::Blocked) - std::mem::take(&mut worker.excused);
        self.work.add(run.label, running.as_f64());
        for hog in worker.hogs.iter_mut().filter(|hog| hog.task != run.task) {
            if hog.offender.1 || running.times(MUCH_SHORTER) <= hog.span.end - hog.span.start {
                hog.delayed(run, wakeup, &mut self.starvations);
            }
        }
        let is_set_aside = || catalog.labels.get(&run.label?)?.group.as_deref().filter(|group| *group == BLOCKING_POOL);
        if running.max(blocked) >= LONG && is_set_aside().is_none() {
            let blocks = blocked > running;
            let (task, span, stacks) =
                (run.task, run.span.clone(), std::mem::take(&mut worker.stacks[usize::from(blocks)]));
            worker.hogs.drain(..(worker.hogs.len() + 1).saturating_sub(MOST_HOGS));
            worker.hogs.push_back(Hog {
                task,
                offender: (run.label, blocks),
                span,
                stacks,
                waits: [Nanos::ZERO; 2],
                follower: None,
            });
        }
        worker.stacks.iter_mut().for_each(Vec::clear);
        // A thread that is never idle has long since served whoever waited.
        while worker
            .hogs
            .pop_front_if(|hog| run.span.end - hog.span.end > (hog.span.end - hog.span.start).times(MOST_HOGS as u64))
            .is_some()
        {}
    }
}

impl Hog {
    /// Counts the time that `victim` waited behind this run, if it did.
    fn delayed(&mut self, victim: &Run, wakeup: Option<Wakeup>, all: &mut FxHashMap<Offender, Starvation>) {
        let Range { start, end } = self.span;
        let half = Nanos((end - start).0 / 2);
        let (waited, is_certain) = match wakeup.map(|wakeup| wakeup.from) {
            Some(from) if from.time < end => (end - from.time.max(start), true),
            Some(from) if from.tid == victim.tid && from.task.is_none() && from.time < end + IDLE => (half, false),
            None if victim.span.start < end + IDLE && *self.follower.get_or_insert(victim.task) != victim.task => {
                (half, false)
            }
            _ => return,
        };
        if waited.times(2) < LONG {
            return;
        }
        let starvation = all.entry(self.offender).or_default();
        starvation.victims.add(victim.label, waited.as_f64());
        starvation.runs += u64::from(self.waits[0] == Nanos::ZERO);
        starvation.longest = starvation.longest.max(end - start);
        starvation.stacks.extend(self.stacks.drain(..));
        let [longest, longest_certain] = self.waits;
        self.waits = [longest.max(waited), longest_certain.max(if is_certain { waited } else { Nanos::ZERO })];
        starvation.by_thread.add(victim.tid, (waited - longest).as_f64());
        starvation.series.add(end, end - start, (waited - longest).as_f64());
        starvation.certain += (self.waits[1] - longest_certain).as_f64();
    }
}

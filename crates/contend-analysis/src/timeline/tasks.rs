//! The upper level: which task each thread runs.
//!
//! A thread runs at most one task of each scheduler, one inside another, and only the innermost is charged.

use std::ops::Range;

use contend_trace::{LabelId, Nanos, Pid, TaskKey, TaskStep, Tid};
use rustc_hash::FxHashMap;

use super::lane::{Lane, Present};
use super::{Change, Moment, Run, State, TaskId, Timeline, Times, Wakeup};

/// When more tasks than this are alive, as when ends go unseen, the half that has been quiet longest is taken to have
/// ended.
const MOST_TASKS: usize = 1 << 19;

#[derive(Clone, Debug)]
pub struct Task {
    pub id: TaskId,
    pub pid: Pid,
    pub key: TaskKey,
    pub label: Option<LabelId>,
    /// Its end is known only once it has ended.
    pub life: Range<Nanos>,
    pub lane: Lane,
    /// How often a thread took it up.
    /// The start of its stay on a thread, and its totals then.
    stay: Option<(Nanos, Times)>,
    /// The first wake-up since it last began to run.
    woken: Option<Moment>,
}

impl Task {
    fn name(&mut self, label: Option<LabelId>) {
        (self.label, self.lane.open.label) = (label, label);
    }
}

/// Where a live task is kept.
pub(super) type Slot = usize;

#[derive(Default)]
pub(super) struct Tasks {
    slots: Vec<Option<Box<Task>>>,
    free: Vec<Slot>,
    by_key: FxHashMap<Pid, FxHashMap<TaskKey, Slot>>,
    by_id: FxHashMap<TaskId, Slot>,
    seen: u64,
}

impl Tasks {
    pub fn at(&self, slot: Slot) -> &Task {
        self.slots[slot].as_ref().expect("a slot is forgotten with its task")
    }

    pub fn at_mut(&mut self, slot: Slot) -> &mut Task {
        self.slots[slot].as_mut().expect("a slot is forgotten with its task")
    }

    pub fn get(&self, id: TaskId) -> Option<&Task> {
        Some(self.at(*self.by_id.get(&id)?))
    }

    pub fn find(&self, pid: Pid, key: TaskKey) -> Option<Slot> {
        self.by_key.get(&pid)?.get(&key).copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Task> {
        self.slots.iter().flatten().map(|task| &**task)
    }

    fn create(&mut self, pid: Pid, tid: Tid, key: TaskKey, now: Nanos) -> Slot {
        self.seen += 1;
        let id = TaskId(self.seen);
        let lane = Lane::new(pid, tid, Some(id), State::Suspended, now);
        let task = Task { id, pid, key, label: None, life: now..now, lane, stay: None, woken: None };
        let slot = self.free.pop().unwrap_or(self.slots.len());
        self.slots.resize_with(self.slots.len().max(slot + 1), || None);
        self.slots[slot] = Some(Box::new(task));
        self.by_key.entry(pid).or_default().insert(key, slot);
        self.by_id.insert(id, slot);
        slot
    }

    /// For a task that is on no thread.
    fn end(&mut self, slot: Slot, present: &mut Present) {
        let Some(mut task) = self.slots[slot].take() else { return };
        self.free.push(slot);
        self.by_id.remove(&task.id);
        self.by_key.entry(task.pid).and_modify(|keys| _ = keys.remove(&task.key));
        task.life.end = present.now;
        task.lane.cut(present.now, present);
        task.lane.settle(present);
        present.changes.push(Change::TaskEnded(task));
    }

    /// For a process whose threads have all ended.
    pub fn end_process(&mut self, pid: Pid, present: &mut Present) {
        let mut slots: Vec<_> = self.by_key.remove(&pid).unwrap_or_default().into_values().collect();
        slots.sort_by_cached_key(|slot| self.at(*slot).id);
        slots.into_iter().for_each(|slot| self.end(slot, present));
    }

    fn make_room(&mut self, present: &mut Present) {
        let quiet_since =
            |slot: Slot| Some((self.slots[slot].as_ref().filter(|task| task.stay.is_none())?.lane.since(), slot));
        let mut idle: Vec<_> = (0..self.slots.len()).filter_map(quiet_since).collect();
        idle.sort_unstable();
        idle.into_iter().take(MOST_TASKS / 2).for_each(|(_, slot)| self.end(slot, present));
    }
}

impl Timeline {
    pub(super) fn task_step(&mut self, tid: Tid, key: TaskKey, step: TaskStep) {
        let (pid, now) = (self.at_work(tid).pid, self.present.now);
        let slot = match self.tasks.find(pid, key) {
            Some(slot) => slot,
            // Schedulers may speak of a task's end more than once.
            None if matches!(step, TaskStep::End | TaskStep::Suspend) => return,
            None => {
                if self.tasks.by_id.len() >= MOST_TASKS && self.tasks.seen.is_multiple_of(MOST_TASKS as u64 / 4) {
                    self.tasks.make_room(&mut self.present);
                }
                self.tasks.create(pid, tid, key, now)
            }
        };
        self.subject = Some(self.tasks.at(slot).id);
        match step {
            TaskStep::Create(label) => self.tasks.at_mut(slot).name(Some(label)),
            TaskStep::Wake => {
                let (from, task) = (self.moment(tid), self.tasks.at_mut(slot));
                task.woken.get_or_insert(from);
                if task.stay.is_none() && task.lane.state() != State::Ready {
                    task.lane.enter(State::Ready, None, &mut self.present);
                    task.lane.settle(&mut self.present);
                }
            }
            TaskStep::Run(label) => self.run(tid, slot, label),
            // Another thread may seem to have taken the task up already, since clocks differ a little between CPUs.
            TaskStep::Suspend if self.tasks.at(slot).lane.tid() != tid => {}
            TaskStep::Suspend => self.suspend(slot),
            TaskStep::End => {
                self.suspend(slot);
                self.tasks.end(slot, &mut self.present);
            }
        }
    }

    fn run(&mut self, tid: Tid, slot: Slot, label: Option<LabelId>) {
        self.suspend(slot);
        let scheduler = self.tasks.at(slot).key.scheduler;
        let rival = self.threads[&tid].tasks.iter().find(|other| self.tasks.at(**other).key.scheduler == scheduler);
        if let Some(&rival) = rival {
            self.suspend(rival);
        }
        let (Some(thread), present) = (self.threads.get_mut(&tid), &mut self.present) else { return };
        if let Some(&outer) = thread.tasks.last() {
            self.tasks.at_mut(outer).lane.enter(State::Suspended, None, present);
            self.tasks.at_mut(outer).lane.settle(present);
        }
        thread.tasks.push(slot);
        let task = self.tasks.at_mut(slot);
        task.name(task.label.or(label));
        task.lane.enter(thread.lane.state(), thread.lane.cpu(), present);
        task.lane.settle(present);
        task.lane.open.tid = tid;
        task.stay = Some((present.now, task.lane.times(present.now)));
        if let Some(from) = task.woken.take() {
            let to = Moment { time: present.now, tid, task: Some(task.id) };
            present.changes.push(Change::Wakeup(Wakeup { from, to }));
        }
    }

    /// Takes a task, and those inside it, off the thread that runs it, if any does.
    pub(super) fn suspend(&mut self, slot: Slot) {
        let (task, present) = (self.tasks.at(slot), &mut self.present);
        let Some(thread) = task.stay.and_then(|_| self.threads.get_mut(&task.lane.tid())) else { return };
        while let Some(inner) = thread.tasks.pop() {
            let task = self.tasks.at_mut(inner);
            task.lane.enter(if task.woken.is_some() { State::Ready } else { State::Suspended }, None, present);
            task.lane.settle(present);
            if let Some((start, before)) = task.stay.take() {
                let (span, times) = (start..present.now, task.lane.times(present.now) - before);
                present.changes.push(Change::Run(Run {
                    task: task.id,
                    label: task.label,
                    tid: task.lane.tid(),
                    span,
                    times,
                }));
            }
            if inner == slot {
                break;
            }
        }
        if let Some(&outer) = thread.tasks.last() {
            self.tasks.at_mut(outer).lane.enter(thread.lane.state(), thread.lane.cpu(), present);
        }
    }

    /// Steps of this thread were lost, so its tasks may have left it at any time since their last known change.
    pub(super) fn lose_tasks(&mut self, tid: Tid) {
        let slots = self.threads.get_mut(&tid).map(|thread| std::mem::take(&mut thread.tasks));
        for slot in slots.into_iter().flatten() {
            let task = self.tasks.at_mut(slot);
            task.stay = None;
            task.lane.correct(State::Unknown, None);
            task.lane.enter(State::Suspended, None, &mut self.present);
            task.lane.settle(&mut self.present);
        }
    }
}

//! The requests in progress: which thread or task has each, and the closing of its account when it moves or ends.

use contend_trace::{Cpu, Nanos, Tid};
use rustc_hash::FxHashMap;

use super::book::{Book, Header, Stories};
use super::layers::{Stroke, flatten};
use super::open::{Open, Place};
use super::part::{Culprit, OBSERVER, Part, QUEUEING, UNKNOWN, WORK};
use super::witness::{HANDOVER, Log, Witness};
use crate::timeline::{State, TaskId, Timeline};

/// A thread's requests are brought up to date when it has gathered this many strokes.
const MOST_STROKES: usize = 1 << 16;
/// Of different kinds, or nested. A further one sends the oldest to the queue.
const MOST_PER_THREAD: usize = 16;
/// A hold that is less than this part of a request cannot move a percentile, while leaving out long requests would.
const SLIGHT_HOLD: u64 = 100;

/// Where an open request is kept.
pub type Slot = usize;

#[derive(Default)]
pub struct Worker {
    pub requests: Vec<Slot>,
    pub log: Log,
}

#[derive(Default)]
pub struct Desk {
    pub witness: Witness,
    pub workers: FxHashMap<Tid, Worker>,
    pub open: Vec<Open>,
    pub finished: Book,
    pub worst: Stories,
    /// The id that the user asked to see, and the requests that have it.
    pub shown: (Option<u64>, Stories),
    /// The end and the length of any thread's latest hold.
    pub last_hold: (Nanos, Nanos),
    parked: FxHashMap<TaskId, Vec<Slot>>,
    free: Vec<Slot>,
    scratch: Vec<Stroke>,
}

impl Desk {
    pub fn in_progress(&self) -> usize {
        self.open.len() - self.free.len()
    }

    pub fn begin(&mut self, kind: u32, id: u64, start: Nanos) -> Slot {
        let slot = self.free.pop().unwrap_or_else(|| {
            self.open.push(Open::default());
            self.open.len() - 1
        });
        self.open[slot].reset(Header { id, start, kind, ..Header::default() });
        slot
    }

    /// This thread, or `task` on it, works on the request from now on.
    pub fn take_up(&mut self, slot: Slot, tid: Tid, task: Option<TaskId>, timeline: &Timeline) {
        self.set_down(slot, tid, timeline);
        if let Some(worker) = self.workers.get(&tid).filter(|worker| worker.requests.len() >= MOST_PER_THREAD) {
            self.set_down(worker.requests[0], tid, timeline);
        }
        let (worker, open) = (self.workers.entry(tid).or_default(), &mut self.open[slot]);
        (open.place, open.task, open.first_stroke) = (Place::On(tid), task, worker.log.strokes.len());
        worker.requests.push(slot);
    }

    /// Brings the request's account up to now, and puts it in the queue. It is thread `by` that says so.
    pub fn set_down(&mut self, slot: Slot, by: Tid, timeline: &Timeline) {
        match std::mem::take(&mut self.open[slot].place) {
            Place::Queued => self.open[slot].account(timeline.now(), QUEUEING, Tid(0)),
            Place::Parked(task) => {
                self.open[slot].account(timeline.now(), QUEUEING, Tid(0));
                self.parked.entry(task).and_modify(|slots| slots.retain(|other| *other != slot));
            }
            Place::On(tid) => {
                self.catch_up(slot, tid, by, timeline);
                let Some(worker) = self.workers.get_mut(&tid) else { return };
                worker.requests.retain(|other| *other != slot);
                if worker.requests.is_empty() {
                    worker.log.clear();
                }
            }
        }
    }

    fn catch_up(&mut self, slot: Slot, tid: Tid, by: Tid, timeline: &Timeline) {
        let (open, now) = (&mut self.open[slot], timeline.now());
        let Some(Worker { log, .. }) = self.workers.get_mut(&tid) else { return };
        let base = if timeline.is_tracking() { WORK } else { UNKNOWN };
        // A thread that is off its CPU while another takes its request over had handed it on.
        let holder = (by != tid).then(|| timeline.thread(tid)).flatten();
        let away = holder.filter(|holder| matches!(holder.lane.state(), State::Blocked | State::Runnable));
        let end = away.map_or(now, |holder| holder.switched_at());
        match log.strokes.get(open.first_stroke..).unwrap_or_default() {
            [] => open.account(end, base, tid),
            strokes => {
                self.scratch.extend_from_slice(strokes);
                flatten(&mut self.scratch, open.accounted_until()..end, base, |span, blame| {
                    open.account(span.end, blame, tid)
                });
            }
        }
        open.account(now, QUEUEING, Tid(0));
    }

    /// Keeps a thread's strokes bounded, however long its requests last.
    pub fn relieve(&mut self, tid: Tid, timeline: &Timeline) {
        let is_full = |worker: &&mut Worker| worker.log.strokes.len() >= MOST_STROKES;
        let Some(slots) = self.workers.get_mut(&tid).filter(is_full).map(|worker| worker.requests.clone()) else {
            return;
        };
        for slot in slots {
            self.catch_up(slot, tid, tid, timeline);
            self.open[slot].first_stroke = 0;
        }
        self.workers.entry(tid).and_modify(|worker| worker.log.strokes.clear());
    }

    /// The first of the thread's requests that passes a test.
    pub fn find(&self, tid: Tid, test: impl Fn(&Open) -> bool) -> Option<Slot> {
        self.workers.get(&tid)?.requests.iter().copied().find(|slot| test(&self.open[*slot]))
    }

    #[inline]
    pub fn for_each_on(&mut self, tid: Tid, mut change: impl FnMut(&mut Open)) {
        let slots = self.workers.get(&tid).into_iter().flat_map(|worker| &worker.requests);
        slots.for_each(|slot| change(&mut self.open[*slot]));
    }

    pub fn park(&mut self, task: TaskId, tid: Tid, timeline: &Timeline) {
        while let Some(slot) = self.find(tid, |open| open.task == Some(task)) {
            self.set_down(slot, tid, timeline);
            self.open[slot].place = Place::Parked(task);
            self.parked.entry(task).or_default().push(slot);
        }
    }

    /// The task goes on. It was waiting for something until `woken`, and since then for a thread.
    pub fn unpark(&mut self, task: TaskId, tid: Tid, woken: Nanos, timeline: &Timeline) {
        for slot in self.parked.remove(&task).into_iter().flatten() {
            self.open[slot].account(woken, (Part::Sleep, Culprit::Await), Tid(0));
            self.take_up(slot, tid, Some(task), timeline);
        }
    }

    pub fn end_task(&mut self, task: TaskId) {
        self.parked.remove(&task).into_iter().flatten().for_each(|slot| self.open[slot].place = Place::Queued);
    }

    pub fn end(&mut self, slot: Slot, tid: Tid, timeline: &Timeline) {
        self.discard(slot, tid, timeline);
        let open = &mut self.open[slot];
        open.book_spinning();
        open.header.tid = tid;
        // It may also have waited for a thread that was held.
        let (hold_end, hold) = self.last_hold;
        if hold_end > open.header.start {
            let parts = open.request().parts();
            let held = if open.header.met_hold {
                parts[Part::Observer]
            } else {
                hold.min(parts[Part::Lock] + parts[Part::Queueing])
            };
            open.header.met_hold = held.times(SLIGHT_HOLD) > open.header.duration;
        }
        let request = open.request();
        self.finished.push(request);
        self.worst.offer(request, &open.pieces);
        if self.shown.0 == Some(open.header.id) {
            self.shown.1.offer(request, &open.pieces);
        }
    }

    pub fn discard(&mut self, slot: Slot, by: Tid, timeline: &Timeline) {
        self.set_down(slot, by, timeline);
        self.free.push(slot);
    }

    /// The recorder's slice is known only at its end. A thread that it displaced may have gone on elsewhere by then,
    /// and have blamed another process.
    pub fn acquit_others(&mut self, cpu: Cpu, ran: Nanos, now: Nanos) {
        const RECENT: usize = 64;
        let (others, start) = ((Part::Preemption, Culprit::Others(cpu)), now - ran - HANDOVER);
        for worker in self.workers.values_mut() {
            let strokes = worker.log.strokes.iter_mut().rev().take(RECENT);
            strokes
                .filter(|stroke| stroke.blame == others && stroke.span.start >= start)
                .for_each(|stroke| stroke.blame = OBSERVER);
        }
        let shares = self.finished.shares.iter_mut().rev().take(RECENT);
        shares
            .filter(|share| share.blame == others && share.end - share.time >= start)
            .for_each(|share| share.blame = OBSERVER);
    }
}

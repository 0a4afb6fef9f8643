//! Adds up the waits for locks, conditions, barriers and threads, and finds who ended each.

use std::ops::Range;

use contend_trace::{Class, Nanos, Pid, StackId, Tid, Wait, Wake};
use rustc_hash::FxHashMap;

use super::samples::Samples;
use super::schedule::Schedule;
use crate::statistics::{Series, Sums};

/// Past this many, waits on further objects are added up by site alone.
const MOST_OBJECTS: usize = 16 * 1024;
const EDGES_PER_DOUBLING: usize = 100_000;
const MOST_JOINS: usize = 200_000;
/// A thread that waits again this soon was woken for nothing.
const SPURIOUS: Nanos = Nanos::micros(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub pid: Pid,
    pub class: Class,
    pub object: u64,
    pub stack: StackId,
}

#[derive(Default)]
pub struct Tally {
    pub count: u64,
    pub by_thread: Sums<Tid>,
    pub series: Series,
    /// Waiting time, by the thread and site that ended it.
    pub ended_by: Sums<(Tid, StackId)>,
    /// How many waits each thread ended.
    pub enders: Sums<Tid>,
    /// Where that thread was sampled meanwhile.
    pub meanwhile: Sums<(Tid, StackId)>,
    /// Time in which it was itself waiting for a CPU.
    pub holder_preempted: f64,
    /// Time in waits of a futex that expected 2, as most locks built on one do.
    pub lock_like: f64,
    /// Time in waits that a broadcast ended.
    pub broadcast: f64,
    /// Of a condition variable: time from the signal until its mutex was free, by thread; and that mutex.
    pub relocking: Sums<Tid>,
    pub mutex: u64,
    /// Times that a thread came back to wait here, and times that it had signalled the object in between.
    pub returns: (u32, u32),
    /// Of a barrier: time until the last thread arrived, by thread.
    pub early: Sums<Tid>,
}

/// A wait whose end depended on another thread.
#[derive(Clone, Copy)]
pub struct Edge {
    pub time: Nanos,
    pub waiter: Tid,
    pub waker: Tid,
    pub waited: f32,
    /// Into [`Waits::tallies`].
    pub tally: u32,
}

pub struct Join {
    pub joiner: Tid,
    pub joined: Tid,
    pub stack: StackId,
    pub start: Nanos,
    pub end: Nanos,
    /// The joiner's running time so far.
    pub had_run: f64,
}

#[derive(Default)]
struct Object {
    /// The latest first.
    wakes: [Option<(Nanos, Tid, Wake)>; 4],
    /// Of a barrier, the present round: each thread's arrival and departure, weight and tally.
    round: Vec<(Tid, Nanos, Nanos, f64, usize)>,
}

#[derive(Default)]
struct Waiter {
    /// The tally and the end of its last wait for a signal, and whether it has signalled that object since.
    last: Option<(usize, Nanos, bool)>,
    last_edge: Option<usize>,
    /// The object and the end of its last call that woke a sleeper.
    waking: Option<((Pid, u64), Nanos)>,
}

#[derive(Default)]
pub struct Waits {
    pub tallies: Vec<(Key, Tally)>,
    /// Time spent waking sleepers, by object and thread.
    pub wake_costs: FxHashMap<(Pid, u64), Sums<Tid>>,
    pub edges: Vec<Edge>,
    pub joins: Vec<Join>,
    index: FxHashMap<Key, usize>,
    objects: FxHashMap<(Pid, u64), Object>,
    waiters: FxHashMap<Tid, Waiter>,
}

impl Waits {
    fn object(&mut self, pid: Pid, object: u64) -> &mut Object {
        if self.objects.len() >= MOST_OBJECTS && !self.objects.contains_key(&(pid, object)) {
            self.objects.clear();
        }
        self.objects.entry((pid, object)).or_default()
    }

    pub fn wake(&mut self, time: Nanos, tid: Tid, wake: Wake, schedule: &mut Schedule) {
        let thread = schedule.thread(tid);
        thread.hooked += wake.cost;
        let wakes = &mut self.object(thread.pid, wake.object).wakes;
        wakes.rotate_right(1);
        wakes[0] = Some((time, tid, wake));
        if wake.cost.0 > 0
            && (self.wake_costs.len() < MOST_OBJECTS || self.wake_costs.contains_key(&(thread.pid, wake.object)))
        {
            self.wake_costs.entry((thread.pid, wake.object)).or_default().add(tid, wake.cost.as_f64());
            self.waiters.entry(tid).or_default().waking = Some(((thread.pid, wake.object), time + wake.cost));
        }
        if let Some((tally, _, has_signalled)) = self.waiters.get_mut(&tid).and_then(|waiter| waiter.last.as_mut()) {
            *has_signalled |= self.tallies[*tally].0.object == wake.object;
        }
    }

    /// A woken thread often takes its waker's CPU. That time is no cost of the waking.
    pub fn note_preemption(&mut self, tid: Tid, span: &Range<Nanos>) {
        let Some((object, end)) = self.waiters.get(&tid).and_then(|waiter| waiter.waking) else { return };
        let away = (span.end.min(end) - span.start).as_f64();
        self.wake_costs.entry(object).and_modify(|costs| costs.add(tid, -away.min(costs.get(&tid))));
    }

    pub fn wait(&mut self, end: Nanos, tid: Tid, wait: Wait, schedule: &mut Schedule, samples: &Samples) {
        let (pid, start, weight) = (schedule.thread(tid).pid, end - wait.length, wait.weight.as_f64());
        let mut key = Key {
            pid,
            class: wait.class,
            object: if wait.class == Class::Join { 0 } else { wait.object },
            stack: wait.stack,
        };
        if self.index.len() >= MOST_OBJECTS && !self.index.contains_key(&key) {
            key.object = 0;
        }
        let index = *self.index.entry(key).or_insert_with(|| {
            self.tallies.push((key, Tally::default()));
            self.tallies.len() - 1
        });
        let last_wake = |object: u64, since: Nanos| {
            let wakes = self.objects.get(&(pid, object)).into_iter().flat_map(|object| object.wakes).flatten();
            wakes.into_iter().find(|(time, waker, _)| *waker != tid && *time >= since)
        };
        // A release is stamped before it takes effect. At high rates most go unrecorded, and an earlier one must stand in.
        let (ending, earlier) =
            (last_wake(wait.object, start - Nanos::micros(2)), last_wake(wait.object, start - Nanos::millis(20)));
        let relocked = ending
            .filter(|_| wait.class == Class::Condition)
            .and_then(|(signal, ..)| Some(last_wake(wait.detail, signal)?.0 - signal));
        let tally = &mut self.tallies[index].1;
        tally.count += u64::from(wait.count);
        tally.by_thread.add(tid, weight);
        tally.series.add(end, wait.length, weight);
        tally.lock_like += if wait.class == Class::Futex && wait.detail == 2 { weight } else { 0.0 };
        if let Some(relocked) = relocked {
            tally.relocking.add(tid, relocked.min(wait.length).as_f64());
            tally.mutex = wait.detail;
        }
        if let Some((_, waker, wake)) = ending {
            tally.ended_by.add((if tally.ended_by.len() < 1024 { waker } else { Tid(0) }, wake.stack), weight);
            tally.enders.add(waker, 1.0);
            tally.broadcast += if wake.everyone { weight } else { 0.0 };
            tally.meanwhile.extend(samples.stacks_since(waker, start).map(|stack| ((waker, stack), 1.0)));
            let absence = &schedule.thread(waker).last_preemption;
            tally.holder_preempted += (absence.end.min(end) - absence.start.max(start)).as_f64();
        }
        let waker = match wait.class {
            class if class.is_lock() => return,
            Class::Barrier => return self.arrive(pid, wait.object, (tid, start, end, weight, index), samples),
            Class::Join => {
                let joined = Tid(wait.object as u32);
                if self.joins.len() < MOST_JOINS {
                    self.joins.push(Join {
                        joiner: tid,
                        joined,
                        stack: wait.stack,
                        start,
                        end,
                        had_run: schedule.running_so_far(tid),
                    });
                }
                Some(joined)
            }
            _ => {
                match self.waiters.entry(tid).or_default().last.replace((index, end, false)) {
                    Some((last, left, has_signalled)) if last == index && start > left + SPURIOUS => {
                        tally.returns =
                            (tally.returns.0.saturating_add(1), tally.returns.1.saturating_add(has_signalled.into()));
                    }
                    _ => {}
                }
                earlier.filter(|_| ending.is_some() || wait.length < Nanos::millis(1)).map(|(_, waker, _)| waker)
            }
        };
        self.edge(Edge {
            time: end,
            waiter: tid,
            waker: waker.unwrap_or(Tid(0)),
            waited: weight as f32,
            tally: index as u32,
        });
    }

    /// As edges grow many, those of one thread that lie ever further apart are folded into one.
    fn edge(&mut self, edge: Edge) {
        let closest = Nanos::micros(50 << (self.edges.len() / EDGES_PER_DOUBLING).min(30)) - Nanos::micros(50);
        let last_edge = &mut self.waiters.entry(edge.waiter).or_default().last_edge;
        match last_edge.map(|index| &mut self.edges[index]) {
            Some(last)
                if edge.time < last.time + closest && (last.tally == edge.tally || closest > Nanos::millis(1)) =>
            {
                last.waited += edge.waited
            }
            _ => {
                *last_edge = Some(self.edges.len());
                self.edges.push(edge);
            }
        }
    }

    fn arrive(&mut self, pid: Pid, barrier: u64, arrival: (Tid, Nanos, Nanos, f64, usize), samples: &Samples) {
        let round = &mut self.object(pid, barrier).round;
        // Nobody leaves before all have arrived, so a later arrival belongs to the next round.
        let finished =
            if round.first().is_some_and(|first| arrival.1 > first.2) { std::mem::take(round) } else { Vec::new() };
        round.push(arrival);
        self.close(&finished, Some(samples));
    }

    fn close(&mut self, round: &[(Tid, Nanos, Nanos, f64, usize)], samples: Option<&Samples>) {
        let Some(&(straggler, last_arrival, _, _, its_tally)) = round.iter().max_by_key(|arrival| arrival.1) else {
            return;
        };
        let stack = self.tallies[its_tally].0.stack;
        for &(tid, arrived, left, weight, index) in round {
            let tally = &mut self.tallies[index].1;
            if tid != straggler {
                let early = weight * (last_arrival - arrived).as_f64() / (left - arrived).as_f64().max(1.0);
                tally.early.add(tid, early);
                tally.ended_by.add((straggler, stack), early);
                tally.meanwhile.extend(
                    samples
                        .into_iter()
                        .flat_map(|samples| samples.stacks_since(straggler, arrived))
                        .map(|stack| ((straggler, stack), 1.0)),
                );
                self.edge(Edge {
                    time: left,
                    waiter: tid,
                    waker: straggler,
                    waited: early as f32,
                    tally: index as u32,
                });
            } else if round.len() == 1 {
                // At high rates the last arrival, whose wait is short, goes unrecorded.
                tally.early.add(
                    tid,
                    (left - arrived - Nanos::micros(60)).as_f64() / (left - arrived).as_f64().max(1.0) * weight,
                );
            }
        }
    }

    pub fn finish(&mut self) {
        for (_, object) in std::mem::take(&mut self.objects) {
            self.close(&object.round, None);
        }
        self.edges.sort_by_key(|edge| edge.time);
    }
}

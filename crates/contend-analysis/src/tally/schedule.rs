//! Replays the context switches: who was on which CPU, and why each of the others was not.
//!
//! Where switches went unrecorded, no state is carried across. The gap is shared out in the proportions that the thread
//! showed just before it.

use std::ops::Range;

use contend_trace::{Blockage, Cpu, Nanos, Pid, StackId, Tid, Usage};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::statistics::{Series, Sums, ratio};

/// A longer sleep than this is rarely seen inside a strip, and is often caught by a look.
pub const SHORT_BLOCK: Nanos = Nanos::millis(1);

const LONG_BLOCK: Nanos = Nanos::millis(100);
const STEADY: Nanos = Nanos::millis(4);

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Unknown,
    Running(Cpu),
    /// With the CPU that it lost, and that CPU's totals at the time.
    Runnable(Option<(Cpu, Totals)>),
    Blocked,
}

/// Running totals, from which the use of a CPU during any wait follows.
#[derive(Clone, Copy, Default, PartialEq)]
struct Totals {
    own: Nanos,
    observer: Nanos,
    /// Time in which some CPU had none of the program's threads.
    with_spare: Nanos,
}

#[derive(Clone, Copy, Default)]
pub struct Times {
    pub running: f64,
    pub runnable: f64,
    pub blocked: f64,
}

impl Times {
    pub fn total(&self) -> f64 {
        self.running + self.runnable + self.blocked
    }
}

/// Who had the CPU while a thread was waiting for it.
#[derive(Default)]
pub struct Preemption {
    pub by_own: Sums<Tid>,
    /// The part of `by_own` in which another CPU had none of the program's threads.
    pub beside_spare: f64,
    pub by_others: Sums<Cpu>,
    pub by_observer: f64,
    pub series: Series,
}

/// Sleeps that a look explained.
pub struct Look {
    pub stack: StackId,
    pub blockage: Blockage,
    pub is_short: bool,
    pub count: f64,
    pub time: f64,
}

#[derive(Default)]
pub struct Thread {
    pub pid: Pid,
    pub parent: Option<Tid>,
    pub name: Option<String>,
    pub life: Range<Nanos>,
    /// The first of its process.
    pub is_main: bool,
    pub has_ended: bool,
    pub times: Times,
    pub short_blocks: f64,
    pub hooked: Nanos,
    pub held: Nanos,
    pub preemption: Preemption,
    pub last_preemption: Range<Nanos>,
    pub looks: Vec<Look>,
    pub usage: Option<(Nanos, Usage)>,
    pub first_usage: Option<(Nanos, Usage)>,
    pub last_cpu: Option<Cpu>,
    /// Idle CPU time, summed over CPUs, during its life.
    pub spare: f64,
    /// Its parent's running time when it started.
    pub parent_had_run: f64,
    state: State,
    since: Nanos,
    recent: Times,
    look: Option<(StackId, Blockage)>,
}

impl Thread {
    pub fn lifetime(&self) -> f64 {
        (self.life.end - self.life.start).as_f64()
    }

    /// Its running time; without switch records, as the kernel's totals suggest.
    pub fn cpu_time(&self) -> f64 {
        let share =
            |(time, usage): &(Nanos, Usage)| ratio(usage.running.as_f64(), (*time - self.life.start).as_f64()).min(1.0);
        match self.times.total() {
            0.0 => (self.lifetime() * self.usage.as_ref().map_or(1.0, share))
                .min(self.lifetime() - self.hooked.as_f64())
                .max(0.0),
            _ => self.times.running,
        }
    }

    /// Books the time since the last change to the present state.
    fn settle(&mut self, now: Nanos) {
        let length = (now - std::mem::replace(&mut self.since, now)).as_f64();
        for times in [&mut self.times, &mut self.recent] {
            match self.state {
                State::Running(_) => times.running += length,
                State::Runnable(_) => times.runnable += length,
                State::Blocked => times.blocked += length,
                State::Unknown => {}
            }
        }
    }

    /// A very long sleep is sure to be looked at. Of the middling ones only some are, and must stand for the rest.
    fn extend_looks(&mut self) {
        let is_middling = |look: &Look| !look.is_short && look.time < look.count * LONG_BLOCK.as_f64();
        let explained: f64 = self.looks.iter().filter(|look| !look.is_short).map(|look| look.time).sum();
        let unexplained = (self.times.blocked - self.short_blocks - self.hooked.as_f64() - explained).max(0.0);
        let (count, time) = self
            .looks
            .iter()
            .filter(|look| is_middling(look))
            .fold((0.0, 0.0), |sum, look| (sum.0 + look.count, sum.1 + look.time));
        for look in self.looks.iter_mut().filter(|look| is_middling(look) && count >= 3.0) {
            look.time *= 1.0 + ratio(unexplained, time);
        }
    }

    fn end_block(&mut self, length: Nanos) {
        let is_short = length < SHORT_BLOCK;
        self.short_blocks += if is_short { length.as_f64() } else { 0.0 };
        let Some((stack, blockage)) = self.look.take() else { return };
        let (known, time) = (self.looks.len(), length.as_f64());
        match self
            .looks
            .iter_mut()
            .find(|look| (look.stack, look.blockage, look.is_short) == (stack, blockage, is_short))
        {
            Some(look) => (look.count, look.time) = (look.count + 1.0, look.time + time),
            None if known < 256 => self.looks.push(Look { stack, blockage, is_short, count: 1.0, time }),
            None => {}
        }
    }
}

#[derive(Default)]
struct Core {
    occupant: Option<(Tid, Nanos)>,
    previous: Tid,
    own: Nanos,
    observer: Nanos,
}

#[derive(Default)]
pub struct Schedule {
    pub threads: FxHashMap<Tid, Thread>,
    pub has_switches: bool,
    /// Threads that have changed state since the last gap, or were not blocked then.
    active: FxHashSet<Tid>,
    cores: FxHashMap<Cpu, Core>,
    running: usize,
    now: Nanos,
    with_spare: Nanos,
    spare: f64,
    gap_start: Option<Nanos>,
    /// When the last gap ended and the spare time then, and the spare time when the present one began.
    tracked_since: (Nanos, f64),
    spare_at_gap: f64,
    /// The two threads that last left a CPU, and when.
    last_leavers: [(Tid, Nanos); 2],
}

impl Schedule {
    #[inline]
    pub fn advance(&mut self, now: Nanos, cpus: usize) {
        let elapsed = now - std::mem::replace(&mut self.now, now);
        if let Some(gap_start) = self.gap_start {
            let (since, spare_then) = self.tracked_since;
            self.spare += elapsed.as_f64() * ratio(self.spare_at_gap - spare_then, (gap_start - since).as_f64());
        } else if self.running < cpus {
            self.with_spare += elapsed;
            self.spare += elapsed.as_f64() * (cpus - self.running) as f64;
        }
    }

    pub fn thread(&mut self, tid: Tid) -> &mut Thread {
        self.threads.entry(tid).or_insert_with(|| Thread {
            life: self.now..self.now,
            since: self.now,
            spare: self.spare,
            ..Thread::default()
        })
    }

    pub fn running_so_far(&self, tid: Tid) -> f64 {
        let current = |thread: &Thread| {
            if matches!(thread.state, State::Running(_)) { (self.now - thread.since).as_f64() } else { 0.0 }
        };
        self.threads.get(&tid).map_or(0.0, |thread| thread.times.running + current(thread))
    }

    pub fn start(&mut self, tid: Tid, pid: Pid, parent: Option<Tid>) {
        let (parent_had_run, name) = (
            parent.map_or(0.0, |parent| self.running_so_far(parent)),
            parent.and_then(|parent| self.threads.get(&parent)?.name.clone()),
        );
        let (now, state) = (self.now, if self.has_switches { State::Runnable(None) } else { State::Unknown });
        let thread = self.thread(tid);
        thread.is_main = super::identity::kernel_id(tid) == pid.0;
        (thread.pid, thread.parent, thread.name, thread.parent_had_run, thread.state, thread.since) =
            (pid, parent, name, parent_had_run, state, now);
        self.active.insert(tid);
    }

    pub fn end(&mut self, tid: Tid) {
        self.leave(tid, State::Unknown);
        let (now, spare) = (self.now, self.spare);
        let thread = self.thread(tid);
        if !std::mem::replace(&mut thread.has_ended, true) {
            (thread.life.end, thread.spare) = (now, spare - thread.spare);
        }
        self.active.remove(&tid);
    }

    fn totals(&mut self, cpu: Cpu) -> Totals {
        let core = self.cores.entry(cpu).or_default();
        Totals {
            own: core.own + core.occupant.map_or(Nanos::ZERO, |(_, since)| self.now - since),
            observer: core.observer,
            with_spare: self.with_spare,
        }
    }

    /// Puts a thread in a new state, and returns the old one and its start.
    fn leave(&mut self, tid: Tid, next: State) -> (State, Nanos) {
        let (now, gap_start) = (self.now, self.gap_start);
        let thread = self.thread(tid);
        let (state, since) = (thread.state, thread.since);
        if let Some(gap_start) = gap_start {
            fill_gap(thread, gap_start..now);
        }
        thread.settle(now);
        thread.state = next;
        match state {
            State::Running(cpu) => {
                self.running = self.running.saturating_sub(1);
                if let Some(core) =
                    self.cores.get_mut(&cpu).filter(|core| core.occupant.is_some_and(|(occupant, _)| occupant == tid))
                {
                    (core.own, core.previous, core.occupant) = (core.own + (now - since), tid, None);
                }
                self.last_leavers = [(tid, now), self.last_leavers[usize::from(self.last_leavers[0].0 == tid)]];
            }
            State::Blocked => thread.end_block(now - since),
            _ => {}
        }
        self.active.insert(tid);
        (state, since)
    }

    /// Returns when the thread's absence began, and whether it was runnable.
    pub fn switch_in(&mut self, tid: Tid, cpu: Cpu) -> Option<(Nanos, bool)> {
        self.has_switches = true;
        let (state, since) = self.leave(tid, State::Running(cpu));
        if let State::Runnable(Some((lost, before))) = state {
            let (now, after, previous) = (
                self.now,
                self.totals(lost),
                self.cores[&lost].occupant.map_or(self.cores[&lost].previous, |(occupant, _)| occupant),
            );
            let (length, own) = (now - since, (after.own - before.own).min(now - since));
            // Switching to and from the recorder takes a little longer than its records show.
            let observer = Some(after.observer - before.observer)
                .filter(|ran| ran.0 > 0)
                .map_or(Nanos::ZERO, |ran| (ran + Nanos::micros(10)).min(length - own));
            let thread = self.thread(tid);
            thread.last_preemption = since..now;
            thread.preemption.by_observer += observer.as_f64();
            thread.preemption.by_others.add(lost, (length - own - observer).as_f64());
            thread.preemption.series.add(now, length, (length - observer).as_f64());
            if own.0 > 0 {
                thread
                    .preemption
                    .by_own
                    .add(if thread.preemption.by_own.len() < 256 { previous } else { Tid(0) }, own.as_f64());
                thread.preemption.beside_spare +=
                    (after.with_spare - before.with_spare - (length - own)).min(own).as_f64();
            }
        }
        self.running += 1;
        self.cores.entry(cpu).or_default().occupant = Some((tid, self.now));
        self.thread(tid).last_cpu = Some(cpu);
        matches!(state, State::Runnable(_) | State::Blocked).then_some((since, state != State::Blocked))
    }

    pub fn switch_out(&mut self, tid: Tid, cpu: Cpu, still_runnable: bool) {
        self.has_switches = true;
        self.leave(tid, State::Blocked);
        if still_runnable {
            self.thread(tid).state = State::Runnable(Some((cpu, self.totals(cpu))));
        }
    }

    pub fn observer_ran(&mut self, cpu: Cpu, length: Nanos) {
        self.cores.entry(cpu).or_default().observer += length;
    }

    pub fn note_look(&mut self, tid: Tid, stack: StackId, blockage: Blockage) {
        let thread = self.thread(tid);
        thread.look = Some((stack, blockage));
        if thread.state != State::Blocked {
            thread.end_block(Nanos(1));
        }
    }

    pub fn note_usage(&mut self, tid: Tid, usage: Usage) {
        let now = self.now;
        let thread = self.thread(tid);
        thread.first_usage.get_or_insert_with(|| (now, usage.clone()));
        thread.usage = Some((now, usage));
    }

    pub fn lose_track(&mut self) {
        if self.gap_start.is_none() {
            (self.gap_start, self.spare_at_gap) = (Some(self.now), self.spare);
        }
    }

    pub fn regain_track(&mut self) {
        let Some(gap_start) = self.gap_start.take() else { return };
        let now = self.now;
        self.tracked_since = (now, self.spare);
        self.active.retain(|tid| {
            let Some(thread) = self.threads.get_mut(tid) else { return false };
            fill_gap(thread, gap_start..now);
            thread.recent = Times::default();
            thread.state = if let State::Runnable(_) = thread.state { State::Runnable(None) } else { thread.state };
            thread.state != State::Blocked || thread.since == now
        });
    }

    /// The threads on a CPU now.
    pub fn on_cpus(&self) -> impl Iterator<Item = (Tid, Cpu)> {
        self.cores.iter().filter_map(|(cpu, core)| Some((core.occupant?.0, *cpu)))
    }

    /// Whether any other thread is running, or has just been.
    pub fn has_company(&self, tid: Tid) -> bool {
        self.running > 1
            || self
                .last_leavers
                .iter()
                .any(|(other, left)| *other != tid && other.0 != 0 && *left + Nanos::millis(1) > self.now)
    }

    pub fn finish(&mut self) {
        let live: Vec<_> = self.threads.iter().filter(|(_, thread)| !thread.has_ended).map(|(tid, _)| *tid).collect();
        for tid in live {
            self.end(tid);
            self.thread(tid).has_ended = false;
        }
        self.threads.values_mut().for_each(Thread::extend_looks);
    }
}

/// Shares a gap out in the thread's recent proportions. One that had not switched lately is taken to be as it was.
fn fill_gap(thread: &mut Thread, gap: Range<Nanos>) {
    if thread.since + STEADY < gap.start {
        return;
    }
    thread.settle(gap.start.max(thread.since));
    let (length, recent) = ((gap.end - thread.since).as_f64(), thread.recent);
    if recent.running > 0.0 && recent.total() > recent.running {
        let part = |time| length * ratio(time, recent.total());
        thread.short_blocks += part(recent.blocked) * ratio(thread.short_blocks, thread.times.blocked).min(1.0);
        thread.times.running += part(recent.running);
        thread.times.runnable += part(recent.runnable);
        thread.times.blocked += part(recent.blocked);
        thread.since = gap.end;
    }
}

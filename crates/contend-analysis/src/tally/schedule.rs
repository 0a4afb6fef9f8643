//! What the timeline's kernel level adds up to: how each thread spent its life, and who had the CPU that it waited for.
//!
//! Time in an unknown state is shared out by the kernel's totals. Until the end, and where those are lacking, it is
//! taken to be like the time just before it.

use std::ops::Range;

use contend_trace::{Blockage, Cpu, Event, Item, Nanos, Pid, StackId, Tid, Usage, What};
use rustc_hash::FxHashMap;

use crate::statistics::{Series, Sums, ratio};
use crate::timeline::{Mix, Reading, State, Stint, Timeline, kernel_id};

/// A longer sleep than this is rarely seen inside a strip, and is often caught by a look.
pub const SHORT_BLOCK: Nanos = Nanos::millis(1);

const LONG_BLOCK: Nanos = Nanos::millis(100);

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
    /// The CPU that it has lost, and that CPU's totals at the time.
    lost: Option<(Cpu, Totals)>,
    /// Since the last gap.
    recent: Times,
    /// Of `times` and `short_blocks`, the parts that were seen.
    seen: (Times, f64),
    /// The first and the latest.
    readings: Option<[Reading; 2]>,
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

    /// After a gap, a thread that has shown no mix of states is taken to have stayed as it was.
    fn book(&mut self, stint: &Stint) {
        let (length, recent) = (stint.span.end - stint.span.start, self.recent);
        if stint.state == State::Unknown && length > Nanos::ZERO {
            self.recent = Times::default();
            if recent.running > 0.0 && recent.total() > recent.running {
                let part = |time| length.as_f64() * ratio(time, recent.total());
                self.short_blocks += part(recent.blocked) * ratio(self.short_blocks, self.times.blocked).min(1.0);
                self.times.running += part(recent.running);
                self.times.runnable += part(recent.runnable);
                self.times.blocked += part(recent.blocked);
                return;
            }
        }
        let is_seen = stint.state != State::Unknown;
        for times in
            [&mut self.times].into_iter().chain([&mut self.recent, &mut self.seen.0].into_iter().filter(|_| is_seen))
        {
            match stint.last_known {
                State::Running => times.running += length.as_f64(),
                State::Runnable => times.runnable += length.as_f64(),
                State::Blocked => times.blocked += length.as_f64(),
                _ => {}
            }
        }
        if stint.last_known == State::Blocked && (is_seen || length > Nanos::ZERO) {
            self.seen.1 += if is_seen && length < SHORT_BLOCK { length.as_f64() } else { 0.0 };
            self.end_block(length);
        }
    }

    /// A few milliseconds of switches can be far from typical, and the kernel's totals leave nothing out.
    fn heed_totals(&mut self) {
        let (seen, seen_short) = self.seen;
        let unknown = self.times.total() - seen.total();
        let Some(mix) = self.readings.and_then(|[first, last]| Mix::between(&first, &last, Nanos(unknown as u64)))
        else {
            return;
        };
        let blocked = seen.blocked + unknown * (1.0 - mix.running - mix.runnable);
        self.times = Times {
            running: seen.running + unknown * mix.running,
            runnable: seen.runnable + unknown * mix.runnable,
            blocked,
        };
        self.short_blocks = blocked * ratio(seen_short, seen.blocked);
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
pub struct Schedule {
    pub timeline: Timeline,
    pub threads: FxHashMap<Tid, Thread>,
    pub has_switches: bool,
    /// The recorder's own time on each CPU.
    observer: FxHashMap<Cpu, Nanos>,
    now: Nanos,
    with_spare: Nanos,
    spare: f64,
    /// Idle CPU time and all time since the last gap, which stand for the next one.
    recent_spare: (f64, f64),
    /// The two threads that last left a CPU, and when.
    last_leavers: [(Tid, Nanos); 2],
}

impl Schedule {
    /// Comes before any other use of the item: see [`Timeline::take`].
    #[inline]
    pub fn take(&mut self, item: &mut Item, cpus: usize) {
        if let Item::Event(event) = item {
            self.advance(event.time, cpus);
        }
        let was_in_gap = self.timeline.is_in_gap();
        self.timeline.take(item);
        if was_in_gap && !self.timeline.is_in_gap() {
            self.recent_spare = (0.0, 0.0);
        }
        self.book_stints();
        let Item::Event(ref event @ Event { tid, ref what, .. }) = *item else { return };
        if let Some(reading) = Reading::of(event, &self.timeline) {
            self.thread(tid).readings.get_or_insert([reading; 2])[1] = reading;
        }
        match *what {
            What::Start { pid, parent } => self.start(tid, pid, parent),
            What::End => self.end(tid),
            What::SwitchIn { cpu } => self.switch_in(tid, cpu),
            What::SwitchOut { cpu, still_runnable } => {
                self.has_switches = true;
                self.thread(tid).lost = still_runnable.then(|| (cpu, self.totals(cpu)));
            }
            What::Observer { cpu, length } => *self.observer.entry(cpu).or_default() += length,
            What::Usage(ref usage) => self.note_usage(tid, usage),
            What::Look { stack, blockage } => self.note_look(tid, stack, blockage),
            What::Hold { length } => self.thread(tid).held += length,
            _ => {}
        }
    }

    #[inline]
    fn advance(&mut self, now: Nanos, cpus: usize) {
        let elapsed = now - std::mem::replace(&mut self.now, now);
        let (recent_spare, recent_time) = &mut self.recent_spare;
        if self.timeline.is_in_gap() {
            self.spare += elapsed.as_f64() * ratio(*recent_spare, *recent_time);
            return;
        }
        *recent_time += elapsed.as_f64();
        if let idle @ 1.. = cpus.saturating_sub(self.timeline.busy_cpus()) {
            self.with_spare += elapsed;
            self.spare += elapsed.as_f64() * idle as f64;
            *recent_spare += elapsed.as_f64() * idle as f64;
        }
    }

    #[inline]
    fn book_stints(&mut self) {
        for index in 0..self.timeline.stints().len() {
            let stint = self.timeline.stints()[index].clone();
            self.thread(stint.tid).book(&stint);
            if stint.state == State::Running {
                let other = self.last_leavers[usize::from(self.last_leavers[0].0 == stint.tid)];
                self.last_leavers = [(stint.tid, self.now), other];
            }
        }
    }

    pub fn thread(&mut self, tid: Tid) -> &mut Thread {
        let new = || Thread { life: self.now..self.now, spare: self.spare, ..Thread::default() };
        self.threads.entry(tid).or_insert_with(new)
    }

    pub fn running_so_far(&self, tid: Tid) -> f64 {
        let running = self.timeline.thread(tid).filter(|thread| thread.lane.state() == State::Running);
        self.threads.get(&tid).map_or(0.0, |thread| thread.times.running)
            + running.map_or(0.0, |thread| (self.now - thread.switched_at()).as_f64())
    }

    fn start(&mut self, tid: Tid, pid: Pid, parent: Option<Tid>) {
        let parent_had_run = parent.map_or(0.0, |parent| self.running_so_far(parent));
        let thread = self.thread(tid);
        (thread.pid, thread.parent, thread.parent_had_run) = (pid, parent, parent_had_run);
        thread.is_main = kernel_id(tid) == pid.0;
    }

    fn end(&mut self, tid: Tid) {
        let (now, spare) = (self.now, self.spare);
        let thread = self.thread(tid);
        if !std::mem::replace(&mut thread.has_ended, true) {
            (thread.life.end, thread.spare) = (now, spare - thread.spare);
        }
    }

    fn totals(&self, cpu: Cpu) -> Totals {
        let own = |core: &crate::timeline::Core| core.used + core.occupant.map_or(Nanos::ZERO, |(_, at)| self.now - at);
        Totals {
            own: self.timeline.core(cpu).map_or(Nanos::ZERO, own),
            observer: self.observer.get(&cpu).copied().unwrap_or_default(),
            with_spare: self.with_spare,
        }
    }

    fn switch_in(&mut self, tid: Tid, cpu: Cpu) {
        self.has_switches = true;
        let thread = self.thread(tid);
        thread.last_cpu = Some(cpu);
        let Some((lost, before)) = thread.lost.take() else { return };
        let Some(Stint { span, .. }) =
            self.timeline.stints().last().filter(|stint| stint.state == State::Runnable && !stint.is_presumed).cloned()
        else {
            return;
        };
        let other = |core: &crate::timeline::Core| {
            core.occupant.map(|(occupant, _)| occupant).filter(|occupant| *occupant != tid).unwrap_or(core.previous)
        };
        let (after, previous) = (self.totals(lost), self.timeline.core(lost).map_or(Tid(0), other));
        let length = span.end - span.start;
        let own = (after.own - before.own).min(length);
        // Switching to and from the recorder takes a little longer than its records show.
        let observer = Some(after.observer - before.observer)
            .filter(|ran| ran.0 > 0)
            .map_or(Nanos::ZERO, |ran| (ran + Nanos::micros(10)).min(length - own));
        let thread = self.thread(tid);
        let preemption = &mut thread.preemption;
        preemption.by_observer += observer.as_f64();
        preemption.by_others.add(lost, (length - own - observer).as_f64());
        preemption.series.add(span.end, length, (length - observer).as_f64());
        if own.0 > 0 {
            preemption.by_own.add(if preemption.by_own.len() < 256 { previous } else { Tid(0) }, own.as_f64());
            preemption.beside_spare += (after.with_spare - before.with_spare - (length - own)).min(own).as_f64();
        }
        thread.last_preemption = span;
    }

    fn note_look(&mut self, tid: Tid, stack: StackId, blockage: Blockage) {
        let is_blocked = self.timeline.thread(tid).is_some_and(|thread| thread.lane.state() == State::Blocked);
        let thread = self.thread(tid);
        thread.look = Some((stack, blockage));
        if !is_blocked {
            thread.end_block(Nanos(1));
        }
    }

    fn note_usage(&mut self, tid: Tid, usage: &Usage) {
        let now = self.now;
        let thread = self.thread(tid);
        thread.first_usage.get_or_insert_with(|| (now, usage.clone()));
        thread.usage = Some((now, usage.clone()));
    }

    /// The threads on a CPU now.
    pub fn on_cpus(&self) -> impl Iterator<Item = (Tid, Cpu)> {
        self.timeline.on_cpus()
    }

    /// Whether any other thread is running, or has just been.
    pub fn has_company(&self, tid: Tid) -> bool {
        self.timeline.busy_cpus() > 1
            || self
                .last_leavers
                .iter()
                .any(|(other, left)| *other != tid && other.0 != 0 && *left + Nanos::millis(1) > self.now)
    }

    pub fn finish(&mut self, wall: Nanos, cpus: usize) {
        self.advance(wall, cpus);
        self.timeline.finish(wall);
        self.book_stints();
        for (tid, thread) in &mut self.threads {
            if !thread.has_ended {
                (thread.life.end, thread.spare) = (wall, self.spare - thread.spare);
            }
            thread.name = self.timeline.thread(*tid).and_then(|thread| thread.name.clone());
            thread.heed_totals();
            thread.extend_looks();
        }
    }
}

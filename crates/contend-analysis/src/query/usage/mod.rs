//! Adds up a query's intervals by CPU, thread and task.

mod document;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use contend_trace::{Cpu, Damage, Event, Item, LabelId, Nanos, Pid, TaskKey, Tid, What};
use rustc_hash::FxHashMap;

pub use document::{CpuUse, Spent, TaskKind, TaskUse, ThreadUse, Usage};

use super::{Names, Query};
use crate::statistics::{Sums, ratio};
use crate::timeline::{Change, Interval, Mix, Moment, Reading, State, TaskId, Times, kernel_id};

/// At least this many tasks are listed one by one.
const LISTED_TASKS: usize = 100_000;
/// Of the threads and CPUs that one task has been on.
const MOST_PLACES: usize = 16;

#[derive(Clone, Copy, Default)]
struct Sum {
    times: Times,
    presumed: Nanos,
    slices: u64,
    migrations: u64,
    runs: u64,
    events: u64,
}

impl Sum {
    fn add(&mut self, interval: &Interval) {
        let length = interval.span.end - interval.span.start;
        self.times.book(interval.state, length);
        self.presumed += if interval.is_presumed { length } else { Nanos::ZERO };
        self.slices += u64::from(interval.begins_slice);
        self.migrations += u64::from(interval.has_migrated);
    }

    fn merge(&mut self, other: &Sum) {
        (self.times, self.presumed) = (self.times + other.times, self.presumed + other.presumed);
        (self.slices, self.migrations) = (self.slices + other.slices, self.migrations + other.migrations);
        (self.runs, self.events) = (self.runs + other.runs, self.events + other.events);
    }

    fn on_thread(&self) -> Nanos {
        self.times.total() - self.times.of(State::Ready) - self.times.of(State::Suspended)
    }
}

#[derive(Default)]
struct ThreadSum {
    sum: Sum,
    by_cpu: Sums<Cpu>,
    /// The kernel's totals as close as can be to the ends of the range.
    readings: [Option<Reading>; 2],
    is_read_past_end: bool,
}

#[derive(Default)]
struct TaskSum {
    sum: Sum,
    threads: Vec<u32>,
    cpus: Vec<u32>,
}

struct EndedTask {
    id: TaskId,
    pid: Pid,
    key: TaskKey,
    label: Option<LabelId>,
    sum: TaskSum,
}

fn remember(places: &mut Vec<u32>, place: u32) {
    if places.len() < MOST_PLACES && !places.contains(&place) {
        places.push(place);
    }
}

pub struct Meter<'a> {
    query: Query<'a>,
    cpus: BTreeMap<Cpu, Sum>,
    threads: FxHashMap<Tid, ThreadSum>,
    tasks: FxHashMap<TaskId, TaskSum>,
    ended: Vec<EndedTask>,
    /// With the number of tasks.
    kinds: FxHashMap<Option<&'a str>, (u64, Sum)>,
    has_calls: bool,
}

impl<'a> Meter<'a> {
    pub fn new(query: Query<'a>) -> Meter<'a> {
        let (cpus, threads, tasks, ended, kinds, has_calls) = Default::default();
        Meter { query, cpus, threads, tasks, ended, kinds, has_calls }
    }

    pub fn take(&mut self, mut item: Item) {
        let seen = self.query.take(&mut item);
        if let Item::Event(event) = item {
            if seen.is_chosen && !self.query.filter.events.is_empty() {
                self.threads.entry(event.tid).or_default().sum.events += 1;
                seen.task.into_iter().for_each(|task| self.tasks.entry(task).or_default().sum.events += 1);
            }
            self.has_calls |= self.query.entered().is_some_and(|call| call.is_within);
            self.event(&event);
        }
        self.book();
    }

    fn event(&mut self, event @ &Event { time, tid, ref what }: &Event) {
        let filter = self.query.filter;
        if let What::Observer { cpu, length } = *what {
            let within = time.min(filter.to.unwrap_or(time)) - (time - length).max(filter.from);
            self.cpus.entry(cpu).or_default().times.book(State::Held, within);
        }
        let Some(reading) = Reading::of(event, self.query.timeline()) else { return };
        let sum = self.threads.entry(tid).or_default();
        if time <= filter.from || sum.readings[0].is_none() {
            sum.readings[0] = Some(reading);
        } else if !sum.is_read_past_end {
            (sum.readings[1], sum.is_read_past_end) = (Some(reading), filter.to.is_some_and(|to| time >= to));
        }
    }

    fn book(&mut self) {
        for interval in self.query.intervals() {
            if let Some(task) = interval.task {
                let task = self.tasks.entry(task).or_default();
                task.sum.add(interval);
                if !matches!(interval.state, State::Ready | State::Suspended) {
                    remember(&mut task.threads, kernel_id(interval.tid));
                    interval.cpu.into_iter().for_each(|cpu| remember(&mut task.cpus, cpu.0));
                }
                continue;
            }
            let thread = self.threads.entry(interval.tid).or_default();
            thread.sum.add(interval);
            if let Some(cpu) = interval.cpu {
                thread.by_cpu.add(cpu, (interval.span.end - interval.span.start).as_f64());
                self.cpus.entry(cpu).or_default().add(interval);
            }
        }
        for change in self.query.timeline().changes() {
            match change {
                Change::Run(run) => {
                    let moment =
                        Moment { time: run.span.start.max(self.query.filter.from), tid: run.tid, task: Some(run.task) };
                    if moment.time <= run.span.end && self.query.allows(moment) {
                        self.tasks.entry(run.task).or_default().sum.runs += 1;
                    }
                }
                Change::TaskEnded(task) => {
                    let Some(sum) = self.tasks.remove(&task.id).filter(|task| self.is_listed(&task.sum)) else {
                        continue;
                    };
                    let name = task.label.and_then(|label| self.query.names.catalog.label_name(label));
                    let (count, total) = self.kinds.entry(name).or_default();
                    *count += 1;
                    total.merge(&sum.sum);
                    self.ended.push(EndedTask { id: task.id, pid: task.pid, key: task.key, label: task.label, sum });
                }
                _ => {}
            }
        }
        if self.ended.len() >= 2 * LISTED_TASKS {
            self.ended.select_nth_unstable_by_key(LISTED_TASKS, |task| Reverse(task.sum.sum.on_thread()));
            self.ended.truncate(LISTED_TASKS);
        }
    }

    fn is_listed(&self, sum: &Sum) -> bool {
        sum.times.total() > Nanos::ZERO && (self.query.filter.events.is_empty() || sum.events > 0)
    }

    fn spent(&self, sum: &Sum, mix: Option<Mix>) -> Spent {
        let (unknown, has_switches) = (sum.times.of(State::Unknown), self.query.timeline().has_switches());
        let times = mix.or((unknown == Nanos::ZERO).then(Mix::default)).map(|mix| mix.fill(sum.times));
        let [running_ns, runnable_ns, blocked_ns] =
            [State::Running, State::Runnable, State::Blocked].map(|state| Some(times?.of(state).0));
        let least_slices = u64::from(sum.times.of(State::Running) > Nanos::ZERO);
        Spent {
            running_ns,
            runnable_ns,
            blocked_ns,
            held_ns: sum.times.of(State::Held).0,
            estimated_ns: (unknown + sum.presumed).0,
            slices: has_switches.then_some(sum.slices.max(least_slices)),
            migrations: has_switches.then_some(sum.migrations),
            events: (!self.query.filter.events.is_empty()).then_some(sum.events),
        }
    }

    /// The kernel's totals are for all that a thread did, so they cannot speak for a chosen part of it.
    fn thread_mix(&self, ThreadSum { sum, readings, .. }: &ThreadSum) -> Option<Mix> {
        let filter = self.query.filter;
        let is_whole = filter.tasks.is_empty() && filter.functions.is_empty() && filter.cpus.is_empty();
        let counted = readings[0].zip(readings[1]).filter(|_| is_whole);
        counted
            .and_then(|(first, last)| Mix::between(&first, &last, sum.times.of(State::Unknown)))
            .or(Mix::like(&sum.times))
    }

    /// Also gives the running time that was not seen, shared among the CPUs as each thread's seen time is.
    fn list_threads(&self) -> (Vec<ThreadUse>, Sums<Cpu>) {
        let (mut threads, mut unseen) = (Vec::new(), Sums::default());
        for (tid, thread) in self.query.timeline().threads().filter(|(tid, _)| *tid != Tid(0)) {
            let Some(sum) = self.threads.get(&tid).filter(|thread| self.is_listed(&thread.sum)) else { continue };
            let spent = self.spent(&sum.sum, self.thread_mix(sum));
            let (seen, times) = (sum.by_cpu.total(), &sum.sum.times);
            let beyond =
                (spent.running_ns.unwrap_or(0) as f64 - seen).max(0.0).min((times.of(State::Unknown)).as_f64());
            unseen.extend(sum.by_cpu.iter().map(|(cpu, time)| (cpu, beyond * ratio(time, seen))));
            threads.push(ThreadUse {
                pid: thread.pid.0,
                tid: kernel_id(tid),
                name: thread.name.clone(),
                lifetime_ns: times.total().0,
                spent,
                cpus: sum.by_cpu.ranked().into_iter().map(|(cpu, _)| cpu.0).collect(),
            });
        }
        threads.sort_by_key(|thread| (thread.pid, thread.tid, thread.lifetime_ns));
        (threads, unseen)
    }

    fn list_cpus(&self, length: Nanos, unseen: &Sums<Cpu>) -> Vec<CpuUse> {
        let allowed =
            self.query.names.catalog.machine.processors.iter().map(|processor| (processor.cpu, Sum::default()));
        let all: BTreeMap<_, _> = allowed.chain(self.cpus.iter().map(|(cpu, sum)| (*cpu, *sum))).collect();
        let known = |figure: u64| self.query.timeline().has_switches().then_some(figure);
        let describe = |(cpu, sum): (Cpu, Sum)| {
            let observer = sum.times.of(State::Held);
            let running = (sum.times.of(State::Running) + Nanos(unseen.get(&cpu) as u64)).min(length - observer);
            CpuUse {
                cpu: cpu.0,
                running_ns: known(running.0),
                observer_ns: observer.0,
                idle_ns: known((length - running - observer).0),
                slices: known(sum.slices),
                migrations: known(sum.migrations),
            }
        };
        all.into_iter().filter(|(cpu, _)| self.query.filter.has_cpu(Some(*cpu))).map(describe).collect()
    }

    fn list_tasks(&mut self) -> (Vec<TaskUse>, Vec<TaskKind>) {
        let mut ended = std::mem::take(&mut self.ended);
        ended.sort_unstable_by_key(|task| task.id);
        let describe = |EndedTask { id, pid, key, label, sum: TaskSum { sum, threads, cpus } }: EndedTask| {
            let name = label.and_then(|label| self.query.names.catalog.label_name(label));
            TaskUse {
                id: id.0,
                name: name.map(String::from),
                pid: pid.0,
                scheduler: Names::scheduler(key.scheduler),
                key: key.id,
                lifetime_ns: sum.times.total().0,
                spent: self.spent(&sum, Mix::like(&sum.times).or_else(|| Mix::like(&self.kinds.get(&name)?.1.times))),
                ready_ns: sum.times.of(State::Ready).0,
                suspended_ns: sum.times.of(State::Suspended).0,
                runs: sum.runs,
                threads,
                cpus,
            }
        };
        let mut kinds: Vec<_> = self.kinds.iter().collect();
        kinds.sort_by_key(|(name, (_, sum))| (Reverse(sum.on_thread()), **name));
        let describe_kind = |(name, (tasks, sum)): (&Option<&str>, &(u64, Sum))| TaskKind {
            name: name.map(String::from),
            tasks: *tasks,
            spent: self.spent(sum, Mix::like(&sum.times)),
            ready_ns: sum.times.of(State::Ready).0,
            suspended_ns: sum.times.of(State::Suspended).0,
            runs: sum.runs,
        };
        (ended.into_iter().map(describe).collect(), kinds.into_iter().map(describe_kind).collect())
    }

    pub fn finish(mut self, damage: Damage) -> Usage {
        self.query.finish();
        self.book();
        let (filter, catalog, wall) = (self.query.filter, self.query.names.catalog, self.query.timeline().now());
        let (from, to) = (filter.from.min(wall), filter.to.unwrap_or(wall).min(wall));
        let ((threads, unseen), (tasks, task_kinds)) = (self.list_threads(), self.list_tasks());
        let estimated: f64 = threads.iter().map(|thread| thread.spent.estimated_ns as f64).sum();
        let estimated = ratio(estimated, threads.iter().map(|thread| thread.lifetime_ns as f64).sum());
        let has_switches = self.query.timeline().has_switches();
        let lines = [
            (!has_switches, "Context switches: the recording has none, so any times are estimated from the kernel's totals. See contend doctor.".to_owned()),
            (has_switches && estimated >= 0.01, format!("Context switches, for {:.0}% of the threads' time: they were too many to record. Those times are estimated, and slices are undercounted. Raise --budget.", 100.0 * estimated)),
            (!filter.functions.is_empty() && !self.has_calls, "Calls of that function: none was recorded. Record with --probe NAME, or put a span around it.".to_owned()),
        ];
        Usage {
            version: 1,
            program: catalog.program.clone(),
            from_ns: from.0,
            to_ns: to.0,
            cpus: self.list_cpus(to - from, &unseen),
            threads,
            tasks_omitted: task_kinds.iter().map(|kind| kind.tasks).sum::<u64>() - tasks.len() as u64,
            tasks,
            task_kinds,
            missing: lines
                .into_iter()
                .filter_map(|(applies, line)| applies.then_some(line))
                .chain(self.query.missing(damage))
                .collect(),
        }
    }
}

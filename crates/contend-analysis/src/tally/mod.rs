//! The one pass over the events. Each part keeps a summary whose size does not grow with the length of the run.

pub mod calls;
pub mod io;
pub mod samples;
pub mod schedule;
pub mod tasks;
pub mod waits;
pub mod windows;

use contend_trace::sampling::{Fact, Observation};
use contend_trace::{
    Blockage, Class, Damage, Definition, Event, Item, Mark, Nanos, Scheduler, Source, Tid, Wait, What,
};

use crate::Recording;
use crate::catalog::Catalog;
use crate::cause::Evidence;
use crate::sampling::cost;
use crate::statistics::{Sums, ratio};
use crate::timeline::{Change, State, Stint};

#[derive(Default)]
pub struct Tally {
    pub catalog: Catalog,
    pub schedule: schedule::Schedule,
    pub samples: samples::Samples,
    pub waits: waits::Waits,
    pub io: io::Io,
    pub windows: windows::Windows,
    pub calls: calls::Calls,
    pub tasks: tasks::Tasks,
    /// How long other processes were seen to run, by name and CPU.
    pub neighbours: Sums<(String, u32)>,
    /// The control group's throttled time when first and last read.
    pub throttled: Option<(Nanos, Nanos)>,
    pub wall: Nanos,
    pub sketch: Option<Box<crate::illustration::Sketch>>,
    events: u64,
    sample_cost: u64,
    /// A gap lasts until the next event.
    is_after_gap: bool,
    lost: [u64; 4],
    switches_lost_at: Nanos,
}

impl Tally {
    pub fn take(&mut self, mut item: Item) {
        self.schedule.take(&mut item, self.catalog.cpus());
        if let Some(sketch) = &mut self.sketch {
            sketch.take(&item, &self.schedule.timeline);
        }
        match item {
            Item::Definition(definition) => {
                let states_costs = matches!(definition, Definition::Sampling(Fact::Cost(_)));
                self.catalog.define(definition);
                if states_costs {
                    [self.calls.step_cost, self.sample_cost] =
                        [Observation::CallEvent, Observation::ClockSample].map(|kind| cost(&self.catalog, kind) as u64);
                }
            }
            Item::Event(event) => self.event(event),
            Item::Gap => {
                self.is_after_gap = true;
                self.windows.discard();
                self.calls.abandon_all();
            }
        }
    }

    fn event(&mut self, Event { time, tid, what }: Event) {
        self.wall = time;
        self.events += 1;
        if std::mem::take(&mut self.is_after_gap) {
            self.switches_lost_at = time;
        }
        self.windows.advance(time);
        for Stint { tid, span, state, .. } in self.schedule.timeline.stints() {
            if matches!(state, State::Runnable | State::Blocked) && !span.is_empty() {
                let was_runnable = (span.start >= self.switches_lost_at).then_some(*state == State::Runnable);
                self.calls.note_absence(*tid, span.clone(), was_runnable);
            }
            if *state == State::Runnable {
                self.waits.note_preemption(*tid, span);
            }
        }
        self.note_whereabouts(time, tid, &what);
        match what {
            What::Start { .. } | What::Name(_) | What::Switches { .. } => {}
            What::Observer { .. } | What::Usage(_) | What::Look { .. } => {}
            What::End => {
                self.windows.left_cpu(time, tid, false);
                self.calls.end(tid);
            }
            What::SwitchIn { cpu } => self.windows.came_on_cpu(time, tid, cpu),
            What::SwitchOut { still_runnable, .. } => self.windows.left_cpu(time, tid, still_runnable),
            What::Sample(sample) => {
                self.calls.note_interruption(tid, time, self.sample_cost);
                self.samples.add(time, tid, *sample, &mut self.schedule);
            }
            What::Sampling(event) => self.samples.add_chosen(time, tid, *event, &self.catalog, &mut self.schedule),
            What::Touch { stack, access } => self.samples.touch(time, tid, stack, access),
            What::Fault { stack, count, had_page } => {
                self.samples.fault(samples::Fault { time, tid, stack, count, had_page })
            }
            What::Wait(wait) => {
                self.schedule.thread(tid).hooked += wait.weight;
                if wait.class.is_io() {
                    let last_preempted = self.schedule.thread(tid).last_preemption.end;
                    self.io.add(time, tid, wait, last_preempted, &self.catalog, &self.windows);
                } else {
                    self.waits.wait(time, tid, wait, &mut self.schedule, &self.samples);
                }
            }
            What::Wake(wake) => self.waits.wake(time, tid, wake, &mut self.schedule),
            What::Experiment(experiment) => self.windows.begin(time, *experiment, &self.schedule),
            What::Strip(strip) => self.windows.strip(time, tid, strip),
            What::Hold { length } => {
                self.windows.hold(time, tid, length);
                self.calls.note_hold(tid, time - length..time);
            }
            What::Calls(batch) => self.events += self.calls.add(tid, batch.steps()).saturating_sub(1),
            What::Call(step) => _ = self.calls.add(tid, [(time, step)].into_iter()),
            What::Mark(Mark::Task { task, .. }) => self.task_step(time, tid, task.scheduler),
            What::Mark(_) | What::Kernel(_) | What::Counters(_) => {}
            What::Throttled { total } => self.throttled.get_or_insert((total, total)).1 = total,
            What::Neighbour { name, cpu, ran } => self.neighbours.add((name, cpu.0), ran.as_f64()),
            What::Lost { source, count } => {
                self.lost[source as usize] = self.lost[source as usize].saturating_add(count);
                if source == Source::Switches {
                    self.switches_lost_at = time;
                    self.windows.discard();
                }
            }
        }
    }

    /// Tells spans and tasks what their thread was seen doing.
    #[inline]
    fn note_whereabouts(&mut self, time: Nanos, tid: Tid, what: &What) {
        let timeline = &self.schedule.timeline;
        let (moment, is_blocked) = match what {
            _ if self.catalog.labels.is_empty() => return,
            What::Wait(Wait { class: Class::Condition, .. }) | What::Look { blockage: Blockage::Poll, .. }
                if timeline.task_on(tid).is_some_and(|task| task.key.scheduler == Scheduler::Fiber) =>
            {
                return self.tasks.note_idle_fiber(tid);
            }
            What::Sample(sample) => ((sample.stack, sample.period.as_f64()), false),
            What::Wait(wait) => {
                if wait.class.is_lock() {
                    self.tasks.note_lock_wait(tid, wait.weight);
                }
                ((wait.stack, wait.weight.as_f64()), true)
            }
            What::Look { stack, .. } => {
                ((*stack, timeline.thread(tid).map_or(0.0, |thread| (time - thread.lane.since()).as_f64())), true)
            }
            What::SwitchOut { still_runnable: false, .. } => return self.tasks.note_sleep(tid, timeline),
            _ => return,
        };
        self.calls.note_moment(tid, time, moment);
        self.tasks.note(tid, moment, is_blocked, timeline);
    }

    fn task_step(&mut self, time: Nanos, tid: Tid, scheduler: Scheduler) {
        let timeline = &self.schedule.timeline;
        self.calls.switch(tid, time, timeline.task_on(tid).map(|task| task.id));
        self.tasks.step(scheduler, timeline, &self.catalog);
        for change in timeline.changes() {
            if let Change::TaskEnded(task) = change {
                self.calls.end_task(task.id);
            }
        }
    }

    pub fn finish(&mut self) {
        self.wall = self.catalog.summary.as_ref().map_or(self.wall, |summary| summary.wall.max(self.wall));
        self.schedule.finish(self.wall, self.catalog.cpus());
        self.sketch.iter_mut().for_each(|sketch| sketch.finish(&self.schedule.timeline));
        self.calls.longest.iter_mut().for_each(|calls| calls.trim());
        self.windows.advance(Nanos(u64::MAX));
        self.samples.finish(&self.schedule);
        self.samples.weigh_precise(&self.catalog, &self.schedule);
        self.waits.finish();
        self.io.finish();
    }

    pub fn recording(&self, damage: Damage, evidence: &Evidence<'_>) -> Recording {
        let (catalog, mut missing) = (&self.catalog, self.catalog.missing.clone());
        let [agent, calls, kernel, samples] = self.lost;
        let lines = [
            (
                agent > 0,
                format!(
                    "{agent} of the agent's events: its rings were full. Give the recorder a free CPU, or lower --budget."
                ),
            ),
            (
                calls > 0,
                format!(
                    "{calls} markers, entries and exits: the recorder was stopped, or a signal handler or the thread's end cut them short."
                ),
            ),
            (
                kernel > 0,
                format!("{kernel} of the kernel's records: its buffers were full. Raise ulimit -l, or lower --budget."),
            ),
            (
                samples > 0,
                format!(
                    "{samples} samples: the kernel dropped them, as it does when a buffer is full. Raise the period, or the buffer (--sample-buffer; perf's -m)."
                ),
            ),
        ];
        missing.extend(catalog.damage_lines(damage));
        missing.extend(lines.into_iter().filter(|(applies, _)| *applies).map(|(_, line)| line));
        missing.extend(evidence.solo.shortfall(evidence));
        let incomplete = self.samples.kept.iter().filter(|sample| !catalog.is_complete(sample.stack)).count();
        Recording {
            program: catalog.program.clone(),
            wall_ns: self.wall.0,
            cpus: Some(catalog.machine.processors.len()).filter(|&cpus| cpus > 0),
            events: self.events,
            samples: self.samples.count,
            lost_events: self.lost.into_iter().fold(0, u64::saturating_add),
            predicted_overhead: catalog
                .summary
                .as_ref()
                .map(|summary| summary.predicted_overhead)
                .filter(|share| (0.0..f64::INFINITY).contains(share)),
            solo_windows: self.windows.compared,
            incomplete_stacks: (self.samples.count > 0)
                .then(|| ratio(incomplete as f64, self.samples.kept.len() as f64)),
            missing,
            skipped: catalog
                .skipped
                .iter()
                .filter_map(|(id, reason)| {
                    Some(format!("{}: {reason}", evidence.sites.function(catalog.blocks.get(id)?.location)?))
                })
                .collect(),
        }
    }
}

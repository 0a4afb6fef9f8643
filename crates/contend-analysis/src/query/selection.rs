//! The second pass over a recording: the timeline and the open calls, seen through a filter.
//!
//! A filter by task or function opens and shuts a gate on each thread. The thread's intervals are split there, so that
//! each lies wholly on one side.

use contend_trace::{CallStep, Cpu, Damage, Event, Item, LabelId, Mark, Nanos, Pid, Tid, What, sampling};
use rustc_hash::FxHashSet;

use super::filter::Matches;
use super::stacks::Stacks;
use super::{Call, Filter, Names, Owner, Record, Survey};
use crate::timeline::{Change, Interval, Moment, State, Task, TaskId, Timeline};

/// Where an event happened.
#[derive(Clone, Copy, Debug, Default)]
pub struct Seen {
    pub pid: Option<Pid>,
    pub cpu: Option<Cpu>,
    /// The task that the event is a step of, or else the one that its thread was running.
    pub task: Option<TaskId>,
    pub label: Option<LabelId>,
    /// It passes the filter.
    pub is_chosen: bool,
}

pub struct Query<'a> {
    pub names: &'a Names<'a>,
    pub filter: &'a Filter,
    /// While this is set, no event is chosen.
    pub(super) is_paused: bool,
    picks: bool,
    matches: Matches,
    timeline: Timeline,
    stacks: Stacks,
    /// Threads whose gate is open.
    open_gates: FxHashSet<Tid>,
    /// Live tasks that the filter names.
    tasks: FxHashSet<TaskId>,
    intervals: Vec<Interval>,
    entered: Option<Call>,
    left: Vec<Call>,
    lost: u64,
}

impl<'a> Query<'a> {
    /// `names` are those of the survey's catalog.
    pub fn new(filter: &'a Filter, survey: &Survey, names: &'a Names<'a>) -> Query<'a> {
        let stacks = Stacks::new(names.catalog);
        let (timeline, open_gates, tasks, intervals, entered, left, lost) = Default::default();
        let (matches, picks, is_paused) = (Matches::new(filter, survey, names), filter.picks(), false);
        Query {
            names,
            filter,
            is_paused,
            picks,
            matches,
            timeline,
            stacks,
            open_gates,
            tasks,
            intervals,
            entered,
            left,
            lost,
        }
    }

    /// Takes the next item of the unbatched super-trace.
    #[inline]
    pub fn take(&mut self, item: &mut Item) -> Seen {
        self.forget_last_item();
        self.timeline.take(item);
        let Item::Event(event) = item else {
            self.collect(0);
            if *item == Item::Gap {
                self.abandon_all();
            }
            return Seen::default();
        };
        if let What::Lost { count, .. } = event.what {
            self.lost = self.lost.saturating_add(count);
        }
        let mut seen = self.locate(event);
        if !self.filter.tasks.is_empty() {
            self.note_subject();
        }
        if !self.timeline.changes().is_empty() {
            self.collect(0);
        }
        match event.what {
            What::Call(step) => self.step(event, step, &mut seen),
            _ => seen.is_chosen = self.chooses(event, &seen, None),
        }
        match event.what {
            What::Sample(_) => self.stacks.note_sample(seen.task.map_or(Owner::Thread(event.tid), Owner::Task)),
            What::End => self.left.extend(self.stacks.abandon(Owner::Thread(event.tid))),
            What::Call(_) | What::Mark(Mark::Task { .. }) | What::Lost { .. } if self.is_gated() => {
                self.move_gate(event.tid)
            }
            _ => {}
        }
        seen
    }

    pub fn finish(&mut self) {
        self.forget_last_item();
        self.timeline.finish(self.names.catalog.summary.as_ref().map_or(Nanos::ZERO, |summary| summary.wall));
        self.collect(0);
        self.abandon_all();
    }

    #[inline]
    fn forget_last_item(&mut self) {
        self.intervals.clear();
        self.left.clear();
        self.entered = None;
        if !self.tasks.is_empty() {
            for change in self.timeline.changes() {
                if let Change::TaskEnded(task) = change {
                    self.tasks.remove(&task.id);
                }
            }
        }
    }

    fn abandon_all(&mut self) {
        for owner in self.stacks.owners() {
            self.left.extend(self.stacks.abandon(owner));
        }
    }

    /// The task that the last item was a step of, even if that step ended it.
    #[inline]
    fn subject(&self) -> Option<&Task> {
        let id = self.timeline.subject()?;
        self.timeline.task(id).or_else(|| self.ended_tasks().find(|task| task.id == id))
    }

    fn note_subject(&mut self) {
        if let Some(id) = self.subject().filter(|task| self.matches.has_task(self.filter, task)).map(|task| task.id) {
            self.tasks.insert(id);
        }
    }

    #[inline]
    fn locate(&self, Event { tid, what, .. }: &Event) -> Seen {
        let thread = self.timeline.thread(*tid).filter(|_| *tid != Tid(0));
        let own_cpu = match what {
            What::SwitchIn { cpu } | What::SwitchOut { cpu, .. } => Some(*cpu),
            What::Observer { cpu, .. } | What::Neighbour { cpu, .. } => Some(*cpu),
            What::Sampling(event) => match &**event {
                sampling::Event::Sample(sample) => sample.cpu,
            },
            _ => None,
        };
        let task = self.subject().or_else(|| self.timeline.task_of(thread?));
        Seen {
            pid: thread.map(|thread| thread.pid).filter(|pid| *pid != Pid(0)),
            cpu: own_cpu.or_else(|| thread?.lane.cpu().filter(|_| self.timeline.is_tracking())),
            task: task.map(|task| task.id),
            label: task.and_then(|task| task.label),
            is_chosen: false,
        }
    }

    #[inline]
    fn step(&mut self, event: &Event, step: CallStep, seen: &mut Seen) {
        let Some(thread) = self.timeline.thread(event.tid) else { return };
        let (owner, lane) = match self.timeline.task_of(thread) {
            Some(task) => (Owner::Task(task.id), &task.lane),
            None => (Owner::Thread(event.tid), &thread.lane),
        };
        let CallStep::Enter(block) = step else {
            let call = self.stacks.leave(owner, lane, step == CallStep::Exit, event.time);
            self.left.extend(call);
            seen.is_chosen = self.chooses(event, seen, call.as_ref());
            return;
        };
        let Some(call) = self.stacks.enter(owner, thread.pid, lane, block, event.time) else { return };
        call.cpu = seen.cpu;
        call.is_within |= self.picks && self.matches.blocks.contains(&block);
        call.is_chosen = !self.picks && !self.is_paused && self.filter.has_time(event.time);
        let mut call = *call;
        if self.picks && self.chooses(event, seen, Some(&call)) {
            self.stacks.choose_innermost(owner);
            call.is_chosen = true;
        }
        (seen.is_chosen, self.entered) = (call.is_chosen, Some(call));
    }

    #[inline]
    fn chooses(&self, event: &Event, seen: &Seen, call: Option<&Call>) -> bool {
        !self.is_paused && self.filter.has_time(event.time) && (!self.picks || self.picks(event, seen, call))
    }

    fn picks(&self, event: &Event, seen: &Seen, call: Option<&Call>) -> bool {
        let filter = self.filter;
        let is_in_function = || {
            call.is_some_and(|call| call.is_within)
                || self.is_within(event.tid)
                || matches!(event.what, What::Strip(strip) if self.matches.blocks.contains(&strip.block))
                || self.describe(event, seen).stack.is_some_and(|stack| self.matches.stacks.contains(&stack))
        };
        self.matches.has_thread(filter, seen.pid, event.tid)
            && filter.has_cpu(seen.cpu)
            && (filter.tasks.is_empty() || seen.task.is_some_and(|task| self.tasks.contains(&task)))
            && (filter.functions.is_empty() || is_in_function())
            && (filter.events.is_empty() || filter.has_event(&self.describe(event, seen)))
    }

    fn is_gated(&self) -> bool {
        !(self.filter.tasks.is_empty() && self.filter.functions.is_empty())
    }

    fn is_within(&self, tid: Tid) -> bool {
        self.stacks.is_within(Owner::Thread(tid))
            || self.timeline.task_on(tid).is_some_and(|task| self.stacks.is_within(Owner::Task(task.id)))
    }

    fn move_gate(&mut self, tid: Tid) {
        let has_task = || self.timeline.task_on(tid).is_some_and(|task| self.tasks.contains(&task.id));
        let is_open =
            (self.filter.tasks.is_empty() || has_task()) && (self.filter.functions.is_empty() || self.is_within(tid));
        if is_open != self.open_gates.contains(&tid) {
            let known = self.timeline.changes().len();
            self.timeline.split(tid);
            self.collect(known);
            _ = if is_open { self.open_gates.insert(tid) } else { self.open_gates.remove(&tid) };
        }
    }

    /// Goes through the timeline's changes from the `first` on.
    fn collect(&mut self, first: usize) {
        for change in &self.timeline.changes()[first..] {
            match change {
                Change::Interval(interval) if !self.picks || self.picks_interval(interval) => {
                    self.intervals.extend(clipped(interval, self.filter))
                }
                Change::TaskEnded(task) => self.left.extend(self.stacks.abandon(Owner::Task(task.id))),
                _ => {}
            }
        }
    }

    fn picks_interval(&self, interval: &Interval) -> bool {
        let passes_gate = || match interval.task {
            Some(task) if !self.has_task(Some(task)) => false,
            Some(task) if matches!(interval.state, State::Ready | State::Suspended) => {
                self.filter.functions.is_empty() || self.stacks.is_within(Owner::Task(task))
            }
            Some(_) if self.filter.functions.is_empty() => true,
            _ => self.open_gates.contains(&interval.tid),
        };
        self.matches.has_thread(self.filter, Some(interval.pid), interval.tid)
            && self.filter.has_cpu(interval.last_cpu)
            && (!self.is_gated() || passes_gate())
    }

    fn has_task(&self, task: Option<TaskId>) -> bool {
        self.filter.tasks.is_empty() || task.is_some_and(|task| self.tasks.contains(&task))
    }

    /// Whether the filter's processes, threads, tasks and times allow this.
    #[inline]
    pub fn allows(&self, Moment { time, tid, task }: Moment) -> bool {
        let pid = || self.timeline.thread(tid).map(|thread| thread.pid);
        self.filter.has_time(time)
            && (!self.picks || self.matches.has_thread(self.filter, pid(), tid) && self.has_task(task))
    }

    /// For the last item taken.
    #[inline]
    pub fn describe(&self, event: &Event, seen: &Seen) -> Record<'a> {
        Record::of(&event.what, self.names, seen.label, self.left.first())
    }

    /// What the items so far lack.
    pub fn missing(&self, damage: Damage) -> Vec<String> {
        let lost = (self.lost > 0)
            .then(|| format!("{} events: they were lost while recording. See contend report.", self.lost));
        self.names.catalog.missing_events().chain(self.names.catalog.damage_lines(damage)).chain(lost).collect()
    }

    #[inline]
    pub fn timeline(&self) -> &Timeline {
        &self.timeline
    }

    /// Those that the last item ended, as far as they pass the filter.
    #[inline]
    pub fn intervals(&self) -> &[Interval] {
        &self.intervals
    }

    /// The call that the last item began.
    #[inline]
    pub fn entered(&self) -> Option<&Call> {
        self.entered.as_ref()
    }

    /// The calls that the last item ended, innermost first.
    #[inline]
    pub fn left(&self) -> &[Call] {
        &self.left
    }

    pub fn ended_tasks(&self) -> impl Iterator<Item = &Task> {
        self.timeline.changes().iter().filter_map(|change| match change {
            Change::TaskEnded(task) => Some(&**task),
            _ => None,
        })
    }
}

#[inline]
fn clipped(interval: &Interval, filter: &Filter) -> Option<Interval> {
    let span = interval.span.start.max(filter.from)..interval.span.end.min(filter.to.unwrap_or(Nanos(u64::MAX)));
    let was_cut = span.start > interval.span.start;
    (!span.is_empty()).then_some(Interval {
        span,
        begins_slice: interval.begins_slice || (was_cut && interval.cpu.is_some()),
        has_migrated: interval.has_migrated && !was_cut,
        ..*interval
    })
}

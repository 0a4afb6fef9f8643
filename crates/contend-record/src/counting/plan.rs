//! Decides which events stay on, which take turns, and how many of those count at once.

use contend_trace::counters::Fact;
use perf_event_open_sys::bindings as sys;

use super::Options;
use super::access::{Access, try_out};
use super::capacity::free_counters;
use crate::Error;
use crate::pmu::{Catalog, Counter, Event, Source};

/// These stay on. The first measures the slices.
const ANCHORS: [(&str, u32, u32); 3] = [
    ("task-clock", sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_TASK_CLOCK),
    ("cycles", sys::PERF_TYPE_HARDWARE, sys::PERF_COUNT_HW_CPU_CYCLES),
    ("instructions", sys::PERF_TYPE_HARDWARE, sys::PERF_COUNT_HW_INSTRUCTIONS),
];

pub struct Line {
    pub event: Event,
    pub access: Result<Access, String>,
    pub is_asked_for: bool,
    /// Lines with the same number count together.
    pub group: usize,
    pub takes_turns: bool,
    /// It exists on only some kinds of core, so time on the others is no gap.
    pub is_local: bool,
}

impl Line {
    pub fn fact(&self) -> Fact {
        Fact {
            name: self.event.name.clone(),
            unit: self.event.unit.clone(),
            is_asked_for: self.is_asked_for,
            is_user_only: self.access == Ok(Access::UserOnly) && self.event.unit.as_deref() != Some("ns"),
            unsupported: self.access.clone().err(),
        }
    }

    fn needs_counter(&self) -> bool {
        self.access.is_ok() && self.event.encodings[0].needs_counter
    }

    /// Which of [`ANCHORS`] it is.
    fn anchor(&self) -> Option<usize> {
        let encoding = &self.event.encodings[0];
        ANCHORS.iter().position(|&(_, kind, config)| (kind, config) == (encoding.kind, encoding.config[0] as u32))
    }
}

pub struct Plan<S: Source> {
    pub lines: Vec<Line>,
    pub slots: usize,
    /// For each of [`ANCHORS`], the line that has it on throughout. The task clock always has one.
    pub anchors: [Option<usize>; 3],
    pub trials: Vec<Counter<S>>,
}

impl<S: Source + Copy> Plan<S> {
    pub fn new(source: S, catalog: &Catalog, options: &Options) -> Result<Plan<S>, Error> {
        let builtin = |name| {
            catalog
                .parse(name)
                .map(|mut groups| groups.remove(0).events)
                .map_err(|error| Error::Setup(error.to_string()))
        };
        let mut plan = Plan { lines: Vec::new(), slots: usize::MAX, anchors: [None; 3], trials: Vec::new() };
        for group in &options.groups {
            plan.add(source, catalog, &group.events, true);
        }
        if options.is_default_set {
            plan.lines.retain(|line| {
                line.access.is_ok() || line.anchor().is_some() || !line.event.encodings[0].needs_counter
            });
        }
        plan.require(source, catalog, 0, &builtin(ANCHORS[0].0)?);
        if plan.anchors[0].is_none() {
            let refusal = try_out(source, &mut builtin(ANCHORS[0].0)?[0], &[]).err().unwrap_or_default();
            return Err(Error::Setup(format!("cannot count events: {refusal}")));
        }
        plan.anchors = [0, 1, 2].map(|anchor| plan.find(anchor));
        for index in 0..plan.lines.len() {
            let line = &plan.lines[index];
            let can_rest = |line: &Line| line.access.is_ok() && (options.slots.is_some() || line.needs_counter());
            let group = || plan.lines.iter().filter(|other| other.group == line.group);
            let is_resident =
                plan.anchors.contains(&Some(index)) || group().any(|line| line.event.modifiers.is_pinned());
            plan.lines[index].takes_turns = line.access.is_ok() && !is_resident && group().any(can_rest);
        }
        let filler = builtin("branch-misses")?.remove(0);
        plan.slots = options.slots.unwrap_or(usize::MAX).min(plan.free(source, &filler));
        if plan.lines.iter().filter(|line| line.takes_turns).count() <= plan.slots {
            plan.lines.iter_mut().for_each(|line| line.takes_turns = false);
            return Ok(plan);
        }
        for anchor in [1, 2] {
            plan.require(source, catalog, anchor, &builtin(ANCHORS[anchor].0)?);
            // A helper is not worth the last counter.
            if plan.free(source, &filler) == 0
                && plan.lines.pop_if(|line| line.anchor() == Some(anchor) && !line.is_asked_for).is_some()
            {
                plan.anchors[anchor] = None;
            }
        }
        plan.slots = plan.slots.min(plan.free(source, &filler)).max(1);
        let too_large = plan.turns().into_iter().find(|group| options.slots.is_some_and(|slots| group.len() > slots));
        match too_large {
            Some(group) => Err(Error::Setup(format!(
                "the group of {:?} has {} events, which must count together; raise --slots",
                plan.lines[group[0]].event.name,
                group.len()
            ))),
            None => Ok(plan),
        }
    }

    fn add(&mut self, source: S, catalog: &Catalog, events: &[Event], is_asked_for: bool) {
        let (group, first_trial) = (self.lines.last().map_or(0, |line| line.group + 1), self.trials.len());
        for mut event in events.iter().cloned() {
            let tried = try_out(source, &mut event, &self.trials[first_trial..].iter().collect::<Vec<_>>());
            let access = tried.map(|(access, trial)| {
                self.trials.push(trial);
                access
            });
            let is_local = event.encodings[0].needs_counter && event.encodings.len() < catalog.core_kinds();
            self.lines.push(Line { event, access, is_asked_for, group, takes_turns: false, is_local });
        }
    }

    /// A line that is this anchor, on every core and in no group.
    fn find(&self, anchor: usize) -> Option<usize> {
        let is_alone = |line: &Line| self.lines.iter().filter(|other| other.group == line.group).count() == 1;
        self.lines
            .iter()
            .position(|line| line.anchor() == Some(anchor) && line.access.is_ok() && !line.is_local && is_alone(line))
    }

    /// Adds an anchor that the user did not ask for, if it can be counted.
    fn require(&mut self, source: S, catalog: &Catalog, anchor: usize, events: &[Event]) {
        if self.find(anchor).is_none() {
            self.add(source, catalog, events, false);
            self.lines.pop_if(|line| line.access.is_err());
        }
        self.anchors[anchor] = self.find(anchor);
    }

    /// The counters that are left for taking turns. Where that is unknown, the kernel is left to share them out.
    fn free(&self, source: S, filler: &Event) -> usize {
        let hardware =
            |takes_turns| self.lines.iter().filter(move |line| line.needs_counter() && line.takes_turns == takes_turns);
        let resident: Vec<_> = hardware(false).map(|line| &line.event).collect();
        hardware(true).next().and_then(|_| free_counters(source, &resident, filler)).unwrap_or(usize::MAX)
    }

    /// The lines of each group that takes turns.
    pub fn turns(&self) -> Vec<Vec<usize>> {
        let lines: Vec<_> = (0..self.lines.len()).filter(|&index| self.lines[index].takes_turns).collect();
        lines.chunk_by(|&a, &b| self.lines[a].group == self.lines[b].group).map(<[usize]>::to_vec).collect()
    }
}

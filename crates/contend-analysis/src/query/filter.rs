//! What the user asks for, and the ids that it comes to in one recording.

use std::ops::RangeInclusive;

use contend_trace::{BlockId, Cpu, Item, LabelId, LocationId, Nanos, Pid, StackId, Tid};
use rustc_hash::FxHashSet;

use super::{Names, Pattern, Record};
use crate::catalog::Catalog;
use crate::timeline::{Task, Timeline, kernel_id};

#[derive(Clone, Debug)]
pub enum Selector {
    Id(u64),
    /// The id that a task's own scheduler knows it by.
    Key(u64),
    Name(Pattern),
}

/// An empty list allows everything. Within a list any entry may match, and every list must.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub processes: Vec<Selector>,
    pub threads: Vec<Selector>,
    pub tasks: Vec<Selector>,
    pub cpus: Vec<RangeInclusive<u32>>,
    pub events: Vec<Pattern>,
    pub functions: Vec<Pattern>,
    pub from: Nanos,
    pub to: Option<Nanos>,
}

impl Filter {
    /// Whether it chooses by anything but time.
    pub fn picks(&self) -> bool {
        !(self.processes.is_empty() && self.threads.is_empty() && self.functions.is_empty()) || self.picks_moments()
    }

    /// Whether it may choose only some of what a thread does, in whichever code.
    pub fn picks_moments(&self) -> bool {
        !(self.tasks.is_empty() && self.cpus.is_empty() && self.events.is_empty())
    }

    pub fn crops(&self) -> bool {
        self.from > Nanos::ZERO || self.to.is_some()
    }

    /// Threads get their names in events. For any other filter, a survey of the definitions is enough.
    pub fn needs_thread_names(&self) -> bool {
        self.processes.iter().chain(&self.threads).any(|selector| matches!(selector, Selector::Name(_)))
    }

    #[inline]
    pub(super) fn has_time(&self, time: Nanos) -> bool {
        time >= self.from && self.to.is_none_or(|to| time < to)
    }

    #[inline]
    pub(super) fn has_cpu(&self, cpu: Option<Cpu>) -> bool {
        self.cpus.is_empty() || cpu.is_some_and(|cpu| self.cpus.iter().any(|range| range.contains(&cpu.0)))
    }

    pub(super) fn has_function(&self, name: &str) -> bool {
        self.functions.iter().any(|pattern| pattern.matches(name))
    }

    pub(super) fn has_event(&self, record: &Record<'_>) -> bool {
        let family = match &*record.kind {
            "enter" | "exit" | "abandon" => "call",
            "instant" => "marker",
            kind => kind.split('-').next().unwrap_or(kind),
        };
        let names = [&*record.kind, family].into_iter().chain(record.name);
        names.into_iter().any(|name| self.events.iter().any(|pattern| pattern.matches(name)))
    }
}

/// The first pass over a recording.
#[derive(Default)]
pub struct Survey {
    pub catalog: Catalog,
    timeline: Timeline,
}

impl Survey {
    pub fn take(&mut self, mut item: Item) {
        self.timeline.take(&mut item);
        if let Item::Definition(definition) = item {
            self.catalog.define(definition);
        }
    }
}

/// The things whose names a filter matches. A thread goes by its last name, and a process by its first thread's.
#[derive(Default)]
pub(super) struct Matches {
    processes: FxHashSet<Pid>,
    threads: FxHashSet<Tid>,
    labels: FxHashSet<LabelId>,
    pub blocks: FxHashSet<BlockId>,
    pub stacks: FxHashSet<StackId>,
}

fn has_name(selectors: &[Selector], name: Option<&str>) -> bool {
    let matches = |selector: &Selector, name| matches!(selector, Selector::Name(pattern) if pattern.matches(name));
    name.is_some_and(|name| selectors.iter().any(|selector| matches(selector, name)))
}

fn has_id(selectors: &[Selector], id: u64) -> bool {
    selectors.iter().any(|selector| matches!(selector, Selector::Id(wanted) if *wanted == id))
}

impl Matches {
    pub fn new(filter: &Filter, Survey { catalog, timeline }: &Survey, names: &Names<'_>) -> Matches {
        let named =
            |selectors| timeline.threads().filter(move |(_, thread)| has_name(selectors, thread.name.as_deref()));
        let mut matches = Matches {
            processes: named(&filter.processes)
                .filter_map(|(tid, thread)| (kernel_id(tid) == thread.pid.0).then_some(thread.pid))
                .collect(),
            threads: named(&filter.threads).map(|(tid, _)| tid).collect(),
            labels: catalog
                .labels
                .keys()
                .copied()
                .filter(|id| has_name(&filter.tasks, catalog.label_name(*id)))
                .collect(),
            ..Matches::default()
        };
        if !filter.functions.is_empty() {
            let is_wanted = |id: &LocationId| names.functions_at(*id).iter().any(|name| filter.has_function(name));
            let locations: FxHashSet<_> = catalog.locations.keys().copied().filter(is_wanted).collect();
            let passes_through = |id: &StackId| catalog.stack(*id).iter().any(|location| locations.contains(location));
            matches.stacks = catalog.stack_ids().filter(passes_through).collect();
            matches.blocks = names.blocks().filter(|(_, name)| filter.has_function(name)).map(|(id, _)| id).collect();
        }
        matches
    }

    #[inline]
    pub fn has_thread(&self, filter: &Filter, pid: Option<Pid>, tid: Tid) -> bool {
        let has_process = |pid: Pid| self.processes.contains(&pid) || has_id(&filter.processes, pid.0.into());
        (filter.processes.is_empty() || pid.is_some_and(has_process))
            && (filter.threads.is_empty()
                || self.threads.contains(&tid)
                || has_id(&filter.threads, kernel_id(tid).into()))
    }

    pub fn has_task(&self, filter: &Filter, task: &Task) -> bool {
        task.label.is_some_and(|label| self.labels.contains(&label))
            || has_id(&filter.tasks, task.id.0)
            || filter.tasks.iter().any(|selector| matches!(selector, Selector::Key(key) if *key == task.key.id))
    }
}

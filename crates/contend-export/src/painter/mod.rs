//! Decides what a timeline shows, and on which track.

mod lanes;

use std::io;

use contend_analysis::query::{Call, Field, Owner, Query, Seen, Value};
use contend_analysis::timeline::{Change, Interval, Moment, Run, State, Wakeup, kernel_id};
use contend_trace::{BlockId, Event, Item, LabelId, MAX_ARGUMENTS, Mark, Nanos, Tid, What};
use rustc_hash::FxHashMap;

use crate::Export;
use crate::canvas::{Canvas, Name, Row};
use lanes::{Lanes, Scene, Subject};

pub struct Painter<'a, C> {
    lanes: Lanes<C>,
    blocks: FxHashMap<BlockId, Name>,
    labels: FxHashMap<Option<LabelId>, Name>,
    /// By state, and then by whether it is presumed.
    states: [[Option<Name>; 2]; State::ALL.len()],
    /// Kept for its room.
    arguments: Vec<Field<'a>>,
    /// What a CPU's lane calls each thread.
    occupants: FxHashMap<Tid, Name>,
}

fn subject(owner: Owner) -> Subject {
    match owner {
        Owner::Thread(tid) => Subject::Thread(tid),
        Owner::Task(task) => Subject::Task(task),
    }
}

impl<'a, C: Canvas> Painter<'a, C> {
    pub fn new(canvas: C) -> Painter<'a, C> {
        let (blocks, labels, states, arguments, occupants) = Default::default();
        Painter { lanes: Lanes::new(canvas), blocks, labels, states, arguments, occupants }
    }

    #[inline]
    fn label(&mut self, scene: &Scene<'_, '_>, label: Option<LabelId>) -> Name {
        let text = || label.map_or(Some("task"), |label| scene.query.names.catalog.label_name(label));
        *self.labels.entry(label).or_insert_with(|| self.lanes.name(text().unwrap_or("unnamed")))
    }

    #[inline]
    fn marker(
        &mut self,
        scene: &Scene<'_, 'a>,
        owner: Subject,
        time: Nanos,
        label: LabelId,
        bits: [u64; MAX_ARGUMENTS],
    ) {
        if C::SHOWS_DETAILS {
            self.arguments.clear();
            self.arguments.extend(scene.query.names.arguments(label, bits));
        }
        let (name, track) = (self.label(scene, Some(label)), self.lanes.track(scene, owner, Row::Calls));
        self.lanes.canvas.instant(track, time, name, &self.arguments);
    }

    /// A suspended task is left blank.
    fn interval(&mut self, scene: &Scene<'_, '_>, interval: &Interval) {
        if interval.state == State::Suspended || interval.tid == Tid(0) {
            return;
        }
        let name = || {
            self.lanes.name(&format!(
                "{}{}",
                interval.state.name(),
                if interval.is_presumed { " (presumed)" } else { "" }
            ))
        };
        let name = *self.states[interval.state as usize][usize::from(interval.is_presumed)].get_or_insert_with(name);
        let track =
            self.lanes.track(scene, interval.task.map_or(Subject::Thread(interval.tid), Subject::Task), Row::State);
        self.lanes.canvas.slice(track, interval.span.clone(), name, &[]);
        if let Some(cpu) = interval.cpu.filter(|_| interval.task.is_none()) {
            let (tid, track) = (interval.tid, self.lanes.track(scene, Subject::Cpu(cpu), Row::State));
            let name = || self.lanes.name(&format!("{} {}", scene.thread_name(tid), kernel_id(tid)));
            let name = *self.occupants.entry(tid).or_insert_with(name);
            self.lanes.canvas.slice(track, interval.span.clone(), name, &[]);
        }
    }

    fn run(&mut self, scene: &Scene<'_, '_>, Run { task, label, tid, span, .. }: &Run) {
        if scene.query.allows(Moment { time: span.start, tid: *tid, task: Some(*task) }) {
            let name = self.label(scene, *label);
            let track = self.lanes.track(scene, Subject::Thread(*tid), Row::Tasks);
            self.lanes.canvas.slice(track, span.clone(), name, &[("task".into(), Value::Unsigned(task.0))]);
        }
    }

    fn wakeup(&mut self, scene: &Scene<'_, '_>, Wakeup { from, to }: &Wakeup) {
        if scene.query.allows(*to) && from.time >= scene.query.filter.from {
            let start = self.lanes.track(scene, Subject::Thread(from.tid), Row::Events);
            let end = match to.task {
                Some(task) => self.lanes.track(scene, Subject::Task(task), Row::State),
                None => self.lanes.track(scene, Subject::Thread(to.tid), Row::Events),
            };
            let name = self.lanes.name("wake-up");
            self.lanes.canvas.arrow((start, from.time), (end, to.time), name);
        }
    }

    #[inline]
    fn enter(&mut self, scene: &Scene<'_, '_>, call: &Call) {
        let name = || self.lanes.name(scene.query.names.block(call.block).unwrap_or("unknown code"));
        let name = *self.blocks.entry(call.block).or_insert_with(name);
        let track = self.lanes.track(scene, subject(call.owner), Row::Calls);
        self.lanes.canvas.begin(track, call.start, name);
    }

    fn event(&mut self, scene: &Scene<'_, 'a>, event: &Event, seen: &Seen) {
        let Event { time, tid, ref what } = *event;
        let thread = if tid == Tid(0) { Subject::Machine } else { Subject::Thread(tid) };
        let (subject, row) = match *what {
            // States and slices show these already.
            What::SwitchIn { .. } | What::SwitchOut { .. } => return,
            What::Start { .. } | What::Name(_) | What::End | What::Hold { .. } | What::Usage(_) | What::Strip(_) => {
                return;
            }
            What::Mark(Mark::Instant { label, arguments }) => {
                return self.marker(
                    scene,
                    seen.task.map_or(Subject::Thread(tid), Subject::Task),
                    time,
                    label,
                    arguments,
                );
            }
            What::Observer { cpu, .. } => (Subject::Cpu(cpu), Row::State),
            What::Mark(_) if tid != Tid(0) => (seen.task.map_or(thread, Subject::Task), Row::Calls),
            What::Wait(_) => (thread, Row::Waits),
            What::Kernel(_) => (thread, Row::Kernel),
            _ => (thread, Row::Events),
        };
        let mut record = scene.query.describe(event, seen);
        let name = match (what, record.name) {
            (What::Observer { .. }, _) => self.lanes.name("contend"),
            (What::Mark(Mark::Counter { .. }), Some(name)) => self.lanes.name(name),
            (_, Some(name)) if record.length.is_some() => self.lanes.name(name),
            (_, name) => {
                record.fields.0.extend(name.map(|name| ("name".into(), Value::Text(name.into()))));
                self.lanes.name(&record.kind)
            }
        };
        if let What::Mark(Mark::Counter { .. }) = what {
            let track = self.lanes.track(scene, Subject::Counter(seen.pid.unwrap_or_default(), name), Row::State);
            let value = record.fields.0.first().and_then(|(_, value)| value.as_f64());
            return value.into_iter().for_each(|value| self.lanes.canvas.count(track, time, value));
        }
        let function = record.stack.and_then(|stack| scene.query.names.stack(stack)?.place.function.as_deref());
        record.fields.0.extend(function.map(|function| ("function".into(), Value::Text(function.into()))));
        let track = self.lanes.track(scene, subject, row);
        match record.length.map(|length| time - length..time).filter(|span| !span.is_empty()) {
            Some(span) => self.lanes.canvas.slice(track, span, name, &record.fields.0),
            None => self.lanes.canvas.instant(track, time, name, &record.fields.0),
        }
    }
}

impl<'a, C: Canvas> Export<'a> for Painter<'a, C> {
    #[inline]
    fn take(&mut self, query: &Query<'a>, item: Option<(&Item, Seen)>) -> io::Result<()> {
        let (mut scene, timeline) = (Scene { query, ended: FxHashMap::default() }, query.timeline());
        if !timeline.changes().is_empty() {
            query.ended_tasks().for_each(|task| _ = scene.ended.insert(task.id, task));
            query.intervals().iter().for_each(|interval| self.interval(&scene, interval));
            for change in timeline.changes() {
                match change {
                    Change::Run(run) => self.run(&scene, run),
                    Change::Wakeup(wakeup) => self.wakeup(&scene, wakeup),
                    Change::Interval(_) | Change::TaskEnded(_) => {}
                }
            }
        }
        for call in query.left().iter().filter(|call| call.is_chosen) {
            let track = self.lanes.track(&scene, subject(call.owner), Row::Calls);
            self.lanes.canvas.end(track, timeline.now());
        }
        match item {
            Some((Item::Event(Event { tid, what: What::Name(_) | What::End, .. }), _)) => {
                _ = self.occupants.remove(tid)
            }
            Some((Item::Event(event), seen)) if seen.is_chosen => match query.entered() {
                Some(call) => self.enter(&scene, call),
                None if matches!(event.what, What::Call(_) | What::Mark(Mark::Task { .. })) => {}
                None => self.event(&scene, event, &seen),
            },
            Some((Item::Gap, _)) => {
                let (track, name) = (self.lanes.track(&scene, Subject::Machine, Row::Events), self.lanes.name("gap"));
                self.lanes.canvas.instant(track, timeline.now(), name, &[]);
            }
            _ => {}
        }
        if !scene.ended.is_empty() {
            query.ended_tasks().for_each(|task| self.lanes.retire(task));
        }
        self.lanes.canvas.spill()
    }

    fn finish(mut self, query: &Query<'a>) -> io::Result<()> {
        self.lanes.rename_all(&Scene { query, ended: FxHashMap::default() });
        self.lanes.canvas.finish(query.timeline().now())
    }
}

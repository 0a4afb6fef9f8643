//! The open counters of one program, and the end of a slice: some go off, others come on, and all are read.
//!
//! No share is assumed. The kernel says for how much of the threads' time each event counted, which also covers the
//! moment of the change, and a counter that was taken away meanwhile.

use std::io;

use contend_counters::Schedule;
use contend_trace::counters::{Event as Slice, Fact};
use contend_trace::{Nanos, Tid};
use perf_event_open_sys::bindings as sys;

use super::Options;
use super::access::Access;
use super::plan::{Line, Plan};
use crate::Error;
use crate::host::scheduling::ManyDescriptors;
use crate::host::topology::online_cpus;
use crate::perf::{Attributes, Refusal};
use crate::pmu::{Catalog, Counter, HERE, Linux, Place, Reading, Source};

/// CPUs or kinds of core are read one after the other, so each one's times may be this much later than the last.
const READING_SKEW: Nanos = Nanos::micros(100);
/// The slices' lengths by the wall clock, which the estimator holds against their CPU time.
const ELAPSED: &str = "elapsed";

pub struct Row<S: Source> {
    pub line: Line,
    pub counter: Option<Counter<S>>,
    /// A second copy that never rests.
    pub truth: Option<Counter<S>>,
    /// A copy of a tracepoint that is on while the real one rests, and is never read. A hit takes about 100 ns, so the
    /// program would otherwise run slower just while it is watched, and every estimate would be too low.
    ballast: Option<Counter<S>>,
    last: Reading,
    is_on: bool,
    /// It came on after the slice began.
    is_late: bool,
}

impl<S: Source> Row<S> {
    /// The reading since the last one.
    fn advance(&mut self) -> Option<Reading> {
        let now = self.counter.as_ref()?.read()?;
        Some(now.since(std::mem::replace(&mut self.last, now)))
    }

    fn switch(&self, on: bool) {
        self.counter.iter().for_each(|counter| counter.switch(on));
        self.ballast.iter().for_each(|ballast| ballast.switch(!on));
    }

    /// The part of `cpu_ns` for which a reading speaks. `was_on_throughout` spares it the comparison with the clock,
    /// which is read at a slightly different moment.
    pub fn share(&self, reading: Reading, cpu_ns: u64, was_on_throughout: bool) -> f64 {
        let skew = READING_SKEW.times(self.counter.as_ref().map_or(0, |counter| counter.divisions() as u64 - 1));
        let needs_counter = self.line.event.encodings[0].needs_counter;
        let has_run = reading.running_ns > 0 || self.last.running_ns > 0;
        let kept_its_counter =
            !needs_counter || self.line.is_local || reading.running_ns + skew.0 >= reading.enabled_ns;
        let (covered, whole) = match (has_run && kept_its_counter, was_on_throughout) {
            (true, true) => return 1.0,
            (false, true) => (reading.running_ns, reading.enabled_ns),
            (true, false) if self.line.is_local => (reading.enabled_ns, cpu_ns),
            (_, false) => (reading.running_ns, cpu_ns),
        };
        (covered as f64 / whole.max(1) as f64).min(1.0)
    }
}

pub struct Bank<S: Source = Linux> {
    pub rows: Vec<Row<S>>,
    /// The row of the task clock.
    pub clock: usize,
    /// The rows that tell the schedule what kind of slice it was.
    signals: [usize; 2],
    turns: Vec<Vec<usize>>,
    schedule: Schedule,
    pub slots: Option<usize>,
    last_turn: Nanos,
}

impl<S: Source + Copy> Bank<S> {
    /// For these threads, from now on. With none, for what this thread starts, from its `exec`.
    pub fn open(source: S, catalog: &Catalog, options: &Options, tids: Option<&[Tid]>) -> Result<Bank<S>, Error> {
        let _descriptors = ManyDescriptors::new();
        let plan = Plan::new(source, catalog, options)?;
        let (turns, clock) = (plan.turns(), plan.anchors[0].unwrap_or_default());
        let sizes: Vec<_> = turns.iter().map(|group| group.len().min(plan.slots)).collect();
        let mut schedule = Schedule::new(options.policy, &sizes, plan.slots, fastrand::u64(..));
        let first: Vec<_> = schedule.deal().into_iter().flat_map(|group| turns[group].clone()).collect();
        let places: Vec<Place> = match tids {
            Some(tids) => tids.iter().map(|&tid| (tid, None)).collect(),
            // Only an event that is bound to a CPU can have a ring for the reports of its inherited copies.
            None if options.per_thread => online_cpus().into_iter().map(|cpu| (Tid(0), Some(cpu))).collect(),
            None => vec![HERE],
        };
        let mut rows: Vec<Row<S>> = Vec::new();
        for (index, line) in plan.lines.into_iter().enumerate() {
            let is_on = !line.takes_turns || first.contains(&index);
            let open = |access: Access, group: &[&Counter<S>], is_on: bool| {
                let adjust = |attributes: &mut Attributes| {
                    access.restrict(attributes);
                    attributes.set_enable_on_exec((is_on && tids.is_none()).into());
                    attributes.set_inherit_stat((options.per_thread && tids.is_none()).into());
                };
                Counter::open(source, &line.event, &places, group, adjust).map_err(|error| refused(&line, error))
            };
            let group: Vec<_> =
                rows.iter().filter(|row| row.line.group == line.group).flat_map(|row| &row.counter).collect();
            let access = line.access.clone().ok();
            let counter = access.map(|access| open(access, &group, is_on)).transpose()?;
            // A second copy of a hardware event would need the very counter that is lacking.
            let is_checked = options.verify && line.takes_turns && !line.event.encodings[0].needs_counter;
            let truth = access.filter(|_| is_checked).map(|access| open(access, &[], true)).transpose()?;
            let is_costly = line.takes_turns && line.event.encodings[0].kind == sys::PERF_TYPE_TRACEPOINT;
            let ballast = access.filter(|_| is_costly).map(|access| open(access, &[], !is_on)).transpose()?;
            rows.push(Row { line, counter, truth, ballast, last: Reading::default(), is_on, is_late: false });
        }
        for row in rows.iter().filter(|_| tids.is_some()) {
            row.truth.iter().for_each(|truth| truth.switch(true));
            row.switch(row.is_on);
        }
        let (signals, slots) =
            ([1, 2].map(|anchor| plan.anchors[anchor].unwrap_or(clock)), (!turns.is_empty()).then_some(plan.slots));
        Ok(Bank { rows, clock, signals, turns, schedule, slots, last_turn: Nanos::ZERO })
    }

    /// One for each reading of a slice.
    pub fn facts(&self) -> Vec<Fact> {
        let elapsed = Fact {
            name: ELAPSED.into(),
            unit: Some("ns".into()),
            is_asked_for: false,
            is_user_only: false,
            unsupported: None,
        };
        self.rows.iter().map(|row| row.line.fact()).chain([elapsed]).collect()
    }

    /// Ends a slice. None if the program has not run since the last one.
    pub fn turn(&mut self, now: Nanos) -> Option<Slice> {
        let mut stays_on: Vec<_> = self.rows.iter().map(|row| !row.line.takes_turns).collect();
        self.schedule.deal().into_iter().flat_map(|group| &self.turns[group]).for_each(|&row| stays_on[row] = true);
        let changing = |on: bool| {
            (0..self.rows.len()).filter(|&row| stays_on[row] == on && self.rows[row].is_on != on).collect::<Vec<_>>()
        };
        let (leaving, coming) = (changing(false), changing(true));
        for &row in &coming {
            // An `exec` can switch a resting event on in one process. What it counted then belongs to no slice.
            self.rows[row].advance();
        }
        // In this order, a delay between two steps is time that no event claims, and never time that two slices do.
        leaving.iter().for_each(|&row| self.rows[row].switch(false));
        let clock = self.rows[self.clock].advance().filter(|clock| clock.running_ns > 0);
        coming.iter().for_each(|&row| self.rows[row].switch(true));
        let elapsed = now - std::mem::replace(&mut self.last_turn, now);
        let slice = clock.map(|clock| {
            let mut readings = self.read(clock, &stays_on);
            self.teach_schedule(&readings);
            readings.push((elapsed.as_f64(), 1.0));
            Slice { cpu_time: Nanos(clock.running_ns), readings }
        });
        self.rows
            .iter_mut()
            .zip(stays_on)
            .for_each(|(row, stays_on)| (row.is_late, row.is_on) = (!row.is_on, stays_on));
        slice
    }

    fn read(&mut self, clock: Reading, stays_on: &[bool]) -> Vec<(f64, f32)> {
        let cell = |(index, row): (usize, &mut Row<S>)| {
            let reading = if index == self.clock { clock } else { row.is_on.then(|| row.advance())?? };
            let share = row.share(reading, clock.running_ns, !row.is_late && stays_on[index]);
            Some((reading.value as f64 * row.line.event.scale, share as f32))
        };
        self.rows.iter_mut().enumerate().map(cell).map(Option::unwrap_or_default).collect()
    }

    fn teach_schedule(&mut self, cells: &[(f64, f32)]) {
        let scaled = |&row: &usize| cells[row].0 / f64::from(cells[row].1);
        for (group, rows) in self.turns.iter().enumerate() {
            if rows.iter().chain(&self.signals).all(|&row| cells[row].1 > 0.0) {
                self.schedule.observe(group, self.signals.each_ref().map(scaled), rows.iter().map(scaled));
            }
        }
    }
}

fn refused(line: &Line, error: io::Error) -> Error {
    let reason = if error.raw_os_error() == Some(libc::ESRCH) {
        "the process has ended".into()
    } else {
        Refusal(error).reason()
    };
    Error::Setup(format!("cannot count {:?}: {reason}", line.event.name))
}

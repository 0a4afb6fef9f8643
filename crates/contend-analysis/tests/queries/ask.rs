//! Puts questions to a script's items, in the two passes that the commands make.

use std::ops::Range;

use contend_analysis::query::{Filter, Focus, Member, Meter, Names, Pattern, Query, Selector, Survey, Usage};
use contend_trace::*;

use crate::script::Script;

pub fn query<T>(items: &[Item], filter: &Filter, pass: impl FnOnce(Query<'_>) -> T) -> T {
    let mut survey = Survey::default();
    items.iter().cloned().for_each(|item| survey.take(item));
    pass(Query::new(filter, &survey, &Names::new(&survey.catalog)))
}

pub fn usage(items: &[Item], filter: &Filter) -> Usage {
    query(items, filter, |query| {
        let mut meter = Meter::new(query);
        items.iter().cloned().for_each(|item| meter.take(item));
        meter.finish(Damage::default())
    })
}

pub fn member(items: &[Item], filter: &Filter) -> Member {
    query(items, filter, |query| {
        let mut focus = Focus::new(query);
        items.iter().cloned().for_each(|item| focus.take(item));
        focus.finish("trace".into(), Damage::default())
    })
}

/// Each as `MICROSECONDS KIND NAME`.
pub fn events(items: &[Item], filter: &Filter) -> Vec<String> {
    query(items, filter, |mut query| {
        let describe = |mut item: Item| {
            let seen = query.take(&mut item);
            let Item::Event(event) = item else { return None };
            let record = query.describe(&event, &seen);
            let line = format!("{} {} {}", event.time.0 / 1000, record.kind, record.name.unwrap_or(""));
            seen.is_chosen.then(|| line.trim().to_owned())
        };
        items.iter().cloned().filter_map(describe).collect()
    })
}

pub fn named(name: &str) -> Vec<Selector> {
    vec![Selector::Name(Pattern::new(name))]
}

pub fn between(span: Range<u64>) -> Filter {
    Filter { from: Nanos::micros(span.start), to: Some(Nanos::micros(span.end)), ..Filter::default() }
}

pub fn micros<const N: usize>(times: [Option<u64>; N]) -> [u64; N] {
    times.map(|time| time.expect("the time is known") / 1000)
}

impl Script {
    pub fn step(&mut self, time: u64, tid: u32, id: u64, step: TaskStep) {
        self.event(time, tid, What::Mark(Mark::Task { task: TaskKey { scheduler: Scheduler::Fiber, id }, step }));
    }

    /// The task's key is also its label's id.
    pub fn create(&mut self, time: u64, tid: u32, id: u64, name: &str) {
        self.define(Definition::Label(LabelId(id as u32), Label { name: name.into(), ..Label::default() }));
        self.step(time, tid, id, TaskStep::Create(LabelId(id as u32)));
    }

    pub fn run(&mut self, tid: u32, id: u64, span: Range<u64>) {
        self.step(span.start, tid, id, TaskStep::Run(None));
        self.step(span.end, tid, id, TaskStep::Suspend);
    }

    pub fn enter(&mut self, time: u64, tid: u32, function: &str) {
        let block = self.block(function);
        self.event(time, tid, What::Call(CallStep::Enter(block)));
    }

    pub fn call(&mut self, tid: u32, span: Range<u64>, function: &str) {
        self.enter(span.start, tid, function);
        self.event(span.end, tid, What::Call(CallStep::Exit));
    }
}

//! The report on a part of a recording.
//!
//! Interference needs both sides, so findings come from all threads and are sifted afterwards. The table of blocks
//! comes from a second analysis, which sees only the chosen events.

use contend_trace::{CallStep, Damage, Definition, Event, Item, Nanos, Tid, What};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Query;
use super::crop::{Crop, stops};
use super::job::{Member, Profile};
use crate::timeline::kernel_id;
use crate::{Analysis, Finding, Report};

pub struct Focus<'a> {
    query: Query<'a>,
    crop: Crop,
    whole: Analysis,
    chosen: Option<Analysis>,
    /// Those that had chosen time or events, by the kernel's ids.
    threads: FxHashSet<u32>,
    profile: Profile,
    summary: Option<contend_trace::Summary>,
    now: Nanos,
}

impl<'a> Focus<'a> {
    pub fn new(query: Query<'a>) -> Focus<'a> {
        let (crop, chosen) = (Crop::new(query.filter), query.filter.picks().then(Analysis::default));
        let (whole, threads, profile, summary, now) = Default::default();
        Focus { query, crop, whole, chosen, threads, profile, summary, now }
    }

    /// See [`Analysis::illustrated`].
    pub fn illustrated(self, is_wanted: bool) -> Focus<'a> {
        Focus { whole: Analysis::illustrated(is_wanted), ..self }
    }

    /// Whether the item shows that the program itself has asked for parts of its run to be left out.
    pub fn is_called_for(item: &Item) -> bool {
        matches!(item, Item::Event(event) if stops(&event.what) == Some(true))
    }

    /// Takes the next item of the unbatched super-trace.
    pub fn take(&mut self, mut item: Item) {
        if let Item::Event(event) = &item {
            self.now = event.time;
            self.crop.advance(event.time, Some(&event.what));
            self.query.is_paused = !self.crop.is_open();
        }
        let seen = self.query.take(&mut item);
        self.note_threads();
        self.profile.take(&item, &seen);
        let is_chosen = match &mut item {
            Item::Definition(Definition::Summary(summary)) => return self.summary = Some(summary.clone()),
            Item::Event(event) => {
                self.threads.extend(seen.is_chosen.then_some(kernel_id(event.tid)));
                let is_kept = self.crop.pass(event);
                if !if let What::Call(_) = event.what { self.pass_call(event) } else { is_kept } {
                    return;
                }
                seen.is_chosen || !self.is_work(event)
            }
            _ => true,
        };
        if let Some(chosen) = self.chosen.as_mut().filter(|_| is_chosen) {
            chosen.take(item.clone());
        }
        self.whole.take(item);
    }

    fn note_threads(&mut self) {
        if self.query.filter.events.is_empty() {
            self.threads.extend(self.query.intervals().iter().map(|interval| kernel_id(interval.tid)));
        }
    }

    /// A call goes with its entry. One that returns within a cut is counted but not timed.
    fn pass_call(&self, event: &mut Event) -> bool {
        let call = self.query.entered().or(self.query.left().first());
        if self.query.entered().is_none() && !self.crop.is_open() {
            event.what = What::Call(CallStep::Abandon);
        }
        call.is_some_and(|call| call.is_chosen)
    }

    /// Whether the event counts towards a block. A wait that ends in a cut is judged by its thread alone.
    fn is_work(&self, event: &Event) -> bool {
        match event.what {
            What::Wait(_) if !self.crop.is_open() => !self.has_whole_thread(event.tid),
            What::Wait(_) | What::Strip(_) | What::Sample(_) | What::Sampling(_) => true,
            _ => false,
        }
    }

    fn has_whole_thread(&self, tid: Tid) -> bool {
        let filter = self.query.filter;
        !filter.picks_moments() && filter.functions.is_empty() && self.threads.contains(&kernel_id(tid))
    }

    /// `trace` is what to call the recording among others.
    pub fn finish(mut self, trace: String, damage: Damage) -> Member {
        let (profile, catalog) = (std::mem::take(&mut self.profile), self.query.names.catalog);
        Member::new(trace, self.report(damage), &profile, catalog)
    }

    fn report(mut self, damage: Damage) -> Report {
        self.query.finish();
        self.note_threads();
        if let Some(mut summary) = self.summary {
            summary.wall = self.crop.length(summary.wall.max(self.now));
            for analysis in self.chosen.iter_mut().chain([&mut self.whole]) {
                analysis.take(Item::Definition(Definition::Summary(summary.clone())));
            }
        }
        let mut report = self.whole.finish(damage);
        report.threads.retain(|thread| thread.lifetime_ns > 0);
        let (Some(chosen), filter) = (self.chosen, self.query.filter) else { return report };
        let scores: FxHashMap<_, _> =
            report.blocks.iter().map(|block| ((&block.place, block.kind as u8), block.score)).collect();
        let Report { mut blocks, sampling, .. } = chosen.finish(damage);
        blocks
            .iter_mut()
            .for_each(|block| block.score = scores.get(&(&block.place, block.kind as u8)).copied().flatten());
        let is_wanted = |finding: &Finding| {
            let mut functions = finding.place.function.iter().chain(&finding.inlined).chain(&finding.callers);
            let is_among_chosen = || blocks.iter().any(|block| block.place.function == finding.place.function);
            (filter.processes.is_empty() && filter.threads.is_empty()
                || finding.threads.iter().any(|tid| self.threads.contains(tid)))
                && (filter.functions.is_empty() || functions.any(|name| filter.has_function(name)) || is_among_chosen())
                && (!filter.picks_moments() || is_among_chosen())
        };
        report.findings.retain(is_wanted);
        report.not_worth_fixing.retain(is_wanted);
        report.threads.retain(|thread| self.threads.contains(&thread.tid));
        Report { blocks, sampling, ..report }
    }
}

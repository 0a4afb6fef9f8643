//! Adds up every sample of each chosen event, by stack and by data source.

use std::collections::BTreeMap;

use contend_trace::StackId;
use contend_trace::sampling::{Chosen, Level, SamplerId};
use rustc_hash::FxHashMap;

use super::{SampledFunction, SampledSource};
use crate::Place;
use crate::catalog::Catalog;
use crate::site::Sites;
use crate::statistics::{Sums, ratio};

const MOST_FUNCTIONS: usize = 200;

#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub samples: u64,
    pub count: f64,
    /// The samples that have a latency, and its sum.
    timed: u64,
    cycles: f64,
}

impl Totals {
    fn add(&mut self, other: Totals) {
        self.samples += other.samples;
        self.count += other.count;
        self.timed += other.timed;
        self.cycles += other.cycles;
    }

    fn mean_latency(&self) -> Option<f64> {
        (self.timed > 0).then(|| self.cycles / self.timed as f64)
    }
}

#[derive(Default)]
pub struct Profile {
    pub all: Totals,
    by_stack: FxHashMap<(StackId, Option<Level>), Totals>,
    /// With the number of samples at each latency. The hardware counts in 16 bits.
    by_source: BTreeMap<Level, (Totals, BTreeMap<u16, u64>)>,
}

#[derive(Default)]
pub struct Profiles(FxHashMap<SamplerId, Profile>);

impl Profiles {
    pub fn add(&mut self, chosen: &Chosen) {
        let (profile, level) =
            (self.0.entry(chosen.sampler).or_default(), chosen.source.and_then(|source| source.level()));
        let (timed, cycles) = chosen.latency.map_or((0, 0.0), |cycles| (1, cycles as f64));
        let one = Totals { samples: 1, count: chosen.count as f64, timed, cycles };
        profile.all.add(one);
        profile.by_stack.entry((chosen.sample.stack, level)).or_default().add(one);
        if let Some((totals, latencies)) = level.map(|level| profile.by_source.entry(level).or_default()) {
            totals.add(one);
            chosen.latency.into_iter().for_each(|_| *latencies.entry(cycles as u16).or_default() += 1);
        }
    }

    pub fn of(&self, sampler: SamplerId) -> Option<&Profile> {
        self.0.get(&sampler)
    }
}

#[derive(Default)]
struct Function {
    totals: Totals,
    lines: Sums<(Option<String>, Option<u32>)>,
    callers: Sums<String>,
    sources: Sums<Level>,
}

impl Profile {
    pub fn functions(&self, catalog: &Catalog, sites: &Sites<'_>) -> Vec<SampledFunction> {
        let mut all = BTreeMap::<Option<String>, Function>::new();
        for (&(stack, level), totals) in &self.by_stack {
            let (leaf, site) = (catalog.stack(stack).first(), sites.of(stack));
            let name = leaf.and_then(|leaf| sites.function(*leaf));
            let caller = site.place.function.clone().filter(|_| site.is_users && site.location.as_ref() != leaf);
            let source = leaf.and_then(|leaf| catalog.frames(*leaf).last()).filter(|frame| frame.line.is_some());
            let function = all.entry(name).or_default();
            function.totals.add(*totals);
            function.lines.extend(source.map(|frame| ((frame.file.clone(), frame.line), totals.count)));
            function.callers.extend(caller.map(|caller| (caller, totals.count)));
            function.sources.extend(level.map(|level| (level, totals.cycles.max(totals.samples as f64))));
        }
        let describe = |(name, function): (Option<String>, Function)| {
            let (file, line) = function.lines.top().unwrap_or_default();
            SampledFunction {
                place: Place { function: name, file, line },
                caller: function.callers.top(),
                samples: function.totals.samples,
                share: ratio(function.totals.count, self.all.count),
                mean_latency_cycles: function.totals.mean_latency(),
                source: function.sources.top(),
            }
        };
        let mut functions: Vec<_> = all.into_iter().map(describe).collect();
        functions.sort_by(|a, b| b.share.total_cmp(&a.share));
        functions.truncate(MOST_FUNCTIONS);
        functions
    }

    pub fn sources(&self) -> Vec<SampledSource> {
        let describe = |(&source, (totals, latencies)): (&Level, &(Totals, BTreeMap<u16, u64>))| {
            let quantile = |rank: f64| {
                let mut seen = 0;
                let is_reached = |(_, samples): &(&u16, &u64)| {
                    seen += **samples;
                    seen as f64 >= rank * totals.timed as f64
                };
                latencies.iter().find(is_reached).map(|(cycles, _)| u64::from(*cycles))
            };
            SampledSource {
                source,
                samples: totals.samples,
                share: ratio(totals.count, self.all.count),
                mean_latency_cycles: totals.mean_latency(),
                median_latency_cycles: quantile(0.5),
                p99_latency_cycles: quantile(0.99),
            }
        };
        self.by_source.iter().map(describe).collect()
    }
}

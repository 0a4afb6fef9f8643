//! The samples of chosen events, by function and by where their data came from; and what observing cost.

mod profile;

use std::collections::BTreeMap;

use contend_trace::sampling::{Fact, Level, Observation, Shortfall};
use serde::Serialize;

pub(crate) use profile::Profiles;

use crate::Place;
use crate::catalog::Catalog;
use crate::site::Sites;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Sampling {
    pub events: Vec<SampledEvent>,
    /// The parts of the predicted overhead, greatest first.
    pub overhead: Vec<OverheadPart>,
    /// How long the run would have taken unobserved.
    pub corrected_wall_ns: Option<u64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct SampledEvent {
    pub event: String,
    pub mechanism: Observation,
    /// None where the kernel varied it.
    pub period: Option<u64>,
    pub samples: u64,
    /// How many of the event they stand for.
    pub count: u64,
    pub lost: u64,
    pub throttles: u64,
    pub throttled_ns: u64,
    pub undelivered: Option<u64>,
    pub paused_ns: u64,
    pub functions: Vec<SampledFunction>,
    /// Nearest first.
    pub sources: Vec<SampledSource>,
}

#[derive(Clone, Debug, Serialize)]
pub struct SampledFunction {
    /// The function that the samples fell in, and its busiest line.
    #[serde(flatten)]
    pub place: Place,
    /// For a library's function, the user's own that most often led to it.
    pub caller: Option<String>,
    pub samples: u64,
    /// Of the event's count.
    pub share: f64,
    pub mean_latency_cycles: Option<f64>,
    /// Where most of its waiting was for.
    pub source: Option<Level>,
}

#[derive(Clone, Debug, Serialize)]
pub struct SampledSource {
    pub source: Level,
    pub samples: u64,
    pub share: f64,
    pub mean_latency_cycles: Option<f64>,
    pub median_latency_cycles: Option<u64>,
    pub p99_latency_cycles: Option<u64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct OverheadPart {
    pub observation: Observation,
    pub events: Option<u64>,
    /// Of one event, and whether that was measured on the recording's machine.
    pub cost_ns: Option<f64>,
    pub is_measured: Option<bool>,
    /// The time that it added to the run.
    pub delay_ns: u64,
}

/// What one event of this kind cost its thread, in nanoseconds. Zero if the recording does not say.
pub fn cost(catalog: &Catalog, observation: Observation) -> f64 {
    stated_cost(catalog, observation).map_or(0.0, |cost| cost.nanoseconds)
}

fn stated_cost(catalog: &Catalog, observation: Observation) -> Option<&contend_trace::sampling::Cost> {
    /// Costs are stated first, and a long recording has many facts after them.
    const OPENING: usize = 64;
    catalog.sampling.iter().take(OPENING).find_map(|fact| match fact {
        Fact::Cost(cost) if cost.observation == observation && (0.0..1e9).contains(&cost.nanoseconds) => Some(cost),
        _ => None,
    })
}

impl Sampling {
    pub(crate) fn new(profiles: &Profiles, catalog: &Catalog, sites: &Sites<'_>) -> Sampling {
        let (mut samplers, mut shortfalls, mut parts) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        for fact in &catalog.sampling {
            match *fact {
                Fact::Sampler(id, ref sampler) => _ = samplers.insert(id, sampler),
                Fact::Shortfall(id, shortfall) => _ = shortfalls.insert(id, shortfall),
                Fact::Spent { observation, events, delay } => _ = parts.insert(observation, (events, delay)),
                _ => {}
            }
        }
        let events = samplers.into_iter().map(|(id, sampler)| {
            let Shortfall { lost, throttles, throttled, undelivered, paused } =
                shortfalls.remove(&id).unwrap_or_default();
            let profile = profiles.of(id);
            SampledEvent {
                event: sampler.event.clone(),
                mechanism: sampler.mechanism,
                period: sampler.period,
                samples: profile.map_or(0, |profile| profile.all.samples),
                count: profile.map_or(0, |profile| profile.all.count as u64),
                lost,
                throttles,
                throttled_ns: throttled.0,
                undelivered,
                paused_ns: paused.0,
                functions: profile.map_or(Vec::new(), |profile| profile.functions(catalog, sites)),
                sources: profile.map_or(Vec::new(), |profile| profile.sources()),
            }
        });
        let part = |(observation, (events, delay)): (_, (_, contend_trace::Nanos))| {
            let (cost_ns, is_measured) =
                stated_cost(catalog, observation).map(|cost| (cost.nanoseconds, cost.is_measured)).unzip();
            OverheadPart { observation, events, cost_ns, is_measured, delay_ns: delay.0 }
        };
        let mut overhead: Vec<_> = parts.into_iter().map(part).collect();
        overhead.sort_by_key(|part| std::cmp::Reverse(part.delay_ns));
        let summary = catalog.summary.as_ref().filter(|summary| summary.predicted_overhead >= 0.0);
        let corrected_wall_ns =
            summary.map(|summary| (summary.wall.as_f64() / (1.0 + summary.predicted_overhead)) as u64);
        Sampling { events: events.collect(), overhead, corrected_wall_ns }
    }
}

//! Finds the ranks that spend more time on something than the others do.
//!
//! Ranks that wait for each other all take equally long, and MPI waits by spinning. So the rank that holds the others
//! up shows less in its length or its running time than in the time of its own functions.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Rank;
use crate::statistics::sampling_spread;

/// An outlier exceeds the others' median by this share of it,
const LEAST_EXCESS: f64 = 0.25;
/// by this share of its own length,
const LEAST_SHARE: f64 = 0.05;
/// and by this many times the others' median distance from their median: 3.5 standard deviations of a normal spread.
const LEAST_DEVIATIONS: f64 = 5.2;
/// Less than this, in nanoseconds, is the noise of starting a process.
const LEAST_TIME: f64 = 10e6;

#[derive(Clone, Debug, Serialize)]
pub struct Outlier {
    /// The same as in the list of ranks.
    pub name: String,
    pub host: Option<String>,
    pub rank: Option<u32>,
    /// `wall`, `running` (outside MPI), `runnable`, `blocked`, `block` (timed calls) or `function` (samples).
    pub measure: &'static str,
    pub function: Option<String>,
    pub value_ns: u64,
    /// The median of the others.
    pub typical_ns: u64,
}

/// One rank's figure, and the ends of its interval.
#[derive(Clone, Copy, Default)]
struct Figure {
    value: f64,
    low: f64,
    high: f64,
}

impl Figure {
    fn exact(value: u64) -> Figure {
        Figure { value: value as f64, low: value as f64, high: value as f64 }
    }

    fn sampled(value: u64, samples: u64) -> Figure {
        let (value, (low, high)) = (value as f64, sampling_spread(samples as f64));
        Figure { value, low: value * low, high: value * high }
    }
}

type Measure<'a> = (&'static str, Option<&'a str>);

fn figures(rank: &Rank) -> BTreeMap<Measure<'_>, Figure> {
    let own = rank.running_ns.map(|running| match rank.mpi_ns {
        Some(mpi @ 1..) => {
            Figure::sampled(running.saturating_sub(mpi), rank.functions.iter().map(|one| one.samples).sum())
        }
        _ => Figure::exact(running),
    });
    let totals = [
        ("wall", Some(Figure::exact(rank.wall_ns))),
        ("running", own),
        ("runnable", rank.runnable_ns.map(Figure::exact)),
        ("blocked", rank.blocked_ns.map(Figure::exact)),
    ];
    let mut figures: BTreeMap<_, _> =
        totals.into_iter().filter_map(|(measure, figure)| Some(((measure, None), figure?))).collect();
    for block in &rank.blocks {
        if let Some((function, total)) = block.place.function.as_deref().zip(block.total_ns) {
            let sum = figures.entry(("block", Some(function))).or_default();
            *sum = Figure::exact((sum.value as u64).saturating_add(total));
        }
    }
    for sampled in &rank.functions {
        figures.insert(("function", Some(&sampled.function)), Figure::sampled(sampled.running_ns, sampled.samples));
    }
    figures
}

/// The lower median of what is left of `sorted` without one entry that equals `own`.
fn median_without<T: Copy>(sorted: &[T], own: f64, value: impl Fn(&T) -> f64) -> T {
    let middle = (sorted.len() - 2) / 2;
    sorted[middle + usize::from(own <= value(&sorted[middle]))]
}

/// Also marks the ranks.
pub fn outliers(ranks: &mut [Rank]) -> Vec<Outlier> {
    let by_rank: Vec<_> = ranks.iter().map(figures).collect();
    let mut by_measure = BTreeMap::<Measure<'_>, Vec<(usize, Figure)>>::new();
    for (index, figures) in by_rank.iter().enumerate() {
        figures.iter().for_each(|(measure, figure)| by_measure.entry(*measure).or_default().push((index, *figure)));
    }
    let sampled_ranks = ranks.iter().filter(|rank| rank.mpi_ns.is_some()).count();
    let mut found = Vec::new();
    for ((measure, function), figures) in by_measure {
        // A rank that was sampled, but never in a function, spends next to nothing there.
        let count = if measure == "function" { sampled_ranks } else { figures.len() };
        let mut sorted: Vec<_> = figures.iter().map(|(_, figure)| *figure).collect();
        sorted.resize(count.max(figures.len()), Figure::default());
        if sorted.len() < 2 {
            continue;
        }
        sorted.sort_by(|a, b| a.value.total_cmp(&b.value));
        let centre = sorted[(sorted.len() - 1) / 2].value;
        let mut distances: Vec<_> = sorted.iter().map(|figure| (figure.value - centre).abs()).collect();
        distances.sort_by(f64::total_cmp);
        for (index, own) in figures {
            let (rank, typical) = (&ranks[index], median_without(&sorted, own.value, |figure| figure.value));
            let spread = median_without(&distances, (own.value - centre).abs(), |distance| *distance);
            let least = [
                LEAST_EXCESS * typical.value,
                LEAST_SHARE * rank.wall_ns as f64,
                LEAST_DEVIATIONS * spread,
                LEAST_TIME,
            ];
            let is_timed = measure == "function" && by_rank[index].contains_key(&("block", function));
            if own.low > typical.high && least.iter().all(|least| own.value - typical.value >= *least) && !is_timed {
                let (name, host, function) = (rank.name.clone(), rank.host.clone(), function.map(String::from));
                let (value_ns, typical_ns) = (own.value as u64, typical.value as u64);
                found.push((index, Outlier { name, host, rank: rank.rank, measure, function, value_ns, typical_ns }));
            }
        }
    }
    found.iter().for_each(|(index, _)| ranks[*index].is_outlier = true);
    found.sort_by_key(|(_, outlier)| std::cmp::Reverse(outlier.value_ns - outlier.typical_ns));
    found.into_iter().map(|(_, outlier)| outlier).collect()
}

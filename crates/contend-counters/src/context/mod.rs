//! Our own estimator: an unmeasured slice is given the rate of the measured slices that are most like it.
//!
//! For each event it chooses what to take the rate per (time, or an always-on event), which other events to look at,
//! and how far to trust the forest over a straight line between readings. Each choice is the one that best predicts the
//! event's own readings, so nothing is carried over from other runs.

mod features;
mod forest;

use fastrand::Rng;

use crate::estimate::{Prediction, STEADIEST};
use crate::interpolation::Clock;
use crate::series::{Series, mean};
use crate::track::{Point, Track};
use features::{COMPANIONS, Signals, likeness, soft_log};
use forest::{Example, Forest, MOST_EXAMPLES};

/// With fewer readings than this, there is nothing for a forest to find.
const FEWEST_EXAMPLES: usize = 8;
const TREES: std::ops::RangeInclusive<usize> = 4..=64;
/// Trees times cells. A long series gets fewer trees, down to the fewest, so that it still takes seconds.
const WORK: usize = 1 << 26;
const HURRIED_TREES: usize = 8;
/// An idle slice is taken to have this part of the mean exposure, so that it still has a rate.
const LEAST_EXPOSURE: f64 = 1e-3;
const MOST_ANCHORS: usize = 16;
/// The shares of the forest that are tried.
const BLENDS: [f64; 5] = [1.0, 0.75, 0.5, 0.25, 0.0];

/// Something to take rates per.
struct Exposure {
    amounts: Vec<f64>,
    logs: Vec<f32>,
}

impl Exposure {
    fn new(amounts: &[f64]) -> Exposure {
        let mean = mean(amounts);
        Exposure {
            amounts: amounts.iter().map(|amount| amount.max(LEAST_EXPOSURE * mean)).collect(),
            logs: amounts.iter().map(|&amount| soft_log(amount, mean)).collect(),
        }
    }
}

pub struct Context<'a> {
    series: &'a Series,
    clock: &'a Clock,
    /// Those of the always-on events, the most like a clock first, and last that of time.
    exposures: Vec<Exposure>,
    /// Each event's rate in each slice, as a logarithm. Empty for one that was never counted.
    rates: Vec<Vec<f32>>,
    trees: usize,
}

fn least_by<T>(items: impl IntoIterator<Item = T>, cost: impl Fn(&T) -> f64) -> Option<T> {
    items.into_iter().map(|item| (cost(&item), item)).min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, item)| item)
}

/// How far a count is from keeping step with time.
fn unsteadiness(counts: &[f64], durations: &[f64]) -> f64 {
    let (mean_count, mean_duration) = (mean(counts), mean(durations));
    counts.iter().zip(durations).map(|(count, duration)| (count / mean_count - duration / mean_duration).abs()).sum()
}

impl<'a> Context<'a> {
    pub fn new(series: &'a Series, clock: &'a Clock, is_hurried: bool) -> Context<'a> {
        let mut anchors: Vec<_> =
            series.anchors().map(|column| (unsteadiness(&column.counts, &series.durations), &column.counts)).collect();
        anchors.sort_by(|a, b| a.0.total_cmp(&b.0));
        let amounts = anchors.into_iter().take(MOST_ANCHORS).map(|(_, counts)| counts).chain([&series.durations]);
        let exposures: Vec<_> = amounts.map(|amounts| Exposure::new(amounts)).collect();
        let rates_of = |track: Track<'_>| {
            let mean_rate = track.mean_rate();
            let mut rates: Vec<_> = track.all_spans().map(|span| soft_log(clock.dira(span), mean_rate)).collect();
            track.points.iter().for_each(|point| rates[point.slice] = soft_log(point.rate, mean_rate));
            rates
        };
        let tracks = series.columns.iter().map(|column| Track::new(column, &exposures[0].amounts));
        let rates = tracks.map(|track| track.map(rates_of).unwrap_or_default()).collect();
        let affordable = WORK / (series.len() * series.columns.len()).max(1);
        let trees = if is_hurried { HURRIED_TREES } else { affordable.clamp(*TREES.start(), *TREES.end()) };
        Context { series, clock, exposures, rates, trees }
    }

    /// None if the event was never counted.
    pub fn predict(&self, event: usize) -> Option<Prediction> {
        let column = &self.series.columns[event];
        let tracks =
            self.exposures.iter().filter_map(|exposure| Some((Track::new(column, &exposure.amounts)?, exposure)));
        let (track, exposure) = least_by(tracks, |(track, _)| {
            track
                .left_out()
                .map(|(point, span)| (point.rate - self.clock.dira(span)).abs() * track.exposure[point.slice])
                .sum()
        })?;
        let mut prediction = Prediction::by_rule(&track, &|span| self.clock.dira(span));
        if track.points.len() < FEWEST_EXAMPLES {
            return Some(prediction);
        }
        let error = |counts: &[f64]| {
            track.points.iter().map(|&point| (track.count(point) - counts[point.slice]).abs()).sum::<f64>()
        };
        let line_error = error(&prediction.counts);
        let (signals, mut random) = (self.signals(event, &track, exposure), Rng::with_seed(0));
        // A long series is cut into equal parts, so that the work is linear and stays in the cache.
        let part_size = track.points.len().div_ceil(track.points.len().div_ceil(MOST_EXAMPLES));
        let (mut start, mean_rate) = (0, track.mean_rate());
        for (number, points) in track.points.chunks(part_size).enumerate() {
            let end = track.points.get((number + 1) * part_size).map_or(self.series.len(), |point| point.slice);
            let rows = signals.rows(&track, mean_rate, start..end);
            let example = |point: &Point| Example {
                row: (point.slice - start) as u32,
                rate: point.rate,
                weight: track.exposure[point.slice] * f64::from(column.shares[point.slice]),
            };
            let examples: Vec<_> = points.iter().map(example).collect();
            let forest = Forest::grow(&rows, &examples, self.trees, &mut random);
            let (counts, spreads) = (&mut prediction.counts[start..end], &mut prediction.spreads[start..end]);
            blend(&forest, &examples, &track.exposure[start..end], counts, spreads);
            start = end;
        }
        // The more the rest of the run explains, the more of what is left in a part of a slice is that part's own chance.
        prediction.trust_in_part = (error(&prediction.counts) / line_error).powi(4).min(1.0);
        Some(prediction)
    }

    fn signals<'b>(&'b self, event: usize, track: &Track<'_>, exposure: &'b Exposure) -> Signals<'b> {
        let unlikeness = |signal: &[f32]| -likeness(track, &self.rates[event], signal);
        // Time is the second size only where no second event is always on.
        let anchors = &self.exposures[..self.exposures.len() - usize::from(self.exposures.len() > 2)];
        let others = anchors.iter().filter(|other| !std::ptr::eq(*other, exposure));
        let second = least_by(others, |other| unlikeness(&other.logs)).unwrap_or(exposure);
        let others = self.rates.iter().enumerate().filter(|(other, rates)| *other != event && !rates.is_empty());
        let mut companions: Vec<_> = others.map(|(_, rates)| (unlikeness(rates), &rates[..])).collect();
        companions.sort_by(|a, b| a.0.total_cmp(&b.0));
        let companions = companions.into_iter().take(COMPANIONS).map(|(_, rates)| rates).collect();
        Signals { size: &exposure.logs, second_size: &second.logs, companions }
    }
}

/// Mixes the forest's answers into `counts` and `spreads`, which come in as those of the straight line.
fn blend(forest: &Forest<'_>, examples: &[Example], exposure: &[f64], counts: &mut [f64], spreads: &mut [f32]) {
    let votes = forest.vote(&examples.iter().map(|example| example.rate).collect::<Vec<_>>());
    let mixed = |share: f64, row: usize, line: f64| share * votes.means[row] + (1.0 - share) * line / exposure[row];
    let error = |share, example: &Example| {
        (example.rate - mixed(share, example.row as usize, counts[example.row as usize])).abs()
    };
    let total_error = |&share: &f64| examples.iter().map(|example| error(share, example) * example.weight).sum::<f64>();
    let share = least_by(BLENDS, total_error).unwrap_or(1.0);
    let least = STEADIEST * total_error(&share) / examples.iter().map(|example| example.weight).sum::<f64>();
    let errors = forest.vote(&examples.iter().map(|example| error(share, example)).collect::<Vec<_>>()).means;
    for row in 0..counts.len() {
        counts[row] = mixed(share, row, counts[row]) * exposure[row];
        let of_forest = (errors[row] + votes.deviations[row] + least) * exposure[row];
        spreads[row] = (share * of_forest + (1.0 - share) * f64::from(spreads[row])) as f32;
    }
}

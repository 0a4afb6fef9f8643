//! How durations are spread, on a logarithmic scale. Each counts by the time that it took, so that a rare long one
//! weighs as much in the picture as it does in the run.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::Place;
use crate::statistics::ratio;

const BINS_PER_DOUBLING: f64 = 16.0;
const SHORTEST: f64 = 0.01;

#[derive(Clone, Debug, Default)]
pub struct Distribution {
    bins: BTreeMap<i16, f64>,
    pub time: f64,
    pub count: f64,
    /// How many timings it rests on.
    pub readings: u64,
}

impl Distribution {
    /// One timing of `duration`, which stands for `count` executions that took `time` together.
    pub fn add(&mut self, duration: f64, count: f64, time: f64) {
        *self.bins.entry((duration.max(SHORTEST).log2() * BINS_PER_DOUBLING).floor() as i16).or_default() += time;
        (self.time, self.count, self.readings) = (self.time + time, self.count + count, self.readings + 1);
    }

    pub fn merge(&mut self, other: &Distribution, scale: f64) {
        other.bins.iter().for_each(|(bin, time)| *self.bins.entry(*bin).or_default() += time * scale);
        (self.time, self.count) = (self.time + other.time * scale, self.count + other.count * scale);
        self.readings += other.readings;
    }

    pub fn mean(&self) -> f64 {
        ratio(self.time, self.count)
    }

    /// The duration below which a share `rank` of the time was spent.
    pub fn quantile(&self, rank: f64) -> f64 {
        let mut sum = 0.0;
        let reaches = |(_, share): &(f64, f64)| {
            sum += share;
            sum >= rank
        };
        self.shares().find(reaches).map_or(SHORTEST, |(duration, _)| duration)
    }

    /// The ends and the number of about `wanted` bars that cover `range`. Each holds the same number of whole bins, or a
    /// flat distribution would look like a comb.
    pub fn bars(range: Range<f64>, wanted: usize) -> (Range<f64>, usize) {
        let [first, last] = [range.start, range.end].map(|end| (end.max(SHORTEST).log2() * BINS_PER_DOUBLING).floor());
        let width = ((last + 1.0 - first) / wanted as f64).round().max(1.0);
        let bars = ((last + 1.0 - first) / width).ceil().max(1.0);
        ((first / BINS_PER_DOUBLING).exp2()..((first + bars * width) / BINS_PER_DOUBLING).exp2(), bars as usize)
    }

    /// Durations in rising order, each with its share of the time.
    pub fn shares(&self) -> impl Iterator<Item = (f64, f64)> {
        self.bins
            .iter()
            .map(|(bin, time)| (((f64::from(*bin) + 0.5) / BINS_PER_DOUBLING).exp2(), ratio(*time, self.time)))
    }
}

impl FromIterator<f64> for Distribution {
    fn from_iter<I: IntoIterator<Item = f64>>(durations: I) -> Distribution {
        let mut distribution = Distribution::default();
        durations.into_iter().for_each(|duration| distribution.add(duration, 1.0, duration));
        distribution
    }
}

/// The same work, timed alone and beside other threads.
#[derive(Clone, Debug)]
pub struct Contrast {
    pub place: Place,
    /// What one duration is of: a `pass` of a loop, a `call` or a `wait`.
    pub unit: &'static str,
    /// `None` for a wait, which a thread would not have alone.
    pub alone: Option<Distribution>,
    pub beside: Distribution,
}

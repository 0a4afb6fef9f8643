//! Sums for a run that is still going, in total and for each interval, in bounded memory.
//!
//! Slices are kept until there are many. The older half is then estimated for good, and only its sums remain.

use std::ops::Range;

use crate::{Cell, Estimator, Series, Sum};

/// About five minutes of slices.
const MOST_SLICES: usize = 1 << 15;
/// Slices before an interval that a first estimate of it may learn from.
const HINDSIGHT: usize = 96;

/// A sum for each event.
pub type Sums = Vec<Sum>;

pub struct Tally {
    estimator: Estimator,
    series: Series,
    /// Where each interval ends in `series`, for those that have ended and are not settled.
    ends: Vec<usize>,
    /// The intervals that are settled, and last the settled part of the one after them.
    intervals: Vec<Sums>,
    totals: Sums,
}

fn add(sums: &mut Sums, more: &Sums) {
    sums.iter_mut().zip(more).for_each(|(sum, &more)| *sum = *sum + more);
}

impl Tally {
    pub fn new<'a>(estimator: Estimator, names: impl IntoIterator<Item = &'a str>) -> Tally {
        let series = Series::new(names);
        let totals = vec![Sum::default(); series.columns.len()];
        Tally { estimator, series, ends: Vec::new(), intervals: vec![totals.clone()], totals }
    }

    pub fn push(&mut self, duration: f64, cells: &[Cell]) {
        self.series.push(duration, cells);
        if self.series.len() >= MOST_SLICES {
            self.settle(MOST_SLICES / 2, true);
        }
    }

    /// Ends an interval, and gives a first estimate of it, which later slices will improve.
    pub fn end_interval(&mut self) -> Sums {
        let (start, end) = (self.ends.last().copied().unwrap_or(0), self.series.len());
        let first = start.saturating_sub(HINDSIGHT);
        let mut sums =
            self.sums(&self.series.part(first..end), std::iter::once(start - first..end - first), true).remove(0);
        if let Some(settled) = self.intervals.last().filter(|_| self.ends.is_empty()) {
            add(&mut sums, settled);
        }
        self.ends.push(end);
        sums
    }

    /// The totals, and the intervals that were ended.
    pub fn finish(mut self) -> (Sums, Vec<Sums>) {
        self.settle(self.series.len(), false);
        self.intervals.pop();
        (self.totals, self.intervals)
    }

    fn sums(&self, series: &Series, ranges: impl Iterator<Item = Range<usize>>, is_hurried: bool) -> Vec<Sums> {
        let estimates = self.estimator.estimate_at_pace(series, is_hurried).unwrap_or_default();
        let sum = |event: usize, slices: Range<usize>| match estimates.get(event) {
            Some(Some(estimate)) => estimate.sum(slices),
            _ => Sum::unknown(series.durations[slices].iter().sum()),
        };
        ranges.map(|slices| (0..series.columns.len()).map(|event| sum(event, slices.clone())).collect()).collect()
    }

    /// Estimates the first `count` slices for good.
    fn settle(&mut self, count: usize, is_hurried: bool) {
        let ended = self.ends.partition_point(|&end| end <= count);
        let bounds: Vec<_> = [0].into_iter().chain(self.ends.drain(..ended)).chain([count]).collect();
        let ranges = std::iter::once(0..count).chain(bounds.windows(2).map(|pair| pair[0]..pair[1]));
        let mut sums = self.sums(&self.series, ranges, is_hurried).into_iter();
        for target in [&mut self.totals].into_iter().chain(self.intervals.last_mut()) {
            add(target, &sums.next().unwrap_or_default());
        }
        self.intervals.extend(sums);
        self.ends.iter_mut().for_each(|end| *end -= count);
        self.series = self.series.part(count..self.series.len());
    }
}

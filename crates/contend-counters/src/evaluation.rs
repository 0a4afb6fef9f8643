//! Judges the estimators as the paper does: a fully counted log is given gaps, and they are filled again.

use serde::Serialize;

use crate::series::{Cell, Column, Series, mean};
use crate::{Estimate, Estimator, Policy, Schedule, Untrained};

/// The slices in a total.
pub const LONG: usize = 100;
/// An interval counts as badly estimated when it is this far off.
pub const FAR_OFF: f64 = 0.1;

pub struct Masking {
    /// The columns that stay on.
    pub always: Vec<usize>,
    pub slots: usize,
    pub policy: Policy,
}

impl Masking {
    fn rotating(&self, truth: &Series) -> Vec<usize> {
        (0..truth.columns.len()).filter(|index| !self.always.contains(index)).collect()
    }

    /// The slices in which round robin gives every event one turn.
    pub fn rotation(&self, truth: &Series) -> usize {
        self.rotating(truth).len().div_ceil(self.slots).max(1)
    }

    /// What the schedule would have seen. It learns only from that.
    pub fn apply(&self, truth: &Series) -> Series {
        let rotating = self.rotating(truth);
        let mut schedule = Schedule::new(self.policy, &vec![1; rotating.len()], self.slots, 0);
        let mut seen = Series::new(truth.columns.iter().map(|column| column.name.as_str()));
        for (slice, &duration) in truth.durations.iter().enumerate() {
            let cell = |column: usize| truth.columns[column].cell(slice);
            let anchors = [0, 1].map(|place| self.always.get(place).map_or(duration, |&column| cell(column).count));
            let mut cells = vec![Cell::GAP; truth.columns.len()];
            self.always.iter().for_each(|&column| cells[column] = cell(column));
            for group in schedule.deal() {
                cells[rotating[group]] = cell(rotating[group]);
                schedule.observe(group, anchors, [cell(rotating[group]).count]);
            }
            seen.push(duration, &cells);
        }
        seen
    }
}

/// For sums over one number of slices.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Score {
    /// The sum of the absolute errors, over the true total.
    pub error: f64,
    /// The share of sums that were [`FAR_OFF`].
    pub far_off: f64,
    /// The share of estimated sums whose interval held the truth.
    pub coverage: f64,
}

/// Means over the events that were judged.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Scores {
    pub slice: Score,
    /// One rotation: the paper's interval.
    pub interval: Score,
    pub hundred_slices: Score,
    pub total: Score,
}

fn score(estimate: &Estimate<'_>, truth: &Column, length: usize) -> Score {
    let length = length.min(truth.counts.len());
    let [mut error, mut total, mut sums, mut far_off, mut estimated, mut covered] = [0.0; 6];
    for (number, counts) in truth.counts.chunks_exact(length).enumerate() {
        let (sum, truth) = (estimate.sum(number * length..(number + 1) * length), counts.iter().sum::<f64>());
        let is_estimated = sum.measured_duration < sum.duration;
        (error, total, sums) = (error + (sum.value - truth).abs(), total + truth, sums + 1.0);
        far_off += f64::from((sum.value - truth).abs() > FAR_OFF * truth);
        estimated += f64::from(is_estimated);
        covered += f64::from(is_estimated && sum.covers(truth));
    }
    let coverage = if estimated > 0.0 { covered / estimated } else { 1.0 };
    Score { error: error / total, far_off: far_off / sums, coverage }
}

/// The rotating events with at least `floor` counts in the average slice. A relative error says little of the others.
pub fn judged(truth: &Series, masking: &Masking, floor: f64) -> Vec<usize> {
    let is_large = |&index: &usize| mean(&truth.columns[index].counts) >= floor.max(f64::MIN_POSITIVE);
    masking.rotating(truth).into_iter().filter(is_large).collect()
}

/// `seen` is `truth` with gaps. None if none of the `events` was ever counted.
pub fn evaluate(
    estimator: &Estimator,
    truth: &Series,
    seen: &Series,
    events: &[usize],
    rotation: usize,
) -> Result<Option<Scores>, Untrained> {
    let estimates = estimator.estimate(seen)?;
    let pairs: Vec<_> =
        events.iter().filter_map(|&event| Some((estimates[event].as_ref()?, &truth.columns[event]))).collect();
    let over = |length| {
        let scores: Vec<_> = pairs.iter().map(|(estimate, truth)| score(estimate, truth, length)).collect();
        let mean = |of: fn(&Score) -> f64| mean(&scores.iter().map(of).collect::<Vec<_>>());
        Score {
            error: mean(|score| score.error),
            far_off: mean(|score| score.far_off),
            coverage: mean(|score| score.coverage),
        }
    };
    let scores =
        || Scores { slice: over(1), interval: over(rotation), hundred_slices: over(LONG), total: over(truth.len()) };
    Ok((!pairs.is_empty()).then(scores))
}

//! An event's value in every slice, and a 95% interval for the sum over any run of slices.
//!
//! Every method also predicts each *measured* slice as if it had been missed. How far off those predictions are is the
//! source of the intervals: no distribution is assumed for a single slice. But a burst that falls wholly in a gap leaves
//! no error behind, so the upper end also allows for one at the highest rate that the event was seen to reach.

use std::ops::{Add, Range};

use crate::series::Column;
use crate::track::{Point, Span, Track};

const CONFIDENCE: f64 = 0.95;
/// The half-width of the interval, in standard deviations of a normal distribution.
const NORMAL_REACH: f64 = 1.96;
/// An event that was not seen in some time can have this mean over that time: the rule of three.
const UNSEEN: f64 = 3.0;
/// A short run of slices also leans on about this many readings from outside it.
const BORROWED: f64 = 8.0;
/// The error of a sum of this many slices is halfway, in shape, from one slice's to a normal one.
const MANY: f64 = 100.0;
/// In a slice that was counted in part, an error up to this many times the median can be that part's own chance.
const CHANCE: f64 = 2.0;
/// Readings on each side whose errors say how unsteady a stretch of the run is.
const NEARBY: usize = 6;
/// No stretch counts as steadier than this part of the run's average.
pub(crate) const STEADIEST: f64 = 0.1;

/// A method's view of every slice, made without that slice's own reading.
pub(crate) struct Prediction {
    pub counts: Vec<f64>,
    /// In proportion to the error to be expected.
    pub spreads: Vec<f32>,
    /// In a slice that was counted in part, how far that part, rather than the prediction, speaks for the rest.
    pub trust_in_part: f64,
}

impl Prediction {
    pub fn by_rule(track: &Track<'_>, rate: &dyn Fn(Span) -> f64) -> Prediction {
        let counts: Vec<_> = track.all_spans().map(|span| rate(span).max(0.0) * track.exposure[span.slice]).collect();
        let errors: Vec<_> =
            track.points.iter().map(|&point| (track.count(point) - counts[point.slice]).abs()).collect();
        let exposures: Vec<_> = track.points.iter().map(|point| track.exposure[point.slice]).collect();
        let least = STEADIEST * errors.iter().sum::<f64>() / exposures.iter().sum::<f64>();
        let mut next = 0;
        let spread = |slice: usize| {
            let own = usize::from(track.points.get(next).is_some_and(|point| point.slice == slice));
            let (before, after) =
                (next.saturating_sub(NEARBY)..next, next + own..errors.len().min(next + own + NEARBY));
            next += own;
            let sum = |values: &[f64]| values[before.clone()].iter().chain(&values[after.clone()]).sum::<f64>();
            (((sum(&errors) / sum(&exposures)).max(0.0) + least) * track.exposure[slice]) as f32
        };
        Prediction { spreads: (0..counts.len()).map(spread).collect(), counts, trust_in_part: 1.0 }
    }
}

pub struct Estimate<'a> {
    column: &'a Column,
    durations: &'a [f64],
    /// Both are empty for an event that was always counted.
    values: Vec<f64>,
    spreads: Vec<f32>,
    /// A slice's interval reaches this many spreads each way.
    reach_of_one: f64,
    /// The same for a sum of many, in which the rare large errors add up and the shape is normal.
    reach_of_many: f64,
    /// Counts that may have gone unseen in each unmeasured slice, however steady the measured ones were.
    unseen: f64,
    /// The highest rate that was read, and the number of readings.
    peak: (f64, f64),
}

/// A count over some slices, and what is known of its error.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sum {
    pub value: f64,
    /// The part that was really seen.
    pub counted: f64,
    /// How far the interval reaches each way. Infinite if there was too little to go by.
    pub margin: f64,
    /// What bursts in the gaps could add to the upper end.
    pub bursts: f64,
    pub duration: f64,
    pub measured_duration: f64,
}

impl Sum {
    /// For a stretch in which the event was never counted.
    pub fn unknown(duration: f64) -> Sum {
        Sum { margin: if duration > 0.0 { f64::INFINITY } else { 0.0 }, duration, ..Sum::default() }
    }

    /// False if there was nothing at all to go by.
    pub fn is_known(&self) -> bool {
        self.margin.is_finite() || self.measured_duration > 0.0 || self.value > 0.0
    }

    /// One thread's part of this total. Only the thread's own count and share are known, so it is scaled, and given the
    /// part of the total's uncertainty that its size suggests.
    pub fn of_thread(&self, counted: f64, share: f64, duration: f64) -> Sum {
        if share <= 0.0 {
            return Sum::unknown(duration);
        }
        let (value, odds) = (counted / share, |share: f64| (1.0 - share) / share);
        let part = (value / self.value).max(duration / self.duration);
        let factor = (part * odds(share) / odds(self.measured_share())).sqrt();
        let [margin, bursts] = [self.margin, self.bursts].map(|whole| if share < 1.0 { whole * factor } else { 0.0 });
        let margin = if margin.is_nan() || bursts.is_nan() { f64::INFINITY } else { margin };
        Sum { value, counted, margin, bursts, duration, measured_duration: share * duration }
    }

    pub fn low(&self) -> f64 {
        (self.value - self.margin).max(self.counted)
    }

    pub fn high(&self) -> Option<f64> {
        self.margin.is_finite().then_some(self.value + self.margin.hypot(self.bursts))
    }

    pub fn measured_share(&self) -> f64 {
        if self.duration > 0.0 { self.measured_duration / self.duration } else { 1.0 }
    }

    pub fn covers(&self, truth: f64) -> bool {
        self.low() <= truth && self.high().is_none_or(|high| truth <= high)
    }
}

/// For sums that were estimated apart.
impl Add for Sum {
    type Output = Sum;

    fn add(self, other: Sum) -> Sum {
        Sum {
            value: self.value + other.value,
            counted: self.counted + other.counted,
            margin: self.margin.hypot(other.margin),
            bursts: self.bursts.hypot(other.bursts),
            duration: self.duration + other.duration,
            measured_duration: self.measured_duration + other.measured_duration,
        }
    }
}

fn quantile(values: &mut [f64], rank: usize) -> f64 {
    *values.select_nth_unstable_by(rank, f64::total_cmp).1
}

/// The two reaches, from each reading's error and spread.
fn calibrate(errors: &[(f64, f64)]) -> (f64, f64) {
    if errors.len() < 2 {
        return (f64::INFINITY, f64::INFINITY);
    }
    let ratio = |error: f64, spread: f64| if spread > 0.0 { error / spread } else { 0.0 };
    let mut ratios: Vec<_> = errors.iter().map(|&(error, spread)| ratio(error.abs(), spread)).collect();
    let readings = ratios.len() as f64;
    let rank = (CONFIDENCE * (readings + 1.0)).ceil();
    let quantile = quantile(&mut ratios, rank.min(readings) as usize - 1);
    // Close to the factor by which Student's t exceeds the normal distribution.
    let doubt = 1.0 + 1.2 / (readings - 1.0) + 4.3 / (readings - 1.0).powi(3);
    let squares =
        errors.iter().fold((0.0, 0.0), |sums, (error, spread)| (sums.0 + error * error, sums.1 + spread * spread));
    let of_one = if rank > readings { quantile * doubt } else { quantile };
    (of_one, (NORMAL_REACH * doubt * ratio(squares.0, squares.1).sqrt()).max(of_one))
}

/// Where a slice was counted in part, moves the rest of it from the prediction towards what that part showed.
fn heed_parts(track: &Track<'_>, errors: &[(f64, f64)], trust: f64, values: &mut [f64]) {
    let readings = || {
        track.points.iter().zip(errors).map(|(&point, &(error, _))| (point, error, track.count(point) + error.abs()))
    };
    let mut relative: Vec<_> = readings().map(|(_, error, size)| error.abs() / size.max(f64::MIN_POSITIVE)).collect();
    let by_chance = CHANCE * quantile(&mut relative, errors.len() / 2);
    let share = |point: Point| f64::from(track.column.shares[point.slice]);
    let (mut scaled_total, mut moved_total) = (0.0, 0.0);
    for (point, error, size) in readings().filter(|&(point, ..)| share(point) < 1.0) {
        let discounted = (1.0 - trust.max(share(point))) * error.clamp(-by_chance * size, by_chance * size);
        values[point.slice] = (1.0 - share(point)) * (track.count(point) - discounted).max(0.0);
        scaled_total += (1.0 - share(point)) * track.count(point);
        moved_total += values[point.slice];
    }
    // Chance evens out, so the total stays the one that scaling gives.
    let evening = if moved_total > 0.0 { scaled_total / moved_total } else { 1.0 };
    for (point, ..) in readings().filter(|&(point, ..)| share(point) < 1.0) {
        values[point.slice] = track.column.counts[point.slice] + evening * values[point.slice];
    }
}

impl<'a> Estimate<'a> {
    pub(crate) fn exact(column: &'a Column, durations: &'a [f64]) -> Option<Estimate<'a>> {
        let (values, spreads, reach_of_one, reach_of_many, unseen, peak) = Default::default();
        (!durations.is_empty()).then_some(Estimate {
            column,
            durations,
            values,
            spreads,
            reach_of_one,
            reach_of_many,
            unseen,
            peak,
        })
    }

    /// The track's rates are per unit of time.
    pub(crate) fn new(track: &Track<'a>, prediction: Prediction) -> Estimate<'a> {
        let (Prediction { counts: mut values, mut spreads, trust_in_part }, column) = (prediction, track.column);
        let errors: Vec<_> = track
            .points
            .iter()
            .map(|&point| (track.count(point) - values[point.slice], spreads[point.slice].into()))
            .collect();
        let (reach_of_one, reach_of_many) = calibrate(&errors);
        let usual_gap = values.len() as f32 / track.points.len() as f32;
        for Span { slice, before, after } in track.all_spans() {
            let (count, share) = (column.counts[slice], f64::from(column.shares[slice]));
            // The errors were measured across gaps of the usual length. In a far longer one, the rate can wander off.
            let distance = slice.abs_diff(before.slice).min(slice.abs_diff(after.slice)) as f32;
            spreads[slice] *= (1.0 - share as f32) * (distance / (2.0 * usual_gap)).max(1.0).sqrt();
            values[slice] = count + (1.0 - share) * values[slice];
        }
        heed_parts(track, &errors, trust_in_part, &mut values);
        let is_whole = column.counts.iter().all(|count| count.fract() == 0.0);
        let unseen = if is_whole { UNSEEN / track.points.len() as f64 } else { 0.0 };
        let peak = (track.points.iter().map(|point| point.rate).fold(0.0, f64::max), track.points.len() as f64);
        Estimate { column, durations: track.exposure, values, spreads, reach_of_one, reach_of_many, unseen, peak }
    }

    pub fn value(&self, slice: usize) -> f64 {
        *self.values.get(slice).unwrap_or(&self.column.counts[slice])
    }

    pub fn sum(&self, slices: Range<usize>) -> Sum {
        let (mut sum, mut squares, mut missed) = (Sum::default(), 0.0, 0.0);
        let ((peak_rate, readings), mut room, mut room_squared) = (self.peak, 0.0, 0.0);
        for slice in slices.clone() {
            let share = f64::from(self.column.shares[slice]);
            sum.value += self.value(slice);
            sum.counted += self.column.counts[slice];
            sum.duration += self.durations[slice];
            sum.measured_duration += share * self.durations[slice];
            squares += self.spreads.get(slice).map_or(0.0, |&spread| f64::from(spread).powi(2));
            missed += 1.0 - share;
            let up_to_peak = (1.0 - share) * (peak_rate * self.durations[slice] - self.value(slice)).max(0.0);
            (room, room_squared) = (room + up_to_peak, room_squared + up_to_peak * up_to_peak);
        }
        if missed > 0.0 {
            // The slices of one gap lean on the same readings, and so err together.
            let together = 1.0 + (missed - 1.0).max(0.0) / (slices.len() as f64 - missed + BORROWED);
            let likeness_to_one = 1.0 / (1.0 + (missed - 1.0).max(0.0) / MANY);
            let reach = self.reach_of_many + likeness_to_one * (self.reach_of_one - self.reach_of_many);
            let margin = reach * (squares * together).sqrt() + self.unseen * missed;
            sum.margin = if margin.is_nan() { f64::INFINITY } else { margin };
            // So many of the missed slices are to be expected to outdo every reading.
            let records = missed / readings;
            sum.bursts = if room > 0.0 { records.min(records.sqrt()) * room_squared / room } else { 0.0 };
        }
        sum
    }

    pub fn total(&self) -> Sum {
        self.sum(0..self.durations.len())
    }
}

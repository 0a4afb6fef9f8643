//! Describes a slice by what is known of it without one event's own reading.

use std::ops::Range;

use super::forest::{FEATURES, Row};
use crate::track::Track;

/// Other events that a row has room for.
pub const COMPANIONS: usize = 4;
/// Added to a value before its logarithm is taken, as a part of the mean, so that zero is not infinitely far off.
const SOFTENING: f64 = 1e-3;
/// Likeness is judged on about this many readings.
const SAMPLE: usize = 1024;

pub fn soft_log(value: f64, mean: f64) -> f32 {
    ((value / mean.max(f64::MIN_POSITIVE) + SOFTENING) as f32).ln()
}

/// The square of the correlation between an event's rate and a signal, where the event was measured.
pub fn likeness(track: &Track<'_>, own: &[f32], signal: &[f32]) -> f64 {
    let sample = track.points.iter().step_by(track.points.len().div_ceil(SAMPLE) | 1);
    let [mut count, mut x, mut y, mut xx, mut xy, mut yy] = [0.0; 6];
    for (a, b) in sample.map(|point| (f64::from(own[point.slice]), f64::from(signal[point.slice]))) {
        [count, x, y, xx, xy, yy] = [count + 1.0, x + a, y + b, xx + a * a, xy + a * b, yy + b * b];
    }
    let variances = (xx - x * x / count) * (yy - y * y / count);
    if variances > f64::EPSILON { (xy - x * y / count).powi(2) / variances } else { 0.0 }
}

/// Signals that are known in every slice, as logarithms.
pub struct Signals<'a> {
    /// How much happened in the slice, such as its cycles.
    pub size: &'a [f32],
    /// A second such count, such as its instructions. Its ratio to the first says what kind of work it was.
    pub second_size: &'a [f32],
    /// The rates of other events: as measured in the slice if they were, and otherwise between their readings.
    pub companions: Vec<&'a [f32]>,
}

/// How a slice differs from the middle one of the five around it.
fn contrast(signal: impl Fn(isize) -> f32) -> f32 {
    let [a, b, own, c, d] = [-2, -1, 0, 1, 2].map(signal);
    let (low, high) = (a.min(b).max(c.min(d)), a.max(b).min(c.max(d)));
    own - own.max(low.min(high)).min(low.max(high))
}

impl Signals<'_> {
    pub fn rows(&self, track: &Track<'_>, mean_rate: f64, slices: Range<usize>) -> Vec<Row> {
        let (start, last) = (slices.start, self.size.len() - 1);
        let rows = track.spans(slices).map(|span| {
            let near = |offset| span.slice.saturating_add_signed(offset).min(last);
            let size = |offset| self.size[near(offset)];
            let kind = |offset| self.second_size[near(offset)] - size(offset);
            let known = [
                (span.slice - start) as f32,
                soft_log(span.before.rate, mean_rate),
                soft_log(span.after.rate, mean_rate),
                self.second_size[span.slice],
                size(-1),
                size(0),
                size(1),
                contrast(size),
                kind(-1),
                kind(0),
                kind(1),
                contrast(kind),
            ];
            let mut row = [0.0; FEATURES];
            let (front, back) = row.split_at_mut(FEATURES - COMPANIONS);
            front.copy_from_slice(&known);
            back.iter_mut().zip(&self.companions).for_each(|(feature, signal)| *feature = signal[span.slice]);
            row
        });
        rows.collect()
    }
}

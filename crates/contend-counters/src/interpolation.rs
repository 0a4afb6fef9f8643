//! The estimators that look only at an event's own nearest readings. Each gives the rate of an unmeasured slice.

use crate::series::Series;
use crate::track::Span;

/// A reading stands for all the time since the one before.
pub fn scale(span: Span) -> f64 {
    span.after.rate
}

pub fn trapezoid(span: Span) -> f64 {
    (span.before.rate + span.after.rate) / 2.0
}

/// The middle of each slice in time.
pub struct Clock(Vec<f64>);

impl Clock {
    pub fn of(series: &Series) -> Clock {
        let middle =
            |start: &mut f64, duration: &f64| Some(std::mem::replace(start, *start + duration) + duration / 2.0);
        Clock(series.durations.iter().scan(0.0, middle).collect())
    }

    /// Divided-interval rectangular area: the rate is read off the line between the two readings.
    pub fn dira(&self, Span { slice, before, after }: Span) -> f64 {
        let (start, end) = (self.0[before.slice], self.0[after.slice]);
        let progress = if end > start { (self.0[slice] - start) / (end - start) } else { 0.0 };
        before.rate + progress * (after.rate - before.rate)
    }
}

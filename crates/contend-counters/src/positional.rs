//! Positional mean error and multiple linear regression: corrections to DIRA, for each position in a gap.
//!
//! Both learn from fully counted columns, which are given the gaps of the event in hand. Rates are divided by their
//! column's mean reading, so that one event can teach another.

use crate::interpolation::Clock;
use crate::series::{Column, Series};
use crate::track::{Point, Span, Track};

/// Slices further than this from a reading share one position.
const FARTHEST: usize = 8;
/// A position starts with this many examples of no error, so that a rare one stays near DIRA.
const PRIOR_EXAMPLES: f64 = 2.0;
/// More lessons than this would change nothing but the time taken.
const LONGEST_LESSON: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Fit {
    MeanError,
    Regression,
}

/// Sums over the examples at one position, where `b` and `a` are the rates before and after, and `e` is DIRA's error.
#[derive(Clone, Copy, Default)]
struct Sums {
    examples: f64,
    e: f64,
    bb: f64,
    ba: f64,
    aa: f64,
    be: f64,
    ae: f64,
}

pub struct Corrections {
    fit: Fit,
    by_position: [[Sums; FARTHEST + 1]; FARTHEST + 1],
    mean_rate: f64,
}

fn position(span: Span) -> (usize, usize) {
    let distance = |from: usize, to: usize| to.saturating_sub(from).min(FARTHEST);
    (distance(span.before.slice, span.slice), distance(span.slice, span.after.slice))
}

/// The same event in the training series if it is there, and otherwise all that are complete.
pub fn teachers<'a>(series: &'a Series, event: &str) -> Vec<&'a Column> {
    const MOST: usize = 8;
    let namesake = series.anchors().find(|column| column.name == event);
    namesake.map_or_else(|| series.anchors().take(MOST).collect(), |column| vec![column])
}

impl Corrections {
    pub fn learn(fit: Fit, pupil: &Track<'_>, school: &Series) -> Corrections {
        let mut corrections = Corrections { fit, by_position: Default::default(), mean_rate: pupil.mean_rate() };
        let (clock, length) = (Clock::of(school), school.len().min(LONGEST_LESSON));
        let laps = (0..length).step_by(pupil.exposure.len());
        let slices = laps.flat_map(|start| pupil.points.iter().map(move |point| start + point.slice));
        let measured: Vec<_> = slices.take_while(|&slice| slice < length).collect();
        for column in teachers(school, &pupil.column.name) {
            let total = |values: &[f64]| measured.iter().map(|&slice| values[slice]).sum::<f64>();
            let mean_rate = total(&column.counts) / total(&school.durations);
            if !mean_rate.is_normal() {
                continue;
            }
            let rate = |slice: usize| column.counts[slice] / school.durations[slice] / mean_rate;
            for pair in measured.windows(2) {
                let [before, after] = [pair[0], pair[1]].map(|slice| Point { slice, rate: rate(slice) });
                for span in (before.slice + 1..after.slice).map(|slice| Span { slice, before, after }) {
                    corrections.add(span, rate(span.slice) - clock.dira(span));
                }
            }
        }
        corrections
    }

    fn add(&mut self, span: Span, error: f64) {
        let ((since, until), before, after) = (position(span), span.before.rate, span.after.rate);
        let sums = &mut self.by_position[since][until];
        sums.examples += 1.0;
        sums.e += error;
        sums.bb += before * before;
        sums.ba += before * after;
        sums.aa += after * after;
        sums.be += before * error;
        sums.ae += after * error;
    }

    /// What to add to DIRA's rate.
    pub fn at(&self, span: Span) -> f64 {
        let (since, until) = position(span);
        let Sums { examples, e, bb, ba, aa, be, ae } = self.by_position[since][until];
        match self.fit {
            Fit::MeanError => self.mean_rate * e / (examples + PRIOR_EXAMPLES),
            // Every part's area is a mix of the two readings, so a fit on those two is the fit on all the areas.
            Fit::Regression => {
                let (bb, aa) = (bb + PRIOR_EXAMPLES, aa + PRIOR_EXAMPLES);
                ((be * aa - ae * ba) * span.before.rate + (ae * bb - be * ba) * span.after.rate) / (bb * aa - ba * ba)
            }
        }
    }
}

//! Chooses a method, and applies it to every column of a series.

use rayon::prelude::*;
use serde::Serialize;

use crate::context::Context;
use crate::estimate::{Estimate, Prediction};
use crate::interpolation::{self, Clock};
use crate::positional::{Corrections, Fit};
use crate::series::{Column, Series};
use crate::track::{Span, Track};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    Scale,
    Trapezoid,
    Dira,
    Pme,
    Mlr,
    #[default]
    Context,
}

impl Method {
    pub const ALL: [Method; 6] =
        [Method::Scale, Method::Trapezoid, Method::Dira, Method::Pme, Method::Mlr, Method::Context];

    pub fn name(self) -> &'static str {
        ["scale", "trapezoid", "dira", "pme", "mlr", "context"][self as usize]
    }

    /// Whether it has any use for [`Estimator::training`].
    pub fn learns(self) -> bool {
        matches!(self, Method::Pme | Method::Mlr)
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "pme and mlr learn from an event that was counted in every slice, and there is none; give --train a log that has one"
)]
pub struct Untrained;

#[derive(Clone, Debug, Default)]
pub struct Estimator {
    pub method: Method,
    /// What `pme` and `mlr` learn from, instead of the series' own complete columns.
    pub training: Option<Series>,
}

impl Estimator {
    /// One for each column; none for an event that was never counted.
    pub fn estimate<'a>(&self, series: &'a Series) -> Result<Vec<Option<Estimate<'a>>>, Untrained> {
        self.estimate_at_pace(series, false)
    }

    /// In a hurry it spends little time and one thread, because the program that is being counted still runs.
    pub(crate) fn estimate_at_pace<'a>(
        &self,
        series: &'a Series,
        is_hurried: bool,
    ) -> Result<Vec<Option<Estimate<'a>>>, Untrained> {
        if series.columns.iter().all(Column::is_complete) {
            return Ok(series.columns.iter().map(|column| Estimate::exact(column, &series.durations)).collect());
        }
        let school = self.training.as_ref().unwrap_or(series);
        if self.method.learns() && school.anchors().next().is_none() {
            return Err(Untrained);
        }
        let clock = Clock::of(series);
        let context = (self.method == Method::Context).then(|| Context::new(series, &clock, is_hurried));
        let fill = |(index, column): (usize, &'a Column)| {
            if column.is_complete() {
                return Estimate::exact(column, &series.durations);
            }
            let track = Track::new(column, &series.durations)?;
            let by_rule = |rate: &dyn Fn(Span) -> f64| Prediction::by_rule(&track, rate);
            let corrected = |fit| {
                let corrections = Corrections::learn(fit, &track, school);
                by_rule(&|span| clock.dira(span) + corrections.at(span))
            };
            let prediction = match self.method {
                Method::Scale => by_rule(&interpolation::scale),
                Method::Trapezoid => by_rule(&interpolation::trapezoid),
                Method::Dira => by_rule(&|span| clock.dira(span)),
                Method::Pme => corrected(Fit::MeanError),
                Method::Mlr => corrected(Fit::Regression),
                Method::Context => context.as_ref()?.predict(index)?,
            };
            Some(Estimate::new(&track, prediction))
        };
        Ok(if is_hurried {
            series.columns.iter().enumerate().map(fill).collect()
        } else {
            series.columns.par_iter().enumerate().map(fill).collect()
        })
    }
}

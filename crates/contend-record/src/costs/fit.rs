//! The paper's experiment: fixed work under more and more observation, and a line through the run times.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

/// The amounts of observation in a sweep, as shares of the greatest.
const LEVELS: [f64; 5] = [0.0, 0.25, 0.5, 0.75, 1.0];
const MOST_POINTS: usize = 200;
const LEAST_PASSES: usize = 3;
/// A trial this many typical residuals off the line met something else, such as another process.
const OUTLIER: f64 = 5.0;

#[derive(Clone, Copy)]
pub struct Trial {
    pub events: f64,
    pub nanoseconds: f64,
}

/// Run time against events. Times are in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fit {
    /// The slope: what one event costs.
    pub cost_ns: f64,
    /// The ends of its 95% interval.
    pub low_ns: f64,
    pub high_ns: f64,
    pub r_squared: f64,
    pub trials: usize,
    /// Trials that were left out as disturbed.
    pub outliers: usize,
}

/// A trial's time beyond its pass's intercept, so that the fitted line goes through zero.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub events: f64,
    pub added_ns: f64,
    pub is_outlier: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sweep {
    pub fit: Fit,
    /// The first trials.
    pub points: Vec<Point>,
}

/// How long `work` takes, in nanoseconds.
pub fn time(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_nanos() as f64
}

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}

/// Runs passes over the levels, each in a new order, for about this long.
pub fn sweep(length: Duration, mut trial: impl FnMut(f64) -> Option<Trial>) -> Option<Sweep> {
    let (start, mut passes, mut levels) = (Instant::now(), Vec::new(), LEVELS);
    trial(1.0)?;
    while passes.len() < LEAST_PASSES || start.elapsed() < length {
        fastrand::shuffle(&mut levels);
        passes.push(levels.iter().map(|&level| trial(level)).collect::<Option<Vec<_>>>()?);
    }
    Sweep::of(&passes)
}

/// The same, for `steps` steps of which some are observed. `run` times so many steps, observed or not.
pub fn sweep_steps(
    length: Duration,
    (steps, events_per_step): (u32, f64),
    mut run: impl FnMut(u32, bool) -> Option<f64>,
) -> Option<Sweep> {
    sweep(length, |level| {
        let observed = (level * f64::from(steps)) as u32;
        let nanoseconds = run(observed, true)? + run(steps - observed, false)?;
        Some(Trial { events: f64::from(observed) * events_per_step, nanoseconds })
    })
}

impl Sweep {
    /// Least squares with one slope, and an intercept for each pass, since the machine's speed drifts.
    pub fn of(passes: &[Vec<Trial>]) -> Option<Sweep> {
        let slopes = |pass: &[Trial]| {
            let pairs = pass.iter().flat_map(|a| pass.iter().map(move |b| (a, b))).filter(|(a, b)| a.events < b.events);
            pairs.map(|(a, b)| (b.nanoseconds - a.nanoseconds) / (b.events - a.events)).collect::<Vec<_>>()
        };
        let rough = median(passes.iter().flat_map(|pass| slopes(pass)))?;
        let residuals = |pass: &[Trial]| {
            let rest = |trial: &Trial| trial.nanoseconds - rough * trial.events;
            let base = median(pass.iter().map(rest)).unwrap_or(0.0);
            pass.iter().map(|trial| (rest(trial) - base).abs()).collect::<Vec<_>>()
        };
        let typical = median(passes.iter().flat_map(|pass| residuals(pass)).filter(|residual| *residual > 0.0));
        let (mut xx, mut xy, mut yy, mut trials, mut centred) = (0.0, 0.0, 0.0, 0, Vec::new());
        for pass in passes {
            let is_calm = |(_, residual): &(&Trial, f64)| *residual <= OUTLIER * typical.unwrap_or(0.0);
            let kept: Vec<_> = pass.iter().zip(residuals(pass)).filter(is_calm).map(|(trial, _)| trial).collect();
            let mean = |of: fn(&Trial) -> f64| kept.iter().map(|trial| of(trial)).sum::<f64>() / kept.len() as f64;
            let (events, nanoseconds) = (mean(|trial| trial.events), mean(|trial| trial.nanoseconds));
            centred.extend(pass.iter().zip(residuals(pass)).map(|one| (one.0, events, nanoseconds, !is_calm(&one))));
            for (x, y) in kept.iter().map(|trial| (trial.events - events, trial.nanoseconds - nanoseconds)) {
                (xx, xy, yy, trials) = (xx + x * x, xy + x * y, yy + y * y, trials + 1);
            }
        }
        let freedom = usize::checked_sub(trials, passes.len() + 1).filter(|freedom| *freedom > 2 && xx > 0.0)? as f64;
        let (cost_ns, unexplained) = (xy / xx, (yy - xy * xy / xx).max(0.0));
        // Student's t, to within 3% from four degrees of freedom on.
        let margin = (1.96 + 2.4 / freedom + 3.0 / (freedom * freedom)) * (unexplained / freedom / xx).sqrt();
        let r_squared = if yy > 0.0 { 1.0 - unexplained / yy } else { 0.0 };
        let outliers = passes.iter().map(Vec::len).sum::<usize>() - trials;
        let point = |(trial, events, nanoseconds, is_outlier): (&Trial, f64, f64, bool)| Point {
            events: trial.events,
            added_ns: trial.nanoseconds - nanoseconds + cost_ns * events,
            is_outlier,
        };
        let fit = Fit { cost_ns, low_ns: cost_ns - margin, high_ns: cost_ns + margin, r_squared, trials, outliers };
        Some(Sweep { fit, points: centred.into_iter().take(MOST_POINTS).map(point).collect() })
    }
}

impl Fit {
    /// With a wider interval, a typical figure is the better guess.
    pub fn is_usable(&self) -> bool {
        const DEAREST: f64 = 1e8;
        (f64::MIN_POSITIVE..DEAREST).contains(&self.cost_ns) && self.high_ns < 1.5 * self.cost_ns
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(cost: f64, random: &mut fastrand::Rng) -> Vec<Vec<Trial>> {
        let pass = |_| {
            let base = 2e6 * (1.0 + 0.3 * random.f64());
            let trial = |level: f64| {
                let disturbance = if random.u8(..12) == 0 { 4e6 } else { 0.0 };
                let noise: f64 = (0..6).map(|_| 2e4 * random.f64()).sum();
                Trial { events: 40.0 * level, nanoseconds: base + cost * 40.0 * level + noise + disturbance }
            };
            LEVELS.map(trial).to_vec()
        };
        (0..12).map(pass).collect()
    }

    #[test]
    fn the_interval_holds_the_cost_through_drift_and_disturbances() {
        let mut random = fastrand::Rng::with_seed(4);
        let fits: Vec<_> = (0..200).map(|_| Sweep::of(&passes(17e3, &mut random)).unwrap().fit).collect();
        let held = fits.iter().filter(|fit| (fit.low_ns..fit.high_ns).contains(&17e3)).count();
        assert!((176..200).contains(&held), "{held} of 200");
        assert!(fits.iter().filter(|fit| fit.high_ns < 18e3 && fit.r_squared > 0.98).count() > 170);
    }

    #[test]
    fn a_cost_below_the_noise_is_not_trusted() {
        assert!(!Sweep::of(&passes(1.0, &mut fastrand::Rng::with_seed(4))).unwrap().fit.is_usable());
        assert_eq!(Sweep::of(&[vec![Trial { events: 0.0, nanoseconds: 1.0 }; 9]]), None);
    }
}

//! Compares two reports, and two series of run times.
//!
//! Findings are matched by their names, since a rebuild moves lines and addresses.

use serde::Serialize;

use crate::{Finding, Report};

/// Without repeats there is no measure of noise. Two single runs must differ by this factor to count as different.
const SINGLE_RUN_NOISE: f64 = 1.1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Change {
    Went,
    Came,
    Shrank,
    Grew,
    /// The two intervals overlap.
    WithinNoise,
}

#[derive(Clone, Debug, Serialize)]
pub struct Difference {
    pub change: Change,
    pub before: Option<Finding>,
    pub after: Option<Finding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Timing {
    /// Of each side.
    pub runs: usize,
    pub before_ns: u64,
    pub after_ns: u64,
    /// Above 1 if the second is faster. One run of each gives no interval.
    pub speedup: f64,
    pub speedup_low: Option<f64>,
    pub speedup_high: Option<f64>,
    pub within_noise: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    pub version: u32,
    #[serde(flatten)]
    pub timing: Timing,
    pub findings: Vec<Difference>,
    /// What either recording lacks. A finding may have gone only because it could not be seen.
    pub missing: Vec<String>,
}

/// The 97.5th percentile of Student's t distribution, to within 3%.
fn student(freedom: usize) -> f64 {
    match freedom {
        1 => 12.71,
        2 => 4.3,
        more => 1.96 + 2.37 / more as f64 + 3.8 / (more * more) as f64,
    }
}

impl Timing {
    /// From pairs of run times in nanoseconds, each pair taken back to back, so that the machine's drift cancels.
    pub fn of(pairs: &[(f64, f64)]) -> Timing {
        let (runs, mean_log) = (pairs.len(), |of: &dyn Fn(&(f64, f64)) -> f64| {
            pairs.iter().map(of).sum::<f64>() / pairs.len().max(1) as f64
        });
        let log_ratio = |(before, after): &(f64, f64)| (before.max(1.0) / after.max(1.0)).ln();
        let centre = mean_log(&log_ratio);
        let error = (runs > 1).then(|| {
            student(runs - 1) * (mean_log(&|pair| (log_ratio(pair) - centre).powi(2)) / (runs - 1) as f64).sqrt()
        });
        Timing {
            runs,
            before_ns: mean_log(&|pair| pair.0.max(1.0).ln()).exp().round() as u64,
            after_ns: mean_log(&|pair| pair.1.max(1.0).ln()).exp().round() as u64,
            speedup: centre.exp(),
            speedup_low: error.map(|error| (centre - error).exp()),
            speedup_high: error.map(|error| (centre + error).exp()),
            within_noise: centre.abs() <= error.unwrap_or(SINGLE_RUN_NOISE.ln()),
        }
    }

    /// Whether the second is slower by more than `share`, beyond doubt.
    pub fn is_slower_by(&self, share: f64) -> bool {
        !self.within_noise && self.speedup_high.unwrap_or(self.speedup) < 1.0 / (1.0 + share)
    }
}

/// A name without the numbers that change from build to build and from run to run: lines, offsets, indices and ports.
fn steady(name: Option<&str>) -> Option<String> {
    let words = name?.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    Some(
        words
            .filter(|word| !word.is_empty() && !word.starts_with(|letter: char| letter.is_ascii_digit()))
            .collect::<Vec<_>>()
            .join(" "),
    )
}

/// Zero for findings that are not the same one.
fn likeness(a: &Finding, b: &Finding) -> u32 {
    let same =
        |a: &Option<String>, b: &Option<String>| u32::from(a.is_some() && steady(a.as_deref()) == steady(b.as_deref()));
    let (function, resource) = (same(&a.place.function, &b.place.function), same(&a.resource, &b.resource));
    let is_exact = a.place.function == b.place.function;
    if a.cause == b.cause && function + resource > 0 { 2 * function + 3 * resource + u32::from(is_exact) } else { 0 }
}

/// A finding, and whether it is worth fixing.
type Listed<'a> = (&'a Finding, bool);

pub fn compare(before: &Report, after: &Report, timing: Timing) -> Comparison {
    fn all(report: &Report) -> Vec<Listed<'_>> {
        report
            .findings
            .iter()
            .map(|finding| (finding, true))
            .chain(report.not_worth_fixing.iter().map(|finding| (finding, false)))
            .collect()
    }
    let (old, new) = (all(before), all(after));
    let mut pairs: Vec<_> = (0..old.len())
        .flat_map(|a| (0..new.len()).map(move |b| (a, b)))
        .map(|(a, b)| (likeness(old[a].0, new[b].0), a, b))
        .collect();
    pairs.sort_by_key(|(likeness, ..)| std::cmp::Reverse(*likeness));
    let (mut partner, mut is_taken) = (vec![None; old.len()], vec![false; new.len()]);
    for (_, a, b) in pairs.into_iter().filter(|(likeness, ..)| *likeness > 0) {
        if partner[a].is_none() && !std::mem::replace(&mut is_taken[b], true) {
            partner[a] = Some(b);
        }
    }
    let matched = old.iter().zip(partner).map(|(old, partner)| (Some(*old), partner.map(|index| new[index])));
    let unmatched = new.iter().zip(is_taken).filter(|(_, is_taken)| !is_taken).map(|(new, _)| (None, Some(*new)));
    let difference = |(old, new): (Option<Listed<'_>>, Option<Listed<'_>>)| {
        let change = match (old, new) {
            (None | Some((_, false)), None | Some((_, false))) => return None,
            (Some((old, _)), Some((new, _))) if old.score_low <= new.score_high && new.score_low <= old.score_high => {
                Change::WithinNoise
            }
            (_, None | Some((_, false))) => Change::Went,
            (None | Some((_, false)), _) => Change::Came,
            (Some((old, _)), Some((new, _))) if new.score > old.score => Change::Grew,
            _ => Change::Shrank,
        };
        Some(Difference {
            change,
            before: old.map(|(finding, _)| finding.clone()),
            after: new.map(|(finding, _)| finding.clone()),
        })
    };
    let lacks = |side: &'static str, report: &'_ Report| {
        report.recording.missing.iter().map(|line| format!("{side}: {line}")).collect::<Vec<_>>()
    };
    Comparison {
        version: 1,
        timing,
        findings: matched.chain(unmatched).filter_map(difference).collect(),
        missing: [lacks("A", before), lacks("B", after)].concat(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_steady_gain_has_an_interval_around_it() {
        let timing = Timing::of(&[(2.0e9, 1.0e9), (2.2e9, 1.05e9), (1.9e9, 0.99e9), (3.0e9, 1.5e9)]);
        assert!(
            !timing.within_noise && timing.speedup_low > Some(1.8) && timing.speedup_high < Some(2.2),
            "{timing:?}"
        );
    }

    #[test]
    fn a_gain_that_comes_and_goes_is_noise() {
        let timing = Timing::of(&[(1.0e9, 1.3e9), (1.0e9, 0.9e9), (1.0e9, 1.2e9)]);
        assert!(timing.within_noise && !timing.is_slower_by(0.0));
    }

    #[test]
    fn single_runs_have_no_interval() {
        let timing = Timing::of(&[(1.0e9, 1.5e9)]);
        assert_eq!((timing.speedup_low, timing.is_slower_by(0.2), timing.is_slower_by(0.6)), (None, true, false));
    }

    #[test]
    fn names_survive_a_rebuild() {
        assert_eq!(
            steady(Some("slots[0].hits, allocated in main (a.c:12)")),
            steady(Some("slots[1].hits, allocated in main (a.c:40)"))
        );
        assert_ne!(steady(Some("lock1")), steady(Some("lock2")));
    }
}

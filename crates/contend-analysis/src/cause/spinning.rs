//! Threads that spin for one another on something that is not recognisably a lock or a barrier.
//!
//! A thread that spins for work is idle, and one that spins for its equals is not. They are equals if each of them
//! spins at the same place, and no other thread is there to hand out work.

use std::collections::BTreeMap;

use super::{Evidence, Loss};
use crate::Cause;
use crate::statistics::{Sums, sampling_spread};
use crate::tally::samples::Sample;

const LEAST_SAMPLES: usize = 12;

/// `earlier` are the losses that have explained their spinning already.
pub fn losses(evidence: &Evidence<'_>, earlier: &[Loss]) -> Vec<Loss> {
    let mut by_function = BTreeMap::<_, Vec<&Sample>>::new();
    for sample in evidence.tally.samples.kept.iter().filter(|sample| sample.spin.is_some()) {
        let site = evidence.sites.of(sample.stack);
        if site.library.is_none() && !sample.spin.is_some_and(|spin| super::purpose::is_spinning_barrier(&site, spin)) {
            by_function.entry(site.place.function.clone()).or_default().push(sample);
        }
    }
    by_function.retain(|function, samples| {
        samples.len() >= LEAST_SAMPLES
            && !earlier.iter().any(|loss| function.as_ref().is_some_and(|name| loss.functions.contains(name)))
    });
    let describe = |samples: Vec<&Sample>| {
        let by_thread: Sums<_> = samples.iter().map(|sample| (sample.tid, sample.weight)).collect();
        let others = samples
            .iter()
            .flat_map(|sample| evidence.tally.samples.beside(sample).filter(|other| other.spin.is_none()));
        let working: Sums<_> = others.map(|other| ((other.tid, other.stack), 1.0)).collect();
        let least = 0.25 * by_thread.total() / by_thread.len() as f64;
        let by_equals: f64 =
            working.iter().filter(|((tid, _), _)| by_thread.get(tid) >= least).map(|(_, count)| count).sum();
        if by_equals < 0.95 * working.total() || by_equals < 0.5 * samples.len() as f64 {
            return None;
        }
        let site = evidence.main_site(samples.iter().map(|sample| (sample.stack, sample.weight)));
        let advice = "read that loop: if it waits for a turn, shorten the turns; if for the others to arrive, even out their work";
        let mut loss = Loss::new(Cause::Unknown, site, by_thread, sampling_spread(samples.len() as f64), advice);
        loss.detail(
            "evidence",
            "equal threads spin here for one another, on something that is not recognisably a lock or a barrier",
        );
        (loss.culprits, loss.cpu_time) = (evidence.culprits(working.iter()), loss.by_thread.total());
        Some(loss)
    };
    by_function.into_values().filter_map(describe).collect()
}

//! Causes from the hardware's own word on where each sampled access found its data, and how long that took.
//!
//! Misses overlap, so their latencies overstate the time lost. A loss that was measured another way keeps its size,
//! and only gains the evidence.

use std::collections::BTreeMap;

use contend_trace::Tid;
use contend_trace::sampling::Level;

use super::sharing::{self, Sighting};
use super::slowdown::{NUMA_ADVICE, SHARED_CACHE, SHARED_CACHE_ADVICE};
use super::{Evidence, Loss, lock};
use crate::Cause;
use crate::statistics::{Sums, ratio, sampling_spread};
use crate::tally::samples::Precise;

const LEAST_SAMPLES: usize = 12;
/// The part of a contended line's latency that is taken to stall its thread.
const STALLING: f64 = 0.75;
/// Local against remote latency, where too few local accesses were sampled to tell.
const TYPICAL_LOCAL: f64 = 0.6;

pub fn add_losses(evidence: &Evidence<'_>, losses: &mut Vec<Loss>) {
    add_sharing(evidence, losses);
    let mut by_function = BTreeMap::<_, Vec<_>>::new();
    for precise in &evidence.tally.samples.precise {
        by_function.entry(evidence.sites.of(precise.sample.stack).place.function.clone()).or_default().push(precise);
    }
    for (function, samples) in by_function.into_iter().filter(|(_, samples)| samples.len() >= LEAST_SAMPLES) {
        let is_open = |loss: &&mut Loss| {
            [Cause::Unknown, Cause::SharedHardware, Cause::Numa].contains(&loss.cause)
                && loss.site.place.function == function
        };
        match losses.iter_mut().find(is_open) {
            Some(loss) => explain(evidence, loss, &samples),
            None => losses.extend(remote_memory(evidence, &samples)),
        }
    }
}

fn spread(samples: usize) -> (f64, f64) {
    let (low, high) = sampling_spread(samples as f64);
    (low / 2.0, high)
}

fn mean_latency<'a>(samples: impl IntoIterator<Item = &'a Precise>) -> Option<f64> {
    let latencies: Vec<_> = samples.into_iter().filter_map(|precise| precise.latency).collect();
    (!latencies.is_empty()).then(|| latencies.iter().map(|cycles| *cycles as f64).sum::<f64>() / latencies.len() as f64)
}

fn statement(samples: &[&Precise], origin: &str) -> String {
    let latency =
        mean_latency(samples.iter().copied()).map_or(String::new(), |mean| format!(", in {mean:.0} cycles on average"));
    format!("{} sampled accesses got their data from {origin}{latency}", samples.len())
}

fn add_sharing(evidence: &Evidence<'_>, losses: &mut Vec<Loss>) {
    let mut lines = BTreeMap::<String, (Vec<Sighting<'_>>, Vec<&Precise>)>::new();
    for precise in evidence.tally.samples.precise.iter().filter(|precise| precise.source.was_modified_elsewhere()) {
        let (sample, access) = (&precise.sample, &precise.sample.accesses[0]);
        // With no other user of the line in sight, false sharing cannot be told from true.
        if evidence.lines.rivals(sample, access).next().is_some() {
            let is_true = evidence.lines.is_shared_truly(sample, access);
            let sighting = Sighting { sample, access, weight: sample.weight.max(1.0), is_true };
            let (sightings, samples) = lines.entry(sharing::key(evidence, &sighting)).or_default();
            sightings.push(sighting);
            samples.push(precise);
        }
    }
    for (sightings, samples) in lines.into_values().filter(|(sightings, _)| sightings.len() >= LEAST_SAMPLES) {
        let by_thread: Sums<Tid> = sightings.iter().map(|seen| (seen.sample.tid, seen.weight * STALLING)).collect();
        let mut loss = sharing::loss(evidence, &sightings, by_thread, spread(sightings.len()));
        let (pid, address) = sharing::hottest(&sightings);
        let is_same = |known: &Loss| {
            known.resource == loss.resource
                || known.addresses.iter().any(|lock| lock.0 == pid && lock.1.abs_diff(address) < 64)
                || (known.cause == loss.cause && known.site.place.function == loss.site.place.function)
        };
        let index = losses.iter().position(is_same).unwrap_or(losses.len());
        if index == losses.len() {
            loss.cpu_time = loss.by_thread.total();
            if lock::is_lock_code(&loss.site) && sharing::is_true(&sightings) {
                (loss.cause, loss.advice) = (Cause::Lock, "take it less often, or give each thread its own".into());
            }
            losses.push(loss);
        }
        losses[index].detail("hardware", statement(&samples, "a line that another core had modified"));
    }
}

fn from<'a>(samples: &[&'a Precise], levels: &[Level]) -> Vec<&'a Precise> {
    let is_from = |precise: &&Precise| precise.source.level().is_some_and(|level| levels.contains(&level));
    samples.iter().copied().filter(is_from).collect()
}

fn weight(samples: &[&Precise]) -> f64 {
    samples.iter().map(|precise| precise.sample.weight).sum()
}

fn remote_resource(evidence: &Evidence<'_>, remote: &[&Precise]) -> String {
    let home = |precise: &&Precise| evidence.sites.home(precise.sample.pid, precise.sample.accesses[0].address.0);
    let homes: Sums<_> = remote.iter().filter_map(|precise| Some((home(precise)?, 1.0))).collect();
    homes.top().map_or("memory on another node".into(), |home| format!("memory {home}, on another node"))
}

/// Gives a measured slowdown the cause that most of its function's latency points to.
fn explain(evidence: &Evidence<'_>, loss: &mut Loss, samples: &[&Precise]) {
    let (remote, far) = (from(samples, &[Level::RemoteMemory]), from(samples, &[Level::L3, Level::Memory]));
    if ratio(weight(&remote), weight(samples)) > 0.3 {
        if loss.cause != Cause::Numa {
            (loss.cause, loss.advice) = (Cause::Numa, NUMA_ADVICE.into());
            loss.resource = Some(remote_resource(evidence, &remote));
        }
        loss.detail("hardware", statement(&remote, "another node's memory"));
    } else if ratio(weight(&far), weight(samples)) > 0.5 {
        if loss.cause != Cause::SharedHardware {
            loss.details.clear();
            (loss.cause, loss.resource) = (Cause::SharedHardware, Some(SHARED_CACHE.into()));
            loss.advice = SHARED_CACHE_ADVICE.into();
        }
        loss.detail("hardware", statement(&far, "the shared cache or this node's memory"));
    }
}

/// Remote memory is as slow for a thread alone, so no solo window shows it.
fn remote_memory(evidence: &Evidence<'_>, samples: &[&Precise]) -> Option<Loss> {
    let remote = Some(from(samples, &[Level::RemoteMemory])).filter(|remote| remote.len() >= LEAST_SAMPLES)?;
    let local =
        Some(from(samples, &[Level::Memory])).filter(|local| local.len() >= LEAST_SAMPLES).and_then(mean_latency);
    let remote_latency = mean_latency(remote.iter().copied())?;
    let excess = (1.0 - local.map_or(TYPICAL_LOCAL, |local| local / remote_latency)).max(0.0);
    let by_thread: Sums<_> =
        remote.iter().map(|precise| (precise.sample.tid, precise.sample.weight * excess)).collect();
    let site = evidence.main_site(remote.iter().map(|precise| (precise.sample.stack, precise.sample.weight)));
    let mut loss = Loss::new(Cause::Numa, site, by_thread, spread(remote.len()), NUMA_ADVICE);
    (loss.resource, loss.cpu_time) = (Some(remote_resource(evidence, &remote)), loss.by_thread.total());
    loss.detail("hardware", statement(&remote, "another node's memory"));
    Some(loss).filter(|loss| loss.cpu_time > 0.0)
}

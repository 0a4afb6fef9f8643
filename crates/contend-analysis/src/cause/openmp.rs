//! Imbalance in OpenMP regions, under either runtime, whether its threads spin or sleep.
//!
//! The runtimes wait without any call that a hook could see, and a worker waits in the same place for a straggler as
//! for the next region. So this counts work instead: while the master is inside a region, every thread of its team
//! could be working, and whatever they did not work is lost.

use std::collections::BTreeMap;

use contend_trace::runtime::is_openmp;
use contend_trace::{Blockage, Spin, StackId, Tid};

use super::imbalance::{self, ADVICE};
use super::{Evidence, Gain, Loss};
use crate::Cause;
use crate::site::Site;
use crate::statistics::{Sums, ratio};

const LOCK_ENTRIES: [&str; 6] =
    ["critical", "omp_set_lock", "omp_set_nest_lock", "mutex_lock", "_acquire_", "GOMP_atomic"];
const BARRIER_ENTRIES: [&str; 4] = ["GOMP_parallel", "fork_call", "barrier", "loop_end"];

pub fn is_in_lock(site: &Site, spin: Spin) -> bool {
    site.calls_any(&LOCK_ENTRIES)
        || (spin.acquires
            && !site.calls_any(&BARRIER_ENTRIES)
            && !site.place.function.as_deref().is_some_and(is_openmp))
}

/// libgomp's locks sleep on -1.
pub fn is_lock_value(expected: u32, site: &Site) -> bool {
    site.is_in_openmp() && (expected == u32::MAX || site.calls_any(&LOCK_ENTRIES))
}

enum Doing {
    Serial,
    Waiting,
    /// With the depth of the region's outlined function in the stack.
    Working(usize),
}

fn doing(evidence: &Evidence<'_>, stack: StackId, spin: Option<Spin>) -> Doing {
    let (catalog, site) = (&evidence.tally.catalog, evidence.sites.of(stack));
    let (locations, in_runtime) =
        (catalog.stack(stack), |location| catalog.module_of(location).is_some_and(|module| is_openmp(&module.name)));
    let is_users = |location| catalog.module_of(location).is_some_and(|module| !module.is_runtime);
    let Some(innermost) = locations.iter().position(|&location| in_runtime(location)) else { return Doing::Serial };
    let outlined = locations.windows(2).position(|pair| is_users(pair[0]) && in_runtime(pair[1]));
    let is_in_runtime = !locations[..innermost].iter().any(|&location| is_users(location));
    match outlined {
        // A wait for a critical section is that lock's loss.
        Some(depth)
            if !is_in_runtime || site.calls_any(&LOCK_ENTRIES) || spin.is_some_and(|spin| is_in_lock(&site, spin)) =>
        {
            Doing::Working(depth)
        }
        _ => Doing::Waiting,
    }
}

pub fn losses(evidence: &Evidence<'_>, explained: &Sums<Tid>) -> Vec<Loss> {
    let tally = evidence.tally;
    if !tally.catalog.modules.values().any(|module| is_openmp(&module.name)) {
        return Vec::new();
    }
    let mut by_process = BTreeMap::<_, Vec<_>>::new();
    tally.samples.kept.iter().for_each(|sample| by_process.entry(sample.pid).or_default().push(sample));
    let describe = |samples: Vec<&crate::tally::samples::Sample>| {
        let [mut serial, mut waiting, mut working, mut spinning] = <[Sums<Tid>; 4]>::default();
        let (mut regions, mut while_others_wait) = (Sums::default(), Sums::default());
        for sample in &samples {
            match doing(evidence, sample.stack, sample.spin) {
                Doing::Serial => serial.add(sample.tid, sample.weight),
                Doing::Waiting => waiting.add(sample.tid, sample.weight),
                Doing::Working(depth) => {
                    working.add(sample.tid, sample.weight);
                    spinning.extend(evidence.spin(sample).map(|_| (sample.tid, sample.weight)));
                    let is_working = |other: &crate::tally::samples::Sample| {
                        matches!(doing(evidence, other.stack, other.spin), Doing::Working(_))
                    };
                    let weight = if tally.samples.beside(sample).any(is_working) { 0.05 } else { 1.0 };
                    regions.add(tally.catalog.stack(sample.stack)[depth], weight);
                    while_others_wait.add((sample.tid, sample.stack), weight);
                }
            }
        }
        let team: Sums<Tid> = working.iter().chain(waiting.iter()).collect();
        let thread = |tid: Tid| tally.schedule.threads.get(&tid);
        let master = team
            .iter()
            .map(|(tid, _)| tid)
            .min_by_key(|tid| thread(*tid).map(|thread| (thread.life.start, *tid)))
            .filter(|_| team.len() > 1)?;
        // Samples give the shares, and the kernel's records the time.
        let time = |tid: Tid, part: f64| {
            ratio(part, serial.get(&tid) + waiting.get(&tid) + working.get(&tid))
                * thread(tid).map_or(0.0, |thread| thread.times.running)
        };
        let asleep = |tid: Tid| {
            let Some(thread) = thread(tid) else { return 0.0 };
            let futexes = || {
                thread.looks.iter().filter(|look| {
                    matches!(look.blockage, Blockage::Futex { .. })
                        && matches!(doing(evidence, look.stack, None), Doing::Waiting)
                })
            };
            let hooked = tally
                .waits
                .tallies
                .iter()
                .filter(|(key, _)| matches!(doing(evidence, key.stack, None), Doing::Waiting))
                .map(|(_, waits)| waits.by_thread.get(&tid));
            let unhooked = (thread.times.blocked - thread.hooked.as_f64()).max(0.0);
            hooked.sum::<f64>()
                + unhooked
                    * ratio(futexes().map(|look| look.time).sum(), thread.looks.iter().map(|look| look.time).sum())
        };
        // A thread that has lost its CPU is taken to be in the middle of what it does when it has one.
        let with_queueing = |tid: Tid, part: f64| {
            time(tid, part) * thread(tid).map_or(1.0, |thread| 1.0 + ratio(thread.times.runnable, thread.times.running))
        };
        let in_regions = with_queueing(master, waiting.get(&master) + working.get(&master)) + asleep(master);
        let idle = |tid: Tid| in_regions - with_queueing(tid, working.get(&tid));
        let straggler = team.iter().map(|(tid, _)| (tid, -idle(tid))).collect::<Sums<_>>().top()?;
        let threads = team.len() as f64;
        let total: f64 = team.iter().map(|(tid, _)| idle(tid)).sum();
        // A thread that sleeps on a critical section is not working either, but that is the lock's loss.
        let asleep_on_locks: f64 = team
            .iter()
            .map(|(tid, _)| {
                (explained.get(&tid) - time(tid, spinning.get(&tid)))
                    .max(0.0)
                    .min(thread(tid).map_or(0.0, |thread| thread.times.blocked))
            })
            .sum();
        // Any of the others may be the last of a round, if it loses its CPU while it works.
        let others = working.iter().filter(|(tid, _)| *tid != straggler);
        let delayed = imbalance::delays(evidence, explained, &team).get(&straggler)
            + others.map(|(tid, part)| with_queueing(tid, part) - time(tid, part)).sum::<f64>();
        let lost = total - delayed * (threads - 1.0) - asleep_on_locks;
        if lost <= 0.0 || team.len() > tally.catalog.cpus() {
            return None;
        }
        let share = ratio(lost, in_regions * threads).min(1.0);
        let doubt = ratio(2.0 * (share * (1.0 - share) / samples.len() as f64).sqrt() + 0.02, share);
        let by_thread = team.iter().map(|(tid, _)| (tid, idle(tid).max(0.0))).collect::<Sums<_>>();
        let by_thread = by_thread
            .iter()
            .map(|(tid, time)| {
                (tid, if tid == straggler && time < 0.2 * lost { 0.0 } else { time * ratio(lost, by_thread.total()) })
            })
            .collect();
        let region = evidence.sites.read(&[regions.top()?]);
        let resource = format!("the OpenMP region {}", region.place);
        let mut loss = Loss::new(
            Cause::Imbalance,
            region.into(),
            by_thread,
            ((1.0 - doubt).max(0.0), 1.0 + doubt),
            format!("{ADVICE}; try schedule(dynamic)"),
        );
        (loss.resource, loss.culprits, loss.gain) =
            (Some(resource), evidence.culprits(while_others_wait.iter()), Gain::Known(lost / threads));
        loss.blocked_unseen = team
            .iter()
            .map(|(tid, _)| (tid, (loss.by_thread.get(&tid) - time(tid, waiting.get(&tid))).max(0.0)))
            .collect();
        Some(loss)
    };
    by_process.into_values().filter_map(describe).collect()
}

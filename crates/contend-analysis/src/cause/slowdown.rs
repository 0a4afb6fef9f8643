//! Explains code that runs more slowly beside other threads than alone.
//!
//! The solo score says how much is lost. The samples say why: a contended line, paging, remote memory, or hardware that
//! the threads share. A slowdown around a contended lock is part of that lock's cost.

use std::collections::BTreeMap;

use contend_trace::{BlockId, Class, Tid};
use rustc_hash::FxHashMap;

use super::sharing::{self, Buffers, Sighting};
use super::{Evidence, Loss, io, lock};
use crate::Cause;
use crate::blocks::strip_sci;
use crate::solo_score::{Estimate, Pool};
use crate::statistics::{REPLICATES, Sums, interval, ratio, sampling_spread};
use crate::tally::samples::Sample;

/// What a page fault and a TLB shootdown cost at the least, for judging whether they can explain a loss.
pub const FAULT_NS: f64 = 1000.0;
const SHOOTDOWN_NS: f64 = 3000.0;
/// Lines that can account for this share of a slowdown are given all of it.
const ENOUGH_EXPLAINED: f64 = 0.5;
pub const NUMA_ADVICE: &str =
    "let each thread first touch the memory that it will use, and pin it; or interleave with numactl";
pub const SHARED_CACHE: &str = "the shared cache or memory bandwidth";
pub const SHARED_CACHE_ADVICE: &str = "touch less memory: work in blocks that fit the cache, or use smaller types";

#[derive(PartialEq, Eq, PartialOrd, Ord, Clone)]
enum Why {
    Line(String),
    Paging,
    /// With the function.
    Other(Option<String>),
}

struct Slowdown<'a> {
    by_thread: Sums<Tid>,
    lost: Box<Estimate>,
    /// What the windows may have missed.
    unmeasured: f64,
    samples: Vec<&'a Sample>,
    sightings: Vec<Sighting<'a>>,
    blocks: Sums<BlockId>,
}

impl Slowdown<'_> {
    fn spread(&self) -> (f64, f64) {
        let (low, high) = interval(&mut self.lost[1..].to_vec());
        (ratio(low, self.lost[0]).clamp(0.0, 1.0), ratio(high + self.unmeasured, self.lost[0]).max(1.0))
    }
}

fn add<'a, 'b>(
    all: &'b mut BTreeMap<Why, Slowdown<'a>>,
    why: Why,
    tid: Tid,
    lost: &Estimate,
    share: f64,
) -> &'b mut Slowdown<'a> {
    let (by_thread, samples, sightings, blocks) = Default::default();
    let slowdown = all.entry(why).or_insert_with(|| Slowdown {
        by_thread,
        lost: Box::new([0.0; REPLICATES + 1]),
        unmeasured: 0.0,
        samples,
        sightings,
        blocks,
    });
    slowdown.by_thread.add(tid, lost[0] * share);
    slowdown.lost.iter_mut().zip(lost).for_each(|(sum, part)| *sum += part * share);
    slowdown
}

fn by_line<'a>(
    evidence: &Evidence<'a>,
    buffers: &Buffers<'_>,
    samples: &[&'a Sample],
) -> Vec<(String, f64, Vec<Sighting<'a>>)> {
    let (mut lines, mut keys) = (BTreeMap::<String, Vec<Sighting<'_>>>::new(), FxHashMap::default());
    for sighting in samples.iter().filter_map(|sample| sharing::sighting(evidence, buffers, sample)) {
        let key = keys.entry(sighting.access.address.line()).or_insert_with(|| sharing::key(evidence, &sighting));
        lines.entry(key.clone()).or_default().push(sighting);
    }
    lines
        .into_iter()
        .map(|(key, sightings)| (key, sightings.iter().map(|sighting| sighting.weight).sum(), sightings))
        .collect()
}

fn pool_site(evidence: &Evidence<'_>, samples: &[&Sample], blocks: &Sums<BlockId>) -> std::rc::Rc<crate::site::Site> {
    match blocks.top().and_then(|block| evidence.tally.catalog.blocks.get(&block)).filter(|_| samples.is_empty()) {
        Some(block) => evidence.sites.read(&[block.location]).into(),
        None => evidence.main_site(samples.iter().map(|sample| (sample.stack, sample.weight))),
    }
}

pub fn add_losses(evidence: &Evidence<'_>, losses: &mut Vec<Loss>) {
    let (tally, buffers, mut all) = (evidence.tally, Buffers::new(evidence), BTreeMap::new());
    let faults: Sums<_> = tally.samples.faults.iter().map(|((tid, _), count)| (tid, count)).collect();
    let remaps: f64 =
        tally.io.tallies.iter().filter(|(kind, _)| kind.class == Class::Map).map(|(_, io)| io.count as f64).sum();
    for Pool { tid, blocks, samples, lost, time } in &evidence.solo.pools {
        // Faults and shootdowns fall on all of a thread's blocks.
        let paging = (faults.get(tid) * FAULT_NS + remaps * SHOOTDOWN_NS) * ratio(*time, evidence.lifetime(*tid));
        let (mut lines, sampled) =
            (by_line(evidence, &buffers, samples), samples.iter().map(|sample| sample.weight).sum());
        let (heaviest, seen): (f64, f64) =
            (lines.iter().map(|line| line.1).fold(0.0, f64::max), lines.iter().map(|line| line.1).sum());
        lines.retain(|line| line.1 >= 0.3 * heaviest);
        // A line can have cost only the time that was spent at it. An atomic instruction pays for its miss on the
        // spot; an ordinary one may pay a good way further on.
        let reach = |sighting: &Sighting<'_>| {
            sighting.weight * if sighting.access.atomic && sighting.access.stalled { 1.3 } else { 4.0 }
        };
        let (stalled, kept) = (ratio(seen, sampled) * time, lines.iter().map(|line| line.1).sum());
        let at_most = ratio(lines.iter().flat_map(|line| &line.2).map(reach).sum(), sampled) * time;
        let is_sharing = stalled >= 0.1 * lost[0] && stalled > paging.min(lost[0]) / 2.0 && !lines.is_empty();
        // What is left beside lines that explain most of the loss is the error of that bound.
        let explained = if !is_sharing {
            0.0
        } else if lost[0] * ENOUGH_EXPLAINED > at_most {
            at_most / lost[0]
        } else {
            1.0
        };
        // A soloist's time includes the probes and the fetching of its lines. The more that it had lost, the larger
        // their part in what remains.
        let unmeasured = (time - lost[0]).max(0.0) * ratio(lost[0].max(0.0), *time).powi(2);
        for (key, weight, sightings) in lines.into_iter().filter(|_| is_sharing) {
            let slowdown = add(&mut all, Why::Line(key), *tid, lost, explained * ratio(weight, kept));
            slowdown.unmeasured += unmeasured * explained * ratio(weight, kept);
            slowdown.sightings.extend(sightings);
            slowdown.blocks.extend(blocks.iter());
        }
        if explained < 1.0 {
            let why = if paging >= 0.25 * lost[0].max(0.05 * time) {
                Why::Paging
            } else if interval(&mut lost[1..].to_vec()).0 * (1.0 - explained) > 0.15 * time {
                // Threads that plainly slow each other do so for one reason, whichever functions they are in.
                Why::Other(None)
            } else {
                Why::Other(pool_site(evidence, samples, blocks).place.function.clone())
            };
            let slowdown = add(&mut all, why, *tid, lost, 1.0 - explained);
            slowdown.samples.extend(samples);
            slowdown.blocks.extend(blocks.iter());
        }
    }
    add_unscored(evidence, &buffers, &mut all);
    for (why, slowdown) in all.into_iter().filter(|(_, slowdown)| slowdown.lost[0] > 0.0) {
        let site = if slowdown.sightings.is_empty() {
            pool_site(evidence, &slowdown.samples, &slowdown.blocks)
        } else {
            sharing::site(evidence, &slowdown.sightings)
        };
        if let Some((owner, is_certain)) = owner(evidence, losses, &why, &slowdown, &site) {
            let extra: Sums<_> = slowdown
                .by_thread
                .iter()
                .map(|(tid, lost)| (tid, (lost - losses[owner].unseen.get(&tid)).max(0.0)))
                .collect();
            losses[owner].unseen.extend(
                extra
                    .iter()
                    .map(|(tid, extra)| (tid, extra - slowdown.by_thread.get(&tid).max(0.0)))
                    .filter(|(_, used)| *used < 0.0),
            );
            // Being near a lock does not make a slowdown much larger than the lock's own cost its fault.
            let part = if is_certain { 1.0 } else { ratio(losses[owner].waited / 2.0, extra.total()).min(1.0) };
            let extra: Sums<_> = extra.iter().map(|(tid, time)| (tid, time * part)).collect();
            losses[owner].waited -= if is_certain { 0.0 } else { 2.0 * extra.total() };
            losses[owner].absorb(&extra, slowdown.spread());
            losses[owner].cpu_time += extra.total();
            continue;
        }
        let (by_thread, spread) = (slowdown.by_thread.clone(), slowdown.spread());
        let mut loss = match why {
            // All of a FILE goes with its lock, whichever of its fields the samples happen to show.
            Why::Line(_) if lock::is_in_stdio(&site) => Loss {
                cause: Cause::Lock,
                resource: Some(lock::STDIO_LOCK.into()),
                advice: lock::STDIO_ADVICE.into(),
                ..sharing::loss(evidence, &slowdown.sightings, by_thread, spread)
            },
            Why::Line(_) if lock::is_lock_code(&site) && sharing::is_true(&slowdown.sightings) => {
                let advice = "take it less often, or give each thread its own: even without waiting, each use moves its cache line";
                Loss {
                    cause: Cause::Lock,
                    advice: advice.into(),
                    ..sharing::loss(evidence, &slowdown.sightings, by_thread, spread)
                }
            }
            Why::Line(_) if lock::locking_function(&site).is_some() && sharing::is_atomic(&slowdown.sightings) => {
                Loss {
                    cause: Cause::Lock,
                    resource: lock::locking_function(&site).map(lock::name_inside),
                    advice: lock::OWN_STATE.into(),
                    ..sharing::loss(evidence, &slowdown.sightings, by_thread, spread)
                }
            }
            Why::Line(_) => sharing::loss(evidence, &slowdown.sightings, by_thread, spread),
            Why::Paging => io::paging(evidence, site, by_thread, spread),
            Why::Other(_) => {
                hardware(evidence, Loss::new(Cause::Unknown, site, by_thread, spread, ""), &slowdown.samples)
            }
        };
        (loss.cpu_time, loss.sci) = (slowdown.lost[0], strip_sci(evidence, |block| slowdown.blocks.get(&block) > 0.0));
        if slowdown.blocks.len() == 0 {
            loss.detail("judged by", "samples alone: the time spent stalled on that line");
        }
        loss.clues.stacks.extend(slowdown.samples.iter().map(|sample| (sample.stack, sample.weight)));
        loss.clues.blocks = slowdown.blocks;
        losses.push(loss);
    }
}

/// Where no solo window measured the code, threads that all stall on one line are evidence enough. An ordinary load
/// or store takes a share of the samples even when it is quick, so it must take most of them.
fn add_unscored<'a>(evidence: &Evidence<'a>, buffers: &Buffers<'_>, all: &mut BTreeMap<Why, Slowdown<'a>>) {
    let sampled: Sums<_> = evidence.solo.unscored.iter().map(|sample| (sample.tid, sample.weight)).collect();
    for (key, _, mut sightings) in by_line(evidence, buffers, &evidence.solo.unscored) {
        sightings.retain(|sighting| {
            sighting.access.stalled
                && evidence.lines.rivals(sighting.sample, sighting.access).any(|rival| rival.stalls >= 3)
        });
        let stalled: Sums<_> = sightings.iter().map(|sighting| (sighting.sample.tid, sighting.weight)).collect();
        let is_atomic = sharing::is_atomic(&sightings);
        if sightings.len() < 20
            || (!is_atomic && stalled.total() < 0.6 * stalled.iter().map(|(tid, _)| sampled.get(&tid)).sum::<f64>())
        {
            continue;
        }
        // What the access would cost undisturbed is unknown, which widens the interval downwards.
        let (low, high) = sampling_spread(sightings.len() as f64);
        for (tid, time) in stalled.iter() {
            let lost = std::array::from_fn(|replicate| {
                time * if replicate == 0 {
                    0.75
                } else if replicate % 2 == 0 {
                    low * 0.5
                } else {
                    high
                }
            });
            add(all, Why::Line(key.clone()), tid, &lost, 1.0);
        }
        all.entry(Why::Line(key)).and_modify(|slowdown| slowdown.sightings.extend(sightings));
    }
}

/// The loss that this slowdown is a symptom of, and whether that is certain.
fn owner(
    evidence: &Evidence<'_>,
    losses: &[Loss],
    why: &Why,
    slowdown: &Slowdown<'_>,
    site: &crate::site::Site,
) -> Option<(usize, bool)> {
    if *why == Why::Paging {
        return losses.iter().position(|loss| loss.cause == Cause::Paging).map(|index| (index, true));
    }
    let (pid, address) = sharing::hottest(&slowdown.sightings);
    let is_false = !slowdown.sightings.is_empty() && !sharing::is_true(&slowdown.sightings);
    let fits = |loss: &Loss| {
        let is_its_word = loss.addresses.iter().any(|lock| {
            lock.0 == pid && (lock.1..lock.1.saturating_add(if is_false { 0 } else { 40 })).contains(&address)
        });
        let largest_share = |of: &Sums<Tid>| {
            of.iter().map(|(tid, _)| ratio(loss.by_thread.get(&tid), evidence.lifetime(tid))).fold(0.0, f64::max)
        };
        let share = largest_share(&slowdown.by_thread);
        let is_beside = loss.functions.iter().any(|function| site.is_within(function))
            || site.place.function.as_ref().is_some_and(|function| loss.site.is_within(function));
        let is_near = !loss.addresses.is_empty() && share >= if is_false { 0.2 } else { 0.03 } && is_beside;
        // A lock that takes much of a thread's time accounts for what goes with it.
        (is_its_word || is_near).then_some(is_its_word || largest_share(&loss.by_thread) >= 0.25)
    };
    let candidates = losses.iter().enumerate().filter_map(|(index, loss)| Some((index, fits(loss)?)));
    candidates
        .max_by(|a, b| a.1.cmp(&b.1).then(losses[a.0].by_thread.total().total_cmp(&losses[b.0].by_thread.total())))
}

/// Says what a slowdown with no shared line points to.
fn hardware(evidence: &Evidence<'_>, mut loss: Loss, samples: &[&Sample]) -> Loss {
    let tally = evidence.tally;
    let processor =
        |sample: &Sample| tally.catalog.machine.processors.iter().find(|processor| Some(processor.cpu) == sample.cpu);
    let share = |test: &dyn Fn(&Sample) -> bool| {
        ratio(samples.iter().filter(|sample| test(sample)).count() as f64, samples.len() as f64)
    };
    let remote = |sample: &Sample| {
        let (access, own) = (sample.accesses.iter().find(|access| access.stalled)?, processor(sample)?.node);
        Some((
            sample.pid,
            access.address.0,
            evidence.sites.datum(sample.pid, access.address.0)?.node.filter(|node| *node != own)?,
            own,
        ))
    };
    let has_sibling = |sample: &Sample| {
        tally.samples.beside(sample).any(|other| {
            other.cpu != sample.cpu && processor(other).zip(processor(sample)).is_some_and(|(a, b)| a.core == b.core)
        })
    };
    let is_rare =
        |sample: &Sample, address| evidence.lines.uses(sample.pid, address).iter().all(|known| known.sightings <= 1);
    let roams = |sample: &Sample| {
        sample.is_roaming || sample.accesses.iter().any(|access| access.stalled && is_rare(sample, access.address.0))
    };
    loss.culprits = evidence.culprits(
        samples
            .iter()
            .take(2000)
            .flat_map(|sample| tally.samples.beside(sample))
            .map(|other| ((other.tid, other.stack), other.weight)),
    );
    let (cause, resource, advice) = if let Some((pid, address, node, _)) =
        samples.iter().find_map(|sample| remote(sample)).filter(|_| share(&|sample| remote(sample).is_some()) > 0.3)
    {
        let nodes: Sums<_> = samples.iter().filter_map(|sample| Some((processor(sample)?.node, 1.0))).collect();
        let nodes: Vec<_> = nodes.ranked().iter().map(|(node, _)| node.to_string()).collect();
        let object = evidence
            .sites
            .home(pid, address)
            .map_or_else(|| evidence.sites.describe(pid, address), |home| format!("memory {home}"));
        let resource = format!("{object}, on node {node}, used from node {}", nodes.join(", "));
        (Cause::Numa, Some(resource), NUMA_ADVICE)
    } else if share(&has_sibling) > 0.5 {
        (
            Cause::SharedHardware,
            Some("a core, shared with a sibling hyperthread".into()),
            "run one thread per physical core, or accept that siblings add less than a core",
        )
    } else if share(&roams) > 0.3 {
        loss.detail(
            "evidence",
            format!(
                "{:.0}% of its samples wait for lines that it rarely returns to; no line is shared",
                100.0 * share(&roams)
            ),
        );
        (Cause::SharedHardware, Some(SHARED_CACHE.into()), SHARED_CACHE_ADVICE)
    } else if samples.is_empty() {
        (Cause::Unknown, None, "allow perf_event_open, so that samples can show which memory it stalls on")
    } else {
        loss.detail("evidence", "slower beside other threads, but no shared line, fault or wait was seen");
        (
            Cause::Unknown,
            None,
            "run two copies as separate processes: if they slow each other too, the hardware is shared",
        )
    };
    Loss { cause, resource, advice: advice.into(), ..loss }
}

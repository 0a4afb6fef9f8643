//! Calls that take longer while another thread uses the same disk, network or address space.

use std::rc::Rc;

use contend_trace::{Blockage, Class, Tid};
use rustc_hash::FxHashMap;

use super::{Evidence, Gain, Loss};
use crate::illustration::Clues;
use crate::site::Site;
use crate::statistics::{REPLICATES, Series, Sums, interval, ratio, resampled_factor};
use crate::tally::io::{Kind, Lengths, Medium, Tally};
use crate::{Cause, duration};

const LEAST_CALLS: u64 = 4;
/// Any call that sleeps comes back a little later on a busier machine. A disk's loss below this share is scored, but
/// most of it may be that.
const LEAST_SHARE: f64 = 0.2;
const MINOR_SPREAD: f64 = 0.1;

fn mean(lengths: &[Lengths]) -> f64 {
    ratio(lengths.iter().map(|part| part.sum).sum(), lengths.iter().map(|part| part.count as f64).sum())
}

struct Comparison<'a> {
    kind: Kind,
    io: &'a Tally,
    alone: f64,
    baseline: Vec<Lengths>,
    /// The share of the calls' time that is lost, and its interval as factors.
    share: f64,
    spread: (f64, f64),
}

/// `twins` are the same call's on other files, whose time alone may stand in for this one's.
fn compare<'a>(kind: Kind, io: &'a Tally, twins: impl Iterator<Item = &'a Tally>) -> Option<Comparison<'a>> {
    // A full socket drains while its sender pauses, so only a solo window shows what another socket's traffic costs.
    let needs_window =
        io.medium == Some(Medium::Network) && io.behind.top().is_some_and(|(_, other)| other.file != kind.file);
    let mut baseline = if io.in_solo_window.count >= 4 * LEAST_CALLS || needs_window {
        vec![io.in_solo_window.clone()]
    } else {
        vec![io.in_solo_window.clone(), io.undisturbed()]
    };
    let is_scant = |baseline: &[Lengths]| baseline.iter().map(|part| part.count).sum::<u64>() < LEAST_CALLS;
    if is_scant(&baseline) && io.medium == Some(Medium::Disk) {
        baseline.extend(twins.flat_map(|twin| [twin.in_solo_window.clone(), twin.undisturbed()]));
    }
    let others = [io.beside.clone(), io.alone.clone()];
    if is_scant(&baseline) || io.beside.count < LEAST_CALLS {
        return None;
    }
    let alone = mean(&baseline);
    // A call that began alone may have met another later, but cannot have lost more than those that began behind one.
    let others = if mean(&others) > mean(&others[..1]) { &others[..1] } else { &others[..] };
    let share = 1.0 - ratio(alone, mean(others));
    let mut random = fastrand::Rng::with_seed(3);
    let mut resample = |parts: &[Lengths]| {
        // The kept lengths give the spread; the exact sums give the centre.
        let sum = parts.iter().map(|part| part.sum * resampled_factor(&part.kept, &mut random)).sum();
        ratio(sum, parts.iter().map(|part| part.count as f64).sum())
    };
    let (low, high) =
        interval(&mut (0..REPLICATES).map(|_| 1.0 - ratio(resample(&baseline), resample(others))).collect::<Vec<_>>());
    let low = if share > LEAST_SHARE { low } else { share * MINOR_SPREAD };
    (share > if io.medium == Some(Medium::Disk) { 0.0 } else { LEAST_SHARE }).then(|| Comparison {
        kind,
        io,
        alone,
        baseline,
        share,
        spread: ((low / share).clamp(0.0, 1.0), (high / share).max(1.0)),
    })
}

fn call(evidence: &Evidence<'_>, kind: &Kind) -> String {
    let callee = evidence.tally.catalog.stack(kind.stack).first().and_then(|callee| evidence.sites.function(*callee));
    let (callee, file) = (callee.unwrap_or_else(|| "a call".into()), evidence.tally.catalog.file(kind.file));
    file.map_or(callee.clone(), |file| format!("{callee} on {}", file.name))
}

pub fn losses(evidence: &Evidence<'_>) -> Vec<Loss> {
    let mut kinds: Vec<_> =
        evidence.tally.io.tallies.iter().filter(|(_, io)| io.by_thread.total() >= 0.001 * evidence.wall).collect();
    kinds.sort_by(|a, b| b.1.by_thread.total().total_cmp(&a.1.by_thread.total()).then(a.0.cmp(b.0)));
    kinds.truncate(256);
    let place = |kind: &Kind| evidence.tally.catalog.file(kind.file).map(|file| file.kind);
    let twins = |own: Kind| {
        let is_twin = move |kind: &Kind| own.is_like(kind) && kind.file != own.file && place(kind) == place(&own);
        kinds.iter().filter(move |(kind, _)| is_twin(kind)).map(|(_, io)| *io)
    };
    let contention = |medium| {
        let compared: Vec<_> = kinds
            .iter()
            .filter(|(_, io)| io.medium == Some(medium))
            .filter_map(|(kind, io)| compare(**kind, io, twins(**kind)))
            .collect();
        contention(evidence, medium, compared)
    };
    [Medium::Disk, Medium::Network, Medium::AddressSpace]
        .into_iter()
        .filter_map(contention)
        .chain(busy_peers(evidence))
        .collect()
}

fn contention(evidence: &Evidence<'_>, medium: Medium, mut compared: Vec<Comparison<'_>>) -> Option<Loss> {
    let lost = |comparison: &Comparison<'_>| comparison.share * comparison.io.by_thread.total();
    compared.sort_by(|a, b| (lost(b) * b.spread.0).total_cmp(&(lost(a) * a.spread.0)));
    let by_thread = |comparison: &Comparison<'_>| {
        comparison.io.by_thread.iter().map(|(tid, time)| (tid, time * comparison.share)).collect::<Sums<_>>()
    };
    // A call that never sleeps is served from the page cache. It queues behind no other file's, and such a read holds none up.
    let slept = |tid: Tid| evidence.tally.schedule.threads.get(&tid).map_or(0.0, |thread| thread.times.blocked);
    let is_cached_read = |(tid, kind): (Tid, Kind)| {
        let time = evidence.tally.io.tallies.get(&kind).map_or(0.0, |io| io.by_thread.get(&tid));
        kind.class == Class::Read && tid != Tid(0) && slept(tid) < 0.1 * time
    };
    compared.retain(|comparison| {
        let (io, rival) = (comparison.io, comparison.io.behind.top());
        let has_slept = io.by_thread.iter().map(|(tid, _)| slept(tid)).sum::<f64>() > 0.5 * lost(comparison);
        medium != Medium::Disk
            || rival.is_some_and(|(_, other)| other.file == comparison.kind.file)
            || !evidence.tally.schedule.has_switches
            || (has_slept && !rival.is_some_and(is_cached_read))
    });
    let (main, rest) = compared.split_first()?;
    let (site, (_, other)) = (evidence.sites.of(main.kind.stack), main.io.behind.top()?);
    let is_same_file = other.file == main.kind.file;
    let waits = |cause, advice| Loss::new(cause, site.clone(), by_thread(main), main.spread, advice);
    let mut loss = match medium {
        Medium::AddressSpace => paging(evidence, site.clone(), by_thread(main), main.spread),
        Medium::Disk if is_same_file => {
            waits(Cause::Disk, "give each thread its own file, or use fewer and larger calls")
        }
        Medium::Disk => {
            waits(Cause::Disk, "throttle, cache or move the other I/O, or put the files on separate devices")
        }
        Medium::Network if is_same_file => {
            waits(Cause::Network, "give each thread its own socket, or send larger batches")
        }
        Medium::Network => waits(Cause::Network, "pace the competing traffic, or send fewer and larger messages"),
    };
    rest.iter()
        .filter(|comparison| comparison.spread.0 > 0.0 && comparison.share > LEAST_SHARE)
        .for_each(|comparison| loss.absorb(&by_thread(comparison), comparison.spread));
    if medium != Medium::AddressSpace {
        loss.resource = Some(call(evidence, &main.kind));
        loss.culprits = evidence.culprits(main.io.behind.iter().map(|((tid, kind), time)| ((tid, kind.stack), time)));
    }
    if medium == Medium::Disk {
        let is_bulk = |io: &&Tally| io.by_thread.total() > 4.0 * main.alone * io.count as f64;
        let rivals = main
            .io
            .behind
            .iter()
            .filter(|((tid, kind), _)| kind.stack != main.kind.stack && main.io.by_thread.get(tid) == 0.0);
        loss.relief = rivals
            .filter_map(|((tid, kind), _)| {
                Some((tid, evidence.tally.io.tallies.get(&kind).filter(is_bulk)?.by_thread.get(&tid)))
            })
            .collect();
    }
    let counted = [main].into_iter().chain(rest.iter().filter(|comparison| comparison.spread.0 > 0.0));
    for comparison in counted {
        loss.clues.stacks.add(comparison.kind.stack, lost(comparison));
        loss.clues.series.merge(&comparison.io.series);
    }
    let alone = main.baseline.iter().flat_map(|part| &part.kept).copied().collect();
    loss.clues.calls = Some([alone, main.io.beside.kept.clone()]);
    let (alone, beside) = (duration(main.alone), duration(mean(std::slice::from_ref(&main.io.beside))));
    loss.detail("each call", format!("{alone} alone, {beside} behind {}", call(evidence, &other)));
    loss.sci = Some(
        ratio(main.io.by_thread.total() - main.io.least * main.io.count as f64, loss.thread_time(evidence))
            .clamp(0.0, 1.0),
    );
    // The kernel may spin or sleep for it, so it may or may not have kept a CPU busy.
    loss.cpu_time = loss.by_thread.total();
    Some(loss)
}

pub fn paging(evidence: &Evidence<'_>, site: Rc<Site>, by_thread: Sums<Tid>, spread: (f64, f64)) -> Loss {
    let tally = evidence.tally;
    let mut loss = Loss::new(
        Cause::Paging,
        site,
        by_thread,
        spread,
        "reuse memory instead of mapping, protecting or releasing it each time; for malloc, raise M_MMAP_THRESHOLD and M_TRIM_THRESHOLD",
    );
    let remaps = || tally.io.tallies.iter().filter(|(kind, _)| kind.class == Class::Map);
    let mut mappers: Sums<_> =
        remaps().flat_map(|(kind, io)| io.by_thread.iter().map(|(tid, time)| ((tid, kind.stack), time))).collect();
    for (tid, thread) in &tally.schedule.threads {
        mappers.extend(
            thread
                .looks
                .iter()
                .filter(|look| look.blockage == Blockage::Map)
                .map(|look| ((*tid, look.stack), look.time)),
        );
    }
    let per_second = |count: f64| ratio(count * 1e9, evidence.wall);
    let is_mapping = mappers.total() > 0.01 * evidence.wall;
    loss.culprits = evidence.culprits(if is_mapping { mappers.iter() } else { tally.samples.faults.iter() });
    loss.resource = Some(if is_mapping { "the address-space lock and TLB shootdowns" } else { "page faults" }.into());
    loss.relief = remaps().flat_map(|(_, io)| io.by_thread.iter()).collect();
    let calls = remaps().map(|(_, io)| io.count as f64).sum();
    loss.detail(
        "per second",
        format!(
            "about {:.0} page faults, and at least {:.0} calls that change mappings",
            per_second(tally.samples.faults.total()),
            per_second(calls)
        ),
    );
    loss
}

/// Replies that come late because the thread that should send them, in this same program, is doing something else.
/// A slow peer outside the program is no interference.
fn busy_peers(evidence: &Evidence<'_>) -> Option<Loss> {
    let tally = evidence.tally;
    let name = |kind: &Kind| Some(tally.catalog.file(kind.file)?.name.as_str());
    let (mut writers, mut readers) =
        (FxHashMap::<&str, Sums<(Tid, contend_trace::StackId)>>::default(), FxHashMap::<&str, Sums<Tid>>::default());
    for (name, kind, io) in tally.io.tallies.iter().filter_map(|(kind, io)| Some((name(kind)?, kind, io))) {
        match kind.class {
            Class::Write => writers
                .entry(name)
                .or_default()
                .extend(io.by_thread.iter().map(|(tid, time)| ((tid, kind.stack), time))),
            _ => readers.entry(name).or_default().extend(io.by_thread.iter()),
        }
    }
    let with_peer = tally.io.tallies.iter().filter(|(_, io)| io.late_replies.total() > 0.0).filter_map(|(kind, io)| {
        let (own, theirs) = name(kind)?.strip_prefix("socket ")?.split_once(" -> ")?;
        Some((kind, io, readers.get(format!("socket {theirs} -> {own}").as_str())?.top()?))
    });
    let mut late: Vec<_> = with_peer.collect();
    late.sort_by(|a, b| b.1.late_replies.total().total_cmp(&a.1.late_replies.total()).then(a.0.cmp(b.0)));
    let &(kind, _, peer) = late.first()?;
    let by_thread: Sums<_> = late.iter().flat_map(|(_, io, _)| io.late_replies.iter()).collect();
    let mut series = Series::default();
    late.iter().for_each(|(_, io, _)| series.merge(&io.series));
    let rivals: Sums<_> = writers
        .get(name(kind)?)
        .into_iter()
        .flat_map(Sums::iter)
        .filter(|((tid, _), _)| by_thread.get(tid) == 0.0)
        .collect();
    let is_behind_traffic = rivals.total() > 0.1 * by_thread.total();
    // A peer that waits for a CPU is not busy with other work.
    let stopped = if is_behind_traffic { 0.0 } else { tally.schedule.threads.get(&peer)?.times.runnable };
    let kept = 1.0 - ratio(stopped, by_thread.total()).min(1.0);
    let by_thread = by_thread.iter().map(|(tid, time)| (tid, time * kept)).collect();
    let advice = if is_behind_traffic {
        "give the small requests a connection of their own"
    } else {
        "let the peer answer before its other work, or move that work to another thread"
    };
    let mut loss =
        Loss::new(Cause::Network, evidence.sites.of(kind.stack), by_thread, series.spread(tally.wall), advice);
    loss.clues = Clues::new(late.iter().map(|(kind, io, _)| (kind.stack, io.late_replies.total())).collect(), series);
    loss.resource = Some(call(evidence, kind));
    loss.culprits = if is_behind_traffic {
        evidence.culprits(rivals.iter())
    } else {
        evidence.culprits(evidence.work_of(peer).map(|(stack, time)| ((peer, stack), time)))
    };
    loss.peer = Some(peer);
    loss.detail("answered by", evidence.thread_label(peer).unwrap_or_default());
    // The peer's work can be moved, but still has to be done.
    let peer = tally.schedule.threads.get(&peer)?;
    let peer_waits =
        readers.values().map(|by_thread| late.first().map_or(0.0, |(.., peer)| by_thread.get(peer))).sum::<f64>();
    let busy = if is_behind_traffic {
        peer.times.running
    } else {
        (peer.lifetime() - peer_waits).min(peer.times.running + peer.times.runnable + peer.short_blocks)
    };
    loss.gain = Gain::Known(loss.by_thread.iter().map(|(_, lost)| lost).fold(0.0, f64::max).min(evidence.wall - busy));
    Some(loss)
}

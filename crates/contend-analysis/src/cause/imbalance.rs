//! Threads that finish their share early, and wait at a barrier for one that has more.
//!
//! Sharing the work evenly would end each round at the mean of the threads' times instead of at their greatest.

use std::collections::BTreeMap;

use contend_trace::{Class, StackId, Tid};

use super::purpose::is_spinning_barrier;
use super::{Evidence, Gain, Loss, Purpose};
use crate::Cause;
use crate::illustration::Clues;
use crate::statistics::{Series, Sums, ratio, sampling_spread};
use crate::tally::waits::Tally;

pub const ADVICE: &str = "share the work more evenly: deal it out in smaller pieces, or let idle threads take more";

#[derive(Default)]
struct Meeting {
    address: (contend_trace::Pid, u64),
    sites: Sums<StackId>,
    early: Sums<Tid>,
    /// The others' waiting, by the thread that came last.
    stragglers: Sums<Tid>,
    meanwhile: Sums<(Tid, StackId)>,
    series: Series,
    samples: f64,
    /// Made of a semaphore, a condition or a futex that names no barrier.
    is_improvised: bool,
}

/// Whether these are waits, round after round, for a thread that hardly waits itself, and is still at the waiters' own job.
fn is_for_an_equal(evidence: &Evidence<'_>, waits: &Tally) -> bool {
    const LEAST_ROUNDS: u64 = 8;
    let Some((ender, thread)) =
        waits.enders.top().and_then(|tid| Some((tid, evidence.tally.schedule.threads.get(&tid)?)))
    else {
        return false;
    };
    let waiters = waits.by_thread.iter().map(|(tid, _)| tid);
    let meanwhile = waits.meanwhile.iter().map(|((_, stack), count)| (stack, count));
    waits.count >= LEAST_ROUNDS
        && waits.by_thread.get(&ender) < 0.1 * waits.by_thread.total()
        && thread.lifetime() - thread.times.running < ratio(waits.by_thread.total(), waits.by_thread.len() as f64) / 3.0
        && evidence.is_their_job(waiters, &evidence.code_in(meanwhile))
}

pub fn losses(evidence: &Evidence<'_>, explained: &Sums<Tid>) -> Vec<Loss> {
    let mut losses = barriers(evidence, explained);
    losses.extend(super::teams::losses(evidence, explained));
    losses
}

/// How far a thread has been put behind its team by waiting for a CPU, and by having more than its part of other losses.
pub fn delays(evidence: &Evidence<'_>, explained: &Sums<Tid>, team: &Sums<Tid>) -> Sums<Tid> {
    let total: f64 = team.iter().map(|(tid, _)| explained.get(&tid)).sum();
    let delay = |tid: Tid| {
        let (own, thread) = (explained.get(&tid), evidence.tally.schedule.threads.get(&tid));
        (own - ratio(total - own, team.len() as f64 - 1.0)).max(0.0)
            + thread.map_or(0.0, |thread| thread.times.runnable + thread.held.as_f64() / 2.0)
    };
    team.iter().map(|(tid, _)| (tid, delay(tid))).collect()
}

fn barriers(evidence: &Evidence<'_>, explained: &Sums<Tid>) -> Vec<Loss> {
    let mut meetings = BTreeMap::<_, Meeting>::new();
    let serving =
        |purpose| evidence.waits().filter(move |(.., own)| *own == purpose).map(|(key, waits, _)| (key, waits));
    let mut long: Vec<_> = serving(Purpose::Work)
        .filter(|(key, waits)| key.class != Class::Join && waits.by_thread.total() > 0.05 * evidence.wall)
        .collect();
    long.sort_by(|a, b| b.1.by_thread.total().total_cmp(&a.1.by_thread.total()));
    let rounds = long
        .into_iter()
        .take(16)
        .filter(|(key, waits)| !evidence.sites.of(key.stack).is_in_openmp() && is_for_an_equal(evidence, waits));
    for ((key, waits), is_barrier) in
        serving(Purpose::Barrier).map(|waits| (waits, true)).chain(rounds.map(|waits| (waits, false)))
    {
        let meeting = meetings.entry((key.pid, key.object)).or_default();
        meeting.is_improvised = !is_barrier;
        // Of a wait on a condition, the time that it takes to wake is no imbalance.
        let kept = 1.0 - ratio(60_000.0 * waits.count as f64, waits.by_thread.total()).min(1.0);
        let early: Sums<_> = if key.class == Class::Barrier {
            waits.early.clone()
        } else {
            waits.by_thread.iter().map(|(tid, time)| (tid, time * kept)).collect()
        };
        meeting.address = (key.pid, key.object);
        meeting.sites.add(key.stack, early.total());
        meeting.early.extend(early.iter().chain(waits.by_thread.iter().map(|(tid, _)| (tid, 0.0))));
        meeting.stragglers.extend(waits.ended_by.iter().map(|((tid, _), time)| (tid, time)));
        meeting.meanwhile.extend(waits.meanwhile.iter());
        meeting.series.merge(&waits.series);
    }
    for sample in &evidence.tally.samples.kept {
        let site = evidence.sites.of(sample.stack);
        let Some(spin) = sample.spin.filter(|spin| {
            is_spinning_barrier(&site, *spin) && !site.is_in_openmp() && !site.calls_any(&["lock_contended"])
        }) else {
            continue;
        };
        let address = (sample.pid, spin.word.map_or(0, |word| word.0));
        let meeting = meetings.entry(address).or_default();
        (meeting.address, meeting.samples) = (address, meeting.samples + 1.0);
        meeting.sites.add(sample.stack, sample.weight);
        meeting.early.add(sample.tid, sample.weight);
        for other in evidence.tally.samples.beside(sample).filter(|other| other.spin.is_none()) {
            meeting.stragglers.add(other.tid, sample.weight);
            meeting.meanwhile.add((other.tid, other.stack), 1.0);
        }
    }
    let describe = |mut meeting: Meeting| {
        meeting.early.extend(
            meeting.stragglers.iter().filter(|(tid, _)| tid.0 != 0).map(|(tid, _)| (tid, 0.0)).collect::<Vec<_>>(),
        );
        let threads = concurrent(evidence, &meeting.early).max(2.0);
        let (total, blamed) = (meeting.early.total(), meeting.stragglers.total());
        let delays = delays(evidence, explained, &meeting.early);
        let delayed: f64 = meeting.stragglers.iter().map(|(tid, time)| ratio(time, blamed) * delays.get(&tid)).sum();
        // Waiting for a thread that is asleep is waiting for work.
        let asleep = |tid: Tid| {
            evidence
                .tally
                .schedule
                .threads
                .get(&tid)
                .map_or(0.0, |thread| (thread.times.blocked - thread.hooked.as_f64()).max(0.0))
        };
        let dozing: f64 = meeting.stragglers.iter().map(|(tid, time)| ratio(time, blamed) * asleep(tid)).sum();
        let kept = ratio(total - (delayed + dozing) * (threads - 1.0), total).max(0.0);
        let spread = if meeting.samples > 0.0 {
            sampling_spread(meeting.samples)
        } else {
            meeting.series.spread(evidence.tally.wall)
        };
        let by_thread = meeting.early.iter().map(|(tid, time)| (tid, time * kept)).collect();
        let mut loss = Loss::new(Cause::Imbalance, evidence.main_site(meeting.sites.iter()), by_thread, spread, ADVICE);
        if meeting.is_improvised {
            loss.blocked_unseen = loss.by_thread.clone();
        }
        let kind = if meeting.is_improvised { "the wait on" } else { "barrier" };
        loss.resource = Some(format!("{kind} {}", evidence.sites.describe(meeting.address.0, meeting.address.1)));
        let meanwhile = meeting.meanwhile.iter().map(|((_, stack), count)| (stack, count)).collect();
        loss.clues = Clues { meanwhile, ..Clues::new(meeting.sites.clone(), meeting.series.clone()) };
        loss.culprits = stragglers(evidence, &meeting.meanwhile, &meeting.stragglers);
        let spare = if meeting.samples > 0.0 {
            f64::MAX
        } else {
            evidence.spare_cpu_time / evidence.tally.catalog.cpus() as f64
        };
        loss.gain = Gain::Known((total * kept / threads).min(spare));
        loss.sci = (meeting.samples == 0.0).then(|| ratio(total, loss.thread_time(evidence)).min(1.0));
        loss
    };
    meetings.into_values().map(describe).collect()
}

/// How many of the threads were alive at a time.
fn concurrent(evidence: &Evidence<'_>, threads: &Sums<Tid>) -> f64 {
    let lives = || threads.iter().filter_map(|(tid, _)| Some(evidence.tally.schedule.threads.get(&tid)?.life.clone()));
    let span = lives().map(|life| life.end).max().unwrap_or_default()
        - lives().map(|life| life.start).min().unwrap_or_default();
    ratio(lives().map(|life| (life.end - life.start).as_f64()).sum(), span.as_f64()).round()
}

/// What the stragglers ran while the others waited; failing that, what they ran at all.
pub fn stragglers(
    evidence: &Evidence<'_>,
    meanwhile: &Sums<(Tid, StackId)>,
    stragglers: &Sums<Tid>,
) -> Vec<crate::Culprit> {
    if meanwhile.total() >= 5.0 {
        return evidence.culprits(meanwhile.iter());
    }
    evidence.culprits(
        stragglers
            .iter()
            .flat_map(|(tid, blame)| evidence.work_of(tid).map(move |(stack, time)| ((tid, stack), time * blame))),
    )
}

//! Threads that finish their share early, and wait at a barrier or a join for one that has more.
//!
//! Sharing the work evenly would end each round at the mean of the threads' times instead of at their greatest.

use std::collections::BTreeMap;

use contend_trace::{Class, Nanos, StackId, Tid};

use super::purpose::is_named_barrier;
use super::{Evidence, Gain, Loss, Purpose};
use crate::statistics::{Series, Sums, ratio, sampling_spread};
use crate::tally::waits::Join;
use crate::{Cause, duration};

pub const ADVICE: &str = "share the work more evenly: deal it out in smaller pieces, or let idle threads take more";
/// Two CPUs never run at quite the same speed. In a single round, a difference up to this share may be theirs.
const SPEED_NOISE: f64 = 0.1;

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
}

pub fn losses(evidence: &Evidence<'_>, explained: &Sums<Tid>) -> Vec<Loss> {
    let mut losses = barriers(evidence, explained);
    losses.extend(joins(evidence, explained));
    losses
}

/// The time by which other losses, and waiting for a CPU, have delayed a thread.
pub fn delay(evidence: &Evidence<'_>, explained: &Sums<Tid>, tid: Tid) -> f64 {
    explained.get(&tid)
        + evidence
            .tally
            .schedule
            .threads
            .get(&tid)
            .map_or(0.0, |thread| thread.times.runnable + thread.held.as_f64() / 2.0)
}

fn barriers(evidence: &Evidence<'_>, explained: &Sums<Tid>) -> Vec<Loss> {
    let mut meetings = BTreeMap::<_, Meeting>::new();
    for ((key, waits), _) in
        evidence.tally.waits.tallies.iter().zip(&evidence.purposes).filter(|(_, purpose)| **purpose == Purpose::Barrier)
    {
        let meeting = meetings.entry((key.pid, key.object)).or_default();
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
        let Some(spin) = sample
            .spin
            .filter(|_| is_named_barrier(&site) && !site.is_in_openmp() && !site.calls_any(&["lock_contended"]))
        else {
            continue;
        };
        let address = (sample.pid, spin.word.map_or(0, |word| word.0));
        let meeting = meetings.entry(address).or_default();
        (meeting.address, meeting.samples) = (address, meeting.samples + 1.0);
        meeting.sites.add(sample.stack, sample.weight);
        meeting.early.add(sample.tid, sample.weight);
        for other in evidence
            .tally
            .samples
            .around(sample.time)
            .iter()
            .filter(|other| other.tid != sample.tid && other.spin.is_none())
        {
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
        let delayed: f64 =
            meeting.stragglers.iter().map(|(tid, time)| ratio(time, blamed) * delay(evidence, explained, tid)).sum();
        let kept = ratio(total - delayed * (threads - 1.0), total).max(0.0);
        let spread = if meeting.samples > 0.0 {
            sampling_spread(meeting.samples)
        } else {
            meeting.series.spread(evidence.tally.wall)
        };
        let by_thread = meeting.early.iter().map(|(tid, time)| (tid, time * kept)).collect();
        let mut loss = Loss::new(Cause::Imbalance, evidence.main_site(meeting.sites.iter()), by_thread, spread, ADVICE);
        loss.resource = Some(format!("barrier {}", evidence.describe(meeting.address.0, meeting.address.1)));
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

/// A team is the threads that one thread joins in a row, and that thread too if it worked beside them.
fn joins(evidence: &Evidence<'_>, explained: &Sums<Tid>) -> Vec<Loss> {
    #[derive(Default)]
    struct Teams {
        meeting: Meeting,
        gain: f64,
        rounds: f64,
        longest: f64,
    }
    let tally = evidence.tally;
    let mut joins: Vec<_> =
        tally.waits.joins.iter().filter_map(|join| Some((join, tally.schedule.threads.get(&join.joined)?))).collect();
    joins.sort_by_key(|(join, _)| (join.joiner, join.end));
    let is_next = |a: &Join, b: &Join, started: Nanos| {
        a.joiner == b.joiner && started < a.start && b.start < a.end + Nanos::millis(5)
    };
    let mut by_site = BTreeMap::<_, Teams>::new();
    for team in joins.chunk_by(|a, b| is_next(a.0, b.0, b.1.life.start)) {
        let (first, last) = (team[0].0, team[team.len() - 1].0);
        let work =
            |tid: Tid, ran: f64| (tid, ran * (1.0 - ratio(explained.get(&tid), evidence.lifetime(tid)).min(1.0)));
        // Without the kernel's records, a thread's life must stand for its running time.
        let mut members: Vec<_> = team
            .iter()
            .map(|(join, thread)| {
                work(
                    join.joined,
                    if tally.schedule.has_switches {
                        thread.times.running
                    } else {
                        thread.lifetime() - thread.hooked.as_f64()
                    },
                )
            })
            .collect();
        let joiner_ran = team
            .iter()
            .filter(|(_, thread)| thread.parent == Some(first.joiner))
            .map(|(_, thread)| first.had_run - thread.parent_had_run)
            .reduce(f64::min);
        let longest = members.iter().map(|member| member.1).fold(0.0, f64::max);
        members.extend(joiner_ran.filter(|ran| *ran > 0.05 * longest).map(|ran| work(first.joiner, ran)));
        let Some(&(straggler, longest)) =
            members.iter().max_by(|a, b| a.1.total_cmp(&b.1)).filter(|_| members.len() > 1)
        else {
            continue;
        };
        let gain = (longest
            - members.iter().map(|member| member.1).sum::<f64>() / members.len().min(tally.catalog.cpus()) as f64)
            .max(0.0);
        let teams = by_site.entry(evidence.sites.of(first.stack).place.clone()).or_default();
        (teams.gain, teams.rounds, teams.longest) = (teams.gain + gain, teams.rounds + 1.0, teams.longest + longest);
        teams.meeting.sites.add(first.stack, gain + 1.0);
        teams.meeting.stragglers.add(straggler, gain);
        teams.meeting.early.extend(members.iter().map(|(tid, ran)| (*tid, longest - ran)));
        teams.meeting.series.add(last.end, Nanos(longest as u64), gain);
    }
    let describe = |Teams { meeting, gain, rounds, longest }: Teams| {
        // Threads with different jobs cannot be expected to take equally long.
        let early = meeting.early.iter().filter(|(_, time)| *time > 0.0).map(|(tid, _)| tid);
        let (theirs, late) = (evidence.code_of(early), evidence.code_of(meeting.stragglers.iter().map(|(tid, _)| tid)));
        if gain <= 0.0 || theirs.overlap(&late) < 0.5 {
            return None;
        }
        let doubt = ratio(SPEED_NOISE * longest / rounds.sqrt().min(2.0), gain);
        let mut loss = Loss::new(
            Cause::Imbalance,
            evidence.main_site(meeting.sites.iter()),
            meeting.early,
            ((1.0 - doubt).max(0.0), 1.0 + doubt),
            ADVICE,
        );
        loss.resource = Some(format!("the join in {}", loss.site.place));
        loss.culprits = stragglers(evidence, &Sums::default(), &meeting.stragglers);
        loss.detail(
            "longest",
            format!(
                "runs {}, where an even share is {}",
                duration(longest / rounds),
                duration((longest - gain) / rounds)
            ),
        );
        loss.gain = Gain::Known(gain);
        Some(loss)
    };
    by_site.into_values().filter_map(describe).collect()
}

//! Threads that are started together, and of which one runs on long after the rest are done.
//!
//! Sharing the work evenly would end the team at the mean of its threads' times instead of at their greatest.

use std::collections::BTreeMap;

use contend_trace::{Nanos, StackId, Tid};
use rustc_hash::{FxHashMap, FxHashSet};

use super::imbalance::{ADVICE, stragglers};
use super::{Evidence, Gain, Loss, Purpose, SAME_JOB};
use crate::statistics::{Sums, ratio};
use crate::tally::samples::Sample;
use crate::tally::schedule::{Thread, Times};
use crate::tally::waits::Join;
use crate::{Cause, duration};

/// Two CPUs never run at quite the same speed. In a single round, a difference up to this share may be theirs: less if
/// the threads were seen to keep one pace.
const SPEED_NOISE: f64 = 0.16;
const SPEED_NOISE_AT_ONE_PACE: f64 = 0.1;
/// A join this soon after another is of the same team.
const IN_A_ROW: Nanos = Nanos::millis(5);

#[derive(Default)]
struct Teams {
    sites: Sums<StackId>,
    early: Sums<Tid>,
    stragglers: Sums<Tid>,
    gain: f64,
    rounds: f64,
    longest: f64,
    /// What other losses took from its threads, on average. That is only an estimate, and so is their work without it.
    explained: f64,
    /// When a joiner worked beside its team: from the key's time to the value.
    alongside: BTreeMap<(Tid, Nanos), Nanos>,
}

/// Joins that are made by other means, as Rust's scoped threads are: the parent waits until its last child wakes it.
fn implicit_joins(evidence: &Evidence<'_>) -> Vec<Join> {
    let (waits, threads) = (&evidence.tally.waits, &evidence.tally.schedule.threads);
    let joined: FxHashSet<_> = waits.joins.iter().map(|join| join.joined).collect();
    let mut children = FxHashMap::<Tid, Vec<_>>::default();
    for (tid, thread) in threads.iter().filter(|(tid, thread)| !joined.contains(tid) && !thread.is_main) {
        children.entry(thread.parent.unwrap_or_default()).or_default().push((*tid, thread));
    }
    children
        .values_mut()
        .for_each(|children| children.sort_by_key(|(tid, thread)| (std::cmp::Reverse(thread.life.end), *tid)));
    let mut joins = Vec::new();
    for edge in waits.edges.iter().filter(|edge| evidence.purposes[edge.tally as usize] == Purpose::Work) {
        let is_last_act =
            |waker: &&Thread| waker.parent == Some(edge.waiter) && waker.life.end < edge.time + Nanos::millis(1);
        let (Some(_), Some(children)) = (threads.get(&edge.waker).filter(is_last_act), children.get_mut(&edge.waiter))
        else {
            continue;
        };
        let (start, stack) = (edge.time - Nanos(edge.waited as u64), waits.tallies[edge.tally as usize].0.stack);
        while let Some((joined, thread)) = children.pop_if(|(_, thread)| thread.life.end < edge.time + Nanos::millis(1))
        {
            let had_run = thread.parent_had_run + (start - thread.life.start).as_f64();
            joins.push(Join { joiner: edge.waiter, joined, stack, start, end: edge.time, had_run });
        }
    }
    joins
}

/// A team is the threads that one thread joins in a row, and that thread too if it worked beside them.
pub fn losses(evidence: &Evidence<'_>, explained: &Sums<Tid>) -> Vec<Loss> {
    let (tally, implicit) = (evidence.tally, implicit_joins(evidence));
    let mut joins: Vec<_> = tally
        .waits
        .joins
        .iter()
        .chain(&implicit)
        .filter_map(|join| Some((join, tally.schedule.threads.get(&join.joined)?)))
        .collect();
    joins.sort_by_key(|(join, _)| (join.joiner, join.end));
    let joining: Sums<_> = joins.iter().map(|(join, _)| (join.joiner, (join.end - join.start).as_f64())).collect();
    let times = |tid: Tid| tally.schedule.threads.get(&tid).map(|thread| thread.times).unwrap_or_default();
    let queued_share = |joiner: Tid| ratio(times(joiner).runnable, evidence.lifetime(joiner));
    // Of a joiner's time off its CPU, joins aside.
    let asleep_share = |joiner: Tid| {
        let asleep = (times(joiner).blocked - joining.get(&joiner)).max(0.0);
        ratio(asleep, asleep + times(joiner).runnable)
    };
    let mut by_site = BTreeMap::<_, Teams>::new();
    for team in joins
        .chunk_by(|(a, _), (b, next)| a.joiner == b.joiner && next.life.start <= a.end && b.start < a.end + IN_A_ROW)
    {
        let first = team[0].0;
        let queued_beside = |thread: &Thread| queued_share(first.joiner) * thread.lifetime();
        let queued = team.iter().map(|(_, thread)| thread.times.runnable.max(queued_beside(thread)));
        let most_queued = queued.fold(0.0, f64::max);
        // What a thread would have needed without its other losses, and if nobody had waited for a CPU.
        let work =
            |tid: Tid, ran: f64| (tid, ran * (1.0 - ratio(explained.get(&tid), evidence.lifetime(tid)).min(1.0)));
        let own_sleep = |asleep: f64, queued: f64| (asleep - (most_queued - queued).max(0.0)).max(0.0);
        let needed = |thread: &Thread| {
            let Times { runnable, blocked, .. } = thread.times;
            thread.lifetime() - runnable - thread.held.as_f64() - blocked + own_sleep(blocked, runnable)
        };
        let mut members: Vec<_> = team.iter().map(|(join, thread)| work(join.joined, needed(thread))).collect();
        let own = || team.iter().filter(|(_, thread)| thread.parent == Some(first.joiner)).map(|(_, thread)| thread);
        let longest = members.iter().map(|member| member.1).fold(0.0, f64::max);
        // Its sleeps at barriers count as the others' do, but a joiner that only slept was no member.
        let joiner = own()
            .max_by_key(|thread| thread.life.start)
            .filter(|last| first.had_run - last.parent_had_run > 0.05 * longest);
        members.extend(joiner.map(|last| {
            let ran = first.had_run - last.parent_had_run;
            let off_cpu = ((first.start - last.life.start).as_f64() - ran).max(0.0);
            let asleep = off_cpu * asleep_share(first.joiner);
            work(first.joiner, ran + own_sleep(asleep, off_cpu - asleep))
        }));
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
        teams.explained += longest
            * members.iter().map(|(tid, _)| ratio(explained.get(tid), evidence.lifetime(*tid)).min(1.0)).sum::<f64>()
            / members.len() as f64;
        teams.alongside.extend(joiner.map(|last| ((first.joiner, last.life.start), first.start)));
        teams.sites.add(first.stack, gain + 1.0);
        teams.stragglers.add(straggler, gain);
        teams.early.extend(members.iter().map(|(tid, ran)| (*tid, longest - ran)));
    }
    by_site.into_values().filter_map(|teams| loss(evidence, teams)).collect()
}

/// How many times as long the main straggler took for a pass through its heaviest block as those who were early.
fn slowness(evidence: &Evidence<'_>, early: &Sums<Tid>, late: &Sums<Tid>) -> Option<f64> {
    let (shared, straggler) = (&evidence.tally.windows.shared, late.top());
    let own = shared.iter().filter(|((tid, _), _)| Some(*tid) == straggler);
    own.max_by(|a, b| a.1.time.total_cmp(&b.1.time).then(a.0.cmp(b.0))).and_then(|((_, stratum), own)| {
        let others =
            early.iter().filter(|(tid, _)| Some(*tid) != straggler).filter_map(|(tid, _)| shared.get(&(tid, *stratum)));
        let (time, passes) = others.fold((0.0, 0), |(time, passes), other| (time + other.time, passes + other.passes));
        (passes > 0).then(|| ratio(ratio(own.time, own.passes as f64), ratio(time, passes as f64)))
    })
}

fn loss(
    evidence: &Evidence<'_>,
    Teams { sites, early, stragglers: late, gain, rounds, longest, explained, alongside }: Teams,
) -> Option<Loss> {
    if gain <= 0.0 {
        return None;
    }
    let waiters = early.iter().filter(|(_, time)| *time > 0.0).map(|(tid, _)| tid);
    let job = evidence.code_of(late.iter().map(|(tid, _)| tid));
    // What a joiner does between its teams may be most of its work, and says nothing of its part in them.
    let is_alongside = |sample: &&Sample| {
        let latest = alongside.range((sample.tid, Nanos::ZERO)..=(sample.tid, sample.time)).next_back();
        latest.is_some_and(|(_, end)| sample.time < *end) && early.get(&sample.tid) > late.get(&sample.tid)
    };
    let joiners_part =
        evidence.tally.samples.kept.iter().filter(is_alongside).map(|sample| (sample.stack, sample.weight));
    if !(evidence.is_their_job(waiters, &job) || evidence.code_in(joiners_part).overlap(&job) >= SAME_JOB) {
        return None;
    }
    let noise = match slowness(evidence, &early, &late) {
        Some(..1.15) => SPEED_NOISE_AT_ONE_PACE,
        // A thread that was slower in the same code may have had a slower CPU, and no more work.
        Some(slowness) if rounds == 1.0 => SPEED_NOISE.max(1.0 - 1.0 / slowness),
        _ => SPEED_NOISE,
    };
    let doubt = ratio(noise * longest / rounds.sqrt().min(2.0) + explained / 2.0, gain);
    let mut loss = Loss::new(
        Cause::Imbalance,
        evidence.main_site(sites.iter()),
        early,
        ((1.0 - doubt).max(0.0), 1.0 + doubt),
        ADVICE,
    );
    loss.resource = Some(format!("the join in {}", loss.site.place));
    loss.culprits = stragglers(evidence, &Sums::default(), &late);
    loss.detail(
        "longest",
        format!("runs {}, where an even share is {}", duration(longest / rounds), duration((longest - gain) / rounds)),
    );
    loss.gain = Gain::Known(gain.min(evidence.spare_cpu_time / evidence.tally.catalog.cpus() as f64));
    Some(loss)
}

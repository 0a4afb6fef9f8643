//! Time spent waiting for a CPU, where ending the wait would shorten the run.
//!
//! Equal workers that outnumber the cores wait for one another, but fewer would finish no sooner. What counts is a CPU
//! taken by another process or a quota, threads pinned together while a CPU is free, and a thread that the run waits
//! for being crowded out by others that could have waited.

use contend_trace::{Cpu, Tid};

use super::{Evidence, Gain, Loss};
use crate::illustration::Clues;
use crate::statistics::{Series, Sums, ratio};
use crate::tally::schedule::Thread;
use crate::{Cause, Culprit, duration};

fn cpu_list(cpus: impl IntoIterator<Item = Cpu>) -> String {
    let mut numbers: Vec<_> = cpus.into_iter().map(|cpu| cpu.0).collect();
    numbers.sort_unstable();
    numbers.dedup();
    let run =
        |run: &[u32]| if run.len() == 1 { run[0].to_string() } else { format!("{}-{}", run[0], run[run.len() - 1]) };
    format!("CPU {}", numbers.chunk_by(|a, b| a + 1 == *b).map(run).collect::<Vec<_>>().join(","))
}

/// Switch records do not show the wait between being woken and getting a CPU. The kernel's totals do.
fn wake_up_delay(thread: &Thread) -> f64 {
    let Some(((from, first), (to, last))) = thread.first_usage.as_ref().zip(thread.usage.as_ref()) else { return 0.0 };
    let total = ratio((last.runnable - first.runnable).as_f64(), (*to - *from).as_f64()) * thread.lifetime();
    if (*to - *from).as_f64() > 0.5 * thread.lifetime() {
        (total - thread.times.runnable).clamp(0.0, thread.times.blocked)
    } else {
        0.0
    }
}

fn new_loss(evidence: &Evidence<'_>, by_thread: Sums<Tid>, advice: &str) -> Option<Loss> {
    let mut series = Series::default();
    by_thread
        .iter()
        .filter_map(|(tid, _)| evidence.tally.schedule.threads.get(&tid))
        .for_each(|thread| series.merge(&thread.preemption.series));
    let stacks = by_thread.iter().flat_map(|(tid, lost)| {
        evidence.work_of(tid).map(move |(stack, time)| (stack, time * ratio(lost, evidence.lifetime(tid))))
    });
    let stacks: Sums<_> = stacks.collect();
    let (site, spread) = (evidence.main_site(stacks.iter()), series.spread(evidence.tally.wall));
    let loss =
        Loss { clues: Clues::new(stacks, series), ..Loss::new(Cause::Preemption, site, by_thread, spread, advice) };
    (loss.by_thread.total() > 0.0).then_some(Loss { gain: Gain::Replayed { most: f64::MAX }, ..loss })
}

fn takers(evidence: &Evidence<'_>, takers: &Sums<Tid>) -> Vec<Culprit> {
    let work = |(tid, taken): (Tid, f64)| {
        let total: f64 = evidence.work_of(tid).map(|(_, time)| time).sum();
        evidence.work_of(tid).map(move |(stack, time)| ((tid, stack), taken * ratio(time, total)))
    };
    evidence.culprits(takers.iter().flat_map(work))
}

pub fn losses(evidence: &Evidence<'_>, earlier: &[Loss]) -> Vec<Loss> {
    let has_preempted_holder =
        earlier.iter().any(|loss| loss.cause == Cause::Preemption && loss.by_thread.total() > 0.1 * evidence.wall);
    let own = [pinned(evidence), crowded(evidence)].into_iter().filter(|_| !has_preempted_holder);
    own.chain([by_outsiders(evidence)]).flatten().collect()
}

fn threads<'a>(evidence: &Evidence<'a>) -> impl Iterator<Item = (Tid, &'a Thread)> + use<'a> {
    evidence.tally.schedule.threads.iter().map(|(tid, thread)| (*tid, thread))
}

/// The CPUs that a thread was confined to, if that is fewer than the program had.
fn confinement<'a>(evidence: &Evidence<'_>, thread: &'a Thread) -> Option<&'a [Cpu]> {
    Some(&thread.usage.as_ref()?.1.allowed_cpus[..])
        .filter(|cpus| (1..evidence.tally.catalog.cpus()).contains(&cpus.len()))
}

fn by_outsiders(evidence: &Evidence<'_>) -> Option<Loss> {
    let tally = evidence.tally;
    let by_thread: Sums<_> = threads(evidence)
        .map(|(tid, thread)| (tid, thread.preemption.by_others.total()))
        .filter(|(_, lost)| *lost > 0.0)
        .collect();
    let throttled = tally.throttled.map_or(0.0, |(first, last)| (last - first).as_f64());
    if let Some(quota) = tally
        .catalog
        .machine
        .cpu_quota
        .filter(|_| throttled > 0.3 * by_thread.total().min(evidence.wall * tally.catalog.cpus() as f64))
    {
        let mut loss = new_loss(evidence, by_thread, "raise the CPU limit, or run no more threads than it allows")?;
        loss.resource = Some(format!("the control group's CPU quota of {quota:.2}"));
        loss.detail("throttled", duration(throttled));
        return Some(loss);
    }
    let cpus: Sums<_> = threads(evidence).flat_map(|(_, thread)| thread.preemption.by_others.iter()).collect();
    let total = cpus.total();
    let is_pinned = by_thread.top().is_some_and(|tid| confinement(evidence, &tally.schedule.threads[&tid]).is_some());
    let advice = if is_pinned {
        "pin the thread to a CPU that is free, or move the other process"
    } else {
        "stop, move or renice the other process, or give this program CPUs of its own"
    };
    let mut loss = new_loss(evidence, by_thread, advice)?;
    let taken = || cpus.iter().filter(|(_, time)| *time > 0.1 * total / cpus.len() as f64).map(|(cpu, _)| cpu);
    loss.resource = Some(format!("{}, taken by another process", cpu_list(taken())));
    let names: Sums<_> = tally
        .neighbours
        .iter()
        .filter(|((_, cpu), _)| !is_pinned || taken().any(|taken| taken.0 == *cpu))
        .map(|((name, _), ran)| (name, ran))
        .collect();
    let culprit = |(name, ran)| Culprit {
        thread: Some(format!("process {name}")),
        share: Some(ratio(ran, names.total())),
        ..Culprit::default()
    };
    loss.culprits =
        names.ranked().into_iter().take(3).filter(|(_, ran)| *ran >= 0.2 * names.total()).map(culprit).collect();
    Some(loss)
}

fn pinned(evidence: &Evidence<'_>) -> Option<Loss> {
    let confined: Vec<_> =
        threads(evidence).filter_map(|(tid, thread)| Some((tid, thread, confinement(evidence, thread)?))).collect();
    let by_thread = confined
        .iter()
        .map(|(tid, thread, _)| (*tid, thread.preemption.beside_spare))
        .filter(|(_, lost)| *lost > 0.0)
        .collect();
    let mut loss = new_loss(evidence, by_thread, "pin each busy thread to a CPU of its own, or do not pin them")?;
    let cpus =
        confined.iter().filter(|(tid, ..)| loss.by_thread.get(tid) > 0.0).flat_map(|(.., cpus)| cpus.iter().copied());
    loss.resource = Some(format!("{}, to which several threads are pinned while another CPU is free", cpu_list(cpus)));
    loss.culprits =
        takers(evidence, &confined.iter().flat_map(|(_, thread, _)| thread.preemption.by_own.iter()).collect());
    loss.gain = Gain::Replayed { most: evidence.spare_cpu_time / evidence.tally.catalog.cpus() as f64 };
    Some(loss)
}

fn crowded(evidence: &Evidence<'_>) -> Option<Loss> {
    let tally = evidence.tally;
    let waited = |thread: &Thread| thread.preemption.by_own.total() + wake_up_delay(thread);
    let mut candidates: Vec<_> = threads(evidence)
        .filter(|(_, thread)| waited(thread) > 0.1 * evidence.wall && confinement(evidence, thread).is_none())
        .collect();
    candidates.sort_by_key(|(tid, _)| *tid);
    candidates.truncate(64);
    let judge = |&(tid, thread): &(Tid, &Thread)| {
        let (code, end) = (evidence.code_of([tid]), evidence.work_end(tid));
        let rivals = threads(evidence).filter(|(other, rival)| {
            *other != tid
                && rival.times.runnable + rival.times.running > 0.1 * thread.lifetime()
                && rival.life.start < end
        });
        let (alike, unlike): (Vec<_>, Vec<_>) =
            rivals.take(256).partition(|(other, _)| evidence.code_of([*other]).overlap(&code) > 0.5);
        if thread.preemption.beside_spare > 0.5 * thread.preemption.by_own.total().max(1.0)
            || unlike.iter().all(|(other, _)| evidence.work_of(*other).next().is_none())
            || unlike.len() + alike.len() < tally.catalog.cpus()
            || alike.len() >= tally.catalog.cpus()
        {
            return None;
        }
        // Threads that never rest, and stop just when this one or one like it is done, are filling in time.
        let ends: Vec<_> = alike.iter().map(|(other, _)| evidence.work_end(*other)).chain([end]).collect();
        let is_filler = |rival: &Thread| {
            rival.times.blocked < 0.1 * rival.lifetime()
                && ends.iter().any(|&end| (end..=end + evidence.promptly()).contains(&rival.life.end))
        };
        let is_awaited = thread.is_main
            || tally
                .waits
                .joins
                .iter()
                .any(|join| join.joined == tid && (join.end - join.start).as_f64() > 0.5 * thread.lifetime());
        let most = if is_awaited && unlike.iter().all(|(_, rival)| is_filler(rival)) {
            f64::MAX
        } else {
            thread.spare.min(thread.times.running * (tally.catalog.cpus() - 1) as f64) / tally.catalog.cpus() as f64
        };
        let rests = thread.times.blocked > 0.2 * thread.lifetime();
        (most == f64::MAX || !rests).then(|| (tid, most.min(waited(thread)), unlike, alike))
    };
    let (tid, gain, unlike, alike) = candidates.iter().filter_map(judge).max_by(|a, b| a.1.total_cmp(&b.1))?;
    let thread = &tally.schedule.threads[&tid];
    let mut loss = new_loss(
        evidence,
        alike.iter().chain([&(tid, thread)]).map(|(tid, thread)| (*tid, waited(thread))).collect(),
        "run fewer of the other threads, or lower their priority",
    )?;
    let cpus = cpu_list(tally.catalog.machine.processors.iter().map(|processor| processor.cpu));
    loss.resource = Some(format!("{cpus}, shared by too many threads ({})", unlike.len() + alike.len() + 1));
    loss.culprits = takers(
        evidence,
        &unlike
            .iter()
            .map(|(other, rival)| (*other, thread.preemption.by_own.get(other) + rival.times.running / 100.0))
            .collect(),
    );
    loss.gain = Gain::Known(gain);
    Some(loss)
}

//! Scores each loss, predicts the gain of its fix, and sorts out those that are worth the user's time.

use contend_trace::Tid;

use crate::cause::{Evidence, Gain, Loss, Purpose};
use crate::illustration::Exhibit;
use crate::replay::Replay;
use crate::statistics::{Sums, ratio};
use crate::tally::schedule::Thread;
use crate::timeline::kernel_id;
use crate::{Cause, Finding};

/// A finding's interval must lie above this share of its threads' time.
const LEAST_SCORE: f64 = 0.05;
/// A fix that gains less than this is not worth it. The second is for a cause that may be the machine's.
const LEAST_SPEEDUP: [f64; 2] = [1.03, 1.12];
/// A smaller loss than this is not even mentioned.
const NOTICEABLE: f64 = 0.01;
const MOST_LOSSES: usize = 32;
/// How far the replay's gain is taken to be from the truth, beyond the error in the loss itself.
const MODEL_ERROR: f64 = 0.12;
/// The most by which faster culprits are taken to multiply the gain.
const MOST_RELIEF: f64 = 1.6;

/// The findings, and the losses that are not worth fixing.
pub fn rank(evidence: &Evidence<'_>, mut losses: Vec<Loss>) -> (Vec<Finding>, Vec<Finding>) {
    losses.retain(|loss| loss.by_thread.total() >= NOTICEABLE * evidence.wall);
    losses.sort_by(|a, b| {
        b.by_thread.total().total_cmp(&a.by_thread.total()).then_with(|| a.site.place.cmp(&b.site.place))
    });
    losses.truncate(MOST_LOSSES);
    let replay = (!losses.is_empty()).then(|| Replay::new(evidence));
    let mut all: Vec<_> = replay
        .iter()
        .flat_map(|replay| losses.drain(..).map(|loss| finding(evidence, replay, loss)).collect::<Vec<_>>())
        .collect();
    all.retain(|finding| {
        (finding.score_low > 0.0 || finding.would_matter())
            && finding.score >= if is_ambient(finding) { LEAST_SCORE } else { NOTICEABLE }
    });
    all.sort_by(|a, b| b.speedup.total_cmp(&a.speedup).then(b.score.total_cmp(&a.score)));
    all.into_iter().partition(|finding| {
        finding.score_low >= LEAST_SCORE
            && (finding.starved.is_some() || finding.speedup_low >= LEAST_SPEEDUP[usize::from(is_ambient(finding))])
    })
}

/// Any machine shows a little of these, through no fault of the program.
fn is_ambient(finding: &Finding) -> bool {
    matches!(finding.cause, Cause::Preemption | Cause::SharedHardware | Cause::Unknown) && finding.starved.is_none()
}

/// Threads that run the same code and finish together are taking their work from a common store. Whichever of them
/// gains time, they will all finish sooner alike.
fn share_out(evidence: &Evidence<'_>, removed: Sums<Tid>) -> Sums<Tid> {
    let Some(most) = removed.top() else { return removed };
    let (code, end, life) = (evidence.code_of([most]), evidence.work_end(most).as_f64(), evidence.lifetime(most));
    let is_partner = |tid: &Tid| {
        (evidence.work_end(*tid).as_f64() - end).abs() < 0.02 * life && evidence.code_of([*tid]).overlap(&code) > 0.1
    };
    let (partners, others): (Vec<_>, Vec<_>) = removed.iter().partition(|(tid, _)| *tid == most || is_partner(tid));
    let mean = partners.iter().map(|(_, time)| time).sum::<f64>() / partners.len() as f64;
    partners.into_iter().map(|(tid, _)| (tid, mean)).chain(others).collect()
}

/// A thread that does other work than the victim, waits for none, and stops with it, is working in the background for as
/// long as the run lasts. Its life shrinks with the victim's.
fn background(evidence: &Evidence<'_>, loss: &Loss) -> Sums<Tid> {
    let tally = evidence.tally;
    let tallies = evidence.waits().filter(|(.., purpose)| *purpose != Purpose::Lock);
    let signals = tallies.flat_map(|(_, waits, _)| waits.by_thread.iter());
    let inputs = tally.io.tallies.values().filter(|io| io.medium.is_none()).flat_map(|io| io.by_thread.iter());
    let waited: Sums<_> = signals.chain(inputs).collect();
    let is_free = |tid: &Tid| waited.get(tid) < 0.1 * evidence.lifetime(*tid);
    let Some(victim) = loss.by_thread.top().filter(is_free) else { return Sums::default() };
    let (code, end, lost) = (evidence.code_of([victim]), evidence.work_end(victim), loss.by_thread.get(&victim));
    let follows = |(tid, thread): &(&Tid, &Thread)| {
        (thread.life.end - end).max(end - thread.life.end) < evidence.promptly()
            && !(thread.is_main && thread.cpu_time() < 0.05 * thread.lifetime())
            && loss.by_thread.get(tid) < 0.25 * lost
            && is_free(tid)
            && evidence.code_of([**tid]).overlap(&code) < 0.1
    };
    let share = ratio(lost, evidence.lifetime(victim));
    tally.schedule.threads.iter().filter(follows).map(|(tid, thread)| (*tid, share * thread.lifetime())).collect()
}

/// The whole run's speed-up if `scale` times the loss went, and with it `extra` running time of the culprits.
fn speedup(evidence: &Evidence<'_>, replay: &Replay<'_>, loss: &Loss, scale: f64, extra: &Sums<Tid>) -> f64 {
    let gain = match loss.gain {
        Gain::Known(gain) => gain * scale,
        Gain::Replayed { most } => replay.gain(&loss.by_thread, scale, 0.0).min(most),
        Gain::OnTheCores => {
            let beyond = |(tid, time): (Tid, f64)| (tid, (time - loss.by_thread.get(&tid).max(0.0)).max(0.0));
            let relief: Sums<_> = loss.relief.iter().map(beyond).chain(extra.iter()).collect();
            let removed = share_out(evidence, loss.by_thread.iter().chain(relief.iter()).collect());
            let running: f64 = evidence.tally.schedule.threads.values().map(|thread| thread.cpu_time()).sum();
            let ran = |(tid, time): (Tid, f64)| Some(time.min(evidence.tally.schedule.threads.get(&tid)?.cpu_time()));
            let on_cpu = loss.cpu_time + relief.iter().filter_map(ran).sum::<f64>();
            let cpus = evidence.tally.catalog.cpus() as f64;
            let saved = (on_cpu * scale).min(0.95 * running);
            let by_cores = ((evidence.spare_cpu_time + saved) / cpus).min(evidence.wall - (running - saved) / cpus);
            replay.gain(&removed, scale, ratio(on_cpu, removed.total()).min(1.0)).min(by_cores)
        }
    };
    1.0 / (1.0 - ratio(gain, evidence.wall).clamp(0.0, 0.99))
}

fn finding(evidence: &Evidence<'_>, replay: &Replay<'_>, mut loss: Loss) -> Finding {
    for (tid, time) in background(evidence, &loss).iter() {
        loss.relief.add(tid, (time - loss.relief.get(&tid)).max(0.0));
    }
    let lost = loss.by_thread.total();
    let score = ratio(lost, loss.thread_time(evidence)).min(1.0);
    let with_error = |speedup: f64, error: f64| 1.0 + (speedup - 1.0) * (1.0 + error);
    let plain = |scale: f64| speedup(evidence, replay, &loss, scale, &Sums::default());
    let (low, high) = (loss.spread.0.clamp(0.0, 1.0), loss.spread.1.max(1.0));
    let (least, likely) = (with_error(plain(low), -MODEL_ERROR), plain(1.0));
    let at_best = speedup(evidence, replay, &loss, 1.0, &loss.relief_at_best).min(MOST_RELIEF * likely);
    let most = with_error(plain(high), MODEL_ERROR).max(at_best);
    Finding {
        exhibit: Exhibit::new(evidence, &loss),
        place: loss.site.place.clone(),
        inlined: loss.site.inlined.clone(),
        callers: loss.site.callers.clone(),
        score,
        score_low: score * low,
        score_high: (score * high).min(1.0),
        sci: loss.sci,
        lost_ns: lost as u64,
        threads: loss
            .by_thread
            .ranked()
            .into_iter()
            .filter(|(_, lost)| *lost > 0.0)
            .map(|(tid, _)| kernel_id(tid))
            .collect(),
        speedup: likely,
        speedup_low: least,
        speedup_high: most,
        cause: loss.cause,
        resource: loss.resource,
        culprits: loss.culprits,
        advice: loss.advice,
        evidence: loss.details,
        starved: loss.starved,
    }
}

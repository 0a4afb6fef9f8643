//! Turns the summaries into losses, each with a cause. One root cause makes one loss.

mod forks;
mod imbalance;
mod io;
mod lines;
mod lock;
mod lock_waits;
mod openmp;
mod precise;
mod preemption;
mod purpose;
mod resource;
mod sharing;
mod slowdown;
mod spinning;
mod starvation;
mod teams;

use std::rc::Rc;

use contend_trace::{Nanos, Pid, Spin, StackId, Tid};
use rustc_hash::FxHashMap;

pub use purpose::Purpose;

use crate::illustration::Clues;
use crate::site::{Site, Sites};
use crate::solo_score::Solo;
use crate::statistics::{Sums, ratio};
use crate::tally::samples::Sample;
use crate::tally::{Tally, waits};
use crate::timeline::kernel_id;
use crate::{Cause, Culprit, Detail, Place, StarvedTasks};

/// Threads whose mixes of functions overlap this much have one job.
const SAME_JOB: f64 = 0.5;

pub struct Evidence<'a> {
    pub tally: &'a Tally,
    pub sites: Sites<'a>,
    pub solo: Solo<'a>,
    /// Of each of the tally's waits.
    pub purposes: Vec<Purpose>,
    pub wall: f64,
    /// Idle CPU time while the program had more than one thread.
    pub spare_cpu_time: f64,
    pub lines: lines::Lines,
    last_joins: FxHashMap<Tid, std::ops::Range<Nanos>>,
    /// Where each thread was sampled working.
    work: FxHashMap<Tid, Sums<StackId>>,
}

pub enum Gain {
    /// By replay, but no more than the idle CPUs and the CPU time saved can give.
    OnTheCores,
    Replayed {
        most: f64,
    },
    Known(f64),
}

pub struct Loss {
    pub cause: Cause,
    pub site: Rc<Site>,
    pub resource: Option<String>,
    pub culprits: Vec<Culprit>,
    pub advice: String,
    pub details: Vec<Detail>,
    pub sci: Option<f64>,
    /// A thread that takes part but loses nothing is here with zero.
    pub by_thread: Sums<Tid>,
    /// The ends of the 95% interval, as factors of the total.
    pub spread: (f64, f64),
    /// The part that kept a CPU busy.
    pub cpu_time: f64,
    pub gain: Gain,
    pub starved: Option<StarvedTasks>,
    pub clues: Clues,
    /// The culprits' own time that the fix removes as well.
    pub relief: Sums<Tid>,
    /// More of that, which counts only for the upper end of the gain's interval.
    pub relief_at_best: Sums<Tid>,
    /// The part that no hook saw, and that strips therefore include; and the sleeping part of that.
    unseen: Sums<Tid>,
    pub blocked_unseen: Sums<Tid>,
    /// For late replies: the thread that should have sent them.
    peer: Option<Tid>,
    /// For a lock: its addresses, and the functions that wait for it or hold it.
    pub addresses: Vec<(Pid, u64)>,
    functions: Vec<String>,
    /// What was measured directly, less the part that has vouched for a slowdown nearby.
    waited: f64,
}

impl Loss {
    fn new(cause: Cause, site: Rc<Site>, by_thread: Sums<Tid>, spread: (f64, f64), advice: impl Into<String>) -> Loss {
        let (resource, culprits, details, sci, cpu_time, unseen, blocked_unseen, addresses, functions) =
            Default::default();
        let (advice, gain, relief, waited) = (advice.into(), Gain::OnTheCores, Sums::default(), by_thread.total());
        Loss {
            cause,
            site,
            resource,
            culprits,
            advice,
            details,
            sci,
            by_thread,
            spread,
            cpu_time,
            gain,
            starved: None,
            peer: None,
            clues: Clues::default(),
            relief,
            relief_at_best: Sums::default(),
            unseen,
            blocked_unseen,
            addresses,
            functions,
            waited,
        }
    }

    fn detail(&mut self, label: &'static str, text: impl Into<String>) {
        self.details.push(Detail { label, text: text.into() });
    }

    /// Adds another symptom of the same cause.
    fn absorb(&mut self, by_thread: &Sums<Tid>, spread: (f64, f64)) {
        let (own, added) = (self.by_thread.total(), by_thread.total());
        if added > 0.0 {
            let combined = |a: f64, b: f64| (own * (a - 1.0)).hypot(added * (b - 1.0)) / (own + added);
            self.spread = (1.0 - combined(self.spread.0, spread.0), 1.0 + combined(self.spread.1, spread.1));
            self.by_thread.extend(by_thread.iter());
        }
    }

    /// The time of the threads that it concerns. One that met it only in passing does not count. Nor does the time that
    /// they waited for one another's CPUs, in which a thread can lose nothing to slow running.
    pub fn thread_time(&self, evidence: &Evidence<'_>) -> f64 {
        // Tasks wait for whichever thread is stuck, however many others there are.
        if self.starved.is_some() {
            return evidence.wall;
        }
        let time = |tid: Tid| match evidence.tally.schedule.threads.get(&tid) {
            Some(thread) if self.cause != Cause::Preemption => (thread.lifetime() - thread.preemption.by_own.total())
                .max(thread.hooked.as_f64() + thread.times.running)
                .min(thread.lifetime()),
            _ => evidence.lifetime(tid),
        };
        let overall = ratio(self.by_thread.total(), self.by_thread.iter().map(|(tid, _)| time(tid)).sum());
        let is_concerned = |(tid, lost): &(Tid, f64)| {
            self.cause == Cause::Imbalance || *lost <= 0.0 || ratio(*lost, time(*tid)) >= 0.05 * overall
        };
        self.by_thread.iter().filter(is_concerned).map(|(tid, _)| time(tid)).sum()
    }
}

impl<'a> Evidence<'a> {
    pub fn new(tally: &'a Tally) -> Evidence<'a> {
        let sites = Sites::new(&tally.catalog);
        let mut work = FxHashMap::<Tid, Sums<StackId>>::default();
        for sample in tally.samples.kept.iter().filter(|sample| sample.spin.is_none()) {
            work.entry(sample.tid).or_default().add(sample.stack, sample.weight);
        }
        // The idle time during the lives of the later threads, counting each moment once.
        let mut later: Vec<_> = tally.schedule.threads.values().collect();
        later.sort_by_key(|thread| (thread.life.start, std::cmp::Reverse(thread.life.end)));
        let (mut spare_cpu_time, mut covered) = (0.0, Nanos::ZERO);
        for thread in later.into_iter().skip(1) {
            spare_cpu_time +=
                thread.spare * ratio((thread.life.end - covered.max(thread.life.start)).as_f64(), thread.lifetime());
            covered = covered.max(thread.life.end);
        }
        let taken: f64 = tally.schedule.threads.values().map(|thread| thread.preemption.by_others.total()).sum();
        spare_cpu_time = (spare_cpu_time - taken).max(spare_cpu_time / 2.0);
        let mut last_joins = FxHashMap::<Tid, std::ops::Range<Nanos>>::default();
        for join in &tally.waits.joins {
            let round = last_joins.entry(join.joiner).or_insert(join.start..join.end);
            *round = if join.start < round.end + Nanos::millis(5) { round.start } else { join.start }..join.end;
        }
        let purposes = tally.waits.tallies.iter().map(|(key, waits)| purpose::of(key, waits, &sites)).collect();
        Evidence {
            tally,
            solo: Solo::new(tally),
            purposes,
            wall: tally.wall.as_f64(),
            spare_cpu_time,
            lines: lines::Lines::new(tally),
            last_joins,
            work,
            sites,
        }
    }

    pub fn waits(&self) -> impl Iterator<Item = (&'a waits::Key, &'a waits::Tally, Purpose)> + Clone {
        self.tally.waits.tallies.iter().zip(&self.purposes).map(|((key, waits), purpose)| (key, waits, *purpose))
    }

    pub fn lifetime(&self, tid: Tid) -> f64 {
        self.tally.schedule.threads.get(&tid).map_or(0.0, |thread| thread.lifetime())
    }

    /// The recorder knows a busy wait by its code. OpenMP runtimes wait in loops too tangled for that.
    pub fn spin(&self, sample: &Sample) -> Option<Spin> {
        sample.spin.or_else(|| self.sites.of(sample.stack).is_in_openmp().then(Spin::default))
    }

    /// When a thread's own work ended: when it did, or when it began its last round of joins.
    pub fn work_end(&self, tid: Tid) -> Nanos {
        let life_end = || self.tally.schedule.threads.get(&tid).map_or(Nanos::ZERO, |thread| thread.life.end);
        self.last_joins.get(&tid).map_or_else(life_end, |joins| joins.start)
    }

    /// How soon after one thread another must end, to be taken as told to stop by it.
    pub fn promptly(&self) -> Nanos {
        Nanos((0.03 * self.wall) as u64).max(Nanos::millis(20))
    }

    pub fn thread_label(&self, tid: Tid) -> Option<String> {
        let name = self.tally.schedule.threads.get(&tid).filter(|_| tid.0 != 0)?.name.as_deref();
        Some(format!("{} ({})", name.unwrap_or("thread"), kernel_id(tid)))
    }

    fn work_of(&self, tid: Tid) -> impl Iterator<Item = (StackId, f64)> {
        self.work.get(&tid).into_iter().flat_map(Sums::iter)
    }

    /// The mix of functions that some threads ran.
    pub fn code_of(&self, tids: impl IntoIterator<Item = Tid>) -> Sums<Option<String>> {
        self.code_in(tids.into_iter().flat_map(|tid| self.work_of(tid)))
    }

    fn code_in(&self, stacks: impl Iterator<Item = (StackId, f64)>) -> Sums<Option<String>> {
        stacks.map(|(stack, time)| (self.sites.of(stack).place.function.clone(), time)).collect()
    }

    /// Threads with different jobs cannot be expected to take equally long.
    fn is_their_job(&self, tids: impl IntoIterator<Item = Tid>, code: &Sums<Option<String>>) -> bool {
        self.code_of(tids).overlap(code) >= SAME_JOB
    }

    /// The heaviest site in the heaviest function.
    fn main_site(&self, stacks: impl IntoIterator<Item = (StackId, f64)>) -> Rc<Site> {
        heaviest(stacks.into_iter().map(|(stack, weight)| (self.sites.of(stack), weight)).collect())
    }

    /// The functions behind a loss, each with its share and the thread that has most of that.
    fn culprits(&self, stacks: impl IntoIterator<Item = ((Tid, StackId), f64)>) -> Vec<Culprit> {
        self.culprits_at(
            stacks.into_iter().map(|((tid, stack), weight)| (tid, self.sites.of(stack).place.clone(), weight)),
        )
    }

    fn culprits_at(&self, places: impl IntoIterator<Item = (Tid, Place, f64)>) -> Vec<Culprit> {
        let (mut functions, mut parts) = (Sums::default(), FxHashMap::<_, (Sums<Tid>, Sums<Place>)>::default());
        for (tid, place, weight) in places {
            functions.add(place.function.clone(), weight);
            let (threads, places) = parts.entry(place.function.clone()).or_default();
            threads.add(tid, weight);
            places.add(place, weight);
        }
        let total = functions.total();
        let culprit = |(function, weight): (Option<String>, f64)| {
            let (threads, places) = &parts[&function];
            Culprit {
                place: places.top().unwrap_or_default(),
                thread: threads.top().and_then(|tid| self.thread_label(tid)),
                share: Some(ratio(weight, total)),
            }
        };
        functions.ranked().into_iter().take(3).filter(|(_, weight)| *weight >= 0.1 * total).map(culprit).collect()
    }
}

fn heaviest(sites: Vec<(Rc<Site>, f64)>) -> Rc<Site> {
    let function = sites.iter().map(|(site, weight)| (&site.place.function, *weight)).collect::<Sums<_>>().top();
    let in_function = || sites.iter().filter(|(site, _)| Some(&site.place.function) == function);
    let place = in_function().map(|(site, weight)| (&site.place, *weight)).collect::<Sums<_>>().top();
    let best = in_function()
        .filter(|(site, _)| Some(&site.place) == place)
        .max_by(|a, b| a.1.total_cmp(&b.1).then_with(|| a.0.callers.cmp(&b.0.callers)));
    best.map_or_else(Rc::default, |(site, _)| site.clone())
}

pub fn losses(evidence: &Evidence<'_>) -> Vec<Loss> {
    let mut losses = lock::losses(evidence);
    losses.extend(spinning::losses(evidence, &losses));
    losses.extend(io::losses(evidence));
    losses.extend(forks::losses(evidence));
    slowdown::add_losses(evidence, &mut losses);
    precise::add_losses(evidence, &mut losses);
    // A thread that is late because of another loss is no sign of uneven work.
    let explained: Sums<_> =
        losses.iter().flat_map(|loss| loss.by_thread.iter()).map(|(tid, lost)| (tid, lost.max(0.0))).collect();
    losses.extend(imbalance::losses(evidence, &explained));
    losses.extend(openmp::losses(evidence, &explained));
    let preemption = preemption::losses(evidence, &losses);
    losses.extend(preemption);
    starvation::add_losses(evidence, &mut losses);
    losses
}

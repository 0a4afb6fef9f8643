//! Predicts how much sooner the run would end without a loss, by replaying the waits.
//!
//! Each thread has a lead: how much earlier it would be at the same point of its work. Its own loss adds to its lead.
//! When it waits for another thread, it can come out no further ahead than that thread is.

use contend_trace::{Blockage, Class, Nanos, Tid};
use rustc_hash::FxHashMap;

use crate::cause::{Evidence, Purpose};
use crate::statistics::{Sums, ratio};
use crate::tally::schedule::Thread;

enum Step {
    Start { parent: usize },
    Wake { waker: Option<usize>, waited: f64, is_join: bool },
}

struct Runner {
    tid: Tid,
    /// Its life without the waits for other threads.
    busy: f64,
    /// Removing work also removes the waiting for a CPU that went with it.
    crowding: f64,
    /// Time that shrinks by itself: a server's wait for requests, or the sleep of a main thread that times the others.
    slack: f64,
    serves: bool,
}

pub struct Replay<'a> {
    evidence: &'a Evidence<'a>,
    runners: Vec<(Runner, &'a Thread)>,
    steps: Vec<(Nanos, usize, Step)>,
}

impl<'a> Replay<'a> {
    pub fn new(evidence: &'a Evidence<'a>) -> Replay<'a> {
        let tally = evidence.tally;
        let mut threads: Vec<_> = tally.schedule.threads.iter().collect();
        threads.sort_by_key(|(tid, _)| **tid);
        let index: FxHashMap<Tid, usize> = threads.iter().enumerate().map(|(index, (tid, _))| (**tid, index)).collect();
        let edges = || {
            tally
                .waits
                .edges
                .iter()
                .filter(|edge| !matches!(evidence.purposes[edge.tally as usize], Purpose::Lock | Purpose::Turn))
        };
        let waited: Sums<_> = edges().map(|edge| (edge.waiter, f64::from(edge.waited))).collect();
        let mut steps: Vec<_> = threads
            .iter()
            .enumerate()
            .filter_map(|(own, (_, thread))| {
                Some((thread.life.start, own, Step::Start { parent: *index.get(&thread.parent?)? }))
            })
            .collect();
        steps.extend(edges().filter_map(|edge| {
            let is_join = tally.waits.tallies[edge.tally as usize].0.class == Class::Join;
            let step = Step::Wake { waker: index.get(&edge.waker).copied(), waited: edge.waited.into(), is_join };
            Some((edge.time, *index.get(&edge.waiter)?, step))
        }));
        steps.sort_by_key(|(time, ..)| *time);
        let awaiting_requests: Sums<_> =
            tally.io.tallies.values().filter(|io| io.medium.is_none()).flat_map(|io| io.by_thread.iter()).collect();
        let runner = |(&tid, thread): (&Tid, &'a Thread)| {
            let serves = thread.looks.iter().any(|look| look.blockage == Blockage::Poll)
                || awaiting_requests.get(&tid) > 0.05 * thread.lifetime();
            let asleep =
                if tally.schedule.has_switches { thread.times.blocked } else { thread.lifetime() - thread.cpu_time() };
            let is_bystander = thread.is_main || !thread.has_ended || thread.life.end + Nanos::millis(5) > tally.wall;
            let slack = if serves || is_bystander { (asleep - waited.get(&tid)).max(0.0) } else { 0.0 };
            let crowding = ratio(thread.preemption.by_own.total(), thread.times.running);
            (Runner { tid, busy: thread.lifetime() - waited.get(&tid), crowding, slack, serves }, thread)
        };
        Replay { evidence, runners: threads.into_iter().map(runner).collect(), steps }
    }

    /// The time that the run would save, if `cpu_share` of the loss kept a CPU busy.
    pub fn gain(&self, lost: &Sums<Tid>, scale: f64, cpu_share: f64) -> f64 {
        let rate = |(runner, _): &(Runner, &Thread)| {
            ratio(lost.get(&runner.tid) * scale * (1.0 + cpu_share * runner.crowding), runner.busy).clamp(0.0, 0.98)
        };
        let rates: Vec<_> = self.runners.iter().map(rate).collect();
        // Each thread's lead, as of when.
        let mut leads: Vec<_> = self.runners.iter().map(|(_, thread)| (0.0, thread.life.start)).collect();
        let lead_at = |leads: &[(f64, Nanos)], runner: usize, time: Nanos| {
            leads[runner].0 + rates[runner] * (time.min(self.runners[runner].1.life.end) - leads[runner].1).as_f64()
        };
        let mut slacks: Vec<_> = self.runners.iter().map(|(runner, _)| runner.slack).collect();
        for &(time, own, ref step) in &self.steps {
            let lead = match *step {
                Step::Start { parent } => lead_at(&leads, parent, time),
                Step::Wake { waker, waited, is_join } => {
                    let before = (lead_at(&leads, own, time) - rates[own] * waited).max(leads[own].0);
                    match waker {
                        // Work from outside comes as fast as it is taken.
                        Some(waker) if self.runners[waker].0.serves && !is_join => {
                            before.max(lead_at(&leads, waker, time).min(before + waited))
                        }
                        Some(waker) => {
                            let long_gone = (time - self.runners[waker].1.life.end).as_f64();
                            let lead = (before + waited + if is_join { slacks[own] } else { 0.0 })
                                .min(lead_at(&leads, waker, time) + long_gone);
                            slacks[own] =
                                if is_join { slacks[own] - (lead - before - waited).max(0.0) } else { slacks[own] };
                            lead
                        }
                        None => {
                            slacks[own] += waited;
                            before
                        }
                    }
                }
            };
            leads[own] = (lead, time);
        }
        let wall = self.evidence.tally.wall;
        let ends = self.runners.iter().enumerate().map(|(index, (_, thread))| {
            let lead = lead_at(&leads, index, wall);
            (lead, lead + slacks[index] + (wall - thread.life.end).as_f64())
        });
        let (most, allowed) =
            ends.fold((0.0f64, f64::MAX), |(most, allowed), (lead, room)| (most.max(lead), allowed.min(room)));
        most.min(allowed)
    }
}

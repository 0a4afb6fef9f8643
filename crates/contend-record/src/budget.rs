//! The overhead budget. Each kind of observation is charged its events times their cost, as time added to the run.

use std::collections::BTreeMap;

use contend_trace::sampling::{Fact, Observation};
use contend_trace::{Definition, Nanos};

use crate::costs::Costs;
use crate::costs::load::Load;

pub const DEFAULT_BUDGET: f64 = 0.03;

/// The part of the budget that is planned for, in the first second and after it. The rest covers start-up, the report,
/// and costs that no model sees.
const PLANNED: [f64; 2] = [0.5, 0.33];
/// A short run may borrow this much of itself, or it would end before anything was learnt.
const ADVANCE: Nanos = Nanos::millis(150);
/// Experiments give the verdict, so they get these parts of the budget whatever else has cost: of every moment, and
/// more of the first seconds.
const FOR_EXPERIMENTS: [f64; 2] = [0.08, 0.15];
const FIRST_SECONDS: Nanos = Nanos::millis(2000);
/// Savings are capped, so that a quiet hour does not pay for a minute of heavy observation.
const HORIZON: Nanos = Nanos::millis(2000);

pub struct Budget {
    share: f64,
    pub costs: Costs,
    pub load: Load,
    /// Events, and the time that they added to the run.
    spent: BTreeMap<Observation, (u64, f64)>,
    /// The part of the share that is not set aside.
    free: f64,
    balance: f64,
    updated: Nanos,
}

impl Budget {
    pub fn new(share: f64, costs: Costs) -> Budget {
        let (load, spent) = Default::default();
        Budget { share, costs, load, spent, free: 1.0, balance: share * ADVANCE.as_f64(), updated: Nanos::ZERO }
    }

    /// How generous the budget is, against the default.
    pub fn scale(&self) -> f64 {
        self.share / DEFAULT_BUDGET
    }

    /// Leaves a part of the budget to a sampler that keeps its own account.
    pub fn set_aside(&mut self, part: f64) {
        self.free = 1.0 - part;
    }

    pub fn earn(&mut self, now: Nanos) {
        let income = (now - self.updated).as_f64() * self.share * PLANNED[usize::from(now > Nanos::millis(1000))];
        self.balance = (self.balance + income * self.free).min(self.share * HORIZON.as_f64());
        self.updated = now;
    }

    /// Enters time that the program's threads lost side by side, and returns what it added to the run.
    fn enter(&mut self, observation: Observation, events: u64, lost: f64, threads: f64) -> f64 {
        let (delay, total) = (lost / threads.max(1.0), self.spent.entry(observation).or_default());
        *total = (total.0 + events, total.1 + delay);
        delay
    }

    fn debit(&mut self, delay: f64) {
        self.balance = (self.balance - delay).max(-self.share * HORIZON.as_f64());
    }

    /// Counts events that take nothing from other observation: the user asked for them, or they cannot be avoided.
    /// Returns what they added to the run.
    pub fn note_events(&mut self, observation: Observation, count: u64) -> f64 {
        self.note_time(observation, count, self.costs.of(observation) * count as f64)
    }

    /// The same, for events that took `lost` nanoseconds from their threads in all.
    pub fn note_time(&mut self, observation: Observation, count: u64, lost: f64) -> f64 {
        self.enter(observation, count, lost, self.load.parallelism)
    }

    pub fn charge_events(&mut self, observation: Observation, count: u64) {
        let delay = self.note_events(observation, count);
        self.debit(delay);
    }

    /// Charges what an experiment took from `threads` threads in all.
    pub fn charge_experiment(&mut self, lost: Nanos, threads: usize) {
        let delay = self.enter(Observation::Experiment, 0, lost.as_f64(), threads as f64);
        self.debit(delay);
    }

    /// Charges one round of the recorder, as far as it took a CPU from the program. Waking costs a timer's interrupt.
    pub fn charge_recorder(&mut self, worked: Nanos, is_asked_for: bool) {
        let lost = (worked.as_f64() + self.costs.of(Observation::ClockSample)) * self.load.crowding;
        let delay = self.enter(Observation::Recorder, 0, lost, self.load.parallelism);
        self.debit(if is_asked_for { 0.0 } else { delay });
    }

    pub fn affords(&self, cost: Nanos) -> bool {
        self.balance >= cost.as_f64()
    }

    pub fn owes_experiments(&self) -> bool {
        let due =
            FOR_EXPERIMENTS[0] * self.updated.as_f64() + FOR_EXPERIMENTS[1] * self.updated.min(FIRST_SECONDS).as_f64();
        self.spent.get(&Observation::Experiment).is_none_or(|(_, delay)| *delay < self.share * due)
    }

    pub fn is_overdrawn(&self) -> bool {
        self.balance < 0.0
    }

    pub fn predicted_overhead(&self, wall: Nanos) -> f64 {
        let spent: f64 = self.spent.values().map(|(_, delay)| delay).sum();
        spent / (wall.as_f64() - spent).max(wall.as_f64() / 100.0).max(1.0)
    }

    /// The parts of the prediction, for the recording.
    pub fn account(&self) -> impl Iterator<Item = Definition> {
        self.spent.iter().filter(|(_, (_, delay))| *delay >= 1.0).map(|(&observation, &(events, delay))| {
            let (events, delay) = (Some(events).filter(|events| *events > 0), Nanos(delay as u64));
            Definition::Sampling(Fact::Spent { observation, events, delay })
        })
    }
}

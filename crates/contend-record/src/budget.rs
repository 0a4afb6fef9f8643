//! The overhead budget. Each kind of observation is charged its events times their cost, as time added to the run.

use contend_trace::Nanos;

pub const DEFAULT_BUDGET: f64 = 0.03;

/// Costs to the observed thread, as measured in a virtual machine. Bare metal is cheaper.
pub const SAMPLE: Nanos = Nanos(17_000);
pub const FAULT_SAMPLE: Nanos = Nanos(2_000);
pub const SWITCH_RECORD: Nanos = Nanos(150);
/// The sampling timer is stopped and started at every switch.
pub const SWITCH_WHILE_SAMPLING: Nanos = Nanos(1000);
pub const HOOK_RECORD: Nanos = Nanos(50);
pub const CALL_EVENT: Nanos = Nanos(11);
pub const WATCHPOINT_HIT: Nanos = Nanos(17_000);

/// The part of the budget that is planned for, in the first second and after it. The rest covers start-up, the report,
/// and costs that no model sees.
const PLANNED: [f64; 2] = [0.5, 0.33];
/// A short run may borrow this much of itself, or it would end before anything was learnt.
const ADVANCE: Nanos = Nanos::millis(150);
/// Savings are capped, so that a quiet hour does not pay for a minute of heavy observation.
const HORIZON: Nanos = Nanos::millis(2000);

pub struct Budget {
    share: f64,
    spent: f64,
    balance: f64,
    updated: Nanos,
}

impl Budget {
    pub fn new(share: f64) -> Budget {
        Budget { share, spent: 0.0, balance: share * ADVANCE.as_f64(), updated: Nanos::ZERO }
    }

    /// How generous the budget is, against the default.
    pub fn scale(&self) -> f64 {
        self.share / DEFAULT_BUDGET
    }

    pub fn earn(&mut self, now: Nanos) {
        let income = (now - self.updated).as_f64() * self.share * PLANNED[usize::from(now > Nanos::millis(1000))];
        self.balance = (self.balance + income).min(self.share * HORIZON.as_f64());
        self.updated = now;
    }

    /// Charges work that was spread over `threads` threads running side by side.
    pub fn charge(&mut self, cost: Nanos, threads: usize) {
        let delay = cost.as_f64() / threads.max(1) as f64;
        self.spent += delay;
        self.balance = (self.balance - delay).max(-self.share * HORIZON.as_f64());
    }

    /// Counts a cost that the user asked for by name, and that so takes nothing from other observation.
    pub fn note(&mut self, cost: Nanos, threads: usize) {
        self.spent += cost.as_f64() / threads.max(1) as f64;
    }

    pub fn affords(&self, cost: Nanos) -> bool {
        self.balance >= cost.as_f64()
    }

    pub fn is_overdrawn(&self) -> bool {
        self.balance < 0.0
    }

    pub fn predicted_overhead(&self, wall: Nanos) -> f64 {
        self.spent / (wall.as_f64() - self.spent).max(wall.as_f64() / 100.0).max(1.0)
    }
}

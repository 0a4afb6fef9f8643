//! Counts events, and lets them take turns from user space when there are too few counters.
//!
//! The kernel can multiplex too, but then it keeps only one scaled sum. Here the task clock, and cycles and instructions
//! where there are any, stay on; the other events change at the end of each slice; and every slice's readings are kept.

mod access;
mod bank;
mod capacity;
mod launcher;
mod plan;
mod recorded;
mod run;
#[cfg(test)]
mod tests;
mod threads;

use contend_counters::Policy;

use crate::pmu::Group;
pub use recorded::Counters;
pub use run::{Counted, Run, Step, count};
pub use threads::Thread;

#[derive(Clone, Default)]
pub struct Options {
    pub groups: Vec<Group>,
    /// Leave out, without a word, what this machine cannot count.
    pub is_default_set: bool,
    /// How many of the events that take turns may count at once. Without it, only hardware events take turns.
    pub slots: Option<usize>,
    pub policy: Policy,
    /// Also count every event that takes turns without a break, as the truth.
    pub verify: bool,
    pub per_thread: bool,
}

/// What is counted when no event is named.
pub const DEFAULT_SET: &str = "task-clock,context-switches,cpu-migrations,page-faults,cycles,instructions,branches,\
    branch-misses,cache-references,cache-misses,L1-dcache-loads,L1-dcache-load-misses,dTLB-load-misses";

//! Tells a wait that is a loss from one that is idleness.
//!
//! Futexes, condition variables and semaphores serve every purpose. Names decide where they can, and otherwise the
//! pattern of who wakes whom.

use contend_trace::{Class, Spin};

use crate::site::{Site, Sites};
use crate::statistics::ratio;
use crate::tally::waits::{Key, Tally};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Lock,
    /// Equal threads take turns at something, and signal when they are done with it.
    Turn,
    Barrier,
    /// For work, a result, or a timer.
    Work,
}

/// The slow paths of locks that are built on a bare futex.
const LOCK_PATHS: [&str; 12] = [
    "lock_contended",
    "read_contended",
    "write_contended",
    "lock_slow",
    "lock_exclusive_slow",
    "lock_shared_slow",
    "lock_upgradable_slow",
    "wait_for_readers",
    "lll_lock_wait",
    "mutex_lock",
    "mutex_timedlock",
    "pthread_rwlock",
];
const SIGNAL_PATHS: [&str; 5] = ["Condvar", "cond_", "condition_variable", "thread::park", "Parker::park"];

/// Whether a futex wait at this site is for a lock. `expects_two` is how most locks, and little else, use one.
pub fn is_lock_futex(site: &Site, expects_two: bool) -> bool {
    site.calls_any(&LOCK_PATHS) || (expects_two && !site.calls_any(&SIGNAL_PATHS))
}

pub fn is_named_lock(site: &Site) -> bool {
    site.is_named("lock") && !site.is_named("block") && !site.is_named("clock")
}

pub fn is_spinning_barrier(site: &Site, spin: Spin) -> bool {
    is_named_barrier(site) || (spin.counts_in && !spin.acquires && site.library.is_none() && !is_named_lock(site))
}

fn is_named_barrier(site: &Site) -> bool {
    site.is_named("barrier") || site.calls_any(&["latch"])
}

pub fn of(key: &Key, waits: &Tally, sites: &Sites<'_>) -> Purpose {
    let (site, total) = (sites.of(key.stack), waits.by_thread.total());
    match key.class {
        // A barrier's own lock is part of the barrier, and too brief to matter.
        Class::Futex if site.calls_any(&["sync::barrier"]) && site.calls_any(&LOCK_PATHS) => Purpose::Work,
        class if class.is_lock() => Purpose::Lock,
        Class::Barrier => Purpose::Barrier,
        Class::Futex if is_lock_futex(&site, waits.count >= 8 && waits.lock_like > 0.9 * total) => Purpose::Lock,
        Class::Futex | Class::Condition | Class::Semaphore => {
            // The last to arrive at a barrier broadcasts from right beside where the others wait.
            let is_beside = |other: &Site| {
                other.place.function == site.place.function
                    && other.place.line.unwrap_or(0).abs_diff(site.place.line.unwrap_or(0)) <= 12
            };
            let from_beside = waits
                .ended_by
                .iter()
                .filter(|((_, stack), _)| is_beside(&sites.of(*stack)))
                .map(|(_, time)| time)
                .sum();
            let by_equals =
                waits.enders.iter().filter(|(tid, _)| waits.by_thread.get(tid) > 0.0).map(|(_, count)| count).sum();
            let (returns, after_signalling) = waits.returns;
            if is_named_barrier(&site)
                || (waits.broadcast > 0.8 * total
                    && ratio(from_beside, waits.ended_by.total()) > 0.98
                    && waits.count >= 4)
            {
                Purpose::Barrier
            } else if returns >= 10
                && f64::from(after_signalling) >= 0.8 * f64::from(returns)
                && ratio(by_equals, waits.enders.total()) >= 0.97
            {
                Purpose::Turn
            } else {
                Purpose::Work
            }
        }
        _ => Purpose::Work,
    }
}

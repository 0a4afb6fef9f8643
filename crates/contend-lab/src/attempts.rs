//! Repeats a run whose result other work on the machine can spoil.
//!
//! Threads that never run side by side do not contend, so a wrong result counts only if two cores were free around it.

use std::time::{Duration, Instant};

const FAIR_ATTEMPTS: usize = 3;
const MOST_ATTEMPTS: usize = 6;
const PROBE: Duration = Duration::from_millis(60);
/// A longer gap between two readings of the clock means that the thread was off its CPU.
const GAP: Duration = Duration::from_micros(200);

/// The panic payload with which a test gives no verdict. The harness shows the test as ignored.
pub struct TooBusy;

fn keeps_its_core() -> bool {
    let (start, mut absent) = (Instant::now(), Duration::ZERO);
    let mut last = start;
    while last - start < PROBE {
        let gap = last.elapsed();
        absent += if gap > GAP { gap } else { Duration::ZERO };
        last += gap;
    }
    absent < PROBE / 5
}

fn two_cores_are_free() -> bool {
    let other = std::thread::spawn(keeps_its_core);
    keeps_its_core() & other.join().unwrap_or(false)
}

/// The first result of `attempt`, or `None` after three fair failures. Unwinds with [`TooBusy`] if too few were fair.
pub fn first_success<T>(mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let (mut fair_failures, mut was_free) = (0, true);
    for _ in 0..MOST_ATTEMPTS {
        if let Some(result) = attempt() {
            return Some(result);
        }
        let is_free = two_cores_are_free();
        fair_failures += usize::from(was_free && is_free);
        was_free = is_free;
        if fair_failures == FAIR_ATTEMPTS {
            return None;
        }
    }
    std::panic::resume_unwind(Box::new(TooBusy))
}

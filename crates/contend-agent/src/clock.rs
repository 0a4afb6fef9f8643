//! The agent's clock: the cycle counter, or the kernel's clock where the recorder does not trust that.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};

use crate::arch;

static KERNEL_CLOCK: AtomicUsize = AtomicUsize::new(0);
static TICKS_PER_MICROSECOND: AtomicU64 = AtomicU64::new(1);

pub fn set(kernel_clock: Option<usize>, ticks_per_microsecond: u64) {
    KERNEL_CLOCK.store(kernel_clock.unwrap_or(0), Relaxed);
    TICKS_PER_MICROSECOND.store(ticks_per_microsecond, Relaxed);
}

pub fn is_cycle_counter() -> bool {
    KERNEL_CLOCK.load(Relaxed) == 0
}

#[inline(always)]
pub fn now() -> u64 {
    if is_cycle_counter() { arch::cycles() } else { kernel_now() }
}

#[cold]
fn kernel_now() -> u64 {
    const MONOTONIC: i32 = 1;
    // SAFETY: this is the vDSO's `clock_gettime`, found by the recorder on the same kernel.
    let read: extern "C" fn(i32, &mut [u64; 2]) = unsafe { core::mem::transmute(KERNEL_CLOCK.load(Relaxed)) };
    let mut time = [0; 2];
    read(MONOTONIC, &mut time);
    time[0] * 1_000_000_000 + time[1]
}

/// Roughly: for thresholds, not for measurements.
#[inline]
pub fn ticks(nanoseconds: u64) -> u64 {
    nanoseconds * TICKS_PER_MICROSECOND.load(Relaxed) / 1000
}

pub fn microseconds(ticks: u64) -> u64 {
    ticks / TICKS_PER_MICROSECOND.load(Relaxed).max(1)
}

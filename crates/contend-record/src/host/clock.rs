//! One time base for the kernel's records and the agent's.
//!
//! The kernel stamps with `CLOCK_MONOTONIC`, which is slewed. The agent reads the cycle counter. Each round pairs the
//! two afresh, so that the error never exceeds one round's drift.

use contend_trace::Nanos;
use rustix::time::{ClockId, clock_gettime};

use super::processor::cycles;

#[derive(Clone, Copy)]
struct Pair {
    ticks: u64,
    kernel: u64,
}

#[derive(Clone, Copy)]
pub struct Clock {
    uses_cycles: bool,
    origin: u64,
    /// The rate is measured from `older`, which trails `latest` by a second or two.
    older: Pair,
    newer: Pair,
    latest: Pair,
    /// Nanoseconds per tick, times 2^32.
    rate: i64,
}

fn read(id: ClockId) -> u64 {
    let time = clock_gettime(id);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// The CPU time that the recorder has used.
pub fn own_cpu_time() -> Nanos {
    Nanos(read(ClockId::ThreadCPUTime))
}

/// The kernel keeps the counter as its own clock source only while it finds it steady and in step across CPUs.
pub fn cycle_counter_is_steady() -> bool {
    let source = super::read_setting("/sys/devices/system/clocksource/clocksource0/current_clocksource");
    source.as_deref() == Some("tsc") && std::env::var_os("CONTEND_CLOCK").is_none_or(|clock| clock != "kernel")
}

fn pair(uses_cycles: bool) -> Pair {
    let attempt = |_| {
        let (before, kernel, after) = (cycles(), read(ClockId::Monotonic), cycles());
        let width = after.wrapping_sub(before);
        (width, Pair { ticks: if uses_cycles { before + width / 2 } else { kernel }, kernel })
    };
    (0..3).map(attempt).min_by_key(|(width, _)| *width).expect("three attempts").1
}

impl Clock {
    pub fn start(uses_cycles: bool) -> Clock {
        let first = pair(uses_cycles);
        let mut clock =
            Clock { uses_cycles, origin: first.kernel, older: first, newer: first, latest: first, rate: 1 << 32 };
        while clock.now() < Nanos::micros(20) {}
        clock.calibrate();
        clock
    }

    pub fn uses_cycles(&self) -> bool {
        self.uses_cycles
    }

    pub fn calibrate(&mut self) {
        self.latest = pair(self.uses_cycles);
        if self.latest.kernel - self.newer.kernel > 1_000_000_000 {
            (self.older, self.newer) = (self.newer, self.latest);
        }
        if let ticks @ 1.. = self.latest.ticks.saturating_sub(self.older.ticks) {
            self.rate = ((u128::from(self.latest.kernel - self.older.kernel) << 32) / u128::from(ticks)).max(1) as i64;
        }
    }

    pub fn now(&self) -> Nanos {
        self.of_kernel(read(ClockId::Monotonic))
    }

    pub fn of_kernel(&self, time: u64) -> Nanos {
        Nanos(time.saturating_sub(self.origin))
    }

    #[inline]
    fn scale(&self, ticks: i64) -> i64 {
        // The high half of a product comes free, and shifting the whole of it does not.
        ((i128::from(ticks << 4) * i128::from(self.rate << 28)) >> 64) as i64
    }

    #[inline]
    pub fn of_ticks(&self, ticks: u64) -> Nanos {
        let latest = self.latest.kernel.wrapping_sub(self.origin) as i64;
        Nanos(latest.wrapping_add(self.scale(ticks.wrapping_sub(self.latest.ticks) as i64)).max(0) as u64)
    }

    pub fn length(&self, ticks: u64) -> Nanos {
        Nanos(self.scale(ticks as i64).max(0) as u64)
    }

    pub fn ticks_in(&self, length: Nanos) -> u64 {
        ((u128::from(length.0) << 32) / self.rate as u128) as u64
    }

    pub fn ticks_now(&self) -> u64 {
        pair(self.uses_cycles).ticks
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_map_onto_the_kernels_clock() {
        for uses_cycles in [cycle_counter_is_steady(), false] {
            let mut clock = Clock::start(uses_cycles);
            std::thread::sleep(std::time::Duration::from_millis(5));
            let (before, ticks, after) = (clock.now(), clock.ticks_now(), clock.now());
            std::thread::sleep(std::time::Duration::from_millis(5));
            clock.calibrate();
            assert!((before - Nanos::micros(50)..after + Nanos::micros(50)).contains(&clock.of_ticks(ticks)));
        }
    }
}

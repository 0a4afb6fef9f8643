//! The timetable of one experiment: a row of equal windows, some of which have a soloist.
//!
//! Each thread reads the timetable against its own clock. No thread tells another when to stop or go, so a hold ends
//! on time whatever happens to the recorder.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64};

/// Pass counters per thread, and so the most blocks that one experiment can tell apart.
pub const COUNTERS: usize = 32;
pub const MAX_WINDOWS: usize = 32;

/// Who may run during a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Everyone,
    /// Whichever thread is on this CPU. The others spin, so the scheduler sees no change.
    Cpu(u32),
    /// The thread in this slot. The others sleep, which suits long windows around blocking calls.
    Thread(u32),
}

impl Role {
    fn pack(self) -> u64 {
        match self {
            Role::Everyone => 0,
            Role::Cpu(cpu) => 1 << 32 | u64::from(cpu),
            Role::Thread(slot) => 2 << 32 | u64::from(slot),
        }
    }

    fn unpack(word: u64) -> Role {
        match word >> 32 {
            1 => Role::Cpu(word as u32),
            2 => Role::Thread(word as u32),
            _ => Role::Everyone,
        }
    }
}

#[repr(C, align(64))]
pub struct Plan {
    /// Zero between experiments; otherwise different for each.
    serial: AtomicU32,
    windows: AtomicU32,
    start: AtomicU64,
    window_ticks: AtomicU64,
    roles: [AtomicU64; MAX_WINDOWS],
}

impl Plan {
    pub fn publish(&self, serial: u32, start: u64, window_ticks: u64, roles: &[Role]) {
        for (cell, role) in self.roles.iter().zip(roles) {
            cell.store(role.pack(), Relaxed);
        }
        self.windows.store(roles.len() as u32, Relaxed);
        self.start.store(start, Relaxed);
        self.window_ticks.store(window_ticks, Relaxed);
        self.serial.store(serial, Release);
    }

    pub fn withdraw(&self) {
        self.serial.store(0, Release);
    }

    #[inline]
    pub fn serial(&self) -> u32 {
        self.serial.load(Acquire)
    }

    #[inline]
    pub fn window_ticks(&self) -> u64 {
        self.window_ticks.load(Relaxed)
    }

    /// The role and the end of the window that `now` falls in.
    #[inline]
    pub fn window_at(&self, now: u64) -> Option<(Role, u64)> {
        if self.serial() == 0 {
            return None;
        }
        let (start, length) = (self.start.load(Relaxed), self.window_ticks.load(Relaxed));
        let index = now.checked_sub(start)?.checked_div(length)?;
        let roles = self.roles.get(..self.windows.load(Relaxed) as usize)?;
        let role = Role::unpack(roles.get(index as usize)?.load(Relaxed));
        Some((role, start.wrapping_add((index + 1).wrapping_mul(length))))
    }
}

/// What a live probe hands to the agent: its block, and the counter that it counts down.
#[derive(Clone, Copy)]
pub struct TickWord(pub u32);

impl TickWord {
    pub fn new(block: u32, counter: usize) -> TickWord {
        TickWord(block * COUNTERS as u32 + counter as u32)
    }

    pub fn block(self) -> u32 {
        self.0 / COUNTERS as u32
    }

    pub fn counter(self) -> usize {
        self.0 as usize % COUNTERS
    }
}

//! The entries and exits of the functions named by `--probe`, and the marks, of one thread.
//!
//! A signal handler may interrupt a probe and run probes of its own. So a writer first reserves a cell, in one
//! instruction, and then fills it, tag last. The tag holds the lap, by which the reader tells a filled cell.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub const CALL_CELLS: usize = 128 * 1024;
pub const MAX_FUNCTIONS: u32 = crate::MARK;
const LAP: u64 = 0xff << 24;

#[repr(C)]
pub struct CallCell {
    pub time: AtomicU64,
    /// From the top: 32 bits of the stack pointer, 8 of the lap plus one, 23 of the function or mark, and 1 for an
    /// exit.
    pub tag: AtomicU64,
}

#[repr(C, align(4096))]
pub struct CallRing {
    pub cells: [CallCell; CALL_CELLS],
    /// Cells reserved so far.
    pub head: AtomicU64,
    /// Cells below this may be filled.
    pub limit: AtomicU64,
    /// Marks that found no room.
    pub lost: AtomicU64,
}

#[derive(Clone, Copy)]
pub struct CallEvent {
    pub time: u64,
    /// A probed function's block, or a [`crate::MarkWord`].
    pub function: u32,
    pub is_exit: bool,
    pub sp: u32,
}

impl CallRing {
    #[inline]
    fn lap(position: u64) -> u8 {
        ((position / CALL_CELLS as u64) as u8).wrapping_add(1)
    }

    #[inline(always)]
    pub fn fill(&self, position: u64, event: CallEvent) {
        let cell = &self.cells[position as usize % CALL_CELLS];
        let low = u32::from(Self::lap(position)) << 24 | event.function << 1 | u32::from(event.is_exit);
        cell.time.store(event.time, Release);
        cell.tag.store(u64::from(event.sp) << 32 | u64::from(low), Release);
    }

    /// Fills a mark's cell, and one after it for each pair of values. Such a cell must not look filled on its own, so
    /// it has the last lap, and the byte that this displaces goes where a call has its stack pointer.
    #[inline(always)]
    pub fn fill_with<const PAIRS: usize>(&self, position: u64, mut event: CallEvent, pairs: [[u64; 2]; PAIRS]) {
        for (index, [first, second]) in pairs.into_iter().enumerate() {
            let position = position + 1 + index as u64;
            let cell = &self.cells[position as usize % CALL_CELLS];
            cell.time.store(first, Relaxed);
            cell.tag.store(second & !LAP | u64::from(Self::lap(position).wrapping_sub(1)) << 24, Relaxed);
            event.sp |= (((second & LAP) >> 24) as u32) << (8 * index);
        }
        self.fill(position, event);
    }

    /// A pair of the values that go with the `event` at `position`.
    #[inline(always)]
    pub fn pair(&self, position: u64, event: CallEvent, index: usize) -> [u64; 2] {
        let cell = &self.cells[(position as usize + 1 + index) % CALL_CELLS];
        [cell.time.load(Relaxed), cell.tag.load(Relaxed) & !LAP | u64::from((event.sp >> (8 * index)) as u8) << 24]
    }

    /// The event at `position`, once its writer has finished.
    #[inline]
    pub fn read(&self, position: u64) -> Option<CallEvent> {
        let cell = &self.cells[position as usize % CALL_CELLS];
        let tag = cell.tag.load(Acquire);
        ((tag >> 24) as u8 == Self::lap(position)).then(|| CallEvent {
            time: cell.time.load(Acquire),
            function: (tag as u32 >> 1) % (2 * MAX_FUNCTIONS),
            is_exit: tag & 1 != 0,
            sp: (tag >> 32) as u32,
        })
    }

    /// Frees the cells below `position`.
    pub fn release(&self, position: u64) {
        self.limit.store(position.wrapping_add(CALL_CELLS as u64), Release);
    }
}

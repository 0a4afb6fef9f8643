//! The names of markers, their groups and their string arguments, each kept once for all processes.
//!
//! An entry is filled first and then published in the hash table by one exchange, so no writer waits for another.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use crate::MAX_INDEX;

pub const MAX_TEXTS: u32 = MAX_INDEX;
/// Each part of an entry is cut to this.
pub const MAX_TEXT_BYTES: usize = 120;
const PARTS: usize = 4;

/// What an entry says besides its strings. All zeroes for a plain string, and for a group.
#[derive(Clone, Copy, Default)]
pub struct Shape {
    pub kind: u8,
    pub line: u32,
    /// Four bits for each argument, from the low end, as `contend.h` numbers them.
    pub types: u16,
}

#[repr(C, align(64))]
pub struct Text {
    /// Written last, and never zero.
    hash: AtomicU64,
    shape: AtomicU64,
    gate: AtomicU8,
    lengths: [AtomicU8; PARTS],
    parts: [[AtomicU8; MAX_TEXT_BYTES]; PARTS],
}

#[repr(C, align(4096))]
pub struct Texts {
    used: AtomicU32,
    /// Nonzero once something did not fit.
    pub overflowed: AtomicU32,
    table: [AtomicU32; 2 * MAX_TEXTS as usize],
    /// The first stands for whatever did not fit.
    entries: [Text; MAX_TEXTS as usize],
}

impl Texts {
    /// The index of the entry with these parts: a name, and for a marker its group, arguments and file. A new one
    /// is made only below `limit`.
    pub fn intern(&self, shape: Shape, parts: &[&[u8]], limit: u32) -> Option<u32> {
        let parts = || parts.iter().map(|part| part.get(..MAX_TEXT_BYTES).unwrap_or(part));
        let shape = u64::from(shape.line) << 32 | u64::from(shape.types) << 8 | u64::from(shape.kind);
        let mix = |hash: u64, value: u64| (hash.rotate_left(23) ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let add =
            |hash, part: &[u8]| part.iter().fold(mix(hash, !(part.len() as u64)), |hash, &byte| mix(hash, byte.into()));
        let hash = parts().fold(mix(1, shape), add) | 1;
        let mut own = None;
        for step in 0..self.table.len() {
            let slot = &self.table[((hash >> 40) as usize + step) % self.table.len()];
            let mut index = slot.load(Acquire);
            if index == 0 {
                own = own.or_else(|| self.fill(hash, shape, parts(), limit));
                match slot.compare_exchange(0, own?, AcqRel, Acquire) {
                    Ok(_) => return own,
                    Err(other) => index = other,
                }
            }
            if self.get(index)?.hash.load(Relaxed) == hash {
                return Some(index);
            }
        }
        None
    }

    fn fill<'a>(&self, hash: u64, shape: u64, parts: impl Iterator<Item = &'a [u8]>, limit: u32) -> Option<u32> {
        let Ok(before) =
            self.used.try_update(Relaxed, Relaxed, |used| (used < limit.min(MAX_TEXTS) - 1).then(|| used + 1))
        else {
            self.overflowed.store(1, Relaxed);
            return None;
        };
        let entry = self.get(before + 1)?;
        for ((part, cells), length) in parts.zip(&entry.parts).zip(&entry.lengths) {
            cells.iter().zip(part).for_each(|(cell, &byte)| cell.store(byte, Relaxed));
            length.store(part.len() as u8, Relaxed);
        }
        entry.shape.store(shape, Relaxed);
        entry.gate.store(1, Relaxed);
        entry.hash.store(hash, Release);
        Some(before + 1)
    }

    /// The program reads this at every marker of the group: 1 while they record.
    pub fn gate_of(&self, group: &[u8]) -> Option<&AtomicU8> {
        Some(&self.get(self.intern(Shape::default(), &[group], MAX_TEXTS)?)?.gate)
    }

    pub fn get(&self, index: u32) -> Option<&Text> {
        self.entries.get(index as usize)
    }

    /// The highest index so far. The latest entries may not be complete yet.
    pub fn last(&self) -> u32 {
        self.used.load(Acquire).min(MAX_TEXTS - 1)
    }
}

impl Text {
    /// None until the entry is complete.
    pub fn shape(&self) -> Option<Shape> {
        let is_complete = self.hash.load(Acquire) != 0;
        let shape = self.shape.load(Relaxed);
        is_complete.then_some(Shape { kind: shape as u8, line: (shape >> 32) as u32, types: (shape >> 8) as u16 })
    }

    pub fn parts(&self) -> [impl Iterator<Item = u8>; PARTS] {
        core::array::from_fn(|part| {
            self.parts[part].iter().take(self.lengths[part].load(Relaxed).into()).map(|cell| cell.load(Relaxed))
        })
    }
}

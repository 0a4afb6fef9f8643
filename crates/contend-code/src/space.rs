//! The record of which bytes of one process belong to probes.
//!
//! A code byte is *changed* by at most one probe. A byte that a probe relies on is *frozen*, and never changed.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::range_set::RangeSet;

/// Trampolines start on this boundary and fill whole multiples of it, so that neighbours make one write.
pub(crate) const TRAMPOLINE_ALIGNMENT: u64 = 16;

/// The trampoline zones of one process, and the code bytes that its probes have claimed.
#[derive(Clone, Debug, Default)]
pub struct Space {
    zones: RangeSet,
    free: RangeSet,
    changed: RangeSet,
    frozen: RangeSet,
    pieces: BTreeMap<u64, Piece>,
}

/// A stretch of our own code that stands for one instruction of the program.
#[derive(Clone, Copy, Debug)]
struct Piece {
    end: u64,
    origin: u64,
}

impl Space {
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds executable memory that nothing else uses. Bytes that are already in a zone keep their state.
    pub fn add_zone(&mut self, zone: Range<u64>) {
        let mut fresh = RangeSet::from_iter([zone.clone()]);
        self.zones.above(0).for_each(|known| fresh.remove(&known));
        fresh.above(0).for_each(|range| self.free.insert(range));
        self.zones.insert(zone);
    }

    /// Drops the probes of code that was unmapped, and frees their trampolines.
    pub fn forget(&mut self, code: Range<u64>) {
        self.pieces.retain(|&start, piece| {
            let gone = code.contains(&piece.origin);
            if gone && self.zones.contains(start) {
                self.free.insert(start..piece.end);
            }
            !gone
        });
        for set in [&mut self.zones, &mut self.free, &mut self.changed, &mut self.frozen] {
            set.remove(&code);
        }
    }

    /// For an address in a trampoline or pad, the program's instruction that is probed or about to run there.
    pub fn origin(&self, address: u64) -> Option<u64> {
        let (_, piece) = self.pieces.range(..=address).next_back()?;
        (address < piece.end).then_some(piece.origin)
    }

    pub(crate) fn is_free(&self, zone_bytes: &Range<u64>) -> bool {
        self.free.covers(zone_bytes)
    }

    /// The aligned start, among `starts` and nearest to `near`, of `size` free bytes.
    pub(crate) fn find_free(&self, size: u64, starts: &Range<u64>, near: u64) -> Option<u64> {
        let fit = |gap: Range<u64>| {
            let lowest = gap.start.max(starts.start).checked_next_multiple_of(TRAMPOLINE_ALIGNMENT)?;
            let highest = gap.end.checked_sub(size)?.min(starts.end.checked_sub(1)?) & !(TRAMPOLINE_ALIGNMENT - 1);
            (lowest <= highest).then(|| (near & !(TRAMPOLINE_ALIGNMENT - 1)).clamp(lowest, highest))
        };
        let below = self.free.below(near).take_while(|gap| gap.end > starts.start).find_map(fit);
        let above = self.free.above(near).take_while(|gap| gap.start < starts.end).find_map(fit);
        below.into_iter().chain(above).min_by_key(|start| start.abs_diff(near))
    }

    /// Records that `bytes`, in a zone or in dead code, stand for the instruction at `origin`.
    pub(crate) fn occupy(&mut self, bytes: Range<u64>, origin: u64) {
        if !bytes.is_empty() {
            self.free.remove(&bytes);
            self.pieces.insert(bytes.start, Piece { end: bytes.end, origin });
        }
    }

    pub(crate) fn may_change(&self, code: &Range<u64>) -> bool {
        !self.changed.overlaps(code) && !self.frozen.overlaps(code)
    }

    pub(crate) fn may_rely_on(&self, code: &Range<u64>) -> bool {
        !self.changed.overlaps(code)
    }

    pub(crate) fn change(&mut self, code: Range<u64>) {
        self.changed.insert(code);
    }

    pub(crate) fn freeze(&mut self, code: Range<u64>) {
        self.frozen.insert(code);
    }
}

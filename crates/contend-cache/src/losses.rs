//! The lines that caches have lost to other cores' writes, and which of their bytes have been written since.
//!
//! A *unit* is what cores take from each other: see [`crate::Machine::coherence_bytes`].

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::front::Path;
use crate::ledger::Charge;

const FEWEST_TO_SWEEP: usize = 1 << 14;

#[derive(Clone, Copy)]
pub struct Loss {
    pub level: u8,
    pub cache: u16,
    /// In that cache's own lines.
    pub line: u64,
    pub foreign: u64,
    pub writer: Charge,
    pub address: u64,
}

pub struct Losses {
    by_unit: FxHashMap<u64, Vec<Loss>>,
    /// First-level lines in a unit.
    unit_lines: u64,
    after_sweep: usize,
}

impl Losses {
    pub fn new(unit_lines: u64) -> Losses {
        Losses { by_unit: FxHashMap::default(), unit_lines, after_sweep: 0 }
    }

    pub fn add(&mut self, unit: u64, loss: Loss) {
        self.by_unit.entry(unit).or_default().push(loss);
    }

    pub fn note_written(&mut self, line: u64, mask: u64, writer: &Path) {
        let losses = self.by_unit.get_mut(&(line / self.unit_lines)).into_iter().flatten();
        losses.filter(|loss| writer[usize::from(loss.level)] != loss.cache).for_each(|loss| loss.foreign |= mask);
    }

    /// Keeps those of a unit that `keep` wants, and says whether there are any.
    pub fn retain(&mut self, unit: u64, keep: impl FnMut(&Loss) -> bool) -> bool {
        self.by_unit.get_mut(&unit).is_some_and(|losses| {
            losses.retain(keep);
            !losses.is_empty()
        })
    }

    /// Now and then, drops the losses that no longer matter.
    pub fn sweep(&mut self, mut matters: impl FnMut(&Loss) -> bool) {
        if self.by_unit.len() >= FEWEST_TO_SWEEP + 2 * self.after_sweep {
            self.by_unit.retain(|_, losses| {
                losses.retain(&mut matters);
                !losses.is_empty()
            });
            self.after_sweep = self.by_unit.len();
        }
    }

    pub fn forget(&mut self, units: &Range<u64>) {
        self.by_unit.retain(|unit, _| !units.contains(unit));
    }
}

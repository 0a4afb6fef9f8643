//! The lines that caches have lost to other cores' writes, and which of their bytes have been written since.
//!
//! A *unit* is what cores take from each other: see [`crate::Machine::coherence_bytes`].

use std::ops::Range;

use crate::front::Path;
use crate::ledger::Charge;
use crate::pages::Pages;

const FEWEST_TO_SWEEP: usize = 1 << 14;
/// A sweep reads every entry, so it waits for enough losses to pay for that.
const ENTRIES_PER_LOSS: usize = 32;

#[derive(Clone, Copy, Default)]
pub struct Loss {
    pub level: u8,
    pub cache: u16,
    /// In that cache's own lines.
    pub line: u64,
    pub foreign: u64,
    pub writer: Charge,
    pub address: u64,
}

/// Lines change hands in long runs of neighbours, so their losses are found through pages, and lie side by side.
pub struct Losses {
    /// By unit: the index of its first link, or 0.
    firsts: Pages<u32>,
    /// A loss, and the index of its unit's next. The one at 0 is unused.
    links: Vec<(Loss, u32)>,
    free: Vec<u32>,
    /// First-level lines in a unit.
    unit_lines: u64,
    after_sweep: usize,
}

impl Losses {
    pub fn new(unit_lines: u64) -> Losses {
        Losses { firsts: Pages::new(), links: vec![Default::default()], free: Vec::new(), unit_lines, after_sweep: 0 }
    }

    pub fn add(&mut self, unit: u64, loss: Loss) {
        let index = self.free.pop().unwrap_or_else(|| {
            self.links.push(Default::default());
            self.links.len() as u32 - 1
        });
        let entry = self.firsts.index(unit) as usize;
        self.links[index as usize] = (loss, std::mem::replace(&mut self.firsts.entries[entry], index));
    }

    pub fn note_written(&mut self, line: u64, mask: u64, writer: &Path) {
        self.retain(line / self.unit_lines, |loss| {
            loss.foreign |= if writer[usize::from(loss.level)] != loss.cache { mask } else { 0 };
            true
        });
    }

    /// Keeps those of a unit that `keep` wants, and says whether there are any.
    pub fn retain(&mut self, unit: u64, keep: impl FnMut(&mut Loss) -> bool) -> bool {
        self.firsts.find(unit).is_some_and(|entry| self.retain_at(entry as usize, keep))
    }

    fn retain_at(&mut self, entry: usize, mut keep: impl FnMut(&mut Loss) -> bool) -> bool {
        let (mut last_kept, mut index) = (None::<usize>, self.firsts.entries[entry]);
        while index != 0 {
            let (loss, next) = &mut self.links[index as usize];
            let next = *next;
            if keep(loss) {
                last_kept = Some(index as usize);
            } else {
                *last_kept.map_or(&mut self.firsts.entries[entry], |kept| &mut self.links[kept].1) = next;
                self.free.push(index);
            }
            index = next;
        }
        last_kept.is_some()
    }

    fn count(&self) -> usize {
        self.links.len() - self.free.len()
    }

    /// Now and then, drops the losses that no longer matter.
    pub fn sweep(&mut self, mut matters: impl FnMut(&mut Loss) -> bool) {
        if self.count() >= FEWEST_TO_SWEEP + 2 * self.after_sweep + self.firsts.entries.len() / ENTRIES_PER_LOSS {
            (0..self.firsts.entries.len()).for_each(|entry| _ = self.retain_at(entry, &mut matters));
            self.after_sweep = self.count();
        }
    }

    pub fn forget(&mut self, units: &Range<u64>) {
        self.firsts.within(units).into_iter().for_each(|entry| _ = self.retain_at(entry as usize, |_| false));
        self.firsts.release(units);
    }
}

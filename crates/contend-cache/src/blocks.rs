//! Straight runs of code, and the records that say that one ran.
//!
//! A record is the block's number, and then the words from which the addresses of its accesses follow.

use crate::ledger::{Ledger, SiteId};
use crate::shadow;

/// Past this many accesses, all blocks are forgotten and must be defined again.
const MOST_ACCESSES: usize = 1 << 21;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    Read = 0,
    /// Reading and writing one place is one write.
    Write = 1,
    /// Of an instruction.
    Fetch = 2,
}

#[derive(Clone, Copy, Debug)]
pub struct Access {
    /// The address is the record's word with this index, plus `offset`.
    pub word: u8,
    pub offset: u64,
    pub size: u16,
    pub kind: Kind,
    pub site: SiteId,
}

impl Access {
    #[inline(always)]
    pub(crate) fn address(&self, record: &[u64]) -> u64 {
        record[usize::from(self.word)].wrapping_add(self.offset)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Block {
    /// The length of its record.
    pub words: u16,
    /// How long it takes when nothing misses.
    pub cycles: u16,
    /// [`crate::Emulator::run`] stops before such a block, unless told otherwise.
    pub may_spin: bool,
    pub accesses: Vec<Access>,
}

#[derive(Clone, Copy, Default)]
pub struct Entry {
    pub runs: u64,
    pub first: u32,
    pub end: u32,
    /// Zero if the block is not defined.
    pub words: u16,
    pub cycles: u16,
    pub may_spin: bool,
}

#[derive(Default)]
pub struct Blocks {
    pub entries: Vec<Entry>,
    pub accesses: Vec<Access>,
    /// Counts unwanted accesses too, so that all emulators of a run forget at the same time.
    offered: usize,
}

impl Blocks {
    pub fn define(&mut self, number: u32, block: &Block, with_fetches: bool, ledger: &mut Ledger) {
        if self.offered > MOST_ACCESSES {
            self.retire(ledger);
        }
        self.offered += block.accesses.len();
        let first = self.accesses.len() as u32;
        let is_wanted = |access: &&Access| access.size > 0 && (with_fetches || access.kind != Kind::Fetch);
        self.accesses.extend(block.accesses.iter().filter(is_wanted).take(shadow::BATCH as usize));
        if self.entries.len() <= number as usize {
            self.entries.resize(number as usize + 1, Entry::default());
        }
        let (&Block { words, cycles, may_spin, .. }, end) = (block, self.accesses.len() as u32);
        self.entries[number as usize] = Entry { runs: 0, first, end, words, cycles, may_spin };
    }

    #[inline(always)]
    pub fn entry(&self, header: u64) -> Option<&Entry> {
        self.entries.get(header as usize).filter(|entry| entry.words != 0)
    }

    pub fn accesses(&self, entry: &Entry) -> &[Access] {
        &self.accesses[entry.first as usize..entry.end as usize]
    }

    /// Credits the sites with their accesses, and forgets the blocks.
    pub fn retire(&mut self, ledger: &mut Ledger) {
        for entry in std::mem::take(&mut self.entries) {
            self.accesses(&entry).iter().for_each(|access| ledger.sites[access.site as usize].accesses += entry.runs);
        }
        self.accesses.clear();
        self.offered = 0;
    }
}

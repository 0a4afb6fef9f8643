//! Straight runs of code, and the records that say that one ran.
//!
//! A record is the block's number, and then the words from which the addresses of its accesses follow.

use crate::hits::Code;
use crate::ledger::{Ledger, SiteId};

/// Past this many accesses, all blocks are forgotten and must be defined again.
pub const MOST_ACCESSES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Read,
    /// Reading and writing one place is one write.
    Write,
    /// Of an instruction.
    Fetch,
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

#[derive(Clone, Copy)]
pub struct Entry {
    pub runs: u64,
    /// The place of its machine code, or zero.
    pub code: u32,
    first: u32,
    count: u16,
    /// Zero if the block is not defined.
    pub words: u16,
    pub cycles: u16,
    pub may_spin: bool,
}

/// Numbers are never used again, so most of the table is unused. It takes no memory until it is written.
#[allow(unsafe_code)]
fn undefined(count: usize) -> Box<[Entry]> {
    // SAFETY: an entry holds only numbers and a `bool`, for which zeroes are valid.
    unsafe { Box::new_zeroed_slice(count).assume_init() }
}

#[derive(Default)]
pub struct Blocks {
    entries: Box<[Entry]>,
    defined: Vec<u32>,
    highest: usize,
    accesses: Vec<Access>,
    /// Whether the machine is one whose blocks can be compiled.
    is_quick: bool,
    code: Option<Code>,
    /// Counts unwanted accesses too, so that all emulators of a run forget at the same time.
    offered: usize,
}

impl Blocks {
    pub fn new(is_quick: bool) -> Blocks {
        Blocks { is_quick, ..Blocks::default() }
    }

    pub fn define(&mut self, number: u32, block: &Block, with_fetches: bool, ledger: &mut Ledger) {
        self.highest = self.highest.max(number as usize);
        if self.offered > MOST_ACCESSES || self.entries.len() <= number as usize {
            self.retire(ledger);
            self.entries = undefined(self.highest + MOST_ACCESSES);
            self.code = self.is_quick.then(Code::new).flatten();
        }
        self.defined.push(number);
        self.offered += block.accesses.len() + 1;
        let (&Block { words, cycles, may_spin, .. }, first) = (block, self.accesses.len());
        let is_wanted = |access: &&Access| access.size > 0 && (with_fetches || access.kind != Kind::Fetch);
        self.accesses.extend(block.accesses.iter().filter(is_wanted));
        assert!(words > 0 && self.accesses[first..].iter().all(|access| u16::from(access.word) < words));
        let count = u16::try_from(self.accesses.len() - first).expect("a block is short");
        let indexed = (first as u32..).zip(self.accesses[first..].iter().copied());
        let code = self.code.as_mut().and_then(|code| code.add(block, indexed)).unwrap_or(0);
        self.entries[number as usize] = Entry { runs: 0, code, first: first as u32, count, words, cycles, may_spin };
    }

    /// The code, the entries that have places in it, and the accesses that it has the indices of.
    pub fn compiled(&mut self) -> Option<(&Code, &mut [Entry], &[Access])> {
        Some((self.code.as_ref()?, &mut self.entries, &self.accesses))
    }

    #[inline(always)]
    pub fn entry(&self, header: u64) -> Option<Entry> {
        self.entries.get(header as usize).copied().filter(|entry| entry.words != 0)
    }

    #[inline]
    pub fn accesses(&self, entry: Entry) -> impl Iterator<Item = Access> + Clone {
        self.accesses[entry.first as usize..][..entry.count.into()].iter().copied()
    }

    pub fn count_runs(&mut self, header: u64, runs: u64) {
        self.entries[header as usize].runs += runs;
    }

    /// Credits the sites with their accesses, and forgets the blocks.
    pub fn retire(&mut self, ledger: &mut Ledger) {
        let entries = std::mem::take(&mut self.entries);
        for entry in std::mem::take(&mut self.defined).into_iter().map(|number| entries[number as usize]) {
            self.accesses(entry).for_each(|access| ledger.sites[access.site as usize].accesses += entry.runs);
        }
        self.accesses.clear();
        self.offered = 0;
    }
}

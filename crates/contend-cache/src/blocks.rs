//! Straight runs of code, and the records that say that one ran.
//!
//! A record is the block's number, and then the words from which the addresses of its accesses follow.

use crate::ledger::{Ledger, SiteId};
use crate::quick::LINE_BYTES;
use crate::shadow;

/// Past this many accesses, all blocks are forgotten and must be defined again.
const MOST_ACCESSES: usize = 1 << 20;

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

/// An [`Access`], with what the innermost loop would otherwise work out each time.
#[derive(Clone, Copy)]
pub struct Packed {
    pub offset: u64,
    /// A bit for each of its bytes, up to 64.
    bits: u64,
    pub site: SiteId,
    /// The last place in a line of the usual size at which it fits.
    last_start: i16,
    pub word: u8,
    pub writes: bool,
}

/// In the site of a [`Packed`] access. Those never take the quick way.
const FETCHES: SiteId = 1 << 31;

impl Packed {
    fn new(&Access { word, offset, size, kind, site }: &Access) -> Packed {
        let (last_start, writes) = ((LINE_BYTES as i16).saturating_sub_unsigned(size), kind == Kind::Write);
        let site = if kind == Kind::Fetch { site | FETCHES } else { site };
        Packed { offset, bits: u64::MAX >> last_start.max(0), site, last_start, word, writes }
    }

    #[inline(always)]
    pub fn unpack(&self) -> Access {
        let data = if self.writes { Kind::Write } else { Kind::Read };
        let (kind, size) =
            (if self.site & FETCHES != 0 { Kind::Fetch } else { data }, self.last_start.abs_diff(LINE_BYTES as i16));
        Access { word: self.word, offset: self.offset, size, kind, site: self.site & !FETCHES }
    }

    #[inline(always)]
    pub fn fits(&self, address: u64) -> bool {
        (address % LINE_BYTES) as i16 <= self.last_start
    }

    /// The bytes of its line that it uses, if it fits.
    #[inline(always)]
    pub fn mask(&self, address: u64) -> u64 {
        self.bits << (address % LINE_BYTES)
    }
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
    pub first: u32,
    quick_complement: u32,
    pub count: u16,
    /// Zero if the block is not defined.
    pub words: u16,
    pub cycles: u16,
    pub may_spin: bool,
}

impl Entry {
    /// The same as `words`, or longer than any stream if the innermost loop must not run it.
    #[inline(always)]
    pub fn quick_words(&self) -> usize {
        !self.quick_complement as usize
    }
}

/// Numbers are never used again, so most of the table is unused. It takes no memory until it is written.
#[allow(unsafe_code)]
fn undefined(count: usize) -> Box<[Entry]> {
    // SAFETY: an entry holds only numbers and a `bool`, for which zeroes are valid.
    unsafe { Box::new_zeroed_slice(count).assume_init() }
}

/// Every entry's accesses lie within `accesses`, and use only words of its record. [`crate::hits`] relies on that.
#[derive(Default)]
pub struct Blocks {
    entries: Box<[Entry]>,
    defined: Vec<u32>,
    highest: usize,
    accesses: Vec<Packed>,
    /// Counts unwanted accesses too, so that all emulators of a run forget at the same time.
    offered: usize,
}

impl Blocks {
    pub fn define(&mut self, number: u32, block: &Block, with_fetches: bool, ledger: &mut Ledger) {
        self.highest = self.highest.max(number as usize);
        if self.offered > MOST_ACCESSES || self.entries.len() <= number as usize {
            self.retire(ledger);
            self.entries = undefined(self.highest + MOST_ACCESSES);
        }
        self.defined.push(number);
        self.offered += block.accesses.len() + 1;
        let (&Block { words, cycles, may_spin, .. }, first) = (block, self.accesses.len());
        let is_wanted = |access: &&Access| access.size > 0 && (with_fetches || access.kind != Kind::Fetch);
        self.accesses.extend(block.accesses.iter().filter(is_wanted).map(Packed::new));
        assert!(words > 0 && self.accesses[first..].iter().all(|access| u16::from(access.word) < words));
        let count = u16::try_from(self.accesses.len() - first).expect("a block is short");
        let quick_complement = if may_spin || u32::from(count) > shadow::BATCH { 0 } else { !u32::from(words) };
        self.entries[number as usize] =
            Entry { runs: 0, first: first as u32, quick_complement, count, words, cycles, may_spin };
    }

    #[inline(always)]
    pub fn tables(&mut self) -> (&mut [Entry], &[Packed]) {
        (&mut self.entries, &self.accesses)
    }

    #[inline(always)]
    pub fn entry(&self, header: u64) -> Option<Entry> {
        self.entries.get(header as usize).copied().filter(|entry| entry.words != 0)
    }

    #[inline]
    pub fn accesses(&self, entry: Entry) -> impl Iterator<Item = Access> + Clone {
        self.accesses[entry.first as usize..][..entry.count.into()].iter().map(Packed::unpack)
    }

    #[inline]
    pub fn access(&self, entry: Entry, index: usize) -> Option<Access> {
        self.accesses.get(entry.first as usize + index).map(Packed::unpack)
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

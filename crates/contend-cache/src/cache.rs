//! One set-associative cache, with its shadow.
//!
//! No set is searched for a tag. Every line that the cache has seen has a *word*, which holds its slot while it is
//! resident, and its last stamp afterwards. The stamps order a set's ways too, for both kinds of LRU.

use std::ops::Range;

use crate::ledger::{Class, RoutineId, ThreadId};
use crate::machine::{Level, Replacement};
use crate::pages::Pages;
use crate::shadow::{LONG_AGO, STAMP_LIMIT, Shadow, Stamp};
use crate::table::Table;
use crate::vector::prefetch;

const RESIDENT: u32 = 1 << 31;
/// In the word of a line that has left a first level: its core wrote it, and no other has seen it since.
pub const MODIFIED: u32 = 1 << 30;
/// Up to this many ways are compared at once.
const LANES: usize = 16;
const HALF: usize = LANES / 2;

/// Who brought a line into a cache.
#[derive(Clone, Copy, Default)]
pub struct Fetcher {
    pub routine: RoutineId,
    pub thread: ThreadId,
    /// Whether another thread has used the line since.
    pub has_lent: bool,
}

pub struct Cache {
    pub shadow: Shadow,
    /// By slot; 0 for an empty one.
    pub stamps: Table<Stamp>,
    /// By slot: the index of its line's word, or 0.
    occupants: Table<u32>,
    pub words: Pages<u32>,
    /// By place in the shadow: the word of the line that was evicted with that stamp.
    evicted: Table<u32>,
    /// By slot, where a shared level needs to know.
    pub fetchers: Table<Fetcher>,
    ways: usize,
    sets: u64,
    /// The number of each way, and all ones past the last.
    lanes: [u32; LANES],
    replacement: Replacement,
    /// More than there are, unless the policy is LRU.
    lanes_needed: usize,
    random: fastrand::Rng,
}

impl Cache {
    pub fn new(level: &Level, keeps_fetchers: bool) -> Cache {
        let (lines, ways, shadow) = (level.lines() as usize, level.ways as usize, Shadow::new(level.lines() as u32));
        Cache {
            stamps: vec![0; lines + LANES].into(),
            occupants: vec![0; lines].into(),
            words: Pages::new(),
            evicted: vec![0; shadow.window()].into(),
            fetchers: vec![Fetcher::default(); if keeps_fetchers { lines } else { 0 }].into(),
            shadow,
            ways,
            sets: level.sets(),
            lanes: std::array::from_fn(|way| if way < ways { way as u32 } else { u32::MAX }),
            replacement: level.replacement,
            lanes_needed: if level.replacement == Replacement::Lru { ways } else { usize::MAX },
            random: fastrand::Rng::with_seed(0),
        }
    }

    #[inline(always)]
    pub fn slot(&self, word: u32) -> Option<usize> {
        let word = self.words.entries[word as usize];
        (word & RESIDENT != 0).then_some((word & !RESIDENT) as usize)
    }

    #[inline]
    pub fn find(&self, line: u64) -> Option<usize> {
        self.slot(self.words.find(line)?)
    }

    pub fn line_in(&self, slot: usize) -> Option<u64> {
        Some(self.occupants[slot]).filter(|&word| word != 0).map(|word| self.words.line(word))
    }

    #[inline(always)]
    pub fn is_occupied(&self, slot: usize) -> bool {
        self.occupants[slot] != 0
    }

    /// Must come before as many touches and fills, which are at most one batch of stamps.
    #[inline(always)]
    pub fn reserve(&mut self, uses: u32) {
        if self.shadow.supply() < uses {
            self.prepare();
        }
    }

    #[inline(always)]
    pub fn touch(&mut self, slot: usize) {
        let stamp = &mut self.stamps[slot];
        *stamp = self.shadow.exchange(*stamp);
    }

    /// Why the line of this word is not resident, leaving other cores aside.
    #[inline(always)]
    pub fn classify(&mut self, word: u32) -> Class {
        let stamp = self.words.entries[word as usize] & !MODIFIED;
        let unless_cold = if self.shadow.contains(stamp) { Class::Conflict } else { Class::Capacity };
        if stamp == 0 { Class::Cold } else { unless_cold }
    }

    #[inline(always)]
    fn first_slot(&self, line: u64) -> usize {
        let set = if self.sets & (self.sets - 1) == 0 { line & (self.sets - 1) } else { line % self.sets };
        set as usize * self.ways
    }

    /// Has the host fetch a line's word.
    #[inline(always)]
    pub fn warm_word(&self, word: u32) {
        prefetch(self.words.entries.as_ptr().wrapping_add(word as usize));
    }

    /// Once that has come: has it fetch what a hit or a miss of the line will need.
    #[inline(always)]
    pub fn warm(&self, line: u64, word: u32) {
        let (first, slot) = (self.first_slot(line), self.slot(word));
        let [low, high] = slot.map_or([first, first + self.ways - 1], |slot| [slot; 2]);
        for slot in [low, high] {
            prefetch(self.stamps.as_ptr().wrapping_add(slot));
            prefetch(self.fetchers.as_ptr().wrapping_add(slot));
        }
        prefetch(self.occupants.as_ptr().wrapping_add(low));
    }

    /// The slot that `line` is to have: the first empty one of its set, or else the policy's choice.
    #[inline(always)]
    pub fn victim(&mut self, line: u64) -> usize {
        let first = self.first_slot(line);
        first
            + match self.lanes_needed {
                lanes if lanes <= HALF => self.oldest::<HALF>(first),
                lanes if lanes <= LANES => self.oldest::<LANES>(first),
                _ => self.choose_way(first),
            }
    }

    #[inline(always)]
    fn oldest<const WAYS: usize>(&self, first: usize) -> usize {
        let keys: [u32; WAYS] = std::array::from_fn(|way| self.stamps[first + way] << 4 | self.lanes[way]);
        keys.into_iter().fold(u32::MAX, u32::min) as usize % LANES
    }

    #[inline(never)]
    fn choose_way(&mut self, first: usize) -> usize {
        let stamps = &self.stamps[first..first + self.ways];
        let oldest = stamps.iter().copied().min().unwrap_or(0);
        match self.replacement {
            Replacement::Random if oldest != 0 => self.random.usize(..self.ways),
            // A node of the tree points away from the half with the newest stamp.
            Replacement::PseudoLru if oldest != 0 => {
                let mut ways = 0..self.ways;
                while ways.len() > 1 {
                    let middle = ways.start + ways.len() / 2;
                    let [low, high] = [ways.start..middle, middle..ways.end];
                    let newest = |half: &Range<usize>| stamps[half.clone()].iter().copied().max();
                    ways = if newest(&low) < newest(&high) { low } else { high };
                }
                ways.start
            }
            _ => stamps.iter().position(|&stamp| stamp == oldest).unwrap_or(0),
        }
    }

    /// Sends a slot's line away, if it has one. The line stays in the shadow. A fill must follow.
    #[inline(always)]
    pub fn displace(&mut self, slot: usize, flags: u32) {
        let (word, stamp) = (self.occupants[slot], self.stamps[slot]);
        self.words.entries[word as usize] = stamp | flags;
        self.evicted[self.shadow.place(stamp)] = word;
    }

    /// Empties a slot. Its line stays in the shadow.
    pub fn vacate(&mut self, slot: usize, flags: u32) {
        self.displace(slot, flags);
        (self.occupants[slot], self.stamps[slot]) = (0, 0);
    }

    /// Returns the flags that the line left with.
    #[inline(always)]
    pub fn fill(&mut self, slot: usize, word: u32) -> u32 {
        let last = std::mem::replace(&mut self.words.entries[word as usize], RESIDENT | slot as u32);
        (self.occupants[slot], self.stamps[slot]) = (word, self.shadow.exchange(last & !MODIFIED));
        last & MODIFIED
    }

    /// Takes a line out of the cache and of the shadow, and notes that it has been seen.
    pub fn give_up(&mut self, word: u32) {
        if let Some(slot) = self.slot(word) {
            self.vacate(slot, 0);
        }
        self.shadow.remove(std::mem::replace(&mut self.words.entries[word as usize], LONG_AGO) & !MODIFIED);
    }

    pub fn forget(&mut self, lines: &Range<u64>) {
        self.words.within(lines).into_iter().for_each(|word| self.give_up(word));
        self.words.release(lines);
    }

    #[cold]
    #[inline(never)]
    fn prepare(&mut self) {
        if !self.shadow.prepare() {
            self.restamp();
        }
    }

    /// Gives the shadow's lines consecutive stamps, in the same order.
    fn restamp(&mut self) {
        let mut members = self.shadow.places();
        for (&stamp, &word) in self.stamps.iter().zip(self.occupants.iter()) {
            self.evicted[self.shadow.place(stamp)] = word;
        }
        members.iter_mut().for_each(|member| *member = self.evicted[*member as usize]);
        let first = if self.shadow.can_continue() { self.shadow.now } else { self.rewind() };
        self.shadow.restart(first);
        for (stamp, word) in (first..).zip(members) {
            if let Some(slot) = self.slot(word) {
                self.stamps[slot] = stamp;
            } else {
                let entry = &mut self.words.entries[word as usize];
                *entry = *entry & MODIFIED | stamp;
                self.evicted[self.shadow.place(stamp)] = word;
            }
        }
    }

    /// Makes every stamp small, keeping the order within sets. Returns the first that is free.
    fn rewind(&mut self) -> Stamp {
        for word in self.words.entries.iter_mut().filter(|word| **word != 0 && **word & RESIDENT == 0) {
            *word = *word & !(STAMP_LIMIT - 1) | LONG_AGO;
        }
        let mut order = Vec::new();
        for set in self.stamps[..self.occupants.len()].chunks_mut(self.ways) {
            order.extend((0..set.len()).filter(|&way| set[way] != 0));
            order.sort_unstable_by_key(|&way| set[way]);
            order.drain(..).zip(LONG_AGO + 1..).for_each(|(way, stamp)| set[way] = stamp);
        }
        LONG_AGO + 1 + self.ways as Stamp
    }
}

//! Which data object each address of one address space belongs to.
//!
//! Programs make millions of small allocations, so those are only painted onto a table with an entry for every 16
//! bytes, and stay there until painted over. Everything else is a range.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::ledger::ObjectId;

pub const PAGE_BYTES: u64 = 4096;
const GRAIN_BYTES: u64 = 16;
const GRAINS: usize = (PAGE_BYTES / GRAIN_BYTES) as usize;
const LARGEST_PAINTED: u64 = 4 * PAGE_BYTES;
/// Marks the first grain of an allocation.
const FIRST: u16 = 1 << 15;
/// In the meaning of a page: the rest is the number of its table, or 0 if only the ranges can tell.
const MIXED: u32 = 1 << 31;

/// Where one instance of an object lies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extent {
    pub start: u64,
    /// That of a small allocation is rounded up to 16 bytes.
    pub size: u64,
}

#[derive(Clone)]
pub struct Objects {
    /// By start: the end, the object, and its whole extent, of which later ranges may have covered a part.
    ranges: BTreeMap<u64, (u64, ObjectId, Extent)>,
    painted: FxHashMap<u64, u32>,
    tables: Vec<[u16; GRAINS]>,
    free_tables: Vec<u32>,
    changes: Vec<Range<u64>>,
}

impl Default for Objects {
    fn default() -> Objects {
        let (ranges, painted, free_tables, changes) = Default::default();
        Objects { ranges, painted, tables: vec![[0; GRAINS]], free_tables, changes }
    }
}

impl Objects {
    /// Of memory that belongs to no known object.
    pub const UNKNOWN: ObjectId = 1;
    /// Only objects with a lower number are cheap to allocate.
    pub const PAINTABLE: ObjectId = FIRST as ObjectId;

    pub fn allocate(&mut self, range: Range<u64>, object: ObjectId) {
        if range.is_empty() {
        } else if range.end - range.start > LARGEST_PAINTED || object >= Objects::PAINTABLE {
            self.assign(range, object);
        } else {
            for page in range.start / PAGE_BYTES..range.end.div_ceil(PAGE_BYTES) {
                let table = self.painted.get(&page).copied().unwrap_or_else(|| self.add_table(page));
                let grains = &mut self.tables[table as usize][grains_of(page, &range)];
                grains.fill(object as u16);
                grains[0] |= if page == range.start / PAGE_BYTES { FIRST } else { 0 };
            }
        }
    }

    fn add_table(&mut self, page: u64) -> u32 {
        let table = self.free_tables.pop().unwrap_or_else(|| {
            self.tables.push([0; GRAINS]);
            self.tables.len() as u32 - 1
        });
        self.painted.insert(page, table);
        self.changes.push(page..page + 1);
        table
    }

    pub fn free(&mut self, start: u64) {
        if let Some(&(end, ..)) = self.ranges.get(&start) {
            self.assign(start..end, Objects::UNKNOWN);
        }
    }

    /// Whatever was in the range before is covered.
    pub fn assign(&mut self, range: Range<u64>, object: ObjectId) {
        if range.is_empty() {
            return;
        }
        while let Some((&start, &old)) = self.ranges.range(..range.end).next_back().filter(|old| old.1.0 > range.start)
        {
            if old.0 > range.end {
                self.ranges.insert(range.end, old);
            }
            if start < range.start {
                self.ranges.insert(start, (range.start, old.1, old.2));
            } else {
                self.ranges.remove(&start);
            }
        }
        if object != Objects::UNKNOWN {
            let extent = Extent { start: range.start, size: range.end - range.start };
            self.ranges.insert(range.start, (range.end, object, extent));
        }
        let pages = range.start / PAGE_BYTES..range.end.div_ceil(PAGE_BYTES);
        let painted: Vec<u64> = if pages.end - pages.start < self.painted.len() as u64 {
            pages.clone().filter(|page| self.painted.contains_key(page)).collect()
        } else {
            self.painted.keys().copied().filter(|page| pages.contains(page)).collect()
        };
        for page in painted {
            let grains = grains_of(page, &range);
            self.tables[self.painted[&page] as usize][grains.clone()].fill(0);
            if grains.len() == GRAINS {
                self.free_tables.extend(self.painted.remove(&page));
            }
        }
        if self.changes.last() != Some(&pages) {
            self.changes.push(pages);
        }
    }

    /// The pages that have taken on a new meaning. Every emulator must be told before it runs again.
    pub fn take_changes(&mut self) -> impl Iterator<Item = Range<u64>> {
        self.changes.drain(..)
    }

    fn range_at(&self, address: u64) -> Option<&(u64, ObjectId, Extent)> {
        self.ranges.range(..=address).next_back().map(|(_, range)| range).filter(|range| address < range.0)
    }

    /// What [`Objects::on_page`] needs to know of the page around `address`.
    pub(crate) fn meaning(&self, address: u64) -> u32 {
        let (first, last) = (address & !(PAGE_BYTES - 1), address | (PAGE_BYTES - 1));
        match (self.painted.get(&(address / PAGE_BYTES)), self.ranges.range(..=last).next_back()) {
            (Some(table), _) => MIXED | table,
            (None, Some((&start, &(end, object, _)))) if start <= first && end > last => object,
            (None, Some((_, &(end, ..)))) if end > first => MIXED,
            (None, _) => Objects::UNKNOWN,
        }
    }

    #[inline(always)]
    pub(crate) fn on_page(&self, meaning: u32, address: u64) -> ObjectId {
        if meaning & MIXED == 0 {
            return meaning;
        }
        match self.tables[(meaning & !MIXED) as usize][(address / GRAIN_BYTES) as usize % GRAINS] {
            0 => self.in_ranges(address),
            grain => (grain & !FIRST).into(),
        }
    }

    #[inline(never)]
    fn in_ranges(&self, address: u64) -> ObjectId {
        self.range_at(address).map_or(Objects::UNKNOWN, |range| range.1)
    }

    fn grain(&self, number: u64) -> u16 {
        let table = self.painted.get(&(number / GRAINS as u64)).copied().unwrap_or(0);
        self.tables[table as usize][number as usize % GRAINS]
    }

    pub fn at(&self, address: u64) -> ObjectId {
        match self.grain(address / GRAIN_BYTES) {
            0 => self.in_ranges(address),
            grain => (grain & !FIRST).into(),
        }
    }

    pub fn extent(&self, address: u64) -> Option<Extent> {
        let here = address / GRAIN_BYTES;
        let object = self.grain(here) & !FIRST;
        if object == 0 {
            return self.range_at(address).map(|range| range.2);
        }
        let first = (0..=here).rev().find(|&grain| self.grain(grain) != object)?;
        let end = (here + 1..).find(|&grain| self.grain(grain) != object)?;
        let extent = Extent { start: first * GRAIN_BYTES, size: (end - first) * GRAIN_BYTES };
        (self.grain(first) == object | FIRST).then_some(extent)
    }
}

/// The grains of a page that a range reaches into.
fn grains_of(page: u64, range: &Range<u64>) -> Range<usize> {
    let within = |address: u64| address.saturating_sub(page * PAGE_BYTES).min(PAGE_BYTES);
    (within(range.start) / GRAIN_BYTES) as usize..within(range.end).div_ceil(GRAIN_BYTES) as usize
}

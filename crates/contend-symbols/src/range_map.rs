//! Address ranges that may overlap, searched by address.

use std::ops::Range;

pub(crate) struct RangeMap<T> {
    entries: Vec<(Range<u64>, T)>,
    /// The furthest end among the entries up to each index, which tells a backward search when to stop.
    reach: Vec<u64>,
}

impl<T> RangeMap<T> {
    pub fn new(mut entries: Vec<(Range<u64>, T)>) -> Self {
        entries.sort_by_key(|(range, _)| range.start);
        let mut furthest = 0;
        let reach = entries.iter().map(|(range, _)| {
            furthest = range.end.max(furthest);
            furthest
        });
        RangeMap { reach: reach.collect(), entries }
    }

    /// The entries that contain `address`, latest start first.
    pub fn containing(&self, address: u64) -> impl Iterator<Item = &(Range<u64>, T)> {
        let after = self.entries.partition_point(|(range, _)| range.start <= address);
        (0..after)
            .rev()
            .take_while(move |&index| self.reach[index] > address)
            .map(|index| &self.entries[index])
            .filter(move |(range, _)| range.end > address)
    }

    /// The entries that start at `address`, empty ones too.
    pub fn starting_at(&self, address: u64) -> impl Iterator<Item = &(Range<u64>, T)> {
        let first = self.entries.partition_point(|(range, _)| range.start < address);
        self.entries[first..].iter().take_while(move |(range, _)| range.start == address)
    }

    pub fn overlaps(&self, range: &Range<u64>) -> bool {
        let after = self.entries.partition_point(|(entry, _)| entry.start < range.end);
        after > 0 && self.reach[after - 1] > range.start
    }

    /// All entries, in order of start.
    pub fn iter(&self) -> impl Iterator<Item = &(Range<u64>, T)> {
        self.entries.iter()
    }
}

//! Sets of addresses, kept as disjoint ranges that never touch.

use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Clone, Debug, Default)]
pub(crate) struct RangeSet {
    ends_by_start: BTreeMap<u64, u64>,
}

impl RangeSet {
    pub fn insert(&mut self, mut range: Range<u64>) {
        if range.is_empty() {
            return;
        }
        while let Some((&start, &end)) = self.ends_by_start.range(..=range.end).next_back()
            && end >= range.start
        {
            self.ends_by_start.remove(&start);
            range = start.min(range.start)..end.max(range.end);
        }
        self.ends_by_start.insert(range.start, range.end);
    }

    pub fn remove(&mut self, range: &Range<u64>) {
        while let Some(hit) = self.last_overlap(range) {
            self.ends_by_start.remove(&hit.start);
            let rests = [hit.start..range.start, range.end..hit.end];
            self.ends_by_start.extend(rests.iter().filter(|rest| !rest.is_empty()).map(|rest| (rest.start, rest.end)));
        }
    }

    pub fn overlaps(&self, range: &Range<u64>) -> bool {
        self.last_overlap(range).is_some()
    }

    pub fn covers(&self, range: &Range<u64>) -> bool {
        self.last_overlap(range).is_some_and(|hit| hit.start <= range.start && range.end <= hit.end)
    }

    pub fn contains(&self, address: u64) -> bool {
        self.overlaps(&(address..address.saturating_add(1)))
    }

    /// The ranges that start below `address`, nearest first.
    pub fn below(&self, address: u64) -> impl Iterator<Item = Range<u64>> {
        self.ends_by_start.range(..address).rev().map(|(&start, &end)| start..end)
    }

    /// The ranges that start at or above `address`, nearest first.
    pub fn above(&self, address: u64) -> impl Iterator<Item = Range<u64>> {
        self.ends_by_start.range(address..).map(|(&start, &end)| start..end)
    }

    fn last_overlap(&self, range: &Range<u64>) -> Option<Range<u64>> {
        self.below(range.end).next().filter(|hit| !range.is_empty() && hit.end > range.start)
    }
}

impl FromIterator<Range<u64>> for RangeSet {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(ranges: I) -> Self {
        let mut set = Self::default();
        ranges.into_iter().for_each(|range| set.insert(range));
        set
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_table_of_flags() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut set, mut table) = (RangeSet::default(), [false; 64]);
        for _ in 0..5000 {
            let start = random.usize(..56);
            let end = start + random.usize(1..8);
            let range = start as u64..end as u64;
            assert_eq!(set.overlaps(&range), table[start..end].contains(&true));
            assert_eq!(set.covers(&range), !table[start..end].contains(&false));
            let present = random.bool();
            table[start..end].fill(present);
            if present { set.insert(range) } else { set.remove(&range) }
        }
    }
}

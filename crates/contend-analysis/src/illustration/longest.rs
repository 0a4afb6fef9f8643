//! Keeps the longest things of each kind, so that a rare kind is not crowded out by a common one.

use std::cmp::Reverse;

/// A favoured item competes as if it were this many times longer.
const FAVOUR: u64 = 1 << 12;

struct Kind<T> {
    /// Nothing this short can be among those kept.
    floor: Option<u64>,
    items: Vec<(u64, T)>,
}

pub struct Longest<T> {
    /// Kinds are small numbers.
    kinds: Vec<Kind<T>>,
    most: usize,
    kept: usize,
    seen: u64,
}

impl<T> Longest<T> {
    pub fn new(most: usize) -> Longest<T> {
        Longest { kinds: Vec::new(), most, kept: 0, seen: 0 }
    }

    #[inline]
    pub fn add(&mut self, kind: usize, length: u64, item: impl FnOnce() -> T) {
        self.seen += 1;
        if kind >= self.kinds.len() {
            self.kinds.resize_with(kind + 1, || Kind { floor: None, items: Vec::new() });
        }
        if Some(length) > self.kinds[kind].floor {
            self.kinds[kind].items.push((length, item()));
            self.kept += 1;
        }
    }

    /// The same, and trims when it is time to.
    #[inline]
    pub fn keep(&mut self, kind: usize, length: u64, item: impl FnOnce() -> T) {
        self.add(kind, length, item);
        if self.is_full() {
            self.trim();
        }
    }

    /// Whether it is time to trim. There is slack, so that trimming takes constant time for each item.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.kept > 2 * self.most.max(self.kinds.len())
    }

    /// Keeps the longest.
    pub fn trim(&mut self) {
        self.trim_by(1, |length, _| length);
    }

    /// The same, but a favoured item nearly always stays.
    pub fn trim_favouring(&mut self, is_favoured: impl Fn(&T) -> bool) {
        self.trim_by(FAVOUR, |length, item| length.saturating_mul(if is_favoured(item) { FAVOUR } else { 1 }));
    }

    fn trim_by(&mut self, greatest_favour: u64, worth: impl Fn(u64, &T) -> u64) {
        let kept_with = |quota: usize| self.kinds.iter().map(|kind| kind.items.len().min(quota)).sum::<usize>();
        let quotas = std::iter::successors(Some(self.most), |quota| Some(quota * 3 / 4));
        let quota = quotas.take_while(|quota| *quota > 0).find(|quota| kept_with(*quota) <= self.most).unwrap_or(1);
        self.kept = kept_with(quota);
        for kind in self.kinds.iter_mut().filter(|kind| kind.items.len() > quota) {
            // Half the room is for the longest, whatever is favoured.
            kind.items.select_nth_unstable_by_key(quota / 2, |(length, _)| Reverse(*length));
            let worth = |rank: usize, item: &(u64, T)| if rank < quota / 2 { u64::MAX } else { worth(item.0, &item.1) };
            let mut ranked: Vec<_> =
                kind.items.drain(..).enumerate().map(|(rank, item)| (worth(rank, &item), item)).collect();
            ranked.select_nth_unstable_by_key(quota, |(worth, _)| Reverse(*worth));
            kind.floor = Some(ranked[quota].0 / greatest_favour);
            kind.items = ranked.into_iter().take(quota).map(|(_, item)| item).collect();
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.kinds.iter().flat_map(|kind| &kind.items).map(|(_, item)| item)
    }

    /// The `count` longest of some kinds, longest first.
    pub fn top(&self, kinds: impl IntoIterator<Item = usize>, count: usize) -> Vec<&T> {
        let mut all: Vec<_> =
            kinds.into_iter().filter_map(|kind| self.kinds.get(kind)).flat_map(|kind| &kind.items).collect();
        all.sort_by_key(|(length, _)| Reverse(*length));
        all.into_iter().take(count).map(|(_, item)| item).collect()
    }

    /// How many there were in all.
    pub fn seen(&self) -> u64 {
        self.seen
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rare_kind_and_every_outlier_survive_a_flood() {
        let mut longest = Longest::new(100);
        longest.add(1, 1, || 0);
        for serial in 1..100_000_u64 {
            longest.keep(0, if serial % 10_000 == 0 { 1 << 20 } else { 100 + serial % 97 }, || serial);
        }
        longest.trim();
        assert!(longest.iter().count() <= 100);
        assert_eq!(longest.top([1], 5), [&0]);
        assert!(longest.top([0], 9).iter().all(|serial| **serial % 10_000 == 0));
    }
}

//! First-level misses that concern no other core. They are queued, and then shown to one level at a time.
//!
//! That changes no count unless a level is inclusive, and lets the host work on many of them at once.

use crate::cache::Cache;
use crate::front::FrontId;
use crate::hierarchy::{Hierarchy, Space};
use crate::ledger::{Charge, Class, Ledger, ObjectId, SiteId, ThreadId, Usage};
use crate::machine::{Inclusion, MOST_LEVELS, Machine};
use crate::quick::LINE_BYTES;
use crate::timeline::Sketch;
use crate::vector::for_each_processor;
use crate::walk::{Purpose, Trip};

const QUEUED: usize = 256;
/// From this level on, the tables are too large for the host's nearer caches.
const FIRST_LARGE_LEVEL: usize = 2;

#[derive(Clone, Copy, Default)]
pub struct Miss {
    pub words: [u32; MOST_LEVELS],
    pub address: u64,
    pub site: SiteId,
    pub object: ObjectId,
    pub may_forward: bool,
    pub class: Class,
    /// Of the line that it replaced.
    pub usage: Usage,
}

pub struct Queue {
    misses: [Miss; QUEUED],
    length: usize,
    limit: usize,
    /// The levels before this one can each be shown the whole queue.
    simple_levels: usize,
}

impl Queue {
    pub fn new(machine: &Machine) -> Queue {
        let first_that_is = |inclusion| machine.levels.iter().position(|level| level.inclusion == inclusion);
        let limit = if first_that_is(Inclusion::Inclusive).is_some() { 1 } else { QUEUED };
        let feeding = first_that_is(Inclusion::Exclusive).map(|level| level - 1);
        let simple_levels = [first_that_is(Inclusion::Inclusive), feeding].into_iter().flatten().min();
        Queue {
            misses: [Miss::default(); QUEUED],
            length: 0,
            limit,
            simple_levels: simple_levels.unwrap_or(machine.levels.len()),
        }
    }

    #[inline(always)]
    pub fn push(&mut self, miss: Miss) {
        self.misses[self.length % QUEUED] = miss;
        self.length += 1;
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.length >= self.limit
    }

    /// Whether a miss may wait, which it may not if an outer level can take lines back.
    pub fn allows_waiting(&self) -> bool {
        self.limit > 1
    }
}

for_each_processor! {
    /// Books what the first level did.
    #[inline(never)]
    fn book(misses: &[Miss], thread: ThreadId, ledger: &mut Ledger, sketch: &mut Sketch) -> () {
        for miss in misses {
            ledger.miss(Charge { site: miss.site, object: miss.object, thread }, 0, miss.class);
            ledger.usage(miss.usage);
            sketch.add(miss.address / LINE_BYTES);
        }
    }

    /// Shows misses to one cache. Those that it misses too move to the start, and are counted. Stops before one that
    /// a peer may have. Returns how many missed, and how many were shown.
    fn show(cache: &mut Cache, level: usize, misses: &mut [Miss], thread: ThreadId, ledger: &mut Ledger) -> (usize, usize) {
        let (mut missed, is_shared) = (0, !cache.fetchers.is_empty());
        cache.reserve(misses.len() as u32);
        for index in 0..misses.len() {
            let miss = &misses[index];
            let (word, charge) = (miss.words[level % MOST_LEVELS], Charge { site: miss.site, object: miss.object, thread });
            if let Some(slot) = cache.slot(word) {
                cache.touch(slot);
                if is_shared {
                    ledger.borrow(level, &mut cache.fetchers[slot], charge);
                }
                continue;
            }
            if is_shared && miss.may_forward {
                return (missed, index);
            }
            ledger.miss(charge, level, cache.classify(word));
            let slot = cache.victim(miss.address / LINE_BYTES);
            if is_shared {
                let fetcher = ledger.fetcher(charge);
                let earlier = std::mem::replace(&mut cache.fetchers[slot], fetcher);
                if cache.is_occupied(slot) {
                    ledger.eviction(level, fetcher.routine, earlier.routine);
                }
            }
            cache.displace(slot, 0);
            cache.fill(slot, word);
            misses[missed] = *miss;
            missed += 1;
        }
        (missed, misses.len())
    }
}

impl Hierarchy {
    /// Empties the queue.
    #[inline(never)]
    pub fn flush(&mut self, front: FrontId, thread: ThreadId, space: Space<'_>) {
        let Hierarchy { ledger, queue, timeline, .. } = self;
        let length = std::mem::take(&mut queue.length);
        if length > 0 {
            book(&queue.misses[..length], thread, ledger, &mut timeline.sketch);
            while let Some(&Miss { site, object, address, .. }) = queue.misses[..length].get(ledger.until_example) {
                let passed = ledger.until_example + 1;
                ledger.example(Charge { site, object, thread: 0 }, address.wrapping_sub(space.base), space.objects);
                ledger.until_example += passed;
            }
            ledger.until_example -= length;
            self.drain(front, thread, 1, 0..length);
        }
    }

    /// Takes a part of the queue, which has missed the levels before `level`, the rest of the way.
    fn drain(&mut self, front: FrontId, thread: ThreadId, level: usize, mut part: std::ops::Range<usize>) {
        if level < self.machine.levels.len() {
            let cache = self.cache(level, self.fronts[usize::from(front)].path[level]);
            let misses = &self.queue.misses[part.clone()];
            misses.iter().for_each(|miss| cache.warm_word(miss.words[level]));
            if level >= FIRST_LARGE_LEVEL {
                misses.iter().for_each(|miss| cache.warm(miss.address / LINE_BYTES, miss.words[level]));
            }
        }
        while !part.is_empty() {
            if level == self.machine.levels.len() {
                self.stall += part.len() as u64 * u64::from(self.machine.latency(level) - self.machine.latency(0));
                return;
            }
            if level < self.queue.simple_levels {
                let cache = &mut self.outer[level][usize::from(self.fronts[usize::from(front)].path[level])];
                let (missed, shown) =
                    show(cache, level, &mut self.queue.misses[part.clone()], thread, &mut self.ledger);
                self.stall +=
                    (shown - missed) as u64 * u64::from(self.machine.latency(level) - self.machine.latency(0));
                self.drain(front, thread, level + 1, part.start..part.start + missed);
                part.start += shown;
            }
            let Some(Miss { words, address, site, object, may_forward, .. }) =
                part.next().map(|index| self.queue.misses[index])
            else {
                return;
            };
            let mut trip =
                Trip::new(front, address / LINE_BYTES, words, Charge { site, object, thread }, Purpose::Read);
            trip.may_forward = may_forward;
            let depth = self.go_outward(&mut trip, level, None);
            self.wait_for(&trip, depth);
        }
    }
}

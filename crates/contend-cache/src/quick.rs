//! The loop in which nearly all the time goes: hits, and first-level misses that concern no other core.
//!
//! Such misses are queued, and then shown to one level at a time. That changes no count unless a level is inclusive,
//! and lets the host work on many of them at once.

use crate::blocks::{Blocks, Packed};
use crate::cache::Cache;
use crate::directory::Entry;
use crate::front::{Front, FrontId};
use crate::hierarchy::{Hierarchy, Space};
use crate::ledger::{Charge, Class, Ledger, ObjectId, SiteId, ThreadId, Usage};
use crate::losses::Losses;
use crate::machine::{Inclusion, MOST_LEVELS, Machine};
use crate::timeline::Sketch;
use crate::vector::for_each_processor;
use crate::walk::{Purpose, Trip};

pub const LINE_BYTES: u64 = 64;
const QUEUED: usize = 256;
/// From this level on, the tables are too large for the host's nearer caches.
const FIRST_LARGE_LEVEL: usize = 2;

#[derive(Clone, Copy, Default)]
struct Miss {
    words: [u32; MOST_LEVELS],
    address: u64,
    site: SiteId,
    object: ObjectId,
    may_forward: bool,
    class: Class,
    /// Of the line that it replaced.
    usage: Usage,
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
}

/// How far a turn has come.
pub struct Cursor {
    pub thread: ThreadId,
    pub position: usize,
    /// Of the record at `position`, the accesses that have been made.
    pub made: usize,
    pub cycles_left: i64,
    pub accesses: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    /// Out of cycles, of stamps, or of records that can be run quickly.
    BetweenRecords,
    QueueIsFull,
    /// The next access must take the long way.
    Difficult,
}

/// What only a miss needs.
struct Behind<'a> {
    ledger: &'a mut Ledger,
    losses: &'a mut Losses,
    queue: &'a mut Queue,
    sketch: &'a mut Sketch,
    directory: &'a [Entry],
    space: Space<'a>,
}

for_each_processor! {
    /// Makes an access that did not hit at once. A stamp must be ready.
    #[inline(never)]
    fn miss(front: &mut Front, behind: &mut Behind<'_>, access: &Packed, address: u64) -> Option<Stop> {
        let (line, writes) = (address / LINE_BYTES, access.writes);
        let Some(place) = front.known_place(line).filter(|_| access.fits(address)) else { return Some(Stop::Difficult) };
        if let Some(slot) = front.cache.slot(place.words[0]) {
            behind.sketch.add(line);
            front.point_at(slot, line);
            if front.hit(line, writes).is_none() {
                return Some(Stop::Difficult);
            }
            front.mark(slot, access.mask(address), writes);
            front.cache.touch(slot);
            return None;
        }
        let entry = || behind.directory[place.entry as usize];
        let is_own = place.entry == 0 || entry() == Entry::owned_by(front.path[0]);
        if !is_own && (writes || !entry().is_calm()) {
            return Some(Stop::Difficult);
        }
        let slot = front.cache.victim(line);
        let (site, object) = (access.site, behind.space.objects.on_page(place.meaning, address.wrapping_sub(behind.space.base)));
        let (charge, class) = (Charge { site, object, thread: 0 }, front.cache.classify(place.words[0]));
        let usage = front.replace(slot, line, place.words[0], charge, (behind.ledger, behind.losses));
        if is_own {
            front.allow_writes(slot);
        }
        front.mark(slot, access.mask(address), writes);
        front.point_at(slot, line);
        let queue = &mut *behind.queue;
        queue.misses[queue.length % QUEUED] = Miss { words: place.words, address, site, object, may_forward: !is_own, class, usage };
        queue.length += 1;
        (queue.length >= queue.limit).then_some(Stop::QueueIsFull)
    }

    #[inline(never)]
    fn run(front: &mut Front, behind: &mut Behind<'_>, blocks: &mut Blocks, words: &[u64], cursor: &mut Cursor) -> Stop {
        let base = behind.space.base;
        crate::hits::run(front, blocks, words, cursor, base, |front, access, address| miss(front, behind, access, address))
    }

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
    pub fn can_be_quick(&self) -> bool {
        let has_extras = self.machine.prefetcher || self.machine.instruction_cache.is_some();
        self.shape.is_plain && !has_extras && !self.keeps_fetchers(0) && !self.is_exclusive(1)
    }

    /// Leaves the queue empty.
    pub fn run_quickly(
        &mut self,
        front: FrontId,
        blocks: &mut Blocks,
        words: &[u64],
        cursor: &mut Cursor,
        space: Space<'_>,
    ) -> Stop {
        let Hierarchy { fronts, ledger, losses, queue, timeline, directory, .. } = self;
        let (own, directory) = (&mut fronts[usize::from(front)], &directory.units.entries);
        let mut behind = Behind { ledger, losses, queue, sketch: &mut timeline.sketch, directory, space };
        let stop = run(own, &mut behind, blocks, words, cursor);
        let length = std::mem::take(&mut queue.length);
        if length > 0 {
            book(&queue.misses[..length], cursor.thread, ledger, &mut timeline.sketch);
            while let Some(&Miss { site, object, address, .. }) = queue.misses[..length].get(ledger.until_example) {
                let passed = ledger.until_example + 1;
                ledger.example(Charge { site, object, thread: 0 }, address.wrapping_sub(space.base), space.objects);
                ledger.until_example += passed;
            }
            ledger.until_example -= length;
            self.drain(front, cursor.thread, 1, 0..length);
        }
        stop
    }

    /// Takes a part of the queue, which has missed the levels before `level`, the rest of the way.
    fn drain(&mut self, front: FrontId, thread: ThreadId, level: usize, mut part: std::ops::Range<usize>) {
        if (FIRST_LARGE_LEVEL..self.machine.levels.len()).contains(&level) {
            let cache = self.cache(level, self.fronts[usize::from(front)].path[level]);
            let misses = &self.queue.misses[part.clone()];
            misses.iter().for_each(|miss| cache.warm_word(miss.words[level]));
            misses.iter().for_each(|miss| cache.warm(miss.address / LINE_BYTES, miss.words[level]));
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

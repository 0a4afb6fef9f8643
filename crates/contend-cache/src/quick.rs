//! The loop in which nearly all the time goes: hits, and first-level misses that concern no other core.
//!
//! Such misses are queued, and then shown to one level at a time. That changes no count unless a level is inclusive,
//! and lets the host work on many of them at once.

use crate::blocks::{Blocks, Kind};
use crate::cache::Cache;
use crate::directory::Entry;
use crate::front::{Front, FrontId};
use crate::hierarchy::{Hierarchy, Space};
use crate::ledger::{Charge, Ledger, ObjectId, SiteId, ThreadId};
use crate::losses::Losses;
use crate::machine::{Inclusion, MOST_LEVELS, Machine};
use crate::timeline::Sketch;
use crate::vector::widened;
use crate::walk::{Purpose, Trip};

pub const LINE_BYTES: u64 = 64;
const QUEUED: usize = 256;

#[derive(Clone, Copy, Default)]
struct Miss {
    words: [u32; MOST_LEVELS],
    address: u64,
    site: SiteId,
    object: ObjectId,
    may_forward: bool,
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
    pub through_spins: bool,
    pub position: usize,
    /// Of the record at `position`, the accesses that have been made.
    pub made: usize,
    pub cycles_left: i64,
    pub accesses: u64,
}

#[derive(PartialEq, Eq)]
pub enum Stop {
    /// Out of cycles, or of records that can be run.
    End,
    QueueIsFull,
    /// The next access must take the long way.
    Difficult,
}

widened! {
    fn run(
        front: &mut Front,
        ledger: &mut Ledger,
        losses: &mut Losses,
        queue: &mut Queue,
        sketch: &mut Sketch,
        directory: &[Entry],
        blocks: &mut Blocks,
        words: &[u64],
        cursor: &mut Cursor,
        space: Space<'_>,
    ) -> Stop {
        let (entries, accesses) = (&mut blocks.entries[..], &blocks.accesses[..]);
        let mut made = std::mem::take(&mut cursor.made);
        while let Some((block, record)) = cursor.next(entries, words) {
            let accesses = &accesses[block.first as usize..block.end as usize];
            front.cache.reserve(accesses.len() as u32);
            let mut left = accesses[std::mem::take(&mut made)..].iter();
            'accesses: while let Some(access) = left.next() {
                let own_address = access.address(record);
                let (address, size) = (own_address.wrapping_add(space.base), u64::from(access.size));
                let (line, writes) = (address / LINE_BYTES, access.kind as u8 & Kind::Write as u8 != 0);
                let mask = u64::MAX.wrapping_shr(size.wrapping_neg() as u32) << (address % LINE_BYTES);
                let stop = 'access: {
                    if address % LINE_BYTES + size > LINE_BYTES {
                        break 'access Stop::Difficult;
                    }
                    if front.hit(line, mask, writes) {
                        continue 'accesses;
                    }
                    let Some(place) = front.known_place(line) else { break 'access Stop::Difficult };
                    sketch.add(line);
                    if let Some(slot) = front.cache.slot(place.words[0]) {
                        front.point_at(slot, line);
                        if front.hit(line, mask, writes) {
                            continue 'accesses;
                        }
                        break 'access Stop::Difficult;
                    }
                    let is_own = place.entry == 0 || directory[place.entry as usize] == Entry::owned_by(front.path[0]);
                    if !is_own && (writes || !directory[place.entry as usize].is_calm()) {
                        break 'access Stop::Difficult;
                    }
                    let (site, object) = (access.site, space.objects.on_page(place.meaning, own_address));
                    let charge = Charge { site, object, thread: cursor.thread };
                    ledger.miss(charge, 0, front.cache.classify(place.words[0]));
                    let slot = front.cache.victim(line);
                    front.replace(slot, line, place.words[0], charge, (ledger, losses));
                    if is_own {
                        front.allow_writes(slot);
                    }
                    front.mark(slot, mask, writes);
                    front.point_at(slot, line);
                    queue.misses[queue.length % QUEUED] = Miss { words: place.words, address, site, object, may_forward: !is_own };
                    queue.length += 1;
                    if queue.length < queue.limit {
                        continue 'accesses;
                    }
                    Stop::QueueIsFull
                };
                cursor.made = accesses.len() - left.len() - usize::from(stop == Stop::Difficult);
                return stop;
            }
            cursor.pass(block, accesses.len());
        }
        Stop::End
    }
}

impl Cursor {
    #[inline(always)]
    pub fn next<'a, 'b>(
        &self,
        blocks: &'a mut [crate::blocks::Entry],
        words: &'b [u64],
    ) -> Option<(&'a mut crate::blocks::Entry, &'b [u64])> {
        let block = blocks.get_mut(*words.get(self.position)? as usize)?;
        let record = words[self.position..].get(..usize::from(block.words))?;
        (block.words != 0 && (!block.may_spin || self.through_spins) && self.cycles_left > 0).then_some((block, record))
    }

    #[inline(always)]
    pub fn pass(&mut self, block: &mut crate::blocks::Entry, accesses: usize) {
        block.runs += 1;
        self.position += usize::from(block.words);
        self.cycles_left -= i64::from(block.cycles);
        self.accesses += accesses as u64;
    }
}

widened! {
    /// Shows misses to one cache. Those that it misses too move to the start, and are counted. Stops before one that
    /// a peer may have. Returns how many missed, and how many were shown.
    fn show(cache: &mut Cache, level: usize, misses: &mut [Miss], thread: ThreadId, ledger: &mut Ledger) -> (usize, usize) {
        let (mut missed, is_shared) = (0, !cache.fetchers.is_empty());
        cache.reserve(misses.len() as u32);
        for index in 0..misses.len() {
            let miss = misses[index];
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
            misses[missed] = miss;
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
        let stop = run(own, ledger, losses, queue, &mut timeline.sketch, directory, blocks, words, cursor, space);
        let length = std::mem::take(&mut queue.length);
        if length > 0 {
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
            let Some(Miss { words, address, site, object, may_forward }) =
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

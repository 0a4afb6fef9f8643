//! An access of any kind, on any machine: out through the levels until one has the line.

use crate::cache::Fetcher;
use crate::directory::Entry;
use crate::front::{FrontId, Slot, Suspense};
use crate::hierarchy::{Hierarchy, Space};
use crate::ledger::{Charge, Class, Handoff, SiteId, ThreadId};
use crate::losses::Loss;
use crate::machine::{Inclusion, MOST_LEVELS};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Read,
    Write,
    Instruction,
    Prefetch,
}

#[derive(Clone, Copy)]
pub struct Request {
    pub front: FrontId,
    pub thread: ThreadId,
    pub site: SiteId,
    pub purpose: Purpose,
}

/// One line's way through the levels.
pub struct Trip {
    pub front: FrontId,
    pub line: u64,
    pub words: [u32; MOST_LEVELS],
    pub charge: Charge,
    pub purpose: Purpose,
    /// Whether another core may have the line.
    pub may_forward: bool,
    /// An access misses once at a level, however many lines it spans: misses before this level have been counted.
    counted_from: usize,
    /// A bit for each level that lost the line to another core's write.
    lost: u8,
    /// The first level that would have hit but for that. No later level would have been asked.
    cause: Option<usize>,
    sharing_levels: u8,
    from_peer: bool,
}

impl Trip {
    pub fn new(front: FrontId, line: u64, words: [u32; MOST_LEVELS], charge: Charge, purpose: Purpose) -> Trip {
        let (may_forward, counted_from, lost, cause, sharing_levels, from_peer) = Default::default();
        Trip { front, line, words, charge, purpose, may_forward, counted_from, lost, cause, sharing_levels, from_peer }
    }
}

/// A line on its way to the next level, in case that is exclusive.
type Victim = Option<(u64, Fetcher)>;

impl Hierarchy {
    /// `address` includes the base of the space. The queue must be empty.
    #[inline]
    pub fn access(&mut self, request: Request, mut address: u64, mut size: u64, space: Space<'_>) {
        let mut depth = 0;
        while size > 0 {
            let (line, bytes, mask) = self.shape.piece(address, size);
            let front = &mut self.fronts[usize::from(request.front)];
            front.cache.reserve(1);
            if let Some(slot) = front.hit(line, request.purpose == Purpose::Write) {
                front.mark(slot, mask, request.purpose == Purpose::Write);
                front.cache.touch(slot);
            } else {
                depth = depth.max(self.walk(request, address, (line, mask), depth, space));
            }
            (address, size) = (address.wrapping_add(bytes), size - bytes);
        }
    }

    pub fn prefetch(&mut self, request: Request, address: u64, space: Space<'_>) {
        let (line, ..) = self.shape.piece(address, 1);
        if self.fronts[usize::from(request.front)].cache.find(line).is_none() {
            self.fronts[usize::from(request.front)].cache.reserve(1);
            self.ledger.results.prefetches += 1;
            self.walk(Request { purpose: Purpose::Prefetch, ..request }, address, (line, 0), MOST_LEVELS, space);
        }
    }

    /// Returns the level that had the line.
    #[inline(never)]
    fn walk(
        &mut self,
        request: Request,
        address: u64,
        piece: (u64, u64),
        counted_from: usize,
        space: Space<'_>,
    ) -> usize {
        let (Request { front, thread, site, purpose }, (line, mask)) = (request, piece);
        let (own, unit, writes) = (usize::from(front), self.shape.unit(line), purpose == Purpose::Write);
        let (place, address) = (self.locate(front, line, address, space), address.wrapping_sub(space.base));
        let charge = Charge { site, thread, object: space.objects.on_page(place.meaning, address) };
        let mut trip = Trip { counted_from, ..Trip::new(front, line, place.words, charge, purpose) };
        let resident = self.fronts[own].cache.slot(place.words[0]);
        let before =
            if place.entry == 0 { Entry::owned_by(front) } else { self.directory.units.entries[place.entry as usize] };
        let (mut entry, is_sole) = (before, before.has(Entry::SOLE) && before.owner() == front);
        if !is_sole && (writes || resident.is_none()) {
            trip.may_forward = true;
            trip.from_peer = self.snoop(front, line, &mut entry, !writes) && resident.is_none();
        }
        let (slot, depth) = match resident {
            Some(slot) => {
                self.fronts[own].cache.touch(slot);
                (slot, 0)
            }
            None => self.fetch(&mut trip, &mut entry, address, space),
        };
        if writes && !is_sole {
            let took = self.claim(front, unit, before, charge, address);
            if took {
                let counts = self.ledger.rare(charge);
                counts.invalidations += 1;
                counts.upgrades += u64::from(depth == 0);
                (self.invalidations, trip.from_peer) = (self.invalidations + 1, true);
                self.sweep_losses();
            }
            let has_losses = took || entry.has(Entry::LOSSES);
            entry = Entry::owned_by(front);
            entry.set(Entry::LOSSES, has_losses);
        }
        if writes || is_sole {
            self.fronts[own].allow_writes(slot);
            if entry.has(Entry::LOSSES) {
                self.fronts[own].watch(slot);
            }
        }
        self.directory.units.entries[place.entry as usize] = entry;
        self.fronts[own].mark(slot, mask, writes);
        if purpose != Purpose::Prefetch {
            self.fronts[own].point_at(slot, line);
        }
        if matches!(purpose, Purpose::Read | Purpose::Write) {
            self.timeline.sketch.add(line);
        }
        self.wait_for(&trip, depth);
        depth
    }

    pub fn wait_for(&mut self, trip: &Trip, depth: usize) {
        let latency = |depth: usize| u64::from(self.machine.latency(depth));
        if trip.purpose != Purpose::Prefetch {
            self.stall += latency(depth).saturating_sub(latency(trip.counted_from));
        }
        let extra = u64::from(self.machine.transfer_latency).saturating_sub(latency(depth));
        if trip.from_peer && extra > 0 && matches!(trip.purpose, Purpose::Read | Purpose::Write) {
            self.stall += extra;
            self.ledger.rare(trip.charge).transfer_cycles += extra;
        }
    }

    /// Brings the line into the first level. Returns its slot there, and the level that had it.
    fn fetch(&mut self, trip: &mut Trip, entry: &mut Entry, address: u64, space: Space<'_>) -> (usize, usize) {
        let (own, line, charge, shape) = (usize::from(trip.front), trip.line, trip.charge, self.shape);
        let (path, mut losses) = (self.fronts[own].path, [None::<Loss>; MOST_LEVELS]);
        if entry.has(Entry::LOSSES) {
            let has_others = self.losses.retain(shape.unit(line), |loss| {
                let level = usize::from(loss.level);
                let is_ours = loss.cache == path[level] && loss.line == shape.at_level(line, level);
                if is_ours {
                    (losses[level], trip.lost) = (Some(*loss), trip.lost | 1 << level);
                }
                !is_ours
            });
            entry.set(Entry::LOSSES, has_others);
        }
        let class = self.fronts[own].cache.classify(trip.words[0]);
        self.count(trip, 0, class);
        let slot = self.fronts[own].cache.victim(line);
        let victim = self.hand_over(0, trip.front, slot, self.ledger.fetcher(charge), charge);
        let is_counted = trip.counted_from == 0 && trip.purpose != Purpose::Instruction;
        let user = if is_counted { charge } else { Charge::default() };
        let usage = self.fronts[own].replace(
            slot,
            Slot::new(line, false, 0, false),
            trip.words[0],
            user,
            (&mut self.ledger, &mut self.losses),
        );
        self.ledger.usage(usage);
        let depth = self.go_outward(trip, 1, victim);
        if let Some(Loss { foreign, writer, address: written, .. }) = trip.cause.and_then(|level| losses[level]) {
            let (object, addresses) = (charge.object, Some([address, written]));
            let handoff =
                Handoff { writer: writer.site, victim: charge.site, object, written_object: writer.object, addresses };
            if trip.sharing_levels != 0 {
                self.ledger.expect(handoff, [charge.thread, writer.thread], space.objects);
            }
            let front = &mut self.fronts[own];
            front.suspend(
                slot,
                Suspense { charge, levels: trip.sharing_levels, foreign, handoff, writer: writer.thread },
            );
            front.last_taken = (line, front.cache.shadow.now);
        } else if is_counted {
            match self.ledger.until_example.checked_sub(1) {
                Some(left) => self.ledger.until_example = left,
                None => self.ledger.example(charge, address, space.objects),
            }
        }
        (slot, depth)
    }

    #[inline(always)]
    fn count(&mut self, trip: &mut Trip, level: usize, class: Class) {
        if class == Class::Conflict && trip.lost >> level & 1 != 0 {
            trip.cause.get_or_insert(level);
        }
        if level < trip.counted_from {
        } else if trip.purpose == Purpose::Instruction {
            self.ledger.rare(Charge { object: 0, ..trip.charge }).instruction_misses[level] += 1;
        } else if trip.cause.is_some() && class != Class::Cold {
            trip.sharing_levels |= 1 << level;
            self.ledger.sharing_miss(level);
        } else {
            self.ledger.miss(trip.charge, level, class);
        }
    }

    /// Gives a slot to a new line's fetcher, and returns what was in it.
    #[inline(always)]
    fn hand_over(&mut self, level: usize, cache: u16, slot: usize, fetcher: Fetcher, evictor: Charge) -> Victim {
        let (is_shared, cache) = (self.is_shared(level), self.cache_mut(level, cache));
        let earlier = cache.fetchers.get_mut(slot).map_or(fetcher, |kept| std::mem::replace(kept, fetcher));
        let line = cache.line_in(slot)?;
        if is_shared {
            self.ledger.eviction(level, self.ledger.fetcher(evictor).routine, earlier.routine);
        }
        Some((line, earlier))
    }

    /// Puts a line that is not resident into an outer cache.
    #[inline(always)]
    fn install(
        &mut self,
        (level, number): (usize, u16),
        line: u64,
        word: u32,
        fetcher: Fetcher,
        evictor: Charge,
    ) -> Victim {
        let slot = self.outer[level][usize::from(number)].victim(line);
        let victim = self.hand_over(level, number, slot, fetcher, evictor);
        let cache = &mut self.outer[level][usize::from(number)];
        cache.displace(slot, 0);
        cache.fill(slot, word);
        victim
    }

    /// Whether a level, or a peer for which it forwards, has the line. Counts the miss if not.
    #[inline(always)]
    fn ask(&mut self, trip: &mut Trip, level: usize, number: u16) -> bool {
        let is_shared = self.is_shared(level);
        let mut source =
            self.outer[level][usize::from(number)].slot(trip.words[level]).map(|slot| (level, number, slot));
        if source.is_none() && trip.may_forward && is_shared {
            source = self.forwarder(trip.front, level, trip.line);
            trip.from_peer |= source.is_some();
        }
        let Some((holder_level, holder, slot)) = source else {
            let class = self.outer[level][usize::from(number)].classify(trip.words[level]);
            self.count(trip, level, class);
            return false;
        };
        if is_shared && trip.cause.is_none() {
            let holder = usize::from(holder);
            let cache =
                if holder_level == 0 { &mut self.fronts[holder].cache } else { &mut self.outer[holder_level][holder] };
            cache
                .fetchers
                .get_mut(slot)
                .into_iter()
                .for_each(|fetcher| self.ledger.borrow(level, fetcher, trip.charge));
        }
        true
    }

    /// Asks the levels from `first` on, and returns the one that had the line.
    pub fn go_outward(&mut self, trip: &mut Trip, first: usize, victim: Victim) -> usize {
        go_outward(self, trip, first, victim)
    }
}

crate::vector::for_each_processor! {
    fn go_outward(hierarchy: &mut Hierarchy, trip: &mut Trip, first: usize, incoming: Victim) -> usize {
        let (path, levels) = (hierarchy.fronts[usize::from(trip.front)].path, hierarchy.machine.levels.len());
        let (mut depth, mut victim, mut recalled) = (None, incoming, [None; MOST_LEVELS]);
        for level in first..levels {
            let (number, word, is_asked) = (path[level], trip.words[level], depth.is_none());
            let inclusion = hierarchy.machine.levels[level].inclusion;
            let own = (trip.charge, hierarchy.shape.at_level(trip.line, level));
            let arriving = match inclusion {
                Inclusion::Exclusive if is_asked || victim.is_some() => victim.take(),
                _ if is_asked => Some((own.1, hierarchy.ledger.fetcher(own.0))),
                _ => break,
            };
            if is_asked && hierarchy.ask(trip, level, number) {
                depth = Some(level);
            }
            let cache = &mut hierarchy.outer[level][usize::from(number)];
            if is_asked && inclusion == Inclusion::Exclusive {
                cache.give_up(word);
            }
            let Some((line, fetcher)) = arriving else { continue };
            let word = if inclusion == Inclusion::Exclusive { cache.words.index(line) } else { word };
            cache.reserve(1);
            victim = match cache.slot(word) {
                Some(slot) => {
                    cache.touch(slot);
                    None
                }
                None => hierarchy.install((level, number), line, word, fetcher, own.0),
            };
            recalled[level] = victim.filter(|_| inclusion == Inclusion::Inclusive).map(|(line, _)| line);
        }
        for level in first..levels {
            recalled[level].inspect(|&line| hierarchy.recall(level, path[level], line));
        }
        depth.unwrap_or(levels)
    }
}

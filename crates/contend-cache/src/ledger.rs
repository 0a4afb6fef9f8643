//! Who is charged for what. The caller numbers sites, routines, objects and threads; 0 stands for none.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::cache::Fetcher;
use crate::machine::MOST_LEVELS;
use crate::objects::{Extent, Objects};
use crate::timeline::Interval;

/// One instruction's reads, its writes, or its fetches.
pub type SiteId = u32;
pub type RoutineId = u32;
pub type ObjectId = u32;
pub type ThreadId = u16;

/// No table of pairs grows past this.
const MOST_PAIRS: usize = 1 << 16;
/// One first-level miss in about this many becomes an example.
const EXAMPLE_PERIOD: usize = 512;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Class {
    #[default]
    Cold,
    Capacity,
    Conflict,
    TrueSharing,
    FalseSharing,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Not known for objects. At a site that fetches, these are instructions.
    pub accesses: u64,
    /// Of data, by level and [`Class`].
    pub misses: [[u64; 5]; MOST_LEVELS],
    /// Of the lines that its first-level misses fetched. Not known for threads.
    pub used_bytes: u64,
    pub instruction_misses: [u64; MOST_LEVELS],
    /// Writes that hit, but had to take the line from other caches first.
    pub upgrades: u64,
    /// Writes, hit or miss, that took the line from other caches.
    pub invalidations: u64,
    /// What waiting for other cores added to the levels' own latencies.
    pub transfer_cycles: u64,
}

impl Counts {
    pub fn add(&mut self, other: &Counts) {
        let misses = self.misses.as_flattened_mut().iter_mut().zip(other.misses.as_flattened());
        misses
            .chain(self.instruction_misses.iter_mut().zip(&other.instruction_misses))
            .for_each(|(sum, part)| *sum += part);
        self.accesses += other.accesses;
        self.used_bytes += other.used_bytes;
        self.upgrades += other.upgrades;
        self.invalidations += other.invalidations;
        self.transfer_cycles += other.transfer_cycles;
    }
}

/// The counts that every program has, in two lines of the host's cache.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub struct Row {
    /// In bits of a line's mask.
    pub used: u64,
    misses: [[u64; 3]; MOST_LEVELS],
    pub accesses: u64,
    pub routine: RoutineId,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Charge {
    pub site: SiteId,
    pub object: ObjectId,
    pub thread: ThreadId,
}

/// How much of a line was used, and who had fetched it.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub site: SiteId,
    pub object: ObjectId,
    pub bits: u32,
}

/// A write that took a line away, and the access that then missed it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Handoff {
    pub writer: SiteId,
    pub victim: SiteId,
    pub object: ObjectId,
    pub written_object: ObjectId,
    /// The address that missed, and the one written. None where rare ones have been added together.
    pub addresses: Option<[u64; 2]>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Verdicts {
    pub true_sharing: u64,
    pub false_sharing: u64,
    /// When a hand-off was first seen: the objects at its two addresses, and the threads that used them.
    pub extents: [Option<Extent>; 2],
    pub threads: [ThreadId; 2],
}

impl Verdicts {
    pub fn total(&self) -> u64 {
        self.true_sharing + self.false_sharing
    }

    fn count(&mut self, class: Class) {
        *if class == Class::TrueSharing { &mut self.true_sharing } else { &mut self.false_sharing } += 1;
    }
}

/// Lines of a shared level that one thread fetched and another then used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Loan {
    pub level: u8,
    pub fetcher: RoutineId,
    pub user: RoutineId,
    pub object: ObjectId,
}

/// A sample of where a site misses in an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Example {
    pub address: u64,
    pub extent: Option<Extent>,
    pub samples: u64,
}

/// The counts of every site, of every object, or of every thread.
#[derive(Default)]
pub struct Accounts {
    rows: Vec<Row>,
    rare: FxHashMap<u32, Counts>,
    bytes_per_bit: u64,
}

impl Accounts {
    /// In order of number, without those that count nothing.
    pub fn iter(&self) -> impl Iterator<Item = (u32, Counts)> {
        (0..).zip(&self.rows).skip(1).filter_map(|(number, row)| {
            let mut counts = self.rare.get(&number).copied().unwrap_or_default();
            (counts.accesses, counts.used_bytes) = (row.accesses, row.used * self.bytes_per_bit);
            counts.misses.iter_mut().zip(&row.misses).for_each(|(all, known)| all[..3].copy_from_slice(known));
            (counts != Counts::default()).then_some((number, counts))
        })
    }
}

#[derive(Default)]
pub struct Results {
    pub sites: Accounts,
    pub objects: Accounts,
    pub threads: Accounts,
    pub handoffs: FxHashMap<Handoff, Verdicts>,
    /// By writer and victim.
    pub thread_handoffs: FxHashMap<(ThreadId, ThreadId), Verdicts>,
    /// By shared level, evicting routine, and the routine that had fetched the line.
    pub evictions: FxHashMap<(u8, RoutineId, RoutineId), u64>,
    pub loans: FxHashMap<Loan, u64>,
    /// By level, fetcher and user.
    pub thread_loans: FxHashMap<(u8, ThreadId, ThreadId), u64>,
    pub examples: FxHashMap<(SiteId, ObjectId), Example>,
    /// Modified lines that were written back because another core read them. MOESI has none.
    pub write_backs: u64,
    pub prefetches: u64,
    pub intervals: Vec<Interval>,
    /// An estimate of the distinct lines of the whole run.
    pub lines: u64,
}

pub struct Ledger {
    pub sites: Vec<Row>,
    pub objects: Vec<Row>,
    pub threads: Vec<Row>,
    /// What a [`Row`] has no room for.
    rare: FxHashMap<Charge, Counts>,
    rare_sums: usize,
    pub results: Results,
    sharing_misses: [u64; MOST_LEVELS],
    /// Evictions come in runs of one pair.
    evicting: ((u8, RoutineId, RoutineId), u64),
    pub until_example: usize,
    random: fastrand::Rng,
}

/// The entry for `key`, or for `fallback` if there is no room for a new one.
fn bounded<K: Hash + Eq, V: Default>(table: &mut FxHashMap<K, V>, key: K, fallback: K) -> &mut V {
    let has_room = table.len() < MOST_PAIRS || table.contains_key(&key);
    table.entry(if has_room { key } else { fallback }).or_default()
}

pub fn grow(rows: &mut Vec<Row>, number: u32) -> &mut Row {
    if rows.len() <= number as usize {
        rows.resize(number as usize + 1, Row::default());
    }
    &mut rows[number as usize]
}

impl Ledger {
    pub fn new() -> Ledger {
        let [sites, objects, threads] = [(); 3].map(|()| vec![Row::default()]);
        let (rare, rare_sums, results, sharing_misses, evicting, until_example) = Default::default();
        let random = fastrand::Rng::with_seed(0);
        Ledger { sites, objects, threads, rare, rare_sums, results, sharing_misses, evicting, until_example, random }
    }

    /// For the classes that are known at once.
    #[inline(always)]
    pub fn miss(&mut self, charge: Charge, level: usize, class: Class) {
        let cell = level % MOST_LEVELS * 3 + (class as usize).min(2);
        self.sites[charge.site as usize].misses.as_flattened_mut()[cell] += 1;
        self.threads[charge.thread as usize].misses.as_flattened_mut()[cell] += 1;
        self.objects[charge.object as usize].misses.as_flattened_mut()[cell] += 1;
    }

    #[inline(always)]
    pub fn usage(&mut self, usage: Usage) {
        self.sites[usage.site as usize].used += u64::from(usage.bits);
        self.objects[usage.object as usize].used += u64::from(usage.bits);
    }

    pub fn rare(&mut self, charge: Charge) -> &mut Counts {
        if self.rare.len() >= MOST_PAIRS + self.rare_sums {
            // The three sums that the results need take less room than their product.
            for (Charge { site, object, thread }, counts) in std::mem::take(&mut self.rare) {
                let none = Charge::default();
                for part in [Charge { site, ..none }, Charge { object, ..none }, Charge { thread, ..none }] {
                    self.rare.entry(part).or_default().add(&counts);
                }
            }
            self.rare_sums = self.rare.len();
        }
        self.rare.entry(charge).or_default()
    }

    /// Counts a miss whose verdict has yet to come, so that the timeline has it when it happens.
    pub fn sharing_miss(&mut self, level: usize) {
        self.sharing_misses[level] += 1;
    }

    pub fn verdict(&mut self, charge: Charge, levels: u8, class: Class, handoff: Handoff, writer: ThreadId) {
        let counts = self.rare(charge);
        (0..MOST_LEVELS).for_each(|level| counts.misses[level][class as usize] += u64::from(levels >> level & 1));
        bounded(&mut self.results.thread_handoffs, (writer, charge.thread), (0, 0)).count(class);
        match self.results.handoffs.get_mut(&handoff) {
            Some(verdicts) => verdicts.count(class),
            None => self.results.handoffs.entry(Handoff { addresses: None, ..handoff }).or_default().count(class),
        }
    }

    /// Makes room for a verdict to come, while its objects can still be looked at.
    pub fn expect(&mut self, handoff: Handoff, threads: [ThreadId; 2], objects: &Objects) {
        let table = &mut self.results.handoffs;
        let Some(addresses) = handoff.addresses.filter(|_| !table.contains_key(&handoff)) else { return };
        if table.len() >= MOST_PAIRS {
            let mut totals: Vec<_> = table.values().map(Verdicts::total).collect();
            let median = *totals.select_nth_unstable(MOST_PAIRS / 2).1;
            let rare: Vec<_> = table.extract_if(|_, verdicts| verdicts.total() <= median).collect();
            for (handoff, verdicts) in rare {
                let has_room = table.len() < MOST_PAIRS * 3 / 4;
                let sum =
                    table.entry(if has_room { Handoff { addresses: None, ..handoff } } else { Handoff::default() });
                let sum = sum.or_default();
                sum.true_sharing += verdicts.true_sharing;
                sum.false_sharing += verdicts.false_sharing;
            }
        }
        table.insert(
            handoff,
            Verdicts { extents: addresses.map(|at| objects.extent(at)), threads, ..Verdicts::default() },
        );
    }

    #[inline(always)]
    pub fn fetcher(&self, charge: Charge) -> Fetcher {
        Fetcher { routine: self.sites[charge.site as usize].routine, thread: charge.thread, has_lent: false }
    }

    #[inline(always)]
    pub fn eviction(&mut self, level: usize, evictor: RoutineId, victim: RoutineId) {
        let pair = (level as u8, evictor, victim);
        if self.evicting.0 != pair {
            self.end_evictions(pair);
        }
        self.evicting.1 += 1;
    }

    #[inline(never)]
    fn end_evictions(&mut self, next: (u8, RoutineId, RoutineId)) {
        let (pair, count) = std::mem::replace(&mut self.evicting, (next, 0));
        if count > 0 {
            *bounded(&mut self.results.evictions, pair, (pair.0, 0, 0)) += count;
        }
    }

    /// Notes a use of a line at a shared level. Only the first by another thread counts.
    #[inline(always)]
    pub fn borrow(&mut self, level: usize, fetcher: &mut Fetcher, user: Charge) {
        if fetcher.thread != user.thread && !fetcher.has_lent {
            fetcher.has_lent = true;
            self.loan(level as u8, *fetcher, user);
        }
    }

    #[inline(never)]
    fn loan(&mut self, level: u8, fetcher: Fetcher, user: Charge) {
        let loan = Loan { level, fetcher: fetcher.routine, user: self.fetcher(user).routine, object: user.object };
        *bounded(&mut self.results.loans, loan, Loan { level, ..Loan::default() }) += 1;
        *bounded(&mut self.results.thread_loans, (level, fetcher.thread, user.thread), (level, 0, 0)) += 1;
    }

    /// Takes a miss as an example, and draws how many to pass over before the next.
    pub fn example(&mut self, charge: Charge, address: u64, objects: &Objects) {
        let (examples, key) = (&mut self.results.examples, (charge.site, charge.object));
        if examples.len() < MOST_PAIRS || examples.contains_key(&key) {
            examples
                .entry(key)
                .or_insert_with(|| Example { address, extent: objects.extent(address), samples: 0 })
                .samples += 1;
        }
        self.until_example = self.random.usize(..2 * EXAMPLE_PERIOD);
    }

    /// The counts so far.
    pub fn totals(&self, end: u64) -> Interval {
        let misses = |level: usize| self.threads.iter().flat_map(|row| row.misses[level]).sum::<u64>();
        let misses = std::array::from_fn(|level| misses(level) + self.sharing_misses[level]);
        Interval { end, accesses: self.threads.iter().map(|row| row.accesses).sum(), misses, lines: 0 }
    }

    pub fn finish(mut self, bytes_per_bit: u64) -> Results {
        self.end_evictions(Default::default());
        self.results.handoffs.retain(|_, verdicts| verdicts.total() > 0);
        let accounts = |rows, number_in: fn(&Charge) -> u32| {
            let mut rare = FxHashMap::<u32, Counts>::default();
            self.rare.iter().for_each(|(charge, counts)| rare.entry(number_in(charge)).or_default().add(counts));
            Accounts { rows, rare, bytes_per_bit }
        };
        Results {
            sites: accounts(self.sites, |charge| charge.site),
            objects: accounts(self.objects, |charge| charge.object),
            threads: accounts(self.threads, |charge| charge.thread.into()),
            ..self.results
        }
    }
}

//! Time lost waiting for locks: those that hooks saw, those that threads spin on, and those inside the C library.

use std::collections::BTreeMap;

use contend_trace::{Blockage, Class, Pid, StackId, Tid};

use super::lock::{is_lock_code, library_lock, locking_function};
use super::purpose::{is_lock_futex, is_named_lock, is_spinning_barrier};
use super::{Evidence, Purpose, openmp};
use crate::site::Site;
use crate::statistics::{Series, Sums};
use crate::tally::samples::Sample;
use crate::tally::schedule::Thread;

/// How many signs of a lock it takes to lay short sleeps to it.
const LEAST_SIGNS: f64 = 3.0;
const MUSL_MUTEX_WITH_WAITERS: u32 = 0x8000_0010;

#[derive(Default)]
pub struct Lock {
    pub addresses: Sums<(Pid, u64)>,
    pub sites: Sums<StackId>,
    pub by_thread: Sums<Tid>,
    pub unseen: Sums<Tid>,
    pub blocked_unseen: Sums<Tid>,
    pub series: Series,
    pub waits: u64,
    pub samples: f64,
    pub spinning: f64,
    pub waking: f64,
    pub holders: Sums<(Tid, StackId)>,
    pub meanwhile: Sums<(Tid, StackId)>,
    pub holder_preempted: f64,
    pub is_turn: bool,
    pub is_mutex: bool,
    pub has_writers: bool,
    pub has_readers: bool,
}

impl Lock {
    fn add(&mut self, address: (Pid, u64), stack: StackId, tid: Tid, time: f64) {
        self.addresses.add(address, time);
        self.sites.add(stack, time);
        self.by_thread.add(tid, time);
    }

    pub fn merge(&mut self, other: Lock) {
        self.addresses.extend(other.addresses.iter());
        self.sites.extend(other.sites.iter());
        self.by_thread.extend(other.by_thread.iter());
        self.unseen.extend(other.unseen.iter());
        self.blocked_unseen.extend(other.blocked_unseen.iter());
        self.holders.extend(other.holders.iter());
        self.meanwhile.extend(other.meanwhile.iter());
        self.series.merge(&other.series);
        (self.waits, self.samples, self.spinning) =
            (self.waits + other.waits, self.samples + other.samples, self.spinning + other.spinning);
        (self.waking, self.holder_preempted) =
            (self.waking + other.waking, self.holder_preempted + other.holder_preempted);
        self.is_mutex |= other.is_mutex;
        (self.is_turn, self.has_writers, self.has_readers) =
            (self.is_turn | other.is_turn, self.has_writers | other.has_writers, self.has_readers | other.has_readers);
    }
}

type Locks = BTreeMap<(Pid, u64), Lock>;

pub fn gather(evidence: &Evidence<'_>) -> Locks {
    let mut locks = Locks::new();
    add_hooked(evidence, &mut locks);
    add_spinning(evidence, &mut locks);
    add_unhooked(evidence, &mut locks);
    locks
}

fn add_hooked(evidence: &Evidence<'_>, locks: &mut Locks) {
    for (key, waits, purpose) in evidence.waits() {
        let (address, by_thread) = match purpose {
            Purpose::Lock | Purpose::Turn => (key.object, &waits.by_thread),
            Purpose::Work if waits.relocking.total() > 0.0 => (waits.mutex, &waits.relocking),
            _ => continue,
        };
        let lock = locks.entry((key.pid, address)).or_default();
        by_thread.iter().for_each(|(tid, time)| lock.add((key.pid, address), key.stack, tid, time));
        lock.waits += waits.count;
        if purpose != Purpose::Work {
            lock.series.merge(&waits.series);
            lock.holders.extend(waits.ended_by.iter());
            lock.meanwhile.extend(waits.meanwhile.iter());
            lock.holder_preempted += waits.holder_preempted;
        }
        lock.is_turn |= purpose == Purpose::Turn;
        lock.is_mutex |= key.class == Class::Mutex;
        lock.has_writers |= key.class == Class::WriteLock;
        lock.has_readers |= key.class == Class::ReadLock;
    }
    for (address, lock) in locks.iter_mut() {
        for (tid, cost) in evidence.tally.waits.wake_costs.get(address).into_iter().flat_map(Sums::iter) {
            lock.by_thread.add(tid, cost);
            lock.waking += cost;
        }
    }
}

/// What the other threads were running at the moment of a sample.
fn others_at<'a>(evidence: &'a Evidence<'_>, sample: &'a Sample) -> impl Iterator<Item = ((Tid, StackId), f64)> {
    let others =
        evidence.tally.samples.beside(sample).filter(|other| other.pid == sample.pid && evidence.spin(other).is_none());
    others.map(|other| ((other.tid, other.stack), 1.0))
}

fn add_spinning(evidence: &Evidence<'_>, locks: &mut Locks) {
    // A sample that does not show the word has the one that others in its function show.
    let mut words = BTreeMap::<_, Sums<u64>>::new();
    for (sample, word) in evidence.tally.samples.kept.iter().filter_map(|sample| Some((sample, sample.spin?.word?))) {
        words.entry(evidence.sites.of(sample.stack).place.function.clone()).or_default().add(word.0, 1.0);
    }
    for sample in &evidence.tally.samples.kept {
        let Some(spin) = evidence.spin(sample) else { continue };
        let site = evidence.sites.of(sample.stack);
        let word = spin.word.map(|word| word.0).or_else(|| words.get(&site.place.function)?.top()).unwrap_or(0);

        let is_lock = if site.is_in_openmp() {
            openmp::is_in_lock(&site, spin)
        } else {
            spin.acquires || is_named_lock(&site) || evidence.lines.is_passed_around(sample.pid, word)
        };
        if !is_lock || is_spinning_barrier(&site, spin) {
            continue;
        }
        // The word of a hooked lock is somewhere inside it.
        let hooked = locks
            .range((sample.pid, word.saturating_sub(48))..=(sample.pid, word))
            .next_back()
            .filter(|(_, lock)| lock.waits > 0)
            .map(|(address, _)| *address);
        let lock = locks.entry(hooked.unwrap_or((sample.pid, word))).or_default();
        lock.spinning += sample.weight;
        lock.meanwhile.extend(others_at(evidence, sample));
        if !site.calls_any(&["pthread_spin_lock", "pthread_mutex_lock", "pthread_rwlock"]) || hooked.is_none() {
            lock.add(hooked.unwrap_or((sample.pid, word)), sample.stack, sample.tid, sample.weight);
            lock.unseen.add(sample.tid, sample.weight);
            lock.series.add(sample.time, contend_trace::Nanos(sample.weight as u64), sample.weight);
            lock.samples += 1.0;
        }
    }
}

/// What a thread's short sleeps may be for: the locks that it was seen at, and how often it was seen in another sleep.
#[derive(Default)]
struct Signs {
    locks: Sums<(u64, StackId)>,
    others: f64,
}

fn lock_word(evidence: &Evidence<'_>, stack: StackId, blockage: Blockage) -> Option<u64> {
    let (Blockage::Futex { word, expected }, site) = (blockage, evidence.sites.of(stack)) else { return None };
    is_lock_futex(&site, expected == 2 || expected == MUSL_MUTEX_WITH_WAITERS || openmp::is_lock_value(expected, &site))
        .then_some(word.0)
}

fn unhooked_sleep(thread: &Thread) -> f64 {
    let long_blocks = thread.times.blocked - thread.short_blocks;
    (thread.short_blocks - (thread.hooked.as_f64() - long_blocks).max(0.0)).max(0.0)
}

fn signs(evidence: &Evidence<'_>, locks: &Locks) -> BTreeMap<Tid, Signs> {
    let mut all = BTreeMap::<Tid, Signs>::new();
    for sample in &evidence.tally.samples.kept {
        let atomic = sample
            .accesses
            .iter()
            .find(|access| access.stalled && access.atomic && evidence.lines.is_shared_truly(sample, access));
        let is_hooked = |address: u64| {
            locks
                .range((sample.pid, address.saturating_sub(48))..=(sample.pid, address))
                .any(|(_, lock)| lock.waits > 0)
        };
        let is_in_lock = |site: &Site| is_lock_code(site) || locking_function(site).is_some();
        if let Some(access) =
            atomic.filter(|access| is_in_lock(&evidence.sites.of(sample.stack)) && !is_hooked(access.address.0))
        {
            all.entry(sample.tid).or_default().locks.add((access.address.0, sample.stack), 1.0);
        }
    }
    for (&tid, thread) in
        evidence.tally.schedule.threads.iter().filter(|(_, thread)| unhooked_sleep(thread) > 0.01 * thread.lifetime())
    {
        let signs = all.entry(tid).or_default();
        for look in thread.looks.iter().filter(|look| look.is_short) {
            match lock_word(evidence, look.stack, look.blockage) {
                Some(word) => signs.locks.add((word, look.stack), look.count),
                None => signs.others += 4.0 * look.count,
            }
        }
        // A thread that keeps dozing off may be sampled too rarely to be caught at the lock word itself.
        let is_in_library = |stack| {
            Some(evidence.sites.of(stack)).is_some_and(|site| library_lock(&site).is_some() && !site.is_in_openmp())
        };
        let in_library: Sums<_> = evidence.work_of(tid).filter(|(stack, _)| is_in_library(*stack)).collect();
        let sampled: f64 = evidence.work_of(tid).map(|(_, time)| time).sum();
        let dozes_there = unhooked_sleep(thread) > 0.1 * thread.lifetime() && in_library.total() > 0.4 * sampled;
        if dozes_there && signs.locks.total() < LEAST_SIGNS && signs.others == 0.0 {
            signs.locks.extend(in_library.iter().map(|(stack, time)| ((0, stack), 10.0 * time / sampled)));
        }
    }
    all
}

/// Sleeps that no hook saw. A look explains a long one. Short ones are laid to the lock that the thread, or failing
/// that the threads that run the same code, were seen at.
fn add_unhooked(evidence: &Evidence<'_>, locks: &mut Locks) {
    let signs = signs(evidence, locks);
    let witnesses = || signs.iter().filter(|(_, signs)| signs.locks.len() > 0);
    let pooled: Sums<_> = witnesses().flat_map(|(_, signs)| signs.locks.iter()).collect();
    let their_code = evidence.code_of(witnesses().map(|(tid, _)| *tid));
    for (&tid, thread) in &evidence.tally.schedule.threads {
        let mut add = |word: u64, stack, time: f64, samples| {
            let lock = locks.entry((thread.pid, word)).or_default();
            lock.add((thread.pid, word), stack, tid, time);
            lock.unseen.add(tid, time);
            lock.blocked_unseen.add(tid, time);
            lock.samples += samples;
        };
        for look in thread.looks.iter().filter(|look| !look.is_short) {
            lock_word(evidence, look.stack, look.blockage)
                .into_iter()
                .for_each(|word| add(word, look.stack, look.time, 4.0 * look.count));
        }
        let Some(own) = signs.get(&tid) else { continue };
        let borrows =
            own.locks.total() < LEAST_SIGNS && pooled.len() <= 64 && evidence.code_of([tid]).overlap(&their_code) > 0.5;
        let seen = if borrows { &pooled } else { &own.locks };
        let total = seen.total();
        for ((word, stack), count) in seen.iter().filter(|_| total >= LEAST_SIGNS) {
            add(word, stack, unhooked_sleep(thread) * count / (total + own.others), 4.0 * count);
        }
    }
}

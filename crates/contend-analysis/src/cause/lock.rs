//! Time lost waiting for locks: those that hooks saw, those that threads spin on, and those inside the C library.

use std::collections::BTreeMap;

use contend_trace::{Blockage, Class, Pid, StackId, Tid};

use super::purpose::{is_lock_futex, is_named_lock, is_spinning_barrier};
use super::{Evidence, Loss, Purpose};
use crate::site::Site;
use crate::statistics::{Series, Sums, ratio, sampling_spread};
use crate::tally::samples::Sample;
use crate::{Cause, Place, duration};

const ALLOCATOR: [&str; 5] = ["malloc", "free", "calloc", "realloc", "memalign"];
const STDIO: [&str; 8] = ["_IO_", "printf", "fputs", "fputc", "putc", "puts", "fwrite", "fflush"];
const LOCK_CODE: [&str; 9] =
    ["mutex", "Mutex", "rwlock", "RwLock", "spin_lock", "spin_trylock", "spin_unlock", "lll_lock", "lock_api"];

#[derive(Default)]
struct Lock {
    addresses: Sums<(Pid, u64)>,
    sites: Sums<StackId>,
    by_thread: Sums<Tid>,
    unseen: Sums<Tid>,
    blocked_unseen: Sums<Tid>,
    series: Series,
    waits: u64,
    samples: f64,
    spinning: f64,
    waking: f64,
    holders: Sums<(Tid, StackId)>,
    meanwhile: Sums<(Tid, StackId)>,
    holder_preempted: f64,
    is_turn: bool,
    has_writers: bool,
    has_readers: bool,
}

impl Lock {
    fn add(&mut self, address: (Pid, u64), stack: StackId, tid: Tid, time: f64) {
        self.addresses.add(address, time);
        self.sites.add(stack, time);
        self.by_thread.add(tid, time);
    }

    fn merge(&mut self, other: Lock) {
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
        (self.is_turn, self.has_writers, self.has_readers) =
            (self.is_turn | other.is_turn, self.has_writers | other.has_writers, self.has_readers | other.has_readers);
    }
}

type Locks = BTreeMap<(Pid, u64), Lock>;

/// Whether the site is inside a library's lock, or a library function that takes one.
pub fn is_lock_code(site: &Site) -> bool {
    site.calls_any(&LOCK_CODE) || library_lock(site).is_some()
}

/// The lock's name and the usual remedy, if it is one that the user never wrote.
fn library_lock(site: &Site) -> Option<(&'static str, &'static str)> {
    let calls = |names: &[&str]| site.callees.iter().any(|callee| names.iter().any(|name| callee.contains(name)));
    if calls(&STDIO) {
        Some(("stdio's lock on a FILE", "give each thread its own stream or buffer, and write it out in large pieces"))
    } else if calls(&ALLOCATOR) {
        Some((
            "malloc's arena lock",
            "allocate less often, raise MALLOC_ARENA_MAX, or use an allocator with per-thread caches",
        ))
    } else if site.is_in_openmp() {
        Some(("an OpenMP critical section or lock", "move work out of the critical section, or use a reduction"))
    } else {
        None
    }
}

fn add_hooked(evidence: &Evidence<'_>, locks: &mut Locks) {
    for ((key, waits), purpose) in evidence.tally.waits.tallies.iter().zip(&evidence.purposes) {
        let (address, by_thread) = match purpose {
            Purpose::Lock | Purpose::Turn => (key.object, &waits.by_thread),
            Purpose::Work if waits.relocking.total() > 0.0 => (waits.mutex, &waits.relocking),
            _ => continue,
        };
        let lock = locks.entry((key.pid, address)).or_default();
        by_thread.iter().for_each(|(tid, time)| lock.add((key.pid, address), key.stack, tid, time));
        lock.waits += waits.count;
        if *purpose != Purpose::Work {
            lock.series.merge(&waits.series);
            lock.holders.extend(waits.ended_by.iter());
            lock.meanwhile.extend(waits.meanwhile.iter());
            lock.holder_preempted += waits.holder_preempted;
        }
        lock.is_turn |= *purpose == Purpose::Turn;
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
    let others = evidence
        .tally
        .samples
        .around(sample.time)
        .iter()
        .filter(|other| other.tid != sample.tid && other.pid == sample.pid && evidence.spin(other).is_none());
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
            super::openmp::is_in_lock(&site, spin)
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

/// Sleeps that no hook saw. A look explains a long one. Short ones are laid to the lock that the thread stalls on.
fn add_unhooked(evidence: &Evidence<'_>, locks: &mut Locks) {
    let mut stalls = BTreeMap::<Tid, Sums<(u64, StackId)>>::new();
    for sample in evidence
        .tally
        .samples
        .kept
        .iter()
        .filter(|sample| sample.spin.is_none() || library_lock(&evidence.sites.of(sample.stack)).is_some())
    {
        let atomic = sample
            .accesses
            .iter()
            .find(|access| access.stalled && access.atomic && evidence.lines.is_shared_truly(sample, access));
        let is_hooked = |address| {
            locks
                .range((sample.pid, u64::saturating_sub(address, 48))..=(sample.pid, address))
                .any(|(_, lock)| lock.waits > 0)
        };
        if let Some(access) =
            atomic.filter(|access| is_lock_code(&evidence.sites.of(sample.stack)) && !is_hooked(access.address.0))
        {
            stalls.entry(sample.tid).or_default().add((access.address.0, sample.stack), 1.0);
        }
    }
    for (&tid, thread) in &evidence.tally.schedule.threads {
        let mut add = |word: u64, stack, time: f64, samples| {
            let lock = locks.entry((thread.pid, word)).or_default();
            lock.add((thread.pid, word), stack, tid, time);
            lock.unseen.add(tid, time);
            lock.blocked_unseen.add(tid, time);
            lock.samples += samples;
        };
        let (mut short, mut other_short) = (stalls.remove(&tid).unwrap_or_default(), 0.0);
        for &(stack, blockage, is_short, time) in &thread.looks {
            match blockage {
                Blockage::Futex { word, expected }
                    if is_lock_futex(
                        &evidence.sites.of(stack),
                        expected == 2 || super::openmp::is_lock_value(expected, &evidence.sites.of(stack)),
                    ) =>
                {
                    if is_short {
                        short.add((word.0, stack), 1.0)
                    } else {
                        add(word.0, stack, time, 4.0)
                    }
                }
                _ => other_short += f64::from(u8::from(is_short)) * 4.0,
            }
        }
        let unhooked = (thread.short_blocks
            - (thread.hooked.as_f64() - (thread.times.blocked - thread.short_blocks)).max(0.0))
        .max(0.0);
        // A thread that keeps dozing off may be sampled too rarely to be caught at the lock word itself.
        let in_library = || {
            evidence.work_of(tid).filter(|(stack, _)| {
                library_lock(&evidence.sites.of(*stack)).is_some_and(|_| !evidence.sites.of(*stack).is_in_openmp())
            })
        };
        let sampled: f64 = evidence.work_of(tid).map(|(_, time)| time).sum();
        if short.total() < 3.0
            && unhooked > 0.1 * thread.lifetime()
            && in_library().map(|(_, time)| time).sum::<f64>() > 0.4 * sampled
            && thread.looks.iter().all(|look| matches!(look.1, Blockage::Futex { .. }))
        {
            short.extend(in_library().map(|(stack, time)| ((0, stack), 10.0 * time / sampled)));
        }
        let total = short.total();
        short
            .iter()
            .filter(|_| total >= 3.0)
            .for_each(|((word, stack), count)| add(word, stack, unhooked * count / (total + other_short), count * 4.0));
    }
}

pub fn losses(evidence: &Evidence<'_>) -> Vec<Loss> {
    let mut locks = Locks::new();
    add_hooked(evidence, &mut locks);
    add_spinning(evidence, &mut locks);
    add_unhooked(evidence, &mut locks);
    // The elements of an array of locks are one problem. So are many small locks that are waited for at one place, and
    // so is a lock whose waiters each sleep on a word of their own.
    let mut families = BTreeMap::<String, Lock>::new();
    for ((pid, address), lock) in locks {
        let site = evidence.main_site(lock.sites.iter());
        let by_site = || format!("at {:?}", site.place.function);
        let family = match library_lock(&site) {
            Some((name, _)) if !site.is_in_openmp() => name.to_owned(),
            _ if address == 0 || site.is_in_openmp() || site.calls_any(&["parking_lot"]) => by_site(),
            _ => evidence.family(pid, address).unwrap_or_else(|| {
                if lock.waits > 0 && lock.by_thread.total() > 0.05 * evidence.wall {
                    format!("{} {address}", pid.0)
                } else {
                    by_site()
                }
            }),
        };
        families.entry(family).or_default().merge(lock);
    }
    families
        .into_values()
        .filter(|lock| lock.by_thread.total() >= 0.002 * evidence.wall)
        .map(|lock| loss(evidence, lock))
        .collect()
}

/// The address that best stands for the lock, if any does.
fn address(evidence: &Evidence<'_>, lock: &Lock, site: &Site) -> Option<(Pid, u64)> {
    if !site.calls_any(&["parking_lot"]) {
        return lock.addresses.iter().filter(|(address, _)| address.1 != 0).collect::<Sums<_>>().top();
    }
    let in_function = evidence
        .tally
        .samples
        .kept
        .iter()
        .filter(|sample| evidence.sites.of(sample.stack).place.function == site.place.function);
    let atomics = in_function.flat_map(|sample| {
        sample
            .accesses
            .iter()
            .filter(|access| access.atomic && access.size == 1)
            .map(|access| ((sample.pid, access.address.0), 1.0))
    });
    atomics.collect::<Sums<_>>().top()
}

fn loss(evidence: &Evidence<'_>, lock: Lock) -> Loss {
    let (site, total) = (evidence.main_site(lock.sites.iter()), lock.by_thread.total());
    let (address, library) = (address(evidence, &lock, &site), library_lock(&site));
    // The user's variables say nothing of a lock inside a library's own object.
    let is_hidden = |pid, address| library.is_some() && evidence.home(pid, address).is_some();
    let named = address.and_then(|(pid, address)| {
        if is_hidden(pid, address) { evidence.home(pid, address) } else { Some(evidence.describe(pid, address)) }
    });
    let others = lock.addresses.iter().filter(|(_, time)| *time > 0.001 * total).count().saturating_sub(1);
    let resource = match (library, named) {
        (Some((name, _)), Some(named)) if !named.starts_with("0x") || named.contains(' ') => {
            format!("{name} ({named})")
        }
        (Some((name, _)), _) => name.to_owned(),
        (None, Some(named)) if others > 0 && !site.calls_any(&["parking_lot"]) => {
            format!("{named}, and {others} like it")
        }
        (None, named) => named.unwrap_or_else(|| "a lock whose address was not seen".into()),
    };
    let mean = ratio(total - lock.unseen.total() - lock.waking, lock.waits as f64);
    let threads = || lock.by_thread.iter().filter_map(|(tid, _)| evidence.tally.schedule.threads.get(&tid));
    let crowding = ratio(
        threads().map(|thread| thread.preemption.by_own.total() + thread.preemption.by_others.total()).sum(),
        threads().map(|thread| thread.lifetime()).sum(),
    );
    let spins_in_vain = lock.spinning > 0.2 * total * (1.0 - crowding)
        && crowding > 0.25
        && (lock.waits == 0 || mean > 20_000.0 || lock.holder_preempted > 0.2 * total);
    let is_preempted = lock.holder_preempted > 0.5 * total || spins_in_vain;
    let advice = match library {
        _ if is_preempted => "run no more threads than there are CPUs, or use a lock that sleeps instead of spinning",
        Some((_, advice)) => advice,
        None if lock.is_turn => "add more of what the threads queue for, or keep it for less time",
        None if lock.has_writers && lock.has_readers => "shorten or batch the writes, or let readers work on a copy",
        None if lock.waits > 0 && mean < 3000.0 => {
            "take it less often: batch the updates, or give each thread its own copy of the data"
        }
        None => "do less while holding it, or split it so that threads rarely need the same one",
    };
    let (measured, sampled) = (lock.series.spread(evidence.tally.wall), sampling_spread(lock.samples));
    let spread = if lock.unseen.total() > 0.5 * total { sampled } else { measured };
    let mut loss = Loss::new(
        if is_preempted { Cause::Preemption } else { Cause::Lock },
        site.clone(),
        lock.by_thread.clone(),
        spread,
        advice,
    );
    loss.resource = Some(if is_preempted { format!("the CPU of the holder of {resource}") } else { resource });
    // A library's lock is held by whoever calls into it, which is where the others wait too.
    let callers = || {
        lock.by_thread
            .top()
            .into_iter()
            .flat_map(|tid| lock.sites.iter().map(move |(stack, time)| ((tid, stack), time)))
    };
    loss.culprits = match (lock.holders.len(), lock.meanwhile.len()) {
        (1.., _) => evidence.culprits_at(holders(evidence, &lock)),
        (0, 1..) if library.is_none() || site.is_in_openmp() => evidence.culprits(lock.meanwhile.iter()),
        _ => evidence.culprits(callers()),
    };
    if lock.waits > 0 && mean > 0.0 {
        loss.detail("waits", format!("{}, of {} each", lock.waits, duration(mean)));
    }
    if let Some(text) = meanwhile(evidence, &lock).filter(|_| lock.holders.len() > 0) {
        loss.detail("meanwhile", text);
    }
    if lock.spinning > 0.2 * total {
        loss.detail("spinning", format!("{} of CPU time", duration(lock.spinning)));
    }
    loss.sci =
        (lock.waits > 0).then(|| ratio(total - lock.unseen.total() - lock.waking, loss.thread_time(evidence)).min(1.0));
    // Whatever of its wait a thread was not off its CPU for, it spent spinning or in the kernel.
    let off_cpu = |tid| {
        evidence.tally.schedule.threads.get(&tid).map_or(0.0, |thread| thread.times.blocked + thread.times.runnable)
    };
    loss.cpu_time = lock
        .by_thread
        .iter()
        .map(|(tid, time)| (time - off_cpu(tid)).max(0.0))
        .sum::<f64>()
        .max(lock.spinning + lock.waking);
    loss.addresses = lock.addresses.iter().map(|(address, _)| address).chain(address).collect();
    let stacks = lock
        .sites
        .iter()
        .chain(lock.holders.iter().map(|((_, stack), time)| (stack, time)))
        .filter(|(_, time)| *time > 0.05 * total);
    loss.functions = stacks.filter_map(|(stack, _)| evidence.sites.of(stack).place.function.clone()).collect();
    (loss.unseen, loss.blocked_unseen) = (lock.unseen, lock.blocked_unseen);
    loss
}

/// Where a release came from. A function that ends by unlocking has left the stack by then, but if it also waits for
/// the lock, its caller's return address gives it away.
fn holders(evidence: &Evidence<'_>, lock: &Lock) -> Vec<(Tid, Place, f64)> {
    let mut by_caller = BTreeMap::<_, Sums<StackId>>::new();
    for (stack, time) in lock.sites.iter() {
        let (own, locations) = (evidence.sites.of(stack).location, evidence.tally.catalog.stack(stack));
        if let Some(caller) = locations.iter().skip_while(|location| Some(**location) != own).nth(1) {
            by_caller.entry(*caller).or_default().add(stack, time);
        }
    }
    let waits: BTreeMap<_, _> =
        by_caller.into_iter().filter_map(|(caller, waits)| Some((caller, waits.top()?))).collect();
    let place = |release: StackId| {
        let wait = evidence.sites.of(release).location.and_then(|location| waits.get(&location).copied());
        evidence.sites.of(wait.unwrap_or(release)).place.clone()
    };
    lock.holders.iter().map(|((tid, stack), time)| (tid, place(stack), time)).collect()
}

/// What the holder was running while others waited, with the lines that most of its samples were on.
fn meanwhile(evidence: &Evidence<'_>, lock: &Lock) -> Option<String> {
    let site = evidence.main_site(lock.meanwhile.iter().map(|((_, stack), count)| (stack, count)));
    let in_function = lock
        .meanwhile
        .iter()
        .map(|((_, stack), count)| (evidence.sites.of(stack), count))
        .filter(|(other, _)| other.place.function == site.place.function);
    let lines: Sums<_> = in_function.filter_map(|(other, count)| Some((other.place.line?, count))).collect();
    let total = lines.total();
    let common = || lines.iter().filter(|(_, count)| *count >= 0.05 * total).map(|(line, _)| line);
    let text = Place { line: common().min().or(site.place.line), ..site.place.clone() }.to_string();
    let text = match common().max().filter(|last| Some(*last) != common().min()).zip(text.strip_suffix(')')) {
        Some((last, start)) => format!("{start}-{last})"),
        None => text,
    };
    (lock.meanwhile.total() >= 3.0).then(|| format!("the holder runs {text}"))
}

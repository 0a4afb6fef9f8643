//! Describes each contended lock: which it is, who holds it, and what to try.

use std::collections::BTreeMap;

use contend_trace::{Pid, StackId, Tid};

use super::lock_waits::{self, Lock};
use super::{Evidence, Loss};
use crate::illustration::Clues;
use crate::site::{Site, has_any};
use crate::statistics::{Sums, ratio, sampling_spread};
use crate::{Cause, Place, duration};

const ALLOCATOR: [&str; 5] = ["malloc", "free", "calloc", "realloc", "memalign"];
const STDIO: [&str; 8] = ["_IO_", "printf", "fputs", "fputc", "putc", "puts", "fwrite", "fflush"];
const LOCK_CODE: [&str; 9] =
    ["mutex", "Mutex", "rwlock", "RwLock", "spin_lock", "spin_trylock", "spin_unlock", "lll_lock", "lock_api"];

pub const STDIO_LOCK: &str = "stdio's lock on a FILE";
pub const STDIO_ADVICE: &str = "give each thread its own stream or buffer, and write it out in large pieces";
pub const OWN_STATE: &str =
    "call it less often, or use a form that keeps its state per thread, such as one whose name ends in _r";

/// Whether the site is inside a library's lock, or a library function that takes one.
pub fn is_lock_code(site: &Site) -> bool {
    site.calls_any(&LOCK_CODE) || library_lock(site).is_some()
}

/// The C library's function that the site is in, if an atomic instruction or a sleep there means a lock of its own, as in
/// `random` or `localtime`.
pub fn locking_function(site: &Site) -> Option<&str> {
    const NO_OWN_LOCK: [&str; 7] = ["pthread_", "sem_", "mtx_", "cnd_", "syscall", "futex", "lll_"];
    let function = site.callees.last()?.trim_start_matches("__GI_").trim_start_matches('_');
    let is_libc = site.library.as_deref().is_some_and(contend_trace::runtime::is_libc);
    (is_libc && !function.contains("::") && !NO_OWN_LOCK.iter().any(|part| function.contains(part))).then_some(function)
}

pub fn is_in_stdio(site: &Site) -> bool {
    has_any(&site.callees, &STDIO)
}

pub fn name_inside(function: &str) -> String {
    format!("the C library's lock in {function}")
}

/// The lock's name and the usual remedy, if it is one that the user never wrote.
pub fn library_lock(site: &Site) -> Option<(&'static str, &'static str)> {
    if is_in_stdio(site) {
        Some((STDIO_LOCK, STDIO_ADVICE))
    } else if has_any(&site.callees, &ALLOCATOR) {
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

pub fn losses(evidence: &Evidence<'_>) -> Vec<Loss> {
    // The elements of an array of locks are one problem. So are many small locks that are waited for at one place, and
    // so is a lock whose waiters each sleep on a word of their own.
    let mut families = BTreeMap::<String, Lock>::new();
    for ((pid, address), lock) in lock_waits::gather(evidence) {
        let site = evidence.main_site(lock.sites.iter());
        let by_site = || format!("at {:?}", site.place.function);
        let family = match library_lock(&site) {
            Some((name, _)) if !site.is_in_openmp() => name.to_owned(),
            _ if address == 0 || site.is_in_openmp() || sleeps_elsewhere(&lock, &site) => by_site(),
            _ => evidence.sites.family(pid, address).unwrap_or_else(|| {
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

/// parking_lot's threads sleep on words of their own, and only a probe of its slow path tells the lock.
fn sleeps_elsewhere(lock: &Lock, site: &Site) -> bool {
    !lock.is_mutex && site.calls_any(&["parking_lot"])
}

/// The address that best stands for the lock, if any does.
fn address(evidence: &Evidence<'_>, lock: &Lock, site: &Site) -> Option<(Pid, u64)> {
    if !sleeps_elsewhere(lock, site) {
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
    let is_hidden = |pid, address| library.is_some() && evidence.sites.home(pid, address).is_some();
    let named = address.and_then(|(pid, address)| {
        if is_hidden(pid, address) {
            evidence.sites.home(pid, address)
        } else {
            Some(evidence.sites.describe(pid, address))
        }
    });
    let others = lock.addresses.iter().filter(|(_, time)| *time > 0.001 * total).count().saturating_sub(1);
    let inside = locking_function(&site).filter(|_| library.is_none() && lock.waits == 0).map(name_inside);
    let resource = match (library, named) {
        _ if inside.is_some() => inside.clone().unwrap_or_default(),
        (Some((name, _)), Some(named)) if !named.starts_with("0x") || named.contains(' ') => {
            format!("{name} ({named})")
        }
        (Some((name, _)), _) => name.to_owned(),
        (None, Some(named)) if others > 0 && !sleeps_elsewhere(&lock, &site) => {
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
        None if inside.is_some() => OWN_STATE,
        None if lock.is_turn => "add more of what the threads queue for, or keep it for less time",
        None if lock.has_writers && lock.has_readers => "shorten or batch the writes, or let readers work on a copy",
        None if lock.waits > 0 && mean < 3000.0 => {
            "take it less often: batch the updates, or give each thread its own copy of the data"
        }
        None => "do less while holding it, or split it so that threads rarely need the same one",
    };
    let (measured, sampled) = (lock.series.spread(evidence.tally.wall), sampling_spread(lock.samples));
    let spread = if lock.unseen.total() > 0.5 * total { sampled } else { measured };
    // Without unwind tables the waiter's own function is out of sight, and the code that it runs must stand for it.
    let work = || lock.by_thread.iter().flat_map(|(tid, _)| evidence.work_of(tid));
    let site = if site.is_users || work().next().is_none() { site } else { evidence.main_site(work()) };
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
        _ if inside.is_some() => evidence.culprits(callers()),
        (0, 1..) if library.is_none() || site.is_in_openmp() => evidence.culprits(lock.meanwhile.iter()),
        _ if library.is_none() && work().next().is_some() => evidence.culprits(
            lock.by_thread
                .iter()
                .flat_map(|(tid, _)| evidence.work_of(tid).map(move |(stack, time)| ((tid, stack), time))),
        ),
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
    loss.sci = (lock.waits > 0)
        .then(|| ratio(total - lock.unseen.total() - lock.waking, loss.thread_time(evidence)).clamp(0.0, 1.0));
    // Whatever of its wait a thread was not off its CPU for, it spent spinning, or in the kernel.
    let on_cpu = |(tid, time): (Tid, f64)| {
        let times = evidence.tally.schedule.threads.get(&tid)?.times;
        Some((time - times.blocked - times.runnable).max(lock.waking * ratio(time, total)).min(times.running))
    };
    loss.cpu_time = lock.by_thread.iter().filter_map(on_cpu).sum::<f64>().max(lock.spinning);
    // Data that changes hands with a lock is slow to reach, which no window shows, since none holds up a lock's holder.
    let holding = |(tid, _): (Tid, f64)| {
        let held_up = lock.holders.iter().filter(|((holder, _), _)| *holder == tid).map(|(_, time)| time).sum::<f64>();
        Some((tid, held_up.min(evidence.tally.schedule.threads.get(&tid)?.times.running) / 2.0))
    };
    loss.relief_at_best = lock.by_thread.iter().filter_map(holding).collect();
    loss.addresses = lock.addresses.iter().map(|(address, _)| address).chain(address).collect();
    let stacks = lock
        .sites
        .iter()
        .chain(lock.holders.iter().map(|((_, stack), time)| (stack, time)))
        .filter(|(_, time)| *time > 0.05 * total);
    loss.functions = stacks.filter_map(|(stack, _)| evidence.sites.of(stack).place.function.clone()).collect();
    let meanwhile = lock.meanwhile.iter().map(|((_, stack), count)| (stack, count)).collect();
    loss.clues = Clues { meanwhile, ..Clues::new(lock.sites, lock.series) };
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

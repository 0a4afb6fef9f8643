//! Mutexes, reader-writer locks and spin locks.
//!
//! A hook tries the lock first, so that only contended acquisitions are timed, and only their releases recorded.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32};

use contend_abi::Class;

use crate::site::Caller;
use crate::wait::{self, Wait};
use crate::{experiment, thread};

const EBUSY: i32 = 16;
const EOWNERDEAD: i32 = 130;

/// Set if a probe or another library sees the real calls, so that each must stay the call that the program made.
pub static CALLS_ARE_WATCHED: AtomicBool = AtomicBool::new(false);

pub fn look_for_watchers() {
    CALLS_ARE_WATCHED.store(!pthread_mutex_lock::REAL.is_libcs(), Relaxed);
}

/// Whether anything has ever waited for an object with this hash. Written once, so reading it shares nothing.
pub fn was_awaited(object: usize) -> &'static AtomicBool {
    static AWAITED: [AtomicBool; 4096] = [const { AtomicBool::new(false) }; 4096];
    &AWAITED[object.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 52]
}

pub fn mark_awaited(object: usize) {
    if !was_awaited(object).load(Relaxed) {
        was_awaited(object).store(true, Relaxed);
    }
}

#[inline(always)]
fn count(result: usize) -> usize {
    let held = &thread::local().locks_held;
    held.set(held.get().wrapping_add(matches!(result as i32, 0 | EOWNERDEAD).into()));
    result
}

#[inline(always)]
fn acquire(
    caller: Caller,
    class: Class,
    lock: usize,
    attempt: impl Fn(usize) -> usize,
    block: impl Fn(usize) -> usize,
) -> usize {
    if CALLS_ARE_WATCHED.load(Relaxed) {
        return timed(caller, class, lock, || block(lock));
    }
    match attempt(lock) {
        busy if busy as i32 == EBUSY => contended(Wait::new(caller, class, lock), move || block(lock)),
        result => count(result),
    }
}

#[cold]
#[inline(never)]
fn contended(wait: Wait, block: impl FnOnce() -> usize) -> usize {
    mark_awaited(wait.object);
    count(wait.time(block))
}

/// For calls that check their arguments before the lock, so that trying first would change their result.
fn timed(caller: Caller, class: Class, lock: usize, block: impl FnOnce() -> usize) -> usize {
    let wait = Wait { least_ns: 1000, ..Wait::new(caller, class, lock) };
    let (result, ticks) = wait.measure(block);
    if ticks >= crate::clock::ticks(wait.least_ns) {
        mark_awaited(lock);
    }
    count(result)
}

#[inline(always)]
fn uncount() {
    let held = &thread::local().locks_held;
    held.set(held.get().saturating_sub(1));
}

#[inline(always)]
fn released(result: usize) -> usize {
    uncount();
    if thread::local().hold_is_due.get() {
        experiment::hold_point();
    }
    result
}

#[inline(always)]
fn release(caller: Caller, class: Class, lock: usize, unlock: impl Fn(usize) -> usize) -> usize {
    if was_awaited(lock).load(Relaxed) {
        wait::note_wake(caller, class, lock, false);
    }
    released(unlock(lock))
}

#[inline(always)]
fn word_at(address: usize) -> u32 {
    // SAFETY: callers pass a field of the mutex that the real function is about to use.
    unsafe { AtomicU32::from_ptr(address as *mut u32) }.load(Relaxed)
}

/// glibc's lock word is 2 when a plain mutex may have sleepers, and has its top bit set when a robust or
/// priority-inheriting one does.
#[inline(always)]
fn has_sleepers(mutex: usize) -> bool {
    let word = word_at(mutex);
    word == 2 || word >> 31 != 0
}

fn hand_over(caller: Caller, mutex: usize) -> usize {
    let unlock = || pthread_mutex_unlock(mutex);
    released(if has_sleepers(mutex) { wait::time_wake(caller, Class::Mutex, mutex, false, unlock) } else { unlock() })
}

/// Robust and priority-changing mutexes do not fail a try in quite the way that they fail a lock.
#[inline(always)]
fn is_plain(mutex: usize) -> bool {
    const KIND: usize = 16;
    const ROBUST_INHERITING_OR_PROTECTING: u32 = 16 | 32 | 64;
    word_at(mutex + KIND) & ROBUST_INHERITING_OR_PROTECTING == 0
}

#[inline(always)]
fn lock_without_trying(caller: Caller, mutex: usize) -> usize {
    match word_at(mutex) {
        0 => count(pthread_mutex_lock(mutex)),
        _ => await_mutex(caller, mutex),
    }
}

#[inline(always)]
fn await_mutex(caller: Caller, mutex: usize) -> usize {
    caller.aside(move |caller| contended(Wait::new(caller, Class::Mutex, mutex), || pthread_mutex_lock(mutex)))
}

hooks! {
    fn pthread_mutex_lock[caller, unless alone with at most 0](mutex) {
        if CALLS_ARE_WATCHED.load(Relaxed) || !is_plain(mutex) {
            return caller.aside(move |caller| lock_without_trying(caller, mutex));
        }
        match pthread_mutex_trylock(mutex) {
            busy if busy as i32 == EBUSY => await_mutex(caller, mutex),
            result => count(result),
        }
    }
    fn pthread_mutex_trylock[_](mutex) { count(pthread_mutex_trylock(mutex)) }
    fn pthread_mutex_timedlock[caller](mutex, time) {
        timed(caller, Class::Mutex, mutex, || pthread_mutex_timedlock(mutex, time))
    }
    fn pthread_mutex_clocklock[caller](mutex, clock, time) {
        timed(caller, Class::Mutex, mutex, || pthread_mutex_clocklock(mutex, clock, time))
    }
    fn pthread_mutex_unlock[caller, unless alone with at most 1](mutex) {
        if has_sleepers(mutex) || thread::local().hold_is_due.get() {
            return caller.aside(move |caller| hand_over(caller, mutex));
        }
        uncount();
        pthread_mutex_unlock(mutex)
    }

    fn pthread_rwlock_rdlock[caller](lock) {
        acquire(caller, Class::ReadLock, lock, pthread_rwlock_tryrdlock, pthread_rwlock_rdlock)
    }
    fn pthread_rwlock_wrlock[caller](lock) {
        acquire(caller, Class::WriteLock, lock, pthread_rwlock_trywrlock, pthread_rwlock_wrlock)
    }
    fn pthread_rwlock_tryrdlock[_](lock) { count(pthread_rwlock_tryrdlock(lock)) }
    fn pthread_rwlock_trywrlock[_](lock) { count(pthread_rwlock_trywrlock(lock)) }
    fn pthread_rwlock_timedrdlock[caller](lock, time) {
        timed(caller, Class::ReadLock, lock, || pthread_rwlock_timedrdlock(lock, time))
    }
    fn pthread_rwlock_timedwrlock[caller](lock, time) {
        timed(caller, Class::WriteLock, lock, || pthread_rwlock_timedwrlock(lock, time))
    }
    fn pthread_rwlock_clockrdlock[caller](lock, clock, time) {
        timed(caller, Class::ReadLock, lock, || pthread_rwlock_clockrdlock(lock, clock, time))
    }
    fn pthread_rwlock_clockwrlock[caller](lock, clock, time) {
        timed(caller, Class::WriteLock, lock, || pthread_rwlock_clockwrlock(lock, clock, time))
    }
    fn pthread_rwlock_unlock[caller](lock) { release(caller, Class::WriteLock, lock, pthread_rwlock_unlock) }

    fn pthread_spin_lock[caller](lock) { acquire(caller, Class::SpinLock, lock, pthread_spin_trylock, pthread_spin_lock) }
    fn pthread_spin_trylock[_](lock) { count(pthread_spin_trylock(lock)) }
    fn pthread_spin_unlock[caller](lock) { release(caller, Class::SpinLock, lock, pthread_spin_unlock) }
}

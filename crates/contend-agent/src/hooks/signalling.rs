//! Condition variables, barriers, semaphores, and the futex calls that other runtimes make through `syscall`.

use core::sync::atomic::Ordering::Relaxed;

use contend_abi::Class;

use super::limits::before_prctl;
use super::locks::{mark_awaited, was_awaited};
use crate::arch::number;
use crate::process;
use crate::site::Caller;
use crate::wait::{self, Wait};

fn await_condition(caller: Caller, condition: usize, mutex: usize, call: impl FnOnce() -> usize) -> usize {
    mark_awaited(condition);
    Wait { detail: mutex, ..Wait::new(caller, Class::Condition, condition) }.time(call)
}

/// Trying first would skip a cancellation point.
fn await_semaphore(caller: Caller, semaphore: usize, call: impl FnOnce() -> usize) -> usize {
    mark_awaited(semaphore);
    Wait { least_ns: 1000, ..Wait::new(caller, Class::Semaphore, semaphore) }.time(call)
}

#[inline(always)]
fn signal(caller: Caller, class: Class, object: usize, everyone: bool, call: impl Fn(usize) -> usize) -> usize {
    if was_awaited(object).load(Relaxed) {
        wait::note_wake(caller, class, object, everyone);
    }
    call(object)
}

fn futex(caller: Caller, [word, operation, value]: [usize; 3], call: impl FnOnce() -> usize) -> usize {
    const WAIT: usize = 0;
    const WAKE: usize = 1;
    const LOCK_PI: usize = 6;
    const UNLOCK_PI: usize = 7;
    const WAIT_BITSET: usize = 9;
    const WAKE_BITSET: usize = 10;
    // A thread that sleeps for one of parking_lot's locks waits for that, as if the kernel knew of it.
    let (operation, word) = match (operation & 0x7f, caller.parking_lock()) {
        (WAIT | WAIT_BITSET, Some(lock)) => (LOCK_PI, lock),
        (WAKE | WAKE_BITSET, Some(lock)) => (UNLOCK_PI, lock),
        (operation, _) => (operation, word),
    };
    match operation {
        WAIT | WAIT_BITSET => {
            Wait { detail: value as u32 as usize, ..Wait::new(caller, Class::Futex, word) }.time(call)
        }
        WAKE | WAKE_BITSET => wait::time_wake(caller, Class::Futex, word, value as u32 > 1, call),
        LOCK_PI => Wait::new(caller, Class::Mutex, word).time(call),
        UNLOCK_PI => wait::time_wake(caller, Class::Mutex, word, false, call),
        _ => call(),
    }
}

hooks! {
    fn pthread_cond_wait[caller](condition, mutex) {
        await_condition(caller, condition, mutex, || pthread_cond_wait(condition, mutex))
    }
    fn pthread_cond_timedwait[caller](condition, mutex, time) {
        await_condition(caller, condition, mutex, || pthread_cond_timedwait(condition, mutex, time))
    }
    fn pthread_cond_clockwait[caller](condition, mutex, clock, time) {
        await_condition(caller, condition, mutex, || pthread_cond_clockwait(condition, mutex, clock, time))
    }
    fn pthread_cond_signal[caller](condition) { signal(caller, Class::Condition, condition, false, pthread_cond_signal) }
    fn pthread_cond_broadcast[caller](condition) { signal(caller, Class::Condition, condition, true, pthread_cond_broadcast) }

    fn pthread_barrier_wait[caller](barrier) {
        Wait::new(caller, Class::Barrier, barrier).time(|| pthread_barrier_wait(barrier))
    }

    fn sem_wait[caller](semaphore) { await_semaphore(caller, semaphore, || sem_wait(semaphore)) }
    fn sem_timedwait[caller](semaphore, time) { await_semaphore(caller, semaphore, || sem_timedwait(semaphore, time)) }
    fn sem_clockwait[caller](semaphore, clock, time) {
        await_semaphore(caller, semaphore, || sem_clockwait(semaphore, clock, time))
    }
    fn sem_post[caller](semaphore) { signal(caller, Class::Semaphore, semaphore, false, sem_post) }

    fn syscall[caller](which, a, b, c, d, e, f) {
        const SET_MODE_STRICT: u32 = 0;
        const SET_MODE_FILTER: u32 = 1;
        match (which as u32 as usize, a as u32) {
            (number::FUTEX, _) => return futex(caller, [a, b, c], || syscall(which, a, b, c, d, e, f)),
            (number::PRCTL, _) => before_prctl(a, b),
            // Libraries probe for support with calls that are bound to fail.
            (number::SECCOMP, SET_MODE_STRICT) if b as u32 == 0 => process::go_dormant(),
            (number::SECCOMP, SET_MODE_FILTER) if c != 0 => process::enter_sandbox(),
            _ => {}
        }
        syscall(which, a, b, c, d, e, f)
    }
}

//! Remembers which of parking_lot's locks a thread is in the slow path of, since its futex calls do not say.

use crate::thread;

/// The slow paths reach their futex calls within this much stack.
const DEEPEST: usize = 1024;

#[derive(Clone, Copy)]
pub struct SlowPath {
    lock: usize,
    sp: usize,
    return_address: usize,
}

/// # Safety
/// `sp` must point at a return address.
pub unsafe fn enter(lock: usize, sp: usize) {
    // SAFETY: left to the caller.
    thread::local().slow_path.set(SlowPath { lock, sp, return_address: unsafe { (sp as *const usize).read() } });
}

/// The lock, if its slow path is still among the callers of the code at `sp`, whose stack reaches up to `end`.
pub fn lock(sp: usize, end: usize) -> Option<usize> {
    let path = thread::local().slow_path.get();
    let is_caller = (sp..end.min(sp + DEEPEST)).contains(&path.sp);
    // SAFETY: the word is in the live part of this thread's stack.
    (is_caller && unsafe { (path.sp as *const usize).read_volatile() } == path.return_address).then_some(path.lock)
}

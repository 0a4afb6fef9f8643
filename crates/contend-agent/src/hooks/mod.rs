//! The libc functions that the agent stands in front of.

mod heap;
mod instrumentation;
mod io;
mod lifetime;
mod limits;
mod locks;
mod signalling;

pub use lifetime::note_early_threads;
pub use locks::CALLS_ARE_WATCHED;

pub fn resolve() {
    heap::resolve();
    instrumentation::resolve();
    io::resolve();
    lifetime::resolve();
    limits::resolve();
    locks::resolve();
    signalling::resolve();
    locks::look_for_watchers();
}

// glibc 2.28 lacks these. Under hidden versions, a program that asks `dlsym` for one is not told that it exists.
#[cfg(preload)]
core::arch::global_asm!(
    ".irp f, pthread_cond_clockwait, pthread_mutex_clocklock, pthread_rwlock_clockrdlock, pthread_rwlock_clockwrlock, sem_clockwait",
    ".symver \\f, \\f@GLIBC_2.30",
    ".symver \\f, \\f@GLIBC_2.34, remove",
    ".endr",
);

//! The recorder's own scheduling. These settings are inherited, so they hold only while no program is being started.

#![allow(unsafe_code)]

use std::num::NonZeroU64;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// While this lives, the recorder wakes on time even beside busy threads, so that probes come out when they should.
pub struct Punctual(());

fn set_slice(nanoseconds: u64) {
    // SAFETY: all zeroes is a valid `sched_attr`, and both calls are told its size.
    unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        let size = size_of_val(&attributes);
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0) == 0 && attributes.sched_policy == 0
        {
            attributes.sched_runtime = nanoseconds;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}

impl Punctual {
    pub fn new() -> Punctual {
        // Since Linux 6.12, a thread that asks for a short slice goes first.
        set_slice(500_000);
        _ = rustix::thread::set_current_timer_slack(NonZeroU64::new(1000));
        // Memory that went back to the kernel after each round would have to be faulted in again for the next.
        // SAFETY: both calls only set a number.
        unsafe {
            libc::mallopt(libc::M_TRIM_THRESHOLD, 16 << 20);
            libc::mallopt(libc::M_MMAP_THRESHOLD, 4 << 20);
        }
        Punctual(())
    }
}

impl Drop for Punctual {
    fn drop(&mut self) {
        set_slice(0);
        _ = rustix::thread::set_current_timer_slack(None);
    }
}

/// While this lives, the recorder may open as many descriptors as the hard limit allows.
pub struct ManyDescriptors(Rlimit);

impl ManyDescriptors {
    pub fn new() -> ManyDescriptors {
        let limit = getrlimit(Resource::Nofile);
        _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
        ManyDescriptors(limit)
    }

    pub fn during<T>(work: impl FnOnce() -> T) -> T {
        let _raised = ManyDescriptors::new();
        work()
    }
}

impl Drop for ManyDescriptors {
    fn drop(&mut self) {
        _ = setrlimit(Resource::Nofile, self.0);
    }
}

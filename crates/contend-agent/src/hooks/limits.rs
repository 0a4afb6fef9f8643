//! Calls by which a program restricts itself, and which the agent's presence would otherwise turn against it.

use core::sync::atomic::Ordering::Relaxed;

use crate::{kernel, process, zones};

pub fn before_prctl(option: usize, argument: usize) {
    const SET_SECCOMP: i32 = 22;
    const SET_TSC: i32 = 26;
    match (option as i32, argument) {
        // Strict seccomp turns the cycle counter off too.
        (SET_SECCOMP, 1) | (SET_TSC, 2) => process::go_dormant(),
        (SET_SECCOMP, _) => process::enter_sandbox(),
        _ => {}
    }
}

/// A limit on address space is meant for the program's own mappings, so ours go on top of it.
fn set_limit(resource: usize, limits: usize, call: impl Fn(usize) -> usize) -> usize {
    if resource as u32 as usize != kernel::RLIMIT_AS || limits == 0 {
        return call(limits);
    }
    // SAFETY: the program passes a `struct rlimit`.
    let wanted = unsafe { (limits as *const [usize; 2]).read() };
    let raised = wanted.map(|limit| limit.saturating_add(zones::BYTES_MAPPED.load(Relaxed)));
    if call(raised.as_ptr() as usize) as i32 == 0 {
        zones::LIMIT_RAISED_BY.store(zones::BYTES_MAPPED.load(Relaxed), Relaxed);
        return 0;
    }
    call(limits)
}

fn get_limit(resource: usize, limits: usize, result: usize) -> usize {
    if resource as u32 as usize == kernel::RLIMIT_AS && result as i32 == 0 {
        // SAFETY: the real function has just filled this `struct rlimit`.
        for limit in unsafe { &mut *(limits as *mut [usize; 2]) }.iter_mut().filter(|limit| **limit != usize::MAX) {
            *limit = limit.saturating_sub(zones::LIMIT_RAISED_BY.load(Relaxed));
        }
    }
    result
}

/// Tries again if a zone may have been in the way. `malloc` needs no such help: it maps memory elsewhere.
#[inline(always)]
pub fn with_room(failure: usize, call: impl Fn() -> usize) -> usize {
    match call() {
        result if result == failure && zones::make_way() => call(),
        result => result,
    }
}

/// Faults in the program's own mappings, as `mlockall` would have.
fn populate() {
    kernel::read_lines(c"/proc/self/maps", |line| {
        let mut bounds = line.split(|byte| matches!(byte, b'-' | b' ')).map(|text| process::number(text, 16));
        if let (Some(Some(start)), Some(Some(end))) = (bounds.next(), bounds.next())
            && !zones::is_ours(start as usize)
        {
            kernel::lock_in_memory(start as usize, (end - start) as usize);
        }
    });
}

hooks! {
    fn prctl[_](option, a, b, c, d) {
        before_prctl(option, a);
        prctl(option, a, b, c, d)
    }

    fn setrlimit[_](resource, limits) { set_limit(resource, limits, |limits| setrlimit(resource, limits)) }
    fn setrlimit64[_](resource, limits) { set_limit(resource, limits, |limits| setrlimit64(resource, limits)) }
    fn getrlimit[_](resource, limits) { get_limit(resource, limits, getrlimit(resource, limits)) }
    fn getrlimit64[_](resource, limits) { get_limit(resource, limits, getrlimit64(resource, limits)) }

    fn mlockall[_](flags) {
        const CURRENT: usize = 1;
        const FUTURE: usize = 2;
        const ON_FAULT: usize = 4;
        if !process::may_call_kernel() || flags & (CURRENT | ON_FAULT) != CURRENT {
            return mlockall(flags);
        }
        // The kernel would fault in every ring and zone, and count them against the limit on locked memory.
        zones::forgo();
        if kernel::soft_limit(kernel::RLIMIT_MEMLOCK) < zones::program_bytes() && mlockall(flags | ON_FAULT) as i32 != 0 {
            return usize::MAX;
        }
        populate();
        if flags & FUTURE != 0 { mlockall(FUTURE) } else { 0 }
    }

    fn sbrk[_](growth) { with_room(usize::MAX, || sbrk(growth)) }
    fn brk[_](end) { with_room(u32::MAX as usize, || brk(end) as u32 as usize) }
}

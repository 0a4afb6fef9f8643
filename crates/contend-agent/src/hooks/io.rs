//! File, socket and address-space calls: timed, and places where a thread may be held.

use core::sync::atomic::Ordering::Relaxed;

use contend_abi::Class;

use super::limits::with_room;
use crate::site::Caller;
use crate::wait::{self, Wait};
use crate::{clock, experiment, process, thread, zones};

/// After this many calls in a row that were too quick to be worth two clock reads, a longer run goes untimed,
/// and is taken to be as quick.
const QUICK_CALLS: u32 = 32;
const UNTIMED_CALLS: u32 = 512;
/// While the recorder wants more records, and once it does not.
const QUICK_NS: [u64; 2] = [1500, 20_000];

#[inline(always)]
fn is_observed() -> bool {
    process::is_threaded() || process::wants_detail()
}

#[inline(always)]
fn observe(
    caller: Caller,
    class: Class,
    object: impl FnOnce() -> usize,
    size: usize,
    call: impl FnOnce() -> usize,
) -> usize {
    if !is_observed() {
        return call();
    }
    let quick = &thread::local().quick_calls;
    if quick.get() >= QUICK_CALLS
        && !process::wants_detail()
        && process::session().is_none_or(|session| session.header().plan.serial() == 0)
    {
        quick.set((quick.get() + 1) % (QUICK_CALLS + UNTIMED_CALLS));
        wait::assume_io(thread::local().quick_ticks.get());
        return call();
    }
    experiment::hold_point();
    let (result, ticks) = Wait { detail: size, ..Wait::new(caller, class, object()) }.measure(call);
    let is_wanted = thread::current().is_some_and(|thread| thread.wait_allowance.load(Relaxed) > 0);
    let limit = clock::ticks(QUICK_NS[usize::from(!is_wanted)]);
    thread::local().quick_ticks.set((thread::local().quick_ticks.get() * 7 + ticks.min(limit)) / 8);
    quick.set(if ticks < limit { (quick.get() + 1).min(QUICK_CALLS) } else { 0 });
    result
}

#[inline(always)]
fn transfer(caller: Caller, class: Class, descriptor: usize, size: usize, call: impl FnOnce() -> usize) -> usize {
    let object = || {
        let closes = process::current().map_or(0, |(_, process)| process.closes(descriptor as u32).load(Relaxed));
        descriptor as u32 as usize | usize::from(closes) << 32
    };
    observe(caller, class, object, size, call)
}

#[inline(always)]
fn remap(caller: Caller, size: usize, call: impl FnOnce() -> usize) -> usize {
    observe(caller, Class::Map, || 0, size, call)
}

#[inline(always)]
fn map(caller: Caller, [at, size, flags]: [usize; 3], call: impl Fn() -> usize) -> usize {
    const FIXED: usize = 0x10;
    const LOW_OR_EXACTLY_THERE: usize = 0x40 | 0x10_0000;
    if flags & FIXED != 0 && zones::overlap(at..at.saturating_add(size)) {
        experiment::end_for_good();
        zones::make_way();
    }
    remap(caller, size, || if flags & LOW_OR_EXACTLY_THERE != 0 { with_room(usize::MAX, &call) } else { call() })
}

hooks! {
    fn read[caller](file, data, size) { transfer(caller, Class::Read, file, size, || read(file, data, size)) }
    fn pread[caller](file, data, size, at) { transfer(caller, Class::Read, file, size, || pread(file, data, size, at)) }
    fn pread64[caller](file, data, size, at) { transfer(caller, Class::Read, file, size, || pread64(file, data, size, at)) }
    fn readv[caller](file, parts, count) { transfer(caller, Class::Read, file, 0, || readv(file, parts, count)) }
    fn recv[caller](file, data, size, flags) { transfer(caller, Class::Read, file, size, || recv(file, data, size, flags)) }
    fn recvfrom[caller](file, data, size, flags, peer, length) {
        transfer(caller, Class::Read, file, size, || recvfrom(file, data, size, flags, peer, length))
    }
    fn preadv[caller](file, parts, count, at) { transfer(caller, Class::Read, file, 0, || preadv(file, parts, count, at)) }
    fn preadv64[caller](file, parts, count, at) { transfer(caller, Class::Read, file, 0, || preadv64(file, parts, count, at)) }
    fn recvmsg[caller](file, message, flags) { transfer(caller, Class::Read, file, 0, || recvmsg(file, message, flags)) }

    fn write[caller](file, data, size) { transfer(caller, Class::Write, file, size, || write(file, data, size)) }
    fn pwrite[caller](file, data, size, at) { transfer(caller, Class::Write, file, size, || pwrite(file, data, size, at)) }
    fn pwrite64[caller](file, data, size, at) { transfer(caller, Class::Write, file, size, || pwrite64(file, data, size, at)) }
    fn writev[caller](file, parts, count) { transfer(caller, Class::Write, file, 0, || writev(file, parts, count)) }
    fn send[caller](file, data, size, flags) { transfer(caller, Class::Write, file, size, || send(file, data, size, flags)) }
    fn sendto[caller](file, data, size, flags, peer, length) {
        transfer(caller, Class::Write, file, size, || sendto(file, data, size, flags, peer, length))
    }
    fn pwritev[caller](file, parts, count, at) { transfer(caller, Class::Write, file, 0, || pwritev(file, parts, count, at)) }
    fn pwritev64[caller](file, parts, count, at) { transfer(caller, Class::Write, file, 0, || pwritev64(file, parts, count, at)) }
    fn sendmsg[caller](file, message, flags) { transfer(caller, Class::Write, file, 0, || sendmsg(file, message, flags)) }

    // What the reads become under _FORTIFY_SOURCE.
    fn __read_chk[caller](file, data, size, room) { transfer(caller, Class::Read, file, size, || __read_chk(file, data, size, room)) }
    fn __pread_chk[caller](file, data, size, at, room) {
        transfer(caller, Class::Read, file, size, || __pread_chk(file, data, size, at, room))
    }
    fn __pread64_chk[caller](file, data, size, at, room) {
        transfer(caller, Class::Read, file, size, || __pread64_chk(file, data, size, at, room))
    }
    fn __recv_chk[caller](file, data, size, room, flags) {
        transfer(caller, Class::Read, file, size, || __recv_chk(file, data, size, room, flags))
    }

    fn fsync[caller](file) { transfer(caller, Class::Sync, file, 0, || fsync(file)) }
    fn fdatasync[caller](file) { transfer(caller, Class::Sync, file, 0, || fdatasync(file)) }

    fn close[_](file) {
        if is_observed() && let Some((_, process)) = process::current() {
            process.closes(file as u32).fetch_add(1, Relaxed);
        }
        close(file)
    }

    fn mmap[caller](at, size, access, flags, file, offset) {
        map(caller, [at, size, flags], || mmap(at, size, access, flags, file, offset))
    }
    fn mmap64[caller](at, size, access, flags, file, offset) {
        map(caller, [at, size, flags], || mmap64(at, size, access, flags, file, offset))
    }
    fn munmap[caller](at, size) { remap(caller, size, || munmap(at, size)) }
    fn mprotect[caller](at, size, access) { remap(caller, size, || mprotect(at, size, access)) }
    fn madvise[caller](at, size, advice) { remap(caller, size, || madvise(at, size, advice)) }
}

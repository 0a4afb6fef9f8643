//! The slow paths of `--probe`, which promises every call, and so waits for the recorder for as long as that lives.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use contend_abi::CallEvent;

use crate::{arch, clock, process, thread, zones};

/// Cells kept free for signal handlers that interrupt a probe.
pub const MARGIN: u64 = 4096;

const WANTED: u32 = 1;
const PARKED: u32 = 2;
const PARKING_NS: u64 = 40_000_000;

/// Records an entry or exit that the fast path could not: the thread's first, or one that meets a full ring.
pub extern "C" fn record<const IS_EXIT: bool>(function: u32, sp: usize) {
    let Some(ring) = thread::call_ring() else { return };
    let parking = &thread::local().parking;
    if parking.compare_exchange(WANTED, PARKED, AcqRel, Relaxed).is_ok() {
        let limit = clock::now() + clock::ticks(PARKING_NS);
        process::await_recorder(|| clock::now() > limit);
        parking.store(0, Release);
    }
    // A wait counts neither to a call that is ending nor to one that is beginning.
    let before = clock::now();
    if process::await_recorder(|| ring.head.load(Relaxed) + MARGIN < ring.limit.load(Acquire)) {
        let time = if IS_EXIT { before } else { clock::now() };
        ring.fill(ring.head.fetch_add(1, Relaxed), CallEvent { time, function, is_exit: IS_EXIT, sp: sp as u32 });
    }
}

/// Runs `interrupt` while another thread waits in the slow path, whose unwind tables lead straight to the probed
/// function's caller. A thread that does not get there soon is in no probe anyway.
pub fn outside_probes(handle: usize, interrupt: impl FnOnce() -> usize) -> usize {
    if process::session().is_some_and(|session| session.header().probes_calls.load(Relaxed) != 0)
        && handle != arch::thread_pointer()
    {
        let (parking, limit) = (thread::parking_of(handle), clock::now() + clock::ticks(PARKING_NS / 2));
        parking.store(WANTED, Release);
        process::await_recorder(|| parking.load(Acquire) == PARKED || clock::now() > limit);
    }
    interrupt()
}

/// Lets the recorder probe code that is mapped but has not run: at start-up, and whenever the loader adds a library.
pub extern "C" fn code_loaded(_: u32, _: usize) {
    let Some((_, process)) = process::current() else { return };
    zones::reserve(true);
    let load = process.loads.fetch_add(1, Release) + 1;
    process::await_recorder(|| process.loads_probed.load(Acquire) >= load);
    crate::schedulers::tokio::learn_vtables(process);
}

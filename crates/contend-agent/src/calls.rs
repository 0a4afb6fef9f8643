//! The slow paths of `--probe`, which promises every call: these alone wait for the recorder.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use contend_abi::CallEvent;

use crate::{clock, process, thread, zones};

/// Cells kept free for signal handlers that interrupt a probe.
pub const MARGIN: u64 = 4096;

/// Records an entry or exit that the fast path could not: the thread's first, or one that meets a full ring.
pub extern "C" fn record<const IS_EXIT: bool>(function: u32, sp: usize) {
    let Some(session) = process::session().filter(|_| thread::current().is_some()) else { return };
    let Some(ring) = session.call_ring(thread::local().slot_index.get() as usize) else { return };
    // A wait counts neither to a call that is ending nor to one that is beginning.
    let before = clock::now();
    if process::await_recorder(|| ring.head.load(Relaxed) + MARGIN < ring.limit.load(Acquire)) {
        let time = if IS_EXIT { before } else { clock::now() };
        ring.fill(ring.head.fetch_add(1, Relaxed), CallEvent { time, function, is_exit: IS_EXIT, sp: sp as u32 });
    }
}

/// Lets the recorder probe code that is mapped but has not run: at start-up, and whenever the loader adds a library.
pub extern "C" fn code_loaded(_: u32, _: usize) {
    let Some((_, process)) = process::current() else { return };
    zones::reserve();
    let load = process.loads.fetch_add(1, Release) + 1;
    process::await_recorder(|| process.loads_probed.load(Acquire) >= load);
}

//! Reserves address space for trampolines.
//!
//! A live probe changes one byte of code into a jump, and the bytes after it decide where that lands: anywhere within
//! 2 GiB. So the zones are large. They cost no memory until the recorder writes to them, and a process gets them only
//! when it starts a thread, has a user-level scheduler or is run under `--probe`.

use core::ops::Range;
use core::sync::atomic::Ordering::{Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicUsize};

use contend_abi::Process;

use crate::process::getauxval;
use crate::{experiment, kernel, process};

const MIB: usize = 1 << 20;
const REACH: usize = 2048 * MIB;

static IS_SETTLED: AtomicBool = AtomicBool::new(false);
static HAS_OWN: AtomicBool = AtomicBool::new(false);
static SEGMENT: AtomicUsize = AtomicUsize::new(0);
static SEGMENT_END: AtomicUsize = AtomicUsize::new(0);
/// The address space that the agent has taken, segment included.
pub static BYTES_MAPPED: AtomicUsize = AtomicUsize::new(0);
pub static LIMIT_RAISED_BY: AtomicUsize = AtomicUsize::new(0);
/// The zones from this index on lie where the heap or a low mapping may want to go. Zero if there are none.
static FIRST_BORROWED: AtomicUsize = AtomicUsize::new(0);

pub fn note_segment(base: usize, bytes: usize) {
    kernel::keep_out_of_core_dumps(base, bytes);
    SEGMENT.store(base, Relaxed);
    SEGMENT_END.store(base + bytes, Relaxed);
    BYTES_MAPPED.fetch_add(bytes, Relaxed);
}

pub fn overlap(range: Range<usize>) -> bool {
    let zones =
        process::current().and_then(|(_, process)| process.zones.get(..process.zone_count.load(Relaxed) as usize));
    zones
        .unwrap_or(&[])
        .iter()
        .any(|[start, end]| start.load(Relaxed) < range.end as u64 && (range.start as u64) < end.load(Relaxed))
}

pub fn is_ours(address: usize) -> bool {
    address == SEGMENT.load(Relaxed) || overlap(address..address + 1)
}

/// The size of the process's address space without us.
pub fn program_bytes() -> usize {
    let mut pages = 0;
    kernel::read_lines(c"/proc/self/statm", |line| {
        pages = line.split(|&byte| byte == b' ').next().and_then(|text| process::number(text, 10)).unwrap_or(0);
    });
    (pages as usize * 4096).saturating_sub(BYTES_MAPPED.load(Relaxed))
}

/// Gives up zones that are not reserved yet, for a process whose new mappings are faulted in whole.
pub fn forgo() {
    IS_SETTLED.store(true, Relaxed);
}

/// Zones that `are_for_good` can never be given back, since whole-call probes do not come out.
pub fn reserve(are_for_good: bool) {
    let Some((_, process)) = process::current().filter(|_| process::may_call_kernel()) else { return };
    // A fork inherits its parent's zones, which the recorder knows.
    let probes_calls = process::session().is_some_and(|session| session.header().probes_calls.load(Relaxed) != 0);
    // A scheduler is probed only once, at start-up, so zones may still be borrowed after that.
    if IS_SETTLED.fetch_or(probes_calls || !are_for_good, Relaxed)
        || kernel::soft_limit(kernel::RLIMIT_AS) != usize::MAX
    {
        return;
    }
    const PROGRAM_HEADERS: u64 = 3;
    const LOADER: u64 = 7;
    let (program, loader) = (getauxval(PROGRAM_HEADERS), getauxval(LOADER));
    let stack_floor =
        process::STACK_TOP.load(Relaxed).saturating_sub(kernel::soft_limit(kernel::RLIMIT_STACK)).saturating_sub(REACH);
    if !HAS_OWN.swap(true, Relaxed) {
        claim(process, program.saturating_sub(REACH).max(1 << 32)..program);
        claim(process, loader.saturating_sub(REACH)..loader);
        claim(process, loader..(loader + REACH).min(stack_floor));
        // The kernel leaves a gap of random size before the heap.
        claim(process, program..kernel::heap_end().min(program + REACH));
    }
    if are_for_good {
        claim(process, MIB..program.min(16 * MIB));
    } else {
        // The most common bytes of x86-64 code lead here.
        FIRST_BORROWED.store(process.zone_count.load(Relaxed) as usize, Relaxed);
        let heap_room = kernel::heap_end() + 256 * MIB;
        claim(process, (program + 0x4000_0000).max(heap_room)..program + 0x5000_0000);
        claim(process, (program + 0x7000_0000).max(heap_room)..program + 0x7f00_0000);
    }
}

/// Gives up the borrowed zones, and with them all live probes, for a program that needs the room. False if there were
/// none.
pub fn make_way() -> bool {
    let first = FIRST_BORROWED.swap(0, Relaxed);
    let Some(process) = (first != 0 && process::may_call_kernel()).then(experiment::end_for_good).flatten() else {
        return false;
    };
    for [start, end] in process.zones.iter().take(process.zone_count.load(Relaxed) as usize).skip(first) {
        kernel::unmap(start.load(Relaxed) as usize, (end.load(Relaxed) - start.load(Relaxed)) as usize);
    }
    process.zone_count.fetch_min(first as u32, Release);
    true
}

/// Takes whatever is free in `range`, to within a few MiB.
fn claim(process: &Process, range: Range<usize>) {
    let (mut start, end) = (range.start.next_multiple_of(MIB), range.end / MIB * MIB);
    let mut length = end.saturating_sub(start);
    while start < end {
        length = length.min(end - start);
        let count = process.zone_count.load(Relaxed) as usize;
        let Some([zone_start, zone_end]) = process.zones.get(count) else { return };
        if (SEGMENT.load(Relaxed)..SEGMENT_END.load(Relaxed)).contains(&start) {
            start = SEGMENT_END.load(Relaxed).next_multiple_of(MIB);
        } else if kernel::reserve_code(start, length) {
            kernel::keep_out_of_core_dumps(start, length);
            BYTES_MAPPED.fetch_add(length, Relaxed);
            zone_start.store(start as u64, Relaxed);
            zone_end.store((start + length) as u64, Relaxed);
            process.zone_count.store(count as u32 + 1, Release);
            (start, length) = (start + length, length * 2);
        } else if length > 8 * MIB {
            length = (length / 2).next_multiple_of(MIB);
        } else {
            start += length;
        }
    }
}

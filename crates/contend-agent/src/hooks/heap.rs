//! Notes where objects were allocated, so that a contended one can be named.
//!
//! Only the first few allocations of each site and size are recorded, until the recorder clears the counts. Contended
//! objects are long-lived, and are nearly always among those.

use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;

use contend_abi::{AllocationCounts, Record};

use crate::site::{Caller, spend};
use crate::{clock, process, thread};

const PER_SITE: u8 = 16;
/// An object this large is rarer, and likelier to hold a lock, so it is recorded when small ones no longer are.
const LARGE: usize = 512;
const RESERVED_FOR_LARGE: i32 = 256;
const STACK_WORDS: usize = 96;

/// Counts the recorded objects with each hash, so that `free` knows which to report.
#[inline(always)]
fn recorded(address: usize) -> &'static AtomicU8 {
    static RECORDED: [AtomicU8; 1 << 15] = [const { AtomicU8::new(0) }; 1 << 15];
    &RECORDED[address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 49]
}

/// Decides before the call, so that an allocation that is not recorded is a plain jump to the real function.
#[inline(always)]
fn observe(caller: Caller, size: usize, allocate: impl FnOnce() -> usize) -> usize {
    match process::allocation_counts() {
        Some(counts) if count_of(counts, caller, size).load(Relaxed) < PER_SITE => caller.aside(move |caller| {
            let address = allocate();
            record(caller, address, size);
            address
        }),
        _ => allocate(),
    }
}

#[inline(always)]
fn count_of(counts: &AllocationCounts, caller: Caller, size: usize) -> &AtomicU8 {
    &counts[(caller.site() as usize + usize::from(size >= LARGE)) % counts.len()]
}

fn record(caller: Caller, address: usize, size: usize) -> Option<()> {
    let thread = thread::current()?;
    let count = count_of(process::allocation_counts()?, caller, size);
    let earlier = count.load(Relaxed);
    count.store(earlier.saturating_add(1), Relaxed);
    // These are a convenience, and must leave room for the records that are not.
    let (used, is_large) = (thread.ring.quarters_used(), size >= LARGE);
    if address == 0
        || used >= 2 + u64::from(is_large)
        || !spend(&thread.allocation_allowance, if is_large { -RESERVED_FOR_LARGE } else { 0 })
    {
        return None;
    }
    thread::exclusively(thread, || {
        // Two paths can share a site, and the first few objects are the ones most likely to matter.
        let site = caller.site();
        if earlier < 2 || thread.known_sites[site as usize % thread.known_sites.len()].load(Relaxed) != site {
            caller.send(thread, if used == 0 || is_large { STACK_WORDS } else { 0 });
        }
        if thread.ring.push(Record::Allocate { site, address: address as u64, size: size as u64, time: clock::now() }) {
            _ = recorded(address).try_update(Relaxed, Relaxed, |objects| objects.checked_add(1));
        }
    });
    Some(())
}

#[inline(always)]
fn releasing(address: usize, release: impl FnOnce() -> usize) -> usize {
    #[cold]
    #[inline(never)]
    fn record_and_release(address: usize, release: impl FnOnce() -> usize) -> usize {
        record_free(address);
        release()
    }
    if recorded(address).load(Relaxed) != 0 && address != 0 { record_and_release(address, release) } else { release() }
}

#[cold]
#[inline(never)]
fn record_free(address: usize) {
    let Some(thread) = thread::current() else { return };
    _ = recorded(address).try_update(Relaxed, Relaxed, |objects| objects.checked_sub(1));
    thread::exclusively(thread, || _ = thread.ring.push(Record::Free { address: address as u64, time: clock::now() }));
}

hooks! {
    fn malloc[caller](size) { observe(caller, size, move || malloc(size)) }
    fn calloc[caller](count, size) { observe(caller, count.wrapping_mul(size), move || calloc(count, size)) }
    fn realloc[caller](old, size) { releasing(old, move || observe(caller, size, move || realloc(old, size))) }
    fn aligned_alloc[caller](alignment, size) { observe(caller, size, move || aligned_alloc(alignment, size)) }
    fn memalign[caller](alignment, size) { observe(caller, size, move || memalign(alignment, size)) }
    fn posix_memalign[caller](result, alignment, size) {
        let error = posix_memalign(result, alignment, size);
        if error as i32 == 0 {
            // SAFETY: the real function has just stored the address there.
            observe(caller, size, || unsafe { (result as *const usize).read() });
        }
        error
    }
    fn free[_](address) { releasing(address, move || free(address)) }
}

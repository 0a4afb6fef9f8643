//! Notes where objects were allocated, so that a contended one can be named.
//!
//! Only the first few allocations of each site and size are recorded, until the recorder clears the counts. Contended
//! objects are long-lived, and are nearly always among those.

use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;

use contend_abi::{Record, Thread};

use crate::site::{Caller, spend};
use crate::{clock, thread};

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

#[inline(always)]
fn allocated(caller: Caller, address: usize, size: usize) -> usize {
    if let Some(thread) = thread::current().filter(|thread| {
        thread.allocation_allowance.load(Relaxed) > if size >= LARGE { -RESERVED_FOR_LARGE } else { 0 }
    }) {
        let count =
            &thread.allocations[(caller.site() as usize + (size | 1).ilog2() as usize) % thread.allocations.len()];
        if count.load(Relaxed) < PER_SITE && address != 0 {
            record(thread, caller, count, address, size);
        }
    }
    address
}

#[cold]
#[inline(never)]
fn record(thread: &Thread, caller: Caller, count: &AtomicU8, address: usize, size: usize) {
    // These are a convenience, and must leave room for the records that are not.
    let (used, is_large) = (thread.ring.quarters_used(), size >= LARGE);
    if used >= 2 + u64::from(is_large) {
        return;
    }
    let earlier = count.load(Relaxed);
    count.store(earlier + 1, Relaxed);
    spend(&thread.allocation_allowance, -RESERVED_FOR_LARGE);
    thread::exclusively(thread, || {
        // Two paths can share a site, and the first few objects are the ones most likely to matter.
        if earlier < 2 {
            caller.send(thread, if used == 0 || is_large { STACK_WORDS } else { 0 });
        }
        if thread.ring.push(Record::Allocate {
            site: caller.site(),
            address: address as u64,
            size: size as u64,
            time: clock::now(),
        }) {
            _ = recorded(address).fetch_update(Relaxed, Relaxed, |objects| objects.checked_add(1));
        }
    });
}

#[inline(always)]
fn releasing(address: usize) {
    if recorded(address).load(Relaxed) != 0 && address != 0 {
        record_free(address);
    }
}

#[cold]
#[inline(never)]
fn record_free(address: usize) {
    let Some(thread) = thread::current() else { return };
    _ = recorded(address).fetch_update(Relaxed, Relaxed, |objects| objects.checked_sub(1));
    thread::exclusively(thread, || _ = thread.ring.push(Record::Free { address: address as u64, time: clock::now() }));
}

hooks! {
    fn malloc[caller](size) { allocated(caller, malloc(size), size) }
    fn calloc[caller](count, size) { allocated(caller, calloc(count, size), count.wrapping_mul(size)) }
    fn realloc[caller](old, size) {
        releasing(old);
        allocated(caller, realloc(old, size), size)
    }
    fn aligned_alloc[caller](alignment, size) { allocated(caller, aligned_alloc(alignment, size), size) }
    fn memalign[caller](alignment, size) { allocated(caller, memalign(alignment, size), size) }
    fn posix_memalign[caller](result, alignment, size) {
        let error = posix_memalign(result, alignment, size);
        if error as i32 == 0 {
            // SAFETY: the real function has just stored the address there.
            allocated(caller, unsafe { (result as *const usize).read() }, size);
        }
        error
    }
    fn free[_](address) {
        releasing(address);
        free(address)
    }
}

//! The one segment that all translated processes of a run share: a header, then a slot for each thread.
//!
//! A thread claims a slot. Only the recorder frees it, once the thread is gone and its records are read.

#![allow(unsafe_code)]

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64};

use super::{NoteRing, RecordRing};

pub const MAX_CORES: usize = 256;
pub const MAX_SLOTS: usize = 4096;

#[repr(C, align(4096))]
pub struct Header {
    /// Tells this segment from one with the same id in another IPC namespace.
    pub nonce: AtomicU64,
    pub slot_capacity: AtomicU32,
    pub cores: AtomicU32,
    pub has_valgrind_features: AtomicU32,
    pub follows_heap: AtomicU32,
    /// Set by a thread that has given up waiting for the recorder. From then on nobody waits.
    pub abandoned: AtomicU32,
    /// Room for a robust mutex that the recorder holds, so that the kernel marks it when the recorder dies.
    pub lifeline: Lifeline,
    /// A futex on which the recorder sleeps while it is zero.
    pub doorbell: AtomicU32,
    /// How many threads wait for room.
    pub writers_asleep: AtomicU32,
    /// Changes while the recorder is at work.
    pub heartbeat: AtomicU32,
    /// Raised after each note is written. A note's order is the value from before it was begun.
    pub notes_written: AtomicU64,
    pub blocks_used: AtomicU32,
    pub streams_used: AtomicU32,
    pub images_used: AtomicU32,
    pub mappings_used: AtomicU32,
    pub slots_used: AtomicU32,
    /// Threads that found no free slot.
    pub threads_missed: AtomicU32,
    /// Set by a translator that could not start, and ran its program as it is.
    pub programs_missed: AtomicU32,
    /// Where the search for the next thread's core starts.
    pub next_core: AtomicU32,
    pub threads_on_core: [AtomicU32; MAX_CORES],
    /// The last release of each futex or process, by hash.
    pub releases: [[AtomicU64; 2]; 4096],
    // Apart from their slots, so that a search for a free one touches few pages.
    claims: [AtomicU32; MAX_SLOTS],
}

#[repr(C, align(64))]
pub struct Lifeline(pub [AtomicU32; 16]);

impl Header {
    pub fn recorder_listens(&self) -> bool {
        const OWNER: u32 = 0x3fff_ffff;
        self.lifeline.0[0].load(Relaxed) & OWNER != 0 && self.abandoned.load(Relaxed) == 0
    }
}

#[repr(C, align(4096))]
pub struct Slot {
    /// Set by the thread, after its last record.
    pub has_ended: AtomicU32,
    /// Set by the recorder if it stops reading before that.
    pub is_ignored: AtomicU32,
    /// One more than the core that counts this thread, or zero.
    pub core: AtomicU32,
    pub notes: NoteRing,
    pub records: RecordRing,
}

/// A view of the mapped segment.
#[derive(Clone, Copy)]
pub struct Segment<'a> {
    pub header: &'a Header,
    pub slots: &'a [Slot],
}

impl<'a> Segment<'a> {
    pub const fn bytes(slots: usize) -> usize {
        size_of::<Header>() + slots * size_of::<Slot>()
    }

    /// # Safety
    /// `base` must start a page-aligned mapping of [`Segment::bytes`] bytes that lasts for `'a`.
    pub unsafe fn at(base: *const u8, slots: usize) -> Segment<'a> {
        // SAFETY: the parts lie end to end within the mapping, and any bytes are valid for them.
        unsafe {
            let first = base.add(size_of::<Header>()).cast();
            Segment { header: &*base.cast(), slots: core::slice::from_raw_parts(first, slots) }
        }
    }

    pub fn claim(&self) -> Option<usize> {
        let take =
            |claim: &AtomicU32| claim.load(Relaxed) == 0 && claim.compare_exchange(0, 1, AcqRel, Relaxed).is_ok();
        let index = self.header.claims.iter().take(self.slots.len()).position(take)?;
        self.header.slots_used.fetch_max(index as u32 + 1, Release);
        let slot = &self.slots[index];
        slot.has_ended.store(0, Relaxed);
        slot.is_ignored.store(0, Relaxed);
        slot.records.clear();
        Some(index)
    }

    pub fn free(&self, index: usize) {
        self.place(&self.slots[index], None);
        self.header.claims[index].store(0, Release);
    }

    pub fn used_slots(&self) -> impl Iterator<Item = &'a Slot> + use<'a> {
        self.slots.iter().take(self.header.slots_used.load(Acquire) as usize)
    }

    /// Moves the slot's thread from the count of its last core to that of `core`.
    pub fn place(&self, slot: &Slot, core: Option<u32>) {
        let count = |core: u32| self.header.threads_on_core.get(core as usize);
        let earlier = slot.core.swap(core.map_or(0, |core| core + 1), Relaxed).checked_sub(1);
        earlier.and_then(count).map(|count| count.fetch_sub(1, Relaxed));
        core.and_then(count).map(|count| count.fetch_add(1, Relaxed));
    }
}

//! What one thread ran, on its way to the emulator.
//!
//! Translated code writes a stretch at a time with plain stores, and no record wraps around: where the next stretch
//! would not fit, the lap ends early. Positions count words and never go back, so each lap adds `WORDS` to them.

#![allow(unsafe_code)]

use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicU64};

const WORDS: u64 = 64 * 1024;
const STRETCH: u64 = 4 * 1024;
/// A record that starts within a stretch may run this far past its end.
pub const LONGEST_RECORD: u64 = 1024;

#[repr(C, align(128))]
struct Apart<T>(T);

#[repr(C)]
pub struct RecordRing {
    head: Apart<AtomicU64>,
    tail: Apart<AtomicU64>,
    /// Where even and odd laps ended.
    lap_ends: [AtomicU64; 2],
    /// The tail that the writer sleeps for.
    awaited: AtomicU64,
    /// A futex: one while the writer sleeps.
    pub writer_sleeps: AtomicU32,
    words: Apart<[AtomicU64; WORDS as usize]>,
}

impl RecordRing {
    pub fn clear(&self) {
        self.head.0.store(0, Relaxed);
        self.tail.0.store(0, Relaxed);
        self.writer_sleeps.store(0, Relaxed);
    }

    /// Publishes all that lies before `cursor`, an address within the current stretch.
    #[inline]
    pub fn publish(&self, cursor: *const u64) {
        let index = (cursor.addr() - self.words.0.as_ptr().addr()) as u64 / 8;
        self.head.0.store(self.head.0.load(Relaxed) / WORDS * WORDS + index, SeqCst);
    }

    /// Where to write next, unless the reader has yet to pass there.
    #[inline]
    pub fn next_stretch(&self) -> Option<Range<*mut u64>> {
        let mut head = self.head.0.load(Relaxed);
        if head % WORDS + STRETCH + LONGEST_RECORD >= WORDS {
            self.lap_ends[(head / WORDS % 2) as usize].store(head % WORDS, Relaxed);
            head = head.next_multiple_of(WORDS);
            self.head.0.store(head, Release);
        }
        (head + STRETCH + LONGEST_RECORD <= self.tail.0.load(Acquire).wrapping_add(WORDS)).then(|| self.stretch(head))
    }

    fn stretch(&self, position: u64) -> Range<*mut u64> {
        let start = self.words.0.as_ptr().cast::<u64>().cast_mut().wrapping_add((position % WORDS) as usize);
        start..start.wrapping_add(STRETCH as usize)
    }

    /// Asks to be woken when half of the ring is free. False if it already is.
    pub fn prepare_to_sleep(&self) -> bool {
        let awaited = self.head.0.load(Relaxed).saturating_sub(WORDS / 2);
        self.awaited.store(awaited, Relaxed);
        self.writer_sleeps.store(1, SeqCst);
        self.tail.0.load(SeqCst) < awaited
    }

    /// Whether enough is waiting to be worth waking the reader for.
    #[inline]
    pub fn is_filling(&self) -> bool {
        self.head.0.load(Relaxed).wrapping_sub(self.tail.0.load(Relaxed)) >= WORDS / 4
    }

    /// Whole records, in one piece. For the reader.
    #[inline]
    pub fn ready(&self) -> &[u64] {
        let (mut tail, head) = (self.tail.0.load(Relaxed), self.head.0.load(Acquire));
        let mut end = head % WORDS;
        if tail / WORDS != head / WORDS {
            let lap_end = self.lap_ends[(tail / WORDS % 2) as usize].load(Relaxed);
            if tail % WORDS < lap_end {
                end = lap_end;
            } else {
                tail = (tail / WORDS).wrapping_add(1).wrapping_mul(WORDS);
                self.tail.0.store(tail, Release);
            }
        }
        let words = self.words.0.get((tail % WORDS) as usize..end as usize).unwrap_or_default();
        // SAFETY: the writer leaves published words alone until they are consumed, and any bits are a valid word.
        unsafe { core::slice::from_raw_parts(words.as_ptr().cast(), words.len()) }
    }

    /// Frees the first `words` of what is ready. True if the writer must now be woken.
    #[inline]
    pub fn consume(&self, words: usize) -> bool {
        let tail = self.tail.0.load(Relaxed).wrapping_add(words as u64);
        self.tail.0.store(tail, SeqCst);
        self.writer_sleeps.load(SeqCst) != 0
            && tail >= self.awaited.load(Relaxed)
            && self.writer_sleeps.swap(0, SeqCst) != 0
    }
}

//! One thread's notes: strings of bytes, each with a number that orders it among all threads' notes.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU8, AtomicU64};

const BYTES: u64 = 128 * 1024;
const PREFIX: u64 = 12;
pub const LONGEST_NOTE: usize = 32 * 1024;

#[repr(C, align(128))]
pub struct NoteRing {
    head: AtomicU64,
    tail: AtomicU64,
    bytes: [AtomicU8; BYTES as usize],
}

impl NoteRing {
    fn at(&self, position: u64) -> &AtomicU8 {
        &self.bytes[(position % BYTES) as usize]
    }

    /// False if there is no room yet.
    pub fn push(&self, order: u64, note: &[u8]) -> bool {
        let (head, length) = (self.head.load(Relaxed), PREFIX + note.len() as u64);
        if head.wrapping_sub(self.tail.load(Acquire)) > BYTES - length {
            return false;
        }
        let prefix = (u128::from(order) << 32 | note.len() as u128).to_le_bytes();
        for (offset, &byte) in prefix[..PREFIX as usize].iter().chain(note).enumerate() {
            self.at(head.wrapping_add(offset as u64)).store(byte, Relaxed);
        }
        self.head.store(head.wrapping_add(length), Release);
        true
    }

    pub fn is_filling(&self) -> bool {
        self.head.load(Relaxed).wrapping_sub(self.tail.load(Relaxed)) >= BYTES / 2
    }

    /// Hands every waiting note to `take`, with its order.
    pub fn drain(&self, mut take: impl FnMut(u64, &mut dyn Iterator<Item = u8>)) {
        let (mut tail, head) = (self.tail.load(Relaxed), self.head.load(Acquire));
        let bytes =
            |from: u64, count: u64| (0..count).map(move |offset| self.at(from.wrapping_add(offset)).load(Relaxed));
        while (PREFIX..=BYTES).contains(&head.wrapping_sub(tail)) {
            let prefix = bytes(tail, PREFIX).rev().fold(0, |prefix, byte| prefix << 8 | u128::from(byte));
            let length = u64::from(prefix as u32).min(head.wrapping_sub(tail) - PREFIX);
            take((prefix >> 32) as u64, &mut bytes(tail.wrapping_add(PREFIX), length));
            tail = tail.wrapping_add(PREFIX + length);
        }
        self.tail.store(head, Release);
    }
}

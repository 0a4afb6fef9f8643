//! One thread's records, on their way to the recorder.
//!
//! There is one writer and one reader. The writer never waits: a record that does not fit is counted as lost.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::{Record, STACK_WORDS};

const WORDS: usize = 16 * 1024;
const LONGEST: usize = STACK_WORDS + 8;

#[repr(C, align(64))]
pub struct Ring {
    head: AtomicU64,
    lost: AtomicU64,
    // The reader moves this only a hundred times a second, so it may share the writer's cache line.
    tail: AtomicU64,
    words: [AtomicU64; WORDS],
}

impl Ring {
    #[inline]
    pub fn push(&self, record: Record) -> bool {
        self.push_with(record, 0, |_| 0)
    }

    /// Writes `record` followed by `extra` words, each of which comes from `word`.
    #[inline]
    pub fn push_with(&self, record: Record, extra: usize, word: impl Fn(usize) -> u64) -> bool {
        record.encode(|fixed| {
            let (head, length) = (self.head.load(Relaxed), fixed.len() + extra);
            if head.wrapping_sub(self.tail.load(Acquire)) > (WORDS - length) as u64 {
                self.count_loss();
                return false;
            }
            let put =
                |index: usize, value| self.words[(head as usize).wrapping_add(index) % WORDS].store(value, Relaxed);
            for (index, &value) in fixed.iter().enumerate() {
                put(index, if index == 0 { value | (length as u64) << 16 } else { value });
            }
            for index in 0..extra {
                put(fixed.len() + index, word(index));
            }
            self.head.store(head.wrapping_add(length as u64), Release);
            true
        })
    }

    #[inline]
    pub fn quarters_used(&self) -> u64 {
        self.head.load(Relaxed).wrapping_sub(self.tail.load(Relaxed)) / (WORDS as u64 / 4)
    }

    pub fn count_loss(&self) {
        self.lost.fetch_add(1, Relaxed);
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        self.head.load(Relaxed) == self.tail.load(Relaxed) && self.lost.load(Relaxed) == 0
    }

    /// Hands every waiting record to `take`, and returns how many were lost since the last call.
    pub fn drain(&self, mut take: impl FnMut(Record, &[u64])) -> u64 {
        let (mut tail, head) = (self.tail.load(Relaxed), self.head.load(Acquire));
        let mut copy = [0; LONGEST];
        while tail != head {
            let word = |index: usize| self.words[(tail as usize).wrapping_add(index) % WORDS].load(Relaxed);
            let (length, waiting) = (usize::from((word(0) >> 16) as u16), head.wrapping_sub(tail));
            let fits = length as u64 <= waiting && waiting <= WORDS as u64;
            let decoded = copy.get_mut(..length).filter(|_| fits).and_then(|words| {
                words.iter_mut().enumerate().for_each(|(index, value)| *value = word(index));
                Record::decode(words)
            });
            let Some((record, trailer)) = decoded else {
                // The program wrote over its ring.
                self.count_loss();
                break;
            };
            take(record, trailer);
            tail = tail.wrapping_add(length as u64);
        }
        self.tail.store(head, Release);
        self.lost.swap(0, Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kept_plus_lost_equals_produced() {
        let zero = || AtomicU64::new(0);
        let ring = Ring { head: zero(), lost: zero(), tail: zero(), words: core::array::from_fn(|_| zero()) };
        let (mut kept, mut lost, mut last) = (0, 0, 0);
        std::thread::scope(|scope| {
            let writer =
                scope.spawn(|| (1..=500_000).for_each(|start| _ = ring.push(Record::Hold { start, end: !start })));
            while !writer.is_finished() || !ring.is_idle() {
                lost += ring.drain(|record, _| {
                    let Record::Hold { start, end } = record else { panic!("{record:?}") };
                    assert!(start > last && end == !start);
                    (kept, last) = (kept + 1, start);
                });
                std::thread::sleep(std::time::Duration::from_micros(200));
            }
        });
        assert_eq!(kept + lost, 500_000);
    }
}

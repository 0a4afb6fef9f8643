//! Uses a thread's rings while the program writes over them, as told by any bytes.

#![allow(unsafe_code)]

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use contend_abi::{CALL_CELLS, Class, MAX_FUNCTIONS, Plan, Record, Ring, Role, STACK_WORDS, Session};

const PAGE: usize = 4096;
const AFTERWARDS: Record = Record::Hold { start: 1, end: 2 };

/// Room for a session of one thread. It keeps its scribbles in the call ring from one use to the next.
pub struct Memory(Vec<AtomicU64>);

impl Memory {
    pub fn new() -> Memory {
        Memory((0..(Session::bytes(1, true) + PAGE) / 8).map(|_| AtomicU64::new(0)).collect())
    }

    fn session(&self) -> Session<'_> {
        let base = self.0.as_ptr().cast::<u8>();
        // SAFETY: the vector has a page to spare for the alignment, and the session borrows it.
        unsafe { Session::at(base.add(base.align_offset(PAGE)), 1, true) }
    }

    fn words_of<T>(&self, part: &T) -> &[AtomicU64] {
        &self.0[(std::ptr::from_ref(part).addr() - self.0.as_ptr().addr()) / 8..][..size_of::<T>() / 8]
    }

    /// Each eleven bytes are a step: what to do, where, and a word.
    pub fn scribble(&self, script: &[u8]) {
        let session = self.session();
        let (thread, calls, plan) =
            (session.thread(0).unwrap().1, session.call_ring(0).unwrap(), &session.header().plan);
        let (ring, ring_words, plan_words) = (&thread.ring, self.words_of(&thread.ring), self.words_of::<Plan>(plan));
        ring_words.iter().chain(plan_words).for_each(|word| word.store(0, Relaxed));
        for &[step, low, high, ref word @ ..] in script.as_chunks::<11>().0 {
            let (place, word) = (usize::from(u16::from_le_bytes([low, high])), u64::from_le_bytes(*word));
            let word = if step >= 128 { word as i16 as u64 } else { word };
            match step % 12 {
                0 => ring_words[place % 3].store(word, Relaxed),
                1 => ring_words[place % ring_words.len()].store(word, Relaxed),
                2 => _ = ring_words[place % 64].fetch_xor(1 << (word % 64), Relaxed),
                3 => _ = ring.push(Record::Free { address: word, time: word }),
                4 => {
                    _ = ring.push(Record::Wake {
                        class: Class::Map,
                        site: 0,
                        object: word,
                        time: 0,
                        cost: 0,
                        everyone: true,
                    })
                }
                5 => {
                    let stack = Record::Stack { site: 2, callee: word, ip: word, sp: word, bp: word };
                    ring.push_with(stack, place % (STACK_WORDS + 1), |_| word);
                }
                6 => drain(ring),
                7 => plan_words[place % 5].store(word, Relaxed),
                8 => plan.publish(1, word, place as u64, &[Role::Everyone, Role::Cpu(1), Role::Thread(0)]),
                9 => _ = plan.window_at(word),
                10 => {
                    calls.cells[word as usize % CALL_CELLS].tag.store(word.rotate_left(place as u32), Relaxed);
                    assert!(calls.read(word).is_none_or(|event| event.function < 2 * MAX_FUNCTIONS));
                    calls.release(word);
                }
                _ => {
                    thread.waiting_since.store(word, Relaxed);
                    thread.waiting_at.store(place as u64, Relaxed);
                    thread.open_wait(word.rotate_left(8));
                }
            }
        }
        drain(ring);
        let mut kept = Vec::new();
        assert!(ring.is_idle() && ring.push(AFTERWARDS));
        assert_eq!((ring.drain(|record, _| kept.push(record)), kept), (0, vec![AFTERWARDS]));
    }
}

fn drain(ring: &Ring) {
    let mut words = 0;
    ring.drain(|_, stack| {
        words += 3 + stack.len();
        assert!(stack.len() <= STACK_WORDS && words <= size_of::<Ring>() / 8);
    });
}

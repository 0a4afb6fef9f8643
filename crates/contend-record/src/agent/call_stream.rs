//! Pairs one thread's entries and exits by stack pointer, and writes them as batches.
//!
//! An exit closes the open call with the same function and stack pointer. Calls above that one were left by an
//! exception, a `longjmp` or a switch of stacks, and are abandoned: they count, but get no length.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use contend_abi::{CALL_CELLS, CallEvent, CallRing};
use contend_trace::{BlockId, CallBatchBuilder, CallStep, Nanos, Source, Tid, What};

use crate::probes::Probes;
use crate::scene::Scene;

const MAX_DEPTH: usize = 1 << 20;
/// An exit that matches none of this many open calls has lost its entry.
const SEARCH_DEPTH: usize = 4096;
/// A call at most this far below a new one is on the same stack.
const SAME_STACK_BYTES: u32 = 1 << 20;
/// A reserved cell that stays empty this long, while later ones fill, was left by a jump out of a signal handler.
const PATIENCE: Nanos = Nanos::millis(20);
/// The writer gets its room back in steps, so that it need not wait for a whole ring to be read.
const BATCH: u64 = CALL_CELLS as u64 / 4;

pub struct CallStream {
    position: u64,
    /// Function and stack pointer.
    open: Vec<(u32, u32)>,
    last_time: Nanos,
    stuck_since: Option<Nanos>,
}

impl CallStream {
    pub fn new(ring: Option<&CallRing>) -> CallStream {
        let position = ring.map_or(0, |ring| ring.limit.load(Relaxed).min(1 << 62).saturating_sub(CALL_CELLS as u64));
        CallStream { position, open: Vec::new(), last_time: Nanos::ZERO, stuck_since: None }
    }

    /// Returns how many events there were.
    pub fn drain(&mut self, ring: &CallRing, tid: Tid, is_last: bool, scene: &mut Scene, probes: &mut Probes) -> u64 {
        let (start, head) =
            (self.position, ring.head.load(Acquire).clamp(self.position, self.position + CALL_CELLS as u64));
        let (clock, mut lost) = (scene.clock, 0);
        while self.position < head {
            let Some(first) = ring.read(self.position) else {
                let has_moved_on =
                    head > self.position + 1 && self.stuck_since.is_some_and(|since| scene.now > since + PATIENCE);
                if !is_last && !has_moved_on {
                    self.stuck_since = self.stuck_since.filter(|_| self.position == start).or(Some(scene.now));
                    return self.position - start;
                }
                (self.position, lost) = (self.position + 1, lost + 1);
                ring.release(self.position);
                continue;
            };
            let end = head.min(self.position + BATCH);
            let mut batch =
                CallBatchBuilder::new(clock.of_ticks(first.time).max(self.last_time), (end - self.position) as usize);
            let mut position = self.position;
            while let Some(event) = ring.read(position).filter(|_| position < end) {
                self.pair(event, clock.of_ticks(event.time), &mut batch, |function| {
                    probes.note_call(function, &mut scene.sink)
                });
                position += 1;
            }
            self.position = position;
            ring.release(position);
            let (batch, time) = batch.finish();
            self.last_time = time;
            scene.sink.event(time, tid, What::Calls(Box::new(batch)));
        }
        self.stuck_since = None;
        if lost > 0 {
            scene.sink.event(scene.now, tid, What::Lost { source: Source::Calls, count: lost });
        }
        self.position - start
    }

    #[inline(always)]
    fn pair(&mut self, event: CallEvent, time: Nanos, batch: &mut CallBatchBuilder, on_entry: impl FnOnce(u32)) {
        let call = (event.function, event.sp);
        if !event.is_exit {
            while self.open.last().is_some_and(|(_, sp)| event.sp.wrapping_sub(*sp) < SAME_STACK_BYTES)
                || self.open.len() >= MAX_DEPTH
            {
                self.open.pop();
                batch.push(time, CallStep::Abandon);
            }
            on_entry(event.function);
            self.open.push(call);
            batch.push(time, CallStep::Enter(BlockId(event.function)));
        } else if self.open.last() == Some(&call) {
            self.open.pop();
            batch.push(time, CallStep::Exit);
        } else if let Some(above) = self.open.iter().rev().take(SEARCH_DEPTH).position(|open| *open == call) {
            (0..above).for_each(|_| batch.push(time, CallStep::Abandon));
            self.open.truncate(self.open.len() - above - 1);
            batch.push(time, CallStep::Exit);
        }
    }
}

//! The open calls and spans of one thread or task, paired by stack pointer.
//!
//! An exit closes the open call with the same block and stack pointer. Calls above that one were left by an exception,
//! a `longjmp` or an unseen switch of stacks, and are abandoned: they count, but get no length.

use contend_trace::{BlockId, CallBatchBuilder, CallStep, Nanos};

const MAX_DEPTH: usize = 1 << 20;
/// An exit that matches none of this many open calls has lost its entry.
const SEARCH_DEPTH: usize = 4096;
/// A call at most this far below a new one is on the same stack.
const SAME_STACK_BYTES: u32 = 1 << 20;
/// For what begins and ends wherever the program says. No real stack pointer is odd.
pub const ANY_SP: u32 = 1;

#[derive(Default)]
pub struct OpenCalls(Vec<(u32, u32)>);

impl OpenCalls {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline(always)]
    pub fn enter(&mut self, block: u32, sp: u32, time: Nanos, batch: &mut CallBatchBuilder) {
        let is_left =
            |(_, open): &(u32, u32)| sp != ANY_SP && *open != ANY_SP && sp.wrapping_sub(*open) < SAME_STACK_BYTES;
        while self.0.last().is_some_and(is_left) || self.0.len() >= MAX_DEPTH {
            self.0.pop();
            batch.push(time, CallStep::Abandon);
        }
        self.0.push((block, sp));
        batch.push(time, CallStep::Enter(BlockId(block)));
    }

    #[inline(always)]
    pub fn exit(&mut self, block: u32, sp: u32, time: Nanos, batch: &mut CallBatchBuilder) {
        if self.0.last() == Some(&(block, sp)) {
            self.0.pop();
            batch.push(time, CallStep::Exit);
        } else if let Some(above) = self.0.iter().rev().take(SEARCH_DEPTH).position(|open| *open == (block, sp)) {
            (0..above).for_each(|_| batch.push(time, CallStep::Abandon));
            self.0.truncate(self.0.len() - above - 1);
            batch.push(time, CallStep::Exit);
        }
    }

    pub fn abandon_all(&mut self, time: Nanos, batch: &mut CallBatchBuilder) {
        self.0.drain(..).for_each(|_| batch.push(time, CallStep::Abandon));
    }
}

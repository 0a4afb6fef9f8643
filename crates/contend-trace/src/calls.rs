//! Every entry and exit of the probed functions, for one thread over a short time.
//!
//! Steps are already paired: each exit or abandonment closes the innermost open call, which an earlier batch of the
//! same thread may have opened.

use serde::{Deserialize, Serialize};

use crate::{BlockId, Nanos, varint};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CallStep {
    Enter(BlockId),
    Exit,
    /// The call never returned here: an exception, a `longjmp` or a switch of stacks left it. Its length is unknown.
    Abandon,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CallBatch {
    start: Nanos,
    #[serde(with = "serde_bytes")]
    steps: Vec<u8>,
    #[serde(with = "serde_bytes")]
    gaps: Vec<u8>,
}

impl CallBatch {
    #[inline]
    pub fn steps(&self) -> impl Iterator<Item = (Nanos, CallStep)> {
        let (mut steps, mut gaps, mut time) = (&self.steps[..], &self.gaps[..], self.start);
        std::iter::from_fn(move || {
            let step = match varint::take(&mut steps)? {
                0 => CallStep::Exit,
                1 => CallStep::Abandon,
                block => CallStep::Enter(BlockId((block - 2) as u32)),
            };
            time += Nanos(varint::take(&mut gaps)?);
            Some((time, step))
        })
    }

    pub(crate) fn bytes(&self) -> usize {
        self.steps.len() + self.gaps.len()
    }
}

pub struct CallBatchBuilder {
    batch: CallBatch,
    last: Nanos,
}

impl CallBatchBuilder {
    /// No step may be earlier than `start`.
    pub fn new(start: Nanos, expected_steps: usize) -> CallBatchBuilder {
        let column = || Vec::with_capacity(expected_steps + expected_steps / 4);
        CallBatchBuilder { batch: CallBatch { start, steps: column(), gaps: column() }, last: start }
    }

    #[inline(always)]
    pub fn push(&mut self, time: Nanos, step: CallStep) {
        let code = match step {
            CallStep::Exit => 0,
            CallStep::Abandon => 1,
            CallStep::Enter(block) => u64::from(block.0) + 2,
        };
        varint::put(&mut self.batch.steps, code);
        varint::put(&mut self.batch.gaps, (time - self.last).0);
        self.last = self.last.max(time);
    }

    /// The batch, and the time of its last step.
    pub fn finish(self) -> (CallBatch, Nanos) {
        (self.batch, self.last)
    }
}

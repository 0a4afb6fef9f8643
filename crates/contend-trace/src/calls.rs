//! Every entry and exit of the probed functions and spans, and every mark, for one thread over a short time.
//!
//! Steps are already paired: each exit or abandonment closes the innermost open call of the task that the thread runs,
//! or else of the thread. An earlier batch may have opened it, and for a task another thread's.

use serde::{Deserialize, Serialize};

use crate::marks::Packed;
use crate::{BlockId, MAX_ARGUMENTS, Mark, Nanos, What, varint};

const EXIT: u64 = 0;
const ABANDON: u64 = 1;
/// A mark's code is this plus its tag.
const FIRST_MARK: u64 = 2;
const FIRST_BLOCK: u64 = 40;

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
    /// For each mark its label, and its values as differences from those of the last mark like it.
    #[serde(with = "serde_bytes")]
    values: Vec<u8>,
}

/// The latest values of marks, by a hash of their label.
#[derive(Default)]
struct Recent([[u64; MAX_ARGUMENTS]; 16]);

impl Recent {
    #[inline(always)]
    fn of(&mut self, label: u32) -> &mut [u64; MAX_ARGUMENTS] {
        &mut self.0[label as usize % 16]
    }
}

#[inline(always)]
fn call_step(code: u64) -> Option<CallStep> {
    match code {
        EXIT => Some(CallStep::Exit),
        ABANDON => Some(CallStep::Abandon),
        _ => Some(CallStep::Enter(BlockId(code.checked_sub(FIRST_BLOCK)? as u32))),
    }
}

impl CallBatch {
    /// For a batch without marks, which is the only kind that a [`crate::Reader`] hands out whole.
    #[inline]
    pub fn steps(&self) -> impl Iterator<Item = (Nanos, CallStep)> {
        let (mut steps, mut gaps, mut time) = (&self.steps[..], &self.gaps[..], self.start);
        std::iter::from_fn(move || {
            let step = call_step(varint::take(&mut steps)?)?;
            time += Nanos(varint::take(&mut gaps)?);
            Some((time, step))
        })
    }

    pub(crate) fn start(&self) -> Nanos {
        self.start
    }

    pub(crate) fn has_marks(&self) -> bool {
        !self.values.is_empty()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.steps.len() + self.gaps.len() + self.values.len()
    }
}

/// Takes a batch apart, one step at a time.
pub(crate) struct Unbatcher {
    pub batch: CallBatch,
    /// How much of each column has been read.
    read: [usize; 3],
    /// Of the next step, once [`Unbatcher::advance`] has found one.
    pub time: Nanos,
    recent: Recent,
}

#[inline(always)]
fn take_at(column: &[u8], read: &mut usize) -> Option<u64> {
    let mut rest = column.get(*read..)?;
    let value = varint::take(&mut rest)?;
    *read = column.len() - rest.len();
    Some(value)
}

impl Unbatcher {
    pub fn new(batch: CallBatch) -> Unbatcher {
        Unbatcher { time: batch.start, batch, read: [0; 3], recent: Recent::default() }
    }

    /// False at the end.
    #[inline]
    pub fn advance(&mut self) -> bool {
        take_at(&self.batch.gaps, &mut self.read[1]).map(|gap| self.time += Nanos(gap)).is_some()
    }

    /// None if the batch is damaged, or has a kind of mark that this version does not know.
    #[inline]
    pub fn step(&mut self) -> Option<What> {
        let code = take_at(&self.batch.steps, &mut self.read[0])?;
        if let Some(step) = call_step(code) {
            return Some(What::Call(step));
        }
        let mut take = || take_at(&self.batch.values, &mut self.read[2]);
        let (tag, label) = ((code - FIRST_MARK) as u8, take()? as u32);
        let values = self.recent.of(label);
        for value in &mut values[..Packed::count(tag)] {
            *value = value.wrapping_add(varint::unzigzag(take()?));
        }
        Packed { tag, label, values: *values }.unpack().map(What::Mark)
    }
}

pub struct CallBatchBuilder {
    batch: CallBatch,
    last: Nanos,
    recent: Recent,
}

impl CallBatchBuilder {
    /// No step may be earlier than `start`.
    pub fn new(start: Nanos, expected_steps: usize) -> CallBatchBuilder {
        let column = || Vec::with_capacity(expected_steps + expected_steps / 4);
        let batch = CallBatch { start, steps: column(), gaps: column(), values: Vec::new() };
        CallBatchBuilder { batch, last: start, recent: Recent::default() }
    }

    #[inline(always)]
    fn put(&mut self, time: Nanos, code: u64) {
        varint::put(&mut self.batch.steps, code);
        varint::put(&mut self.batch.gaps, (time - self.last).0);
        self.last = self.last.max(time);
    }

    #[inline(always)]
    pub fn push(&mut self, time: Nanos, step: CallStep) {
        let code = match step {
            CallStep::Exit => EXIT,
            CallStep::Abandon => ABANDON,
            CallStep::Enter(block) => u64::from(block.0) + FIRST_BLOCK,
        };
        self.put(time, code);
    }

    #[inline(always)]
    pub fn mark(&mut self, time: Nanos, mark: Mark) {
        let Packed { tag, label, values } = Packed::new(mark);
        self.put(time, FIRST_MARK + u64::from(tag));
        varint::put(&mut self.batch.values, label.into());
        for (last, value) in self.recent.of(label).iter_mut().zip(values).take(Packed::count(tag)) {
            varint::put(&mut self.batch.values, varint::zigzag(value.wrapping_sub(std::mem::replace(last, value))));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.batch.steps.is_empty()
    }

    /// The batch, and the time of its last step.
    pub fn finish(self) -> (CallBatch, Nanos) {
        (self.batch, self.last)
    }
}

//! The open calls and spans of each thread and task. A task takes its own along when it moves.

use std::hash::BuildHasher;

use contend_trace::{BlockId, Cpu, Nanos, Pid, Tid};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::timeline::{Lane, State, TaskId};

/// Deeper calls are left out.
const MOST_OPEN: usize = 1 << 16;
/// How far out a call looks for another of the same block.
const RECURSION_REACH: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Owner {
    Thread(Tid),
    Task(TaskId),
}

/// A call of a probed function, or a span.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub block: BlockId,
    pub owner: Owner,
    /// Where it began.
    pub pid: Pid,
    pub tid: Tid,
    pub cpu: Option<Cpu>,
    pub start: Nanos,
    /// Known once it has returned, which not all do.
    pub length: Option<Nanos>,
    /// The part of `length` in which its thread or task ran, unless some of that time is in an unknown state.
    pub running: Option<Nanos>,
    /// Zero for an outermost call.
    pub depth: u32,
    /// The same for calls with the same chain of callers.
    pub context: u64,
    /// The same block is open further out, and its time is counted there.
    pub is_recursive: bool,
    /// Its entry passed the filter.
    pub is_chosen: bool,
    /// It is, or is inside, one of the filter's functions.
    pub(super) is_within: bool,
    /// Its owner's running and unknown time when it began.
    clocks: [Nanos; 2],
}

#[derive(Default)]
struct Stack {
    open: Vec<Call>,
    too_deep: u64,
}

#[derive(Default)]
pub(super) struct Stacks(FxHashMap<Owner, Stack>);

fn clocks(lane: &Lane, now: Nanos) -> [Nanos; 2] {
    [lane.time(State::Running, now), lane.time(State::Unknown, now)]
}

impl Stacks {
    #[inline]
    pub fn enter(&mut self, owner: Owner, pid: Pid, lane: &Lane, block: BlockId, now: Nanos) -> Option<&mut Call> {
        let Stack { open, too_deep } = self.0.entry(owner).or_default();
        if open.len() == MOST_OPEN {
            *too_deep += 1;
            return None;
        }
        let outer = open.last();
        let call = Call {
            block,
            owner,
            pid,
            tid: lane.tid(),
            cpu: None,
            start: now,
            length: None,
            running: None,
            depth: open.len() as u32,
            context: FxBuildHasher.hash_one((outer.map_or(1, |outer| outer.context), block)),
            is_recursive: open.iter().rev().take(RECURSION_REACH).any(|outer| outer.block == block),
            is_chosen: false,
            is_within: outer.is_some_and(|outer| outer.is_within),
            clocks: clocks(lane, now),
        };
        open.push(call);
        open.last_mut()
    }

    #[inline]
    pub fn leave(&mut self, owner: Owner, lane: &Lane, has_returned: bool, now: Nanos) -> Option<Call> {
        let stack = self.0.get_mut(&owner)?;
        if stack.too_deep > 0 {
            stack.too_deep -= 1;
            return None;
        }
        let mut call = stack.open.pop()?;
        if has_returned {
            let [running, unknown] = clocks(lane, now);
            call.length = Some(now - call.start);
            call.running = (unknown == call.clocks[1]).then_some(running - call.clocks[0]);
        }
        Some(call)
    }

    pub fn choose_innermost(&mut self, owner: Owner) {
        if let Some(call) = self.0.get_mut(&owner).and_then(|stack| stack.open.last_mut()) {
            call.is_chosen = true;
        }
    }

    pub fn is_within(&self, owner: Owner) -> bool {
        self.0.get(&owner).and_then(|stack| stack.open.last()).is_some_and(|call| call.is_within)
    }

    /// The calls that will never be seen to return, innermost first.
    pub fn abandon(&mut self, owner: Owner) -> impl Iterator<Item = Call> + use<> {
        self.0.remove(&owner).into_iter().flat_map(|stack| stack.open.into_iter().rev())
    }

    pub fn owners(&self) -> Vec<Owner> {
        let mut owners: Vec<_> = self.0.keys().copied().collect();
        owners.sort_unstable();
        owners
    }
}

//! The open calls and spans of each thread and task. A task takes its own along when it moves.

use std::hash::BuildHasher;

use contend_trace::sampling::Observation;
use contend_trace::{BlockId, Cpu, Nanos, Pid, Tid};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::catalog::Catalog;
use crate::sampling::cost;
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
    /// As the report counts it: without the time that its task was on no thread, and the cost of observing.
    pub net: Option<Nanos>,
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
    /// When it began.
    clocks: Clocks,
}

/// An owner's totals so far.
#[derive(Clone, Copy, Debug)]
struct Clocks {
    running: Nanos,
    unknown: Nanos,
    /// What a net time leaves out.
    excluded: Nanos,
}

#[derive(Default)]
struct Stack {
    open: Vec<Call>,
    too_deep: u64,
    observer: Nanos,
}

impl Stack {
    /// Reads the clocks at a step, and then charges for the step.
    #[inline]
    fn step(&mut self, lane: &Lane, now: Nanos, cost: Nanos) -> Clocks {
        let excluded = self.observer
            + [State::Held, State::Ready, State::Suspended].map(|state| lane.time(state, now)).into_iter().sum();
        self.observer += cost;
        Clocks { running: lane.time(State::Running, now), unknown: lane.time(State::Unknown, now), excluded }
    }
}

pub(super) struct Stacks {
    stacks: FxHashMap<Owner, Stack>,
    step_cost: Nanos,
    sample_cost: Nanos,
}

impl Stacks {
    pub fn new(catalog: &Catalog) -> Stacks {
        let [step_cost, sample_cost] =
            [Observation::CallEvent, Observation::ClockSample].map(|kind| Nanos(cost(catalog, kind) as u64));
        Stacks { stacks: FxHashMap::default(), step_cost, sample_cost }
    }

    pub fn note_sample(&mut self, owner: Owner) {
        self.stacks.entry(owner).and_modify(|stack| stack.observer += self.sample_cost);
    }

    #[inline]
    pub fn enter(&mut self, owner: Owner, pid: Pid, lane: &Lane, block: BlockId, now: Nanos) -> Option<&mut Call> {
        let stack = self.stacks.entry(owner).or_default();
        let (clocks, Stack { open, too_deep, .. }) = (stack.step(lane, now, self.step_cost), stack);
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
            net: None,
            running: None,
            depth: open.len() as u32,
            context: FxBuildHasher.hash_one((outer.map_or(1, |outer| outer.context), block)),
            is_recursive: open.iter().rev().take(RECURSION_REACH).any(|outer| outer.block == block),
            is_chosen: false,
            is_within: outer.is_some_and(|outer| outer.is_within),
            clocks,
        };
        open.push(call);
        open.last_mut()
    }

    #[inline]
    pub fn leave(&mut self, owner: Owner, lane: &Lane, has_returned: bool, now: Nanos) -> Option<Call> {
        let stack = self.stacks.get_mut(&owner)?;
        let clocks = stack.step(lane, now, self.step_cost);
        if stack.too_deep > 0 {
            stack.too_deep -= 1;
            return None;
        }
        let mut call = stack.open.pop()?;
        if has_returned {
            call.length = Some(now - call.start);
            call.net = Some(now - call.start - (clocks.excluded - call.clocks.excluded));
            call.running = (clocks.unknown == call.clocks.unknown).then_some(clocks.running - call.clocks.running);
        }
        Some(call)
    }

    pub fn choose_innermost(&mut self, owner: Owner) {
        if let Some(call) = self.stacks.get_mut(&owner).and_then(|stack| stack.open.last_mut()) {
            call.is_chosen = true;
        }
    }

    pub fn is_within(&self, owner: Owner) -> bool {
        self.stacks.get(&owner).and_then(|stack| stack.open.last()).is_some_and(|call| call.is_within)
    }

    /// The calls that will never be seen to return, innermost first.
    pub fn abandon(&mut self, owner: Owner) -> impl Iterator<Item = Call> + use<> {
        self.stacks.remove(&owner).into_iter().flat_map(|stack| stack.open.into_iter().rev())
    }

    pub fn owners(&self) -> Vec<Owner> {
        let mut owners: Vec<_> = self.stacks.keys().copied().collect();
        owners.sort_unstable();
        owners
    }
}

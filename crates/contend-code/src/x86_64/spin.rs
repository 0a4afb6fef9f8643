//! Recognises busy-wait loops: those that make no progress of their own, and end when another thread writes a word.
//!
//! Such a loop touches only fixed addresses, stores nothing but constants by atomic swaps, and carries nothing from
//! pass to pass except a copy of the word and counters that bound or pace the wait.

use iced_x86::{InstructionInfoFactory, Mnemonic, Register};

use super::function::Function;
use super::listing::instructions_at;
use super::op::{Flow, Op, RAX, RDI, is_filler};
use super::provenance::{FLAGS, RETURNED, State, Touch, Tracker, Value, places};
use crate::Image;

const MAX_INSTRUCTIONS: usize = 96;
/// The word, and the pointers that lead to it.
const MAX_WORDS: usize = 4;
/// How many instructions before and after the loop count as right around it.
const SURROUNDINGS: usize = 20;
/// A constant first argument up to this may be a time to sleep; a larger one is probably an address.
const MAX_NAP: u64 = 100_000;
/// `sched_yield` and `nanosleep`.
const YIELDING_SYSTEM_CALLS: [u64; 2] = [24, 35];

/// A busy-wait loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spin {
    /// The loop, or the code right around it, takes the word atomically: a lock, rather than a flag or a barrier.
    pub acquires: bool,
    /// An atomic addition comes just before the loop, as when a thread counts itself in at a barrier.
    pub counts_in: bool,
}

/// What one pass of a loop does.
#[derive(Default)]
struct Pass<'a> {
    at_latch: Option<State>,
    /// The block left for, and the state on the way there.
    exits: Vec<(Option<usize>, State)>,
    touches: Vec<(usize, &'a Op, Touch)>,
    /// Calls with their first arguments, and system calls with their numbers.
    calls: Vec<(&'a Op, Value)>,
    uses_call_result: bool,
}

/// Inner loops must have been judged already.
pub fn recognise(image: &Image, function: &Function, cycle: usize) -> Option<Spin> {
    let body = || function.graph.cycles[cycle].blocks.iter().flat_map(|&block| function.ops_of(block));
    let works = |op: &Op| op.is_vector || op.instruction.is_string_instruction();
    if body().nth(MAX_INSTRUCTIONS).is_some() || body().any(works) {
        return None;
    }
    let pauses = body().any(|op| op.mnemonic() == Mnemonic::Pause);
    if !pauses && body().any(|op| matches!(op.mnemonic(), Mnemonic::Div | Mnemonic::Idiv | Mnemonic::Mul)) {
        return None;
    }
    let judge = Judge { image, function, cycle, pauses };
    // The word may also be a local variable whose address another thread was given.
    judge.verdict(false).or_else(|| judge.verdict(true))
}

struct Judge<'a> {
    image: &'a Image<'a>,
    function: &'a Function,
    cycle: usize,
    pauses: bool,
}

impl<'a> Judge<'a> {
    fn verdict(&self, word_in_frame: bool) -> Option<Spin> {
        let mut tracker = Tracker::new(self.function.listing.has_frame_pointer);
        let (mut state, swapped_before, counts_in) = self.lead_in(&mut tracker);
        tracker.written = 0;
        let first = self.pass(&mut tracker, &state);
        if first.touches.iter().any(|(_, op, _)| op.stores && !op.is_atomic()) {
            return None;
        }
        if word_in_frame {
            tracker.shared_slots = tracker.unwritten_slots();
        }
        let written = tracker.written;
        places(written).for_each(|place| state.0[place].from = 1 << place);
        // A place that every pass sets afresh carries nothing over.
        let at_latch = self.pass(&mut tracker, &state).at_latch?;
        for place in places(written).filter(|&place| at_latch.0[place].from == 0) {
            state.0[place] = Value { name: state.0[place].name, ..at_latch.0[place] };
        }
        let pass = self.pass(&mut tracker, &state);

        let mut words: Vec<_> = pass.touches.iter().map(|(_, _, touch)| touch.address.name).collect();
        words.sort_unstable();
        words.dedup();
        let swaps = pass.touches.iter().any(|(_, op, _)| op.stores);
        let waits = words.len() <= MAX_WORDS
            && pass.touches.iter().all(|(block, op, touch)| self.only_polls(*block, op, touch))
            && self.ends_on_word(&pass, word_in_frame)
            && self.makes_no_progress(&pass)
            && self.calls_only_yield(&pass)
            && (swaps || self.inner_loops_idle());
        waits.then(|| Spin {
            counts_in,
            acquires: swaps
                || swapped_before.iter().any(|word| words.contains(word))
                || pass.exits.iter().any(|(_, state)| state.0[FLAGS].ticket && state.0[FLAGS].polled)
                || pass.exits.iter().any(|(block, state)| self.takes_after(&mut tracker, *block, state, &words)),
        })
    }

    /// The state on entering the loop, the words that were swapped just before, and whether one was added to.
    fn lead_in(&self, tracker: &mut Tracker) -> (State, Vec<u64>, bool) {
        let graph = &self.function.graph;
        let before =
            |&block: &usize| graph.predecessors[block].iter().copied().find(|&from| !graph.dominates(block, from));
        let path = std::iter::successors(before(&graph.cycles[self.cycle].header), before);
        let ops: Vec<_> = path.flat_map(|block| self.function.ops_of(block).iter().rev()).take(SURROUNDINGS).collect();
        let counts_in = ops.iter().any(|op| op.is_atomic() && op.stores && !is_swap(op));
        let (mut state, mut swapped) = (State::unknown(), Vec::new());
        for op in ops.into_iter().rev() {
            swapped.extend(tracker.run(op, &mut state).filter(|_| is_swap(op)).map(|touch| touch.address.name));
        }
        (
            State(state.0.map(|value| Value { name: value.name, ticket: value.ticket, ..Value::default() })),
            swapped,
            counts_in,
        )
    }

    fn pass(&self, tracker: &mut Tracker, at_header: &State) -> Pass<'a> {
        let function = self.function;
        let blocks = &function.graph.cycles[self.cycle].blocks;
        let mut states = vec![None; blocks.len()];
        states[0] = Some(at_header.clone());
        let merge = |into: &mut Option<State>, state: &State| into.get_or_insert_with(|| state.clone()).join(state);
        let mut pass = Pass::default();
        for _ in 0..if self.inner_loops().next().is_some() { 3 } else { 1 } {
            pass = Pass::default();
            for (position, &block) in blocks.iter().enumerate() {
                let Some(mut state) = states[position].clone() else { continue };
                for op in function.ops_of(block) {
                    if op.flow == Flow::Call {
                        pass.calls.push((op, state.0[RDI]));
                    } else if op.mnemonic() == Mnemonic::Syscall {
                        pass.calls.push((op, state.0[RAX]));
                    } else {
                        pass.uses_call_result |= places(op.reads.into()).any(|place| state.0[place].from == RETURNED);
                    }
                    pass.touches.extend(tracker.run(op, &mut state).map(|touch| (block, op, touch)));
                }
                let successors = &function.graph.successors[block];
                for &next in successors {
                    match blocks.iter().position(|&inside| inside == next) {
                        Some(0) => merge(&mut pass.at_latch, &state),
                        Some(next) => merge(&mut states[next], &state),
                        None => pass.exits.push((Some(next), state.clone())),
                    }
                }
                let branches = function.ops_of(block).last().is_some_and(|op| matches!(op.flow, Flow::Branch(_)));
                if branches && successors.len() == 1 {
                    pass.exits.push((None, state));
                }
            }
        }
        pass
    }

    fn only_polls(&self, block: usize, op: &Op, touch: &Touch) -> bool {
        let graph = &self.function.graph;
        // A loop that swaps on every pass, expecting whatever it saw last, is updating the word and not waiting for it.
        let retries = || {
            op.mnemonic() == Mnemonic::Cmpxchg
                && !touch.expected.is_constant()
                && !self.pauses
                && self.inner_loops().next().is_none()
                && graph.cycles[self.cycle].latches.iter().all(|&latch| graph.dominates(block, latch))
        };
        let operand = if op.register(0).is_some() { Value::default() } else { touch.operand };
        touch.address.from == 0 && (!op.stores || (is_swap(op) && operand.is_constant() && !retries()))
    }

    fn ends_on_word(&self, pass: &Pass, word_in_frame: bool) -> bool {
        // Compilers may fold the test of the word and the test of the counter into one branch.
        let may_mix = self.pauses && !word_in_frame;
        pass.exits.iter().map(|(_, state)| state.0[FLAGS]).any(|test| test.polled && (test.computed == 0 || may_mix))
    }

    fn makes_no_progress(&self, pass: &Pass) -> bool {
        let Some(at_latch) = &pass.at_latch else { return false };
        let inputs = at_latch.0.iter().fold(0, |all, value| all | value.computed);
        let tested = pass.exits.iter().fold(0, |all, (_, state)| all | state.0[FLAGS].from);
        let idles = self.pauses || !pass.calls.is_empty() || pass.touches.iter().any(|(_, op, _)| op.stores);
        places(inputs).filter(|&place| place != FLAGS && at_latch.0[place].computed != 0).all(|place| {
            let value = at_latch.0[place];
            !value.polled && (self.pauses || !value.mixed) && (idles || tested & 1 << place != 0)
        })
    }

    fn calls_only_yield(&self, pass: &Pass) -> bool {
        let yields = |&(call, argument): &(&Op, Value)| {
            if call.flow != Flow::Call {
                return argument.is_constant() && YIELDING_SYSTEM_CALLS.contains(&argument.name);
            }
            let is_unset = argument.from != 0 && argument.from & !(1 << RDI | RETURNED) == 0 && !argument.polled;
            (is_unset || (argument.is_constant() && argument.name <= MAX_NAP)) && self.may_idle(call)
        };
        pass.calls.is_empty() || (pass.calls.len() == 1 && !pass.uses_call_result && pass.calls.iter().all(yields))
    }

    /// Names are not known here, so any function of another module may be `sched_yield`.
    fn may_idle(&self, call: &Op) -> bool {
        if let Some(register) = call.register(0) {
            let before = self.function.listing.ops.iter().take_while(|op| op.address() < call.address());
            let source = before.filter(|op| op.writes & 1 << register != 0).last();
            return source.is_some_and(|op| op.loads && op.rip_operand().is_some());
        }
        call.rip_operand().is_some() || call.call_target().is_some_and(|callee| is_idle_routine(self.image, callee, 2))
    }

    fn inner_loops(&self) -> impl Iterator<Item = usize> {
        let graph = &self.function.graph;
        let heads = |&block: &usize| graph.innermost[block].filter(|&inner| graph.cycles[inner].header == block);
        graph.cycles[self.cycle].blocks[1..].iter().filter_map(heads)
    }

    fn inner_loops_idle(&self) -> bool {
        self.inner_loops().all(|inner| {
            let mut ops =
                self.function.graph.cycles[inner].blocks.iter().flat_map(|&block| self.function.ops_of(block));
            self.function.loops()[inner].spin.is_some() || ops.any(|op| op.mnemonic() == Mnemonic::Pause)
        })
    }

    /// True if one of `words` is taken atomically soon after the loop is left for `block`.
    fn takes_after(&self, tracker: &mut Tracker, block: Option<usize>, state: &State, words: &[u64]) -> bool {
        let mut pending = Vec::from_iter(block.map(|block| (block, state.clone(), SURROUNDINGS)));
        for _ in 0..SURROUNDINGS {
            let Some((block, mut state, left)) = pending.pop() else { break };
            let ops = self.function.ops_of(block);
            for op in ops.iter().take(left) {
                // glibc's spin lock is taken by counting it down.
                let takes = is_swap(op) || (op.is_atomic() && op.mnemonic() == Mnemonic::Dec);
                if tracker.run(op, &mut state).is_some_and(|touch| takes && words.contains(&touch.address.name)) {
                    return true;
                }
            }
            let onward = self.function.graph.successors[block].iter().filter(|_| left > ops.len());
            pending.extend(onward.map(|&next| (next, state.clone(), left - ops.len())));
        }
        false
    }
}

fn is_swap(op: &Op) -> bool {
    op.is_atomic() && matches!(op.mnemonic(), Mnemonic::Xchg | Mnemonic::Cmpxchg | Mnemonic::Bts | Mnemonic::Btr)
}

/// True for a linkage stub, and for a short wrapper of one, of `pause` or of a system call.
fn is_idle_routine(image: &Image, address: u64, depth: u32) -> bool {
    let mut factory = InstructionInfoFactory::new();
    let mut idles = false;
    for instruction in instructions_at(image, address).take(12).filter(|instruction| !is_filler(instruction)) {
        let op = Op::new(instruction, &mut factory);
        let leads_to_idle = || match op.call_target().or(op.jump_target()) {
            Some(next) => depth > 0 && is_idle_routine(image, next, depth - 1),
            None => op.rip_operand().is_some(),
        };
        match op.flow {
            Flow::Return => return idles,
            Flow::Jump(_) | Flow::Indirect => return leads_to_idle(),
            Flow::Call if !idles && leads_to_idle() => idles = true,
            Flow::Next if op.mnemonic() == Mnemonic::Syscall => return true,
            Flow::Next if op.mnemonic() == Mnemonic::Pause => idles = true,
            Flow::Next if !(op.loads || op.stores) && instruction.op0_register().full_register() != Register::RDI => {}
            _ => return false,
        }
    }
    false
}

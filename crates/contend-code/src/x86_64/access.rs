//! The addresses that code around a sampled instruction touches, worked out from the sample's registers.
//!
//! Only addresses that are certain are given: a guess would blame an innocent variable.

use iced_x86::{Mnemonic, Register};

use super::function::Function;
use super::op::{Flow, Op, RBP, RSP};
use super::registers::{Known, Registers};

const MAX_ACCESSES: usize = 32;
/// How many instructions are followed on each side of the sampled one.
const NEIGHBOURS: usize = 12;

/// One memory operand, with its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub instruction: u64,
    pub address: u64,
    pub size: u8,
    pub reads: bool,
    pub writes: bool,
    pub atomic: bool,
    /// Based on rsp, or on rbp as a frame pointer.
    pub in_own_frame: bool,
    pub nearness: Nearness,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Nearness {
    /// The sampled instruction or the one before it: where a timer interrupt lands after a cache miss.
    Stalled,
    Nearby,
}

/// How to compute the addresses that stay the same throughout a loop, or a function.
#[derive(Clone, Debug)]
pub struct Scope {
    stable_registers: u16,
    steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug)]
enum Step {
    /// A block begins, in which only the stable registers are known.
    Restart,
    Run(usize),
    Report(usize),
}

type Frame<'a> = &'a dyn Fn(u64) -> Option<u64>;

impl Function {
    /// The accesses around `ip`: stalled ones first, and those to the function's own frame last.
    /// `frame` reads eight bytes of the sampled stack.
    pub fn accesses(&self, ip: u64, registers: &Registers, frame: &dyn Fn(u64) -> Option<u64>) -> Vec<Access> {
        let Some(sampled) = self.listing.index_of(ip) else { return Vec::new() };
        let mut found = Vec::with_capacity(2 * MAX_ACCESSES);
        let known = Known::all(registers);
        self.look_ahead(sampled, known, frame, &mut found);
        self.look_behind(sampled, known, frame, &mut found);
        let block = self.block_of(sampled);
        let whole = self.graph.innermost[block].is_none().then_some(None);
        for cycle in self.graph.cycles_around(block).map(Some).chain(whole) {
            if found.iter().filter(|access| !access.in_own_frame).count() < MAX_ACCESSES {
                self.look_around(cycle, known, frame, &mut found);
            }
        }
        found.sort_by_key(|access| (access.nearness, access.in_own_frame));
        found.truncate(MAX_ACCESSES);
        found
    }

    /// Whether the instruction before `ip` loads from outside the function's frame, whatever the address.
    pub fn follows_load(&self, ip: u64) -> bool {
        let before = self
            .listing
            .index_of(ip)
            .and_then(|index| self.listing.falling_into(index))
            .map(|index| &self.listing.ops[index]);
        before.is_some_and(|op| op.loads && !op.is_atomic() && op.flow == Flow::Next && !self.is_in_frame(op))
    }

    fn look_ahead(&self, sampled: usize, mut known: Known, frame: Frame, found: &mut Vec<Access>) {
        let ahead = &self.listing.ops[sampled..];
        for (distance, op) in ahead.iter().enumerate().take(NEIGHBOURS) {
            found.extend(self.access(op, &known, if distance == 0 { Nearness::Stalled } else { Nearness::Nearby }));
            if op.flow != Flow::Next {
                break;
            }
            known.run(op, |address| self.is_intact_slot(op, &ahead[..distance]).then(|| frame(address))?);
        }
    }

    /// Undoes instructions for as long as the path is certain, then replays them to recover what they overwrote.
    fn look_behind(&self, sampled: usize, mut known: Known, frame: Frame, found: &mut Vec<Access>) {
        let ops = &self.listing.ops;
        let mut states = [known; NEIGHBOURS];
        let mut first = sampled;
        while sampled - first < NEIGHBOURS
            && !ops[first].is_target
            && self
                .listing
                .falling_into(first)
                .is_some_and(|before| ops[before].reached && ops[before].flow != Flow::Call)
        {
            first -= 1;
            known.undo(&ops[first]);
            states[sampled - 1 - first] = known;
        }
        for index in first..sampled {
            let op = &ops[index];
            known.learn(&states[sampled - 1 - index]);
            found.extend(self.access(
                op,
                &known,
                if index + 1 == sampled { Nearness::Stalled } else { Nearness::Nearby },
            ));
            known.run(op, |address| self.is_intact_slot(op, &ops[index..sampled]).then(|| frame(address))?);
        }
    }

    fn look_around(&self, cycle: Option<usize>, sampled: Known, frame: Frame, found: &mut Vec<Access>) {
        let scope = self.scopes[cycle.unwrap_or(self.scopes.len() - 1)].get_or_init(|| self.plan_scope(cycle));
        let stable = sampled.only(scope.stable_registers);
        let mut known = stable;
        for &step in &scope.steps {
            match step {
                Step::Restart => known = stable,
                Step::Run(index) => known.run(&self.listing.ops[index], frame),
                Step::Report(index) => {
                    let op = &self.listing.ops[index];
                    if found.iter().all(|access| access.instruction != op.address()) {
                        found.extend(self.access(op, &known, Nearness::Nearby));
                    }
                }
            }
        }
    }

    /// Which values are known does not depend on what they are, so a dry run finds the steps that every sample needs.
    fn plan_scope(&self, cycle: Option<usize>) -> Scope {
        let ops = &self.listing.ops;
        let blocks = cycle.map_or(&self.graph.order, |cycle| &self.graph.cycles[cycle].blocks);
        let body = || blocks.iter().flat_map(|&block| self.ops_of(block));
        let stable_registers = !body().fold(0, |written, op| written | op.writes);
        let stores: Vec<_> = body().filter(|op| op.stores && self.is_in_frame(op)).cloned().collect();
        let mut steps = Vec::new();
        let (mut shared_left, mut own_left) = (MAX_ACCESSES, MAX_ACCESSES / 4);
        for &block in blocks {
            let mut known = Known::all(&Registers([0; 16])).only(stable_registers);
            let mut dry_run = Vec::new();
            for index in self.blocks[block].clone() {
                let op = &ops[index];
                if let Some(access) = self.access(op, &known, Nearness::Nearby) {
                    let left = if access.in_own_frame { &mut own_left } else { &mut shared_left };
                    dry_run.extend((*left > 0).then_some(Step::Report(index)));
                    *left = left.saturating_sub(1);
                }
                known.run(op, |_| self.is_intact_slot(op, &stores).then_some(0));
                dry_run.push(Step::Run(index));
            }
            steps.extend(self.needed_steps(&dry_run, stable_registers));
            if shared_left == 0 {
                break;
            }
        }
        Scope { stable_registers, steps }
    }

    /// The reports among `steps`, and the instructions that compute their addresses.
    fn needed_steps(&self, steps: &[Step], stable_registers: u16) -> Vec<Step> {
        let (mut kept, mut needed) = (Vec::new(), 0);
        for &step in steps.iter().rev() {
            match step {
                Step::Report(index) => needed |= Known::address_registers(&self.listing.ops[index]),
                Step::Run(index) if self.listing.ops[index].writes & needed & !stable_registers != 0 => {
                    needed = needed & !self.listing.ops[index].writes | self.listing.ops[index].reads;
                }
                _ => continue,
            }
            kept.push(step);
        }
        kept.extend((!kept.is_empty()).then_some(Step::Restart));
        kept.reverse();
        kept
    }

    fn access(&self, op: &Op, known: &Known, nearness: Nearness) -> Option<Access> {
        use Mnemonic::{Prefetch, Prefetchnta, Prefetcht0, Prefetcht1, Prefetcht2, Prefetchw};
        let is_hint =
            matches!(op.mnemonic(), Prefetch | Prefetchnta | Prefetcht0 | Prefetcht1 | Prefetcht2 | Prefetchw);
        if !(op.loads || op.stores) || is_hint || op.is_thread_local() {
            return None;
        }
        Some(Access {
            instruction: op.address(),
            address: known.address(op)?,
            size: op.instruction.memory_size().size().clamp(1, 255) as u8,
            reads: op.loads,
            writes: op.stores,
            atomic: op.is_atomic(),
            in_own_frame: self.is_in_frame(op),
            nearness,
        })
    }

    fn is_in_frame(&self, op: &Op) -> bool {
        let base = op.instruction.memory_base();
        base == Register::RSP || (base == Register::RBP && self.listing.has_frame_pointer)
    }

    /// True if `load` reads a frame slot that none of `others` writes.
    fn is_intact_slot(&self, load: &Op, others: &[Op]) -> bool {
        let slot = |op: &Op| {
            let start = i64::from(op.instruction.memory_displacement64() as i32);
            start..start + op.instruction.memory_size().size() as i64
        };
        let base = load.instruction.memory_base();
        let base_bit = 1 << if base == Register::RSP { RSP } else { RBP };
        let spoils = |other: &Op| {
            let overlaps = || slot(other).start < slot(load).end && slot(load).start < slot(other).end;
            other.writes & base_bit != 0 || (other.stores && other.instruction.memory_base() == base && overlaps())
        };
        self.is_in_frame(load) && load.instruction.memory_index() == Register::None && !others.iter().any(spoils)
    }
}

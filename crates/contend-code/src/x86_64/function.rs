//! A function's blocks and loops.

use std::ops::Range;
use std::sync::OnceLock;

use iced_x86::Mnemonic;

use super::access::Scope;
use super::listing::{Listing, instructions_at};
use super::op::{Flow, Op, STATUS_FLAGS, flow_of};
use super::padding::{dead_filler_before, filler_in};
use super::spin::{self, Spin};
use crate::graph::Graph;
use crate::range_set::RangeSet;
use crate::{Image, Skip};

/// How many instructions outside the function are searched for jumps back into it.
const COLD_SEARCH_LIMIT: usize = 4096;

/// A natural loop. Loops that share a header are one loop.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loop {
    pub header: u64,
    /// The loop directly around this one, which comes earlier in [`Function::loops`].
    pub parent: Option<usize>,
    /// The whole body, inner loops included, in address order.
    pub ranges: Vec<Range<u64>>,
    pub has_calls: bool,
    pub spin: Option<Spin>,
}

/// An analysed function.
#[derive(Clone, Debug)]
pub struct Function {
    range: Range<u64>,
    loops: Vec<Loop>,
    pub(super) listing: Listing,
    /// The instructions of each block. Calls do not end a block.
    pub(super) blocks: Vec<Range<usize>>,
    pub(super) graph: Graph,
    /// Bytes in or beside the function that nothing runs.
    pub(super) padding: RangeSet,
    /// One for each loop, and a last one for the whole function.
    pub(super) scopes: Vec<OnceLock<Scope>>,
}

impl Function {
    /// Analyses the code in `range`. The bytes from its end to `next_function` may be padding.
    pub fn analyse(image: &Image, range: Range<u64>, next_function: u64, landing_pads: &[u64]) -> Result<Self, Skip> {
        let mut outside = Outside::default();
        let listing = Listing::decode(image, std::slice::from_ref(&range), range.start, landing_pads, |listing| {
            outside = Outside::search(image, listing, &range);
            outside.returns.clone()
        })?;
        let mut padding: RangeSet = listing.inner_padding().filter(|_| outside.is_complete).collect();
        let gap = range.end..next_function;
        if !listing.runs_off(listing.ops.len() - 1) {
            let filler = filler_in(image, gap);
            if !listing.jumps_out().any(|(_, target)| filler.contains(&target)) {
                padding.insert(filler);
            }
        }
        let before = dead_filler_before(image, range.start);
        padding
            .insert(before.filter(|before| !listing.jumps_out().any(|(_, to)| before.contains(&to))).unwrap_or(0..0));
        let blocks = split(&listing);
        let successors = (0..blocks.len()).map(|block| successors(&listing, &blocks, block)).collect();
        let roots = (0..blocks.len()).filter(|&block| listing.ops[blocks[block].start].reached);
        let graph = Graph::new(successors, roots);
        let scopes = vec![OnceLock::new(); graph.cycles.len() + 1];
        let mut function = Self { range, loops: Vec::new(), listing, blocks, graph, padding, scopes };
        function.loops = (0..function.graph.cycles.len()).map(|cycle| function.describe(cycle)).collect();
        for cycle in (0..function.loops.len()).rev() {
            function.loops[cycle].spin = spin::recognise(image, &function, cycle);
        }
        Ok(function)
    }

    pub fn range(&self) -> Range<u64> {
        self.range.clone()
    }

    pub fn loops(&self) -> &[Loop] {
        &self.loops
    }

    /// The innermost loop around `address`.
    pub fn loop_at(&self, address: u64) -> Option<usize> {
        self.graph.innermost[self.block_of(self.listing.index_around(address)?)]
    }

    /// Says whether `address` is in a busy-wait loop, at any depth.
    pub fn is_spinning_at(&self, address: u64) -> Option<Spin> {
        let around = std::iter::successors(self.loop_at(address), |&inner| self.loops[inner].parent);
        around.filter_map(|index| self.loops[index].spin).max_by_key(|spin| spin.acquires)
    }

    pub(super) fn block_of(&self, op: usize) -> usize {
        block_of(&self.blocks, op)
    }

    pub(super) fn ops_of(&self, block: usize) -> &[Op] {
        &self.listing.ops[self.blocks[block].clone()]
    }

    /// True if the status flags may matter when instruction `index` is about to run. Code that we cannot see, a
    /// callee or a caller included, is taken to need them.
    pub(super) fn flags_are_live(&self, index: usize) -> bool {
        let mut pending = vec![(index, STATUS_FLAGS)];
        for _ in 0..64 {
            let Some((index, flags)) = pending.pop() else { return false };
            let op = &self.listing.ops[index];
            let flags_after = flags & !op.flags_killed();
            if op.instruction.rflags_read() & flags != 0 {
                return true;
            } else if flags_after == 0 {
                continue;
            } else if !op.is_movable() || !matches!(op.flow, Flow::Next | Flow::Jump(_) | Flow::Branch(_)) {
                return true;
            }
            let target = op.jump_target().map(|target| self.listing.index_of(target));
            for next in target.into_iter().chain(op.falls_through().then(|| self.listing.following(index))) {
                let Some(next) = next else { return true };
                pending.push((next, flags_after));
            }
        }
        true
    }

    fn describe(&self, cycle: usize) -> Loop {
        let cycle = &self.graph.cycles[cycle];
        let span = |&block: &usize| self.ops_of(block)[0].address()..self.listing.ops[self.blocks[block].end - 1].end();
        Loop {
            header: span(&cycle.header).start,
            parent: cycle.parent,
            ranges: cycle.blocks.iter().map(span).collect::<RangeSet>().above(0).collect(),
            has_calls: cycle.blocks.iter().flat_map(|&block| self.ops_of(block)).any(|op| op.flow == Flow::Call),
            spin: None,
        }
    }
}

/// What the code that a function jumps out to, such as its cold part, does to the function.
#[derive(Default)]
struct Outside {
    returns: Vec<u64>,
    is_complete: bool,
}

impl Outside {
    fn search(image: &Image, listing: &Listing, range: &Range<u64>) -> Self {
        let is_tail_call =
            |jump: usize| listing.follows_epilogue(jump) && listing.ops[jump - 1].mnemonic() == Mnemonic::Pop;
        let mut pending: Vec<_> =
            listing.jumps_out().filter(|&(jump, _)| !is_tail_call(jump)).map(|(_, target)| target).collect();
        let (mut returns, mut seen, mut budget) = (Vec::new(), RangeSet::default(), COLD_SEARCH_LIMIT);
        while let Some(start) = pending.pop() {
            if range.contains(&start) {
                // The search runs on past calls that never return, so it can be misled by what follows them.
                returns.extend(listing.index_of(start).filter(|_| start != range.start).map(|_| start));
                continue;
            }
            let mut end = start;
            for instruction in instructions_at(image, start) {
                if budget == 0 || seen.contains(instruction.ip()) || range.contains(&instruction.ip()) {
                    break;
                }
                (budget, end) = (budget - 1, instruction.next_ip());
                let flow = flow_of(&instruction);
                if let Flow::Jump(target) | Flow::Branch(target) = flow {
                    pending.push(target);
                }
                if !matches!(flow, Flow::Next | Flow::Call | Flow::Branch(_)) {
                    break;
                }
            }
            seen.insert(start..end);
        }
        Self { returns, is_complete: budget > 0 }
    }
}

fn block_of(blocks: &[Range<usize>], op: usize) -> usize {
    blocks.partition_point(|block| block.end <= op)
}

fn split(listing: &Listing) -> Vec<Range<usize>> {
    let ops = &listing.ops;
    let leads = |&index: &usize| {
        ops[index].is_target
            || !matches!(ops[index - 1].flow, Flow::Next | Flow::Call)
            || ops[index].reached != ops[index - 1].reached
            || listing.landing_pads.binary_search(&index).is_ok()
    };
    let ends = (1..ops.len()).filter(leads).chain([ops.len()]);
    ends.scan(0, |start, end| Some(std::mem::replace(start, end)..end)).collect()
}

fn successors(listing: &Listing, blocks: &[Range<usize>], block: usize) -> Vec<usize> {
    let last = blocks[block].end - 1;
    let op = &listing.ops[last];
    let never_returns = |next: usize| {
        let other_depth = op.depth.zip(listing.ops[next].depth).is_some_and(|(here, there)| here != there);
        op.flow == Flow::Call && (other_depth || listing.landing_pads.binary_search(&next).is_ok())
    };
    let next = listing.following(last).filter(|&next| op.falls_through() && !never_returns(next));
    let targets = listing.targets(last).iter().filter_map(|&target| listing.index_around(target));
    let labels = if op.flow == Flow::Computed { &listing.labels[..] } else { &[] };
    let mut successors: Vec<_> =
        targets.chain(next).chain(labels.iter().copied()).map(|op| block_of(blocks, op)).collect();
    successors.dedup();
    successors
}

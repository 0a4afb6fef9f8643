//! A function's instructions in address order, and every way in which control can reach each of them.
//!
//! Doubt always errs one way: an instruction that might be entered unseen is pinned, and bytes that might run are
//! not padding.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, Instruction, InstructionInfoFactory, Mnemonic, Register};

use super::op::{Flow, Op, RBP, RSP, is_filler};
use super::{jump_table, walk};
use crate::{Image, Skip};

/// No user address is higher, which leaves room for sums of addresses and displacements.
const ADDRESS_LIMIT: u64 = 1 << 62;

#[derive(Clone, Debug)]
pub struct Listing {
    pub ops: Vec<Op>,
    pub entry: usize,
    /// The targets of each [`Flow::Table`], some of which may lie in other parts of the function.
    pub tables: Vec<Vec<u64>>,
    pub landing_pads: Vec<usize>,
    /// The instructions that only a computed jump can reach.
    pub labels: Vec<usize>,
    /// Some jump has targets that we do not know.
    pub is_open: bool,
    /// Some jump may be either a tail call or a computed `goto`.
    pub has_unclear_jump: bool,
    pub has_frame_pointer: bool,
}

pub fn decoder(bytes: &[u8], address: u64) -> Decoder<'_> {
    Decoder::with_ip(64, bytes, address, DecoderOptions::NONE)
}

/// The instructions from `address` on, as far as they decode.
pub fn instructions_at<'a>(image: &Image<'a>, address: u64) -> impl Iterator<Item = Instruction> + use<'a> {
    decoder(image.tail(address), address).into_iter().take_while(|instruction| !instruction.is_invalid())
}

impl Listing {
    /// Decodes `parts`, which are sorted and disjoint. `side_entries` are the addresses that other code jumps to.
    pub fn decode(
        image: &Image,
        parts: &[Range<u64>],
        entry: u64,
        landing_pads: &[u64],
        side_entries: impl FnOnce(&Self) -> Vec<u64>,
    ) -> Result<Self, Skip> {
        let mut listing = Self {
            ops: sweep(image, parts)?,
            entry: 0,
            tables: Vec::new(),
            landing_pads: Vec::new(),
            labels: Vec::new(),
            is_open: false,
            has_unclear_jump: false,
            has_frame_pointer: false,
        };
        listing.entry = listing.index_of(entry).ok_or(Skip::NoCode)?;
        if listing.ops.windows(2).any(|pair| arms_restartable_sequence(image, &pair[0], &pair[1])) {
            return Err(Skip::RestartableSequence);
        }
        listing.mark_targets()?;
        jump_table::resolve(image, &mut listing);
        for &pad in landing_pads {
            let pad = listing.arrive(pad)?;
            listing.landing_pads.extend(pad);
        }
        listing.landing_pads.sort_unstable();
        let mut roots = listing.landing_pads.clone();
        for address in side_entries(&listing) {
            roots.extend(listing.arrive(address)?);
        }
        walk::trace(&mut listing, &roots);
        let sets_frame_pointer = |op: &Op| {
            op.mnemonic() == Mnemonic::Mov
                && (op.register(0), op.register(1)) == (Some(RBP), Some(RSP))
                && op.depth.is_none_or(|depth| depth == 8)
        };
        listing.has_frame_pointer = listing.ops.iter().any(sets_frame_pointer);
        Ok(listing)
    }

    /// The instruction that holds the byte at `address`.
    pub fn index_around(&self, address: u64) -> Option<usize> {
        let index = self.ops.partition_point(|op| op.end() <= address);
        self.ops.get(index).filter(|op| op.address() <= address).map(|_| index)
    }

    pub fn index_of(&self, address: u64) -> Option<usize> {
        self.index_around(address).filter(|&index| self.ops[index].address() == address)
    }

    /// The instruction that starts where instruction `index` ends.
    pub fn following(&self, index: usize) -> Option<usize> {
        self.ops.get(index + 1).filter(|next| next.address() == self.ops[index].end()).map(|_| index + 1)
    }

    /// The instruction that falls through to instruction `index`.
    pub fn falling_into(&self, index: usize) -> Option<usize> {
        index.checked_sub(1).filter(|&before| self.ops[before].falls_through() && self.following(before).is_some())
    }

    /// True if the straight-line code before instruction `index` has just taken a frame down.
    pub fn follows_epilogue(&self, index: usize) -> bool {
        let straight = self.ops[..index].iter().rev().take(16).take_while(|op| op.flow == Flow::Next);
        let last_move = straight.filter(|op| op.writes & 1 << RSP != 0).map(Op::mnemonic).next();
        matches!(last_move, Some(Mnemonic::Pop | Mnemonic::Leave | Mnemonic::Add))
    }

    /// The addresses that instruction `index` is known to jump to.
    pub fn targets(&self, index: usize) -> &[u64] {
        match &self.ops[index].flow {
            Flow::Jump(target) | Flow::Branch(target) => std::slice::from_ref(target),
            Flow::Table(table) => &self.tables[*table],
            _ => &[],
        }
    }

    /// The known jumps that leave the listing, as (instruction, target).
    pub fn jumps_out(&self) -> impl Iterator<Item = (usize, u64)> {
        let jumps = (0..self.ops.len()).flat_map(|index| self.targets(index).iter().map(move |&to| (index, to)));
        jumps.filter(|&(_, target)| self.index_around(target).is_none())
    }

    /// True if control may run on past the end of instruction `index`, the last of its part.
    pub fn runs_off(&self, index: usize) -> bool {
        let last = self.ops[..=index].iter().rfind(|op| !is_filler(&op.instruction));
        // No function can be entered with another's frame on the stack, so such a call does not return.
        let ends_in_call = last.is_some_and(|op| op.flow == Flow::Call && op.depth != Some(0));
        let op = &self.ops[index];
        op.falls_through() && (op.reached || !is_filler(&op.instruction)) && !ends_in_call
    }

    /// The alignment filler between instructions that nothing can run.
    pub fn inner_padding(&self) -> impl Iterator<Item = Range<u64>> {
        let mut dead = false;
        self.ops.iter().filter(|_| !self.is_open).filter_map(move |op| {
            let padding = dead && is_filler(&op.instruction) && !(op.reached || op.pinned || op.is_target);
            dead = padding || (op.reached && !op.falls_through());
            // Unoptimised code uses one-byte no-ops as statements.
            (padding && (op.instruction.len() > 1 || op.mnemonic() == Mnemonic::Int3)).then(|| op.range())
        })
    }

    /// Notes that control arrives at `address`, and gives the instruction there if it is one of ours.
    fn arrive(&mut self, address: u64) -> Result<Option<usize>, Skip> {
        let Some(index) = self.index_around(address) else { return Ok(None) };
        let op = &mut self.ops[index];
        if address != op.address() {
            // glibc hops over `lock` in programs that have one thread.
            if address != op.address() + 1 || !op.instruction.has_lock_prefix() {
                return Err(Skip::Overlapping);
            }
            op.straddled = true;
        }
        Ok(Some(index))
    }

    fn mark_targets(&mut self) -> Result<(), Skip> {
        for index in 0..self.ops.len() {
            let op = &self.ops[index];
            if op.flow == Flow::Call
                && let Some(next) = self.following(index)
            {
                self.ops[next].pinned = true;
            }
            let op = &self.ops[index];
            if let Some(target) = op.jump_target().or(op.call_target())
                && let Some(target) = self.arrive(target)?
            {
                if self.ops[index].flow != Flow::Call {
                    self.ops[target].is_target = true;
                } else if target != self.entry {
                    self.ops[target].pinned = true;
                }
            }
        }
        Ok(())
    }
}

fn sweep(image: &Image, parts: &[Range<u64>]) -> Result<Vec<Op>, Skip> {
    let mut factory = InstructionInfoFactory::new();
    let mut ops = Vec::new();
    for part in parts {
        let bytes = image.bytes(part.clone()).filter(|_| part.end < ADDRESS_LIMIT).ok_or(Skip::NoCode)?;
        ops.reserve(bytes.len() / 3);
        for instruction in decoder(bytes, part.start) {
            if instruction.is_invalid() {
                return Err(Skip::Undecodable);
            }
            ops.push(Op::new(instruction, &mut factory));
        }
    }
    Ok(ops)
}

/// The kernel restarts such a sequence only if it is interrupted at its own addresses, so none of it may move.
/// It begins by storing the address of an aligned, relocated descriptor in thread-local storage.
fn arms_restartable_sequence(image: &Image, first: &Op, second: &Op) -> bool {
    let is_descriptor = |address: u64| address.is_multiple_of(32) && image.tail(address).is_empty();
    first.mnemonic() == Mnemonic::Lea
        && second.stores
        && second.instruction.segment_prefix() == Register::FS
        && (second.instruction.memory_displacement64() == 8 || second.instruction.memory_base() == Register::None)
        && second.register(1) == first.register(0)
        && first.rip_operand().is_some_and(is_descriptor)
}

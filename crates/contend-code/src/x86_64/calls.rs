//! Whole-call probes: one handler at a function's entry and another at each exit, applied while no thread runs it.
//!
//! A function is probed completely or not at all.

use iced_x86::{Instruction, Mnemonic, OpKind};

use super::listing::{Listing, decoder};
use super::module::{Body, Module, Whole};
use super::op::{Flow, is_filler};
use super::padding::filler_in;
use super::rewrite::{Probe, Rewrite};
use crate::{Image, Skip, Space, Write};

/// Both are called with the stack pointer of the function's entry, less the red zone and the word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallHandlers {
    pub enter: u64,
    pub exit: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CallPlan {
    /// Trampolines come before the code that jumps to them. Writes to code include the image's own bytes between
    /// nearby patches, so the running code must equal the image.
    pub writes: Vec<Write>,
    pub skipped: Vec<(usize, Skip)>,
}

/// Writes to code are joined across this many unchanged bytes, which cost less to copy than a system call.
const MAX_SEAM: u64 = 1024;

impl Space {
    /// Plans probes of the `wanted` functions, each an index into `module` and a word for the handlers.
    /// `module` lists all the functions in address order.
    pub fn plan_calls(
        &mut self,
        image: &Image,
        module: &[Body],
        wanted: &[(usize, u32)],
        handlers: CallHandlers,
    ) -> CallPlan {
        if wanted.is_empty() {
            return CallPlan::default();
        }
        let earlier = self.clone();
        let module = Module::scan(image, module);
        let (mut trampolines, mut patches, mut skipped) = (Vec::new(), Vec::new(), Vec::new());
        for &(index, word) in wanted {
            let rewrite = module.whole(index).and_then(|Whole { listing, padding }| {
                let exits = exits(&listing)?;
                let probe = Probe { enter: handlers.enter, exit: handlers.exit, word, exits: &exits };
                Rewrite::plan(self, image, &listing, padding, probe)
            });
            match rewrite {
                Ok(rewrite) => {
                    trampolines.extend(rewrite.trampolines);
                    patches.extend(rewrite.patches);
                }
                Err(skip) => skipped.push((index, skip)),
            }
        }
        let mut writes = merge(trampolines, |_| None);
        writes.extend(merge(patches, |seam| {
            image.bytes(seam.clone()).filter(|_| seam.end - seam.start <= MAX_SEAM && earlier.may_rely_on(&seam))
        }));
        CallPlan { writes, skipped }
    }

    /// Plans a call of `handler` at the entry of a function that no thread is running.
    pub fn plan_hook(
        &mut self,
        image: &Image,
        body: &Body,
        next_function: u64,
        handler: u64,
        word: u32,
    ) -> Result<Vec<Write>, Skip> {
        let parts = std::slice::from_ref(&body.range);
        let listing = Listing::decode(image, parts, body.range.start, &body.landing_pads, |_| Vec::new())?;
        let behind =
            (!listing.runs_off(listing.ops.len() - 1)).then(|| filler_in(image, body.range.end..next_function));
        let probe = Probe { enter: handler, exit: handler, word, exits: &[] };
        let rewrite = Rewrite::plan(self, image, &listing, behind.into_iter().collect(), probe)?;
        Ok([rewrite.trampolines, rewrite.patches].concat())
    }
}

impl Image<'_> {
    /// What the code in `range` calls or jumps out to, in order. `read` gives a word of the running program's data.
    pub fn callees(&self, range: std::ops::Range<u64>, read: impl Fn(u64) -> Option<u64>) -> Vec<u64> {
        let instructions = decoder(self.bytes(range.clone()).unwrap_or_default(), range.start).into_iter();
        let target = |instruction: Instruction| match instruction.op0_kind() {
            OpKind::NearBranch64 => Some(instruction.near_branch64()),
            _ if instruction.is_ip_rel_memory_operand() => read(instruction.ip_rel_memory_address()),
            _ => None,
        };
        let leaves = |instruction: &Instruction| matches!(instruction.mnemonic(), Mnemonic::Call | Mnemonic::Jmp);
        instructions.filter(leaves).filter_map(target).filter(|target| !range.contains(target)).collect()
    }
}

/// The instructions that leave the function with its frame gone.
fn exits(listing: &Listing) -> Result<Vec<usize>, Skip> {
    if listing.has_unclear_jump {
        return Err(Skip::UnclearJump);
    }
    let mut exits = Vec::new();
    for (index, op) in listing.ops.iter().enumerate().filter(|(_, op)| op.reached) {
        let jumps_out = op.jump_target().is_some_and(|target| listing.index_around(target).is_none());
        let leaves = matches!(op.flow, Flow::Return | Flow::Indirect) || jumps_out;
        // Compilers end a function in a trap, or in nothing at all, where they know that control never arrives.
        let runs_off = listing.following(index).is_none()
            && listing.runs_off(index)
            && op.depth == Some(0)
            && !is_filler(&op.instruction);
        let is_balanced = op.depth.is_none_or(|depth| depth == 0);
        if runs_off || (op.flow == Flow::Return && !is_balanced) {
            return Err(Skip::UnusualExit);
        }
        exits.extend((leaves && is_balanced).then_some(index));
    }
    Ok(exits)
}

/// Joins writes that touch, or whose seam `filler` has the bytes for.
fn merge<'a>(mut writes: Vec<Write>, filler: impl Fn(std::ops::Range<u64>) -> Option<&'a [u8]>) -> Vec<Write> {
    writes.sort_unstable_by_key(|write| write.address);
    writes.dedup_by(|next, last| {
        let seam = last.range().end..next.address;
        let Some(bytes) = (if seam.start == seam.end { Some(&[][..]) } else { filler(seam) }) else { return false };
        last.bytes.extend(bytes.iter().chain(&next.bytes));
        true
    });
    writes
}

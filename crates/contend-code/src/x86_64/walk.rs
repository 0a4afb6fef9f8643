//! Follows control through a listing, to learn what is reached and how deep the stack is there.
//!
//! The depth tells a tail call (nothing pushed) from a computed `goto`, and bounds where such a `goto` can land.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use iced_x86::{Mnemonic, Register};

use super::jump_table;
use super::listing::Listing;
use super::op::{Flow, Op, RBP, RSP, is_filler};

/// How far rsp and rbp lie below the stack pointer at entry.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Depths {
    stack: Option<i32>,
    frame: Option<i32>,
}

impl Depths {
    fn after(self, op: &Op) -> Self {
        let instruction = &op.instruction;
        let depth_of = |register| match register {
            Register::RSP => self.stack,
            Register::RBP => self.frame,
            _ => None,
        };
        let result = |register: usize, old: Option<i32>| match op.mnemonic() {
            Mnemonic::Leave => self.frame.filter(|_| register == RSP)?.checked_sub(8),
            Mnemonic::Push | Mnemonic::Pushfq | Mnemonic::Pop | Mnemonic::Popfq
                if register == RSP && (op.mnemonic() == Mnemonic::Push || op.register(0) != Some(RSP)) =>
            {
                old?.checked_sub(instruction.stack_pointer_increment())
            }
            Mnemonic::Sub => old?.checked_add(op.immediate(1)? as i32),
            Mnemonic::Add => old?.checked_sub(op.immediate(1)? as i32),
            Mnemonic::Mov => depth_of(instruction.op1_register()),
            Mnemonic::Lea if instruction.memory_index() == Register::None => {
                depth_of(instruction.memory_base())?.checked_sub(instruction.memory_displacement64() as i32)
            }
            _ => None,
        };
        let update = |register: usize, old| if op.writes & 1 << register == 0 { old } else { result(register, old) };
        Self { stack: update(RSP, self.stack), frame: update(RBP, self.frame) }
    }
}

struct Walk<'a> {
    listing: &'a mut Listing,
    /// Indirect jumps that were reached and are not yet classified.
    jumps: Vec<(usize, Depths)>,
    first_table: Option<Depths>,
}

/// Sets `reached`, `depth` and `pinned`, and classifies indirect jumps. `roots` are the entries beside the main one.
pub fn trace(listing: &mut Listing, roots: &[usize]) {
    let entry = listing.entry;
    let mut walk = Walk { listing, jumps: Vec::new(), first_table: None };
    walk.spread(entry, Depths { stack: Some(0), frame: None });
    for &root in roots {
        walk.listing.ops[root].pinned = true;
        walk.spread(root, Depths::default());
    }
    let mut open = walk.classify_jumps();
    // Code that nothing reaches, beside a table, suggests that we read too little of the table.
    open.extend(walk.first_table.filter(|_| walk.has_orphans()));
    if let Some(&depths) = open.first() {
        for index in 0..walk.listing.ops.len() {
            if is_orphan(&walk.listing.ops[index]) {
                walk.listing.labels.push(index);
                walk.spread(index, depths);
            }
        }
        open.extend(walk.classify_jumps());
        let shallowest = open.iter().map(|depths| depths.stack).min().flatten();
        listing.is_open = true;
        for (index, op) in listing.ops.iter_mut().enumerate() {
            let in_prologue_or_epilogue = op.depth.zip(shallowest).is_some_and(|(depth, jump)| depth < jump);
            op.pinned |= index != entry && !in_prologue_or_epilogue;
        }
    }
    pin_successors_of_unknown_code(listing);
}

fn is_orphan(op: &Op) -> bool {
    !op.reached && !is_filler(&op.instruction) && op.flow != Flow::Stop
}

/// Unreached code may yet run, and is never edited, so what it leads to must stay where it is.
fn pin_successors_of_unknown_code(listing: &mut Listing) {
    let mut may_run = false;
    for index in 0..listing.ops.len() {
        let op = &mut listing.ops[index];
        may_run |= !is_filler(&op.instruction) || op.is_target || op.pinned && !op.reached;
        let unknown = may_run && !op.reached;
        may_run = unknown && op.falls_through();
        let target = op.jump_target().filter(|_| unknown).and_then(|target| listing.index_around(target));
        for next in target.into_iter().chain(listing.following(index).filter(|_| may_run)) {
            listing.ops[next].pinned = true;
        }
    }
}

impl Walk<'_> {
    fn has_orphans(&self) -> bool {
        self.listing.ops.iter().any(is_orphan)
    }

    fn spread(&mut self, root: usize, depths: Depths) {
        // What follows a call that never returns has another depth, so jumps get to say first.
        let mut pending = BinaryHeap::from([Reverse((false, root, depths))]);
        while let Some(Reverse((_, mut index, mut depths))) = pending.pop() {
            while !self.listing.ops[index].reached {
                let op = &mut self.listing.ops[index];
                (op.reached, op.depth) = (true, depths.stack);
                let (flow, falls_through, callee) = (op.flow, op.falls_through(), op.call_target());
                match flow {
                    Flow::Indirect => self.jumps.push((index, depths)),
                    Flow::Table(_) => self.first_table = self.first_table.or(Some(depths)),
                    _ => depths = depths.after(op),
                }
                let listing = &*self.listing;
                let targets = listing.targets(index).iter().filter_map(|&target| listing.index_around(target));
                pending.extend(targets.map(|target| Reverse((false, target, depths))));
                if let Some(callee) = callee.and_then(|callee| listing.index_around(callee)) {
                    let stack = depths.stack.and_then(|depth| depth.checked_add(8));
                    pending.push(Reverse((true, callee, Depths { stack, ..depths })));
                }
                let Some(next) = listing.following(index).filter(|_| falls_through) else { break };
                if flow == Flow::Call && self.starts_other_path(next) {
                    pending.push(Reverse((true, next, depths)));
                    break;
                }
                index = next;
            }
        }
    }

    fn starts_other_path(&self, index: usize) -> bool {
        let mut onward = self.listing.ops[index..].iter().take(8);
        onward.find(|op| op.is_target || !is_filler(&op.instruction)).is_some_and(|op| op.is_target)
    }

    /// Decides which pending jumps stay in the function, and gives the depths at all that might.
    fn classify_jumps(&mut self) -> Vec<Depths> {
        let mut open = Vec::new();
        let has_labels = !self.jumps.is_empty() && (self.has_orphans() || jump_table::names_own_code(self.listing));
        for (index, depths) in std::mem::take(&mut self.jumps) {
            let listing = &mut *self.listing;
            let ops = &listing.ops;
            let after_epilogue = listing.follows_epilogue(index);
            let stays = match depths.stack {
                Some(0) if after_epilogue || ops[index].rip_operand().is_some() => false,
                Some(0) if has_labels => {
                    listing.has_unclear_jump = true;
                    true
                }
                Some(0) => {
                    if jump_table::looks_like_dispatch(listing, index) {
                        open.push(depths);
                    }
                    false
                }
                Some(_) => true,
                None => !after_epilogue,
            };
            if stays {
                listing.ops[index].flow = Flow::Computed;
                open.push(depths);
            }
        }
        open
    }
}

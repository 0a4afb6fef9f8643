//! The ways to divert one instruction by changing a single byte of live code.
//!
//! Whether a thread sees the old byte or the new one, it runs a whole, valid instruction; and no other instruction
//! changes, so a thread that was interrupted anywhere can carry on.

use std::ops::Range;

use super::function::Function;
use super::op::Op;
use super::relocate::{JUMP, JUMP_SIZE, SHORT_JUMP, destination, displacement};
use crate::{Image, Space, Write};

/// What the trampoline has to do in place of the instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duty {
    /// The instruction did not run.
    Replace,
    /// The instruction jumped or called, and the trampoline goes on to its target.
    Forward,
    /// The instruction called through a slot, and now calls through ours. The trampoline goes on through the old one.
    ForwardThroughSlot,
}

/// A one-byte change, and the long jump that it leads to.
#[derive(Clone, Debug)]
pub struct Switch {
    pub duty: Duty,
    pub address: u64,
    /// The new byte, unless it is the chosen byte of the long jump's displacement.
    on: Option<u8>,
    /// The end of the long jump, and its displacement as it is now.
    base: u64,
    displacement: [u8; 4],
    /// The bytes of the displacement that we may choose.
    choice: Range<usize>,
    /// Dead bytes that are written beforehand.
    pub pad: Range<u64>,
    /// The long jump is reached by a short one.
    pub hops: bool,
    /// The bytes from the instruction on that must stay as they are.
    pub relies_on: Range<u64>,
}

/// How many of an instruction's first bytes are prefixes that a jump ignores.
fn harmless_prefixes(bytes: &[u8]) -> usize {
    let legacy = bytes.iter().take_while(|byte| matches!(byte, 0x2e | 0x3e | 0x64 | 0x65 | 0xf2 | 0xf3)).count();
    match bytes[legacy..] {
        [0x40..=0x4f, _, ..] => legacy + 1,
        _ => legacy,
    }
    .min(bytes.len().saturating_sub(1))
    .min(4)
}

impl Switch {
    /// Every switch for `op` that clashes with no other probe.
    pub fn all(image: &Image, function: &Function, space: &Space, op: &Op) -> Vec<Self> {
        let finder = Finder { image, function, space, op };
        let mut switches = Vec::new();
        if op.is_movable() {
            let prefixes = image.bytes(op.range()).map_or(0, harmless_prefixes) as u64;
            for address in op.address()..=op.address() + prefixes {
                switches.extend(finder.pun(address));
                switches.extend(finder.short_pun(address));
            }
        }
        if op.reached && (op.is_long_jump() || op.call_target().is_some()) {
            switches.extend((0..4).rev().filter_map(|byte| finder.bend(Duty::Forward, byte)));
        } else if op.reached
            && op.instruction.is_call_near_indirect()
            && op.rip_operand().is_some()
            && !op.is_thread_local()
        {
            switches.extend((0..4).rev().filter_map(|byte| finder.bend(Duty::ForwardThroughSlot, byte)));
        } else if op.reached && op.is_short_jump() {
            switches.extend((i8::MIN..=i8::MAX).filter_map(|distance| finder.bend_short(distance)));
        }
        switches.retain(|switch| {
            space.may_change(&(switch.address..switch.address + 1)) && space.may_rely_on(&switch.relies_on)
        });
        switches
    }

    pub fn long_jump(&self) -> Range<u64> {
        self.base - JUMP_SIZE..self.base
    }

    /// The long jump can be aimed anywhere.
    pub fn is_unconstrained(&self) -> bool {
        self.choice == (0..4)
    }

    /// Where the long jump can be made to land, by the choice of its highest free byte. Near places come first.
    pub fn landings(&self) -> impl Iterator<Item = u64> {
        let count = if self.choice.is_empty() { 1 } else { 256 };
        (0..count).map(|step: i32| {
            let mut bytes = self.displacement;
            if let Some(byte) = self.choice.clone().last() {
                bytes[byte] = if step % 2 == 0 { step / 2 } else { !(step / 2) } as u8;
            }
            destination(self.base, bytes)
        })
    }

    /// The switch byte's new value, and the write to the pad, that send control to `landing`.
    pub fn aim(&self, landing: u64) -> Option<(u8, Option<Write>)> {
        let displacement = displacement(self.base, landing)?;
        let jump = [&[JUMP][..], &displacement].concat();
        let pad = (!self.pad.is_empty()).then(|| {
            let skipped = (self.pad.start - self.long_jump().start) as usize;
            Write { address: self.pad.start, bytes: jump[skipped..][..self.pad.clone().count()].to_vec() }
        });
        Some((self.on.unwrap_or_else(|| displacement[self.choice.start]), pad))
    }
}

struct Finder<'a> {
    image: &'a Image<'a>,
    function: &'a Function,
    space: &'a Space,
    op: &'a Op,
}

impl Finder<'_> {
    /// The byte at `address` becomes a long jump, whose displacement is the four bytes that follow.
    fn pun(&self, address: u64) -> Option<Switch> {
        let base = address + JUMP_SIZE;
        let pad = self.dead_bytes(self.op.end()..base);
        let choice =
            if pad.is_empty() { 0..0 } else { (pad.start - address - 1) as usize..(pad.end - address - 1) as usize };
        Some(Switch {
            duty: Duty::Replace,
            address,
            on: Some(JUMP),
            base,
            displacement: self.image.array(address + 1)?,
            choice,
            pad,
            hops: false,
            relies_on: self.op.address()..base.max(self.op.end()),
        })
    }

    /// The byte at `address` becomes a short jump, whose displacement is the byte that follows.
    fn short_pun(&self, address: u64) -> Option<Switch> {
        let [distance] = self.image.array(address + 1)?;
        let relies_on = self.op.address()..self.op.end().max(address + 2);
        self.hop(
            Duty::Replace,
            address,
            SHORT_JUMP,
            (address + 2).wrapping_add_signed((distance as i8).into()),
            relies_on,
        )
    }

    /// One byte of a long displacement changes.
    fn bend(&self, duty: Duty, byte: usize) -> Option<Switch> {
        let field = self.op.end() - 4;
        Some(Switch {
            duty,
            address: field + byte as u64,
            on: None,
            base: self.op.end(),
            displacement: self.image.array(field)?,
            choice: byte..byte + 1,
            pad: 0..0,
            hops: false,
            relies_on: self.op.range(),
        })
    }

    /// The displacement of a short jump changes.
    fn bend_short(&self, distance: i8) -> Option<Switch> {
        let via = self.op.end().wrapping_add_signed(distance.into());
        self.hop(Duty::Forward, self.op.end() - 1, distance as u8, via, self.op.range())
    }

    /// A short jump to a long one at `via`: either one that we write in padding, or five bytes that happen to be one.
    fn hop(&self, duty: Duty, address: u64, on: u8, via: u64, relies_on: Range<u64>) -> Option<Switch> {
        let [opcode, displacement @ ..] = self.image.array::<5>(via)?;
        let long_jump = via..via + JUMP_SIZE;
        let pad = self.dead_bytes(long_jump.clone());
        let is_apart = long_jump.end <= relies_on.start || relies_on.end <= long_jump.start;
        // Bytes beyond the function are not known to be code.
        let is_ours = !pad.is_empty() || (opcode == JUMP && self.function.range().contains(&via));
        (is_ours && is_apart && self.space.may_rely_on(&long_jump)).then(|| Switch {
            duty,
            address,
            on: Some(on),
            base: long_jump.end,
            displacement,
            choice: 0..pad.clone().count().saturating_sub(1),
            pad,
            hops: true,
            relies_on,
        })
    }

    /// The unclaimed padding at the start of `range`.
    fn dead_bytes(&self, range: Range<u64>) -> Range<u64> {
        let is_dead = |&byte: &u64| self.function.padding.contains(byte) && self.space.may_change(&(byte..byte + 1));
        range.start..range.start + range.clone().take_while(is_dead).count() as u64
    }
}

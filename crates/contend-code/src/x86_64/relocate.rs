//! Builds code whose address is not yet chosen, out of new instructions and copies of the program's.
//!
//! Every displacement is 32 bits wide, so a stub's size does not depend on where it goes.

use std::ops::Range;

use iced_x86::Instruction;

use super::listing::decoder;

pub const JUMP: u8 = 0xe9;
pub const SHORT_JUMP: u8 = 0xeb;
pub const CALL: u8 = 0xe8;
pub const TRAP: u8 = 0xcc;
/// A prefix that a direct call ignores. Linkers pad with it when they make a call through the GOT direct.
pub const CALL_PADDING: u8 = 0x67;
pub const JUMP_SIZE: u64 = 5;
const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];

#[derive(Clone, Copy, Debug)]
pub struct Label(usize);

#[derive(Clone, Copy, Debug)]
pub enum Place {
    Address(u64),
    Label(Label),
}

/// The condition of a `jcc`, as the low four bits of its opcode.
#[derive(Clone, Copy, Debug)]
pub struct Condition(u8);

impl Condition {
    pub const NOT_EQUAL: Self = Self(0x5);
    pub const LESS_OR_EQUAL: Self = Self(0xe);

    pub fn of(instruction: &Instruction) -> Self {
        // iced numbers the conditions in the hardware's order, after a zero that means none.
        Self((instruction.condition_code() as u8).wrapping_sub(1) & 0xf)
    }

    pub fn negated(self) -> Self {
        Self(self.0 ^ 1)
    }
}

#[derive(Clone, Copy, Debug)]
struct Fixup {
    field: usize,
    /// The end of the instruction, from which the displacement counts.
    base: usize,
    target: Place,
}

#[derive(Clone, Debug, Default)]
pub struct Stub {
    bytes: Vec<u8>,
    fixups: Vec<Fixup>,
    labels: Vec<usize>,
    slots: Vec<usize>,
    /// Calls to anywhere, as (start of the instruction, callee). Each callee has a slot behind the code.
    far_calls: Vec<(usize, u64)>,
    /// From which offset on the code stands for which of the program's instructions.
    origins: Vec<(usize, u64)>,
}

/// The displacement from `base`, the end of an instruction, to `target`.
pub fn displacement(base: u64, target: u64) -> Option<[u8; 4]> {
    i32::try_from(target.wrapping_sub(base) as i64).ok().map(i32::to_le_bytes)
}

pub fn destination(base: u64, displacement: [u8; 4]) -> u64 {
    base.wrapping_add_signed(i32::from_le_bytes(displacement).into())
}

/// The bytes of a jump at `from` to `target`.
pub fn jump_bytes(from: u64, target: u64) -> Option<Vec<u8>> {
    Some([&[JUMP][..], &displacement(from + JUMP_SIZE, target)?].concat())
}

impl Stub {
    pub fn label(&mut self) -> Label {
        self.labels.push(0);
        Label(self.labels.len() - 1)
    }

    pub fn bind(&mut self, label: Label) {
        self.labels[label.0] = self.bytes.len();
    }

    pub fn offset_of(&self, label: Label) -> u64 {
        self.labels[label.0] as u64
    }

    /// Declares that what follows stands for the program's instruction at `address`.
    pub fn stand_for(&mut self, address: u64) {
        self.origins.push((self.bytes.len(), address));
    }

    pub fn raw(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    pub fn jump(&mut self, target: Place) {
        self.relative(&[JUMP], target);
    }

    pub fn branch(&mut self, condition: Condition, target: Place) {
        self.relative(&[0x0f, 0x80 | condition.0], target);
    }

    /// `jmp [rip+slot]`
    pub fn jump_through(&mut self, slot: u64) {
        self.relative(&[0xff, 0x25], Place::Address(slot));
    }

    /// Eight bytes that hold the address of the code behind them, which is a valid target for an indirect call.
    pub fn slot_for_next(&mut self) {
        self.slots.push(self.bytes.len());
        self.raw(&[0; 8]);
        self.raw(&ENDBR64);
    }

    /// A call that is direct if `callee` turns out to be in reach.
    pub fn call(&mut self, callee: u64) {
        self.far_calls.push((self.bytes.len(), callee));
        self.raw(&[0xff, 0x15, 0, 0, 0, 0]);
    }

    /// Copies an instruction that is neither a call nor a loop instruction. `retarget` places a direct jump's target.
    pub fn copy(&mut self, instruction: &Instruction, bytes: &[u8], retarget: impl FnOnce(u64) -> Place) {
        if instruction.is_jmp_short_or_near() {
            return self.jump(retarget(instruction.near_branch64()));
        } else if instruction.is_jcc_short_or_near() {
            return self.branch(Condition::of(instruction), retarget(instruction.near_branch64()));
        }
        let start = self.bytes.len();
        self.raw(bytes);
        if instruction.is_ip_rel_memory_operand() {
            let mut decoder = decoder(bytes, instruction.ip());
            let decoded = decoder.decode();
            let field = start + decoder.get_constant_offsets(&decoded).displacement_offset();
            let target = Place::Address(instruction.ip_rel_memory_address());
            self.fixups.push(Fixup { field, base: self.bytes.len(), target });
        }
    }

    pub fn size(&self) -> u64 {
        (self.bytes.len() + 8 * self.callees().len()) as u64
    }

    /// The addresses at which the stub can start and still reach `also` and all that it refers to.
    pub fn starts(&self, also: impl IntoIterator<Item = u64>) -> Range<u64> {
        let reach = (i32::MAX as u64).saturating_sub(self.size() + 64);
        let fixed = self.fixups.iter().filter_map(|fixup| match fixup.target {
            Place::Address(address) => Some(address),
            Place::Label(_) => None,
        });
        fixed.chain(also).fold(0..u64::MAX, |starts, address| {
            starts.start.max(address.saturating_sub(reach))..starts.end.min(address.saturating_add(reach))
        })
    }

    /// The stub's bytes for `start`, unless something is out of reach from there.
    pub fn link(&self, start: u64) -> Option<Vec<u8>> {
        let at = |offset: usize| start + offset as u64;
        let mut bytes = self.bytes.clone();
        for fixup in &self.fixups {
            let target = match fixup.target {
                Place::Address(address) => address,
                Place::Label(label) => at(self.labels[label.0]),
            };
            bytes[fixup.field..][..4].copy_from_slice(&displacement(at(fixup.base), target)?);
        }
        for &slot in &self.slots {
            bytes[slot..][..8].copy_from_slice(&at(slot + 8).to_le_bytes());
        }
        let callees = self.callees();
        for &(call, callee) in &self.far_calls {
            let slot = at(self.bytes.len() + 8 * callees.binary_search(&callee).ok()?);
            let direct = displacement(at(call + 6), callee);
            if direct.is_some() {
                bytes[call..][..2].copy_from_slice(&[CALL_PADDING, CALL]);
            }
            bytes[call + 2..][..4].copy_from_slice(&direct.or(displacement(at(call + 6), slot))?);
        }
        bytes.extend(callees.iter().flat_map(|callee| callee.to_le_bytes()));
        Some(bytes)
    }

    /// What each stretch of `placed`, where the stub was put, stands for.
    pub fn origins(&self, placed: Range<u64>) -> impl Iterator<Item = (Range<u64>, u64)> {
        let ends =
            self.origins.iter().skip(1).map(move |&(offset, _)| placed.start + offset as u64).chain([placed.end]);
        self.origins.iter().zip(ends).map(move |(&(offset, origin), end)| (placed.start + offset as u64..end, origin))
    }

    fn callees(&self) -> Vec<u64> {
        let mut callees: Vec<_> = self.far_calls.iter().map(|&(_, callee)| callee).collect();
        callees.sort_unstable();
        callees.dedup();
        callees
    }

    /// An instruction that ends in a displacement to `target`.
    pub fn relative(&mut self, opcode: &[u8], target: Place) {
        self.raw(opcode);
        let field = self.bytes.len();
        self.raw(&[0; 4]);
        self.fixups.push(Fixup { field, base: field + 4, target });
    }
}

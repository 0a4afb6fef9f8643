//! The few instructions that translated code adds to the program's. None of them changes the flags.

use contend_code::relocation::{Label, Place, Stub};

use crate::x86_64::thread::{Reason, slot};

pub type Reg = u8;
pub const RAX: Reg = 0;
pub const RCX: Reg = 1;
pub const RDX: Reg = 2;
pub const RBX: Reg = 3;
pub const RSP: Reg = 4;
pub const RSI: Reg = 6;
pub const RDI: Reg = 7;
/// r10, which translated code uses as it likes. The program's value is always in the thread's context.
pub const SCRATCH: Reg = 10;
/// r11, which points at the next record. The program's value is always in the thread's context.
pub const CURSOR: Reg = 11;

pub const GS_PREFIX: u8 = 0x65;
pub const NARROW_PREFIX: u8 = 0x67;
pub const JRCXZ: u8 = 0xe3;

#[derive(Clone, Copy, Debug, Default)]
pub struct Memory {
    pub base: Option<Reg>,
    /// With its scale.
    pub index: Option<(Reg, u32)>,
    pub displacement: i32,
    pub prefix: Option<u8>,
}

impl Memory {
    pub fn at(base: Reg, displacement: i32) -> Memory {
        Memory { base: Some(base), displacement, ..Memory::default() }
    }

    pub fn sum(base: Reg, index: Reg, scale: u32) -> Memory {
        Memory { index: Some((index, scale)), ..Memory::at(base, 0) }
    }

    /// A field of the running thread's context.
    pub fn context(offset: usize) -> Memory {
        Memory { displacement: offset as i32, prefix: Some(GS_PREFIX), ..Memory::default() }
    }

    /// Where the program's value of `register` is kept.
    pub fn home(register: Reg) -> Memory {
        Memory::context(slot::REGISTERS + 8 * usize::from(register))
    }

    /// A word of the record that is being written.
    pub fn word(word: usize) -> Memory {
        Memory::at(CURSOR, 8 * word as i32)
    }
}

#[derive(Default)]
pub struct Assembler {
    pub stub: Stub,
}

impl Assembler {
    pub fn raw(&mut self, bytes: &[u8]) {
        self.stub.raw(bytes);
    }

    pub fn offset(&self) -> u64 {
        self.stub.size()
    }

    pub fn with_memory(&mut self, wide: bool, opcode: &[u8], register: Reg, memory: Memory) {
        const NO_INDEX: Reg = 4;
        const NO_BASE: Reg = 5;
        let (index, scale) = memory.index.unwrap_or((NO_INDEX, 1));
        let base = memory.base.unwrap_or(NO_BASE);
        self.raw(memory.prefix.as_slice());
        self.raw(&[0x40 | u8::from(wide) << 3 | register >> 3 << 2 | index >> 3 << 1 | base >> 3]);
        self.raw(opcode);
        let (mode, length) = match (memory.base, i8::try_from(memory.displacement)) {
            (None, _) => (0, 4),
            (_, Ok(0)) if base & 7 != NO_BASE => (0, 0),
            (_, Ok(_)) => (1, 1),
            _ => (2, 4),
        };
        let head = mode << 6 | (register & 7) << 3;
        if memory.index.is_some() || memory.base.is_none() || base & 7 == RSP {
            self.raw(&[head | 4, (scale.ilog2() as u8) << 6 | (index & 7) << 3 | base & 7]);
        } else {
            self.raw(&[head | base & 7]);
        }
        self.raw(&memory.displacement.to_le_bytes()[..length]);
    }

    pub fn with_register(&mut self, wide: bool, opcode: &[u8], register: Reg, other: Reg) {
        self.raw(&[0x40 | u8::from(wide) << 3 | register >> 3 << 2 | other >> 3]);
        self.raw(opcode);
        self.raw(&[0xc0 | (register & 7) << 3 | other & 7]);
    }

    pub fn load(&mut self, register: Reg, memory: Memory) {
        self.with_memory(true, &[0x8b], register, memory);
    }

    pub fn store(&mut self, memory: Memory, register: Reg) {
        self.with_memory(true, &[0x89], register, memory);
    }

    pub fn store_constant(&mut self, memory: Memory, value: i32) {
        self.with_memory(true, &[0xc7], 0, memory);
        self.raw(&value.to_le_bytes());
    }

    pub fn lea(&mut self, register: Reg, memory: Memory) {
        self.with_memory(true, &[0x8d], register, memory);
    }

    pub fn lea_near(&mut self, register: Reg, place: Place) {
        self.stub.relative(&[0x48 | register >> 3 << 2, 0x8d, (register & 7) << 3 | 5], place);
    }

    pub fn copy(&mut self, to: Reg, from: Reg) {
        self.with_register(true, &[0x8b], to, from);
    }

    pub fn constant(&mut self, register: Reg, value: u64) {
        let wide = value > u32::MAX.into();
        self.raw(&[0x40 | u8::from(wide) << 3 | register >> 3, 0xb8 | register & 7]);
        self.raw(&value.to_le_bytes()[..if wide { 8 } else { 4 }]);
    }

    pub fn push_scratch(&mut self) {
        self.raw(&[0x41, 0x50 | SCRATCH & 7]);
    }

    pub fn pop_scratch(&mut self) {
        self.raw(&[0x41, 0x58 | SCRATCH & 7]);
    }

    pub fn jump(&mut self, label: Label) {
        self.stub.jump(Place::Label(label));
    }

    pub fn jump_through(&mut self, memory: Memory) {
        self.with_memory(false, &[0xff], 4, memory);
    }

    /// Goes to `target`, which must lie at most 126 bytes back, if `rcx` is zero.
    pub fn back_if_rcx_is_zero(&mut self, target: u64) {
        self.raw(&[JRCXZ, target.wrapping_sub(self.offset() + 2) as u8]);
    }

    /// Goes to `label` if the short branch `opcode` is taken.
    pub fn short_branch(&mut self, opcode: &[u8], label: Label) {
        self.raw(opcode);
        self.raw(&[2, 0xeb, 5]);
        self.jump(label);
    }

    /// A jump that one aligned store can redirect. Returns the offset of its displacement.
    pub fn patchable_jump(&mut self, target: Place) -> u64 {
        const NOPS: [&[u8]; 4] = [&[0x0f, 0x1f, 0], &[0x66, 0x90], &[0x90], &[]];
        self.raw(NOPS[self.offset() as usize % 4]);
        self.stub.jump(target);
        self.offset() - 4
    }

    /// Leaves translated code, with the scratch register as the reason's argument.
    pub fn leave(&mut self, reason: Reason) {
        self.constant(CURSOR, reason as u64);
        self.jump_through(Memory::context(slot::LEAVE));
    }

    pub fn leave_with(&mut self, reason: Reason, argument: u64) {
        self.constant(SCRATCH, argument);
        self.leave(reason);
    }
}

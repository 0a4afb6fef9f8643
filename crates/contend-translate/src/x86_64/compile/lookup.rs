//! Finds the translation of an address that is known only at run time, without leaving translated code.
//!
//! A hash of the address picks a chain of *doors*. Each compares the address with its own, and goes on to its path or
//! to the next door. The last leads to the runtime. Meanwhile the address and the program's `rcx` are in the context.

#![allow(unsafe_code)]

use contend_code::relocation::Place;

use super::assembler::{Assembler, JRCXZ, Memory, RCX, SCRATCH};
use super::{Link, Piece};
use crate::x86_64::thread::{Reason, slot};

pub const CHAINS: usize = 1 << 16;

/// A hash that translated code can take in one instruction, without the flags.
pub fn crc32(seed: u32, value: u64) -> u32 {
    // SAFETY: the translator starts only where there is SSE 4.2.
    unsafe { std::arch::x86_64::_mm_crc32_u64(seed.into(), value) as u32 }
}

pub fn chain_of(address: u64) -> usize {
    crc32(0, address) as usize % CHAINS
}

/// Jumps to the address in the scratch register.
pub fn jump(code: &mut Assembler, table: u64) {
    code.store(Memory::context(slot::PC), SCRATCH);
    code.store(Memory::context(slot::SPILL), RCX);
    code.constant(RCX, 0);
    // crc32 rcx, r10; movzx ecx, cx
    code.raw(&[0xf2, 0x49, 0x0f, 0x38, 0xf1, 0xca, 0x0f, 0xb7, 0xc9]);
    code.lea_near(SCRATCH, Place::Address(table));
    code.jump_through(Memory::sum(SCRATCH, RCX, 8));
}

/// Goes to the context's program counter.
pub fn resume(table: u64) -> Piece {
    let mut code = Assembler::default();
    code.load(SCRATCH, Memory::context(slot::PC));
    jump(&mut code, table);
    Piece { code, ..Piece::default() }
}

pub fn end_of_chain() -> Piece {
    let mut code = Assembler::default();
    code.load(RCX, Memory::context(slot::SPILL));
    code.leave(Reason::NoDoor);
    Piece { code, ..Piece::default() }
}

pub fn door(address: u64, next_door: u64, link_number: usize) -> Piece {
    let mut code = Assembler::default();
    code.load(SCRATCH, Memory::context(slot::PC));
    code.constant(RCX, address.wrapping_neg());
    code.lea(RCX, Memory::sum(RCX, SCRATCH, 1));
    code.raw(&[JRCXZ, 5]);
    code.stub.jump(Place::Address(next_door));
    code.load(RCX, Memory::context(slot::SPILL));
    Piece { links: vec![Link::emit(&mut code, address, link_number)], code, ..Piece::default() }
}

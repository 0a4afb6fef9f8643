//! A memory operand of the program's, and how an instruction is made to reach it through one register instead.

use contend_code::relocation::number;
use iced_x86::{CodeSize, Instruction, MemorySize, Register, UsedMemory};

use super::assembler::{GS_PREFIX, NARROW_PREFIX, Reg};
use crate::x86_64::thread::slot;

#[derive(Clone, Copy, Debug, Default)]
pub struct Operand {
    pub base: Option<Reg>,
    pub index: Option<(Reg, u32)>,
    /// The whole address if it is relative to the instruction.
    pub displacement: u64,
    /// The field of the context that holds the segment's base.
    pub segment: Option<usize>,
    /// The sum wraps at 32 bits.
    pub is_narrow: bool,
}

impl Operand {
    fn new(segment: Register, base: Register, index: Register, scale: u32, displacement: u64) -> Operand {
        let general = |register| number(register).map(|number| number as Reg);
        Operand {
            base: general(base),
            index: general(index).map(|index| (index, scale)),
            displacement,
            segment: match segment {
                Register::FS => Some(slot::FS_BASE),
                Register::GS => Some(slot::GS_BASE),
                _ => None,
            },
            is_narrow: base.is_gpr32() || index.is_gpr32(),
        }
    }

    /// The operand that the instruction names. A vector of indices is left out.
    pub fn explicit(instruction: &Instruction) -> Operand {
        let (base, index, scale) =
            (instruction.memory_base(), instruction.memory_index(), instruction.memory_index_scale());
        Operand::new(instruction.memory_segment(), base, index, scale, instruction.memory_displacement64())
    }

    pub fn used(memory: &UsedMemory) -> Operand {
        // `xlat` has a byte for its index, and a tile the stride of its rows. Their accesses are put at the start.
        let index = if memory.index().is_gpr8() || memory.memory_size() == MemorySize::Tile {
            Register::None
        } else {
            memory.index()
        };
        let operand = Operand::new(memory.segment(), memory.base(), index, memory.scale(), memory.displacement());
        Operand { is_narrow: memory.address_size() == CodeSize::Code32, ..operand }
    }

    pub fn registers(&self) -> u16 {
        self.base.into_iter().chain(self.index.map(|(index, _)| index)).fold(0, |mask, register| mask | 1 << register)
    }
}

/// The instruction `bytes` with `[register]` for its memory operand. `register` must be encodable without REX.
pub fn through_register(bytes: &[u8], register: Reg) -> Vec<u8> {
    const FS_PREFIX: u8 = 0x64;
    let is_prefix =
        |byte: &&u8| matches!(**byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x40..=0x4f | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3);
    let (prefixes, rest) = bytes.split_at(bytes.iter().take_while(is_prefix).count());
    let mut result = Vec::with_capacity(bytes.len());
    for (position, &prefix) in prefixes.iter().enumerate() {
        match prefix {
            // REX counts only if it is last. Its two low bits extend the index and the base.
            0x40..=0x4f if position + 1 == prefixes.len() => result.push(prefix & !3),
            0x40..=0x4f | FS_PREFIX | GS_PREFIX | NARROW_PREFIX => {}
            _ => result.push(prefix),
        }
    }
    let (opcode_length, has_inverted_bits) = match *rest {
        [0x62, ..] => (5, true),
        [0xc4, ..] => (4, true),
        [0x8f, map, ..] if map & 0x1f >= 8 => (4, true),
        [0xc5, ..] | [0x0f, 0x38 | 0x3a, ..] => (3, false),
        [0x0f, ..] => (2, false),
        _ => (1, false),
    };
    let (opcode, operand) = rest.split_at(opcode_length);
    let opcode_at = result.len();
    result.extend(opcode);
    if has_inverted_bits {
        result[opcode_at + 1] |= 0x60;
    }
    let (mode, has_sib) = (operand[0] >> 6, operand[0] & 7 == 4);
    let displacement = match mode {
        0 if operand[usize::from(has_sib)] & 7 != 5 => 0,
        1 => 1,
        _ => 4,
    };
    result.push(operand[0] & 0x38 | register);
    result.extend(&operand[1 + usize::from(has_sib) + displacement..]);
    result
}

#[cfg(test)]
mod tests {
    use contend_code::relocation::decoder;
    use iced_x86::OpKind;

    use super::*;

    #[test]
    fn any_instruction_keeps_all_but_its_address() {
        let (mut random, mut checked) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..400_000 {
            let starts: [&[u8]; 9] = [
                &[],
                &[0x0f],
                &[0x66, 0x0f, 0x38],
                &[0x66, 0x4d, 0x0f, 0x3a],
                &[0xc4],
                &[0xc5],
                &[0x62],
                &[0x8f],
                &[0x65, 0x4b],
            ];
            let mut bytes = starts[random.usize(..starts.len())].to_vec();
            bytes.resize_with(15, || random.u8(..));
            let old = decoder(&bytes, 0).decode();
            let has_base = old.op_kinds().any(|kind| kind == OpKind::Memory) && old.memory_base() != Register::None;
            let needs_sib = old.op_kinds().count() > 0
                && (old.is_vsib() || old.op_register(0).is_tmm() || old.op_register(1).is_tmm());
            if old.is_invalid() || !has_base || needs_sib || old.memory_index() == Register::AL {
                continue;
            }
            let rewritten = through_register(&bytes[..old.len()], 6);
            let (new, mut expected) = (decoder(&rewritten, 0).decode(), old);
            expected.set_memory_base(Register::RSI);
            expected.set_memory_index(Register::None);
            expected.set_memory_index_scale(1);
            expected.set_memory_displacement64(0);
            expected.set_memory_displ_size(0);
            expected.set_segment_prefix(new.segment_prefix());
            assert!(new == expected && new.len() == rewritten.len(), "{:02x?}", &bytes[..old.len()]);
            checked += 1;
        }
        assert!(checked > 10_000);
    }
}

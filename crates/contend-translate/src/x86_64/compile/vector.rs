//! Instructions that touch only some lanes of a vector in memory: masked moves, gathers and scatters.
//!
//! Arithmetic under a mask counts as reading its whole operand.

use contend_abi::accesses::{Indices, lanes_header};
use iced_x86::{EncodingKind, Instruction, Mnemonic, OpKind, Register};

use super::Compiler;
use super::assembler::{CURSOR, Memory, RDI, SCRATCH};
use super::operand::Operand;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mask {
    Opmask(u8),
    /// As many lanes from the first on as the opmask has bits.
    Packed(u8),
    /// The top bit of each element of a vector register.
    Signs(Register),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Vector {
    mask: Mask,
    lanes: usize,
    pub element_bytes: usize,
    indices: Indices,
}

impl Vector {
    pub fn of(instruction: &Instruction) -> Option<Vector> {
        use Mnemonic::*;
        let size = instruction.memory_size();
        let opmask = (instruction.op_mask() != Register::None).then(|| instruction.op_mask().number() as u8);
        if let Some(is_wide) = instruction.vsib() {
            let data = instruction.op_register(u32::from(instruction.op0_kind() == OpKind::Memory));
            let (indices, index_bytes) = if is_wide { (Indices::Qwords, 8) } else { (Indices::Dwords, 4) };
            let lanes = (instruction.memory_index().size() / index_bytes).min(data.size() / size.size().max(1));
            let mask = opmask.map_or_else(|| Mask::Signs(instruction.op2_register()), Mask::Opmask);
            return (lanes > 0).then_some(Vector { mask, lanes, element_bytes: size.size(), indices });
        }
        let has_memory = || instruction.op_kinds().any(|kind| kind == OpKind::Memory);
        let mask = match instruction.mnemonic() {
            Vmaskmovps | Vmaskmovpd | Vpmaskmovd | Vpmaskmovq | Maskmovdqu | Vmaskmovdqu => {
                Mask::Signs(instruction.op1_register())
            }
            _ if opmask.is_none() || !has_memory() => return None,
            Vcompressps | Vcompresspd | Vpcompressb | Vpcompressw | Vpcompressd | Vpcompressq => Mask::Packed(opmask?),
            Vexpandps | Vexpandpd | Vpexpandb | Vpexpandw | Vpexpandd | Vpexpandq => Mask::Packed(opmask?),
            Vmovdqu8 | Vmovdqu16 | Vmovdqu32 | Vmovdqu64 | Vmovdqa32 | Vmovdqa64 => Mask::Opmask(opmask?),
            Vmovups | Vmovupd | Vmovaps | Vmovapd | Vmovss | Vmovsd => Mask::Opmask(opmask?),
            _ if instruction.op0_kind() == OpKind::Memory => Mask::Opmask(opmask?),
            _ => return None,
        };
        let element_bytes = if instruction.op0_kind() == OpKind::MemorySegRDI { 1 } else { size.element_size() };
        let lanes = size.size().checked_div(element_bytes)?;
        Some(Vector { mask, lanes, element_bytes, indices: Indices::LaneNumbers })
    }

    pub fn record_words(&self) -> usize {
        self.indices.record_words()
    }
}

impl Compiler<'_> {
    /// Writes all of the record, before a gather clears its mask.
    pub(super) fn record_lanes(&mut self, instruction: &Instruction, vector: Vector, block: u32) {
        let implicit = Operand { base: Some(RDI), ..Operand::default() };
        let is_implicit = instruction.op0_kind() == OpKind::MemorySegRDI;
        self.record_address(&if is_implicit { implicit } else { Operand::explicit(instruction) }, 1);
        self.read_mask(vector);
        self.record_scratch(2);
        let mut stride = vector.element_bytes;
        if vector.indices != Indices::LaneNumbers {
            stride = instruction.memory_index_scale() as usize;
            let index = instruction.memory_index().number() as u8;
            let (extension, operand) = (!index >> 3 & 1, 0x80 | (index & 7) << 3 | CURSOR & 7);
            // vmovups [r11 + 24], index
            if instruction.encoding() == EncodingKind::EVEX {
                self.code.raw(&[0x62, extension << 7 | 0x41 | !index & 0x10, 0x7c, 0x48, 0x11, operand]);
            } else {
                self.code.raw(&[0xc4, extension << 7 | 0x41, 0x7c, 0x11, operand]);
            }
            self.code.raw(&Memory::word(3).displacement.to_le_bytes());
        }
        self.record_constant(0, lanes_header(block, vector.lanes, stride, vector.indices));
    }

    fn read_mask(&mut self, vector: Vector) {
        self.spoil(SCRATCH);
        let into_scratch = 0xc0 | (SCRATCH & 7) << 3;
        match vector.mask {
            Mask::Opmask(mask) | Mask::Packed(mask) => {
                // kmovq needs AVX-512BW, which only instructions of more lanes than kmovw reads imply.
                let width = if vector.lanes > 16 { 0xfb } else { 0x78 };
                self.code.raw(&[0xc4, 0x61, width, 0x93, into_scratch | mask]);
            }
            Mask::Signs(register) if vector.element_bytes == 1 => {
                self.code.raw(&[0x66]);
                self.code.with_register(false, &[0x0f, 0xd7], SCRATCH, register.number() as u8);
            }
            Mask::Signs(register) => {
                // vmovmskps or vmovmskpd
                let (number, kind) = (register.number() as u8, 0x7c | u8::from(vector.element_bytes == 8));
                self.code.raw(&[0xc4, 0x41 | (!number >> 3 & 1) << 5, kind, 0x50, into_scratch | number & 7]);
            }
        }
        if let Mask::Packed(_) = vector.mask {
            self.spoil(CURSOR);
            self.code.constant(CURSOR, u64::MAX >> (64 - vector.lanes));
            // pext r10, r11, r10
            self.code.raw(&[0xc4, 0x42, 0xa2, 0xf5, into_scratch | SCRATCH & 7]);
        }
    }
}

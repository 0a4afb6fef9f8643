//! Copies an instruction that goes on to the next, so that it does in the code cache what it did at home.

use contend_abi::accesses::repeat_header;
use contend_code::relocation::{Op, Place, displacement};
use iced_x86::{Code, InstructionInfoFactory, Mnemonic, OpKind, Register};

use super::Compiler;
use super::assembler::{Memory, RAX, RBX, RCX, RDI, RDX, RSI, Reg, SCRATCH};
use super::operand::{Operand, through_register};
use super::record::touches;
use super::vector::Vector;
use crate::note::Touch;
use crate::x86_64::thread::slot;

impl Compiler<'_> {
    pub(super) fn plain(&mut self, op: &Op) {
        let instruction = &op.instruction;
        let first = op.register(0).map_or(RCX, |register| register as Reg);
        let is_wide = instruction.op0_register().is_gpr64();
        let has_memory = instruction.op_kinds().any(|kind| kind == OpKind::Memory);
        let is_far = instruction.is_ip_rel_memory_operand()
            && (instruction.memory_base() == Register::EIP || !self.reaches(instruction.ip_rel_memory_address()));
        let uses_gs = has_memory && instruction.segment_prefix() == Register::GS && op.mnemonic() != Mnemonic::Lea;
        match op.mnemonic() {
            Mnemonic::Nop | Mnemonic::Endbr64 => return,
            _ => self.lend(op.reads | op.writes),
        }
        match op.mnemonic() {
            // These tell a thread its processor, and so does `lsl` in the vDSO.
            Mnemonic::Rdpid => self.code.load(first, Memory::context(slot::CORE)),
            Mnemonic::Lsl if self.source.is_vdso => self.code.load(first, Memory::context(slot::CORE)),
            Mnemonic::Rdtscp => {
                self.verbatim(op);
                self.code.load(RCX, Memory::context(slot::CORE));
            }
            Mnemonic::Rdgsbase => self.code.with_memory(is_wide, &[0x8b], first, Memory::context(slot::GS_BASE)),
            Mnemonic::Wrgsbase => self.note_base(first, is_wide, slot::GS_BASE),
            Mnemonic::Wrfsbase => {
                self.verbatim(op);
                self.note_base(first, is_wide, slot::FS_BASE);
            }
            _ if is_far && instruction.code() == Code::Lea_r64_m => {
                self.code.constant(first, instruction.ip_rel_memory_address());
            }
            _ if is_far || uses_gs => self.through_spare_register(op),
            _ => self.verbatim(op),
        }
        self.write_back(op.writes);
    }

    fn verbatim(&mut self, op: &Op) {
        self.code.stub.copy(&op.instruction, self.source.bytes(op.range()), Place::Address);
    }

    fn reaches(&self, address: u64) -> bool {
        const LONGEST_PATH: u64 = 1 << 16;
        displacement(self.address, address).and(displacement(self.address + LONGEST_PATH, address)).is_some()
    }

    fn note_base(&mut self, register: Reg, is_wide: bool, field: usize) {
        self.spoil(SCRATCH);
        self.code.with_register(is_wide, &[0x8b], SCRATCH, register);
        self.code.store(Memory::context(field), SCRATCH);
    }

    fn through_spare_register(&mut self, op: &Op) {
        let used = op.reads | op.writes;
        let spare = [RSI, RDI, RBX, RDX, RCX].into_iter().find(|spare| used >> spare & 1 == 0).unwrap_or(RAX);
        let mut operand = Operand::explicit(&op.instruction);
        operand.segment = operand.segment.filter(|_| op.mnemonic() != Mnemonic::Lea);
        self.compute(&operand);
        self.code.store(Memory::context(slot::SPILL), spare);
        self.code.copy(spare, SCRATCH);
        self.lend(used);
        self.stand_for(op.address(), Some(spare));
        self.code.raw(&through_register(self.source.bytes(op.range()), spare));
        self.code.load(spare, Memory::context(slot::SPILL));
    }

    pub(super) fn string(&mut self, op: &Op, block: u32, factory: &mut InstructionInfoFactory) {
        let touches = touches(op, factory);
        for (index, (operand, touch)) in touches.iter().enumerate() {
            self.record_address(operand, 1 + index);
            self.description.touches.push(Touch { word: 1 + index as u8, ..*touch });
        }
        self.verbatim(op);
        let (first, touch) = &touches[0];
        self.record_address(first, 3);
        self.record_constant(0, repeat_header(block, touch.size.into()));
        self.describe_exit(3, false);
        self.commit(None, 4);
    }

    pub(super) fn vector(&mut self, op: &Op, vector: Vector, block: u32, factory: &mut InstructionInfoFactory) {
        let size = vector.element_bytes as u16;
        self.description.touches.extend(touches(op, factory).first().map(|&(_, touch)| Touch {
            word: 1,
            size,
            ..touch
        }));
        self.record_lanes(&op.instruction, vector, block);
        self.plain(op);
        self.describe_exit(2, false);
        self.commit(None, vector.record_words());
    }
}

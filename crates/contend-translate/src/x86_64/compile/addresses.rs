//! Finds the accesses of a path whose addresses follow from a word that is already recorded, or from none.
//!
//! Each register holds some unknown value plus a constant. Addresses made of the same unknowns differ by a constant.

use contend_code::relocation::{Op, constant_step};
use iced_x86::{Code, Mnemonic, Register};

use super::assembler::Reg;
use super::operand::Operand;

#[derive(Clone, Copy, Debug, Default)]
struct Value {
    /// Zero stands for zero.
    unknown: u32,
    constant: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Unknowns {
    base: u32,
    index: (u32, u32),
    segment: Option<usize>,
}

pub struct Addresses {
    values: [Value; 16],
    unknowns_used: u32,
    /// For each word, what it is made of. The header stands for nothing.
    words: Vec<Option<(Unknowns, u64)>>,
}

impl Addresses {
    pub fn new() -> Addresses {
        let values = std::array::from_fn(|register| Value { unknown: register as u32 + 1, constant: 0 });
        Addresses { values, unknowns_used: 16, words: vec![Some((Unknowns::default(), 0))] }
    }

    pub fn words(&self) -> usize {
        self.words.len()
    }

    fn terms(&self, operand: &Operand) -> Option<(Unknowns, u64)> {
        let value = |register: Reg| self.values[usize::from(register)];
        let base = operand.base.map(value).unwrap_or_default();
        let (index, scale) = operand.index.map(|(index, scale)| (value(index), scale)).unwrap_or_default();
        let scaled = if index.unknown == 0 { (0, 0) } else { (index.unknown, scale) };
        let constant = base.constant.wrapping_add(index.constant.wrapping_mul(scale.into()));
        let unknowns = Unknowns { base: base.unknown, index: scaled, segment: operand.segment };
        (!operand.is_narrow).then_some((unknowns, constant.wrapping_add(operand.displacement)))
    }

    /// The word that gives the operand's address, and what to add to it.
    pub fn find(&self, operand: &Operand) -> Option<(usize, u64)> {
        let (unknowns, constant) = self.terms(operand)?;
        self.words.iter().enumerate().find_map(|(word, known)| {
            known.filter(|known| known.0 == unknowns).map(|known| (word, constant.wrapping_sub(known.1)))
        })
    }

    /// Takes the next word for the operand's address.
    pub fn add(&mut self, operand: &Operand) -> usize {
        self.words.push(self.terms(operand));
        self.words.len() - 1
    }

    /// Moves on to the moment after `op`.
    pub fn run(&mut self, op: &Op) {
        let result = self.result(op);
        // For `Op`, a call writes all that its callee may, but here the callee's instructions follow.
        let writes = if op.mnemonic() == Mnemonic::Call { 0 } else { op.writes };
        for register in (0..16).filter(|register| writes >> register & 1 != 0) {
            self.unknowns_used += 1;
            self.values[register] = Value { unknown: self.unknowns_used, constant: 0 };
        }
        if let Some((register, value)) = result {
            self.values[register] = value;
        }
    }

    fn result(&self, op: &Op) -> Option<(usize, Value)> {
        let instruction = &op.instruction;
        let plus = |register: usize, step: u64| Value {
            constant: self.values[register].constant.wrapping_add(step),
            ..self.values[register]
        };
        let constant = |constant| Value { unknown: 0, constant };
        if let Some((register, step)) = constant_step(op) {
            return Some((register, plus(register, step)));
        } else if op.mnemonic() == Mnemonic::Call {
            return Some((Register::RSP.number(), plus(Register::RSP.number(), 8u64.wrapping_neg())));
        }
        let value = match instruction.code() {
            Code::Mov_r64_rm64 | Code::Mov_rm64_r64 => plus(op.register(1)?, 0),
            Code::Mov_r32_imm32 | Code::Mov_r64_imm64 | Code::Mov_rm64_imm32 => constant(op.immediate(1)?),
            Code::Lea_r64_m if instruction.memory_index() == Register::None => match instruction.memory_base() {
                Register::RIP => constant(instruction.memory_displacement64()),
                base if base.is_gpr64() => plus(base.number(), instruction.memory_displacement64()),
                _ => return None,
            },
            _ => return None,
        };
        Some((op.register(0)?, value))
    }
}

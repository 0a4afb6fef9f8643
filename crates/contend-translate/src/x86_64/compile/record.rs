//! Code that writes records, and that lends the two stolen registers back to instructions which name them.
//!
//! The program's r10 and r11 are stored to the context as soon as they change, so a fault finds them there.

use contend_code::relocation::Op;
use iced_x86::{InstructionInfoFactory, Mnemonic, OpAccess};

use super::Compiler;
use super::assembler::{CURSOR, Memory, NARROW_PREFIX, Reg, SCRATCH};
use super::operand::Operand;
use crate::note::{Kind, Touch};
use crate::x86_64::thread::slot;

/// The size of an XSAVE area depends on registers. This is the part that every form has.
const SAVE_AREA_BYTES: usize = 576;
const STOLEN: [Reg; 2] = [SCRATCH, CURSOR];

/// What r10 and r11 hold at this point of a path.
#[derive(Clone, Copy, Debug)]
pub struct Holdings {
    /// One bit for each that has the program's value.
    lent: u16,
    has_cursor: bool,
}

impl Holdings {
    pub const AT_ENTRY: Holdings = Holdings { lent: 0, has_cursor: true };
}

impl Compiler<'_> {
    /// Gives the program's values to those of `registers` that are stolen.
    pub(super) fn lend(&mut self, registers: u16) {
        for register in STOLEN {
            if (registers & !self.holdings.lent) >> register & 1 != 0 {
                self.code.load(register, Memory::home(register));
                self.spoil(register);
                self.holdings.lent |= 1 << register;
            }
        }
    }

    /// Stores those of `registers` that are stolen.
    pub(super) fn write_back(&mut self, registers: u16) {
        for register in STOLEN.into_iter().filter(|register| registers >> register & 1 != 0) {
            self.code.store(Memory::home(register), register);
        }
    }

    pub(super) fn spoil(&mut self, register: Reg) {
        self.holdings.lent &= !(1 << register);
        self.holdings.has_cursor &= register != CURSOR;
    }

    fn fetch_cursor(&mut self) {
        if !self.holdings.has_cursor {
            self.code.load(CURSOR, Memory::context(slot::CURSOR));
            self.spoil(CURSOR);
            self.holdings.has_cursor = true;
        }
    }

    /// Puts the operand's address in the scratch register.
    pub(super) fn compute(&mut self, operand: &Operand) {
        if operand.registers() == 0 {
            self.code.constant(SCRATCH, operand.displacement);
        } else {
            self.lend(operand.registers());
            let (displacement, prefix) = (operand.displacement as i32, operand.is_narrow.then_some(NARROW_PREFIX));
            self.code.lea(SCRATCH, Memory { base: operand.base, index: operand.index, displacement, prefix });
        }
        self.spoil(SCRATCH);
        if let Some(segment) = operand.segment {
            self.spoil(CURSOR);
            self.code.load(CURSOR, Memory::context(segment));
            self.code.lea(SCRATCH, Memory::sum(SCRATCH, CURSOR, 1));
        }
    }

    pub(super) fn record_scratch(&mut self, word: usize) {
        self.fetch_cursor();
        self.code.store(Memory::word(word), SCRATCH);
    }

    pub(super) fn record_constant(&mut self, word: usize, value: u64) {
        self.spoil(SCRATCH);
        self.code.constant(SCRATCH, value);
        self.record_scratch(word);
    }

    pub(super) fn record_address(&mut self, operand: &Operand, word: usize) {
        match *operand {
            Operand { base: Some(base), index: None, displacement: 0, segment: None, is_narrow: false }
                if base != CURSOR =>
            {
                self.lend(1 << base);
                self.fetch_cursor();
                self.code.store(Memory::word(word), base);
            }
            _ => {
                self.compute(operand);
                self.record_scratch(word);
            }
        }
    }

    /// Records what the last step of the path accesses, before it runs.
    pub(super) fn record_accesses(&mut self, op: &Op, factory: &mut InstructionInfoFactory) {
        for (operand, touch) in touches(op, factory) {
            let (word, offset) = self.addresses.find(&operand).unwrap_or_else(|| {
                let offset = if operand.is_narrow { 0 } else { operand.displacement };
                let recorded = Operand { displacement: operand.displacement - offset, ..operand };
                let word = self.addresses.add(&recorded);
                self.record_address(&recorded, word);
                (word, offset)
            });
            let step = self.description.steps.len() as u8 - 1;
            self.description.touches.push(Touch { step, word: word as u8, offset: offset as i64, ..touch });
        }
    }

    /// Ends a record of `words` words, whose header is written unless it is a block's.
    pub(super) fn commit(&mut self, block: Option<u32>, words: usize) {
        self.fetch_cursor();
        if let Some(block) = block {
            self.code.store_constant(Memory::word(0), block as i32);
        }
        self.code.lea(CURSOR, Memory::word(words));
        self.code.store(Memory::context(slot::CURSOR), CURSOR);
    }
}

/// The accesses of `op`, reads first, with their steps and words still to be filled in.
pub fn touches(op: &Op, factory: &mut InstructionInfoFactory) -> Vec<(Operand, Touch)> {
    use Mnemonic::{Clflush, Clflushopt, Clwb};
    let used = factory.info(&op.instruction).used_memory().iter();
    let mut touches: Vec<_> = used
        .filter(|_| !matches!(op.mnemonic(), Clflush | Clflushopt | Clwb))
        .filter_map(|memory| {
            let kind = match memory.access() {
                OpAccess::Read | OpAccess::CondRead => Kind::Read,
                OpAccess::Write | OpAccess::CondWrite => Kind::Write,
                OpAccess::ReadWrite | OpAccess::ReadCondWrite => Kind::Modify,
                _ => return None,
            };
            let sizes = [memory.memory_size().size(), op.instruction.memory_size().size()];
            let size = sizes.into_iter().find(|&size| size > 0).unwrap_or(SAVE_AREA_BYTES) as u16;
            Some((Operand::used(memory), Touch { step: 0, word: 0, offset: 0, size, kind, atomic: op.is_atomic() }))
        })
        .collect();
    touches.sort_by_key(|(_, touch)| touch.kind == Kind::Write);
    touches
}

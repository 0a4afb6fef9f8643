//! How to get from one frame to its caller, reduced to the three registers that a walk follows.

use gimli::{CfaRule, EvaluationResult, Register, RegisterRule, UnwindExpression, Value};

use super::Read;
use crate::call_frames::{Row, RowContext};
use crate::x86_64::{self, FRAME_POINTER, FRAME_RECORD_SIZE, RETURN_ADDRESS, STACK_POINTER, WORD};
use crate::{Binary, FileAddr};

pub(super) struct Registers {
    pub ip: u64,
    pub sp: u64,
    pub bp: Option<u64>,
}

impl Registers {
    fn get(&self, register: Register) -> Option<u64> {
        match register {
            STACK_POINTER => Some(self.sp),
            FRAME_POINTER => self.bp,
            RETURN_ADDRESS => Some(self.ip),
            _ => None,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Rule {
    cfa: Cfa,
    return_address: Saved,
    frame_pointer: Saved,
    /// The bytes of saved registers below the canonical frame address.
    pub pushed_size: u64,
    pub is_signal_frame: bool,
    /// Inferred from the code rather than read from a table, so the result needs checking.
    pub is_presumed: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Cfa {
    Offset(Register, i64),
    Expression(UnwindExpression<usize>),
}

#[derive(Clone, Copy, PartialEq)]
enum Saved {
    Undefined,
    Unchanged,
    AtOffset(i64),
    AtExpression(UnwindExpression<usize>),
    /// Somewhere that a walk does not follow, such as another register.
    Elsewhere,
}

impl Saved {
    fn new(rule: RegisterRule<usize>) -> Saved {
        match rule {
            RegisterRule::Undefined => Saved::Undefined,
            RegisterRule::SameValue => Saved::Unchanged,
            RegisterRule::Offset(offset) => Saved::AtOffset(offset),
            RegisterRule::Expression(expression) => Saved::AtExpression(expression),
            _ => Saved::Elsewhere,
        }
    }
}

const AFTER_CALL: Rule = Rule {
    cfa: Cfa::Offset(STACK_POINTER, WORD as i64),
    return_address: Saved::AtOffset(-(WORD as i64)),
    frame_pointer: Saved::Unchanged,
    pushed_size: WORD,
    is_signal_frame: false,
    is_presumed: true,
};

const FRAME_RECORD: Rule = Rule {
    cfa: Cfa::Offset(FRAME_POINTER, FRAME_RECORD_SIZE as i64),
    frame_pointer: Saved::AtOffset(-(FRAME_RECORD_SIZE as i64)),
    pushed_size: FRAME_RECORD_SIZE,
    ..AFTER_CALL
};

impl Rule {
    pub fn at(binary: &Binary, address: FileAddr, context: &mut RowContext) -> Option<Rule> {
        if !binary.is_native_machine() {
            return None;
        }
        if let Some(frames) = binary.call_frames()
            && let Some(entry) = frames.entry_at(address.0)
        {
            return Some(Rule::from_row(frames.row(&entry, address.0, context)?, entry.is_signal_trampoline()));
        }
        // lld and mold write no unwind entries for their stubs.
        if binary.is_plt(address) {
            return Some(AFTER_CALL);
        }
        if binary.is_go() {
            return Some(FRAME_RECORD);
        }
        let function = binary.function_at(address)?;
        let offset = (address.0 - function.start.0) as usize;
        x86_64::has_frame_pointer_at(binary.bytes(function)?, offset).then_some(FRAME_RECORD)
    }

    fn from_row(row: &Row, is_signal_frame: bool) -> Rule {
        let depths = row.registers().filter_map(|(_, rule)| match rule {
            RegisterRule::Offset(offset) if *offset < 0 => Some(offset.unsigned_abs()),
            _ => None,
        });
        Rule {
            cfa: match *row.cfa() {
                CfaRule::RegisterAndOffset { register, offset } => Cfa::Offset(register, offset),
                CfaRule::Expression(expression) => Cfa::Expression(expression),
            },
            return_address: row.register(RETURN_ADDRESS).map_or(Saved::Undefined, Saved::new),
            frame_pointer: row.register(FRAME_POINTER).map_or(Saved::Unchanged, Saved::new),
            pushed_size: depths.max().unwrap_or(0),
            is_signal_frame,
            is_presumed: false,
        }
    }

    pub fn is_root(&self) -> bool {
        self.return_address == Saved::Undefined
    }

    pub fn uses_frame_record(&self) -> bool {
        self.cfa == FRAME_RECORD.cfa
    }

    pub fn cfa(&self, binary: &Binary, registers: &Registers, read: &mut Read<'_>) -> Option<u64> {
        match self.cfa {
            Cfa::Offset(register, offset) => registers.get(register)?.checked_add_signed(offset),
            Cfa::Expression(expression) => evaluate(binary, expression, None, registers, read),
        }
    }

    pub fn caller(&self, binary: &Binary, registers: &Registers, cfa: u64, read: &mut Read<'_>) -> Option<Registers> {
        let mut restore = |saved, current: Option<u64>| {
            let address = match saved {
                Saved::Unchanged => return current,
                Saved::AtOffset(offset) => cfa.checked_add_signed(offset)?,
                Saved::AtExpression(expression) => evaluate(binary, expression, Some(cfa), registers, read)?,
                Saved::Undefined | Saved::Elsewhere => return None,
            };
            // In an epilogue the table still points at a slot that has been popped, which a stack copy lacks.
            read(address).or(current.filter(|_| address < registers.sp))
        };
        Some(Registers {
            ip: restore(self.return_address, None)?,
            sp: cfa,
            bp: restore(self.frame_pointer, registers.bp),
        })
    }
}

/// How far below the canonical frame address `register` points at `address`, if the unwind table says.
pub(crate) fn register_below_cfa(binary: &Binary, address: FileAddr, register: Register) -> Option<i64> {
    match Rule::at(binary, address, &mut RowContext::new())?.cfa {
        Cfa::Offset(base, offset) if base == register => Some(offset),
        _ => None,
    }
}

/// Signal frames, PLT entries and realigned stacks are described by small programs.
fn evaluate(
    binary: &Binary,
    expression: UnwindExpression<usize>,
    cfa: Option<u64>,
    registers: &Registers,
    read: &mut Read<'_>,
) -> Option<u64> {
    let encoding = gimli::Encoding { address_size: WORD as u8, format: gimli::Format::Dwarf32, version: 4 };
    let mut evaluation = expression.get(&binary.call_frames()?.section).ok()?.evaluation(encoding);
    evaluation.set_max_iterations(64);
    if let Some(cfa) = cfa {
        evaluation.set_initial_value(cfa);
    }
    let mut state = evaluation.evaluate();
    loop {
        state = match state.ok()? {
            EvaluationResult::Complete => break,
            EvaluationResult::RequiresRegister { register, .. } => {
                evaluation.resume_with_register(Value::Generic(registers.get(register)?))
            }
            EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                evaluation.resume_with_memory(Value::Generic(read(address)?))
            }
            _ => return None,
        };
    }
    match evaluation.as_result().first()?.location {
        gimli::Location::Address { address } => Some(address),
        _ => None,
    }
}

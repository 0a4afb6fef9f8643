//! Chooses the instructions of a path: on through untaken branches, jumps and calls, and around short loops again.
//!
//! A long path makes long blocks, which cost both the program and the emulator less per access.

use contend_code::relocation::{Flow, Op, decoder};
use iced_x86::{Code, DecoderError, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpKind, Register};

use super::vector::Vector;
use crate::x86_64::regions::Source;
use crate::x86_64::thread::Reason;

const MAX_STEPS: usize = 64;
const MAX_BRANCHES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    /// Runs where it is put, and goes on to the next instruction.
    Plain,
    /// The path goes on at its target.
    Jump,
    Call,
    /// Leaves the path if it is taken.
    Branch(u64),
    /// Leaves the path if it is not taken.
    Repeated,
    IndirectJump,
    IndirectCall,
    Return,
    /// The runtime carries it out, and goes on after it.
    Emulated(Reason),
    /// These two have records of their own, and so are alone in their paths.
    String,
    Vector(Vector),
}

pub struct Selection {
    pub steps: Vec<(Op, Way)>,
    /// Where the program goes on, unless the last step decides that.
    pub next: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// The instruction runs on into memory that is not executable, from this address.
    Unmapped(u64),
    /// No processor knows it.
    Illegal,
    Unsupported(&'static str),
}

/// `is_hooked` tells the addresses that must start a path.
pub fn select(
    source: &Source,
    start: u64,
    is_hooked: impl Fn(u64) -> bool,
    factory: &mut InstructionInfoFactory,
) -> Result<Selection, Obstacle> {
    let mut steps: Vec<(Op, Way)> = Vec::with_capacity(MAX_STEPS);
    let (mut next, mut branches, mut lap) = (start, 0, None);
    loop {
        let is_first = steps.is_empty();
        let is_full = steps.len() == MAX_STEPS || branches == MAX_BRANCHES;
        if !is_first && (is_full || !source.range.contains(&next) || is_hooked(next)) {
            break;
        }
        let (op, way) = match decode(source, next, factory) {
            Err(obstacle) if is_first => return Err(obstacle),
            Err(_) => break,
            Ok((_, Way::String | Way::Vector(_))) if !is_first => break,
            Ok(step) => step,
        };
        let target = op.jump_target().or(op.call_target());
        branches += usize::from(matches!(way, Way::Branch(_)));
        let repeats = target == Some(start) && !source.may_change && !spins(steps.iter().map(|(op, _)| op)) && {
            let (lap_steps, lap_branches) = *lap.get_or_insert((steps.len() + 1, branches));
            steps.len() + lap_steps < MAX_STEPS && branches + lap_branches <= MAX_BRANCHES
        };
        let is_conditional = op.instruction.is_jcc_short_or_near();
        let way = if repeats && is_conditional { Way::Repeated } else { way };
        next = if matches!(way, Way::Jump | Way::Call | Way::Repeated) { target.unwrap_or(next) } else { op.end() };
        let goes_on = match way {
            // Code that may change is checked on entry, so it is one piece, and none follows a store that could hit it.
            Way::Plain if source.may_change && op.stores && op.instruction.memory_base() != Register::RSP => false,
            Way::Jump | Way::Call if source.may_change => false,
            Way::Plain => op.flow == Flow::Next && !matches!(op.mnemonic(), Mnemonic::Wrfsbase | Mnemonic::Wrgsbase),
            Way::Jump | Way::Call => repeats || steps.iter().all(|(earlier, _)| earlier.address() != next),
            Way::Branch(target) => target > op.address(),
            Way::Repeated => true,
            Way::String | Way::Vector(_) => false,
            Way::IndirectJump | Way::IndirectCall | Way::Return | Way::Emulated(_) => {
                steps.push((op, way));
                return Ok(Selection { steps, next: None });
            }
        };
        steps.push((op, way));
        if !goes_on {
            break;
        }
    }
    Ok(Selection { steps, next: Some(next) })
}

/// Whether a loop of `ops` reads memory, and carries nothing from one pass to the next but a lock that it tried to take.
pub fn spins<'a>(ops: impl Iterator<Item = &'a Op>) -> bool {
    let (mut inputs, mut outputs, mut loads) = (0, 0, false);
    for op in ops {
        let is_attempt = op.is_atomic() && matches!(op.mnemonic(), Mnemonic::Xchg | Mnemonic::Cmpxchg | Mnemonic::Bts);
        if op.is_vector || (op.stores && !is_attempt) {
            return false;
        }
        inputs |= op.reads & !outputs;
        outputs |= op.writes;
        loads |= op.loads;
    }
    loads && inputs & outputs == 0
}

fn decode(source: &Source, address: u64, factory: &mut InstructionInfoFactory) -> Result<(Op, Way), Obstacle> {
    let bytes = source.bytes_from(address);
    let mut decoder = decoder(bytes, address);
    let instruction = decoder.decode();
    match decoder.last_error() {
        DecoderError::None => {}
        DecoderError::NoMoreBytes if !is_illegal(bytes) => {
            return Err(Obstacle::Unmapped(address + bytes.len() as u64));
        }
        _ if is_illegal(bytes) => return Err(Obstacle::Illegal),
        _ => return Err(Obstacle::Unsupported("is unknown to Contend's decoder")),
    }
    let op = Op::new(instruction, factory);
    let way = way_of(&op).map_err(Obstacle::Unsupported)?;
    Ok((op, way))
}

/// Whether the bytes start with an opcode that 64-bit mode rules out, as against one that is too new to decode.
fn is_illegal(bytes: &[u8]) -> bool {
    const DROPPED: [u8; 18] =
        [0x06, 0x07, 0x0e, 0x16, 0x17, 0x1e, 0x1f, 0x27, 0x2f, 0x37, 0x3f, 0x60, 0x61, 0x82, 0x9a, 0xce, 0xd4, 0xea];
    match *bytes {
        [0x0f, 0x04 | 0x0a | 0x0c | 0x0e | 0x0f, ..] | [0xd6, ..] => true,
        [0xff, operand, ..] => operand >> 3 & 7 == 7,
        [opcode, ..] => DROPPED.contains(&opcode),
        [] => false,
    }
}

fn way_of(op: &Op) -> Result<Way, &'static str> {
    let instruction = &op.instruction;
    if sets_segment(instruction) {
        return Err("loads a segment register");
    } else if instruction.segment_prefix() == Register::GS && !has_plain_operand(instruction) {
        return Err("uses the GS segment in a form that Contend cannot rewrite");
    }
    Ok(match (instruction.code(), op.flow) {
        (Code::Syscall, _) => Way::Emulated(Reason::SystemCall),
        (Code::Cpuid, _) => Way::Emulated(Reason::Cpuid),
        (Code::Int3 | Code::Int1, _) => Way::Emulated(Reason::Breakpoint),
        (Code::Int_imm8, _) if instruction.immediate8() == 3 => Way::Emulated(Reason::Breakpoint),
        (Code::Int_imm8, _) if instruction.immediate8() == 0x80 => return Err("makes a 32-bit system call"),
        (Code::Sysenter, _) => return Err("makes a 32-bit system call"),
        (Code::Call_rel32_64, _) => Way::Call,
        (Code::Call_rm64, _) => Way::IndirectCall,
        (Code::Jmp_rm64, _) => Way::IndirectJump,
        (Code::Retnq | Code::Retnq_imm16, _) => Way::Return,
        // A transaction may always abort at once.
        (Code::Xbegin_rel32, _) | (_, Flow::Jump(_)) => Way::Jump,
        (_, Flow::Branch(target)) => Way::Branch(target),
        (_, Flow::Call | Flow::Indirect | Flow::Return) => return Err("is a far jump, call or return"),
        _ if instruction.flow_control() == FlowControl::ConditionalBranch => return Err("is a 16-bit branch"),
        _ if instruction.is_string_instruction()
            && (instruction.has_rep_prefix() || instruction.has_repne_prefix()) =>
        {
            Way::String
        }
        _ => Vector::of(instruction).map_or(Way::Plain, Way::Vector),
    })
}

fn sets_segment(instruction: &Instruction) -> bool {
    let is_ours =
        instruction.op0_kind() == OpKind::Register && matches!(instruction.op0_register(), Register::FS | Register::GS);
    matches!(instruction.mnemonic(), Mnemonic::Lfs | Mnemonic::Lgs)
        || (is_ours && instruction.mnemonic() != Mnemonic::Push)
}

/// False if the instruction reaches memory otherwise than through a ModRM byte that one register could stand in for.
fn has_plain_operand(instruction: &Instruction) -> bool {
    use Code::{Mov_AL_moffs8, Mov_AX_moffs16, Mov_EAX_moffs32, Mov_RAX_moffs64};
    use Code::{Mov_moffs8_AL, Mov_moffs16_AX, Mov_moffs32_EAX, Mov_moffs64_RAX};
    use Mnemonic::{Maskmovdqu, Maskmovq, Pop, Vmaskmovdqu, Xlatb};
    !(instruction.is_string_instruction()
        || instruction.is_vsib()
        || matches!(instruction.code(), Mov_AL_moffs8 | Mov_AX_moffs16 | Mov_EAX_moffs32 | Mov_RAX_moffs64)
        || matches!(instruction.code(), Mov_moffs8_AL | Mov_moffs16_AX | Mov_moffs32_EAX | Mov_moffs64_RAX)
        || matches!(instruction.mnemonic(), Xlatb | Maskmovq | Maskmovdqu | Vmaskmovdqu | Pop))
}

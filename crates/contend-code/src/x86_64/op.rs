//! One decoded instruction, with the facts that analysis and patching ask of it.

use std::ops::Range;

use iced_x86::{
    Code, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register, RflagsBits,
};

pub const RAX: usize = 0;
pub const RSP: usize = 4;
pub const RBP: usize = 5;
pub const RDI: usize = 7;
/// rax, rcx, rdx, rsi, rdi and r8 to r11.
pub const CALLER_SAVED: u16 = 0b0000_1111_1100_0111;
pub const STATUS_FLAGS: u32 =
    RflagsBits::OF | RflagsBits::SF | RflagsBits::ZF | RflagsBits::AF | RflagsBits::CF | RflagsBits::PF;

/// Where control goes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    Call,
    Jump(u64),
    Branch(u64),
    Return,
    Stop,
    /// An indirect jump that leaves the function, or one not yet classified.
    Indirect,
    /// An indirect jump through the listing's table of this number.
    Table(usize),
    /// An indirect jump that stays in the function, to places unknown.
    Computed,
}

#[derive(Clone, Debug)]
pub struct Op {
    pub instruction: Instruction,
    pub flow: Flow,
    /// General registers, one bit each. A call writes all that its callee may.
    pub reads: u16,
    pub writes: u16,
    /// What is done to the explicit memory operand.
    pub loads: bool,
    pub stores: bool,
    /// Touches vector or floating-point registers.
    pub is_vector: bool,
    /// Some known path leads here.
    pub reached: bool,
    /// A direct jump or a table of this function leads here.
    pub is_target: bool,
    /// Control may arrive here in a way that we cannot redirect.
    pub pinned: bool,
    /// A jump lands behind this instruction's `lock` prefix.
    pub straddled: bool,
    /// Bytes pushed since the function was entered, before this instruction runs.
    pub depth: Option<i32>,
}

/// The hardware number of the general register that `register` is a part of.
pub fn number(register: Register) -> Option<usize> {
    register.is_gpr().then(|| register.full_register().number())
}

pub fn flow_of(instruction: &Instruction) -> Flow {
    let direct = instruction.op0_kind() == OpKind::NearBranch64;
    match instruction.flow_control() {
        FlowControl::UnconditionalBranch if direct => Flow::Jump(instruction.near_branch64()),
        FlowControl::ConditionalBranch | FlowControl::XbeginXabortXend if direct => {
            Flow::Branch(instruction.near_branch64())
        }
        FlowControl::Call | FlowControl::IndirectCall if instruction.mnemonic() == Mnemonic::Call => Flow::Call,
        FlowControl::IndirectBranch => Flow::Indirect,
        FlowControl::Return => Flow::Return,
        FlowControl::Exception => Flow::Stop,
        _ if instruction.mnemonic() == Mnemonic::Hlt => Flow::Stop,
        _ => Flow::Next,
    }
}

pub fn is_filler(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Int3)
}

/// Whether an access reads, and whether it writes. A conditional write passes the old value on, so it reads too.
fn direction(access: OpAccess) -> (bool, bool) {
    match access {
        OpAccess::Read | OpAccess::CondRead => (true, false),
        OpAccess::Write => (false, true),
        OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite => (true, true),
        _ => (false, false),
    }
}

impl Op {
    pub fn new(instruction: Instruction, factory: &mut InstructionInfoFactory) -> Self {
        let info = factory.info(&instruction);
        let (mut reads, mut writes, mut is_vector) = (0, 0, false);
        for used in info.used_registers() {
            let (read, written) = direction(used.access());
            match number(used.register()) {
                Some(register) => {
                    reads |= u16::from(read) << register;
                    writes |= u16::from(written) << register;
                }
                None => is_vector |= !used.register().is_segment_register(),
            }
        }
        let operand = (0..instruction.op_count()).find(|&operand| instruction.op_kind(operand) == OpKind::Memory);
        let (loads, stores) = match operand.map(|operand| info.op_access(operand)) {
            Some(OpAccess::CondWrite) => (false, true),
            access => access.map_or((false, false), direction),
        };
        let flow = flow_of(&instruction);
        if flow == Flow::Call {
            writes = CALLER_SAVED;
        } else if instruction.mnemonic() == Mnemonic::Syscall {
            writes |= 1 << RAX;
        }
        Self {
            instruction,
            flow,
            reads,
            writes,
            loads,
            stores,
            is_vector,
            reached: false,
            is_target: false,
            pinned: false,
            straddled: false,
            depth: None,
        }
    }

    pub fn address(&self) -> u64 {
        self.instruction.ip()
    }

    pub fn end(&self) -> u64 {
        self.instruction.next_ip()
    }

    pub fn range(&self) -> Range<u64> {
        self.address()..self.end()
    }

    pub fn mnemonic(&self) -> Mnemonic {
        self.instruction.mnemonic()
    }

    pub fn falls_through(&self) -> bool {
        matches!(self.flow, Flow::Next | Flow::Call | Flow::Branch(_))
    }

    /// The target of a direct jump, conditional or not.
    pub fn jump_target(&self) -> Option<u64> {
        match self.flow {
            Flow::Jump(target) | Flow::Branch(target) => Some(target),
            _ => None,
        }
    }

    pub fn call_target(&self) -> Option<u64> {
        (self.instruction.code() == Code::Call_rel32_64).then(|| self.instruction.near_branch64())
    }

    /// A `jmp` or `jcc` that ends in a four-byte displacement.
    pub fn is_long_jump(&self) -> bool {
        self.instruction.is_jmp_near() || self.instruction.is_jcc_near()
    }

    pub fn is_short_jump(&self) -> bool {
        self.instruction.is_jmp_short() || self.instruction.is_jcc_short()
    }

    /// The general register that operand `operand` names.
    pub fn register(&self, operand: u32) -> Option<usize> {
        let named = operand < self.instruction.op_count() && self.instruction.op_kind(operand) == OpKind::Register;
        number(self.instruction.op_register(operand)).filter(|_| named)
    }

    pub fn immediate(&self, operand: u32) -> Option<u64> {
        (operand < self.instruction.op_count()).then(|| self.instruction.try_immediate(operand).ok())?
    }

    /// The address of a RIP-relative operand.
    pub fn rip_operand(&self) -> Option<u64> {
        (self.instruction.memory_base() == Register::RIP).then(|| self.instruction.memory_displacement64())
    }

    pub fn is_thread_local(&self) -> bool {
        matches!(self.instruction.segment_prefix(), Register::FS | Register::GS)
    }

    pub fn is_atomic(&self) -> bool {
        self.stores && (self.instruction.has_lock_prefix() || self.mnemonic() == Mnemonic::Xchg)
    }

    /// True if a copy elsewhere does what the original does. Calls and system calls reveal their own address.
    pub fn is_movable(&self) -> bool {
        let instruction = &self.instruction;
        let movable = match self.flow {
            Flow::Next => {
                instruction.flow_control() == FlowControl::Next
                    && !matches!(self.mnemonic(), Mnemonic::Endbr64 | Mnemonic::Popfq)
                    && !instruction.is_privileged()
            }
            Flow::Jump(_) | Flow::Branch(_) => self.is_long_jump() || self.is_short_jump(),
            Flow::Return => instruction.code() == Code::Retnq,
            Flow::Indirect | Flow::Table(_) | Flow::Computed => instruction.code() == Code::Jmp_rm64,
            Flow::Call | Flow::Stop => false,
        };
        movable && self.reached && !self.straddled && instruction.memory_base() != Register::EIP
    }

    /// True if a signal handler might be shown this instruction's address. The stack and globals count as mapped.
    pub fn may_fault(&self, has_frame_pointer: bool) -> bool {
        let base = self.instruction.memory_base();
        let mapped = matches!(base, Register::RSP | Register::RIP | Register::None)
            || (has_frame_pointer && base == Register::RBP);
        ((self.loads || self.stores) && !(mapped && self.instruction.memory_index() == Register::None))
            || self.instruction.is_string_instruction()
            || matches!(self.mnemonic(), Mnemonic::Div | Mnemonic::Idiv)
    }

    /// The status flags whose old values are certainly lost.
    pub fn flags_killed(&self) -> u32 {
        use Mnemonic::{Rcl, Rcr, Rol, Ror, Sal, Sar, Shl, Shld, Shr, Shrd};
        // A count of zero leaves the flags as they were.
        let shifts = matches!(self.mnemonic(), Shl | Sal | Shr | Sar | Rol | Ror | Rcl | Rcr | Shld | Shrd);
        let counted = self.instruction.is_string_instruction()
            || (shifts && self.register(self.instruction.op_count() - 1).is_some());
        if counted { 0 } else { self.instruction.rflags_modified() & STATUS_FLAGS }
    }
}

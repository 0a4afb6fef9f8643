//! Register values that are known for certain, carried forwards and backwards over simple instructions.

use iced_x86::{Mnemonic, Register};

use super::op::{Op, RAX, RSP, number};

/// The general registers in hardware order: rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, then r8 to r15.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Registers(pub [u64; 16]);

#[derive(Clone, Copy)]
pub struct Known {
    values: [u64; 16],
    mask: u16,
}

impl Known {
    pub fn all(registers: &Registers) -> Self {
        Self { values: registers.0, mask: u16::MAX }
    }

    pub fn only(self, mask: u16) -> Self {
        Self { mask: self.mask & mask, ..self }
    }

    /// Adds what `other` knows about the same moment.
    pub fn learn(&mut self, other: &Self) {
        let mut news = other.mask & !self.mask;
        while news != 0 {
            let register = news.trailing_zeros() as usize;
            self.set(register, Some(other.values[register]));
            news &= news - 1;
        }
    }

    pub fn address_registers(op: &Op) -> u16 {
        let registers = [op.instruction.memory_base(), op.instruction.memory_index()];
        registers.into_iter().filter_map(number).fold(0, |mask, register| mask | 1 << register)
    }

    /// The address of the explicit memory operand.
    pub fn address(&self, op: &Op) -> Option<u64> {
        let instruction = &op.instruction;
        let term = |register: Register| match register {
            Register::None | Register::RIP => Some(0),
            _ if register.is_gpr64() => self.get(register.number()),
            _ => None,
        };
        let scaled = term(instruction.memory_index())?.wrapping_mul(instruction.memory_index_scale().into());
        Some(term(instruction.memory_base())?.wrapping_add(scaled).wrapping_add(instruction.memory_displacement64()))
    }

    /// Moves on to the moment after `op`. `load` gives the eight bytes at an address, where they are certain.
    pub fn run(&mut self, op: &Op, load: impl FnOnce(u64) -> Option<u64>) {
        if op.writes == 0 {
            return;
        }
        let result = match constant_step(op) {
            Some((register, step)) => self.get(register).map(|old| (register, old.wrapping_add(step))),
            None => self.result(op, load),
        };
        self.mask &= !op.writes;
        if let Some((register, value)) = result {
            self.set(register, Some(value));
        }
    }

    /// Moves back to the moment before `op`.
    pub fn undo(&mut self, op: &Op) {
        let earlier = match constant_step(op) {
            Some((register, step)) => self.get(register).map(|new| (register, new.wrapping_sub(step))),
            None if op.mnemonic() == Mnemonic::Mov && op.instruction.op0_register().is_gpr64() => {
                op.register(1).zip(op.register(0).and_then(|copy| self.get(copy)))
            }
            None => None,
        };
        self.mask &= !op.writes;
        if let Some((register, value)) = earlier {
            self.set(register, Some(value));
        }
    }

    fn result(&self, op: &Op, load: impl FnOnce(u64) -> Option<u64>) -> Option<(usize, u64)> {
        if op.mnemonic() == Mnemonic::Cdqe {
            return Some((RAX, self.get(RAX)? as i32 as u64));
        }
        let register = op.register(0).filter(|_| op.instruction.op0_register().size() >= 4)?;
        let source = || match op.register(1) {
            Some(source) => self.get(source),
            None if op.loads && !op.is_thread_local() => load(self.address(op)?),
            None => op.immediate(1),
        };
        let value = match op.mnemonic() {
            Mnemonic::Mov => source()?,
            Mnemonic::Movsxd => source()? as i32 as u64,
            Mnemonic::Lea => self.address(op)?,
            Mnemonic::Add => self.get(register)?.wrapping_add(source()?),
            Mnemonic::Sub if op.register(1) != Some(register) => self.get(register)?.wrapping_sub(source()?),
            Mnemonic::Shl => self.get(register)? << op.immediate(1).filter(|&count| count < 32)?,
            Mnemonic::Imul if op.instruction.op_count() == 3 => source()?.wrapping_mul(op.immediate(2)?),
            _ => return None,
        };
        Some((register, if op.instruction.op0_register().is_gpr32() { value & u64::from(u32::MAX) } else { value }))
    }

    fn get(&self, register: usize) -> Option<u64> {
        (self.mask & 1 << register != 0).then_some(self.values[register])
    }

    fn set(&mut self, register: usize, value: Option<u64>) {
        self.values[register] = value.unwrap_or(0);
        self.mask = self.mask & !(1 << register) | u16::from(value.is_some()) << register;
    }
}

/// The whole register that `op` adds a constant to, and the constant.
pub fn constant_step(op: &Op) -> Option<(usize, u64)> {
    let instruction = &op.instruction;
    if op.mnemonic() == Mnemonic::Push || (op.mnemonic() == Mnemonic::Pop && op.register(0) != Some(RSP)) {
        return Some((RSP, instruction.stack_pointer_increment() as u64));
    }
    let register = instruction.op0_register();
    let step = match op.mnemonic() {
        Mnemonic::Add => op.immediate(1)?,
        Mnemonic::Sub => op.immediate(1)?.wrapping_neg(),
        Mnemonic::Inc => 1,
        Mnemonic::Dec => u64::MAX,
        Mnemonic::Lea if instruction.memory_base() == register && instruction.memory_index() == Register::None => {
            instruction.memory_displacement64()
        }
        _ => return None,
    };
    register.is_gpr64().then(|| (register.number(), step))
}

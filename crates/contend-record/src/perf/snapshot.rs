//! A sample's registers and stack. The order of the registers is x86-64's.

use contend_code::{Access, Function, Registers};
use contend_symbols::Start;

use super::fields::Fields;
use crate::program::memory::Memory;

/// The sixteen general registers and the instruction pointer.
pub const REGISTER_MASK: u64 = 0xff_01ff;
/// The kernel's numbers for the general registers, in the order of their encodings.
const GENERAL: [u32; 16] = [0, 2, 3, 1, 7, 6, 4, 5, 16, 17, 18, 19, 20, 21, 22, 23];
const STACK_POINTER: u32 = 7;
const INSTRUCTION_POINTER: u32 = 8;

/// A thread's user-level state at a sample.
pub struct Snapshot<'a> {
    /// What faulted or was watched; zero for a sample of the clock.
    pub address: u64,
    /// Whether a page was mapped there.
    pub had_page: Option<bool>,
    pub ip: u64,
    pub registers: Registers,
    /// If not, the others read as zero, and only unwinding is possible.
    has_all_registers: bool,
    stack: &'a [u8],
}

impl<'a> Snapshot<'a> {
    /// `words` holds the registers whose bits are set in `mask`.
    pub(super) fn new(address: u64, mask: u64, words: &[u8], stack: &'a [u8]) -> Option<Snapshot<'a>> {
        let register = |number: u32| {
            let index = (mask >> number & 1 == 1).then_some((mask & ((1 << number) - 1)).count_ones())?;
            Fields(words.get(8 * index as usize..)?).word()
        };
        let (ip, _) = register(INSTRUCTION_POINTER).zip(register(STACK_POINTER))?;
        let registers = Registers(GENERAL.map(|number| register(number).unwrap_or(0)));
        let has_all_registers = mask & REGISTER_MASK == REGISTER_MASK;
        Some(Snapshot { address, had_page: None, ip, registers, has_all_registers, stack })
    }

    pub fn start(&self) -> Start {
        Start { ip: self.ip, sp: self.registers.0[4], bp: Some(self.registers.0[5]), ip_is_return_address: false }
    }

    /// The addresses that the instructions around the sample use.
    ///
    /// A leaf function may keep its pointers below the stack pointer, where the kernel's copy does not reach. Those are
    /// read from the live stack, if the same frame is still there.
    pub(crate) fn accesses(&self, function: &Function, memory: Option<&Memory>) -> Vec<Access> {
        const RED_ZONE: u64 = 128;
        if !self.has_all_registers {
            return Vec::new();
        }
        let (sp, red_zone) = (self.start().sp, std::cell::OnceCell::new());
        let read_red_zone = || {
            let words = memory?.read_words(sp.checked_sub(RED_ZONE)?, RED_ZONE as usize + 16);
            (words.get(16..)? == [self.stack_word(sp)?, self.stack_word(sp + 8)?]).then_some(words)
        };
        let below = |address: u64| {
            red_zone.get_or_init(read_red_zone).as_ref()?.get(address.checked_sub(sp - RED_ZONE)? as usize / 8).copied()
        };
        function.accesses(self.ip, &self.registers, &|address| {
            if address < sp { below(address) } else { self.stack_word(address) }
        })
    }

    pub fn stack_word(&self, address: u64) -> Option<u64> {
        Fields(self.stack.get(address.checked_sub(self.start().sp)? as usize..)?).word()
    }
}

//! Paths to the local variables in a stack frame.

use std::ops::Range;

use gimli::{Operation, constants as dw};

use super::path::{descend, spell};
use super::types::Type;
use crate::dwarf::Entry;
use crate::unwind::register_below_cfa;
use crate::x86_64::STACK_POINTER;
use crate::{DebugInfo, FileAddr};

impl DebugInfo {
    /// The path to the local at `address`, in a frame of the function at `pc` that reaches from its stack pointer to its
    /// canonical frame address. Only variables in scope at `pc` count, since slots are reused.
    pub fn path_in_frame(&self, pc: FileAddr, frame: Range<u64>, address: u64) -> Option<String> {
        let (offset_from_cfa, frame_bytes) =
            (address.wrapping_sub(frame.end) as i64, frame.end.wrapping_sub(frame.start) as i64);
        let scopes = self.scopes_at(pc);
        let below_cfa = |register| {
            register_below_cfa(&self.binary, pc, register).or((register == STACK_POINTER).then_some(frame_bytes))
        };
        let from_register = |register, offset: i64| offset.checked_sub(below_cfa(register)?);
        let frame_base = match scopes.first()?.operation(dw::DW_AT_frame_base) {
            Some(Operation::CallFrameCFA) => Some(0),
            Some(Operation::Register { register }) => from_register(register, 0),
            Some(Operation::RegisterOffset { register, offset, .. }) => from_register(register, offset),
            _ => None,
        };
        let path_in = |variable: Entry<'_>| {
            let start = match variable.operation(dw::DW_AT_location)? {
                Operation::FrameOffset { offset } => frame_base?.checked_add(offset)?,
                Operation::RegisterOffset { register, offset, .. } => from_register(register, offset)?,
                _ => return None,
            };
            let offset = u64::try_from(offset_from_cfa.checked_sub(start)?).ok()?;
            let of_type = Type::of(&variable).filter(|of_type| of_type.size().is_some_and(|size| offset < size))?;
            Some(spell(&variable.name()?, &descend(of_type, offset, |_| false).steps))
        };
        // Outermost first: an inlined callee's parameter can occupy the very slot of the user's variable.
        scopes.iter().flat_map(Entry::locals).find_map(path_in)
    }
}

//! What the crate knows about x86-64: registers, the state after a call, and a few instruction shapes.

use gimli::{CfaRule, Register, RegisterRule, X86_64};

use crate::call_frames::Row;

pub(crate) const MACHINE: object::elf::Machine = object::elf::EM_X86_64;
pub(crate) const PAGE_SIZE: u64 = 4096;
pub(crate) const WORD: u64 = 8;
/// The saved frame pointer and the return address, which the frame pointer points at.
pub(crate) const FRAME_RECORD_SIZE: u64 = 2 * WORD;
pub(crate) const LONGEST_CALL: usize = 7;

pub(crate) const STACK_POINTER: Register = X86_64::RSP;
pub(crate) const FRAME_POINTER: Register = X86_64::RBP;
pub(crate) const RETURN_ADDRESS: Register = X86_64::RA;

/// True if only the return address has been pushed.
pub(crate) fn is_state_after_call(row: &Row) -> bool {
    *row.cfa() == CfaRule::RegisterAndOffset { register: STACK_POINTER, offset: 8 }
        && row.register(RETURN_ADDRESS) == Some(RegisterRule::Offset(-8))
        && row
            .registers()
            .all(|(register, rule)| *register == RETURN_ADDRESS || !matches!(rule, RegisterRule::Offset(_)))
}

pub(crate) enum Call {
    /// The target, relative to the return address.
    Direct(i64),
    Indirect,
}

/// The call instruction that `code` ends with, if it can be read as one.
pub(crate) fn call_ending(code: &[u8; LONGEST_CALL]) -> Option<Call> {
    if let [.., 0xe8, a, b, c, d] = *code {
        return Some(Call::Direct(i32::from_le_bytes([a, b, c, d]).into()));
    }
    let is_indirect_call = |instruction: &[u8]| {
        let [0xff, modrm, rest @ ..] = instruction else { return false };
        let (mode, operation, base) = (modrm >> 6, modrm >> 3 & 7, modrm & 7);
        let has_index = mode != 3 && base == 4;
        let base = if has_index { rest.first().map_or(0, |sib| sib & 7) } else { base };
        let displacement = match (mode, base) {
            (0, 5) | (2, _) => 4,
            (1, _) => 1,
            _ => 0,
        };
        operation == 2 && rest.len() == usize::from(has_index) + displacement
    };
    (0..LONGEST_CALL).any(|start| is_indirect_call(&code[start..])).then_some(Call::Indirect)
}

/// The targets of whatever can be read as a long jump in `code`, which begins at `start`.
pub(crate) fn jump_targets(code: &[u8], start: u64) -> impl Iterator<Item = u64> {
    let jumps = (start + 5..).zip(code.array_windows()).filter(|(_, bytes)| bytes[0] == 0xe9);
    jumps.map(|(next, &[_, a, b, c, d])| next.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into()))
}

/// True if `function` starts by setting up a frame pointer that is still in place at `offset`.
pub(crate) fn has_frame_pointer_at(function: &[u8], offset: usize) -> bool {
    const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
    const PUSH_RBP_MOV_RBP_RSP: &[u8] = &[0x55, 0x48, 0x89, 0xe5];
    const RET: u8 = 0xc3;
    let body = function.strip_prefix(ENDBR64).unwrap_or(function).strip_prefix(PUSH_RBP_MOV_RBP_RSP);
    body.is_some_and(|body| offset >= function.len() - body.len()) && function.get(offset) != Some(&RET)
}

/// The bytes that the prologue at the start of `code` reserves for locals, or 0 if that is not evident.
pub(crate) fn reserved_stack(code: &[u8]) -> u64 {
    let reservation = (0..code.len().min(64)).find_map(|start| match code[start..] {
        [0x48, 0x83, 0xec, size, ..] if size < 0x80 => Some(size.into()),
        [0x48, 0x83, 0xc4, 0x80, ..] => Some(128),
        [0x48, 0x81, 0xec, a, b, c, 0, ..] => Some(u32::from_le_bytes([a, b, c, 0]).into()),
        _ => None,
    });
    reservation.unwrap_or(0)
}

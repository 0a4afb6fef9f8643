//! Recovers an unknown frame pointer by finding the frame record that it points at.
//!
//! A frame's unwritten locals hold stale records of earlier calls. So the scan starts above the locals that the
//! prologue reserves, and a record counts only if its call could have entered this function.

use super::{Read, Unwinder};
use crate::x86_64::{self, Call, FRAME_RECORD_SIZE, LONGEST_CALL, WORD};
use crate::{Binary, FileAddr};

const SCANNED_WORDS: u64 = 256;

impl Unwinder {
    /// The frame pointer of the function at `address`, which has pushed `pushed_size` bytes and is now at `sp`.
    pub(super) fn find_frame_record(
        &self,
        binary: &Binary,
        address: FileAddr,
        pushed_size: u64,
        sp: u64,
        read: &mut Read<'_>,
    ) -> Option<u64> {
        let function = binary.function_at(address)?;
        let reserved = x86_64::reserved_stack(binary.bytes(function.start..address)?);
        let lowest = sp.checked_add(reserved)?.checked_add(pushed_size.saturating_sub(FRAME_RECORD_SIZE))?;
        for index in 0..SCANNED_WORDS {
            let record = lowest.checked_add(index * WORD)?;
            let return_address = read(record.checked_add(WORD)?)?;
            let Some((caller, site, call)) = self.call_before(return_address) else { continue };
            let is_same_binary = caller.id == binary.id;
            let could_have_entered = match call {
                // The record is just where the prologue put it, so a different target means a tail call.
                _ if index == 0 && reserved > 0 && !(is_same_binary && function.contains(&site)) => true,
                Call::Direct(distance) => {
                    let target = FileAddr(site.0.wrapping_add(1).wrapping_add_signed(distance));
                    (is_same_binary && target == function.start) || (!is_same_binary && caller.is_plt(target))
                }
                Call::Indirect => !(is_same_binary && function.contains(&site)),
            };
            if could_have_entered {
                return Some(record);
            }
        }
        None
    }

    /// The call that returns to `return_address`, with its binary and the address of its last byte.
    pub(super) fn call_before(&self, return_address: u64) -> Option<(&Binary, FileAddr, Call)> {
        let (binary, site) = self.code_at(return_address.checked_sub(1)?)?;
        let code = binary.elf.bytes_from(site.0.checked_sub(LONGEST_CALL as u64 - 1)?)?;
        Some((binary, site, x86_64::call_ending(code.first_chunk()?)?))
    }
}

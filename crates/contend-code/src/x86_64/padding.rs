//! The filler that aligns functions, where a probe can put a jump that nothing else will run.

use std::ops::Range;

use super::listing::instructions_at;
use super::op::{Flow, flow_of, is_filler};
use crate::Image;

const FUNCTION_ALIGNMENT: u64 = 16;
const MAX_INSTRUCTION_SIZE: u64 = 15;
/// Decodings that start this far back have nearly always fallen into step by the time that they reach the filler.
const RUN_UP: u64 = 64;

/// The filler at the start of `gap`, which runs from the end of one function to the next known one.
pub fn filler_in(image: &Image, gap: Range<u64>) -> Range<u64> {
    let reach = |limit: u64| {
        let filler = instructions_at(image, gap.start).take_while(|next| is_filler(next) && next.next_ip() <= limit);
        filler.take(64).last().map_or(gap.start, |last| last.next_ip())
    };
    // Code that nobody told us of may begin with no-ops, but not before the next boundary.
    let end = match reach(gap.end) {
        end if end == gap.end => end,
        _ => reach(gap.end.min(gap.start.next_multiple_of(FUNCTION_ALIGNMENT))),
    };
    gap.start..end
}

/// The filler just before the function at `start`, if a return or a jump precedes it.
///
/// Where the previous function begins is not known. But one of any fifteen consecutive bytes starts an instruction, so
/// what the decodings from all of them agree on is true.
pub fn dead_filler_before(image: &Image, start: u64) -> Option<Range<u64>> {
    let first = start.checked_sub(RUN_UP).filter(|_| start.is_multiple_of(FUNCTION_ALIGNMENT))?;
    image.bytes(first..start)?;
    let mut agreed = None;
    for from in first..first + MAX_INSTRUCTION_SIZE {
        let (mut end, mut dead_from) = (from, None);
        for instruction in instructions_at(image, from).take_while(|instruction| instruction.ip() < start) {
            end = instruction.next_ip();
            if !is_filler(&instruction) {
                let leaves = matches!(flow_of(&instruction), Flow::Return | Flow::Jump(_) | Flow::Indirect);
                dead_from = leaves.then_some(end);
            }
        }
        // A decoding that breaks down, or runs across the function's start, began inside an instruction.
        if end == start && *agreed.get_or_insert(dead_from?) != dead_from? {
            return None;
        }
    }
    agreed.filter(|&from| start - from < FUNCTION_ALIGNMENT).map(|from| from..start)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dead_before(tail: &[u8]) -> Option<Range<u64>> {
        let code = [&vec![0x50; 128 - tail.len()], tail, &[0xc3]].concat();
        dead_filler_before(&Image { segments: vec![(0, &code)] }, 128)
    }

    #[test]
    fn filler_is_dead_only_behind_a_real_return() {
        assert_eq!(dead_before(&[0xc3, 0x0f, 0x1f, 0x44, 0, 0]), Some(123..128));
        // mov ebx, eax
        assert_eq!(dead_before(&[0x89, 0xc3, 0x0f, 0x1f, 0x44, 0, 0]), None);
    }
}

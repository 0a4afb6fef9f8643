//! The innermost loop: runs records, and deals with their hits itself.
//!
//! It is bound by its number of instructions, and checking its five indices takes a third of them and the registers
//! that would keep the rest out of memory. So it uses pointers, and each table's own module keeps its indices right.

#![allow(unsafe_code)]

use crate::blocks::{Blocks, Packed};
use crate::front::{Front, Slot, hint};
use crate::quick::{Cursor, LINE_BYTES, Stop};
use crate::shadow::Stamp;
use crate::vector::prefetch;

/// The records were written on another of the host's cores, and take long to come.
const WORDS_AHEAD: usize = 256;

/// A front's tables. They are valid until the front is next borrowed.
struct Tables {
    hints: *const u16,
    slots: *mut Slot,
    stamps: *mut Stamp,
    /// Indexed by the stamps that are ready.
    returns: *mut Stamp,
}

impl Tables {
    #[inline(always)]
    fn of(front: &mut Front) -> Tables {
        let (hints, slots, cache) = front.tables();
        let (stamps, returns) = (cache.stamps.as_mut_ptr(), cache.shadow.returns());
        Tables { hints: hints.as_ptr(), slots: slots.as_mut_ptr(), stamps, returns }
    }
}

#[cold]
#[inline(always)]
fn rarely() {}

/// `miss` takes any other access. It must use one stamp, and make none ready, unless it returns [`Stop::Difficult`].
#[inline(always)]
pub fn run(
    front: &mut Front,
    blocks: &mut Blocks,
    words: &[u64],
    cursor: &mut Cursor,
    base: u64,
    mut miss: impl FnMut(&mut Front, &Packed, u64) -> Option<Stop>,
) -> Stop {
    let (entries, all) = blocks.tables();
    let first_stamp = front.cache.shadow.now as usize;
    let (mut now, end_stamp) = (first_stamp, first_stamp + front.cache.shadow.supply() as usize);
    let (mut left, mut cycles, mut made) = (&words[cursor.position..], cursor.cycles_left, cursor.made);
    let (mut tables, mut stop) = (Tables::of(front), Stop::BetweenRecords);
    'records: while cycles > 0
        && let Some(block) = left.first().and_then(|&header| entries.get_mut(header as usize))
        && let Some((record, rest)) = left.split_at_checked(block.quick_words())
        && now + usize::from(block.count) <= end_stamp
    {
        prefetch(rest.as_ptr().wrapping_add(WORDS_AHEAD));
        let first = all.as_ptr().wrapping_add(block.first as usize);
        let (mut next, end) = (first.wrapping_add(made), first.wrapping_add(block.count.into()));
        while next != end {
            // SAFETY: `Blocks` keeps each entry's accesses within `all`, and their words within its record. `Front`
            // keeps each hint below the number of slots and of stamps. `now` is below `end_stamp`, and so is ready.
            unsafe {
                let access = &*next;
                let address =
                    record.get_unchecked(usize::from(access.word)).wrapping_add(access.offset).wrapping_add(base);
                let (line, writes) = (address / LINE_BYTES, usize::from(access.writes));
                let index = usize::from(*tables.hints.add(hint(line)));
                let slot = &mut *tables.slots.add(index);
                if access.fits(address) && slot.tags[writes] == line {
                    slot.masks[writes] |= access.mask(address);
                    *tables.returns.wrapping_add(now) = tables.stamps.add(index).replace(now as Stamp);
                } else {
                    rarely();
                    front.cache.shadow.now = now as Stamp;
                    if let Some(reason) = miss(front, access, address) {
                        let is_made = usize::from(reason == Stop::QueueIsFull);
                        (stop, made, now) = (reason, next.offset_from_unsigned(first) + is_made, now + is_made);
                        break 'records;
                    }
                    tables = Tables::of(front);
                }
            }
            (next, now) = (next.wrapping_add(1), now + 1);
        }
        block.runs += 1;
        (left, cycles, made) = (rest, cycles - i64::from(block.cycles), 0);
    }
    (cursor.position, cursor.made, cursor.cycles_left) = (words.len() - left.len(), made, cycles);
    (cursor.accesses, front.cache.shadow.now) = (cursor.accesses + (now - first_stamp) as u64, now as Stamp);
    stop
}

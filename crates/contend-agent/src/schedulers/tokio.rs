//! Reads the id of a tokio task.
//!
//! A task's header points at a table of seven functions and three offsets, one of which is the id's. None of that is
//! public, so each pointer is checked before it is followed, and a table of another shape is reported and not read.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use contend_abi::{Kind, MarkWord};

use crate::{marks, thread};

/// In words. A header is longer than this in every version.
const VTABLE_IN_HEADER: usize = 2;
const FUNCTIONS: usize = 7;
const LEAST_HEADER_BYTES: usize = 32;
const MOST_HEAD_BYTES: usize = 8192;

/// Of the process that loaded the code, for its forks too.
static VTABLES: [[AtomicUsize; 2]; 4] = [const { [AtomicUsize::new(0), AtomicUsize::new(0)] }; 4];

#[derive(Clone, Copy)]
pub struct Layout {
    id_offset: u32,
    is_blocking: bool,
}

/// Takes over the recorder's word on where tables may be.
pub fn learn_vtables(process: &contend_abi::Process) {
    for (own, told) in VTABLES.iter().flatten().zip(process.vtables.iter().flatten()) {
        own.fetch_max(told.load(Relaxed) as usize, Relaxed);
    }
}

#[inline(never)]
fn layout(vtable: usize) -> Option<Layout> {
    type Vtable = [usize; FUNCTIONS + 3];
    let is_inside = |[start, end]: &[AtomicUsize; 2]| {
        start.load(Relaxed) <= vtable && vtable.saturating_add(size_of::<Vtable>()) <= end.load(Relaxed)
    };
    // SAFETY: the recorder found this range to be a part of the module's data.
    let table =
        (vtable.is_multiple_of(8) && VTABLES.iter().any(is_inside)).then(|| unsafe { &*(vtable as *const Vtable) })?;
    let [ref functions @ .., trailer, scheduler, id] = *table;
    let is_understood = functions.iter().all(|&function| function > MOST_HEAD_BYTES)
        && (LEAST_HEADER_BYTES..=id).contains(&scheduler)
        && id < trailer.min(MOST_HEAD_BYTES)
        && trailer < 1 << 32
        && (scheduler | id | trailer).is_multiple_of(8);
    // Every scheduler of futures is one pointer, and the blocking pool's is not.
    is_understood.then(|| Layout { id_offset: id as u32, is_blocking: id - scheduler != size_of::<usize>() })
}

/// # Safety
/// `header` must point at a live task.
#[inline(always)]
pub unsafe fn note(kind: Kind, index: u32, header: usize) {
    // SAFETY: see `VTABLE_IN_HEADER`.
    let (vtable, last) = (unsafe { (header as *const usize).add(VTABLE_IN_HEADER).read() }, &thread::local().vtable);
    if last.get().0 != vtable || vtable == 0 {
        let Some(layout) = layout(vtable) else {
            return marks::push_word(MarkWord::new(Kind::Unreadable, 0, index), false, []);
        };
        last.set((vtable, layout));
    }
    let Layout { id_offset, is_blocking } = last.get().1;
    // SAFETY: the table says that the task reaches beyond this offset.
    let id = unsafe { ((header + id_offset as usize) as *const u64).read() };
    marks::push_word(MarkWord::new(kind, 1, index), false, [[id, is_blocking.into()]]);
}

//! Sees libgomp run the bodies of regions and tasks.
//!
//! libgomp tells no tool, and a body often ends in a jump to other code, so its end cannot be probed. Instead libgomp
//! is handed a thunk in the body's place. Each body has its own, so its data is passed on untouched.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{AcqRel, Acquire};

use contend_abi::Kind;

use crate::{arch, marks};

pub const THUNKS: usize = 2048;
const IS_TASK: usize = 1 << 63;

static BODIES: [AtomicUsize; THUNKS] = [const { AtomicUsize::new(0) }; THUNKS];

/// What libgomp should call instead of `body`; or that itself, if it is a thunk already or there is none left.
pub fn wrap(body: usize, is_task: bool) -> usize {
    let (first, entry) = (arch::thunks as *const () as usize, body | if is_task { IS_TASK } else { 0 });
    if body == 0 || body.wrapping_sub(first) < THUNKS * arch::THUNK_BYTES {
        return body;
    }
    let is_ours = |index: &usize| match BODIES[*index].load(Acquire) {
        0 => BODIES[*index].compare_exchange(0, entry, AcqRel, Acquire).err().is_none_or(|other| other == entry),
        other => other == entry,
    };
    let start = body.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
    (start..start + THUNKS)
        .map(|index| index % THUNKS)
        .find(is_ours)
        .map_or(body, |index| first + index * arch::THUNK_BYTES)
}

pub extern "C" fn run(data: usize, index: u32) {
    let entry = BODIES[index as usize % THUNKS].load(Acquire);
    marks::push(Kind::Body, [[(entry & !IS_TASK) as u64, (entry & IS_TASK != 0).into()]]);
    // SAFETY: the program gave libgomp this function to call with this argument.
    unsafe { core::mem::transmute::<usize, extern "C" fn(usize)>(entry & !IS_TASK)(data) };
    marks::push_exit(Kind::Body);
}

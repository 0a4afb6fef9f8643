//! Follows user-level schedulers in a program that was not changed for it.
//!
//! The recorder probes a few of a scheduler's functions at start-up, and these handlers read their arguments. No
//! symbol of a scheduler is interposed, so a program that looks for one finds what it would have found.

pub mod gomp;
mod ompt;
pub mod parking;
pub mod tokio;

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64};

use contend_abi::{Header, Hook, Kind, Survey};

use crate::interpose::dlvsym;
use crate::{arch, clock, kernel, marks, process};

/// A busy or stopped recorder delays the program's start by no more than this.
const LONGEST_SURVEY_NS: u64 = 1_000_000_000;

/// Until then, a `longjmp` cannot change stacks.
static HAS_FIBERS: AtomicBool = AtomicBool::new(false);
static POINTER_GUARD: AtomicU64 = AtomicU64::new(0);

/// The symbol is looked up only where it must exist. A failed look-up allocates, which would move the program's heap.
pub fn find_pointer_guard() {
    // SAFETY: the names end in a zero byte, and either place holds a word.
    let guard = unsafe {
        let exported =
            || (dlvsym(0, c"__pointer_chk_guard".as_ptr(), c"GLIBC_PRIVATE".as_ptr()) as *const u64).as_ref();
        match ((arch::thread_pointer() + arch::POINTER_GUARD) as *const u64).read() {
            0 => exported().copied().unwrap_or(0),
            guard => guard,
        }
    };
    POINTER_GUARD.store(guard, Relaxed);
}

/// Only the recorder reads symbols, so it is asked, once for each executable.
pub fn are_linked_in(header: &Header) -> bool {
    let (Some((_, process)), Some(executable)) = (process::current(), kernel::executable()) else { return false };
    let key = executable
        .into_iter()
        .fold(1u64, |hash, part| (hash.rotate_left(29) ^ part).wrapping_mul(0x9e37_79b9_7f4a_7c15))
        & !3;
    let known = &header.surveys[(key >> 40) as usize % header.surveys.len()];
    let mut answer = known.load(Relaxed) ^ key;
    if answer > 3 {
        let limit = clock::now() + clock::ticks(LONGEST_SURVEY_NS);
        process.survey.store(Survey::Asked as u32, Release);
        process::await_recorder(|| process.survey.load(Acquire) != Survey::Asked as u32 || clock::now() > limit);
        answer = process.survey.load(Acquire).into();
        known.store(key | answer, Relaxed);
    }
    answer == Survey::HasScheduler as u64
}

pub extern "C" fn enter(word: u32, arguments: &mut [usize; 3], sp: u64) {
    let Some((hook, index)) = Hook::from_word(word) else { return };
    let [first, second, third] = *arguments;
    let switch = |target: u64| marks::push(Kind::FiberSwitch, [[target, sp]]);
    let make = |stack: [u64; 2], function: usize| {
        HAS_FIBERS.store(true, Relaxed);
        marks::push(Kind::FiberMake, [stack, [function as u64, 0]]);
    };
    // SAFETY: these are the arguments that the probed function itself is about to read.
    unsafe {
        match hook {
            Hook::TokioPoll => tokio::note(Kind::Poll, index, first),
            Hook::TokioSchedule => tokio::note(Kind::PollWake, index, first),
            Hook::TokioComplete => tokio::note(Kind::PollComplete, index, first),
            Hook::MakeContext => make(arch::context_stack(first), second),
            Hook::SwapContext => switch(arch::context_sp(second)),
            Hook::SetContext => switch(arch::context_sp(first)),
            Hook::LongJump if HAS_FIBERS.load(Relaxed) => {
                switch(arch::jump_buffer_sp(first, POINTER_GUARD.load(Relaxed)))
            }
            Hook::LongJump => {}
            Hook::BoostMake => make([first.wrapping_sub(second) as u64, second as u64], third),
            Hook::BoostJump => switch(first as u64),
            Hook::GompRegion | Hook::GompTask => arguments[0] = gomp::wrap(first, hook == Hook::GompTask),
            Hook::GompWait => marks::push(Kind::BodyWait, []),
            Hook::ParkingLock => parking::enter(first, sp as usize),
        }
    }
}

pub extern "C" fn exit(word: u32, _: &mut [usize; 3], _: u64) {
    marks::push_exit(if word == Hook::GompWait.word(0) { Kind::BodyWait } else { Kind::Poll });
}

//! Writes marks to the thread's call ring.
//!
//! A user placed these, or a task's time depends on them, so a full ring is worth a short wait. A recorder that makes
//! no room within that time is not waited for again until it has: the marks are counted as lost.

use core::sync::atomic::Ordering::{Acquire, Relaxed};

use contend_abi::{CALL_CELLS, CallEvent, CallRing, Kind, MarkWord, Record};

use crate::calls::MARGIN;
use crate::{arch, clock, kernel, process, thread};

const LONGEST_WAIT_NS: u64 = 100_000_000;
const CELLS_AHEAD: usize = 64;

#[inline(always)]
fn has_room(ring: &CallRing) -> bool {
    ring.head.load(Relaxed) + MARGIN < ring.limit.load(Acquire)
}

#[inline(always)]
fn write<const PAIRS: usize>(ring: &CallRing, time: u64, word: u32, is_exit: bool, pairs: [[u64; 2]; PAIRS]) {
    let position = arch::fetch_add_own(&ring.head, 1 + PAIRS as u64);
    // The recorder has the lines ahead in its cache, and the program's next atomic instruction would wait for them.
    arch::prefetch_to_write(&ring.cells[(position as usize + CELLS_AHEAD) % CALL_CELLS]);
    ring.fill_with(position, CallEvent { time, function: word, is_exit, sp: 0 }, pairs);
}

#[inline(always)]
pub fn push_word<const PAIRS: usize>(MarkWord(word): MarkWord, is_exit: bool, pairs: [[u64; 2]; PAIRS]) {
    let local = thread::local();
    match local.calls.get() {
        Some(ring) if local.life.get() == process::life() && has_room(ring) => {
            write(ring, arch::cycles(), word, is_exit, pairs)
        }
        _ => push_slowly(word, is_exit, pairs),
    }
}

#[inline(always)]
pub fn push<const PAIRS: usize>(kind: Kind, pairs: [[u64; 2]; PAIRS]) {
    push_word(MarkWord::new(kind, PAIRS, 0), false, pairs);
}

/// Closes the innermost open mark of this kind.
#[inline(always)]
pub fn push_exit(kind: Kind) {
    push_word(MarkWord::new(kind, 0, 0), true, []);
}

#[cold]
#[inline(never)]
fn push_slowly<const PAIRS: usize>(word: u32, is_exit: bool, pairs: [[u64; 2]; PAIRS]) {
    let Some(ring) = thread::call_ring() else { return };
    // A wait counts neither to what is ending nor to what is beginning.
    let before = clock::now();
    if has_room(ring) || await_room(ring, before) {
        write(ring, if is_exit { before } else { clock::now() }, word, is_exit, pairs);
    } else {
        arch::fetch_add_own(&ring.lost, 1);
    }
}

#[inline(never)]
fn await_room(ring: &CallRing, start: u64) -> bool {
    let (local, limit) = (thread::local(), ring.limit.load(Relaxed));
    if local.given_up_at.get() != limit && process::may_call_kernel() && !kernel::is_real_time() {
        process::await_recorder(|| has_room(ring) || clock::now().wrapping_sub(start) > clock::ticks(LONGEST_WAIT_NS));
        let end = clock::now();
        local.outside.set(local.outside.get().wrapping_add(end.saturating_sub(start)));
        if let Some(thread) = thread::current() {
            thread::exclusively(thread, || _ = thread.ring.push(Record::Hold { start, end }));
        }
    }
    let has_room = has_room(ring);
    local.given_up_at.set(if has_room { 0 } else { limit });
    has_room
}

/// Whether the program has asked for the recording to pause. Exits and schedulers' steps are recorded regardless,
/// since what follows makes no sense without them.
#[inline(always)]
pub fn is_stopped() -> bool {
    process::session().is_none_or(|session| session.header().is_stopped.load(Relaxed) != 0)
}

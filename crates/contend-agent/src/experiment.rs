//! A thread's part in an experiment: timing strips of passes, and standing still in another's solo window.
//!
//! Live probes only count down. When a counter reaches zero, the passes since the last such moment form a strip. Each
//! counter's stride adapts until strips last a few microseconds: long against the clock, short against a window.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use contend_abi::{Plan, Process, Record, Role, Thread, TickWord};

use crate::thread::Local;
use crate::{arch, clock, kernel, process, thread};

const STRIP_NS: u64 = 3000;
const STRIPS_PER_WINDOW: u64 = 128;
const LONGEST_STRIDE: i32 = 16384;
/// No plan, however damaged, holds a thread for longer.
const LONGEST_HOLD_NS: u64 = 50_000_000;

/// Whether a thread may be in a trampoline.
static HAS_RUN: AtomicBool = AtomicBool::new(false);

/// Keeps live probes from going in, and waits for any that are in to come out. A stopped recorder is not waited for.
pub fn suspend() -> Option<&'static Process> {
    let (_, process) = process::current()?;
    process.delicate.fetch_add(1, SeqCst);
    let limit = clock::now() + clock::ticks(200_000_000);
    process::await_recorder(|| process.patching.load(SeqCst) == 0 || clock::now() > limit);
    Some(process)
}

/// The same, for the rest of the process's life, and with time for a held or preempted thread to leave its trampoline.
pub fn end_for_good() -> Option<&'static Process> {
    let process = suspend()?;
    if HAS_RUN.swap(false, Relaxed) {
        let limit = clock::now() + clock::ticks(LONGEST_HOLD_NS);
        process::await_recorder(|| clock::now() > limit);
        HAS_RUN.store(false, Relaxed);
    }
    Some(process)
}

pub extern "C" fn tick(word: u32, _: usize) {
    if !HAS_RUN.load(Relaxed) {
        HAS_RUN.store(true, Relaxed);
    }
    let (word, local) = (TickWord(word), thread::local());
    let (Some(thread), Some(session)) = (thread::current(), process::session()) else {
        return local.countdowns[word.counter()].set(i32::MAX);
    };
    let (plan, now) = (&session.header().plan, clock::now());
    let window = plan.window_at(now);
    if local.serial.replace(plan.serial()) == plan.serial() {
        let ticks = now.saturating_sub(local.strip_start.get());
        if window.is_some() {
            record_strip(thread, local, word, ticks);
        }
        let is_solo = window.is_some_and(|(role, _)| role != Role::Everyone);
        let target = clock::ticks(STRIP_NS).max(plan.window_ticks() / STRIPS_PER_WINDOW);
        adapt(&local.strides[word.counter()], ticks.saturating_sub(local.outside.get()), target, is_solo);
    }
    hold_at(plan, now);
    for (countdown, stride) in local.countdowns.iter().zip(&local.strides) {
        stride.set(stride.get().max(1));
        countdown.set(stride.get());
    }
    local.outside.set(0);
    local.strip_start.set(clock::now());
}

fn record_strip(thread: &Thread, local: &Local, word: TickWord, ticks: u64) {
    let passes_of =
        |counter: usize| local.strides[counter].get().saturating_sub(local.countdowns[counter].get()) as u32;
    let mut company = 0;
    for (counter, total) in thread.passes.iter().enumerate().filter(|&(counter, _)| passes_of(counter) != 0) {
        total.store(total.load(Relaxed).wrapping_add(passes_of(counter)), Relaxed);
        company |= 1 << counter;
    }
    let Ok(ticks) = u32::try_from(ticks) else { return };
    let strip = Record::Strip {
        block: word.block(),
        start: local.strip_start.get(),
        ticks,
        outside: local.outside.get().min(ticks.into()) as u32,
        passes: passes_of(word.counter()),
        company: company & !(1 << word.counter()),
    };
    thread::exclusively(thread, || _ = thread.ring.push(strip));
}

/// A soloist keeps its strides, so that it does the same work per strip as beside the others, unless it would flood
/// its ring.
fn adapt(stride: &core::cell::Cell<i32>, ticks: u64, target: u64, is_solo: bool) {
    if ticks < if is_solo { target / 10 } else { target / 2 } {
        stride.set((stride.get() * 2).min(LONGEST_STRIDE));
    } else if !is_solo && ticks > target * 3 {
        stride.set(stride.get() / 2);
    }
}

/// A place where the thread may be held, outside any probe. Costs one load between experiments.
#[inline(always)]
pub fn hold_point() {
    if let Some(session) = process::session().filter(|session| session.header().plan.serial() != 0)
        && thread::current().is_some()
    {
        hold_at(&session.header().plan, clock::now());
    }
}

#[inline(never)]
fn hold_at(plan: &Plan, now: u64) {
    let local = thread::local();
    local.hold_is_due.set(false);
    let Some((role, end)) = plan.window_at(now) else { return };
    let is_held = match role {
        Role::Everyone => false,
        Role::Cpu(cpu) => arch::cpu() != cpu,
        Role::Thread(slot) => local.slot_index.get() != slot,
    };
    if !is_held || end.wrapping_sub(now) > clock::ticks(LONGEST_HOLD_NS) {
        return;
    }
    if local.locks_held.get() != 0 {
        return local.hold_is_due.set(true);
    }
    let Some(thread) = thread::current().filter(|_| process::may_call_kernel() && !kernel::is_real_time()) else {
        return;
    };
    let mut time = now;
    // The second test ends the hold if the clock steps back.
    while time < end && time >= now {
        // A sleep overshoots by the timer slack.
        match clock::microseconds(end - time).saturating_sub(80) {
            sleep @ 200.. if matches!(role, Role::Thread(_)) => kernel::sleep(sleep),
            _ => (0..4).for_each(|_| core::hint::spin_loop()),
        }
        time = clock::now();
    }
    local.outside.set(local.outside.get().wrapping_add(time.saturating_sub(now)));
    thread::exclusively(thread, || _ = thread.ring.push(Record::Hold { start: now, end: time }));
}

//! The start and the end of threads and processes.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, Release};

use contend_abi::accesses::{Caller, Event, LONGEST_STACK, Moment};
use libc::{CLONE_CHILD_CLEARTID, CLONE_SETTLS, CLONE_THREAD, CLONE_VFORK, CLONE_VM, SIGCHLD};

use super::Arguments;
use crate::handover::CoreSet;
use crate::note::Note;
use crate::x86_64::heap::Allocations;
use crate::x86_64::kernel::{self, Errno, Outcome};
use crate::x86_64::process::{Process, fixed};
use crate::x86_64::signals::set_mask;
use crate::x86_64::thread::{Home, RAX, RBP, RSP, Thread};

/// The kernel is not told how large a thread's stack is. One that is not a mapping of its own is taken to be this.
const SMALL_STACK: u64 = 16 * 1024;

extern "C" fn start_thread(home: u64) -> ! {
    // SAFETY: the parent passed this thread's home, and has let go of it.
    let thread = unsafe { (*(home as *const Home)).thread() };
    thread.home.move_in();
    if let Some(numbers) = thread.unannounced.take() {
        thread.locked(|_, process| process.announce(Some(numbers), kernel::tid()));
    }
    thread.send_name();
    set_mask(thread.signals.first_mask);
    thread.run()
}

impl Thread {
    /// Sends the first record of a new stream.
    pub fn begin_stream(&mut self, allowed: CoreSet, core: Option<u32>, after: Option<Moment>, stack: Range<u64>) {
        let core = self.place(allowed, core);
        self.stack = stack.clone();
        self.outbox.send(Event::Start { core, after, stack });
        self.report_pinning();
        self.outbox.publish();
    }

    pub(super) fn clone(&mut self, number: i64, arguments: Arguments) -> Outcome {
        let arguments = match number {
            libc::SYS_fork => [SIGCHLD as u64, 0, 0, 0, 0, 0],
            libc::SYS_vfork => [(CLONE_VM | CLONE_VFORK | SIGCHLD) as u64, 0, 0, 0, 0, 0],
            _ => arguments,
        };
        // libc's `clone` is a leaf without unwind information, so the caller is the one that called it.
        let (sp, fp) = (self.cpu.registers[RSP], self.cpu.registers[RBP]);
        if arguments[0] as i32 & CLONE_THREAD != 0
            && let &[ip, ref stack @ ..] = kernel::words(sp, LONGEST_STACK)
        {
            self.outbox.send(Event::Spawn { caller: Caller { ip, sp: sp + 8, fp, stack } });
        }
        let (after, waits) = (self.outbox.release(&[]), arguments[0] as i32 & CLONE_VFORK != 0);
        if waits {
            self.outbox.send(Event::Sleep);
            self.outbox.publish();
        }
        let outcome = self.hold_signals().and_then(|mask| {
            let shares_memory = arguments[0] as i32 & CLONE_VM != 0;
            let outcome = if shares_memory { self.spawn(arguments, after, mask) } else { self.fork(arguments, after) };
            set_mask(mask);
            outcome
        });
        if waits && outcome != Ok(0) {
            self.outbox.send(Event::Resume { after: None });
        }
        outcome
    }

    /// Gives a child what its `clone` asked for.
    fn become_child(&mut self, [flags, stack, _, child_tid, tls, _]: Arguments) {
        self.cpu.registers[RAX] = 0;
        if stack != 0 {
            self.cpu.registers[RSP] = stack;
        }
        if flags as i32 & CLONE_SETTLS != 0 {
            self.cpu.fs_base = tls;
        }
        self.cleared_at_exit = if flags as i32 & CLONE_CHILD_CLEARTID != 0 { child_tid } else { 0 };
    }

    fn fork(&mut self, arguments: Arguments, after: Option<Moment>) -> Outcome {
        let [flags, _, parent_tid, child_tid, ..] = arguments;
        // The child gets a copy of the runtime in which no other thread is halfway through anything.
        let outcome = self.locked(|thread, process| {
            process.note(&Note::Forking(process.image));
            let outcome =
                kernel::for_program(libc::SYS_clone, [flags & !(CLONE_SETTLS as u64), 0, parent_tid, child_tid, 0, 0]);
            if outcome == Ok(0) {
                thread.become_child(arguments);
                let others = process.homes.iter().filter(|home| !std::ptr::eq(**home, thread.home));
                others.for_each(|home| home.is_free.store(1, Relaxed));
                thread.home.tid.store(kernel::tid(), Relaxed);
                process.begin_image(thread, true);
            }
            outcome
        });
        if outcome == Ok(0) {
            self.begin_stream(self.home.affinity.get(), None, after, self.stack.clone());
            self.send_name();
            self.allocations = Allocations::new();
        }
        outcome
    }

    fn spawn(&mut self, arguments: Arguments, after: Option<Moment>, mask: u64) -> Outcome {
        let (flags, top) = (arguments[0] as i32, arguments[1]);
        let is_thread = flags & CLONE_THREAD != 0;
        let (home, tenancy, numbers) = self.locked(|thread, process| {
            let signals = thread.signals.inherit(flags, mask);
            let home = Home::occupy(&mut process.homes, &thread.cpu, signals).map_err(|_| Errno(libc::EAGAIN))?;
            // SAFETY: the child has not started.
            let child = unsafe { home.thread() };
            child.become_child(arguments);
            child.outbox.open(process);
            let stack = if top == 0 { thread.stack.clone() } else { process.stack_below(top) };
            child.begin_stream(thread.home.affinity.get(), None, after, stack);
            // Only another process itself knows what it is called in its PID namespace.
            child.unannounced = child.outbox.numbers().filter(|_| !is_thread);
            Ok((home, home.tenancy.load(Relaxed), child.outbox.numbers()))
        })?;
        let outcome = kernel::spawn(arguments, home.stack_top(), start_thread, kernel::address_of(home));
        self.locked(|_, process| match outcome {
            // The recorder must hear of a thread before its parent runs on, even if it has yet to get a processor.
            Ok(tid) if is_thread => {
                _ = home.tid.compare_exchange(0, tid as u32, Relaxed, Relaxed);
                process.announce(numbers, tid as u32);
            }
            // Unless the child has freed its home itself, which may then be another's by now.
            Ok(_) if flags & CLONE_VFORK != 0 && home.tenancy.load(Relaxed) == tenancy => {
                home.is_free.store(1, Release)
            }
            Ok(_) => {}
            Err(_) => {
                numbers.into_iter().for_each(|(_, slot)| fixed().segment.free(slot as usize));
                home.is_free.store(1, Release);
            }
        });
        outcome
    }

    pub(super) fn exit(&mut self, number: i64, status: u64) -> Outcome {
        self.hold_signals()?;
        self.send_name();
        let keys = [self.cleared_at_exit, kernel::pid().into()];
        self.outbox.release(&keys[..if number == libc::SYS_exit { 1 } else { 2 }]);
        self.close_outbox();
        if number == libc::SYS_exit_group {
            kernel::for_program(number, [status, 0, 0, 0, 0, 0])?;
        }
        kernel::exit_thread(status, &self.home.is_free)
    }
}

impl Process {
    fn stack_below(&self, top: u64) -> Range<u64> {
        let mapped = self.stacks.range(..top).next_back().filter(|(_, end)| top <= **end);
        mapped.map_or(top.saturating_sub(SMALL_STACK)..top, |(&start, &end)| start..end)
    }
}

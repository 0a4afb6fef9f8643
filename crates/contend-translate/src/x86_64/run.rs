//! A thread's main loop: into translated code, and back for whatever that cannot do.

use std::sync::atomic::Ordering::{Release, SeqCst};

use super::process::{MUST_CLEAR, fixed};
use super::thread::{Leaving, Reason, Thread};
use super::{cpuid, kernel};

impl Thread {
    pub fn run(&mut self) -> ! {
        // An address in translated code to go on at. While there is one, the thread counts as inside.
        let mut entry = None;
        loop {
            let at = entry.take().unwrap_or_else(|| self.settle());
            self.outbox.make_room();
            self.home.minus_limit.store((self.outbox.limit as u64).wrapping_neg(), SeqCst);
            if self.is_wanted() {
                self.home.summon();
            }
            let Leaving { reason, argument } = self.enter(at);
            entry = self.serve(reason, argument);
        }
    }

    fn is_wanted(&self) -> bool {
        self.has_signal() || self.home.affinity.has_changed() || MUST_CLEAR.load(SeqCst)
    }

    /// Does what has waited for the thread to be at one of the program's own instructions, and returns the way back in.
    fn settle(&mut self) -> u64 {
        loop {
            self.outbox.make_room();
            self.home.is_inside.store(true, SeqCst);
            if !self.is_wanted() {
                return fixed().resume;
            }
            self.step_outside();
            self.deliver_signal();
            self.follow_affinity();
            if MUST_CLEAR.load(SeqCst) && !self.locked(|_, process| process.try_to_clear_cache()) {
                let pause = libc::timespec { tv_sec: 0, tv_nsec: 100_000 };
                _ = kernel::own(libc::SYS_nanosleep, [kernel::address_of(&pause)]);
            }
        }
    }

    pub fn step_outside(&self) {
        self.home.is_inside.store(false, Release);
    }

    fn serve(&mut self, reason: Reason, argument: u64) -> Option<u64> {
        match reason {
            Reason::NoLink => return self.translate(Some(argument as usize)),
            Reason::NoDoor => return self.translate(None),
            Reason::Fault => self.recover_from_fault(argument),
            _ => self.cpu.pc = argument,
        }
        self.step_outside();
        match reason {
            Reason::Changed => self.locked(|_, process| process.cache.drop_path(argument)),
            Reason::SystemCall => self.system_call(),
            Reason::Cpuid => cpuid::emulate(&mut self.cpu.registers),
            Reason::Breakpoint => self.raise_breakpoint(),
            Reason::Allocated => self.end_allocation(),
            _ => {}
        }
        None
    }
}

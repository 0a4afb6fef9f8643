//! Where a hook was called from.
//!
//! Unwinding is the recorder's job. The agent copies the top of the stack now and then, and otherwise names a site by
//! its return address and stack depth.

use core::sync::atomic::AtomicI32;
use core::sync::atomic::Ordering::Relaxed;

use contend_abi::{Record, STACK_WORDS, Thread};

use crate::interpose::Real;
use crate::{arch, process};

#[derive(Clone, Copy)]
pub struct Caller {
    callee: &'static Real,
    /// Points at the return address.
    sp: usize,
    bp: usize,
}

/// Takes one from an allowance, unless it is down to `floor`. A lost race with the recorder's refill does no harm.
#[inline(always)]
pub fn spend(allowance: &AtomicI32, floor: i32) -> bool {
    let left = allowance.load(Relaxed);
    if left > floor {
        allowance.store(left - 1, Relaxed);
    }
    left > floor
}

impl Caller {
    #[inline(always)]
    pub fn new(callee: &'static Real, sp: f64, bp: f64) -> Caller {
        Caller { callee, sp: sp.to_bits() as usize, bp: bp.to_bits() as usize }
    }

    /// Runs a rare path. The caller travels there in registers, so that the common path needs no frame.
    #[inline(always)]
    pub fn aside(self, path: impl FnOnce(Caller) -> usize) -> usize {
        #[cold]
        #[inline(never)]
        fn run(path: impl FnOnce(Caller) -> usize, callee: &'static Real, sp: usize, bp: f64) -> usize {
            path(Caller { callee, sp, bp: bp.to_bits() as usize })
        }
        run(path, self.callee, self.sp, f64::from_bits(self.bp as u64))
    }

    #[inline(always)]
    fn word(&self, index: usize) -> u64 {
        // SAFETY: callers stay within the live part of the stack.
        unsafe { (self.sp as *const u64).add(index).read_volatile() }
    }

    /// Never zero.
    #[inline(always)]
    pub fn site(&self) -> u32 {
        let mixed = (self.word(0) ^ (self.sp as u64).rotate_left(29)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (mixed >> 32) as u32 | 1 << 31
    }

    /// Sends the stack if the recorder lacks it, or has time for a fresh one: two paths can share a site.
    pub fn describe(&self, thread: &Thread) -> u32 {
        let site = self.site();
        let is_known = thread.known_sites[site as usize % thread.known_sites.len()].load(Relaxed) == site;
        match (is_known, spend(&thread.stack_allowance, if is_known { 0 } else { -24 })) {
            (_, true) => self.send(thread, STACK_WORDS),
            (false, false) => self.send(thread, 0),
            (true, false) => {}
        }
        site
    }

    pub fn send(&self, thread: &Thread, most_words: usize) {
        self.send_as(self.site(), thread, most_words);
    }

    pub fn send_as(&self, site: u32, thread: &Thread, most_words: usize) {
        let sp = self.sp + 8;
        let record = Record::Stack {
            site,
            callee: self.callee.address() as u64,
            ip: self.word(0),
            sp: sp as u64,
            bp: self.bp as u64,
        };
        // Only what could be an address leaves the program.
        let address = |index| Some(self.word(index + 1)).filter(|word| (1 << 16..1 << 47).contains(word)).unwrap_or(0);
        if thread.ring.push_with(record, ((self.readable_end() - sp) / 8).min(most_words), address) {
            thread.known_sites[site as usize % thread.known_sites.len()].store(site, Relaxed);
        }
    }

    pub fn parking_lock(&self) -> Option<usize> {
        crate::schedulers::parking::lock(self.sp, self.readable_end())
    }

    /// The end of the stack if this is surely a thread's own; on a fiber's, only the present page is known to exist.
    fn readable_end(&self) -> usize {
        let local = crate::thread::local();
        let top = process::STACK_TOP.load(Relaxed);
        if top.wrapping_sub(self.sp) < 1 << 20 {
            top
        } else if arch::thread_pointer().wrapping_sub(self.sp) < local.stack_bytes.get() {
            arch::thread_pointer()
        } else {
            (self.sp | 0xfff) + 1
        }
    }
}

//! Times hooked calls, and records as many as the recorder has asked for.
//!
//! Once a thread's allowance is spent, short calls are added up, and the one that carries the sum past a quantum is
//! recorded with that sum as its weight. So a call's chance is in proportion to its length, and no time goes missing.

use core::cell::Cell;
use core::sync::atomic::Ordering::Relaxed;

use contend_abi::{Class, Record, Thread};

use crate::site::{Caller, spend};
use crate::{clock, kernel, process, thread};

const QUANTUM_NS: u64 = 200_000;
/// While single requests are timed, a call this long is always recorded.
const DETAIL_NS: u64 = 20_000;

/// A thread's backlogs. One kind of call must not carry the weight of another.
const LOCKS: usize = 0;
const IO: usize = 1;
const SIGNALS: usize = 2;
const WAKES: usize = 3;

#[repr(C)]
pub struct Backlog {
    ticks: Cell<u64>,
    count: Cell<u32>,
}

impl Backlog {
    pub fn clear(&self) {
        self.ticks.set(0);
        self.count.set(0);
    }

    #[inline]
    fn add(&self, ticks: u64) {
        self.ticks.set(self.ticks.get() + ticks);
        self.count.set(self.count.get().saturating_add(1));
    }

    /// The weight and count with which to record a call of this length, if at all.
    #[inline]
    fn admit(&self, ticks: u64, is_welcome: bool) -> Option<(u64, u32)> {
        let is_overdue = self.ticks.get() >= clock::ticks(QUANTUM_NS);
        if (is_welcome && !is_overdue)
            || ticks >= clock::ticks(if process::wants_detail() { DETAIL_NS } else { QUANTUM_NS })
        {
            return Some((ticks, 1));
        }
        self.add(ticks);
        (self.ticks.get() >= clock::ticks(QUANTUM_NS)).then(|| (self.ticks.take(), self.count.take()))
    }
}

/// A hooked call that may block.
#[derive(Clone, Copy)]
pub struct Wait {
    pub caller: Caller,
    pub class: Class,
    pub object: usize,
    pub detail: usize,
    /// A call that returns sooner than this did not wait.
    pub least_ns: u64,
}

impl Wait {
    pub fn new(caller: Caller, class: Class, object: usize) -> Wait {
        Wait { caller, class, object, detail: 0, least_ns: 0 }
    }

    #[inline(always)]
    pub fn time(self, call: impl FnOnce() -> usize) -> usize {
        self.measure(call).0
    }

    /// The call's result, and its length in ticks.
    #[inline(always)]
    pub fn measure(self, call: impl FnOnce() -> usize) -> (usize, u64) {
        let Some(thread) = thread::current() else { return (call(), 0) };
        let start = self.begin(thread);
        let result = call();
        (result, self.end(start))
    }

    /// Posts the wait in the thread's slot, so that the recorder sees it even if it never ends.
    fn begin(&self, thread: &Thread) -> u64 {
        let site = self.caller.site();
        if thread.known_sites[site as usize % thread.known_sites.len()].load(Relaxed) == 0 {
            thread::exclusively(thread, || _ = self.caller.describe(thread));
        }
        thread.waiting_on.store(self.object as u64, Relaxed);
        thread.waiting_at.store(u64::from(site) << 32 | self.class as u64, Relaxed);
        let start = clock::now();
        thread.waiting_since.store(start, Relaxed);
        start
    }

    fn end(&self, start: u64) -> u64 {
        // The call may have returned in a forked child, or in a process that has turned its clock off.
        let Some(thread) = thread::current() else { return 0 };
        let (local, end) = (thread::local(), clock::now());
        let ticks = end.saturating_sub(start);
        thread.waiting_since.store(0, Relaxed);
        if ticks < clock::ticks(self.least_ns) {
            return ticks;
        }
        local.outside.set(local.outside.get().wrapping_add(ticks));
        let backlog = match self.class {
            Class::Mutex | Class::ReadLock | Class::WriteLock | Class::SpinLock => LOCKS,
            Class::Read | Class::Write | Class::Sync | Class::Map => IO,
            _ => SIGNALS,
        };
        let is_compared = backlog == IO && in_experiment(end) && thread.ring.quarters_used() < 2;
        let is_welcome = is_compared || spend(&thread.wait_allowance, 0);
        if let Some((weight, count)) = local.backlogs[backlog].admit(ticks, is_welcome) {
            let (class, object, detail) = (self.class, self.object as u64, self.detail as u64);
            thread::exclusively(thread, || {
                let site = self.caller.describe(thread);
                if matches!(class, Class::Read | Class::Write) {
                    describe_socket(thread, object);
                }
                thread.ring.push(Record::Wait { class, site, object, detail, start, end, weight, count });
            });
        }
        ticks
    }
}

/// The recorder could learn a socket's addresses only by having the kernel list every connection on the machine.
fn describe_socket(thread: &Thread, object: u64) {
    let (known, tag) =
        (&thread.known_descriptors[object as u32 as usize % 256], (object as u32) << 9 | 256 | (object >> 32) as u32);
    if known.load(Relaxed) != tag && process::may_call_kernel() {
        known.store(tag, Relaxed);
        kernel::socket_addresses(object as u32)
            .inspect(|&addresses| _ = thread.ring.push(Record::Socket { object, addresses }));
    }
}

fn in_experiment(now: u64) -> bool {
    process::session().is_some_and(|session| session.header().plan.window_at(now).is_some())
}

/// Counts an I/O call that was not timed.
#[inline(always)]
pub fn assume_io(ticks: u64) {
    thread::local().backlogs[IO].add(ticks);
}

/// Records the wait that a cancellation cut short.
pub fn abandon(thread: &Thread) {
    if let Some(record) = thread.open_wait(clock::now()) {
        thread.waiting_since.store(0, Relaxed);
        thread::exclusively(thread, || _ = thread.ring.push(record));
    }
}

/// Notes a release, signal or post that is about to happen.
#[inline(always)]
pub fn note_wake(caller: Caller, class: Class, object: usize, everyone: bool) {
    if let Some(thread) = thread::current().filter(|thread| spend(&thread.wake_allowance, 0)) {
        record_wake(thread, caller, class, object, everyone, (clock::now(), 0));
    }
}

/// Times a release that is known to have waiters, and so goes to the kernel.
#[inline(always)]
pub fn time_wake(caller: Caller, class: Class, object: usize, everyone: bool, call: impl FnOnce() -> usize) -> usize {
    let Some(thread) = thread::current() else { return call() };
    let (local, start) = (thread::local(), clock::now());
    let result = call();
    let ticks = clock::now().saturating_sub(start);
    local.outside.set(local.outside.get().wrapping_add(ticks));
    if let Some((cost, _)) = local.backlogs[WAKES].admit(ticks, spend(&thread.wake_allowance, 0)) {
        record_wake(thread, caller, class, object, everyone, (start, cost));
    }
    result
}

#[inline(never)]
fn record_wake(thread: &Thread, caller: Caller, class: Class, object: usize, everyone: bool, (time, cost): (u64, u64)) {
    thread::exclusively(thread, || {
        let site = caller.describe(thread);
        thread.ring.push(Record::Wake { class, site, object: object as u64, time, cost, everyone });
    });
}

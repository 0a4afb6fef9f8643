//! A thread's private state, and its slot in the recording.

use core::cell::Cell;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU32, compiler_fence};

use contend_abi::{CALL_CELLS, COUNTERS, CallRing, Thread};

use crate::wait::Backlog;
use crate::{arch, clock, kernel, process};

/// Thread-local, and all zeroes at first. It comes out of every thread's stack, so it stays small.
#[repr(C)]
pub struct Local {
    /// The life of the process in which `slot` and `calls` were claimed.
    pub life: Cell<u64>,
    slot: Cell<Option<&'static Thread>>,
    /// Set only where the fast paths of whole-call probes and marks may be used.
    pub calls: Cell<Option<&'static CallRing>>,
    /// Another thread sets this to send the next whole-call probe down the slow path, and keep it there.
    pub parking: AtomicU32,
    pub slot_index: Cell<u32>,
    /// The limit of the call ring when a mark last gave up waiting for room.
    pub given_up_at: Cell<u64>,
    /// The last tokio task's table of functions, and where it says that a task has its id.
    pub vtable: Cell<(usize, crate::schedulers::tokio::Layout)>,
    pub slow_path: Cell<crate::schedulers::parking::SlowPath>,
    /// OpenMP tasks made so far.
    pub tasks_made: Cell<u32>,
    pub locks_held: Cell<u32>,
    /// A solo window began while this thread owned a lock.
    pub hold_is_due: Cell<bool>,
    /// The thread is looking up the function behind a hook.
    pub is_resolving: Cell<bool>,
    /// The stack address of the code that is writing to the ring, or zero.
    writer: Cell<usize>,
    /// The experiment that the strip state belongs to.
    pub serial: Cell<u32>,
    pub strip_start: Cell<u64>,
    /// Ticks of the present strip that went to hooked calls.
    pub outside: Cell<u64>,
    /// How far below the thread pointer the stack surely reaches.
    pub stack_bytes: Cell<usize>,
    /// I/O calls in a row that were quick, and their mean length.
    pub quick_calls: Cell<u32>,
    pub quick_ticks: Cell<u64>,
    pub backlogs: [Backlog; 4],
    /// Live probes count these down, and call the agent at zero.
    pub countdowns: [Cell<i32>; COUNTERS],
    pub strides: [Cell<i32>; COUNTERS],
}

#[inline(always)]
pub fn local() -> &'static Local {
    // SAFETY: the loader gives each thread this zeroed block, and `Local` cannot be sent to another thread.
    unsafe { &*(arch::thread_pointer().wrapping_add_signed(arch::local_offset()) as *const Local) }
}

pub fn parking_of(handle: usize) -> &'static AtomicU32 {
    let offset = arch::local_offset() + core::mem::offset_of!(Local, parking) as isize;
    // SAFETY: a `pthread_t` is its thread's thread pointer, and the caller vouches that it is still valid.
    unsafe { AtomicU32::from_ptr(handle.wrapping_add_signed(offset) as *mut u32) }
}

/// This thread's slot, claimed on first use.
#[inline(always)]
pub fn current() -> Option<&'static Thread> {
    let (local, life) = (local(), process::life());
    if local.life.get() == life && life != 0 { local.slot.get() } else { register() }
}

#[cold]
fn register() -> Option<&'static Thread> {
    process::session()?;
    bind(claim(0))
}

/// Claims a slot, for this thread or for one that it is about to start.
pub fn claim(parent_tid: u32) -> Option<usize> {
    let session = process::session()?;
    let slot = process::may_call_kernel().then(|| session.claim_thread()).flatten();
    let Some((_, thread)) = slot.and_then(|slot| session.thread(slot)) else {
        session.header().threads_missed.fetch_add(1, Relaxed);
        return None;
    };
    thread.parent_tid.store(parent_tid, Relaxed);
    thread.start_routine.store(0, Relaxed);
    slot
}

fn bind(slot: Option<usize>) -> Option<&'static Thread> {
    let (local, session) = (local(), process::session()?);
    local.slot.set(None);
    local.calls.set(None);
    local.writer.set(0);
    local.backlogs.iter().for_each(Backlog::clear);
    compiler_fence(SeqCst);
    local.life.set(process::life());
    let (slot, (state, thread)) = (slot?, session.thread(slot?)?);
    let Some((process, _)) = process::current().filter(|_| process::may_call_kernel()) else {
        state.free();
        return None;
    };
    thread.process.store(process as u32, Relaxed);
    thread.tid.store(kernel::tid(), Relaxed);
    thread.handle.store(arch::thread_pointer() as u64, Relaxed);
    thread.started.store(clock::now(), Relaxed);
    thread.ended.store(0, Relaxed);
    thread.waiting_since.store(0, Relaxed);
    thread.wait_allowance.store(256, Relaxed);
    thread.wake_allowance.store(256, Relaxed);
    thread.stack_allowance.store(4, Relaxed);
    thread.allocation_allowance.store(512, Relaxed);
    thread.known_sites.iter().chain(&thread.known_descriptors).for_each(|site| site.store(0, Relaxed));
    thread.uses_call_ring.store(0, Relaxed);
    state.publish();
    local.slot_index.set(slot as u32);
    local.slot.set(Some(thread));
    // Short threads can use slots up faster than the recorder's usual pace frees them.
    if slot % 256 == 255 {
        process::ring_doorbell();
    }
    Some(thread)
}

/// This thread's call ring, which it starts to use now if it has not yet.
pub fn call_ring() -> Option<&'static CallRing> {
    let (thread, session) = (current()?, process::session()?);
    let Some(ring) = session.call_ring(local().slot_index.get() as usize) else {
        session.header().marks_missed.store(1, Relaxed);
        return None;
    };
    if thread.uses_call_ring.load(Relaxed) == 0 {
        ring.limit.fetch_max(CALL_CELLS as u64, Relaxed);
        thread.uses_call_ring.store(1, SeqCst);
        local().calls.set(clock::is_cycle_counter().then_some(ring));
    }
    Some(ring)
}

unsafe extern "C" {
    fn pthread_key_create(key: *mut u32, destructor: extern "C" fn(usize)) -> i32;
    safe fn pthread_setspecific(key: u32, value: usize) -> i32;
    fn pthread_attr_init(attributes: *mut [u64; 8]) -> i32;
    fn pthread_attr_getstacksize(attributes: usize, bytes: &mut usize) -> i32;
}

/// How far below its thread pointer the stack of a thread with these attributes surely reaches.
pub fn stack_bytes(attributes: usize) -> usize {
    let (mut defaults, mut bytes) = ([0; 8], 0);
    // SAFETY: `attributes` is null or valid, as `pthread_create` demands, and fresh attributes own no memory.
    unsafe {
        pthread_attr_init(&raw mut defaults);
        pthread_attr_getstacksize(if attributes == 0 { &raw const defaults as usize } else { attributes }, &mut bytes);
    }
    // glibc's own record of the thread lies above the thread pointer.
    bytes.saturating_sub(8192)
}

static END_KEY: AtomicU32 = AtomicU32::new(u32::MAX);

pub fn watch_for_ends() {
    extern "C" fn end(_: usize) {
        if let Some(thread) = current() {
            crate::wait::abandon(thread);
            thread.ended.store(clock::now(), Relaxed);
        }
    }
    // SAFETY: the key is a live `u32`.
    unsafe { pthread_key_create(END_KEY.as_ptr(), end) };
}

#[repr(C)]
pub struct Start {
    routine: u64,
    argument: u64,
}

/// The first thing that a new thread does. Returns what the program asked it to run.
pub extern "C" fn begin(slot: usize) -> Start {
    let Some((_, thread)) = process::session().and_then(|session| session.thread(slot)) else { unreachable!() };
    let start = Start { routine: thread.start_routine.load(Relaxed), argument: thread.start_argument.load(Relaxed) };
    local().stack_bytes.set(thread.stack_bytes.load(Relaxed) as usize);
    match local().slot.get() {
        // A probe or a signal handler ran first, and the thread has a slot already.
        Some(own) => {
            own.parent_tid.store(thread.parent_tid.load(Relaxed), Relaxed);
            own.start_routine.store(start.routine, Relaxed);
            process::session().and_then(|session| session.thread(slot)).inspect(|(state, _)| state.free());
        }
        None => _ = bind(Some(slot)),
    }
    // Later keys make glibc allocate.
    if let key @ ..32 = END_KEY.load(Relaxed) {
        pthread_setspecific(key, 1);
    }
    start
}

/// Runs `write` with the ring to itself. In a signal handler that interrupted a writer, counts a loss instead.
#[inline(always)]
pub fn exclusively(thread: &Thread, write: impl FnOnce()) {
    let local = local();
    let marker = 0u8;
    let here = &raw const marker as usize;
    // A writer just below us on the stack is gone: a handler jumped out of it.
    if local.writer.get() != 0 && here.wrapping_sub(local.writer.get()) > 1024 {
        return thread.ring.count_loss();
    }
    local.writer.set(here);
    compiler_fence(SeqCst);
    write();
    compiler_fence(SeqCst);
    local.writer.set(0);
}

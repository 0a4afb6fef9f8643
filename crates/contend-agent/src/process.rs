//! Joins this process to the recording, at start-up and again after a fork.

use core::cell::UnsafeCell;
use core::ffi::{CStr, c_char};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};

use contend_abi::{AllocationCounts, Header, Process, SESSION_VARIABLE, Session};

use crate::{arch, calls, clock, hooks, kernel, schedulers, thread, zones};

/// Names this process's life in the recording. The kernel zeroes the page in the child of any kind of fork, which is
/// how a thread there learns that the ring it remembers is not its own.
#[repr(C, align(4096))]
pub struct Life {
    id: AtomicU64,
    joining: AtomicBool,
    allocations: AtomicPtr<AllocationCounts>,
}

pub static LIFE: Life =
    Life { id: AtomicU64::new(0), joining: AtomicBool::new(false), allocations: AtomicPtr::new(core::ptr::null_mut()) };

struct Attachment(UnsafeCell<Option<Session<'static>>>);

// SAFETY: written once, before the program has a second thread.
unsafe impl Sync for Attachment {}

static SESSION: Attachment = Attachment(UnsafeCell::new(None));
static SLOT: AtomicUsize = AtomicUsize::new(usize::MAX);
static LAST_LIFE: AtomicU64 = AtomicU64::new(0);
static LAST_PID: AtomicU32 = AtomicU32::new(0);
static SANDBOXED: AtomicBool = AtomicBool::new(false);
static THREADED: AtomicBool = AtomicBool::new(false);
/// From when the hooks are ready until the first thread starts.
pub static IS_ALONE: AtomicBool = AtomicBool::new(false);
pub static STACK_TOP: AtomicUsize = AtomicUsize::new(0);

const DORMANT: u64 = u64::MAX;

unsafe extern "C" {
    pub safe fn getauxval(key: u64) -> usize;
}

#[cfg_attr(preload, unsafe(link_section = ".init_array"), used)]
static START: extern "C" fn(i32, *const *const c_char, *const *const c_char) = start;

extern "C" fn start(_: i32, arguments: *const *const c_char, environment: *const *const c_char) {
    hooks::resolve();
    IS_ALONE.store(!is_threaded(), Relaxed);
    STACK_TOP.store(arguments as usize, Relaxed);
    let Some([segment, nonce, seccomp]) = invitation(environment) else { return };
    // A filter that an ancestor installed may kill us for attaching. The loader has just used the calls that read it.
    if seccomp_depth() > seccomp || !kernel::wipe_on_fork(&raw const LIFE as usize, size_of::<Life>()) {
        return;
    }
    let Some(base) = kernel::attach_segment(segment as usize) else { return };
    // SAFETY: any segment is at least a page long, and any bytes are a valid header.
    let header = unsafe { &*(base as *const Header) };
    if header.nonce.load(Acquire) != nonce {
        return kernel::detach_segment(base);
    }
    let (threads, has_call_rings) =
        (header.thread_capacity.load(Relaxed) as usize, header.has_call_rings.load(Relaxed) != 0);
    zones::note_segment(base, Session::bytes(threads, has_call_rings));
    const VDSO: u64 = 33;
    let kernel_clock = header.kernel_clock_offset.load(Relaxed) as usize;
    clock::set((kernel_clock != 0).then(|| getauxval(VDSO) + kernel_clock), header.ticks_per_microsecond.load(Relaxed));
    // SAFETY: the recorder made the segment this large, it is never detached, and there is no other thread yet.
    unsafe { *SESSION.0.get() = Some(Session::at(base as *const u8, threads, has_call_rings)) };
    thread::current();
    schedulers::find_pointer_guard();
    if header.probes_calls.load(Relaxed) != 0 {
        hooks::CALLS_ARE_WATCHED.store(true, Relaxed);
        calls::code_loaded(0, 0);
    } else if header.follows_tasks.load(Relaxed) != 0 && schedulers::are_linked_in(header) {
        calls::code_loaded(0, 0);
    }
    hooks::note_early_threads();
}

/// The three numbers in the session variable. libc is not yet set up, so `getenv` would not find it.
fn invitation(environment: *const *const c_char) -> Option<[u64; 3]> {
    // SAFETY: the loader passes an array of C strings that ends in a null pointer.
    let value = (0..).map(|index| unsafe { *environment.add(index) }).take_while(|entry| !entry.is_null()).find_map(
        |entry| {
            // SAFETY: as above.
            unsafe { CStr::from_ptr(entry) }.to_bytes().strip_prefix(SESSION_VARIABLE.as_bytes())?.strip_prefix(b"=")
        },
    )?;
    let mut numbers = value.split(|&byte| byte == b':').map(|text| number(text, 10));
    Some([numbers.next()??, numbers.next()??, numbers.next()??])
}

pub fn number(text: &[u8], radix: u32) -> Option<u64> {
    u64::from_str_radix(str::from_utf8(text.trim_ascii()).ok()?, radix).ok()
}

/// The seccomp mode plus the number of filters.
fn seccomp_depth() -> u64 {
    let mut depth = 0;
    kernel::read_lines(c"/proc/self/status", |line| {
        let value = line.strip_prefix(b"Seccomp:").or(line.strip_prefix(b"Seccomp_filters:"));
        depth += value.and_then(|text| number(text, 10)).unwrap_or(0);
    });
    depth
}

#[inline(always)]
pub fn session() -> Option<Session<'static>> {
    // SAFETY: see `Attachment`.
    unsafe { *SESSION.0.get() }
}

/// Zero in a child that has not joined yet.
#[inline(always)]
pub fn life() -> u64 {
    LIFE.id.load(Acquire)
}

/// None in a child that has not joined yet.
#[inline(always)]
pub fn allocation_counts() -> Option<&'static AllocationCounts> {
    // SAFETY: null, or a part of the segment, which is never detached.
    unsafe { LIFE.allocations.load(Relaxed).as_ref() }
}

/// This process's slot, joining the recording first if it is a new fork.
pub fn current() -> Option<(usize, &'static Process)> {
    let session = session()?;
    if life() == 0 && !LIFE.joining.swap(true, Acquire) {
        let joined = join(session).is_some();
        LIFE.id.store(if joined { LAST_LIFE.fetch_add(1, Relaxed) + 1 } else { DORMANT }, Release);
    }
    let slot = SLOT.load(Relaxed);
    Some((slot, session.process(slot).filter(|_| !matches!(life(), 0 | DORMANT))?.1))
}

fn join(session: Session<'static>) -> Option<()> {
    if SANDBOXED.load(Relaxed) || !session.header().recorder_lives() {
        return None;
    }
    let slot = session.claim_process()?;
    let (state, process) = session.process(slot)?;
    let pid = kernel::pid();
    process.pid.store(pid, Relaxed);
    process.forked_from.store(LAST_PID.swap(pid, Relaxed), Relaxed);
    process.pid_namespace.store(kernel::pid_namespace(), Relaxed);
    process.started.store(clock::now(), Relaxed);
    process.tick_handler.store(arch::tick_handler as *const () as u64, Relaxed);
    process.enter_handler.store(arch::enter_handler as *const () as u64, Relaxed);
    process.exit_handler.store(arch::exit_handler as *const () as u64, Relaxed);
    process.load_handler.store(arch::load_handler as *const () as u64, Relaxed);
    process.hook_handlers[0].store(arch::hook_entry as *const () as u64, Relaxed);
    process.hook_handlers[1].store(arch::hook_exit as *const () as u64, Relaxed);
    process
        .counters_offset
        .store((arch::local_offset() + core::mem::offset_of!(thread::Local, countdowns) as isize) as i32, Relaxed);
    for flag in [
        &process.sandboxed,
        &process.survey,
        &process.loads,
        &process.loads_probed,
        &process.delicate,
        &process.patching,
        &process.zone_count,
    ] {
        flag.store(0, Relaxed);
    }
    process.vtables.iter().flatten().for_each(|bound| bound.store(0, Relaxed));
    process.allocations.iter().for_each(|count| count.store(0, Relaxed));
    LIFE.allocations.store((&raw const process.allocations).cast_mut(), Relaxed);
    SLOT.store(slot, Relaxed);
    state.publish();
    Some(())
}

/// False once a system call of ours could get the process killed.
pub fn may_call_kernel() -> bool {
    !SANDBOXED.load(Relaxed) && current().is_some_and(|(_, process)| process.sandboxed.load(Relaxed) == 0)
}

pub fn enter_sandbox() {
    if let Some((_, process)) = current() {
        process.sandboxed.store(1, Relaxed);
    }
    SANDBOXED.store(true, Relaxed);
}

/// Stops all recording, for a program that is about to turn the cycle counter off.
pub fn go_dormant() {
    enter_sandbox();
    LIFE.allocations.store(core::ptr::null_mut(), Relaxed);
    LIFE.id.store(DORMANT, Release);
}

/// Whether the program has ever started a thread. Until then, nothing can contend inside it.
#[inline(always)]
pub fn is_threaded() -> bool {
    THREADED.load(Relaxed)
}

#[inline(always)]
pub fn wants_detail() -> bool {
    session().is_some_and(|session| session.header().wants_detail.load(Relaxed) != 0)
}

/// True the first time only.
pub fn become_threaded() -> bool {
    if is_threaded() {
        return false;
    }
    IS_ALONE.store(false, Relaxed);
    !THREADED.swap(true, Relaxed)
}

/// Wakes the recorder and waits until `done`, for as long as the recorder lives.
pub fn await_recorder(done: impl Fn() -> bool) -> bool {
    let Some(header) = session().map(|session| session.header()) else { return false };
    // Waking often would pass for the program's own context switches.
    let mut nap = 50;
    while !done() {
        if !header.recorder_lives() {
            return false;
        }
        if may_call_kernel() {
            ring_doorbell();
            kernel::sleep(nap);
            nap = (nap + nap / 4).min(1000);
        }
        core::hint::spin_loop();
    }
    true
}

pub fn ring_doorbell() {
    if let Some(session) = session().filter(|session| session.header().doorbell.swap(1, Release) == 0) {
        kernel::wake(&session.header().doorbell);
    }
}

//! The one segment that all processes of a recording share: a header, then a slot for each process and thread.
//!
//! The agent claims slots. Only the recorder frees them, once the owner is gone and its rings are empty.

#![allow(unsafe_code)]

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicI32, AtomicU8, AtomicU32, AtomicU64};

use crate::{COUNTERS, CallRing, Class, Plan, Record, Ring, Texts};

/// Holds `SEGMENT:NONCE:SECCOMP` in the program's environment.
pub const SESSION_VARIABLE: &str = "CONTEND_SESSION";
pub const MAX_PROCESSES: usize = 1024;
pub const MAX_THREADS: usize = 4096;

#[repr(C, align(4096))]
pub struct Header {
    /// Tells this segment from one with the same id in another IPC namespace.
    pub nonce: AtomicU64,
    pub thread_capacity: AtomicU32,
    /// With the table of texts.
    pub has_call_rings: AtomicU32,
    /// Whether `--probe` was given, and whether user-level schedulers are followed.
    pub probes_calls: AtomicU32,
    pub follows_tasks: AtomicU32,
    /// Nonzero once single calls or requests are being timed, so that every wait within one matters.
    pub wants_detail: AtomicU32,
    /// Nonzero while the program has asked for the recording to pause.
    pub is_stopped: AtomicU32,
    pub ticks_per_microsecond: AtomicU64,
    /// Where `clock_gettime` is in the vDSO, if the cycle counter cannot be trusted; otherwise zero.
    pub kernel_clock_offset: AtomicU64,
    /// Room for a robust mutex that the recorder holds, so that the kernel marks it when the recorder dies.
    pub lifeline: [AtomicU32; 16],
    pub plan: Plan,
    /// A futex that wakes the recorder early.
    pub doorbell: AtomicU32,
    pub processes_used: AtomicU32,
    pub threads_used: AtomicU32,
    /// Threads that found no free slot, or that began inside a seccomp sandbox.
    pub threads_missed: AtomicU32,
    /// Nonzero if markers or schedulers were met while there are no call rings.
    pub marks_missed: AtomicU32,
    /// Hashes of executables, each with the recorder's [`Survey`] of it in the low two bits.
    pub surveys: [AtomicU64; 256],
}

/// Whether a program has a user-level scheduler whose code the recorder wants to probe.
#[derive(Clone, Copy)]
pub enum Survey {
    Asked = 1,
    Plain,
    HasScheduler,
}

impl Header {
    pub fn recorder_lives(&self) -> bool {
        const OWNER: u32 = 0x3fff_ffff;
        self.lifeline[0].load(Relaxed) & OWNER != 0
    }
}

#[repr(transparent)]
pub struct SlotState(AtomicU32);

impl SlotState {
    const FREE: u32 = 0;
    const CLAIMED: u32 = 1;
    const LIVE: u32 = 2;

    fn claim(&self) -> bool {
        self.0.load(Relaxed) == Self::FREE
            && self.0.compare_exchange(Self::FREE, Self::CLAIMED, AcqRel, Relaxed).is_ok()
    }

    pub fn publish(&self) {
        self.0.store(Self::LIVE, Release);
    }

    pub fn is_live(&self) -> bool {
        self.0.load(Acquire) == Self::LIVE
    }

    pub fn free(&self) {
        self.0.store(Self::FREE, Release);
    }
}

/// Allocations seen lately, by hash of their site. Written only until a count is full, so reading shares nothing.
pub type AllocationCounts = [AtomicU8; 4096];

#[repr(C, align(64))]
pub struct Process {
    /// As the process sees it, in the PID namespace with inode `pid_namespace`.
    pub pid: AtomicU32,
    pub pid_namespace: AtomicU64,
    /// The id of the process that this one is a fork of, or zero after an exec.
    pub forked_from: AtomicU32,
    pub started: AtomicU64,
    pub tick_handler: AtomicU64,
    pub enter_handler: AtomicU64,
    pub exit_handler: AtomicU64,
    pub load_handler: AtomicU64,
    /// For the entries and the exits of schedulers' functions.
    pub hook_handlers: [AtomicU64; 2],
    /// Zero, or a [`Survey`].
    pub survey: AtomicU32,
    /// Start and end of the data that holds tokio's tables of functions, for each module that has some.
    pub vtables: [[AtomicU64; 2]; 4],
    /// From the thread pointer to the pass counters.
    pub counters_offset: AtomicI32,
    /// Nonzero once the process may be killed for a system call, so that the agent makes none.
    pub sandboxed: AtomicU32,
    /// The agent waits while these differ, so that the recorder can probe code that nothing has run yet.
    pub loads: AtomicU32,
    pub loads_probed: AtomicU32,
    /// Each side raises its own and then reads the other's, so that no probe is in while the program does something
    /// delicate: unloads code, or cancels a thread at any instruction.
    pub delicate: AtomicU32,
    pub patching: AtomicU32,
    pub zone_count: AtomicU32,
    /// Start and end of address ranges reserved for trampolines.
    pub zones: [[AtomicU64; 2]; 64],
    pub allocations: AllocationCounts,
    /// How often each descriptor was closed, to tell whether its number still means the same file.
    closes: [AtomicU8; 1024],
}

impl Process {
    pub fn closes(&self, descriptor: u32) -> &AtomicU8 {
        &self.closes[descriptor as usize % self.closes.len()]
    }
}

#[repr(C, align(4096))]
pub struct Thread {
    pub process: AtomicU32,
    pub tid: AtomicU32,
    pub parent_tid: AtomicU32,
    /// The `pthread_t`, by which a join names this thread.
    pub handle: AtomicU64,
    pub start_routine: AtomicU64,
    pub start_argument: AtomicU64,
    pub stack_bytes: AtomicU64,
    pub started: AtomicU64,
    pub ended: AtomicU64,
    /// Nonzero once the thread has used its call ring, whose pages are left untouched until then.
    pub uses_call_ring: AtomicU32,
    /// The hooked call in progress, if `waiting_since` is not zero: its object, and its site above its class.
    pub waiting_since: AtomicU64,
    pub waiting_on: AtomicU64,
    pub waiting_at: AtomicU64,
    /// How many more records of each kind are welcome. The recorder refills these, which bounds its own work.
    pub wait_allowance: AtomicI32,
    pub wake_allowance: AtomicI32,
    pub stack_allowance: AtomicI32,
    pub allocation_allowance: AtomicI32,
    /// Passes counted during experiments, by counter.
    pub passes: [AtomicU32; COUNTERS],
    /// The sites whose stacks the recorder has.
    pub known_sites: [AtomicU32; 256],
    /// The descriptors that have been described, each with the count of its closes.
    pub known_descriptors: [AtomicU32; 256],
    pub ring: Ring,
}

impl Thread {
    /// The call in progress, as if it ended at `end`.
    pub fn open_wait(&self, end: u64) -> Option<Record> {
        let (start, at) = (self.waiting_since.load(Relaxed), self.waiting_at.load(Relaxed));
        let (class, site, object) = (Class::from_number(at as u8)?, (at >> 32) as u32, self.waiting_on.load(Relaxed));
        let weight = end.checked_sub(start).filter(|_| start != 0)?;
        Some(Record::Wait { class, site, object, detail: 0, start, end, weight, count: 1 })
    }
}

#[repr(C, align(4096))]
struct Tables {
    header: Header,
    // Apart from their slots, so that a search for a free one touches few pages.
    process_states: [SlotState; MAX_PROCESSES],
    thread_states: [SlotState; MAX_THREADS],
}

/// A view of the mapped segment.
#[derive(Clone, Copy)]
pub struct Session<'a> {
    tables: &'a Tables,
    threads: &'a [Thread],
    processes: &'a [Process],
    call_rings: &'a [CallRing],
    texts: Option<&'a Texts>,
}

impl<'a> Session<'a> {
    const fn processes(threads: usize) -> usize {
        if threads < MAX_PROCESSES { threads } else { MAX_PROCESSES }
    }

    pub const fn bytes(threads: usize, has_call_rings: bool) -> usize {
        size_of::<Tables>()
            + Self::processes(threads) * size_of::<Process>()
            + threads * size_of::<Thread>()
            + if has_call_rings { size_of::<Texts>() + threads * size_of::<CallRing>() } else { 0 }
    }

    /// # Safety
    /// `base` must start a page-aligned mapping of [`Session::bytes`] bytes that lasts for `'a`.
    pub unsafe fn at(base: *const u8, threads: usize, has_call_rings: bool) -> Session<'a> {
        // SAFETY: the parts lie end to end within the mapping, and any bytes are valid for them.
        unsafe {
            let slots = base.add(size_of::<Tables>()).cast::<Thread>();
            let (rings, ring_count) = (slots.add(threads).cast::<CallRing>(), threads * usize::from(has_call_rings));
            let texts = rings.add(ring_count).cast::<Texts>();
            Session {
                texts: has_call_rings.then(|| &*texts),
                tables: &*base.cast(),
                threads: core::slice::from_raw_parts(slots, threads),
                call_rings: core::slice::from_raw_parts(rings, ring_count),
                processes: core::slice::from_raw_parts(
                    texts.add(has_call_rings.into()).cast(),
                    Self::processes(threads),
                ),
            }
        }
    }

    pub fn header(&self) -> &'a Header {
        &self.tables.header
    }

    pub fn process(&self, slot: usize) -> Option<(&'a SlotState, &'a Process)> {
        Some((self.tables.process_states.get(slot)?, self.processes.get(slot)?))
    }

    pub fn thread(&self, slot: usize) -> Option<(&'a SlotState, &'a Thread)> {
        Some((self.tables.thread_states.get(slot)?, self.threads.get(slot)?))
    }

    pub fn call_ring(&self, slot: usize) -> Option<&'a CallRing> {
        self.call_rings.get(slot)
    }

    pub fn texts(&self) -> Option<&'a Texts> {
        self.texts
    }

    pub fn claim_process(&self) -> Option<usize> {
        claim(self.tables.process_states.get(..self.processes.len())?, &self.header().processes_used)
    }

    pub fn claim_thread(&self) -> Option<usize> {
        claim(self.tables.thread_states.get(..self.threads.len())?, &self.header().threads_used)
    }
}

fn claim(states: &[SlotState], used: &AtomicU32) -> Option<usize> {
    let slot = states.iter().position(SlotState::claim)?;
    used.fetch_max(slot as u32 + 1, Release);
    Some(slot)
}

//! What the threads of one address space share, and the lock under which they use it.

#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::collections::BTreeMap;
use std::ffi::CStr;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};

use contend_abi::accesses::Segment;
use iced_x86::InstructionInfoFactory;
use rustc_hash::FxHashMap;

use super::cache::CodeCache;
use super::heap::Hook;
use super::kernel;
use super::regions::Regions;
use super::thread::{ARCH_SET_FS, Home, Thread};
use crate::note::{Identity, ImageNumber, Note};

/// The exit status of a process that the translator cannot run any further.
const FAILURE: u64 = 125;

/// What never changes after the start, and so needs no lock.
pub struct Fixed {
    pub segment: Segment<'static>,
    pub segment_id: i32,
    /// The translator's own thread pointer.
    pub own_fs: u64,
    pub cache: Range<u64>,
    /// Code that goes on at the context's program counter.
    pub resume: u64,
    pub main_stack: Range<u64>,
}

pub struct Process {
    pub image: ImageNumber,
    pub cache: CodeCache,
    pub factory: InstructionInfoFactory,
    pub regions: Regions,
    /// The first block of each path of generated code, by a digest of its instructions.
    pub generated: FxHashMap<u64, u32>,
    pub hooks: FxHashMap<u64, Hook>,
    /// The start and the end of each mapping that was made to be a stack.
    pub stacks: BTreeMap<u64, u64>,
    pub homes: Vec<&'static Home>,
    /// What `/proc/self/exe` would be.
    pub program: &'static CStr,
    /// A descriptor of that file and its inode, kept once the process has changed its user.
    pub kept_program: Option<(i32, u64)>,
    pub program_break: Range<u64>,
    pub limit_padding: u64,
    /// The root directory under which the translator could be started.
    pub root: Option<(u64, u64)>,
    pub has_seccomp_filter: bool,
    /// A note had no ring to go to, so the recorder could not follow any more threads of this process.
    pub is_mute: bool,
}

struct Global {
    fixed: Fixed,
    /// A futex: zero if free, one if held, two if it is also waited for.
    lock: AtomicU32,
    process: UnsafeCell<Process>,
}

// SAFETY: the process is used only under the lock.
unsafe impl Sync for Global {}
// SAFETY: as above.
unsafe impl Send for Global {}

static GLOBAL: OnceLock<Global> = OnceLock::new();
/// The code cache is full, and no thread may enter it until it has been emptied.
pub static MUST_CLEAR: AtomicBool = AtomicBool::new(false);

pub fn install(fixed: Fixed, process: Process) {
    _ = GLOBAL.set(Global { fixed, lock: AtomicU32::new(0), process: UnsafeCell::new(process) });
}

fn global() -> &'static Global {
    GLOBAL.get().expect("the process is installed before any thread runs")
}

pub fn fixed() -> &'static Fixed {
    &global().fixed
}

pub fn root_directory() -> Option<(u64, u64)> {
    std::fs::metadata("/").ok().map(|root| (root.dev(), root.ino()))
}

pub fn identity() -> Identity {
    Identity { pid: kernel::pid(), namespace: std::fs::metadata("/proc/self/ns/pid").map_or(0, |link| link.ino()) }
}

impl Thread {
    /// Runs `work` with the process, the heap and libc. What it returns is `Copy`, so that nothing is freed outside.
    pub fn locked<R: Copy>(&mut self, work: impl FnOnce(&mut Thread, &mut Process) -> R) -> R {
        let Global { fixed, lock, process } = global();
        if lock.compare_exchange(0, 1, Acquire, Relaxed).is_err() {
            while lock.swap(2, Acquire) != 0 {
                _ = kernel::futex_wait(lock, 2, None);
            }
        }
        _ = kernel::own(libc::SYS_arch_prctl, [ARCH_SET_FS, fixed.own_fs]);
        // SAFETY: the lock is held, and `work` never takes it again.
        let result = apart(|| work(self, unsafe { &mut *process.get() }));
        _ = kernel::own(libc::SYS_arch_prctl, [ARCH_SET_FS, self.cpu.fs_base]);
        if lock.swap(0, Release) == 2 {
            kernel::futex_wake(lock);
        }
        result
    }
}

/// Keeps the compiler from reading the thread pointer before it has been switched.
#[inline(never)]
fn apart<R>(work: impl FnOnce() -> R) -> R {
    work()
}

impl Process {
    /// Ends the process, with a reason for the user.
    pub fn fail(&mut self, reason: &str) -> ! {
        self.fail_at(reason, None)
    }

    pub fn fail_at(&mut self, reason: &str, instruction: Option<u64>) -> ! {
        let place = instruction.and_then(|address| Some((self.regions.at(address).mapping?, address)));
        let message = format!("cannot translate {}: {reason}", self.program.to_string_lossy());
        if !self.note(&Note::Failed { reason: message.clone(), place }) {
            let line = format!("contend: {message}\n");
            _ = kernel::own(libc::SYS_write, [2, line.as_ptr() as u64, line.len() as u64]);
        }
        loop {
            _ = kernel::own(libc::SYS_exit_group, [FAILURE]);
        }
    }
}

/// Makes a panic, which can only be a fault of the translator's, end the process with a message.
pub fn report_panics() {
    std::panic::set_hook(Box::new(|panic| {
        // SAFETY: the thread that panicked never returns to its own use of the process.
        unsafe { &mut *global().process.get() }.fail(&format!("Contend met a fault of its own: {panic}"));
    }));
}

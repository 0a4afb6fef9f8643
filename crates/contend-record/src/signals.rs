//! Signals to the recorder. It outlives the program, so that Ctrl-C still ends in a recording and a report.
//!
//! A signal sent to the recorder alone is meant for the program, and is passed on. One sent to the whole process group
//! has reached the program already, and a second copy could turn a graceful shutdown into a forced one. A witness, an
//! idle process in the same group, tells the two apart.

#![allow(unsafe_code)]

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};

use libc::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ, c_int};

const PASSED_ON: [c_int; 6] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];

static RECEIVED: AtomicU64 = AtomicU64::new(0);
/// Whether SIGUSR2 is the flight recorder's, rather than the program's.
static TAKES_SNAPSHOTS: AtomicBool = AtomicBool::new(false);
static WANTS_SNAPSHOT: AtomicBool = AtomicBool::new(false);
static DOORBELL: AtomicPtr<AtomicU32> = AtomicPtr::new(null_mut());

extern "C" fn note(signal: c_int) {
    if signal == SIGUSR2 && TAKES_SNAPSHOTS.load(SeqCst) {
        WANTS_SNAPSHOT.store(true, SeqCst);
    } else {
        RECEIVED.fetch_or(1 << signal, SeqCst);
    }
    // SAFETY: `Signals` clears the pointer before the doorbell goes away.
    if let Some(doorbell) = unsafe { DOORBELL.load(SeqCst).as_ref() } {
        doorbell.store(1, SeqCst);
    }
}

/// Whether a signal has asked for a snapshot since the last call.
pub fn take_snapshot_request() -> bool {
    WANTS_SNAPSHOT.swap(false, SeqCst)
}

/// Which of the signals that the recorder cannot leave ignored were so when it started.
static IGNORED: AtomicU64 = AtomicU64::new(0);

// Rust ignores SIGPIPE before `main`, so this must look earlier.
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_IGNORED: extern "C" fn() = {
    extern "C" fn note_ignored() {
        for signal in [libc::SIGPIPE, SIGCHLD] {
            // SAFETY: all zeroes is a valid `sigaction`, and the call only reads the disposition.
            let action = unsafe {
                let mut action: libc::sigaction = std::mem::zeroed();
                libc::sigaction(signal, null_mut(), &mut action);
                action
            };
            IGNORED.fetch_or(u64::from(action.sa_sigaction == libc::SIG_IGN) << signal, SeqCst);
        }
    }
    note_ignored
};

pub fn restore_ignored(command: &mut Command) {
    for signal in [libc::SIGPIPE, SIGCHLD].into_iter().filter(|signal| IGNORED.load(SeqCst) >> signal & 1 != 0) {
        // SAFETY: `signal` may be called between fork and exec.
        unsafe {
            command.pre_exec(move || {
                libc::signal(signal, libc::SIG_IGN);
                Ok(())
            })
        };
    }
}

pub struct Signals<'a> {
    earlier: Vec<(c_int, libc::sigaction)>,
    witness: Option<libc::pid_t>,
    _doorbell: &'a AtomicU32,
}

impl<'a> Signals<'a> {
    /// Handlers do not survive an exec, and ignored signals are left so: the program starts as it would have.
    pub fn catch(doorbell: &'a AtomicU32, takes_snapshots: bool) -> Signals<'a> {
        TAKES_SNAPSHOTS.store(takes_snapshots, SeqCst);
        RECEIVED.store(0, SeqCst);
        DOORBELL.store(std::ptr::from_ref(doorbell).cast_mut(), SeqCst);
        let catch = |signal| {
            // SAFETY: all zeroes is a valid `sigaction`, and the handler only touches atomics.
            unsafe {
                let (mut earlier, mut action): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
                (action.sa_sigaction, action.sa_flags) = (note as *const () as usize, libc::SA_RESTART);
                libc::sigaction(signal, null_mut(), &mut earlier);
                if earlier.sa_sigaction != libc::SIG_IGN || signal == SIGCHLD {
                    libc::sigaction(signal, &action, null_mut());
                }
                (signal, earlier)
            }
        };
        let earlier = PASSED_ON.into_iter().chain([SIGCHLD, SIGXFSZ]).map(catch).collect();
        Signals { earlier, witness: None, _doorbell: doorbell }
    }

    pub fn post_witness(&mut self) {
        self.dismiss_witness();
        // SAFETY: the child makes only system calls, and never returns.
        unsafe {
            let (mut all, mut earlier, parent) = (std::mem::zeroed(), std::mem::zeroed(), libc::getpid());
            libc::sigfillset(&mut all);
            libc::sigprocmask(libc::SIG_BLOCK, &all, &mut earlier);
            let child = libc::fork();
            if child == 0 {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                libc::prctl(libc::PR_SET_NAME, c"signal-witness".as_ptr());
                libc::syscall(libc::SYS_close_range, 0, u32::MAX, 0);
                while libc::getppid() == parent {
                    libc::pause();
                }
                libc::_exit(0);
            }
            libc::sigprocmask(libc::SIG_SETMASK, &earlier, null_mut());
            self.witness = (child > 0).then_some(child);
        }
    }

    fn dismiss_witness(&mut self) {
        if let Some(witness) = self.witness.take() {
            // SAFETY: it is our child, and has not been waited for.
            unsafe {
                libc::kill(witness, libc::SIGKILL);
                libc::waitpid(witness, null_mut(), 0);
            }
        }
    }

    /// The signals received since the last call.
    pub fn take(&self) -> Vec<c_int> {
        let received = RECEIVED.swap(0, SeqCst);
        PASSED_ON.into_iter().filter(|signal| received >> signal & 1 != 0).collect()
    }

    pub fn pass_on(&mut self, program: u32) {
        if PASSED_ON.iter().all(|signal| RECEIVED.load(SeqCst) >> signal & 1 == 0) {
            return;
        }
        // `timeout` signals its child and then the group, and a group is signalled one member at a time.
        std::thread::sleep(std::time::Duration::from_millis(5));
        let status = self.witness.and_then(|witness| procfs::process::Process::new(witness).ok()?.status().ok());
        // SAFETY: plain system calls.
        let shares_group = unsafe { libc::getpgid(program as i32) == libc::getpgrp() };
        let witnessed = status.filter(|_| shares_group).map_or(0, |status| status.shdpnd);
        for signal in self.take().into_iter().filter(|signal| witnessed >> (signal - 1) & 1 == 0) {
            // SAFETY: the program is our child and has not been waited for, so the id is still its own.
            unsafe { libc::kill(program as i32, signal) };
        }
        self.post_witness();
    }
}

impl Drop for Signals<'_> {
    fn drop(&mut self) {
        self.dismiss_witness();
        DOORBELL.store(null_mut(), SeqCst);
        for (signal, earlier) in &self.earlier {
            // SAFETY: puts back what the kernel gave us.
            unsafe { libc::sigaction(*signal, earlier, null_mut()) };
        }
    }
}

//! Starts a program from a thread that does nothing else.
//!
//! Counters reach the program by inheritance, and switching one on also switches on the copy in the thread that opened
//! it. In a thread that only sleeps, that copy counts nothing.

#![allow(unsafe_code)]

use std::process::Child;
use std::sync::mpsc::{Sender, channel};

use crate::Error;

/// The thread lives as long as this does: a program may have asked for a signal at its parent's death.
pub struct Launcher {
    _lifeline: Sender<()>,
}

/// The program's SIGCHLD would come to this thread, and so not wake the one that waits for it.
fn refuse_signals() {
    // SAFETY: all zeroes is a valid set, and only this thread's mask changes.
    unsafe {
        let mut all = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, std::ptr::null_mut());
    }
}

/// Runs `start` in such a thread.
pub fn aside<T: Send + 'static>(
    start: impl FnOnce() -> Result<(Child, T), Error> + Send + 'static,
) -> Result<(Child, T, Launcher), Error> {
    let ((report, outcome), (lifeline, released)) = (channel(), channel());
    let body = move || {
        let started = start();
        refuse_signals();
        _ = report.send(started);
        _ = released.recv();
    };
    std::thread::Builder::new().spawn(body).map_err(|cause| Error::Setup(format!("cannot start a thread: {cause}")))?;
    let (child, opened) = outcome.recv().map_err(|_| Error::Setup("Contend met a fault of its own".into()))??;
    Ok((child, opened, Launcher { _lifeline: lifeline }))
}

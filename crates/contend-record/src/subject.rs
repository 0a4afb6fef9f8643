//! The process under observation, and waiting for it.

use std::process::{Child, ExitStatus};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use contend_trace::{Nanos, Pid};
use rustix::thread::futex;

use crate::signals::Signals;
use crate::{Error, attach};

pub struct Subject {
    pub child: Option<Child>,
    pub root: Pid,
    pub status: Option<ExitStatus>,
}

impl Subject {
    pub fn has_ended(&mut self, signals: &mut Signals<'_>) -> Result<bool, Error> {
        let Some(child) = &mut self.child else {
            return Ok(!signals.take().is_empty() || attach::has_ended(self.root));
        };
        if self.status.is_none() {
            self.status = child.try_wait().map_err(Error::Wait)?;
        }
        if self.status.is_none() {
            signals.pass_on(self.root.0);
        }
        Ok(self.status.is_some())
    }
}

/// Ends early when an agent or a signal rings.
pub fn sleep(doorbell: &AtomicU32, length: Nanos) {
    let timeout =
        futex::Timespec { tv_sec: (length.0 / 1_000_000_000) as i64, tv_nsec: (length.0 % 1_000_000_000) as i64 };
    _ = futex::wait(doorbell, futex::Flags::empty(), 0, Some(&timeout));
    doorbell.store(0, SeqCst);
}

//! The recorder's end of one thread's records.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::{Duration, Instant};

use contend_abi::accesses::{Slot, StreamId};
use contend_trace::{Pid, Tid};
use contend_translate::note::ImageNumber;
use rustix::thread::futex;

use super::block::Lease;
use super::memory::Memory;
use crate::agent::identity;

/// A thread that is killed says nothing, so the kernel is asked this often.
const ROLL_CALL: Duration = Duration::from_millis(5);

pub struct Task {
    pub id: StreamId,
    pub image: ImageNumber,
    pub pid: Pid,
    pub tid: Tid,
    /// Set when the process runs another program. None if the ids are those of a PID namespace that we cannot see into.
    pub replaced: Option<Arc<AtomicBool>>,
    pub lease: Option<Arc<Lease>>,
}

pub struct Stream {
    pub id: StreamId,
    pub image: ImageNumber,
    pub pid: Pid,
    pub tid: Tid,
    replaced: Option<Arc<AtomicBool>>,
    _lease: Option<Arc<Lease>>,
    memory: Arc<Memory>,
    slot: usize,
    last_asked: Cell<Instant>,
    is_dead: Cell<bool>,
}

impl Stream {
    pub(super) fn open(memory: Arc<Memory>, slot: usize, task: Task) -> Option<Stream> {
        memory.segment().slots.get(slot)?;
        let Task { id, image, pid, tid, replaced, lease } = task;
        let (last_asked, is_dead) = (Instant::now().into(), false.into());
        Some(Stream { id, image, pid, tid, replaced, _lease: lease, memory, slot, last_asked, is_dead })
    }

    #[inline]
    fn slot(&self) -> &Slot {
        &self.memory.segment().slots[self.slot]
    }

    /// Whole records that are ready to be read. More may follow at once when these are consumed.
    #[inline]
    pub fn words(&self) -> &[u64] {
        self.slot().records.ready()
    }

    /// Frees the first `words` of [`Stream::words`].
    #[inline]
    pub fn consume(&mut self, words: usize) {
        if self.slot().records.consume(words) {
            wake_writer(self.slot());
        }
    }

    /// The thread is gone, and all its records are consumed.
    pub fn has_ended(&self) -> bool {
        self.words().is_empty() && self.is_gone() && self.words().is_empty()
    }

    fn is_gone(&self) -> bool {
        if !self.is_dead.get() && self.last_asked.get().elapsed() > ROLL_CALL {
            self.last_asked.set(Instant::now());
            self.is_dead.set(self.was_killed());
        }
        self.is_dead.get() || self.slot().has_ended.load(Acquire) != 0
    }

    fn was_killed(&self) -> bool {
        let Some(replaced) = &self.replaced else { return self.memory.is_deserted() };
        let is_zombie = || {
            let state = procfs::process::Process::new(self.pid.0 as i32).and_then(|process| process.stat());
            state.is_ok_and(|stat| stat.state == 'Z')
        };
        replaced.load(Acquire) || identity::is_gone(self.pid, self.tid) || (self.pid.0 == self.tid.0 && is_zombie())
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if self.is_gone() {
            self.memory.segment().free(self.slot);
        } else {
            self.slot().is_ignored.store(1, Release);
            wake_writer(self.slot());
        }
    }
}

pub fn wake_writer(slot: &Slot) {
    slot.records.writer_sleeps.store(0, Release);
    _ = futex::wake(&slot.records.writer_sleeps, futex::Flags::empty(), 1);
}

//! Running a program under the translator, and reading what each of its threads ran.

mod block;
mod memory;
mod notices;
pub(crate) mod shared_memory;
mod stream;

use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::process::Child;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, Release};

pub use block::{Access, Block, CodeMapping, Instruction};
pub use contend_abi::accesses::{Caller, Event, Lanes, MAX_CORES, Moment, StreamId};
pub use contend_translate::note::{ImageNumber, Kind};
pub use notices::Notice;
pub use stream::Stream;

use contend_trace::{Nanos, Pid};
use contend_translate::handover::Invitation;

use crate::launch::launch_translated;
use crate::{Error, subject};
use memory::Memory;
use notices::Notices;

/// What the program is told that its processor can do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Features {
    #[default]
    Host,
    /// What Valgrind tells it, so that libraries choose the same routines as under cachegrind.
    Valgrind,
}

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// How many processors the program sees.
    pub cores: u32,
    pub features: Features,
    /// Whether to report allocations.
    pub heap: bool,
}

/// One run. When it is dropped, on the thread that made it, the program goes on unobserved.
pub struct Translation {
    memory: Arc<Memory>,
    notices: Notices,
}

impl Translation {
    pub fn new(options: &Options) -> Result<Translation, Error> {
        crate::host::processor::require_back_end()?;
        let memory = Arc::new(Memory::create()?);
        let header = memory.segment().header;
        header.cores.store(options.cores.clamp(1, MAX_CORES as u32), Relaxed);
        header.has_valgrind_features.store((options.features == Features::Valgrind).into(), Relaxed);
        header.follows_heap.store(options.heap.into(), Relaxed);
        header.nonce.store(fastrand::u64(1..), Release);
        Ok(Translation { notices: Notices::new(memory.clone()), memory })
    }

    pub fn launch(&mut self, program: &OsStr, arguments: &[OsString]) -> Result<Child, Error> {
        let child = self.spawn(program, arguments)?;
        self.notices.root = Pid(child.id());
        Ok(child)
    }

    fn spawn(&mut self, program: &OsStr, arguments: &[OsString]) -> Result<Child, Error> {
        let nonce = self.memory.segment().header.nonce.load(Relaxed);
        let invitation = Invitation { segment: self.memory.id(), nonce, ..Invitation::default() };
        launch_translated(program, arguments, invitation, |line| self.notices.add(Notice::Unobserved(line)))
    }

    /// What is new apart from the threads' records. Threads stop waiting for a recorder that never calls this.
    pub fn poll(&mut self) -> Vec<Notice> {
        self.memory.segment().header.heartbeat.fetch_add(1, Relaxed);
        self.notices.poll()
    }

    /// A block that was run before the last [`Translation::poll`].
    pub fn block(&self, id: u32) -> Option<Block> {
        self.notices.blocks.get(id)
    }

    /// The blocks that the last [`Translation::poll`] has forgotten, because their processes have ended.
    pub fn retired(&self) -> &[Range<u32>] {
        &self.notices.retired
    }

    /// Sleeps until a thread has much to read or goes to sleep itself, or the doorbell rings.
    pub fn wait(&self, longest: Nanos) {
        subject::sleep(&self.memory.segment().header.doorbell, longest);
    }

    pub fn doorbell(&self) -> Doorbell {
        Doorbell(self.memory.clone())
    }
}

impl Drop for Translation {
    fn drop(&mut self) {
        self.memory.close();
        self.memory.segment().used_slots().for_each(stream::wake_writer);
    }
}

/// Ends [`Translation::wait`] early when it is set.
pub struct Doorbell(Arc<Memory>);

impl std::ops::Deref for Doorbell {
    type Target = AtomicU32;

    fn deref(&self) -> &AtomicU32 {
        &self.0.segment().header.doorbell
    }
}

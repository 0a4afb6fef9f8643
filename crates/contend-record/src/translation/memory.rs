//! The shared memory of one translated run.

#![allow(unsafe_code)]

use std::sync::atomic::Ordering::Relaxed;

use contend_abi::accesses::{MAX_SLOTS, Segment};
use rustix::process::{Resource, getrlimit};

use super::shared_memory::{self, SharedMemory};
use crate::Error;

pub struct Memory {
    shared: SharedMemory,
    slots: usize,
}

impl Memory {
    pub fn create() -> Result<Memory, Error> {
        // Every process maps all of it, which must leave the program most of any limit on its address space.
        let room = getrlimit(Resource::As).current.map_or(usize::MAX, |limit| limit as usize / 16);
        let mut failure = std::io::ErrorKind::OutOfMemory.into();
        for slots in [MAX_SLOTS, 512, 64, 8].into_iter().filter(|&slots| Segment::bytes(slots) <= room) {
            match SharedMemory::create(Segment::bytes(slots)) {
                Ok(shared) => {
                    let memory = Memory { shared, slots };
                    let header = memory.segment().header;
                    header.slot_capacity.store(slots as u32, Relaxed);
                    shared_memory::hold(&header.lifeline.0);
                    return Ok(memory);
                }
                Err(error) => failure = error,
            }
        }
        Err(Error::Setup(format!(
            "cache emulation needs System V shared memory ({failure}); raise kernel.shmmax and ulimit -v"
        )))
    }

    pub fn id(&self) -> i32 {
        self.shared.id()
    }

    #[inline]
    pub fn segment(&self) -> Segment<'_> {
        // SAFETY: the mapping has this size, and lasts as long as `self`.
        unsafe { Segment::at(self.shared.base(), self.slots) }
    }

    /// No process but ours has the memory any more.
    pub fn is_deserted(&self) -> bool {
        self.shared.users() == Some(1)
    }

    /// Tells the threads that nobody is listening any more.
    pub fn close(&self) {
        shared_memory::let_go(&self.segment().header.lifeline.0);
    }
}

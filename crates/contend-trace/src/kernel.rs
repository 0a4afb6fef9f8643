//! The kernel's level: what happened to the program's threads below their own code.
//!
//! A topic may be recorded for only part of a run, and [`Event::Coverage`] says when. Outside those times, the absence
//! of an event means nothing.

use serde::{Deserialize, Serialize};

use crate::{Cpu, Nanos, RuntimeAddr, Tid};

/// See [`Fact::Name`], which comes before the first use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NameId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Topic {
    /// The only one that needs no privilege.
    Faults,
    /// [`Event::Woken`], [`Event::Displaced`] and [`Event::Uninterruptible`].
    WakeUps,
    BlockIo,
    Interrupts,
    SystemCalls,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Waker {
    Thread(Tid),
    /// A thread of the kernel or of another process.
    Outsider(NameId),
    /// A timer, a device, or the network stack.
    Interrupt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operation {
    Read,
    Write,
    Flush,
    Other,
}

/// One that has a length is stamped with its end.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    /// The topic is recorded in full from now on, or no longer. All are off at first.
    Coverage { topic: Topic, on: bool },
    /// The event's thread is ready to run from now on. It may not have left its CPU yet. `cpu` is the waker's.
    Woken { by: Waker, cpu: Cpu },
    /// The thread is about to lose its CPU to a thread of the kernel or of another process.
    Displaced { by: NameId },
    /// The thread is about to sleep where no signal can wake it: mostly for a disk, or for a lock of the kernel's.
    Uninterruptible,
    /// A negative result is an `errno`.
    SystemCall { name: NameId, result: i64, length: Nanos },
    /// A major fault had to wait for its page to be read. `is_agents` says that it was Contend's code that faulted.
    Fault { address: RuntimeAddr, is_major: bool, is_agents: bool, length: Nanos },
    /// A handler ran in the thread's time. A hard interrupt may lie inside a soft one.
    Interrupt { name: NameId, length: Nanos },
    /// The thread handed a transfer to a block device, which is given by its major and minor number.
    BlockIo { device: (u32, u32), operation: Operation, sector: u64, bytes: u64 },
    /// The thread has had this many more page faults, timed or not. Recorded only where there are requests to explain.
    Faults { count: u32 },
}

impl Event {
    pub fn length_mut(&mut self) -> Option<&mut Nanos> {
        match self {
            Event::SystemCall { length, .. } | Event::Fault { length, .. } | Event::Interrupt { length, .. } => {
                Some(length)
            }
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fact {
    /// Of a system call, an interrupt, or a thread outside the program. Ids count up from zero.
    Name(NameId, String),
}

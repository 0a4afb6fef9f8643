//! Things that happened at a moment. One that has a length carries it, and is stamped with its end, so that no
//! interval depends on a second event that might have been lost.

use serde::{Deserialize, Serialize};

use crate::{BlockId, CallBatch, CallStep, Cpu, FileId, LocationId, Mark, Nanos, Pid, RuntimeAddr, StackId, Tid};

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub time: Nanos,
    pub tid: Tid,
    pub what: What,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum What {
    Start {
        pid: Pid,
        parent: Option<Tid>,
    },
    Name(String),
    End,
    SwitchIn {
        cpu: Cpu,
    },
    SwitchOut {
        cpu: Cpu,
        still_runnable: bool,
    },
    Sample(Box<Sample>),
    /// One page fault, standing for `count`.
    Fault {
        stack: StackId,
        count: u32,
        /// The page was there, but protected. Older kernels do not tell.
        had_page: Option<bool>,
    },
    /// The recorder looked at a thread that was off its CPU.
    Look {
        stack: StackId,
        blockage: Blockage,
    },
    Wait(Wait),
    Wake(Wake),
    /// Stamped with the start of its first window.
    Experiment(Box<Experiment>),
    Strip(Strip),
    /// The thread stood still for another's solo window.
    Hold {
        length: Nanos,
    },
    Calls(Box<CallBatch>),
    Usage(Box<Usage>),
    /// The recorder itself ran.
    Observer {
        cpu: Cpu,
        length: Nanos,
    },
    /// The program's control group has been stopped by its CPU quota for this long so far.
    Throttled {
        total: Nanos,
    },
    Lost {
        source: Source,
        count: u64,
    },
    /// Context switches are recorded from now on, or no longer.
    Switches {
        on: bool,
    },
    /// A watchpoint saw this access.
    Touch {
        stack: StackId,
        access: Access,
    },
    /// A thread of another process was seen running.
    Neighbour {
        name: String,
        cpu: Cpu,
        ran: Nanos,
    },
    /// One step of a probed call or a span, in the task that the thread runs, or else in the thread.
    Call(CallStep),
    Mark(Mark),
    Kernel(crate::kernel::Event),
    Sampling(Box<crate::sampling::Event>),
    Counters(Box<crate::counters::Event>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Source {
    Agent,
    Calls,
    Switches,
    Samples,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub stack: StackId,
    /// The running time that it stands for.
    pub period: Nanos,
    pub spin: Option<Spin>,
    /// It landed just after a load from a cache line that samples had not been stalling on: a likely miss.
    pub is_roaming: bool,
    /// Worked out from the registers, for the instructions at and around the sample.
    pub accesses: Vec<Access>,
}

/// The thread was in a loop that only another thread can end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spin {
    pub word: Option<RuntimeAddr>,
    /// The code takes the word as a lock, rather than waiting for it as a flag.
    pub acquires: bool,
    /// The thread counted itself in before it began to wait, as at a barrier.
    pub counts_in: bool,
    /// It was giving up its CPU between looks, and so spends time in the kernel that no sample shows.
    pub yields: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Access {
    pub location: LocationId,
    pub address: RuntimeAddr,
    pub size: u8,
    pub writes: bool,
    pub atomic: bool,
    /// The sample landed on this instruction or just after it, as it does after a cache miss.
    pub stalled: bool,
}

/// What a thread that was off its CPU was waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Blockage {
    Futex {
        word: RuntimeAddr,
        expected: u32,
    },
    Io {
        file: Option<FileId>,
    },
    Map,
    Fault,
    /// For a connection or a ready descriptor: the way a server waits for work.
    Poll,
    /// A sleep, a child process, or anything else.
    Other,
}

/// When switch records stop, a thread that has not switched for this long is taken to stay as it is.
pub const STEADY: Nanos = Nanos::millis(4);

/// The family of a hooked call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Class {
    Mutex,
    ReadLock,
    WriteLock,
    SpinLock,
    Condition,
    Barrier,
    Semaphore,
    Join,
    Futex,
    Read,
    Write,
    Sync,
    Map,
}

impl Class {
    pub fn is_lock(self) -> bool {
        matches!(self, Class::Mutex | Class::ReadLock | Class::WriteLock | Class::SpinLock)
    }

    pub fn is_io(self) -> bool {
        matches!(self, Class::Read | Class::Write | Class::Sync | Class::Map)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    pub class: Class,
    /// An address; for a join, a [`Tid`]; for I/O, a [`FileId`]. Zero if unknown.
    pub object: u64,
    /// A condition variable's mutex, a futex's expected value, or the bytes asked for.
    pub detail: u64,
    /// Begins with the hooked function.
    pub stack: StackId,
    pub length: Nanos,
    /// At high rates one call stands for `count` calls, which took `weight` together.
    pub weight: Nanos,
    pub count: u32,
}

/// A release, signal or post, stamped with its start.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wake {
    pub class: Class,
    pub object: u64,
    pub stack: StackId,
    /// Time spent waking sleepers, in this call and those it stands for.
    pub cost: Nanos,
    pub everyone: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Soloist {
    Cpu(Cpu),
    Thread(Tid),
}

/// A row of equal windows. In one with a soloist, every other thread is asked to stand still.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Experiment {
    pub window: Nanos,
    pub soloists: Vec<Option<Soloist>>,
    /// The probed blocks, each with its bit in [`Strip::company`].
    pub blocks: Vec<(u8, BlockId)>,
    /// Hot blocks that were left without a probe, each with the probed block that always runs with it, and less often.
    pub covered: Vec<(BlockId, BlockId)>,
}

/// Consecutive passes through a loop, or calls of a function, timed together.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Strip {
    pub block: BlockId,
    pub passes: u32,
    pub length: Nanos,
    /// The part of `length` that went to hooked calls and holds.
    pub outside: Nanos,
    /// The other probed blocks that ran meanwhile.
    pub company: u32,
}

/// The kernel's totals for a thread so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub running: Nanos,
    pub runnable: Nanos,
    pub allowed_cpus: Vec<Cpu>,
}

//! The results of cache emulation.
//!
//! Code is given by one location for each source line, or for each function where lines are not known. A routine is
//! given by any location in it.

use serde::{Deserialize, Serialize};

use crate::{LocationId, Pid, StackId, Tid};

pub const MOST_LEVELS: usize = 4;
pub const CLASSES: usize = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ObjectId(pub u32);

/// One without a [`Fact::Thread`] stands for the threads that there was no room to tell apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ThreadId(pub u32);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fact {
    Object(ObjectId, Object),
    Thread {
        id: ThreadId,
        pid: Pid,
        tid: Tid,
        name: Option<String>,
    },
    /// A result of the machine with this number.
    Of(u8, Result),
    /// A total of the first machine, and what a hardware counter made of a run without Contend.
    Validation {
        event: String,
        emulated: u64,
        measured: Option<u64>,
    },
    /// Passes of spin loops that were left out.
    Spins(u64),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Object {
    Global(String),
    /// The data of this module that no symbol names.
    Module(String),
    /// All that was allocated at one place; with `mmap` itself, if `is_mapped`.
    Heap {
        at: Option<StackId>,
        is_mapped: bool,
        allocations: u64,
        largest: u64,
    },
    Stack(ThreadId),
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Result {
    Machine(Machine),
    Totals {
        cycles: u64,
        /// An estimate of the distinct bytes touched, in whole lines.
        footprint: u64,
        write_backs: u64,
        prefetches: u64,
    },
    /// Reads, writes, and the fetches of instructions.
    Code(LocationId, Box<[Counts; 3]>),
    Object(ObjectId, Box<Counts>),
    Thread(ThreadId, Box<Counts>),
    /// A sample of the first-level misses, other than those of sharing.
    Sample {
        at: LocationId,
        field: Field,
        samples: u64,
    },
    /// Misses of `victim` that `writer` caused.
    Handoff {
        writer: Option<LocationId>,
        written: Field,
        victim: Option<LocationId>,
        missed: Field,
        /// The first writer and victim that were seen there.
        threads: Option<[ThreadId; 2]>,
        misses: Sharing,
    },
    ThreadHandoff {
        writer: ThreadId,
        victim: ThreadId,
        misses: Sharing,
    },
    Eviction {
        level: u8,
        evictor: Option<LocationId>,
        victim: Option<LocationId>,
        lines: u64,
    },
    /// Lines that one thread fetched into a shared level and another then used.
    Loan {
        level: u8,
        fetcher: Option<LocationId>,
        user: Option<LocationId>,
        object: ObjectId,
        lines: u64,
    },
    ThreadLoan {
        level: u8,
        fetcher: ThreadId,
        user: ThreadId,
        lines: u64,
    },
    Interval {
        /// In cycles.
        end: u64,
        accesses: u64,
        misses: [u64; MOST_LEVELS],
        working_set: u64,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    pub name: String,
    pub cores: u32,
    pub levels: Vec<Level>,
    pub instruction_cache: Option<Level>,
    pub prefetcher: bool,
    pub protocol: String,
    pub memory_latency: u32,
    pub transfer_latency: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Level {
    pub size: u64,
    pub ways: u32,
    pub line: u32,
    pub latency: u32,
    pub shared_by: u32,
    pub inclusion: String,
    pub replacement: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    pub accesses: u64,
    /// By level: cold, capacity, conflict, true sharing and false sharing.
    pub misses: [[u64; CLASSES]; MOST_LEVELS],
    /// Of the lines that the first-level misses fetched.
    pub used_bytes: u64,
    pub instruction_misses: [u64; MOST_LEVELS],
    /// Writes that hit, but had to take the line from other caches.
    pub upgrades: u64,
    /// Writes that took the line from other caches.
    pub invalidations: u64,
    /// What waiting for other cores added to the levels' latencies.
    pub transfer_cycles: u64,
}

impl Counts {
    pub fn add(&mut self, other: &Counts) {
        let own = [&mut self.accesses, &mut self.used_bytes, &mut self.upgrades, &mut self.invalidations];
        let own = own.into_iter().chain([&mut self.transfer_cycles]).chain(&mut self.instruction_misses);
        let parts = [other.accesses, other.used_bytes, other.upgrades, other.invalidations, other.transfer_cycles];
        let parts = parts.iter().chain(&other.instruction_misses).chain(other.misses.as_flattened());
        own.chain(self.misses.as_flattened_mut()).zip(parts).for_each(|(sum, part)| *sum = sum.saturating_add(*part));
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sharing {
    pub truly: u64,
    pub falsely: u64,
}

/// A place in an object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub object: ObjectId,
    pub offset: Option<u64>,
    /// As the source would write it: `stats.slots[3].hits`.
    pub path: Option<String>,
}

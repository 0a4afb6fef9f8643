//! The result of `contend cache`, as its JSON has it. Every list comes costliest first.

use contend_trace::cache::Machine;
use serde::Serialize;

use crate::Place;

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub version: u32,
    pub program: Option<String>,
    pub wall_ns: Option<u64>,
    /// Of the first machine.
    #[serde(flatten)]
    pub emulation: Emulation,
    /// Of the others.
    pub compared: Vec<Emulation>,
    pub validation: Vec<Validation>,
    /// Passes of spin loops that were left out.
    pub spin_passes: u64,
    pub missing: Vec<String>,
    #[serde(skip)]
    pub sources: crate::catalog::Fingerprints,
}

#[derive(Clone, Debug, Serialize)]
pub struct Emulation {
    pub machine: Machine,
    #[serde(flatten)]
    pub cost: Cost,
    /// The run's length in virtual time, which the first machine keeps.
    pub cycles: u64,
    pub footprint_bytes: u64,
    pub write_backs: u64,
    pub prefetches: Option<u64>,
    pub findings: Vec<Finding>,
    pub functions: Vec<Code>,
    /// Code without source lines has one entry for each function.
    pub lines: Vec<Code>,
    pub objects: Vec<Object>,
    pub threads: Vec<Thread>,
    pub handoffs: Vec<Handoff>,
    pub thread_handoffs: Vec<ThreadHandoff>,
    pub evictions: Vec<Eviction>,
    pub loans: Vec<Loan>,
    pub thread_loans: Vec<ThreadLoan>,
    pub timeline: Vec<Interval>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    Cold,
    Capacity,
    Conflict,
    TrueSharing,
    FalseSharing,
}

impl Class {
    pub const ALL: [Class; 5] =
        [Class::Cold, Class::Capacity, Class::Conflict, Class::TrueSharing, Class::FalseSharing];
}

#[derive(Clone, Debug, Serialize)]
pub struct Level {
    pub name: String,
    pub misses: u64,
    pub cold: u64,
    pub capacity: u64,
    pub conflict: u64,
    pub true_sharing: u64,
    pub false_sharing: u64,
    /// Those of `misses` that plain stores made.
    pub write_misses: Option<u64>,
    /// Not among `misses`.
    pub instruction_misses: Option<u64>,
}

impl Level {
    /// In the order of [`Class::ALL`].
    pub fn classes(&self) -> [u64; 5] {
        [self.cold, self.capacity, self.conflict, self.true_sharing, self.false_sharing]
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Cost {
    pub accesses: Option<u64>,
    /// Those of `accesses` that were plain stores.
    pub writes: Option<u64>,
    pub instructions: Option<u64>,
    pub levels: Vec<Level>,
    pub stall_cycles: u64,
    /// Of the bytes that first-level misses fetched, the share that was used before the line left.
    pub used_share: Option<f64>,
    pub upgrades: u64,
    pub invalidations: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub class: Class,
    /// The line with the most stalls of this kind.
    #[serde(flatten)]
    pub place: Place,
    pub data: Option<String>,
    /// For sharing: the write that took the line away, and what it wrote.
    pub writer: Option<Place>,
    pub written: Option<String>,
    /// By level.
    pub misses: Vec<u64>,
    pub stall_cycles: u64,
    pub stall_share: f64,
    pub used_share: Option<f64>,
    pub advice: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct Code {
    /// For a function, its costliest line.
    #[serde(flatten)]
    pub place: Place,
    pub module: Option<String>,
    #[serde(flatten)]
    pub cost: Cost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ObjectKind {
    Global,
    Heap,
    Mapping,
    Stack,
    Unknown,
}

#[derive(Clone, Debug, Serialize)]
pub struct Object {
    pub name: String,
    pub kind: ObjectKind,
    pub allocated_at: Option<Place>,
    pub allocations: Option<u64>,
    pub largest_bytes: Option<u64>,
    #[serde(flatten)]
    pub cost: Cost,
    pub fields: Vec<Field>,
}

/// Where in an object the first-level misses are. Array indices are left out.
#[derive(Clone, Debug, Serialize)]
pub struct Field {
    pub field: String,
    /// The code that misses it most.
    #[serde(flatten)]
    pub place: Place,
    /// Sharing misses are counted, and the others estimated from a sample.
    pub misses: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Thread {
    pub pid: Option<u32>,
    pub tid: Option<u32>,
    pub name: String,
    #[serde(flatten)]
    pub cost: Cost,
}

/// One side of a hand-off.
#[derive(Clone, Debug, Serialize)]
pub struct Party {
    #[serde(flatten)]
    pub place: Place,
    pub object: String,
    pub field: Option<String>,
    /// In bytes from the start of the object.
    pub offset: Option<u64>,
    /// The first that was seen there.
    pub thread: Option<String>,
}

/// Who invalidated whom: the misses of `victim` that a write of `writer` caused.
#[derive(Clone, Debug, Serialize)]
pub struct Handoff {
    pub writer: Party,
    pub victim: Party,
    pub true_sharing: u64,
    pub false_sharing: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct ThreadHandoff {
    pub writer: String,
    pub victim: String,
    pub true_sharing: u64,
    pub false_sharing: u64,
}

/// Lines of a shared level that `victim` had fetched, and that a miss of `evictor` pushed out.
#[derive(Clone, Debug, Serialize)]
pub struct Eviction {
    pub level: String,
    pub evictor: Option<String>,
    pub victim: Option<String>,
    pub lines: u64,
}

/// Lines that one thread fetched into a shared level and another then found there.
#[derive(Clone, Debug, Serialize)]
pub struct Loan {
    pub level: String,
    pub fetcher: Option<String>,
    pub user: Option<String>,
    pub object: String,
    pub lines: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct ThreadLoan {
    pub level: String,
    pub fetcher: String,
    pub user: String,
    pub lines: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Interval {
    pub end_cycles: u64,
    pub accesses: u64,
    /// By level, and as shares of the accesses.
    pub misses: Vec<u64>,
    pub miss_rates: Vec<Option<f64>>,
    pub working_set_bytes: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Validation {
    pub event: String,
    pub emulated: u64,
    pub measured: Option<u64>,
    /// Emulated over measured.
    pub ratio: Option<f64>,
}

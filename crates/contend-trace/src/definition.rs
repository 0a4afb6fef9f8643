//! Facts that hold for the whole recording. Names may come long after the events that use them, and a later
//! definition replaces an earlier one.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{BlockId, Cpu, FileId, Label, LabelId, LocationId, ModuleId, Nanos, Pid, RuntimeAddr, StackId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Definition {
    /// The program's name. Its arguments may be secret, and are left out.
    Program(String),
    Machine(Machine),
    Module {
        id: ModuleId,
        path: String,
        is_program: bool,
    },
    Location(LocationId, Location),
    /// Innermost inlined frame first; the last is the real function.
    Symbol(LocationId, Vec<SourceFrame>),
    /// Innermost first.
    Stack {
        id: StackId,
        locations: Vec<LocationId>,
        is_complete: bool,
    },
    Block(BlockId, Block),
    /// Why a block could not be probed safely.
    Skipped(BlockId, String),
    File(FileId, File),
    Datum(Datum),
    /// What could not be observed, why, and the remedy.
    Missing(String),
    /// Written last. A recording without one was cut short.
    Summary(Summary),
    Label(LabelId, Label),
    /// The name of a block that is a span.
    Span(BlockId, LabelId),
    Scope(crate::scope::Fact),
    Kernel(crate::kernel::Fact),
    Sampling(crate::sampling::Fact),
    Counters(crate::counters::Fact),
    Cache(crate::cache::Fact),
    /// A source file, as it was when the program was built.
    Source(String, crate::source::Fingerprint),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    /// Those that the program was allowed when it started.
    pub processors: Vec<Processor>,
    /// The control group's limit, in CPUs.
    pub cpu_quota: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Processor {
    pub cpu: Cpu,
    /// The lowest CPU of the same physical core.
    pub core: Cpu,
    pub node: u32,
}

/// A place in code. Offsets are addresses in the module's file.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Location {
    /// None for generated code.
    pub module: Option<ModuleId>,
    pub offset: u64,
    pub function_offset: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SourceFrame {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BlockKind {
    Function,
    Loop,
    /// A span. See [`Definition::Span`].
    Marker,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Block {
    pub kind: BlockKind,
    /// The function's entry or the loop's header.
    pub location: LocationId,
    /// The block's code, as offsets in the module of `location`.
    pub ranges: Vec<Range<u64>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileKind {
    Disk { device: u64 },
    Socket,
    Other,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct File {
    /// A path, or a socket's own address and its peer's.
    pub name: String,
    pub kind: FileKind,
}

/// What is known of an address that threads waited for or touched.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Datum {
    pub pid: Pid,
    pub address: RuntimeAddr,
    pub object: Option<Object>,
    /// As the source would write it: `gm->memlock`.
    pub path: Option<String>,
    /// The NUMA node of its page, on machines that have several.
    pub node: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Object {
    pub start: RuntimeAddr,
    pub kind: ObjectKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ObjectKind {
    /// Without a symbol, the name is `module+0xOFFSET`.
    Global {
        name: String,
    },
    Heap {
        size: u64,
        allocated_at: Option<StackId>,
    },
    /// In the frame of the function at this location, if known.
    Stack {
        frame: Option<LocationId>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub wall: Nanos,
    /// As a share of the run's length.
    pub predicted_overhead: f64,
}

//! The event model, and the trace file that is the only link from recording to analysis.
//!
//! Enum variants and fields are stored by position. So the model grows only by new variants at the end of an enum,
//! which older readers skip.

pub mod cache;
mod calls;
mod chunk;
pub mod counters;
mod definition;
mod event;
pub mod kernel;
mod marks;
mod merge;
pub mod missing;
mod reader;
pub mod runtime;
pub mod sampling;
pub mod scope;
pub mod source;
mod units;
mod varint;
mod writer;

pub use calls::{CallBatch, CallBatchBuilder, CallStep};
pub use chunk::MAX_CHUNK_BYTES;
pub use definition::{
    Block, BlockKind, Datum, Definition, File, FileKind, Location, Machine, Object, ObjectKind, Processor, SourceFrame,
    Summary,
};
pub use event::{
    Access, Blockage, Class, Event, Experiment, STEADY, Sample, Soloist, Source, Spin, Strip, Usage, Wait, Wake, What,
};
pub use marks::{ArgumentType, BLOCKING_POOL, Label, MAX_ARGUMENTS, Mark, RequestStep, Scheduler, TaskKey, TaskStep};
pub use reader::{Damage, Item, ReadError, Reader};
pub use units::{
    BlockId, CacheLine, Cpu, FileId, LabelId, LocationId, ModuleId, Nanos, Pid, RuntimeAddr, StackId, Tid,
};
pub use writer::Writer;

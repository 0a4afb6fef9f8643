//! The event model, and the trace file that is the only link from recording to analysis.
//!
//! Enum variants and fields are stored by position. So the model grows only by new variants at the end of an enum,
//! which older readers skip.

mod calls;
mod chunk;
mod definition;
mod event;
mod reader;
mod runtime;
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
    Access, Blockage, Class, Event, Experiment, Sample, Soloist, Source, Spin, Strip, Usage, Wait, Wake, What,
};
pub use reader::{Damage, Item, ReadError, Reader};
pub use runtime::is_runtime_library;
pub use units::{BlockId, CacheLine, Cpu, FileId, LocationId, ModuleId, Nanos, Pid, RuntimeAddr, StackId, Tid};
pub use writer::Writer;

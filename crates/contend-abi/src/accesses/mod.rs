//! The shared memory between translated programs and the cache emulator.
//!
//! Each thread has a slot with two rings. One holds what it ran, as records: a block's id and the addresses that it
//! used, or an [`Event`]. The other holds notes, such as what a block is, which any thread's records may need.

mod event;
mod notes;
mod records;
mod segment;

pub use event::{
    ALLOCATE_HEADER, Caller, Event, FREE_HEADER, Indices, LONGEST_STACK, Lanes, Moment, StreamId, lanes_header,
    repeat_header,
};
pub use notes::{LONGEST_NOTE, NoteRing};
pub use records::{LONGEST_RECORD, RecordRing};
pub use segment::{Header, MAX_CORES, MAX_SLOTS, Segment, Slot};

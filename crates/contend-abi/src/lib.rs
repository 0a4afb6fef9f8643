//! The shared memory between the agent and the recorder.
//!
//! Both sides are always built together, so this layout is private and free to change. Everything in it is an atomic
//! integer: all zeroes is a valid state, and no scribbling by the program can make a reader unsound.

#![cfg_attr(not(test), no_std)]

pub mod accesses;
mod call_ring;
mod mark;
mod plan;
mod record;
mod ring;
mod session;
mod texts;

pub use call_ring::{CALL_CELLS, CallCell, CallEvent, CallRing, MAX_FUNCTIONS};
pub use mark::{Hook, Kind, MARK, MAX_INDEX, MarkWord, implicit_task};
pub use plan::{COUNTERS, MAX_WINDOWS, Plan, Role, TickWord};
pub use record::{Class, Record, SPAWN_SITE, STACK_WORDS};
pub use ring::Ring;
pub use session::{
    AllocationCounts, Header, MAX_PROCESSES, MAX_THREADS, Process, SESSION_VARIABLE, Session, SlotState, Survey, Thread,
};
pub use texts::{MAX_TEXT_BYTES, MAX_TEXTS, Shape, Text, Texts};

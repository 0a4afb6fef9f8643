//! Contend's cache emulator: accesses in, counts out.
//!
//! The rules are written out plainly in the reference emulator of `tests/`, whose counts this one equals. Here an
//! access takes one of three ways: `hits` compiles the hits, `quick` and `queue` have the misses that concern no other
//! core, and `walk` has all the rest.

mod blocks;
mod cache;
mod coherence;
mod directory;
mod emulator;
mod front;
mod hierarchy;
mod hits;
mod ledger;
mod losses;
pub mod machine;
mod objects;
mod pages;
mod prefetch;
mod queue;
mod quick;
mod shadow;
mod table;
mod timeline;
mod vector;
mod walk;

pub use blocks::{Access, Block, Kind};
pub use emulator::{Emulator, Progress, Runner};
pub use ledger::{
    Accounts, Class, Counts, Example, Handoff, Loan, ObjectId, Results, RoutineId, SiteId, ThreadId, Verdicts,
};
pub use machine::Machine;
pub use objects::{Extent, Objects};
pub use timeline::Interval;

//! The trace file, written and read back.

mod damage;
mod file;
mod forgery;
mod memory;
mod nonsense;
mod released;
mod round_trip;

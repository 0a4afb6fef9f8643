//! Names a byte of data the way its source code would: `stats.slots[3].hits`.
//!
//! Nothing is read from the program's memory. Where types alone do not decide, there is no answer.

mod global;
mod heap;
mod library;
mod path;
mod pointer;
mod stack;
mod types;

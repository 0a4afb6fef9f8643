//! Functions, source lines, data objects and call stacks from ELF files and their DWARF.
//!
//! [`Binary`] and [`Unwinder`] are used while the observed program runs, so they build nothing until asked.
//! [`DebugInfo`] is the costly part: it decompresses sections, then parses only the units that a question touches.
//! Damaged files give `None` or an [`Error`], and so does any question whose answer would be a guess.

mod address;
mod binary;
mod call_frames;
mod compression;
mod data;
mod debug_search;
mod demangle;
mod dwarf;
mod elf;
mod error;
mod functions;
mod image;
mod landing_pads;
mod range_map;
mod symbol_table;
mod traits;
mod unwind;
mod x86_64;

pub use address::FileAddr;
pub use binary::Binary;
pub use debug_search::DebugSearch;
pub use demangle::demangle;
pub use dwarf::{DebugInfo, Frame};
pub use error::Error;
pub use functions::Function;
pub use symbol_table::Variable;
pub use traits::Traits;
pub use unwind::{MAX_FRAMES, Start, UnwindCache, Unwinder};

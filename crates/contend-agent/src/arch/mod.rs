//! The seam for all that depends on the processor.

#[macro_use]
mod x86_64;

pub use x86_64::*;

//! Decodes, analyses and instruments machine code: bytes in, bytes out, with no I/O.
//!
//! [`Function`] finds loops, busy waits and the addresses that a sample was touching. [`Space`] plans probes as lists
//! of writes for the caller to make. All addresses are runtime addresses.
//!
//! A probe keeps every register, the live flags and the red zone. Calls and `endbr64` never move, so return addresses
//! stay as they are. A site that cannot be shown to be safe is refused with a [`Skip`].

mod graph;
mod image;
mod range_set;
mod skip;
mod space;
mod x86_64;

pub use image::{Image, Write};
pub use skip::Skip;
pub use space::Space;
pub use x86_64::*;

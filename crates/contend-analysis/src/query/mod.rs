//! Questions put to a recording.

mod histogram;
mod pattern;

pub use histogram::Histogram;
pub use pattern::Pattern;

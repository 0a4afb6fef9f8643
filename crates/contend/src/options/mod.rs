//! Groups of options that several commands share.

pub mod counting;
pub mod filter;
pub mod marks;
pub mod placeholders;
pub mod retention;
pub mod sampling;
pub mod tracepoints;

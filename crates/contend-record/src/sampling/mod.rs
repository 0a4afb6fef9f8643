//! Samples of an event that the user chose.

pub(crate) mod chosen;
mod clock_bridge;
pub(crate) mod inspection;
pub(crate) mod setup;
mod stream;
#[cfg(test)]
mod tests;

pub(crate) use stream::{Plan, Stream};

#[derive(Clone, Default)]
pub struct Options {
    /// In perf's syntax; or `memory` or `auto`, for the best that the machine has.
    pub event: Option<String>,
    /// Events per sample. Without one, the budget decides.
    pub period: Option<u64>,
    /// Bytes for each CPU.
    pub buffer: Option<u64>,
    /// Whether to keep each sample's registers.
    pub registers: bool,
    /// By default `Dwarf`, except where that would rule out multi-record PEBS.
    pub stacks: Option<Stacks>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stacks {
    None,
    FramePointers,
    /// Unwound from a copy of the top of the stack.
    Dwarf,
}

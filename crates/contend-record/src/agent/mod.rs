//! The recorder's side of the agent: getting it into the program, and reading what it writes.

mod call_site;
mod call_stream;
pub mod identity;
pub mod labels;
pub mod library;
mod open_calls;
pub mod segment;
mod slots;
pub mod steps;
mod stream;

pub use call_site::CallSite;
pub use slots::Agents;

/// What becomes of markers and user-level tasks.
#[derive(Default)]
pub struct MarkOptions {
    /// Groups of markers that are off until the program switches them on.
    pub groups_off: Vec<String>,
    /// Nothing counts until the program's first start marker.
    pub starts_paused: bool,
    pub ignores_schedulers: bool,
}

//! The recorder's side of the agent: getting it into the program, and reading what it writes.

mod call_site;
mod call_stream;
pub mod identity;
pub mod library;
pub mod segment;
mod slots;
mod stream;

pub use call_site::CallSite;
pub use slots::Agents;

//! The kernel's perf events: opening them, their rings, and their records.

mod channel;
mod event;
pub(crate) mod fields;
mod kernel;
pub mod record;
mod refusal;
mod ring;
mod sample;
mod snapshot;
pub(crate) mod watch;

pub use channel::{Batch, Channel, Request, Scope};
pub use event::{Attributes, Event, attributes, attributes_from, recording_attributes};
pub use kernel::{FAULT_PERIOD, Kernel, Kind, SAMPLE_PERIOD};
pub use refusal::Refusal;
pub use ring::Ring;
pub use snapshot::{REGISTER_MASK, Snapshot};

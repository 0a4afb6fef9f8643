//! What a long recording keeps, and who hears of it while it runs.
//!
//! The flight recorder holds the latest events in memory. What it saves is an ordinary recording of a shorter run: times
//! count from the start of the window, and whatever was already so at that moment is stated again at time zero. So no
//! analysis needs to know that the beginning is gone.

mod excerpt;
mod flight;
mod glossary;
mod standing;
#[cfg(test)]
mod tests;

use std::io::{self, PipeReader};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use flight::FlightRecorder;

pub type Listener = Arc<dyn Fn(PipeReader) + Send + Sync>;

#[derive(Default)]
pub struct Options {
    pub window: Option<Window>,
    /// Reads the recording as it is made, in a thread of its own. Without a `window`, no file is written.
    pub listener: Option<Listener>,
}

#[derive(Clone, Copy)]
pub struct Window {
    pub length: Duration,
    /// Of packed events. If they outgrow this, the window shrinks.
    pub most_bytes: usize,
    pub most_snapshots: u32,
    /// Is told where each snapshot went.
    pub on_snapshot: fn(io::Result<&Path>),
}

//! Launches or attaches to a program, observes it within a budget, and writes the trace.
//!
//! One thread does everything, in rounds of a few milliseconds: see [`recorder`]. Whatever cannot be observed becomes
//! a line in the recording that says why, and the rest goes on.

mod agent;
mod attach;
mod budget;
pub mod costs;
pub mod counting;
mod data;
pub mod emulation;
mod error;
mod experiment;
mod host;
pub mod import;
mod kernel_stream;
mod launch;
mod looks;
mod names;
mod output;
mod patching;
pub mod perf;
pub mod pmu;
mod probes;
mod program;
mod recorder;
pub mod retention;
mod samples;
pub mod sampling;
mod scene;
mod schedulers;
mod session;
mod signals;
mod sink;
mod subject;
mod threads;
pub mod tracepoints;
pub mod translation;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

// The build script needs its source.
use contend_agent as _;

pub use agent::MarkOptions;
pub use budget::DEFAULT_BUDGET;
pub use error::Error;
pub use host::checkup::{Check, checkup};
pub use host::processor::UNSUPPORTED;
pub use session::record;

pub enum Target {
    Command { program: OsString, arguments: Vec<OsString> },
    Process(u32),
}

pub struct Options {
    pub target: Target,
    pub output: PathBuf,
    /// The most that observing may lengthen the run, as a share of it. Whole-call probes are exempt.
    pub budget: f64,
    /// Globs of functions whose every call is recorded.
    pub probes: Vec<String>,
    pub solo: bool,
    pub duration: Option<Duration>,
    pub marks: MarkOptions,
    pub sampling: sampling::Options,
    pub counting: counting::Options,
    pub retention: retention::Options,
    pub tracepoints: tracepoints::Options,
}

pub struct Outcome {
    /// None for a process that was attached to.
    pub status: Option<ExitStatus>,
    /// Why the recording stops short, if it does.
    pub write_failure: Option<std::io::Error>,
}

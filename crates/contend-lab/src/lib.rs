//! Builds the programs under `programs/`, runs Contend on them and judges the results.
//!
//! The lab knows Contend only by its command line and its JSON, as a user does. `programs/README.md` describes the
//! header with which a program states how it is built and what is expected of it.

mod attempts;
mod build;
mod document;
mod error;
mod execution;
mod expectation;
mod hazard;
mod header;
mod job;
mod program;
mod quota_group;
mod report;
mod scenario;
pub mod statistics;
mod workbench;

pub use attempts::{TooBusy, first_success};
pub use document::Document;
pub use error::Error;
pub use expectation::{Expectation, Verdict};
pub use hazard::{Hazard, Observation};
pub use job::{Job, Outcome};
pub use program::Program;
pub use quota_group::QuotaGroup;
pub use report::{Block, Culprit, Finding, Report};
pub use scenario::{Form, Scenario};
pub use workbench::Workbench;

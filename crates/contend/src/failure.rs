//! What can go wrong, and the exit code for it.

use std::io;
use std::path::PathBuf;

pub const OWN_FAILURE: i32 = 125;
const BAD_INPUT: i32 = 2;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Record(#[from] contend_record::Error),
    #[error("cannot read {path:?}: {cause}")]
    Read { path: PathBuf, cause: contend_trace::ReadError },
    #[error("cannot write {path:?}: {cause}")]
    Write { path: PathBuf, cause: io::Error },
    #[error("{line:?} failed ({status}), so there is nothing to compare")]
    Command { line: std::ffi::OsString, status: std::process::ExitStatus },
    /// A library's own error, whose text is fit for the user.
    #[error(transparent)]
    Library(Box<dyn std::error::Error>),
    #[error("{0}")]
    Usage(String),
}

impl Failure {
    pub fn exit_code(&self, runs_a_program: bool) -> i32 {
        match self {
            _ if !runs_a_program => BAD_INPUT,
            Failure::Record(contend_record::Error::NotFound { .. }) => 127,
            Failure::Record(contend_record::Error::CannotRun { .. }) => 126,
            Failure::Command { status, .. } => status.code().unwrap_or(OWN_FAILURE),
            _ => OWN_FAILURE,
        }
    }
}

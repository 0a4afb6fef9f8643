//! What can go wrong between a program's source and a verdict.

use std::io;

/// A failure to build, run or understand a program, or a program that behaved wrongly.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action}: {source}")]
    Io { action: String, source: io::Error },
    #[error("bad header in {program}: {problem}")]
    Header { program: String, problem: String },
    #[error("{command} ended with {ending}\n{stderr}")]
    Failed { command: String, ending: String, stderr: String },
    #[error("the report is not the expected JSON: {0}")]
    Json(#[from] serde_json::Error),
    #[error("{what} differs\n--- bare\n{bare}\n--- observed\n{observed}")]
    Harmed { what: &'static str, bare: String, observed: String },
}

/// For `map_err`: says what was being attempted.
pub(crate) fn cannot(action: impl Into<String>) -> impl FnOnce(io::Error) -> Error {
    |source| Error::Io { action: action.into(), source }
}

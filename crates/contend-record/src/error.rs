use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot run {program:?}: {reason}")]
    NotFound { program: PathBuf, reason: &'static str },
    #[error("cannot run {program:?}: {cause}")]
    CannotRun { program: PathBuf, cause: io::Error },
    #[error("cannot write the recording to {path:?}: {cause}; choose another place with -o")]
    Output { path: PathBuf, cause: io::Error },
    #[error("cannot attach to process {pid}: {reason}")]
    Attach { pid: u32, reason: String },
    /// Something that the user asked for cannot be done here. The text says what, why, and the remedy.
    #[error("{0}")]
    Setup(String),
    #[error("lost track of the program: {0}")]
    Wait(io::Error),
}

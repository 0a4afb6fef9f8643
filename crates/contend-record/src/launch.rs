//! Starts the program, with the agent if it can take one.

use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use crate::{Error, signals};

/// What makes a program load the agent and join the recording.
pub struct Invitation {
    pub preload: PathBuf,
    pub session: String,
}

pub fn launch(program: &OsStr, arguments: &[OsString], invitation: Option<&Invitation>) -> Result<Child, Error> {
    let mut command = Command::new(program);
    command.args(arguments);
    if let Some(invitation) = invitation {
        command.env(contend_abi::SESSION_VARIABLE, &invitation.session);
        command.env("LD_PRELOAD", before_existing(invitation.preload.as_os_str(), "LD_PRELOAD"));
        // AddressSanitizer refuses to start unless it is the first library, though it works behind the agent.
        command.env("ASAN_OPTIONS", before_existing("verify_asan_link_order=0".as_ref(), "ASAN_OPTIONS"));
    }
    signals::restore_ignored(&mut command);
    command.spawn().map_err(|cause| {
        let (has_folder, exists) = (program.as_encoded_bytes().contains(&b'/'), Path::new(program).is_file());
        let reason = match (has_folder, exists) {
            _ if cause.kind() != ErrorKind::NotFound => return Error::CannotRun { program: program.into(), cause },
            (true, true) => "the interpreter or loader that it names was not found",
            (true, false) => "no such file",
            (false, true) => "not found in PATH; for the file in this folder, write ./ before its name",
            (false, false) => "not found in PATH",
        };
        Error::NotFound { program: program.into(), reason }
    })
}

fn before_existing(ours: &OsStr, variable: &str) -> OsString {
    match std::env::var_os(variable).filter(|theirs| !theirs.is_empty()) {
        Some(theirs) => [ours, &theirs].join(OsStr::new(":")),
        None => ours.to_owned(),
    }
}

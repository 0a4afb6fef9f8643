//! Starts the program, with the agent if it can take one, or under the translator.

use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use contend_translate::handover::{self, Handover, Refusal};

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

/// A program that the translator cannot take runs as it is, and `unobserved` is told why.
pub fn launch_translated(
    program: &OsStr,
    arguments: &[OsString],
    invitation: handover::Invitation,
    unobserved: impl FnOnce(String),
) -> Result<Child, Error> {
    let prepare = |path: PathBuf| {
        let environment = std::env::vars_os().map(|(name, value)| [name, value].join(OsStr::new("=")));
        let invitation = handover::Invitation { name: path.clone().into(), ..invitation.clone() };
        handover::prepare(&path, [&[program.to_owned()], arguments].concat(), environment.collect(), invitation)
    };
    let prepared = candidates(program).into_iter().map(prepare).find(|found| !matches!(found, Err(Refusal::Fails)));
    let Handover { file: _open_until_exec, arguments, environment } = match prepared {
        Some(Ok(handover)) => handover,
        Some(Err(Refusal::Untranslatable(reason))) => {
            unobserved(handover::unobserved(program, reason));
            return launch(program, arguments, None);
        }
        _ => {
            let child = launch(program, arguments, None)?;
            unobserved(handover::unobserved(program, "it is neither an ELF program nor a script with a #! line"));
            return Ok(child);
        }
    };
    let variables = environment.iter().filter_map(|entry| {
        let equals = 1 + entry.as_bytes().iter().skip(1).position(|&byte| byte == b'=')?;
        Some((OsStr::from_bytes(&entry.as_bytes()[..equals]), OsStr::from_bytes(&entry.as_bytes()[equals + 1..])))
    });
    let mut command = Command::new(handover::TRANSLATOR);
    command.arg0(&arguments[0]).args(&arguments[1..]).env_clear().envs(variables);
    signals::restore_ignored(&mut command);
    command.spawn().map_err(|cause| Error::CannotRun { program: program.into(), cause })
}

/// The files that a command's name may mean, in the order in which `execvp` tries them.
fn candidates(program: &OsStr) -> Vec<PathBuf> {
    if program.as_bytes().contains(&b'/') {
        return vec![program.into()];
    }
    let folders = std::env::var_os("PATH").unwrap_or("/bin:/usr/bin".into());
    std::env::split_paths(&folders).map(|folder| folder.join(program)).collect()
}

fn before_existing(ours: &OsStr, variable: &str) -> OsString {
    match std::env::var_os(variable).filter(|theirs| !theirs.is_empty()) {
        Some(theirs) => [ours, &theirs].join(OsStr::new(":")),
        None => ours.to_owned(),
    }
}

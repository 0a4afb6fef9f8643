//! Runs a command to its end, or to a time limit.
//!
//! Output goes to files, not pipes, so that a descendant that outlives the command cannot keep the caller waiting.

use crate::build::output_directory;
use crate::error::{Error, cannot};
use crate::program::Program;
use std::ffi::OsString;
use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use tempfile::TempDir;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Exit(i32),
    Signal(i32),
    Timeout,
}

impl fmt::Display for Ending {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exit(code) => write!(formatter, "exit {code}"),
            Self::Signal(number) => write!(formatter, "signal {number}"),
            Self::Timeout => write!(formatter, "a timeout"),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Execution {
    command: String,
    pub ending: Ending,
    pub stdout: String,
    pub stderr: String,
    pub wall: Duration,
}

impl Execution {
    pub fn succeeded(self) -> Result<Self, Error> {
        if self.ending == Ending::Exit(0) { Ok(self) } else { Err(self.into_error()) }
    }

    pub fn into_error(self) -> Error {
        Error::Failed { command: self.command, ending: self.ending.to_string(), stderr: self.stderr }
    }
}

pub(crate) fn execute(command: &mut Command, limit: Duration) -> Result<Execution, Error> {
    try_execute(command, limit).map_err(cannot(format!("run {command:?}")))
}

fn try_execute(command: &mut Command, limit: Duration) -> io::Result<Execution> {
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).process_group(0);
    let start = Instant::now();
    let mut child = command.spawn()?;
    let group = child.id();
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || sender.send(child.wait()));
    let ending = match receiver.recv_timeout(limit) {
        Ok(status) => {
            let status = status?;
            status.code().map_or_else(|| Ending::Signal(status.signal().unwrap_or_default()), Ending::Exit)
        }
        Err(_) => {
            kill_group(group);
            Ending::Timeout
        }
    };
    let wall = start.elapsed();
    Ok(Execution {
        command: format!("{command:?}"),
        ending,
        stdout: contents(stdout)?,
        stderr: contents(stderr)?,
        wall,
    })
}

#[allow(unsafe_code)]
fn kill_group(leader: u32) {
    // SAFETY: `killpg` takes no pointers. The group is the one made for the child, which has not been reaped.
    unsafe { libc::killpg(leader.cast_signed(), libc::SIGKILL) };
}

fn contents(mut file: File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// A working directory beside the build, because `/tmp` is often not on a disk.
pub(crate) fn scratch_directory() -> Result<TempDir, Error> {
    tempfile::tempdir_in(output_directory("scratch")?).map_err(cannot("create a scratch directory"))
}

impl Program {
    /// `LAUNCHER OBSERVER WRAPPER PROGRAM`, to be run in `directory`. The observer is empty for a bare run.
    pub(crate) fn command(&self, observer: &[OsString], directory: &Path) -> Result<Command, Error> {
        let executable = self.build()?;
        let script = |key| self.header.get(key).into_iter().flat_map(|script| ["sh", "-c", script, "sh"]);
        let mut words: Vec<OsString> = script("launcher").map(Into::into).collect();
        words.extend_from_slice(observer);
        words.extend(script("wrapper").map(Into::into));
        words.push(executable.clone().into());

        let mut command = Command::new(&words[0]);
        // Cargo's library path would hide a program's own search path.
        command.args(&words[1..]).current_dir(directory).env_remove("LD_LIBRARY_PATH");
        let build_directory = executable.parent().unwrap_or(&executable).to_string_lossy();
        for setting in self.header.all("env") {
            let (name, value) = setting.split_once('=').ok_or_else(|| self.bad_header("`env` is not NAME=VALUE"))?;
            command.env(name, value.replace("$BUILD", &build_directory));
        }
        Ok(command)
    }
}

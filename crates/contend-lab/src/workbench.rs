//! A directory in which a test types commands as a user would, with `contend` on the path.
//!
//! Everything is copied into it, because an ordinary user may not be able to read the build. It serves tests only, so
//! its failures are panics.

use crate::attempts::first_success;
use crate::document::Document;
use crate::job::{Job, Outcome};
use crate::program::Program;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

const NOBODY: u32 = 65534;

pub struct Workbench {
    directory: TempDir,
    user: Option<u32>,
}

/// Another process does the writing. A descriptor of ours could leak into a fork, and make the copy busy at its exec.
fn copy(from: &Path, to: &Path) {
    let status = Command::new("install").args([from, to]).status();
    assert!(status.is_ok_and(|status| status.success()), "cannot copy {}", from.display());
}

impl Workbench {
    /// `programs` are names in `programs/fixtures`, or `DIRECTORY/NAME` for the other directories.
    pub fn new(contend: &Path, programs: &[&str]) -> Self {
        let bench = Self { directory: tempfile::tempdir().expect("a temporary directory"), user: None };
        fs::create_dir(bench.path("bin")).expect("a directory for contend");
        fs::set_permissions(bench.path("bin"), Permissions::from_mode(0o755)).expect("the directory is ours");
        copy(contend, &bench.path("bin/contend"));
        programs.iter().for_each(|name| bench.install(name));
        bench
    }

    /// If the tests run as root, commands now run as `nobody`.
    pub fn unprivileged(mut self) -> Self {
        if self.directory.path().metadata().is_ok_and(|directory| directory.uid() == 0) {
            std::os::unix::fs::chown(&self.directory, Some(NOBODY), Some(NOBODY)).expect("root can give files away");
            self.user = Some(NOBODY);
        }
        self
    }

    fn install(&self, name: &str) {
        let (directory, name) = name.split_once('/').unwrap_or(("fixtures", name));
        let programs = Program::all_in(directory).unwrap_or_else(|error| panic!("{error}"));
        let program = programs.iter().find(|program| program.name == name).expect("a program of that name");
        let executable = program.build().unwrap_or_else(|error| panic!("{error}"));
        let libraries = program.header.all("library").filter_map(|library| library.split(' ').next());
        libraries.chain([name]).for_each(|file| copy(&executable.with_file_name(file), &self.path(file)));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Starts one command, in shell syntax. It replaces the shell, so signals and the ending are its own.
    pub fn start(&self, line: &str) -> Job {
        let path = format!("{}:{}", self.path("bin").display(), std::env::var("PATH").unwrap_or_default());
        let mut command = Command::new("/bin/sh");
        command.args(["-c", &format!("exec {line}")]).current_dir(&self.directory);
        command.env_clear().env("PATH", path);
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        Job::start(command)
    }

    /// Runs one command to its end, with no input.
    #[track_caller]
    pub fn run(&self, line: &str) -> Outcome {
        self.start(line).finish()
    }

    /// Runs a command that must succeed and leave `contend.trace`, and reports on that.
    #[track_caller]
    pub fn observe(&self, line: &str) -> Document {
        self.run(line).exited(0);
        self.report("contend.trace")
    }

    /// As `observe`, until the report `is_right`. Other work on the machine can hide a finding in any one run.
    #[track_caller]
    pub fn best_of_three(&self, line: &str, is_right: impl Fn(&Document) -> bool) -> Document {
        let found = first_success(|| Some(self.observe(line)).filter(&is_right));
        found.unwrap_or_else(|| panic!("`{line}` was wrong three times, last with\n{}", self.details("contend.trace")))
    }

    #[track_caller]
    pub fn report(&self, trace: &str) -> Document {
        Document::parse(&self.run(&format!("contend report --json - {trace}")).exited(0).stdout)
    }

    /// The report as people read it.
    pub fn details(&self, trace: &str) -> String {
        self.run(&format!("contend report --details {trace}")).stdout
    }
}

//! Compiles a program once for each content of its source, the shared headers and its compiler commands.
//!
//! A file lock per program makes building safe from many threads and processes.

use crate::error::{Error, cannot};
use crate::execution::execute;
use crate::program::{Program, files_in, read_text, workspace_root};
use rustc_hash::FxHasher;
use std::fs::{self, File};
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

const TIME_LIMIT: Duration = Duration::from_secs(900);
const MARKERS: &str = "crates/contend-marker/include";

/// Cargo's target directory. Tests and examples run from somewhere under one of its profiles, each of which has a lock.
fn target_directory() -> Result<PathBuf, Error> {
    let executable = std::env::current_exe().map_err(cannot("find the running executable"))?;
    let profile = executable.ancestors().find(|folder| folder.join(".cargo-lock").exists());
    Ok(profile.and_then(Path::parent).map_or_else(std::env::temp_dir, Path::to_owned))
}

/// A directory under `TARGET/programs`, created if need be.
pub(crate) fn output_directory(name: &str) -> Result<PathBuf, Error> {
    let directory = target_directory()?.join("programs").join(name);
    fs::create_dir_all(&directory).map_err(cannot(format!("create {}", directory.display())))?;
    Ok(directory)
}

impl Program {
    /// Builds the program unless it is up to date. The executable is also linked as `TARGET/programs/NAME`.
    pub fn build(&self) -> Result<PathBuf, Error> {
        let directory = output_directory(&format!("build/{}", self.name))?;
        let lock = File::create(directory.join("lock")).map_err(cannot("create the build lock"))?;
        lock.lock().map_err(cannot("take the build lock"))?;

        let executable = directory.join(&self.name);
        let commands = self.commands(&executable)?;
        let (stamp, fingerprint) = (directory.join("fingerprint"), self.fingerprint(&commands)?);
        if executable.exists() && fs::read_to_string(&stamp).is_ok_and(|built| built == fingerprint) {
            return Ok(executable);
        }
        for mut command in commands {
            execute(&mut command, TIME_LIMIT)?.succeeded()?;
        }
        fs::write(stamp, fingerprint).map_err(cannot("write the build's fingerprint"))?;
        let link = output_directory("")?.join(&self.name);
        if !link.is_symlink() {
            std::os::unix::fs::symlink(&executable, link).map_err(cannot("link the executable"))?;
        }
        Ok(executable)
    }

    fn fingerprint(&self, commands: &[Command]) -> Result<String, Error> {
        let mut hasher = FxHasher::default();
        format!("{commands:?}").hash(&mut hasher);
        for path in files_in("include")?.iter().chain([&self.source, &workspace_root().join(MARKERS).join("contend.h")])
        {
            read_text(path)?.hash(&mut hasher);
        }
        Ok(format!("{:016x}", hasher.finish()))
    }

    /// The libraries come first, so that the executable can link to them.
    fn commands(&self, executable: &Path) -> Result<Vec<Command>, Error> {
        if let Some(example) = self.header.get("cargo-example") {
            return cargo_commands(example, executable);
        }
        let mut commands = Vec::new();
        for library in self.header.all("library") {
            let (name, flags) = library.split_once(' ').unwrap_or((library, ""));
            let mut command = self.compiler(&executable.with_file_name(name))?;
            command.args(["-shared", "-fPIC", "-DLIBRARY"]).args(flags.split_whitespace());
            commands.push(command);
        }
        let mut command = self.compiler(executable)?;
        command.args(self.header.all("build").flat_map(str::split_whitespace));
        commands.push(command);
        Ok(commands)
    }

    fn compiler(&self, output: &Path) -> Result<Command, Error> {
        let [include, markers] =
            ["programs/include", MARKERS].map(|folder| format!("-I{}", workspace_root().join(folder).display()));
        let c_flags = ["-O2", "-g", "-pthread", "-Wall", "-Wextra", "-D_GNU_SOURCE", "-L.", &include, &markers];
        let (compiler, flags): (_, &[&str]) = match self.source.extension().and_then(|extension| extension.to_str()) {
            Some("c") => ("gcc", &c_flags),
            Some("cpp") => ("g++", &c_flags),
            Some("rs") => ("rustc", &["--edition=2024", "-Copt-level=2", "-g"]),
            Some("go") => ("go", &["build"]),
            _ => return Err(self.bad_header("the file is not C, C++, Rust or Go")),
        };
        let mut command = Command::new(self.header.get("compiler").unwrap_or(compiler));
        command.current_dir(output.parent().unwrap_or(output)).args(flags).arg("-o").arg(output).arg(&self.source);
        Ok(command)
    }
}

/// Uses the development profile, whose dependencies are already built, and optimises only the example itself.
fn cargo_commands(example: &str, executable: &Path) -> Result<Vec<Command>, Error> {
    let target = target_directory()?;
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(workspace_root()).args(["rustc", "--package", env!("CARGO_PKG_NAME"), "--example", example]);
    cargo.arg("--target-dir").arg(&target).args(["--", "-Copt-level=2", "-Cdebuginfo=2", "-Cdebug-assertions=off"]);
    let mut copy = Command::new("cp");
    copy.arg(target.join("debug/examples").join(example)).arg(executable);
    Ok(vec![cargo, copy])
}

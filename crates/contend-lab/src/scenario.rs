//! A program with a planted problem and its fix, or a clean one.

use crate::error::{Error, cannot};
use crate::execution::{Execution, execute, scratch_directory};
use crate::expectation::Expectation;
use crate::program::{Program, read_text};
use crate::report::{Report, contend_run};
use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use tempfile::TempDir;

const TIME_LIMIT: Duration = Duration::from_secs(60);

/// With the problem or without it. A clean program has only the fixed form.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Slow,
    Fixed,
}

impl Form {
    /// The program's first argument.
    pub fn argument(self) -> &'static str {
        match self {
            Self::Slow => "slow",
            Self::Fixed => "fixed",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Scenario {
    pub program: Program,
    /// `None` for a clean program.
    pub expectation: Option<Expectation>,
    /// The delays, given as the second argument, that take the problem from severe to absent.
    pub sweep: Vec<u64>,
    /// The user who runs Contend, if not ourselves. Only root can be another.
    pub user: Option<u32>,
}

impl Scenario {
    /// Everything in `programs/scenarios`.
    pub fn all() -> Result<Vec<Self>, Error> {
        Program::all_in("scenarios")?.into_iter().map(Self::new).collect()
    }

    fn new(program: Program) -> Result<Self, Error> {
        let cause = program.header.get("cause").ok_or_else(|| program.bad_header("`cause` is missing"))?;
        let expectation = (cause != "none").then(|| Expectation::new(cause, &program.header));
        let delays = program.header.get("sweep").unwrap_or_default().split_whitespace().map(str::parse);
        let sweep = delays.collect::<Result<_, _>>().map_err(|error| program.bad_header(format!("sweep: {error}")))?;
        Ok(Self { program, expectation, sweep, user: None })
    }

    /// The wall time of a run without Contend.
    pub fn time_bare(&self, form: Form, delay: Option<u64>) -> Result<Duration, Error> {
        Ok(self.run(&[], form, delay)?.wall)
    }

    /// Runs under `contend run`. With `keep`, the recording, the JSON and the terminal report stay at that path, with
    /// the extensions `trace`, `json` and `txt`.
    pub fn observe(
        &self,
        contend: &Path,
        form: Form,
        delay: Option<u64>,
        keep: Option<&Path>,
    ) -> Result<Report, Error> {
        let scratch = self.scratch_directory()?;
        let stem = keep.map_or_else(|| scratch.path().join("run"), Path::to_owned);
        let json = stem.with_extension("json");
        let run = contend_run(contend, &stem.with_extension("trace"), &["--json".into(), json.clone().into()]);
        let as_user = self.user.map(|id| format!("setpriv --reuid={id} --regid={id} --clear-groups"));
        let observer: Vec<_> = as_user.iter().flat_map(|words| words.split(' ')).map(Into::into).chain(run).collect();
        let execution = self.run(&observer, form, delay)?;
        std::fs::write(stem.with_extension("txt"), execution.stderr).map_err(cannot("keep the terminal report"))?;
        Ok(serde_json::from_str(&read_text(&json)?)?)
    }

    fn scratch_directory(&self) -> Result<TempDir, Error> {
        let scratch = scratch_directory()?;
        std::os::unix::fs::chown(&scratch, self.user, self.user).map_err(cannot("give a directory away"))?;
        Ok(scratch)
    }

    fn run(&self, observer: &[OsString], form: Form, delay: Option<u64>) -> Result<Execution, Error> {
        let scratch = self.scratch_directory()?;
        let mut command = self.program.command(observer, scratch.path())?;
        command.arg(form.argument()).args(delay.map(|delay| delay.to_string()));
        let role = self.program.header.get("neighbour");
        let mut neighbour = role.map(|role| Neighbour::start(&self.program.build()?, role)).transpose()?;
        if let Some(neighbour) = &mut neighbour {
            command.env("NEIGHBOUR", neighbour.greeting()?);
        }
        execute(&mut command, TIME_LIMIT)?.succeeded()
    }
}

/// A second copy of the program that runs outside Contend until it is dropped.
struct Neighbour(Child);

impl Neighbour {
    fn start(executable: &Path, role: &str) -> Result<Self, Error> {
        Command::new(executable)
            .arg(role)
            .stdout(Stdio::piped())
            .spawn()
            .map(Self)
            .map_err(cannot("start the neighbour"))
    }

    /// Waits for the line that the neighbour prints when it is ready.
    fn greeting(&mut self) -> Result<String, Error> {
        let mut line = String::new();
        if let Some(stdout) = &mut self.0.stdout {
            BufReader::new(stdout).read_line(&mut line).map_err(cannot("hear from the neighbour"))?;
        }
        Ok(line.trim().to_owned())
    }
}

impl Drop for Neighbour {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

//! A program that does something which profilers are known to break. The bare run is the oracle.

use crate::error::Error;
use crate::execution::{Execution, execute, scratch_directory};
use crate::program::Program;
use crate::report::contend_run;
use std::ffi::OsString;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

const TIME_LIMIT: Duration = Duration::from_secs(40);

/// How closely Contend watches.
#[derive(Clone, Copy, Debug)]
pub enum Observation {
    Default,
    EveryCall,
    /// Under the translator, which runs every instruction.
    Caches,
}

#[derive(Clone, Debug)]
pub struct Hazard {
    pub program: Program,
    /// The first bare run, with which all others are compared.
    bare: Arc<OnceLock<Execution>>,
}

impl Hazard {
    pub fn new(program: Program) -> Self {
        Self { program, bare: Arc::default() }
    }

    /// Everything in `programs/hazards`.
    pub fn all() -> Result<Vec<Self>, Error> {
        Ok(Program::all_in("hazards")?.into_iter().map(Self::new).collect())
    }

    /// Checks the oracle itself: two bare runs end as the header says, with the same output.
    pub fn check_bare(&self) -> Result<(), Error> {
        let (first, second) = (self.bare()?, self.run_bare()?);
        require_equal("standard output", &first.stdout, &second.stdout)?;
        require_equal("standard error", &first.stderr, &second.stderr)
    }

    /// Checks that the program behaves as it does bare, and that its recording opens.
    pub fn check_observed(&self, contend: &Path, observation: Observation) -> Result<(), Error> {
        let bare = self.bare()?;
        let scratch = scratch_directory()?;
        let trace = scratch.path().join("run.trace");
        let observed = self.run(&match observation {
            Observation::Default => contend_run(contend, &trace, &[]),
            Observation::EveryCall => contend_run(contend, &trace, &["--probe".into(), "*".into()]),
            Observation::Caches => vec![contend.into(), "cache".into(), "-o".into(), trace.clone().into(), "--".into()],
        })?;
        if observed.ending != bare.ending {
            return Err(observed.into_error());
        }
        require_equal("standard output", &bare.stdout, &observed.stdout)?;
        if !observed.stderr.starts_with(&bare.stderr) {
            return Err(Error::Harmed { what: "standard error", bare: bare.stderr.clone(), observed: observed.stderr });
        }
        let reader = if matches!(observation, Observation::Caches) { "cache" } else { "report" };
        execute(std::process::Command::new(contend).arg(reader).arg(trace), TIME_LIMIT)?.succeeded().map(drop)
    }

    fn bare(&self) -> Result<&Execution, Error> {
        match self.bare.get() {
            Some(bare) => Ok(bare),
            None => self.run_bare().map(|bare| self.bare.get_or_init(|| bare)),
        }
    }

    fn run_bare(&self) -> Result<Execution, Error> {
        let bare = self.run(&[])?;
        let expected = self.program.header.get("ends").unwrap_or("exit 0");
        if bare.ending.to_string() == expected { Ok(bare) } else { Err(bare.into_error()) }
    }

    fn run(&self, observer: &[OsString]) -> Result<Execution, Error> {
        let scratch = scratch_directory()?;
        execute(&mut self.program.command(observer, scratch.path())?, TIME_LIMIT)
    }
}

fn require_equal(what: &'static str, bare: &str, observed: &str) -> Result<(), Error> {
    if bare == observed { Ok(()) } else { Err(Error::Harmed { what, bare: bare.into(), observed: observed.into() }) }
}

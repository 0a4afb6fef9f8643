//! The parts of Contend's JSON report that are judged, and the commands that produce it.

use serde::Deserialize;
use std::ffi::OsString;
use std::fmt;
use std::path::Path;

/// The document of `contend run` and `contend report`.
#[derive(Debug, Deserialize)]
pub struct Report {
    pub findings: Vec<Finding>,
    pub not_worth_fixing: Vec<Finding>,
    pub blocks: Vec<Block>,
}

#[derive(Debug, Default, Deserialize)]
pub struct Finding {
    pub function: Option<String>,
    pub score: Option<f64>,
    pub cause: String,
    pub resource: Option<String>,
    pub culprits: Vec<Culprit>,
    pub speedup: Option<f64>,
}

#[derive(Debug, Deserialize)]
pub struct Culprit {
    pub function: Option<String>,
    /// A name or an id.
    #[serde(default)]
    pub thread: serde_json::Value,
    pub share: Option<f64>,
}

#[derive(Debug, Deserialize)]
pub struct Block {
    pub function: Option<String>,
    pub score: Option<f64>,
    pub sci: Option<f64>,
    pub calls: Option<u64>,
}

/// The words that go before a program to have it observed.
pub(crate) fn contend_run(contend: &Path, trace: &Path, options: &[OsString]) -> Vec<OsString> {
    [&[contend.into(), "run".into(), "-o".into(), trace.into()], options, &["--".into()]].concat()
}

impl Finding {
    pub fn blames_another_process(&self) -> bool {
        self.resource.as_ref().is_some_and(|resource| resource.contains("another process"))
    }

    /// The culprit with the largest share; the first of them, if several are equal.
    pub fn main_culprit(&self) -> Option<&Culprit> {
        self.culprits.iter().rev().max_by(|a, b| a.share.unwrap_or(0.0).total_cmp(&b.share.unwrap_or(0.0)))
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let function = self.function.as_deref().unwrap_or("?");
        let resource = self.resource.as_deref().unwrap_or("?");
        let culprit = self.main_culprit().and_then(|culprit| culprit.function.as_deref()).unwrap_or("?");
        let score = self.score.unwrap_or(f64::NAN);
        write!(formatter, "{} in {function} on `{resource}` by {culprit} ({score:.2})", self.cause)
    }
}

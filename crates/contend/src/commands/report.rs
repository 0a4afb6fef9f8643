//! `report`.

use std::path::{Path, PathBuf};

use contend_analysis::Report;

use crate::arguments::{DEFAULT_TRACE, Results};
use crate::ending::Ending;
use crate::failure::Failure;
use crate::json::Json;
use crate::{recording, terminal};

/// Report the findings of a recording
#[derive(clap::Args)]
#[command(after_help = "Example: contend report server.trace --json findings.json")]
pub struct Arguments {
    #[arg(value_name = "TRACE", default_value = DEFAULT_TRACE)]
    pub trace: PathBuf,
    #[command(flatten)]
    pub results: Results,
}

pub fn run(Arguments { trace, results }: Arguments) -> Result<Ending, Failure> {
    let json = Json::new(results.json.as_deref(), &[&trace])?;
    present(&recording::analyse(&trace)?, &trace, &results, &json, terminal::to_stdout).map(Ending::Code)
}

/// Prints and writes the result. Returns the exit code.
pub fn present(report: &Report, trace: &Path, results: &Results, json: &Json, print: fn(&str)) -> Result<i32, Failure> {
    if !json.takes_standard_output() {
        print(&terminal::report(report, trace, results.details));
    }
    json.write(report)?;
    Ok(gate(report, results.fail_above))
}

/// 1 if a finding's score is above the limit, and otherwise 0.
pub fn gate(report: &Report, limit: Option<f64>) -> i32 {
    let worst = report.findings.iter().map(|finding| finding.score).reduce(f64::max);
    let Some((worst, limit)) = worst.zip(limit).filter(|(worst, limit)| worst > limit) else { return 0 };
    terminal::to_stderr(&format!("contend: a score of {worst:.2} is above the limit of {limit}\n"));
    1
}

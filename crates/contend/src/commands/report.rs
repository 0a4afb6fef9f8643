//! `report`.

use std::path::Path;

use contend_analysis::Report;

use crate::arguments::{self, Results};
use crate::ending::Ending;
use crate::failure::Failure;
use crate::json::Json;
use crate::{recording, terminal};

pub fn report(arguments::Report { trace, results }: arguments::Report) -> Result<Ending, Failure> {
    let json = Json::new(results.json.as_deref(), &[&trace])?;
    present(&recording::analyse(&trace)?, &trace, &results, &json, terminal::to_stdout).map(Ending::Code)
}

/// Prints and writes the result. Returns 1 if it fails the gate, and otherwise 0.
pub fn present(report: &Report, trace: &Path, results: &Results, json: &Json, print: fn(&str)) -> Result<i32, Failure> {
    if !json.takes_standard_output() {
        print(&terminal::report(report, trace, results.details));
    }
    json.write(report)?;
    let worst = report.findings.iter().map(|finding| finding.score).reduce(f64::max);
    let Some((worst, limit)) = worst.zip(results.fail_above).filter(|(worst, limit)| worst > limit) else {
        return Ok(0);
    };
    terminal::to_stderr(&format!("contend: a score of {worst:.2} is above the limit of {limit}\n"));
    Ok(1)
}

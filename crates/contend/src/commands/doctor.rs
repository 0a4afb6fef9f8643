//! `doctor`.

use std::path::PathBuf;

use serde_json::json;

use crate::ending::Ending;
use crate::failure::Failure;
use crate::json::Json;
use crate::terminal::{paragraph, to_stdout};

const BY_PROGRAM: &str = "Static, musl, 32-bit and Go programs, and processes attached to with -p, get the kernel's records and samples only. \
    The kernel hides a set-uid program from all but root.";

/// Say what this machine allows, and how to allow more
#[derive(clap::Args)]
#[command(after_help = "Example: contend doctor")]
pub struct Arguments {
    /// Also write the result as JSON; - is standard output
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
}

pub fn run(Arguments { json }: Arguments) -> Result<Ending, Failure> {
    let (json, checks) = (Json::new(json.as_deref(), &[])?, contend_record::checkup());
    if !json.takes_standard_output() {
        let line = |check: &contend_record::Check| match &check.verdict {
            Ok(text) => paragraph(&format!("ok       {:<16}", check.subject), text),
            Err(text) => paragraph(&format!("missing  {:<16}", check.subject), text),
        };
        let verdict = if checks.iter().all(|check| check.verdict.is_ok()) {
            "Everything is available."
        } else {
            "Contend will work without the missing parts."
        };
        to_stdout(
            &(checks.iter().map(line).collect::<String>()
                + "\n"
                + &paragraph("", &format!("{verdict} {BY_PROGRAM} Next: contend demo"))),
        );
    }
    let entry = |check: &contend_record::Check| json!({ "subject": check.subject, "ok": check.verdict.is_ok(), "text": check.verdict.as_ref().unwrap_or_else(|text| text) });
    let missing: Vec<_> = checks.iter().filter_map(|check| check.verdict.as_ref().err()).collect();
    json.write(&json!({ "version": 1, "checks": checks.iter().map(entry).collect::<Vec<_>>(), "missing": missing }))?;
    Ok(Ending::Code(0))
}

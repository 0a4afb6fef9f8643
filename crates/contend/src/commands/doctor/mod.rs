//! `doctor`: what this machine allows, and what each kind of observation costs on it.

pub mod costs;
mod pollution;
mod probes;

use std::path::PathBuf;

use serde_json::json;

use crate::ending::Ending;
use crate::failure::Failure;
use crate::html::{self, PageOptions};
use crate::json::Json;
use crate::terminal::{paragraph, to_stdout};

const BY_PROGRAM: &str = "Static, musl, 32-bit and Go programs, and processes attached to with -p, get the kernel's records and samples only. \
    The kernel hides a set-uid program from all but root.";

/// Say what this machine allows, how to allow more, and what observing costs here
#[derive(clap::Args)]
#[command(after_help = "Example: contend doctor")]
pub struct Arguments {
    /// Also write the result as JSON; - is standard output
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    #[command(flatten)]
    html: PageOptions,
    /// Only check what is allowed, which takes no time
    #[arg(long)]
    no_costs: bool,
    /// Also measure how samples pollute the cache, by rate and buffer size (about 15 s)
    #[arg(long, conflicts_with = "no_costs")]
    pollution: bool,
    /// Be the program whose probes are measured
    #[arg(long, hide = true)]
    as_subject: Option<probes::Batch>,
}

pub fn run(Arguments { json, html, no_costs, pollution, as_subject }: Arguments) -> Result<Ending, Failure> {
    if let Some(batch) = as_subject {
        to_stdout(&json!(probes::measure_here(batch)).to_string());
        return Ok(Ending::Code(0));
    }
    html.check(&json)?;
    let (json, checks) = (Json::new(json.as_deref(), &[])?, contend_record::checkup());
    let print = |text: &str| (!json.takes_standard_output()).then(|| to_stdout(text));
    let line = |check: &contend_record::Check| match &check.verdict {
        Ok(text) => paragraph(&format!("ok       {:<16}", check.subject), text),
        Err(text) => paragraph(&format!("missing  {:<16}", check.subject), text),
    };
    print(&(checks.iter().map(line).collect::<String>() + "\n"));
    let can_record = contend_record::UNSUPPORTED.is_none();
    let costs = (can_record && !no_costs).then(costs::Calibration::run);
    print(&costs.as_ref().map(costs::Calibration::table).unwrap_or_default());
    let pollution = pollution.then(contend_record::costs::pollution::measure).transpose();
    print(&pollution.as_ref().map_or_else(
        |reason| paragraph("Cache pollution: ", reason) + "\n",
        |found| found.iter().map(pollution::table).collect(),
    ));
    let missing: Vec<_> = checks.iter().filter_map(|check| check.verdict.as_ref().err()).collect();
    let verdict =
        if missing.is_empty() { "Everything is available." } else { "Contend will work without the missing parts." };
    let advice =
        if can_record { format!("{BY_PROGRAM} Next: contend demo") } else { "Next: contend stat -- ls".into() };
    print(&paragraph("", &format!("{verdict} {advice}")));
    let entry = |check: &contend_record::Check| json!({ "subject": check.subject, "ok": check.verdict.is_ok(), "text": check.verdict.as_ref().unwrap_or_else(|text| text) });
    let entries: Vec<_> = checks.iter().map(entry).collect();
    json.write(&json!({ "version": 1, "checks": entries, "missing": missing, "calibration": costs, "pollution": pollution.ok() }))?;
    html.write(|| html::doctor::page(verdict, &checks, costs.as_ref()))?;
    Ok(Ending::Code(0))
}

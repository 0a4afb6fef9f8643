//! `import`.

use std::path::PathBuf;

use contend_record::import::{Options, import};
use serde_json::json;

use crate::arguments::DEFAULT_TRACE;
use crate::ending::Ending;
use crate::failure::Failure;
use crate::json::Json;
use crate::terminal::{paragraph, to_stdout};
use crate::{recording, samples};

/// Turn a perf.data file into a recording
#[derive(clap::Args)]
#[command(after_help = "Example: contend import perf.data -o perf.trace")]
pub struct Arguments {
    /// What perf record wrote; - is standard input
    #[arg(value_name = "PERF_DATA", default_value = "perf.data")]
    input: PathBuf,
    /// Where the recording goes; an earlier one is kept as TRACE.old
    #[arg(short, long, value_name = "TRACE", default_value = DEFAULT_TRACE)]
    output: PathBuf,
    /// Look for the binaries under this folder, as if it were /
    #[arg(long, value_name = "FOLDER")]
    root: Option<PathBuf>,
    /// Also write what was imported as JSON; - is standard output
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

pub fn run(Arguments { input, output, root, json }: Arguments) -> Result<Ending, Failure> {
    if output.as_os_str() == "-" || output.metadata().is_ok_and(|existing| !existing.is_file() && !existing.is_dir()) {
        return Err(Failure::Usage(format!("{output:?} is not a file; choose another place with -o")));
    }
    if let Some(root) = root.as_ref().filter(|root| !root.is_dir()) {
        return Err(Failure::Usage(format!("--root {root:?} is not a folder")));
    }
    let (json, options) = (Json::new(json.as_deref(), &[&output, &input])?, Options { input, output, root });
    import(&options).map_err(|error| Failure::Library(error.into()))?;
    let report = recording::analyse(&options.output, false)?;
    if !json.takes_standard_output() {
        let (count, trace) = (report.recording.samples, options.output.display());
        let closing = paragraph("", &format!("Imported {count} samples into {trace}. Next: contend report {trace}"));
        to_stdout(&(samples::section(&report.sampling, false) + &closing));
    }
    json.write(&json!({ "version": 1, "recording": report.recording, "sampling": report.sampling }))?;
    Ok(Ending::Code(0))
}

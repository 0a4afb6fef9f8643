//! `run`, `record` and `demo`. They leave standard input and output to the program, and end as it did.

use std::ffi::OsString;
use std::path::Path;

use contend_record::retention::Listener;
use contend_record::{Options, Target};

use super::report::present;
use crate::arguments::{Demo, Record, Recording, Run};
use crate::ending::Ending;
use crate::failure::{Failure, OWN_FAILURE};
use crate::json::Json;
use crate::{recording, terminal};

fn options(recording: Recording, target: Target) -> Result<Options, Failure> {
    let Recording { output, budget, probe, no_solo, duration, marks, sampling, counting, retention, tracepoints } =
        recording;
    Ok(Options {
        target,
        output,
        budget,
        probes: probe,
        solo: !no_solo,
        duration,
        marks: marks.resolve(),
        sampling: sampling.resolve()?,
        counting: counting.resolve()?,
        retention: retention.resolve()?,
        tracepoints: tracepoints.resolve(),
    })
}

/// The program's ending, and whether the whole recording was written.
fn observe(
    Record { recording, pid, mut command }: Record,
    listener: Option<Listener>,
) -> Result<(Ending, bool), Failure> {
    if recording.output.as_os_str() == "-" {
        return Err(Failure::Usage("-o - would mix the recording with the program's output; give a file name".into()));
    }
    let target =
        pid.map_or_else(|| Target::Command { program: command.remove(0), arguments: command }, Target::Process);
    let mut options = options(recording, target)?;
    options.retention.listener = listener;
    let outcome = contend_record::record(&options)?;
    if let Some(cause) = &outcome.write_failure {
        terminal::to_stderr(&terminal::paragraph(
            "contend: ",
            &format!("the recording {:?} stops short: {cause}", options.output),
        ));
    }
    Ok((outcome.status.map_or(Ending::Code(0), Ending::from), outcome.write_failure.is_none()))
}

pub fn record(record: Record) -> Result<Ending, Failure> {
    let (ending, is_whole) = observe(record, None)?;
    Ok(ending.or(if is_whole { 0 } else { OWN_FAILURE }))
}

pub fn run(run: Run) -> Result<Ending, Failure> {
    run_as(run, None)
}

fn run_as(Run { mut record, results }: Run, name: Option<&str>) -> Result<Ending, Failure> {
    record.recording.tracepoints.only_if_asked();
    let json = Json::new(results.json.as_deref(), &[&record.recording.output])?;
    results.page.html.check(results.json.iter().chain([&record.recording.output]))?;
    observe_and_present(record, None, &json, |trace| {
        let mut report = recording::analyse(trace, results.page.html.is_wanted())?;
        report.recording.program = name.map(String::from).or(report.recording.program);
        present(&report, trace, &results, &json, terminal::to_stderr)
    })
}

/// Records, and then calls `present` with the recording's path. That returns the exit code.
pub fn observe_and_present(
    record: Record,
    listener: Option<Listener>,
    json: &Json,
    present: impl FnOnce(&Path) -> Result<i32, Failure>,
) -> Result<Ending, Failure> {
    let trace = record.recording.output.clone();
    json.refuse_standard_output()?;
    if listener.is_none() && std::fs::metadata(&trace).is_ok_and(|existing| !existing.is_file() && !existing.is_dir()) {
        return Err(Failure::Usage(format!(
            "{trace:?} is not a file, so the report could not read it back; choose another place with -o"
        )));
    }
    let (ending, is_whole) = observe(record, listener)?;
    let code = present(&trace).unwrap_or_else(|failure| terminal::complain(&failure, OWN_FAILURE));
    Ok(ending.or(if is_whole { code } else { OWN_FAILURE }))
}

pub fn demo(Demo { recording, mut results }: Demo) -> Result<Ending, Failure> {
    results.page.is_demo = true;
    let own_path =
        std::env::current_exe().map_err(|cause| Failure::Usage(format!("cannot find Contend's own file: {cause}")))?;
    let command = vec![OsString::from(own_path), "demo-program".into()];
    run_as(Run { record: Record { recording, pid: None, command }, results }, Some("The demo program"))
}

//! `report`.

pub mod ranks;

use std::path::{Path, PathBuf};

use contend_analysis::Report;
use contend_analysis::query::{Filter, Job, Member};

use crate::arguments::{DEFAULT_TRACE, Results};
use crate::ending::Ending;
use crate::failure::Failure;
use crate::json::Json;
use crate::options::filter::Filters;
use crate::{html, recording, terminal};

/// Report the findings of a recording, or of one per rank or host together
#[derive(clap::Args)]
#[command(after_help = "Example: contend report server.trace --from 2s --json findings.json")]
pub struct Arguments {
    /// Recordings, or folders of them
    #[arg(value_name = "TRACE", default_value = DEFAULT_TRACE)]
    pub traces: Vec<PathBuf>,
    #[command(flatten)]
    pub results: Results,
    #[command(flatten)]
    pub filters: Filters,
}

pub fn run(Arguments { traces: given, results, filters }: Arguments) -> Result<Ending, Failure> {
    let (traces, filter) = (recording::gather(&given)?, filters.resolve()?);
    let json = Json::new(results.json.as_deref(), &traces.iter().map(PathBuf::as_path).collect::<Vec<_>>())?;
    results.page.html.check(traces.iter().chain(&results.json))?;
    let is_filtered = filter.picks() || filter.crops();
    // An empty report would read as a clean bill of health.
    let refuse_empty = |report: &Report| match is_filtered && report.threads.is_empty() {
        true => Err(Failure::Usage(
            "nothing in the recording passes the filters; see what it has with contend threads".into(),
        )),
        false => Ok(()),
    };
    if let [trace] = &traces[..] {
        let report = recording::analyse_part(trace, &filter, results.page.html.is_wanted())?;
        refuse_empty(&report)?;
        return present(&report, trace, &results, &json, terminal::to_stdout).map(Ending::Code);
    }
    let job = Job::new(members(&traces, &filter)?).expect("there are several recordings");
    refuse_empty(&job.report)?;
    if !json.takes_standard_output() {
        terminal::to_stdout(&ranks::describe(&job, results.details));
        terminal::to_stdout(&crate::findings::report(&job.report, &ranks::most_telling(&job), results.details));
    }
    json.write(&job)?;
    results.page.write(&job.report.sources, |sources| html::report::job_page(&job, sources))?;
    Ok(Ending::Code(gate(&job.report, results.fail_above)))
}

/// Analyses the recordings on all CPUs.
fn members(traces: &[PathBuf], filter: &Filter) -> Result<Vec<Member>, Failure> {
    let share = traces.len().div_ceil(std::thread::available_parallelism().map_or(1, usize::from));
    let analyse = |trace: &PathBuf| recording::focus(trace, filter, false).map_err(|failure| failure.to_string());
    std::thread::scope(|scope| {
        let workers: Vec<_> =
            traces.chunks(share).map(|part| scope.spawn(|| part.iter().map(analyse).collect::<Vec<_>>())).collect();
        let results = workers.into_iter().flat_map(|worker| worker.join().expect("no analysis panics"));
        results.collect::<Result<_, _>>().map_err(Failure::Usage)
    })
}

/// Prints and writes the result. Returns the exit code.
pub fn present(report: &Report, trace: &Path, results: &Results, json: &Json, print: fn(&str)) -> Result<i32, Failure> {
    if !json.takes_standard_output() {
        print(&crate::findings::report(report, trace, results.details));
    }
    json.write(report)?;
    results.page.write(&report.sources, |sources| html::report::page(report, sources))?;
    Ok(gate(report, results.fail_above))
}

/// 1 if a finding's score is above the limit, and otherwise 0.
pub fn gate(report: &Report, limit: Option<f64>) -> i32 {
    let worst = report.findings.iter().map(|finding| finding.score).reduce(f64::max);
    let Some((worst, limit)) = worst.zip(limit).filter(|(worst, limit)| worst > limit) else { return 0 };
    terminal::to_stderr(&format!("contend: a score of {worst:.2} is above the limit of {limit}\n"));
    1
}

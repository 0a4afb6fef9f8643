//! `stat`. It leaves standard input and output to the program, and ends as that did.

pub mod document;
pub mod metrics;
pub mod sheet;
pub mod table;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use contend_counters::Tally;
use contend_record::Target;
use contend_record::counting::{self, Run, Step};
use contend_record::pmu::Catalog;

use super::estimate::input::cells;
use crate::arguments::{number, seconds};
use crate::destination;
use crate::ending::Ending;
use crate::failure::{Failure, OWN_FAILURE};
use crate::html::{self, PageOptions};
use crate::json::Json;
use crate::options::counting::{Counting, Estimating};
use crate::terminal::{complain, to_stderr, to_stdout};
use crate::text::printable;
use document::Document;

/// Without -I, a page still gets a series: one point for each slice.
const PAGE_INTERVAL: Duration = Duration::from_millis(10);

/// Count events, with error bars where they had to take turns
#[derive(clap::Args)]
#[command(after_help = "Example: contend stat -I 100 -e cycles,cache-misses -- ./app")]
pub struct Arguments {
    #[command(flatten)]
    counting: Counting,
    /// Also give the counts of each interval of this many milliseconds
    #[arg(short = 'I', long, value_name = "MS", value_parser = milliseconds)]
    interval: Option<Duration>,
    /// Also give each thread's counts
    #[arg(long)]
    per_thread: bool,
    /// Also count each software event and tracepoint without a break, to show the true error
    #[arg(long, requires = "slots")]
    verify: bool,
    /// How long events count before they change [default: 10, and less at the start]
    #[arg(long, value_name = "MS", value_parser = milliseconds)]
    slice: Option<Duration>,
    #[command(flatten)]
    estimating: Estimating,
    /// Stop counting after this long; the program goes on
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    duration: Option<Duration>,
    /// Also write the result as JSON; - is standard output, with -p
    #[arg(long, value_name = "FILE", value_parser = crate::options::placeholders::path())]
    json: Option<PathBuf>,
    /// Also write the result as CSV; - is standard output, with -p
    #[arg(long, value_name = "FILE", value_parser = crate::options::placeholders::path())]
    csv: Option<PathBuf>,
    #[command(flatten)]
    html: PageOptions,
    /// List the names of events, and count nothing
    #[arg(long, exclusive = true)]
    list: bool,
    /// Count a running process, until it ends or Ctrl-C
    #[arg(short, long, value_name = "PID", conflicts_with = "command", value_parser = clap::value_parser!(u32).range(1..=i32::MAX as i64))]
    pid: Option<u32>,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", trailing_var_arg = true, required_unless_present_any = ["pid", "list"])]
    command: Vec<OsString>,
}

fn milliseconds(text: &str) -> Result<Duration, &'static str> {
    let milliseconds = number(text, "ms").filter(|milliseconds| (0.1..1e9).contains(milliseconds));
    milliseconds
        .map(|milliseconds| Duration::from_secs_f64(milliseconds / 1e3))
        .ok_or("expected milliseconds, from 0.1 up, such as 100")
}

impl Arguments {
    /// Fails now if a result cannot be written, rather than after a long run.
    fn check_outputs(&self) -> Result<Json, Failure> {
        let program = self.command.iter().map(AsRef::as_ref);
        let mut taken: Vec<_> = self.estimating.inputs().chain(program.take(1)).collect();
        let json = Json::new(self.json.as_deref(), &taken)?;
        taken.extend(self.json.as_deref());
        self.csv.iter().try_for_each(|path| destination::CSV.check(path, &taken))?;
        self.html.check(taken.into_iter().chain(self.csv.as_deref()))?;
        if self.pid.is_none() {
            json.refuse_standard_output()?;
            if self.csv.as_ref().is_some_and(|path| path == "-") {
                return Err(Failure::Usage("--csv - would mix with the program's output; give a file name".into()));
            }
        }
        Ok(json)
    }
}

pub fn run(arguments: Arguments) -> Result<Ending, Failure> {
    if arguments.list {
        to_stdout(&Catalog::host().names().iter().map(|name| printable(name) + "\n").collect::<String>());
        return Ok(Ending::Code(0));
    }
    let json = arguments.check_outputs()?;
    let Arguments {
        counting,
        interval,
        per_thread,
        verify,
        slice,
        estimating,
        duration,
        csv,
        html,
        pid,
        mut command,
        ..
    } = arguments;
    let shows_intervals = interval.is_some();
    let interval = interval.or(html.is_wanted().then(|| slice.unwrap_or(PAGE_INTERVAL)));
    let options = counting::Options { per_thread, verify, ..counting.resolve_with_default()? };
    let estimator = estimating.resolve(None, false)?;
    let subject = pid.map_or_else(|| command[0].to_string_lossy().into_owned(), |pid| format!("Process {pid}"));
    let target =
        pid.map_or_else(|| Target::Command { program: command.remove(0), arguments: command }, Target::Process);
    let (mut facts, mut tally, mut ends) = (Vec::new(), Tally::new(estimator.clone(), []), Vec::new());
    let counted =
        counting::count(&Run { options: &options, target: &target, interval, slice, duration }, |step| match step {
            Step::Began(described) => {
                facts = described;
                // The last is the wall clock, whose ups and downs would teach pme and mlr nothing about an event.
                facts.truncate(facts.len() - usize::from(estimator.method.learns()));
                tally = Tally::new(estimator.clone(), facts.iter().map(|fact| fact.name.as_str()));
            }
            Step::Slice(slice) => tally.push(slice.cpu_time.as_f64(), &cells(&slice)),
            Step::IntervalEnded(end) => {
                let sums = tally.end_interval();
                if shows_intervals {
                    to_stderr(&table::interval(end, &document::counts(&facts, &sums), &facts, ends.is_empty()));
                }
                ends.push(end);
            }
        })?;
    let (totals, intervals) = tally.finish();
    let mut document = Document::new(
        subject,
        &facts,
        &counted,
        &totals,
        ends.into_iter().zip(intervals),
        (estimator.method, options.policy),
    );
    to_stderr(&table::totals(&document, &facts));
    let ending = counted.status.map_or(Ending::Code(0), Ending::from);
    let page = html.write(|| html::counters::stat_page(&document));
    document.intervals.retain(|_| shows_intervals);
    let written = json.write(&document).and(csv.map_or(Ok(()), |path| sheet::write(&path, &document))).and(page);
    Ok(ending.or(written.map_or_else(|failure| complain(&failure, OWN_FAILURE), |()| 0)))
}

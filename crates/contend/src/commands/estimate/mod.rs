//! `estimate`: fills the gaps of a counter log, or judges the methods on a log that has none.

pub mod evaluation;
mod filled;
pub mod input;

use std::path::{Path, PathBuf};

use contend_counters::log::Decimal;
use contend_counters::{Estimate, Method, Policy, Sum};
use serde::Serialize;

use super::stat::document::Count;
use crate::ending::Ending;
use crate::failure::Failure;
use crate::html::{self, PageOptions};
use crate::json::Json;
use crate::options::counting::{Estimating, one_of, slots};
use crate::terminal::{paragraph, to_stderr};

/// Fill the gaps of a multiplexed counter log
#[derive(clap::Args)]
#[command(after_help = "Example: contend estimate --bounds perf.csv > filled.csv")]
pub struct Arguments {
    /// The output of perf stat -I -x, a table with a row for each slice, or a recording made with -e; - is standard input
    file: PathBuf,
    #[command(flatten)]
    estimating: Estimating,
    /// Add columns for the ends of each 95% interval
    #[arg(long, conflicts_with = "evaluate")]
    bounds: bool,
    /// The file's decimal mark, where its numbers leave that open
    #[arg(long, value_name = "MARK", value_parser = one_of([Decimal::Point, Decimal::Comma], Decimal::name))]
    decimal: Option<Decimal>,
    /// Give a fully counted log gaps, and print each method's error
    #[arg(long)]
    evaluate: bool,
    /// With --evaluate: the events that stay on [default: cycles, instructions and the task clock]
    #[arg(long, value_name = "EVENTS", value_delimiter = ',', requires = "evaluate")]
    always: Option<Vec<String>>,
    /// With --evaluate: how many of the others count at once
    #[arg(long, value_name = "N", default_value = "1", requires = "evaluate", value_parser = slots())]
    slots: usize,
    /// With --evaluate: how they take turns
    #[arg(long, value_name = "NAME", default_value = "round-robin", requires = "evaluate", value_parser = one_of(Policy::ALL, Policy::name))]
    schedule: Policy,
    /// With --evaluate: judge only events with this many counts in the average slice
    #[arg(long, value_name = "COUNT", default_value = "0", requires = "evaluate")]
    at_least: u64,
    /// Also write the result as JSON; - is standard output
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    #[command(flatten)]
    html: PageOptions,
}

#[derive(Serialize)]
struct Document<'a> {
    version: u32,
    method: Method,
    events: Vec<Event<'a>>,
}

#[derive(Serialize)]
struct Event<'a> {
    #[serde(flatten)]
    total: Count<'a>,
    slices: Slices<'a>,
}

/// Written one by one, since there may be millions.
struct Slices<'a>(Option<&'a Estimate<'a>>, usize);

impl Serialize for Slices<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(
            (0..self.1).map(|slice| Count::new(None, self.0.map(|estimate| estimate.sum(slice..slice + 1)))),
        )
    }
}

pub fn run(arguments: Arguments) -> Result<Ending, Failure> {
    let inputs: Vec<&Path> = arguments.estimating.inputs().chain([arguments.file.as_path()]).collect();
    let json = Json::new(arguments.json.as_deref(), &inputs)?;
    arguments.html.check(inputs.into_iter().chain(arguments.json.as_deref()))?;
    let estimator =
        arguments.estimating.resolve(arguments.decimal, arguments.evaluate && arguments.estimating.method.is_none())?;
    let input = input::read(&arguments.file, arguments.decimal)?;
    let series = &input.log.series;
    if arguments.evaluate {
        return evaluation::run(&arguments, estimator, series, &json).map(|()| Ending::Code(0));
    }
    let estimates = estimator.estimate(series).map_err(|error| Failure::Library(error.into()))?;
    let shown = || series.columns.iter().zip(&estimates).take(input.shown);
    let never: Vec<_> =
        shown().filter(|(_, estimate)| estimate.is_none()).map(|(column, _)| column.name.as_str()).collect();
    if !never.is_empty() {
        to_stderr(&paragraph("contend: ", &format!("never counted, and so left empty: {}", never.join(", "))));
    }
    if !json.takes_standard_output() {
        filled::print(&input, &estimates, arguments.bounds)?;
    }
    let events = shown().map(|(column, estimate)| Event {
        total: Count::new(Some(&column.name), estimate.as_ref().map(Estimate::total).filter(Sum::is_known)),
        slices: Slices(estimate.as_ref(), series.len()),
    });
    if arguments.json.is_some() {
        json.write(&Document { version: 1, method: estimator.method, events: events.collect() })?;
    }
    arguments.html.write(|| {
        let events: Vec<_> = shown().map(|(column, estimate)| (column.name.as_str(), estimate.as_ref())).collect();
        html::counters::estimate_page(&arguments.file.to_string_lossy(), estimator.method, &events, series.len())
    })?;
    Ok(Ending::Code(0))
}

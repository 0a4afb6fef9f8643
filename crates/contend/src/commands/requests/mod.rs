//! `requests`: of a recording, or of a program that it runs.

pub mod screen;

use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};

use contend_analysis::query::Pattern;
use contend_analysis::requests::{Document, Options, Requests};
use contend_record::retention::Listener;
use contend_trace::{Nanos, ReadError, Reader};

use super::run::observe_and_present;
use crate::arguments::{DEFAULT_TRACE, Record, Recording};
use crate::ending::Ending;
use crate::failure::Failure;
use crate::html::{self, PageOptions};
use crate::json::Json;
use crate::options::filter::length;
use crate::{recording, terminal};

const WITH_A_PROGRAM: &str = "With a program";
/// A longer list than this is written without indentation.
const MOST_INDENTED: u64 = 10_000;
/// Summaries that a stopped terminal may fall behind by. Later ones are dropped, so that the program never waits.
const BACKLOG: usize = 64;

/// Give the latency of requests, and why the slow ones were slow
#[derive(clap::Args)]
#[command(after_help = "Example: contend requests --of handle_request -- ./server")]
#[command(mut_args = |option| if option.get_help_heading().is_some() { option.requires("command") } else { option })]
pub struct Arguments {
    #[arg(value_name = "TRACE", default_value = DEFAULT_TRACE, conflicts_with = "command")]
    trace: PathBuf,
    /// A function, a span or a request marker; by default, every request marker
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    of: Option<String>,
    /// What counts as slow, such as 5ms; by default this follows from the distribution
    #[arg(long, value_name = "TIME", value_parser = length)]
    slower_than: Option<Nanos>,
    /// Show this request as a timeline
    #[arg(long, value_name = "ID", value_parser = id)]
    show: Option<u64>,
    /// Stream: print a summary this often, keep only slow requests, and write no recording
    #[arg(long, visible_alias = "interval", value_name = "TIME", value_parser = interval)]
    every: Option<Nanos>,
    /// Also write the result as JSON; - is standard output, without a program
    #[arg(long, value_name = "FILE", value_parser = crate::options::placeholders::path())]
    json: Option<PathBuf>,
    #[command(flatten)]
    html: PageOptions,
    /// After --, a program to run and its arguments
    #[arg(value_name = "PROGRAM", last = true)]
    command: Vec<OsString>,
    #[command(flatten, next_help_heading = WITH_A_PROGRAM)]
    recording: Recording,
}

impl Arguments {
    pub fn runs_a_program(&self) -> bool {
        !self.command.is_empty()
    }
}

fn id(text: &str) -> Result<u64, &'static str> {
    let text = text.trim().trim_start_matches('#');
    let id = text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16));
    id.map_err(|_| "expected a request's id, such as 1207")
}

fn interval(text: &str) -> Result<Nanos, &'static str> {
    Some(length(text)?).filter(|every| *every >= Nanos::millis(10)).ok_or("expected 10ms or more")
}

pub fn run(arguments: Arguments) -> Result<Ending, Failure> {
    let Arguments { trace, of, slower_than, show, every, json, html, command, mut recording } = arguments;
    let options = Options { of: of.as_deref().map(Pattern::new), slower_than, show, every };
    let recorded = if command.is_empty() { &trace } else { &recording.output };
    html.check(json.iter().chain([recorded]))?;
    let json = Json::new(json.as_deref(), &[recorded])?;
    let present = |document: &Document, trace: Option<&Path>, print: fn(&str)| {
        present(document, &options, trace, &json, print)?;
        html.write(|| html::requests::page(document)).map(|()| 0)
    };
    if command.is_empty() {
        let print: fn(&str) = if json.takes_standard_output() { |_| {} } else { terminal::to_stdout };
        let document = of_file(&trace, &options, print)?;
        return present(&document, Some(&trace), print).map(Ending::Code);
    }
    // A hold would delay the very requests that are being timed.
    recording.no_solo = true;
    recording.probe.extend(of);
    let record = Record { recording, pid: None, command };
    if every.is_none() {
        return observe_and_present(record, None, &json, |trace| {
            present(&of_file(trace, &options, terminal::to_stderr)?, Some(trace), terminal::to_stderr)
        });
    }
    let (tell_result, result) = mpsc::channel();
    let live = options.clone();
    let listener: Listener = Arc::new(move |pipe| {
        let (tell, summaries) = mpsc::sync_channel::<String>(BACKLOG);
        let printer = std::thread::spawn(|| summaries.into_iter().for_each(|text| terminal::to_stderr(&text)));
        let analyse = |reader| analyse(reader, &live, move |text| _ = tell.try_send(text));
        _ = tell_result.send(Reader::new(pipe).and_then(analyse));
        _ = printer.join();
    });
    observe_and_present(record, Some(listener), &json, |_| {
        let document = result.try_recv().map_err(|_| Failure::Usage("Contend met a fault of its own".into()))?;
        present(&document.map_err(|cause| Failure::Library(cause.into()))?, None, terminal::to_stderr)
    })
}

fn analyse(reader: Reader<impl Read>, options: &Options, print: impl Fn(String)) -> Result<Document, ReadError> {
    let (mut reader, mut requests) = (reader.unbatched(), Requests::new(options.clone()));
    for item in &mut reader {
        requests.take(item?).into_iter().for_each(|interval| print(screen::interval(&interval)));
    }
    Ok(requests.finish(reader.damage()))
}

/// Where nothing is named or marked and only one function was probed, that one is meant.
fn of_file(trace: &Path, options: &Options, print: fn(&str)) -> Result<Document, Failure> {
    let read = |options: &Options| {
        let document = match options.every {
            Some(_) => analyse(recording::open(trace)?, options, |text| print(&text)),
            None => analyse(recording::open_with_progress(trace)?, options, drop),
        };
        document.map_err(|cause| Failure::Read { path: trace.to_owned(), cause })
    };
    let document = read(options)?;
    match &document.recording.candidates[..] {
        [only] if document.kinds.is_empty() && options.of.is_none() && trace.is_file() => {
            read(&Options { of: Some(Pattern::new(only)), ..options.clone() })
        }
        _ => Ok(document),
    }
}

fn present(
    document: &Document,
    options: &Options,
    trace: Option<&Path>,
    json: &Json,
    print: fn(&str),
) -> Result<(), Failure> {
    if document.kinds.is_empty() {
        return Err(Failure::Usage(screen::nothing_found(
            &document.recording,
            options.of.as_ref().map(|of| &*of.text),
        )));
    }
    if let Some(id) = options.show.filter(|_| document.shown.is_empty()) {
        return Err(Failure::Usage(format!("no whole request has the id {id}; leave out --show to list the worst")));
    }
    print(&match options.show {
        Some(_) => screen::timelines(&document.shown),
        None => screen::summary(document, options, trace),
    });
    let is_long = document.kinds.iter().map(|kind| kind.count).sum::<u64>() > MOST_INDENTED;
    if is_long { json.write_compact(document) } else { json.write(document) }
}

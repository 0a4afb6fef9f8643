//! The commands and their options.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};

use crate::html::HtmlWithSource;
use crate::{commands, options};

pub const DEFAULT_TRACE: &str = "contend.trace";

#[derive(Parser)]
#[command(name = "contend", version, about, after_help = "Start with: contend run -- ./app")]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a program once, and report the code that loses time to other threads
    #[command(after_help = "Example: contend run -- ./app --threads 8")]
    Run(Run),
    /// Do the same for a built-in program with planted problems
    #[command(after_help = "Example: contend demo")]
    Demo(Demo),
    /// Record a program without reporting
    #[command(after_help = "Example: contend record -o server.trace --duration 30 -p 1234")]
    Record(Record),
    Report(commands::report::Arguments),
    /// Compare two recordings, or two command lines run in turn
    #[command(after_help = "Example: contend compare --commands './app-old input' './app-new input'")]
    Compare(Compare),
    Threads(commands::threads::Arguments),
    Events(commands::events::Arguments),
    Requests(commands::requests::Arguments),
    Export(commands::export::Arguments),
    Import(commands::import::Arguments),
    Cache(commands::cache::Arguments),
    Stat(commands::stat::Arguments),
    Estimate(commands::estimate::Arguments),
    Doctor(commands::doctor::Arguments),
    Header(commands::header::Arguments),
    Completions(commands::shell::Completions),
    Man(commands::shell::Man),
    #[command(hide = true)]
    DemoProgram,
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub record: Record,
    #[command(flatten)]
    pub results: Results,
}

#[derive(Args)]
pub struct Demo {
    #[command(flatten)]
    pub recording: Recording,
    #[command(flatten)]
    pub results: Results,
}

#[derive(Args)]
pub struct Record {
    #[command(flatten)]
    pub recording: Recording,
    /// Attach to a running process, until it ends or Ctrl-C
    #[arg(short, long, value_name = "PID", conflicts_with_all = ["command", "probe"], value_parser = clap::value_parser!(u32).range(1..=i32::MAX as i64))]
    pub pid: Option<u32>,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", trailing_var_arg = true, required_unless_present = "pid")]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct Recording {
    /// Where the recording goes; takes {host}, {pid} and {rank}. An earlier one is kept as TRACE.old
    #[arg(short, long, value_name = "TRACE", default_value = options::placeholders::default_output(), value_parser = options::placeholders::path())]
    pub output: PathBuf,
    /// The most that samples and experiments may slow the program; hooks come on top
    #[arg(long, value_name = "PERCENT", default_value = "3", value_parser = percent)]
    pub budget: f64,
    /// Record every call of these functions, whatever it costs (repeatable)
    #[arg(long, value_name = "GLOB", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub probe: Vec<String>,
    /// Never hold a thread
    #[arg(long)]
    pub no_solo: bool,
    /// Stop recording after this long; the program goes on
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub duration: Option<Duration>,
    #[command(flatten)]
    pub marks: options::marks::Marks,
    #[command(flatten)]
    pub sampling: options::sampling::Sampling,
    #[command(flatten)]
    pub counting: options::counting::Counting,
    #[command(flatten)]
    pub retention: options::retention::Retention,
    #[command(flatten)]
    pub tracepoints: options::tracepoints::Tracepoints,
}

#[derive(Args)]
pub struct Results {
    /// Also write the result as JSON; - is standard output, for commands that run no program
    #[arg(long, value_name = "FILE", value_parser = options::placeholders::path())]
    pub json: Option<PathBuf>,
    #[command(flatten)]
    pub page: HtmlWithSource,
    /// Exit with 1 if a finding's score, from 0 to 1, is above this
    #[arg(long, value_name = "SCORE", value_parser = score)]
    pub fail_above: Option<f64>,
    /// Also list the blocks, and where each thread's time went
    #[arg(long)]
    pub details: bool,
}

#[derive(Args)]
pub struct Compare {
    /// The earlier recording or command line
    pub a: OsString,
    /// The later one
    pub b: OsString,
    /// A and B are shell command lines: record each once, then time them in turn
    #[arg(long)]
    pub commands: bool,
    /// Timed runs of each command
    #[arg(long, value_name = "N", default_value = "7", requires = "commands", value_parser = clap::value_parser!(u32).range(2..=10_000))]
    pub runs: u32,
    /// Also write the result as JSON; - is standard output, without --commands
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    #[command(flatten)]
    pub page: HtmlWithSource,
    /// Exit with 1 if a finding of B has a score above this
    #[arg(long, value_name = "SCORE", value_parser = score)]
    pub fail_above: Option<f64>,
    /// Exit with 1 if B is slower than A by more than this, beyond noise
    #[arg(long, value_name = "PERCENT", value_parser = percent_or_zero)]
    pub fail_slower: Option<f64>,
}

pub fn number(text: &str, unit: &str) -> Option<f64> {
    text.trim().trim_end_matches(unit).trim().parse().ok()
}

/// As a share.
pub fn percent(text: &str) -> Result<f64, &'static str> {
    number(text, "%")
        .filter(|percent| *percent > 0.0 && *percent <= 100.0)
        .map(|percent| percent / 100.0)
        .ok_or("expected a percentage above 0 and up to 100, such as 2.5")
}

fn percent_or_zero(text: &str) -> Result<f64, &'static str> {
    number(text, "%")
        .filter(|percent| (0.0..1e6).contains(percent))
        .map(|percent| percent / 100.0)
        .ok_or("expected a percentage, such as 5")
}

fn score(text: &str) -> Result<f64, &'static str> {
    let share =
        if text.contains('%') { number(text, "%").map(|percent| percent / 100.0) } else { text.trim().parse().ok() };
    share.filter(|share| (0.0..=1.0).contains(share)).ok_or("expected a score from 0 to 1, such as 0.2")
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    number(text, "s")
        .filter(|seconds| (0.001..1e9).contains(seconds))
        .map(Duration::from_secs_f64)
        .ok_or("expected a positive number of seconds, such as 2.5")
}

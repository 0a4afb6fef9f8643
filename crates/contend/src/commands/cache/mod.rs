//! `cache`: runs a program on emulated caches, or shows the results of an earlier run.

mod cachegrind;
mod machines;
pub mod tables;
pub mod view;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use contend_analysis::cache::{Analysis, Report};
use contend_record::emulation::{Options, emulate};
use contend_record::translation::Features;
use contend_trace::Item;

use crate::arguments::DEFAULT_TRACE;
use crate::destination;
use crate::ending::Ending;
use crate::failure::{Failure, OWN_FAILURE};
use crate::html::{self, HtmlWithSource};
use crate::json::Json;
use crate::options::placeholders;
use crate::progress::Bulletins;
use crate::terminal::complain;
use crate::{recording, terminal, text};

/// Run a program on emulated caches, and explain its misses
#[derive(clap::Args)]
#[command(
    override_usage = "contend cache [OPTIONS] -- PROGRAM [ARGS]...\n       contend cache [OPTIONS] [TRACE]",
    after_help = "Example: contend cache --cores 16 -- ./app"
)]
pub struct Arguments {
    /// Where the recording goes; an earlier one is kept as TRACE.old [default: contend.trace]
    #[arg(short, long, value_name = "TRACE", value_parser = placeholders::path())]
    output: Option<PathBuf>,
    /// Also write the result as JSON; - is standard output, when no program is run
    #[arg(long, value_name = "FILE", value_parser = placeholders::path())]
    json: Option<PathBuf>,
    #[command(flatten)]
    page: HtmlWithSource,
    /// Also write the counts in cachegrind's format, for cg_annotate and KCachegrind
    #[arg(long, value_name = "FILE", value_parser = placeholders::path())]
    cachegrind: Option<PathBuf>,
    /// Also list source lines, threads, invalidations, evictions and the timeline
    #[arg(long)]
    details: bool,
    /// Run the program a second time under hardware counters, and compare the totals
    #[arg(long)]
    validate: bool,
    /// The instruction sets that the program is told of
    #[arg(long, value_name = "WHOSE", value_parser = ["host", "valgrind"])]
    cpu_features: Option<String>,
    #[command(flatten)]
    machines: machines::Machines,
    /// The program and its arguments, or a recording to show again
    #[arg(value_name = "PROGRAM", trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(arguments: Arguments) -> Result<Ending, Failure> {
    let is_recording = |word: &OsString| {
        let path = Path::new(word);
        path.extension().is_some_and(|extension| extension == "trace")
            || (path.is_file() && recording::open(path).is_ok())
    };
    let trace = match &arguments.command[..] {
        [word] if is_recording(word) => Path::new(word),
        [] if Path::new(DEFAULT_TRACE).exists() && !arguments.needs_a_program() => Path::new(DEFAULT_TRACE),
        [] => return Err(Failure::Usage("give a program to run: contend cache -- ./app".into())),
        _ => return run_program(&arguments),
    };
    let shown = if arguments.needs_a_program() {
        Err(Failure::Usage(format!(
            "{trace:?} is a recording, which keeps no accesses; to change the machine, run the program again"
        )))
    } else {
        arguments.outputs(trace).and_then(|json| arguments.present(trace, &json, terminal::to_stdout))
    };
    Ok(Ending::Code(shown.map_or_else(|failure| complain(&failure, failure.exit_code(false)), |()| 0)))
}

fn run_program(arguments: &Arguments) -> Result<Ending, Failure> {
    let default = || placeholders::expand(placeholders::default_output().into()).map_err(Failure::Usage);
    let (machines, output) = (arguments.machines.resolve()?, arguments.output.clone().map_or_else(default, Ok)?);
    if output.as_os_str() == "-"
        || std::fs::metadata(&output).is_ok_and(|existing| !existing.is_file() && !existing.is_dir())
    {
        return Err(Failure::Usage(format!(
            "{output:?} is not a file, so the report could not read it back; choose another place with -o"
        )));
    }
    let json = arguments.outputs(&output)?;
    json.refuse_standard_output()?;
    let options = Options {
        program: arguments.command[0].clone(),
        arguments: arguments.command[1..].to_vec(),
        features: if arguments.cpu_features.as_deref() == Some("valgrind") {
            Features::Valgrind
        } else {
            Features::Host
        },
        validates: arguments.validate,
        output,
        machines,
    };
    let mut bulletins = Bulletins::new();
    let outcome =
        emulate(&options, &mut |accesses| bulletins.offer(|| tables::count(accesses) + " accesses emulated"))?;
    let presented = match outcome.write_failure {
        Some(cause) => Err(Failure::Write { path: options.output, cause }),
        None => arguments.present(&options.output, &json, terminal::to_stderr),
    };
    let code = presented.map_or_else(|failure| complain(&failure, OWN_FAILURE), |()| 0);
    Ok(outcome.status.map_or(Ending::Code(0), Ending::from).or(code))
}

fn read(trace: &Path) -> Result<Report, Failure> {
    let mut analysis = Analysis::default();
    let damage = recording::read(trace, false, |item| {
        if let Item::Definition(definition) = item {
            analysis.define(definition);
        }
        Ok(())
    })?;
    let absent = || {
        Failure::Usage(format!("{trace:?} has no results of cache emulation; make them with: contend cache -- ./app"))
    };
    analysis.report(damage).ok_or_else(absent)
}

impl Arguments {
    fn needs_a_program(&self) -> bool {
        self.machines != machines::Machines::default()
            || self.validate
            || self.cpu_features.is_some()
            || self.output.is_some()
    }

    /// Fails now if a file cannot be written, or is an input, rather than after a long run.
    fn outputs(&self, trace: &Path) -> Result<Json, Failure> {
        let mut taken: Vec<&Path> =
            self.machines.files().chain(self.command.iter().map(Path::new)).filter(|file| file.is_file()).collect();
        taken.push(trace);
        let json = Json::new(self.json.as_deref(), &taken)?;
        taken.extend(self.json.as_deref());
        match self.cachegrind.as_deref() {
            Some(path) if path == "-" => return Err(Failure::Usage("--cachegrind needs a file name".into())),
            Some(path) => destination::CACHEGRIND.check(path, &taken)?,
            None => {}
        }
        self.page.html.check(taken.into_iter().chain(self.cachegrind.as_deref())).map(|()| json)
    }

    fn present(&self, trace: &Path, json: &Json, print: fn(&str)) -> Result<(), Failure> {
        let report = read(trace)?;
        if !json.takes_standard_output() {
            print(&view::report(&report, &text::printable(&trace.to_string_lossy()), self.details));
        }
        self.cachegrind.iter().try_for_each(|path| destination::write(path, &cachegrind::file(&report)))?;
        json.write(&report)?;
        self.page.write(&report.sources, |sources| html::cache::page(&report, sources))
    }
}

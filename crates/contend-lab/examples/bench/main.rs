//! Measures Contend's costs beside its peers, and prints them as Markdown tables.
//!
//! Every figure is a median of ratios or differences between runs that were made back to back, in alternating order.

mod cache;
mod counters;
mod exports;
mod growth;
mod markers;
mod overhead;
mod page;
mod requests;
mod sampling;
mod tracing;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use clap::Parser;

type Failure = Box<dyn std::error::Error>;

#[derive(Parser)]
struct Arguments {
    /// The binary to measure
    #[arg(long)]
    contend: PathBuf,
    /// Rounds of each measurement
    #[arg(long, default_value_t = 7)]
    rounds: usize,
    /// About how long each real program runs
    #[arg(long, default_value_t = 5.0)]
    seconds: f64,
    /// Only the rows whose name has this in it
    #[arg(long, default_value = "")]
    filter: String,
}

struct Bench {
    arguments: Arguments,
    folder: tempfile::TempDir,
}

impl Bench {
    /// A shell line, run in the scratch folder, in which `$CONTEND` is the binary.
    fn shell(&self, line: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", line]).current_dir(&self.folder).env("CONTEND", &self.arguments.contend);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        command
    }

    /// In seconds.
    fn time(&self, line: &str) -> Result<f64, Failure> {
        let start = Instant::now();
        let status = self.shell(line).status()?;
        status
            .success()
            .then(|| start.elapsed().as_secs_f64())
            .ok_or_else(|| format!("`{line}` failed ({status})").into())
    }

    /// Each round's time for each of `N` things.
    fn rounds<const N: usize>(
        &self,
        count: usize,
        time: impl Fn(usize) -> Result<f64, Failure>,
    ) -> Result<Vec<[f64; N]>, Failure> {
        let round = |round: usize| {
            let mut times = [0.0; N];
            for index in (0..N).map(|index| (index + round) % N) {
                times[index] = time(index)?;
            }
            Ok(times)
        };
        (0..count).map(round).collect()
    }

    fn wants(&self, name: &str) -> bool {
        name.contains(&self.arguments.filter)
    }

    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    contend_lab::statistics::median(&values.into_iter().collect::<Vec<_>>()).unwrap_or(f64::NAN)
}

fn main() -> Result<(), Failure> {
    let mut arguments = Arguments::parse();
    arguments.contend = arguments.contend.canonicalize()?;
    let bench = Bench { arguments, folder: tempfile::tempdir()? };
    for program in contend_lab::Program::all_in("benchmarks")?.iter().filter(|program| program.unmet_need().is_none()) {
        std::fs::copy(program.build()?, bench.path(&program.name))?;
    }
    let hardware = "lscpu | grep -E '^(Model name|CPU.s.|Hypervisor vendor):' | tr -s ' '; uname -sr";
    bench.shell(hardware).stdout(Stdio::inherit()).status()?;
    tracing::measure(&bench)?;
    cache::measure(&bench)?;
    counters::measure(&bench)?;
    exports::measure(&bench)?;
    markers::measure(&bench)?;
    page::measure(&bench)?;
    requests::measure(&bench)?;
    sampling::measure(&bench)?;
    growth::measure(&bench)?;
    overhead::measure(&bench)
}

//! Measures how often Contend is right on the scenarios, and how well it predicts the gain of their fixes.
//!
//! Without `--contend` it only builds the scenarios and times them bare.

mod detection;
mod sweep;
mod tally;

use clap::Parser;
use contend_lab::statistics::median;
use contend_lab::{Error, Form, Report, Scenario};
use std::path::PathBuf;
use std::process::ExitCode;
use tally::{Tally, print_row};

#[derive(Parser)]
#[command(about = "Measures Contend's accuracy on the programs in programs/scenarios")]
struct Options {
    /// The binary to judge; without it the scenarios are only timed
    #[arg(long, value_name = "PATH", value_parser = absolute)]
    contend: Option<PathBuf>,
    /// Runs of each form of each scenario
    #[arg(long, value_name = "N", default_value_t = 3)]
    runs: usize,
    /// Only scenarios whose name contains this (repeatable)
    #[arg(long, value_name = "SUBSTRING")]
    filter: Vec<String>,
    /// Skip the bare runs that measure the gain of each fix
    #[arg(long)]
    no_gain: bool,
    /// Also correlate the score with the measured slowdown over the delay sweeps
    #[arg(long)]
    sweeps: bool,
    /// Keep one CPU busy meanwhile. Findings that blame another process are then true, and are passed over
    #[arg(long)]
    hog: bool,
    /// Run Contend as this user; needs root
    #[arg(long, value_name = "UID")]
    user: Option<u32>,
    /// Keep every recording and report in this directory
    #[arg(long, value_name = "DIR", value_parser = absolute)]
    keep: Option<PathBuf>,
}

/// Scenarios run in their own directories.
fn absolute(path: &str) -> std::io::Result<PathBuf> {
    std::path::absolute(path)
}

impl Options {
    fn observe(
        &self,
        scenario: &Scenario,
        form: Form,
        delay: Option<u64>,
        run: usize,
    ) -> Result<Option<Report>, Error> {
        let Some(contend) = &self.contend else { return Ok(None) };
        let delay_label = delay.map(|delay| format!("-delay{delay}")).unwrap_or_default();
        let name = format!("{}-{}{delay_label}-{run}", scenario.program.name, form.argument());
        let keep = self.keep.as_ref().map(|directory| directory.join(name));
        let mut report = scenario.observe(contend, form, delay, keep.as_deref())?;
        let expected = scenario.expectation.as_ref().filter(|_| form == Form::Slow);
        let is_expected = |finding| expected.is_some_and(|expected| expected.judge(finding).is_right());
        if self.hog && !report.findings.first().is_some_and(is_expected) {
            report.findings.retain(|finding| !finding.blames_another_process());
        }
        Ok(Some(report))
    }
}

fn measure(options: &Options, scenario: &Scenario) -> Result<Tally, Error> {
    let mut tally = Tally::default();
    for run in 0..options.runs {
        if let Some(expectation) = &scenario.expectation {
            if let Some(report) = options.observe(scenario, Form::Slow, None, run)? {
                tally.add_slow(expectation, &report);
            }
            if !options.no_gain {
                tally.slow_seconds.push(scenario.time_bare(Form::Slow, None)?.as_secs_f64());
            }
        }
        if !options.no_gain && (scenario.expectation.is_some() || options.contend.is_none()) {
            tally.fixed_seconds.push(scenario.time_bare(Form::Fixed, None)?.as_secs_f64());
        }
        if let Some(report) = options.observe(scenario, Form::Fixed, None, run)? {
            tally.add_fixed(&report);
        }
    }
    Ok(tally)
}

/// False if a scenario could not be measured.
fn run(options: &Options) -> Result<bool, Box<dyn std::error::Error>> {
    options.keep.iter().try_for_each(std::fs::create_dir_all)?;
    let mut scenarios = Scenario::all()?;
    scenarios
        .retain(|it| options.filter.is_empty() || options.filter.iter().any(|part| it.program.name.contains(part)));
    scenarios.retain(|it| {
        it.program.unmet_need().inspect(|need| println!("{}: skipped, needs `{need}`", it.program.name)).is_none()
    });
    scenarios.iter_mut().for_each(|scenario| scenario.user = options.user);
    if options.hog {
        std::thread::spawn(|| (0..u64::MAX).for_each(|count| _ = std::hint::black_box(count)));
    }

    let (mut total, mut gain_errors, mut complete) = (Tally::default(), Vec::new(), true);
    print_row("", &["right", "func", "cause", "res", "culp", "alarm", "score", "pred", "meas", "secs"], "");
    for scenario in &scenarios {
        match scenario.program.build().and_then(|_| measure(options, scenario)) {
            Ok(tally) => {
                tally.print(&scenario.program.name);
                gain_errors.extend(tally.gain_error());
                total.verdicts.extend(tally.verdicts);
                total.calls.extend(tally.calls);
                total.fixed_runs += tally.fixed_runs;
                total.false_alarms += tally.false_alarms;
            }
            Err(error) => {
                println!("{}: {error}", scenario.program.name);
                complete = false;
            }
        }
    }
    total.print("total");
    if !total.calls.is_empty() {
        detection::print(&total.calls);
    }
    if let Some(error) = median(&gain_errors) {
        println!("median gain error {:.1}% over {} scenarios", error * 100.0, gain_errors.len());
    }
    if options.sweeps {
        sweep::measure(options, &scenarios)?;
    }
    Ok(complete)
}

fn main() -> ExitCode {
    match run(&Options::parse()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("accuracy: {error}");
            ExitCode::FAILURE
        }
    }
}

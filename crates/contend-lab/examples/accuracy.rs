//! Measures how often Contend is right on the scenarios, and how well it predicts the gain of their fixes.
//!
//! Without `--contend` it only builds the scenarios and times them bare.

use clap::Parser;
use contend_lab::statistics::{correlation, mean, median};
use contend_lab::{Block, Error, Expectation, Form, Report, Scenario, Verdict};
use std::path::PathBuf;
use std::process::ExitCode;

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
        scenario.observe(contend, form, delay, keep.as_deref()).map(Some)
    }
}

/// What the runs of one scenario gave, or of all of them.
#[derive(Default)]
struct Tally {
    verdicts: Vec<Verdict>,
    fixed_runs: usize,
    false_alarms: usize,
    scores: Vec<f64>,
    predicted_gains: Vec<f64>,
    slow_seconds: Vec<f64>,
    fixed_seconds: Vec<f64>,
    first_miss: Option<String>,
    first_alarm: Option<String>,
}

impl Tally {
    fn add_slow(&mut self, expectation: &Expectation, report: &Report) {
        let top = report.findings.first();
        let verdict = top.map(|finding| expectation.judge(finding)).unwrap_or_default();
        self.verdicts.push(verdict);
        self.scores.push(top.and_then(|finding| finding.score).unwrap_or(0.0));
        // Finding nothing predicts that there is nothing to gain.
        self.predicted_gains.push(top.and_then(|finding| finding.speedup).unwrap_or(1.0));
        if !verdict.is_right() {
            self.first_miss.get_or_insert_with(|| top.map_or_else(|| "no finding".to_owned(), ToString::to_string));
        }
    }

    fn add_fixed(&mut self, report: &Report) {
        self.fixed_runs += 1;
        if let Some(finding) = report.findings.first() {
            self.false_alarms += 1;
            self.first_alarm.get_or_insert_with(|| finding.to_string());
        }
    }

    fn measured_gain(&self) -> Option<f64> {
        median(&self.slow_seconds.iter().zip(&self.fixed_seconds).map(|(slow, fixed)| slow / fixed).collect::<Vec<_>>())
    }

    fn gain_error(&self) -> Option<f64> {
        Some((median(&self.predicted_gains)? / self.measured_gain()? - 1.0).abs())
    }

    fn print(&self, name: &str) {
        let hits = |part: fn(Verdict) -> bool| {
            fraction(self.verdicts.iter().filter(|&&verdict| part(verdict)).count(), self.verdicts.len())
        };
        let counts = [
            hits(Verdict::is_right),
            hits(|verdict| verdict.function),
            hits(|verdict| verdict.cause),
            hits(|verdict| verdict.resource),
            hits(|verdict| verdict.culprit),
            fraction(self.false_alarms, self.fixed_runs),
        ];
        let figures = [
            mean(&self.scores),
            median(&self.predicted_gains),
            self.measured_gain(),
            median(&self.slow_seconds).or(median(&self.fixed_seconds)),
        ];
        let notes = [("miss", &self.first_miss), ("alarm", &self.first_alarm)];
        let notes = notes.iter().filter_map(|(label, note)| Some(format!("  {label}: {}", note.as_ref()?)));
        print_row(name, &[&counts[..], &figures.map(figure)].concat(), &notes.collect::<String>());
    }
}

fn fraction(count: usize, total: usize) -> String {
    if total == 0 { "-".to_owned() } else { format!("{count}/{total}") }
}

fn figure(value: Option<f64>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| format!("{value:.2}"))
}

fn print_row(name: &str, cells: &[impl AsRef<str>], notes: &str) {
    let cells: String = cells.iter().map(|cell| format!(" {:>5}", cell.as_ref())).collect();
    println!("{name:<32}{cells}{notes}");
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

/// The slowdown, score and SCI at one delay. The latter two come from the expected function's blocks too, because a
/// mild loss is not a finding.
fn sweep_point(options: &Options, scenario: &Scenario, expected: &Expectation, delay: u64) -> Result<[f64; 3], Error> {
    let (mut slowdowns, mut scores, mut scis) = (Vec::new(), Vec::new(), Vec::new());
    for run in 0..options.runs {
        let disturbed = scenario.time_bare(Form::Slow, Some(delay))?;
        slowdowns.push(1.0 - scenario.time_bare(Form::Fixed, Some(delay))?.div_duration_f64(disturbed));
        if let Some(report) = options.observe(scenario, Form::Slow, Some(delay), run)? {
            let blocks = || report.blocks.iter().filter(|block| expected.names_function(block.function.as_deref()));
            let highest = |value: fn(&Block) -> Option<f64>| blocks().filter_map(value).fold(0.0, f64::max);
            let mut losses = report.findings.iter().chain(&report.not_worth_fixing);
            let finding = losses.find(|finding| expected.judge(finding).function);
            scores.push(finding.and_then(|finding| finding.score).unwrap_or_else(|| highest(|block| block.score)));
            scis.push(highest(|block| block.sci));
        }
    }
    Ok([slowdowns, scores, scis].map(|values| median(&values).unwrap_or(0.0)))
}

fn sweep(options: &Options, scenario: &Scenario, expected: &Expectation) -> Result<(), Error> {
    let points = scenario.sweep.iter().map(|&delay| sweep_point(options, scenario, expected, delay));
    let points = points.collect::<Result<Vec<_>, _>>()?;
    let [slowdowns, scores, scis] = [0, 1, 2].map(|column| points.iter().map(|row| row[column]).collect::<Vec<_>>());
    let cells = |values: &[f64]| values.iter().map(|&value| figure(Some(value))).collect::<Vec<_>>();
    println!("\n{} at delays {:?}", scenario.program.name, scenario.sweep);
    print_row("  measured slowdown", &cells(&slowdowns), "");
    if options.contend.is_some() {
        for (label, values) in [("  score", scores), ("  sci", scis)] {
            let r = correlation(&values, &slowdowns).map_or_else(|| "-".to_owned(), |r| format!("{r:.3}"));
            print_row(label, &cells(&values), &format!("  correlation {r}"));
        }
    }
    Ok(())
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

    let (mut total, mut gain_errors, mut complete) = (Tally::default(), Vec::new(), true);
    print_row("", &["right", "func", "cause", "res", "culp", "alarm", "score", "pred", "meas", "secs"], "");
    for scenario in &scenarios {
        match scenario.program.build().and_then(|_| measure(options, scenario)) {
            Ok(tally) => {
                tally.print(&scenario.program.name);
                gain_errors.extend(tally.gain_error());
                total.verdicts.extend(tally.verdicts);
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
    if let Some(error) = median(&gain_errors) {
        println!("median gain error {:.1}% over {} scenarios", error * 100.0, gain_errors.len());
    }
    for scenario in scenarios.iter().filter(|scenario| options.sweeps && !scenario.sweep.is_empty()) {
        scenario.expectation.iter().try_for_each(|expected| sweep(options, scenario, expected))?;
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

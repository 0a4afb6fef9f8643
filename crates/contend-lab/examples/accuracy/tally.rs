//! A row of the table.

use contend_lab::statistics::{mean, median};
use contend_lab::{Expectation, Report, Verdict};

use crate::detection::Call;

/// What the runs of one scenario gave, or of all of them.
#[derive(Default)]
pub struct Tally {
    pub verdicts: Vec<Verdict>,
    pub fixed_runs: usize,
    pub false_alarms: usize,
    scores: Vec<f64>,
    predicted_gains: Vec<f64>,
    pub slow_seconds: Vec<f64>,
    pub fixed_seconds: Vec<f64>,
    /// The first finding of each run, and the block that the paper's score alone would name.
    pub calls: Vec<[Call; 2]>,
    first_miss: Option<String>,
    first_alarm: Option<String>,
}

impl Tally {
    pub fn add_slow(&mut self, expectation: &Expectation, report: &Report) {
        let top = report.findings.first();
        let verdict = top.map(|finding| expectation.judge(finding)).unwrap_or_default();
        self.verdicts.push(verdict);
        self.calls.push(Call::both(Some(expectation), report));
        self.scores.push(top.and_then(|finding| finding.score).unwrap_or(0.0));
        // Finding nothing predicts that there is nothing to gain.
        self.predicted_gains.push(top.and_then(|finding| finding.speedup).unwrap_or(1.0));
        if !verdict.is_right() {
            self.first_miss.get_or_insert_with(|| top.map_or_else(|| "no finding".to_owned(), ToString::to_string));
        }
    }

    pub fn add_fixed(&mut self, report: &Report) {
        self.fixed_runs += 1;
        self.calls.push(Call::both(None, report));
        if let Some(finding) = report.findings.first() {
            self.false_alarms += 1;
            self.first_alarm.get_or_insert_with(|| finding.to_string());
        }
    }

    fn measured_gain(&self) -> Option<f64> {
        median(&self.slow_seconds.iter().zip(&self.fixed_seconds).map(|(slow, fixed)| slow / fixed).collect::<Vec<_>>())
    }

    pub fn gain_error(&self) -> Option<f64> {
        Some((median(&self.predicted_gains)? / self.measured_gain()? - 1.0).abs())
    }

    pub fn print(&self, name: &str) {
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

pub fn figure(value: Option<f64>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| format!("{value:.2}"))
}

pub fn print_row(name: &str, cells: &[impl AsRef<str>], notes: &str) {
    let cells: String = cells.iter().map(|cell| format!(" {:>5}", cell.as_ref())).collect();
    println!("{name:<32}{cells}{notes}");
}

//! How well the scores follow the slowdown as a problem fades.

use contend_lab::statistics::{correlation, median};
use contend_lab::{Block, Error, Expectation, Form, Scenario};

use crate::Options;
use crate::tally::{figure, print_row};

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

fn sweep(options: &Options, scenario: &Scenario, expected: &Expectation) -> Result<Vec<[f64; 3]>, Error> {
    let points = scenario.sweep.iter().map(|&delay| sweep_point(options, scenario, expected, delay));
    let points = points.collect::<Result<Vec<_>, _>>()?;
    let [slowdowns, scores, scis] = columns(&points);
    let cells = |values: &[f64]| values.iter().map(|&value| figure(Some(value))).collect::<Vec<_>>();
    println!("\n{} at delays {:?}", scenario.program.name, scenario.sweep);
    print_row("  measured slowdown", &cells(&slowdowns), "");
    if options.contend.is_some() {
        for (label, values) in [("  score", scores), ("  sci", scis)] {
            let r = correlation(&values, &slowdowns).map_or_else(|| "-".to_owned(), |r| format!("{r:.3}"));
            print_row(label, &cells(&values), &format!("  correlation {r}"));
        }
    }
    Ok(points)
}

pub fn measure(options: &Options, scenarios: &[Scenario]) -> Result<(), Error> {
    let mut points = Vec::new();
    for scenario in scenarios.iter().filter(|scenario| !scenario.sweep.is_empty()) {
        let Some(expected) = &scenario.expectation else { continue };
        points.extend(sweep(options, scenario, expected)?);
    }
    let [slowdowns, scores, scis] = columns(&points);
    let [score, sci] = [scores, scis].map(|values| figure(correlation(&values, &slowdowns)));
    println!("\ncorrelation over all sweeps: score {score}, sci {sci}");
    Ok(())
}

fn columns(points: &[[f64; 3]]) -> [Vec<f64>; 3] {
    [0, 1, 2].map(|column| points.iter().map(|row| row[column]).collect())
}

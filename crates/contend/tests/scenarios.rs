//! Contend must name the problem planted in each program of `programs/scenarios`, and find none once it is fixed.
//!
//! A busy machine makes real interference, so one right answer in a few tries passes. The lab's `accuracy` example
//! measures how often the answer is right.

use contend_lab::{Error, Form, Report, Scenario};
use libtest_mimic::{Arguments, Failed, Trial};
use std::path::Path;
use std::process::ExitCode;

const TRIES: usize = 3;

/// What is wrong with the report, if anything.
fn objection(scenario: &Scenario, form: Form, report: &Report) -> Option<String> {
    match (scenario.expectation.as_ref().filter(|_| form == Form::Slow), report.findings.first()) {
        (None, None) => None,
        (None, Some(finding)) => Some(format!("a false alarm: {finding}")),
        (Some(expected), None) => Some(format!("no finding, instead of {expected:?}")),
        (Some(expected), Some(finding)) => {
            (!expected.judge(finding).is_right()).then(|| format!("{finding}, instead of {expected:?}"))
        }
    }
}

fn check(scenario: &Scenario, form: Form) -> Result<(), Failed> {
    let mut objections = Vec::new();
    for _ in 0..TRIES {
        let report = scenario.observe(Path::new(env!("CARGO_BIN_EXE_contend")), form, None, None)?;
        match objection(scenario, form, &report) {
            None => return Ok(()),
            Some(objection) => objections.push(objection),
        }
    }
    Err(objections.join("\n").into())
}

fn trials(scenario: Scenario) -> Vec<Trial> {
    let forms: &[_] = match scenario.expectation {
        Some(_) => &[(Form::Slow, "is_diagnosed"), (Form::Fixed, "is_clean_once_fixed")],
        None => &[(Form::Fixed, "has_no_finding")],
    };
    let one_core = std::thread::available_parallelism().is_ok_and(|cores| cores.get() < 2);
    let unmet = scenario.program.unmet_need().map(|need| format!("needs `{need}`"));
    let unmet = unmet.or(one_core.then(|| "needs two cores".to_owned()));
    let trial = |&(form, behaviour): &(Form, &str)| {
        let (name, scenario) = (format!("{}::{behaviour}", scenario.program.name), scenario.clone());
        let trial = Trial::test(name, move || check(&scenario, form));
        trial.with_ignored_flag(unmet.is_some()).with_kind(unmet.clone().unwrap_or_default())
    };
    forms.iter().map(trial).collect()
}

fn main() -> Result<ExitCode, Error> {
    // Scenarios that ran side by side would interfere with each other.
    let arguments = Arguments { test_threads: Some(1), ..Arguments::from_args() };
    Ok(libtest_mimic::run(&arguments, Scenario::all()?.into_iter().flat_map(trials).collect()).exit_code())
}

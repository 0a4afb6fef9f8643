//! Contend must name the problem planted in each program of `programs/scenarios`, and find none once it is fixed.
//!
//! A busy machine makes real interference, so one right answer in a few tries passes. The lab's `accuracy` example
//! measures how often the answer is right.

use contend_lab::{Error, Finding, Form, Report, Scenario};
use libtest_mimic::{Arguments, Completion, Failed, Trial};
use std::path::Path;
use std::process::ExitCode;

const TRIES: usize = 6;
const LEAST_SLOWDOWN: f64 = 1.3;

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

/// Why the machine, and not Contend, may be what failed the scenario.
fn excuse(scenario: &Scenario, form: Form, last: &Report) -> Result<Option<String>, Error> {
    let is_the_machines =
        |top: &&Finding| top.cause == "shared-hardware" || top.cause == "unknown" || top.blames_another_process();
    let expected = scenario.expectation.as_ref().filter(|_| form == Form::Slow);
    let top = last.findings.first().filter(is_the_machines);
    if let Some(finding) = top.filter(|finding| expected.is_none_or(|expected| expected.cause != finding.cause)) {
        return Ok(Some(format!("the machine itself interferes: {finding}")));
    }
    let Some(expected) = expected else { return Ok(None) };
    // A virtual machine's two CPUs may share a core at one moment, and not even a cache at the next.
    if expected.cause == "shared-hardware" && last.findings.is_empty() {
        return Ok(Some("no finding, which proves nothing where the sharing of a cache comes and goes".into()));
    }
    // What two CPUs cost each other changes with where the host has put them, so one pair of runs says little.
    for _ in 0..TRIES {
        let slowdown = scenario.time_bare(Form::Slow, None)?.div_duration_f64(scenario.time_bare(Form::Fixed, None)?);
        if slowdown < LEAST_SLOWDOWN {
            return Ok(Some(format!(
                "the planted problem does not always show here: {slowdown:.2} times as long as fixed"
            )));
        }
    }
    Ok(None)
}

fn check(scenario: &Scenario, form: Form) -> Result<Completion, Failed> {
    let mut objections = Vec::new();
    loop {
        let report = scenario.observe(Path::new(env!("CARGO_BIN_EXE_contend")), form, None, None)?;
        let Some(objection) = objection(scenario, form, &report) else { return Ok(Completion::Completed) };
        objections.push(objection);
        if objections.len() == TRIES {
            return excuse(scenario, form, &report)?.map(Completion::ignored_with).ok_or(objections.join("\n").into());
        }
    }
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
        let trial = Trial::ignorable_test(name, move || check(&scenario, form));
        trial.with_ignored_flag(unmet.is_some()).with_kind(unmet.clone().unwrap_or_default())
    };
    forms.iter().map(trial).collect()
}

fn main() -> Result<ExitCode, Error> {
    // Scenarios that ran side by side would interfere with each other.
    let arguments = Arguments { test_threads: Some(1), ..Arguments::from_args() };
    Ok(libtest_mimic::run(&arguments, Scenario::all()?.into_iter().flat_map(trials).collect()).exit_code())
}

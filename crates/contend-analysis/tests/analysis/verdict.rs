//! Assertions on a report.

use contend_analysis::{Account, Block, Cause, Finding, Report};

/// The report's one finding, which must have this cause and function.
#[track_caller]
pub fn only<'a>(report: &'a Report, cause: Cause, function: &str) -> &'a Finding {
    let found: Vec<_> = report.findings.iter().map(|found| (found.cause, found.place.function.as_deref())).collect();
    assert_eq!(found, [(cause, Some(function))], "{:#?}\n{:#?}", report.findings, report.not_worth_fixing);
    &report.findings[0]
}

#[track_caller]
pub fn assert_clean(report: &Report) {
    let all: Vec<_> = report.findings.iter().chain(&report.not_worth_fixing).collect();
    assert!(all.is_empty(), "{all:#?}");
}

#[track_caller]
pub fn assert_names(finding: &Finding, parts: &[&str]) {
    let resource = finding.resource.as_deref().unwrap_or_default();
    assert!(parts.iter().all(|part| resource.contains(part)), "{resource:?} lacks one of {parts:?}");
}

#[track_caller]
pub fn assert_near(actual: f64, expected: f64, tolerance: f64) {
    assert!((actual - expected).abs() <= tolerance, "{actual} is not within {tolerance} of {expected}");
}

#[track_caller]
pub fn culprit(finding: &Finding) -> &str {
    finding.culprits[0].place.function.as_deref().unwrap()
}

#[track_caller]
pub fn block<'a>(report: &'a Report, function: &str) -> &'a Block {
    report.blocks.iter().find(|block| block.place.function.as_deref() == Some(function)).unwrap()
}

#[track_caller]
pub fn account(report: &Report, tid: u32) -> &Account {
    report.threads.iter().find(|account| account.tid == tid).unwrap()
}

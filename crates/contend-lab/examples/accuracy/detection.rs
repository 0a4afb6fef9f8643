//! Precision and recall: whether the code that is named first is the code that loses time.

use contend_lab::{Expectation, Report};

/// Otherwise the highest SCI is nearly always that of the joins in `main`, which nobody would take for an answer.
const FEWEST_CALLS: u64 = 10;

/// What one method said of one run.
#[derive(Clone, Copy)]
pub struct Call {
    has_problem: bool,
    /// None if it named nothing.
    score: Option<f64>,
    is_right_function: bool,
    is_right_cause: bool,
}

impl Call {
    /// Contend's, and that of the highest SCI.
    pub fn both(expected: Option<&Expectation>, report: &Report) -> [Self; 2] {
        let call = |score, function: Option<&str>, cause: Option<&str>| Self {
            has_problem: expected.is_some(),
            score,
            is_right_function: expected.is_some_and(|expected| expected.names_function(function)),
            is_right_cause: expected.is_some_and(|expected| Some(&*expected.cause) == cause),
        };
        let nothing = call(None, None, None);
        let finding = report.findings.first();
        let repeated = report.blocks.iter().filter(|block| block.calls.is_none_or(|calls| calls >= FEWEST_CALLS));
        let block = repeated.max_by(|a, b| a.sci.unwrap_or(0.0).total_cmp(&b.sci.unwrap_or(0.0)));
        [
            finding.map_or(nothing, |top| call(top.score.or(Some(0.0)), top.function.as_deref(), Some(&top.cause))),
            block.map_or(nothing, |top| call(top.sci, top.function.as_deref(), None)),
        ]
    }
}

/// Precision, recall, and the share of the hits that have the right cause, if scores from `threshold` up count.
fn rates(calls: &[Call], threshold: f64) -> [f64; 3] {
    let alarms: Vec<_> = calls.iter().filter(|call| call.score >= Some(threshold)).collect();
    let hits: Vec<_> = alarms.iter().filter(|call| call.is_right_function).collect();
    let problems = calls.iter().filter(|call| call.has_problem).count();
    let causes = hits.iter().filter(|call| call.is_right_cause).count();
    [(hits.len(), alarms.len()), (hits.len(), problems), (causes, hits.len())]
        .map(|(part, whole)| part as f64 / whole.max(1) as f64)
}

/// The SCI gets the threshold that turns out best for it.
pub fn print(calls: &[[Call; 2]]) {
    let [own, papers] = [0, 1].map(|method| calls.iter().map(|both| both[method]).collect::<Vec<_>>());
    let [precision, recall, cause] = rates(&own, 0.0);
    println!("precision {precision:.3}, recall {recall:.3}, cause {cause:.3}");
    let merit = |[precision, recall, _]: [f64; 3]| 1.0 / (1.0 / precision + 1.0 / recall);
    let tried = (0..100).map(|percent| f64::from(percent) / 100.0).map(|least| (least, rates(&papers, least)));
    if let Some((least, [precision, recall, _])) = tried.max_by(|a, b| merit(a.1).total_cmp(&merit(b.1))) {
        println!("the SCI alone, from {least:.2} up: precision {precision:.3}, recall {recall:.3}");
    }
}

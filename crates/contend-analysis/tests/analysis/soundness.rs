//! What must hold of a report, whatever went in.

use contend_analysis::Report;

/// The name and value of each figure that is impossible.
pub fn faults(report: &Report) -> Vec<(&'static str, f64)> {
    let mut shares = vec![("incomplete_stacks", report.recording.incomplete_stacks)];
    let mut faults = Vec::new();
    for finding in report.findings.iter().chain(&report.not_worth_fixing) {
        shares
            .extend([("score_low", finding.score_low), ("score_high", finding.score_high)].map(|(k, v)| (k, Some(v))));
        shares.push(("finding's sci", finding.sci));
        shares.extend(finding.culprits.iter().map(|culprit| ("culprit's share", culprit.share)));
        if ![finding.score_low, finding.score, finding.score_high].is_sorted() {
            faults.push(("score outside its interval", finding.score));
        }
        if ![1.0, finding.speedup_low, finding.speedup, finding.speedup_high, f64::MAX].is_sorted() {
            faults.push(("speedup outside its interval", finding.speedup));
        }
    }
    for block in &report.blocks {
        shares.extend([("block's sci", block.sci), ("block's score", block.score)]);
        shares.extend(block.contexts.iter().map(|context| ("context's sci", context.sci)));
    }
    for thread in report.threads.iter().filter(|thread| thread.running_ns.is_some()) {
        let awake = [thread.running_ns, thread.spinning_ns, thread.runnable_ns, thread.observer_ns];
        let sum: u128 = awake.into_iter().chain([thread.blocked_ns, thread.idle_ns]).flatten().map(u128::from).sum();
        if sum != thread.lifetime_ns.into() {
            faults.push(("account's excess over the lifetime", (sum as i128 - i128::from(thread.lifetime_ns)) as f64));
        }
    }
    let overhead = report.recording.predicted_overhead.filter(|overhead| !(0.0..=f64::MAX).contains(overhead));
    faults.extend(overhead.map(|overhead| ("predicted_overhead", overhead)));
    let known = shares.into_iter().filter_map(|(name, share)| Some((name, share?)));
    faults.extend(known.filter(|(_, share)| !(0.0..=1.0).contains(share)));
    faults
}

//! Says in which spans and tasks a finding's time was lost.
//!
//! A loss is known by its place in the code. The samples and waits at that place tell how much of it fell inside each.

use contend_trace::{BlockId, StackId};

use crate::cause::Evidence;
use crate::statistics::{Sums, ratio};
use crate::{Detail, Finding};

/// A smaller part of a finding is not worth a mention.
const LEAST_SHARE: f64 = 0.1;

/// Each key's share of the samples and waits at the finding's place.
fn shares<K: std::hash::Hash + Ord + Clone>(
    evidence: &Evidence<'_>,
    finding: &Finding,
    inside: &Sums<(K, StackId)>,
) -> Sums<K> {
    let all = &evidence.tally.calls.moments;
    let is_at_line = |stack: StackId| evidence.sites.of(stack).place == finding.place;
    let has_line = all.iter().any(|(stack, _)| is_at_line(stack));
    let is_there = |stack| {
        if has_line { is_at_line(stack) } else { evidence.sites.of(stack).place.function == finding.place.function }
    };
    let total = all.iter().filter(|(stack, _)| is_there(*stack)).map(|(_, weight)| weight).sum();
    inside
        .iter()
        .filter(|((_, stack), _)| is_there(*stack))
        .map(|((key, _), weight)| (key, ratio(weight, total).min(1.0)))
        .collect()
}

/// Adds its spans and tasks to each finding. Returns the time lost inside each span that had a sample or a wait.
pub fn explain<'a>(evidence: &Evidence<'_>, findings: impl Iterator<Item = &'a mut Finding>) -> Sums<BlockId> {
    let (tally, catalog) = (evidence.tally, &evidence.tally.catalog);
    let mut in_spans = Sums::default();
    for thread in tally.calls.threads.values() {
        for ((context, stack), weight) in thread.inside.iter() {
            let spans =
                thread.chain(context).filter(|outer| !outer.is_recursive && catalog.spans.contains_key(&outer.block));
            in_spans.extend(spans.map(|span| ((span.block, stack), weight)));
        }
    }
    let mut lost: Sums<_> = in_spans.iter().map(|((span, _), _)| (span, 0.0)).collect();
    for finding in findings.filter(|finding| finding.starved.is_none()) {
        let spans = shares(evidence, finding, &in_spans);
        lost.extend(spans.iter().map(|(span, share)| (span, share * finding.lost_ns as f64)));
        let spans = spans.iter().filter_map(|(span, share)| Some((*catalog.spans.get(&span)?, share))).collect();
        for (label, shares) in [("in span", spans), ("in task", shares(evidence, finding, &tally.tasks.inside))] {
            let named = shares.ranked().into_iter().filter(|(_, share)| *share >= LEAST_SHARE).take(3);
            let named = named
                .filter_map(|(id, share)| Some(format!("{} ({:.0}%)", catalog.labels.get(&id)?.name, 100.0 * share)));
            let text = named.collect::<Vec<_>>().join(", ");
            finding.evidence.extend((!text.is_empty()).then_some(Detail { label, text }));
        }
    }
    lost
}

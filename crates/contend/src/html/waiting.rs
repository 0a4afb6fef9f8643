//! Who waits for whom.

use std::collections::BTreeSet;

use contend_analysis::illustration::Dependence;
use contend_analysis::{Cause, Finding, Report};
use contend_page::flow::{Ribbon, diagram};
use contend_page::panel;
use contend_page::table::{Cell, table};
use maud::{Html, html};

use super::card::located;
use super::threads::thread_name;
use super::time;
use crate::findings::title;
use crate::text::short_name;

const HEADINGS: [&str; 3] = ["who waits", "for what", "for whom"];
/// A thinner ribbon than this share of all is left to the table.
const THINNEST: f64 = 0.004;

fn through(dependence: &Dependence) -> [&str; 3] {
    [&dependence.waiter, &dependence.resource, dependence.holder.as_deref().unwrap_or("not seen")]
}

fn part(title: &str, hint: &str, dependences: &[&Dependence]) -> Html {
    let total: f64 = dependences.iter().map(|dependence| dependence.time_ns).sum();
    let ribbons =
        dependences.iter().filter(|dependence| dependence.time_ns >= THINNEST * total).map(|dependence| Ribbon {
            through: through(dependence),
            amount: dependence.time_ns,
            words: format!("{}: {}", time(dependence.time_ns), through(dependence).join(" → ")),
            is_faint: dependence.is_idle,
        });
    let row = |dependence: &&Dependence| {
        let ([waiter, resource, holder], place) =
            (through(dependence), dependence.place.as_ref().map(located).unwrap_or_default());
        [
            Cell::text(waiter),
            Cell::code(resource),
            Cell::text(holder),
            Cell::html(place),
            Cell::figure(Some(dependence.time_ns), time),
        ]
    };
    let body = html! {
        @if dependences.is_empty() { p { "None was seen." } } @else {
            (diagram(HEADINGS, &ribbons.collect::<Vec<_>>()))
            (table(&[&HEADINGS[..], &["where", "time"]].concat(), dependences.iter().map(row)))
        }
    };
    panel(title, hint, body)
}

/// Waits that no hook for locks saw, such as spinning and I/O, are known only as findings.
fn implied(report: &Report, finding: &Finding) -> Vec<Dependence> {
    let is_unhooked = finding.exhibit.as_ref().is_some_and(|exhibit| exhibit.waits.is_empty());
    let waiter = match (finding.cause, &finding.starved) {
        (_, Some(starved)) => starved.victims.join(", "),
        (Cause::Disk | Cause::Network, _) => waiters(report, finding),
        (Cause::Lock | Cause::Imbalance, _) if is_unhooked => waiters(report, finding),
        _ => return Vec::new(),
    };
    let culprits = finding.culprits.iter().filter(|_| finding.starved.is_none());
    let mut holders: Vec<_> = culprits
        .filter_map(|culprit| {
            Some((Some(format!("threads in {}", short_name(culprit.place.function.as_ref()?))), culprit.share?))
        })
        .collect();
    let rest = 1.0 - holders.iter().map(|(_, share)| share).sum::<f64>();
    holders.extend((rest > THINNEST).then(|| (finding.starved.as_ref().map(|starved| starved.by.clone()), rest)));
    let dependence = |(holder, share): (Option<String>, f64)| Dependence {
        waiter: waiter.clone(),
        resource: title(finding),
        holder,
        place: Some(finding.place.clone()),
        time_ns: share * finding.lost_ns as f64,
        is_idle: false,
    };
    holders.into_iter().map(dependence).collect()
}

fn waiters(report: &Report, finding: &Finding) -> String {
    let tids = BTreeSet::from_iter(&finding.threads);
    match Vec::from_iter(report.threads.iter().filter(|thread| tids.contains(&thread.tid)))[..] {
        [only] => thread_name(only.name.as_deref(), only.tid),
        _ => format!("{} threads", tids.len()),
    }
}

pub fn tab(report: &Report, seen: &[Dependence]) -> Html {
    let mut dependences = seen.to_vec();
    dependences.extend(report.findings.iter().flat_map(|finding| implied(report, finding)));
    dependences.sort_by(|a, b| b.time_ns.total_cmp(&a.time_ns));
    let (idle, held_up): (Vec<_>, Vec<_>) = dependences.iter().partition(|dependence| dependence.is_idle);
    html! {
        (part("Held up by others", "Waits for locks, barriers, CPUs and contended I/O, and the thread that ended each. At high rates most releases go unrecorded, and that thread is not seen.", &held_up))
        (part("Waiting for work", "Waits for a signal or for a thread's end. These are idleness, not loss.", &idle))
    }
}

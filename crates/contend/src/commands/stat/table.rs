//! Counts as people read them.

use std::collections::BTreeMap;

use contend_analysis::duration;
use contend_trace::Nanos;
use contend_trace::counters::Fact;

use super::document::{Count, Document, Event, Status};
use super::metrics::Metric;
use crate::terminal::paragraph;
use crate::text::{amount, percent};

const HEADING: &str = "            count  95% interval counted  event\n";
const MOST_THREADS: usize = 32;

fn row(lead: &str, count: &Count<'_>, fact: &Fact) -> String {
    let unit = fact.unit.as_deref();
    let (shown, margin) = match (count.status(), count.count.unwrap_or(0.0), count.high) {
        (Status::NotSupported, ..) => ("not supported".into(), String::new()),
        (Status::NotCounted, ..) => ("not counted".into(), String::new()),
        (Status::Counted, value, _) => (amount(value, unit), String::new()),
        (_, value, None) => (amount(value, unit), "unknown".into()),
        (_, 0.0, Some(high)) => (amount(0.0, unit), format!("+{}", amount(high, unit))),
        (_, value, Some(high)) => {
            let below = 1.0 - count.low.unwrap_or(0.0) / value;
            (amount(value, unit), format!("-{} +{}", percent(below), percent(high / value - 1.0)))
        }
    };
    let share = count.measured_share.filter(|_| count.status() == Status::Estimated).map_or(String::new(), percent);
    paragraph(&format!("{lead}{shown:>17} {margin:>13} {share:>7}  "), &fact.name)
}

pub fn interval(end: Nanos, counts: &[Count<'_>], facts: &[Fact], is_first: bool) -> String {
    let (heading, lead) =
        (if is_first { format!("  time/s{HEADING}") } else { String::new() }, format!("{:>8.3}", end.as_f64() / 1e9));
    heading + &counts.iter().zip(facts).map(|(count, fact)| row(&lead, count, fact)).collect::<String>()
}

fn threads(document: &Document<'_>, facts: &[Fact]) -> String {
    let mut threads: Vec<_> = document.threads.iter().collect();
    threads.sort_by_key(|thread| std::cmp::Reverse(thread.running_ns));
    let mut text = String::new();
    for thread in threads.iter().take(MOST_THREADS) {
        let title = thread
            .tid
            .map_or("Threads that had not ended".into(), |tid| format!("Thread {tid} {}", thread.name.unwrap_or("")));
        let rows = thread.events.iter().zip(facts).filter(|(count, _)| count.status() != Status::NotSupported);
        text += &format!(
            "\n{}{}",
            paragraph("", &title),
            rows.map(|(count, fact)| row("", count, fact)).collect::<String>()
        );
    }
    if threads.len() > MOST_THREADS {
        text += &format!("\n{} more threads are in the output of --json and --csv.\n", threads.len() - MOST_THREADS);
    }
    text
}

fn truth(event: &Event<'_>) -> Option<String> {
    let (truth, count) = (event.truth?, event.total.count?);
    let is_inside = event.total.low <= Some(truth) && event.total.high.is_none_or(|high| truth <= high);
    let error = if truth > 0.0 {
        format!("the estimate is {:+.1}% off, ", 100.0 * (count / truth - 1.0))
    } else {
        String::new()
    };
    let verdict = format!("true; {error}{} the interval", if is_inside { "inside" } else { "outside" });
    Some(paragraph(&format!("{:>17}  ", amount(truth, event.unit)), &verdict))
}

fn metric(metric: &Metric) -> String {
    let shown = |value: f64| if metric.is_share { format!("{:.2}%", 100.0 * value) } else { format!("{value:.2}") };
    let range = metric.low.map(shown).zip(metric.high.map(shown)).filter(|(low, high)| low != high);
    let range = range.map_or(String::new(), |(low, high)| format!(" ({low} to {high})"));
    paragraph(&format!("{:>17}  ", shown(metric.value)), &format!("{}{range}", metric.metric))
}

fn notes(document: &Document<'_>) -> String {
    let mut notes = BTreeMap::<_, Vec<_>>::new();
    for event in &document.events {
        let note = match event.status {
            Status::NotSupported => event.reason,
            Status::NotCounted => Some("never had a turn while the program ran. Count fewer events, or for longer."),
            _ => event
                .user_only
                .then_some("user level only. For the kernel's part, set kernel.perf_event_paranoid to 1."),
        };
        note.into_iter().for_each(|note| notes.entry(note).or_default().extend(event.total.event));
    }
    notes.into_iter().map(|(note, events)| paragraph("", &format!("{}: {note}", events.join(", ")))).collect()
}

pub fn totals(document: &Document<'_>, facts: &[Fact]) -> String {
    let turns = document.slots.zip(document.schedule).map_or(String::new(), |(slots, schedule)| {
        format!(
            " Events took turns, {slots} at once ({}); gaps were filled by {}.",
            schedule.name(),
            document.method.name()
        )
    });
    let title = paragraph("", &format!("{}: {}.{turns}", document.program, duration(document.wall_ns as f64)));
    let rows = document
        .events
        .iter()
        .zip(facts)
        .map(|(event, fact)| row("", &event.total, fact) + &truth(event).unwrap_or_default());
    let next = if document.intervals.is_empty() { "Over time: add -I 100. " } else { "" };
    let parts = [
        format!("{}\n{title}", threads(document, facts)),
        HEADING.to_owned() + &rows.collect::<String>(),
        document.metrics.iter().map(metric).collect(),
        notes(document) + next + "Where threads lose time: contend run -- PROGRAM\n",
    ];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}

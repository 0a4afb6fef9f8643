//! The page of `compare`: the two run times, each finding before and after, and what is left to fix.

use contend_analysis::{Comparison, Difference, Finding, Report};
use contend_page::bars::{Fill, bar, legend};
use contend_page::table::{Cell, table};
use contend_page::{Page, panel};
use maud::{Html, html};

use super::card::{heading, located};
use super::{Sources, hero, missing, report, time};
use crate::commands::compare::{change_name, verdict};
use crate::text::percent;

const SIDES: [(Fill, &str); 2] = [(Fill::Grey, "A"), (Fill::Blue, "B")];

fn pair(values: [f64; 2], whole: f64, show: fn(f64) -> String) -> Html {
    html! { @for ((fill, name), value) in SIDES.into_iter().zip(values) { (bar([(fill, name, value)], whole, show)) } }
}

fn row(Difference { change, before, after }: &Difference, highest: f64) -> Option<[Cell; 6]> {
    let (finding, scores) = (
        after.as_ref().or(before.as_ref())?,
        [before, after].map(|side| side.as_ref().map_or(0.0, |finding| finding.score)),
    );
    let figure = |side: &Option<Finding>, score| {
        let interval = |finding: &Finding| {
            format!("{} ({} to {})", percent(score), percent(finding.score_low), percent(finding.score_high))
        };
        Cell::figure(Some(score), |_| side.as_ref().map_or("none".into(), interval))
    };
    let [title, place, bars] =
        [heading(finding), located(&finding.place), pair(scores, highest, percent)].map(Cell::html);
    Some([Cell::text(change_name(*change)), title, place, bars, figure(before, scores[0]), figure(after, scores[1])])
}

pub fn page(comparison: &Comparison, after: &Report, sources: &Sources<'_>) -> Page {
    let Comparison { timing, findings, .. } = comparison;
    let times = [timing.before_ns, timing.after_ns].map(|time| time as f64);
    let scores = findings.iter().flat_map(|difference| difference.before.iter().chain(&difference.after));
    let highest = scores.map(|finding| finding.score).fold(0.0, f64::max);
    let changes = html! {
        @if findings.is_empty() { p { "Neither has interference worth fixing." } } @else {
            (legend(SIDES))
            (table(&["change", "finding", "where", "", "lost in A", "lost in B"], findings.iter().filter_map(|difference| row(difference, highest))))
        }
    };
    let body = html! {
        (hero(&verdict(timing), [("A", time(times[0])), ("B", time(times[1])), ("runs of each", timing.runs.to_string())]))
        (panel("Run time", "", html! { (legend(SIDES)) (pair(times, times[0].max(times[1]), time)) }))
        (panel("Findings", "The share of its threads' time that each loses. A change counts only if the two intervals are apart.", changes))
        (missing(&comparison.missing))
        @if !after.findings.is_empty() { h2 { "Left to fix in B" } (report::cards(after, sources, false)) }
    };
    let mut page = Page::new("compare", after.recording.program.as_deref().unwrap_or("The program"));
    page.tab("comparison", "Comparison", body);
    page
}

//! The page of `run`, `demo` and `report`. It opens on the findings.

use contend_analysis::query::Job;
use contend_analysis::sampling::SampledEvent;
use contend_analysis::{Finding, Report};
use contend_page::bars::sparkline;
use contend_page::table::{Cell, table};
use contend_page::{Page, note, panel};
use maud::{Html, html};

use super::card::{accent, card, gain, heading, located};
use super::{
    Sources, brief, count_cell, durations, flames, hero, missing, threads, time, time_cell, timeline, waiting,
};
use crate::commands::report::ranks::sentence;
use crate::findings::verdict;
use crate::text::percent;

/// A job of many ranks can have more.
const MOST_CARDS: usize = 32;

fn ranking(findings: &[Finding]) -> Html {
    html! { div.panel.ranking { @for (finding, number) in findings.iter().take(MOST_CARDS).zip(1..) {
        a.(accent(number)) href={ "#finding-" (number) } {
            span.badge { (number) }
            span { (heading(finding)) }
            span title="When the time was lost, over the whole run" {
                @if let Some(exhibit) = finding.exhibit.as_ref().filter(|exhibit| !exhibit.losses.is_empty()) { (sparkline(&exhibit.losses)) }
            }
            span.muted { (percent(finding.score)) " lost" }
            b { (gain(finding).0) }
        }
    } } }
}

/// The findings, and then those that are not worth fixing, folded away.
pub fn cards(report: &Report, sources: &Sources<'_>, has_timeline: bool) -> Html {
    let all = report.findings.iter().chain(&report.not_worth_fixing).zip(1..).take(MOST_CARDS);
    let mut cards = all.map(|(finding, number)| card(number, finding, sources, has_timeline));
    html! {
        @for card in cards.by_ref().take(report.findings.len()) { (card) }
        @let small: Vec<_> = cards.collect();
        @if !small.is_empty() { details { summary { "Not worth fixing, or not certain: " (small.len()) " more" } @for card in small { (card) } } }
    }
}

fn findings(report: &Report, sources: &Sources<'_>, remarks: Html) -> Html {
    let recording = &report.recording;
    let figures = [
        ("run", time(recording.wall_ns as f64)),
        ("threads", report.threads.len().to_string()),
        ("CPUs", recording.cpus.map_or("?".into(), |cpus| cpus.to_string())),
        ("events", brief(recording.events as f64)),
        ("observing cost", recording.predicted_overhead.map_or("?".into(), percent)),
    ];
    html! {
        (hero(&verdict(report), figures))
        (remarks)
        @if report.findings.len() > 1 { (ranking(&report.findings)) }
        (cards(report, sources, report.illustration.is_some()))
        (missing(&recording.missing))
        @if report.findings.is_empty() { (threads::accounts(&report.threads)) }
    }
}

fn sampled(event: &SampledEvent) -> Html {
    let rows = event.functions.iter().map(|function| {
        let latency = Cell::figure(function.mean_latency_cycles, |cycles| format!("{cycles:.0}"));
        [
            Cell::html(located(&function.place)),
            count_cell(function.samples),
            Cell::figure(Some(function.share), percent),
            latency,
        ]
    });
    let hint = format!("{} samples, which stand for {} events.", event.samples, brief(event.count as f64));
    panel(
        &format!("Samples of {}", event.event),
        &hint,
        table(&["function", "samples", "share", "latency in cycles"], rows),
    )
}

fn assemble(report: &Report, first: Html) -> Page {
    let mut page = Page::new("report", report.recording.program.as_deref().unwrap_or("The program"));
    page.tab("findings", "Findings", first);
    if let Some(illustration) = &report.illustration {
        let all: Vec<_> = report.findings.iter().chain(&report.not_worth_fixing).collect();
        page.tab("timeline", "Timeline", timeline::tab(&illustration.tracks, report));
        page.tab("flames", "Flame graphs", flames::tab(&all, &illustration.running));
        page.tab("waiting", "Who waits", waiting::tab(report, &illustration.dependences));
    }
    page.tab(
        "blocks",
        "Blocks",
        html! { (durations::tab(report)) @for event in report.sampling.events.iter().take(4) { (sampled(event)) } },
    );
    page.tab("threads", "Threads", threads::accounts(&report.threads));
    page
}

pub fn page(report: &Report, sources: &Sources<'_>) -> Page {
    assemble(report, findings(report, sources, html! {}))
}

/// Several recordings have no one clock, and so no timeline.
pub fn job_page(job: &Job, sources: &Sources<'_>) -> Page {
    let outliers = html! { @for outlier in job.outliers.iter().take(super::MOST_NOTES) { (note("Outlier:", &sentence(outlier))) } };
    let mut page = assemble(&job.report, findings(&job.report, sources, outliers));
    let mut ranks: Vec<_> = job.ranks.iter().collect();
    ranks.sort_by_key(|rank| !rank.is_outlier);
    let rows = ranks.into_iter().map(|rank| {
        let times =
            [Some(rank.wall_ns), rank.running_ns, rank.mpi_ns, rank.runnable_ns, rank.blocked_ns, Some(rank.lost_ns)];
        let names = [Cell::text(&rank.name), Cell::text(rank.host.as_deref().unwrap_or("?")), Cell::code(&rank.trace)];
        Vec::from_iter(names.into_iter().chain(times.map(time_cell)))
    });
    let headings = ["recording", "host", "file", "wall", "running", "in MPI", "runnable", "blocked", "lost"];
    page.tab(
        "recordings",
        "Recordings",
        panel("Recordings", "For a timeline, make a page of one of them.", table(&headings, rows)),
    );
    page
}

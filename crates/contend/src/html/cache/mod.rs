//! The page of `cache`. It opens on what stalls most.

mod misses;
mod pairs;

use contend_analysis::cache::{Emulation, Finding, Interval, Report, bytes};
use contend_page::chart::{Axis, Chart, Ink, Mark};
use contend_page::{Page, clipped, panel};
use maud::{Html, html};

use super::card::{accent, located, source};
use super::{Sources, brief, hero, missing};
use crate::commands::cache::tables::count;
use crate::commands::cache::view::{class_name, subject};
use crate::text::percent;

const MOST_CARDS: usize = 8;

fn card(number: usize, finding: &Finding, sources: &Sources<'_>) -> Html {
    let levels = (1..).zip(&finding.misses).map(|(level, misses)| format!("{} in L{level}", count(*misses)));
    let sides = [
        Some(("misses in", &finding.place, &finding.data)),
        finding.writer.as_ref().map(|writer| ("because of a write in", writer, &finding.written)),
    ];
    html! { article.panel.card.(accent(number)) {
        header {
            span.badge { (number) }
            h2 { b { (class_name(finding.class)) } " " code { (clipped(&subject(finding).0)) } }
            div.gain { b { (percent(finding.stall_share)) } span { "of the stalls" } }
        }
        p.advice { b { "Try" } " " (finding.advice) "." }
        div.columns {
            @for (role, place, data) in sides.into_iter().flatten() { div.side {
                h3 { (role) }
                p { (located(place)) @if let Some(data) = data { span.muted { " · at " } code { (clipped(data)) } } }
                (source(sources, place, &[]))
            } }
            dl.facts {
                dt { "misses" } dd { (levels.collect::<Vec<_>>().join(", ")) }
                dt { "stall cycles" } dd { (count(finding.stall_cycles)) }
                @if let Some(used) = finding.used_share { dt { "used" } dd { (percent(used)) " of each line that this function fetches" } }
            }
        }
    } }
}

fn over_time(Emulation { timeline, cost, .. }: &Emulation) -> Html {
    let x = Axis::linear("emulated cycles", 0.0..timeline.last().map_or(1.0, |last| last.end_cycles as f64), brief);
    let points = |value: &dyn Fn(&Interval) -> Option<f64>| {
        let starts = [0].into_iter().chain(timeline.iter().map(|interval| interval.end_cycles));
        let step = |(start, interval): (u64, &Interval)| {
            value(interval).map(|y| [(start as f64, y), (interval.end_cycles as f64, y)])
        };
        starts.zip(timeline).filter_map(step).flatten().collect::<Vec<_>>()
    };
    let top = |points: &[(f64, f64)]| 1.05 * points.iter().map(|point| point.1).fold(0.0, f64::max);
    let rates: Vec<_> =
        (0..cost.levels.len()).map(|level| points(&|interval| *interval.miss_rates.get(level)?)).collect();
    let mut misses = Chart::new(
        x.clone(),
        Axis::linear("of the accesses", 0.0..top(&rates.concat()), |share| format!("{}%", brief(100.0 * share))),
    );
    let looks =
        [(Mark::Line, Ink::Blue), (Mark::Dashes, Ink::Red), (Mark::Thread, Ink::Amber), (Mark::Specks, Ink::Muted)];
    for ((level, rates), (mark, ink)) in cost.levels.iter().zip(rates).zip(looks) {
        misses.add(&format!("{} misses", clipped(&level.name)), mark, ink, rates);
    }
    let sizes = points(&|interval| Some(interval.working_set_bytes as f64));
    let mut working_set = Chart::new(x, Axis::linear("bytes", 0.0..top(&sizes), brief));
    working_set.add("working set", Mark::Line, Ink::Blue, sizes);
    panel(
        "Over time",
        "",
        html! { div.columns { (misses.render("Miss rates over time")) (working_set.render("The working set over time")) } },
    )
}

pub fn page(report: &Report, sources: &Sources<'_>) -> Page {
    let emulation @ Emulation { cost, machine, findings, .. } = &report.emulation;
    let answer = findings.first().map_or("No kind of miss stands out.".into(), |first| {
        format!("{}: {}, with {} of the stalls.", class_name(first.class), subject(first).0, percent(first.stall_share))
    });
    let figures = [
        ("accesses", cost.accesses.map_or("?".into(), count)),
        ("footprint", bytes(emulation.footprint_bytes)),
        ("stall cycles", count(cost.stall_cycles)),
        ("threads", emulation.threads.len().to_string()),
        ("cores", machine.cores.to_string()),
    ];
    let first = html! {
        (hero(&answer, figures))
        (misses::levels(report))
        @for (finding, number) in findings.iter().take(MOST_CARDS).zip(1..) { (card(number, finding, sources)) }
        @if emulation.timeline.len() > 1 { (over_time(emulation)) }
        (missing(&report.missing))
    };
    let mut page = Page::new("cache", report.program.as_deref().unwrap_or("The program"));
    page.tab("findings", "Findings", first);
    page.tab("misses", "Functions and objects", misses::tab(emulation));
    page.tab("source", "Source", misses::annotated(emulation, sources));
    page.tab("sharing", "Sharing", pairs::sharing(emulation));
    page.tab("evictions", "Evictions", pairs::evictions(emulation));
    page
}

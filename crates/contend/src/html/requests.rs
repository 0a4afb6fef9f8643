//! The page of `requests`: latency over time, slow against typical, and the worst ones step by step.

use std::collections::{BTreeMap, HashSet};

use contend_analysis::requests::{Detail, Document, Kind, Part, Parts, Row};
use contend_page::bars::{Fill, bar, legend};
use contend_page::chart::{Axis, Chart, Ink, Mark};
use contend_page::table::{Cell, table};
use contend_page::{Page, clipped, note, panel, tiles};
use maud::{Html, html};

use super::{brief, brief_time, count_cell, hero, missing, time, time_cell};
use crate::commands::requests::screen::{blame, verdict};
use crate::text::{percent, short_name};

const MOST_KINDS: usize = 4;
const MOST_WORST: usize = 20;
const MOST_STEPS: usize = 60;
const MOST_FUNCTIONS: usize = 12;
/// Requests that fall in one cell of such a grid share a mark, so a lone one is always drawn.
const GRID: (f64, f64) = (480.0, 120.0);
/// With more marks than this in a chart, the grid is made coarser.
const MOST_MARKS: usize = 6000;
/// A culprit with a smaller share is not named.
const NOTABLE: f64 = 0.05;
const FEWEST_SAMPLES: u64 = 3;
const BINS_PER_DECADE: f64 = 24.0;

fn fill(part: Part) -> Fill {
    match part {
        Part::Work => Fill::Blue,
        Part::Lock => Fill::Red,
        Part::Preemption => Fill::Amber,
        Part::Queueing => Fill::Violet,
        Part::Paging => Fill::Pink,
        Part::Interrupt => Fill::Brown,
        Part::Disk => Fill::Olive,
        Part::Network => Fill::Teal,
        Part::Sleep => Fill::Grey,
        Part::Unknown => Fill::Faint,
        Part::Observer => Fill::Dotted,
    }
}

fn legend_of(is_used: impl Fn(Part) -> bool) -> Html {
    legend(Part::ALL.into_iter().filter(|part| is_used(*part)).map(|part| (fill(part), part.name())))
}

/// One point in each cell of the grid. `place` gives a point's position in the chart, from 0 to 1.
fn thinned(points: impl Iterator<Item = (f64, f64)>, place: impl Fn((f64, f64)) -> (f64, f64)) -> Vec<(f64, f64)> {
    let one_per_cell = |coarseness: f64| {
        let (mut taken, place) = (HashSet::new(), &place);
        move |point: &(f64, f64)| {
            let (x, y) = place(*point);
            taken.insert(((x * GRID.0 / coarseness) as u32, (y * GRID.1 / coarseness) as u32))
        }
    };
    let (mut kept, mut coarseness) = (points.filter(one_per_cell(1.0)).collect::<Vec<_>>(), 1.0);
    while kept.len() > MOST_MARKS / 2 {
        coarseness *= 1.3;
        kept.retain(one_per_cell(coarseness));
    }
    kept
}

/// As in the percentiles, without Contend's own effects.
fn own_latency(row: &Row<&str>) -> f64 {
    row.duration_ns.saturating_sub(row.parts[Part::Observer].0).max(1) as f64
}

fn charts(document: &Document, kind: &Kind) -> [Html; 2] {
    let rows = || document.requests.iter().filter(|row| row.name == kind.name);
    let (mut bins, mut end) = (BTreeMap::<i32, f64>::new(), document.recording.wall_ns.max(1) as f64);
    for row in rows() {
        *bins.entry((own_latency(&row).log10() * BINS_PER_DECADE) as i32).or_default() += 1.0;
        end = end.max(row.start_ns as f64);
    }
    let edge = |bin: i32| 10_f64.powf(f64::from(bin) / BINS_PER_DECADE);
    let (first, last) = (bins.keys().next().map_or(0, |bin| bin - 2), bins.keys().next_back().map_or(0, |bin| bin + 3));
    let (low, high) = (edge(first), edge(last));
    let latency = Axis::logarithmic("latency", low..high, brief_time);
    let mut over_time = Chart::wide(Axis::linear("start", 0.0..end, brief_time), latency.clone());
    let points = |is_slow| {
        let points = rows().filter(|row| row.slow == is_slow).map(|row| (row.start_ns as f64, own_latency(&row)));
        thinned(points, |(start, length)| (start / end, (length / low).ln() / (high / low).ln()))
    };
    over_time.add("typical", Mark::Specks, Ink::Blue, points(false));
    over_time.add("slow", Mark::Crosses, Ink::Red, points(true));
    let most = 1.5 * bins.values().copied().fold(1.0, f64::max);
    let mut spread = Chart::new(latency, Axis::logarithmic("requests", 0.5..most, brief));
    let tops =
        (first..last).flat_map(|bin| [bin, bin + 1].map(|side| (edge(side), bins.get(&bin).copied().unwrap_or(0.0))));
    spread.add("requests", Mark::Area, Ink::Blue, tops);
    if let Some(limit) = kind.slow_above_ns.map(|limit| limit as f64).filter(|limit| (low..high).contains(limit)) {
        let name = format!("slow above {}", time(limit));
        over_time.add(&name, Mark::Dashes, Ink::Muted, [(0.0, limit), (end, limit)]);
        spread.add(&name, Mark::Dashes, Ink::Muted, [(limit, 0.0), (limit, most)]);
    }
    [over_time.render("Each request's latency, by when it began"), spread.render("How many requests had each latency")]
}

fn slow_against_typical(kind: &Kind) -> Html {
    let sides: Vec<_> = [("typical", kind.typical_parts), ("slow", kind.slow_parts)]
        .into_iter()
        .filter_map(|(name, parts)| Some((name, parts?)))
        .collect();
    let longest = sides.iter().map(|(_, parts)| parts.total().as_f64()).fold(1.0, f64::max);
    let drawn = |parts: &Parts| {
        bar(parts.nonzero().map(|(part, length)| (fill(part), part.name(), length.as_f64())), longest, time)
    };
    html! {
        h3 { "Slow against typical: the mean request" }
        (legend_of(|part| sides.iter().any(|(_, parts)| parts[part].as_f64() > 0.002 * longest)))
        @for (name, parts) in &sides { div.labelled { span { b { (name) } " " (time(parts.total().as_f64())) } (drawn(parts)) } }
    }
}

fn kind_panel(document: &Document, kind: &Kind) -> Html {
    let [over_time, spread] = charts(document, kind);
    let percentiles = [
        ("median", kind.p50_ns),
        ("p90", kind.p90_ns),
        ("p99", kind.p99_ns),
        ("p99.9", kind.p999_ns),
        ("longest", kind.max_ns),
    ];
    let figures = percentiles.map(|(name, value)| (name, value.map_or("?".into(), |value| time(value as f64))));
    let causes = kind.causes.iter().map(|cause| {
        let culprits = cause
            .culprits
            .iter()
            .filter(|culprit| culprit.share >= NOTABLE)
            .take(3)
            .map(|culprit| format!("{} {}", percent(culprit.share), culprit.name));
        let notes: Vec<_> =
            culprits.chain(cause.period_ns.map(|period| format!("every {}", time(period as f64)))).collect();
        [
            Cell::text(cause.cause.name()),
            Cell::text(&notes.join("; ")),
            Cell::figure(Some(cause.share), percent),
            count_cell(cause.requests),
        ]
    });
    let telling =
        || kind.functions.iter().filter(|function| function.samples.is_none_or(|samples| samples >= FEWEST_SAMPLES));
    let functions = telling().take(MOST_FUNCTIONS).map(|function| {
        let basis = function.samples.map_or("every call".into(), |samples| format!("{samples} samples"));
        [
            Cell::code(&short_name(&function.function)),
            Cell::text(&basis),
            time_cell(function.typical_ns),
            time_cell(function.slow_ns),
        ]
    });
    let held = if kind.held > 0 {
        format!(" {} met a solo hold, and are not in the percentiles.", kind.held)
    } else {
        String::new()
    };
    let body = html! {
        (tiles([("requests", kind.count.to_string()), ("slow", kind.slow.to_string())].into_iter().chain(figures)))
        (over_time)
        div.columns {
            div { h3 { "How latencies are spread" } (spread) }
            div { (slow_against_typical(kind)) }
            @if !kind.causes.is_empty() { div { (table(&["cause", "behind it", "of the excess", "requests"], causes)) } }
            @if telling().next().is_some() { div { (table(&["function", "from", "when typical", "when slow"], functions)) } }
        }
    };
    let said = if document.kinds.len() > 1 { verdict(kind) } else { String::new() };
    panel(&short_name(&kind.name), (said + &held).trim(), body)
}

fn story(Detail { row, culprit, timeline, .. }: &Detail, longest: f64) -> Html {
    let cause = row.cause.map_or("not slow".into(), |cause| blame(cause, culprit.as_deref()));
    let parts = timeline.iter().map(|step| (fill(step.part), step.part.name(), step.duration_ns as f64));
    let steps = timeline.iter().take(MOST_STEPS).map(|step| {
        let what = format!("{}{}", if step.mixed { "mostly " } else { "" }, blame(step.part, step.culprit.as_deref()));
        let thread = Cell::text(step.thread.as_deref().unwrap_or("none"));
        [Cell::text(&what), thread, time_cell(step.start_ns.saturating_sub(row.start_ns)), time_cell(step.duration_ns)]
    });
    html! { details.story {
        summary { div.labelled {
            span {
                b { (time(row.duration_ns as f64)) } " " code { (clipped(&short_name(&row.name))) " " (row.id) }
                span.muted { " at " (format!("{:.3} s", row.start_ns as f64 / 1e9)) " · " (clipped(&cause)) }
            }
            (bar(parts, longest, time))
        } }
        (table(&["step", "thread", "after", "took"], steps))
    } }
}

pub fn page(document: &Document) -> Page {
    let Document { recording, kinds, .. } = document;
    let worst: Vec<_> = document.shown.iter().chain(&document.worst).take(MOST_WORST).collect();
    let longest = worst.iter().map(|detail| detail.row.duration_ns as f64).fold(1.0, f64::max);
    let stories = html! {
        (legend_of(|part| worst.iter().flat_map(|detail| &detail.timeline).any(|step| step.part == part)))
        @for detail in &worst { (story(detail, longest)) }
    };
    let figures = [
        ("run", time(recording.wall_ns as f64)),
        ("observing cost", recording.predicted_overhead.map_or("?".into(), percent)),
    ];
    let body = html! {
        (hero(&kinds.first().map(verdict).unwrap_or_default(), figures))
        @for kind in kinds.iter().take(MOST_KINDS) { (kind_panel(document, kind)) }
        @if kinds.len() > MOST_KINDS { (note("More:", &format!("{} other kinds of request. Choose one with --of.", kinds.len() - MOST_KINDS))) }
        (missing(&recording.missing))
    };
    let mut page = Page::new("requests", recording.program.as_deref().unwrap_or("The program"));
    page.tab("latency", "Latency", body);
    page.tab(
        "worst",
        "The worst",
        panel("The worst requests", "Each from its start to its end. Open one for its steps.", stories),
    );
    page
}

//! The pages of `stat` and `estimate`: each event over time, with what was measured told apart from what was estimated.

use std::ops::Range;

use contend_counters::{Estimate, Method, Sum};
use contend_page::bars::{Fill, bar};
use contend_page::chart::{Axis, Chart, Ink, Mark};
use contend_page::table::{Cell, table};
use contend_page::{Page, clipped, panel};
use maud::{Html, html};

use super::{brief, brief_time, hero, time};
use crate::commands::estimate::evaluation;
use crate::commands::stat::document::{Count, Document, Status};
use crate::text::amount;
use crate::text::percent;

/// More slices than this are taken together.
const MOST_POINTS: usize = 240;
const MOST_CHARTS: usize = 48;
const WHOLE: f64 = 0.999;
const HOW_TO_READ: &str =
    "The band is the 95% interval. Where there are many slices, a point stands for several, and is measured in part.";

/// Some slices of one event: where they lie on the axis, and their count.
struct Point<'a>(Range<f64>, Count<'a>);

fn groups(slices: usize) -> impl Iterator<Item = Range<usize>> {
    let step = slices.div_ceil(MOST_POINTS).max(1);
    (0..slices).step_by(step).map(move |start| start..slices.min(start + step))
}

/// Counts are drawn as rates: for each `unit` of the axis.
fn series(event: &str, points: &[Point<'_>], (x, unit): (&Axis, f64), per: &'static str) -> Html {
    let rate = |Point(span, _): &Point<'_>, count: f64| {
        (span.start.midpoint(span.end), count * unit / (span.end - span.start))
    };
    let known = || points.iter().filter(|point| !point.0.is_empty()).filter_map(|point| Some((point, point.1.count?)));
    let highest = |value: fn(&Count<'_>) -> Option<f64>| {
        known().filter_map(|(point, _)| Some(rate(point, value(&point.1)?).1)).fold(0.0, f64::max)
    };
    // A very wide interval runs off the top, rather than flatten the series.
    let top =
        1.05 * highest(|count| count.high).min(2.0 * highest(|count| count.count)).max(highest(|count| count.count));
    let mut chart = Chart::new(x.clone(), Axis::linear(per, 0.0..top, brief));
    let is_within = |shares: Range<f64>| {
        move |(point, _): &(&Point<'_>, f64)| shares.contains(&point.1.measured_share.unwrap_or(0.0))
    };
    if known().any(|point| is_within(0.0..WHOLE)(&point)) {
        let highs = known().map(|(point, _)| rate(point, point.1.high.unwrap_or(f64::INFINITY)));
        let lows = known().rev().map(|(point, count)| rate(point, point.1.low.unwrap_or(count)));
        chart.add("interval", Mark::Area, Ink::Grey, highs.chain(lows));
    }
    chart.add("", Mark::Thread, Ink::Grey, known().map(|(point, count)| rate(point, count)));
    let kinds = [
        ("estimated", Mark::Rings, Ink::Amber, 0.0..1.0 - WHOLE),
        ("measured in part", Mark::Crosses, Ink::Blue, 1.0 - WHOLE..WHOLE),
        ("measured", Mark::Dots, Ink::Blue, WHOLE..f64::MAX),
    ];
    for (name, mark, ink, shares) in kinds {
        chart.add(name, mark, ink, known().filter(is_within(shares)).map(|(point, count)| rate(point, count)));
    }
    html! { div.side { p { code { (clipped(event)) } } (chart.render(&format!("{} over time", clipped(event)))) } }
}

/// Each event with its unit, and why it was not counted.
fn totals<'a>(events: impl Iterator<Item = (Count<'a>, Option<&'a str>, Option<&'a str>)>) -> Html {
    let rows = events.map(|(total, unit, reason)| {
        let [count, low, high] =
            [total.count, total.low, total.high].map(|count| Cell::figure(count, |count| amount(count, unit)));
        let coverage = match total.status() {
            Status::NotSupported | Status::NotCounted => html! { span.muted { (reason.unwrap_or("never counted")) } },
            _ => {
                let share = total.measured_share.unwrap_or(0.0);
                bar([(Fill::Blue, "measured", share), (Fill::Amber, "estimated", 1.0 - share)], 1.0, percent)
            }
        };
        [
            Cell::code(total.event.unwrap_or("")),
            count,
            low,
            high,
            Cell::figure(total.measured_share, percent),
            Cell::html(coverage),
        ]
    });
    panel(
        "Totals",
        "With the ends of the 95% interval, and the share of the time in which each was counted.",
        table(&["event", "count", "low", "high", "measured", ""], rows),
    )
}

fn answer<'a>(totals: impl Iterator<Item = Count<'a>> + Clone) -> String {
    let with = |status| totals.clone().filter(|total| total.status() == status).count();
    match (with(Status::Counted), with(Status::Estimated)) {
        (0, 0) => "No event was counted.".into(),
        (_, 0) => "Nothing is estimated: no event had to take turns.".into(),
        (0, _) => "The events took turns, and the gaps between their turns are estimated.".into(),
        (counted, estimated) => {
            format!("{estimated} of {} events took turns, and had their gaps estimated.", counted + estimated)
        }
    }
}

/// Intervals' errors are added as if they all went one way, which can only widen the band.
fn added<'a>(counts: impl Iterator<Item = Count<'a>> + Clone) -> Count<'a> {
    let sum = |part: fn(Count<'a>) -> Option<f64>| counts.clone().map(part).sum::<Option<f64>>();
    let measured_share = sum(|count| count.measured_share).map(|sum| sum / counts.clone().count() as f64);
    Count {
        event: None,
        count: sum(|count| count.count),
        low: sum(|count| count.low),
        high: sum(|count| count.high),
        measured_share,
    }
}

pub fn stat_page(document: &Document<'_>) -> Page {
    let Document { events, intervals, .. } = document;
    let x = Axis::linear("time", 0.0..document.wall_ns as f64, brief_time);
    let points = |event: usize| {
        let point = |group: Range<usize>| {
            let span = intervals[group.start].start_ns as f64..intervals[group.end - 1].end_ns as f64;
            Point(span, added(intervals[group].iter().filter_map(|interval| interval.events.get(event).copied())))
        };
        groups(intervals.len()).map(point).collect::<Vec<_>>()
    };
    let counted = events.iter().enumerate().filter(|(_, event)| event.total.count.is_some()).take(MOST_CHARTS);
    let charts = html! { div.columns { @for (index, event) in counted { (series(event.total.event.unwrap_or(""), &points(index), (&x, 1e9), "per second")) } } };
    let metrics = document.metrics.iter().map(|metric| {
        let show = |value: f64| if metric.is_share { percent(value) } else { format!("{value:.2}") };
        let [value, low, high] = [Some(metric.value), metric.low, metric.high].map(|value| Cell::figure(value, show));
        [Cell::text(&metric.metric), value, low, high]
    });
    let threads = document.threads.iter().map(|thread| {
        let name = thread
            .tid
            .map_or("threads that had not ended".into(), |tid| format!("{} ({tid})", thread.name.unwrap_or("thread")));
        Vec::from_iter(
            [Cell::text(&name)]
                .into_iter()
                .chain(thread.events.iter().take(MOST_CHARTS).map(|count| Cell::figure(count.count, brief))),
        )
    });
    let headings = Vec::from_iter(
        ["thread"].into_iter().chain(events.iter().take(MOST_CHARTS).filter_map(|event| event.total.event)),
    );
    let body = html! {
        (hero(&answer(events.iter().map(|event| event.total)), [("run", time(document.wall_ns as f64)), ("method", document.method.name().into())]))
        (totals(events.iter().map(|event| (event.total, event.unit, event.reason))))
        @if !document.metrics.is_empty() { (panel("Ratios", "", table(&["ratio", "value", "low", "high"], metrics))) }
        (panel("Over time", HOW_TO_READ, charts))
        @if !document.threads.is_empty() { (panel("Threads", "", table(&headings, threads))) }
    };
    let mut page = Page::new("stat", &document.program);
    page.tab("counters", "Counters", body);
    page
}

pub fn estimate_page(file: &str, method: Method, events: &[(&str, Option<&Estimate<'_>>)], slices: usize) -> Page {
    let x = Axis::linear("slice", 0.0..slices as f64, brief);
    let all: Vec<_> = events
        .iter()
        .map(|(name, estimate)| Count::new(Some(name), estimate.map(Estimate::total).filter(Sum::is_known)))
        .collect();
    let chart = |(name, estimate): &(&str, Option<&Estimate<'_>>)| {
        let estimate = (*estimate)?;
        let point = |group: Range<usize>| {
            Point(group.start as f64..group.end as f64, Count::new(None, Some(estimate.sum(group))))
        };
        Some(series(name, &groups(slices).map(point).collect::<Vec<_>>(), (&x, 1.0), "per slice"))
    };
    let body = html! {
        (hero(&answer(all.iter().copied()), [("slices", slices.to_string()), ("method", method.name().into())]))
        (totals(all.iter().map(|total| (*total, None, None))))
        (panel("Over time", HOW_TO_READ, html! { div.columns { @for chart in events.iter().filter_map(chart).take(MOST_CHARTS) { (chart) } } }))
    };
    let mut page = Page::new("estimate", file);
    page.tab("counters", "Counters", body);
    page
}

pub fn evaluation_page(file: &str, document: &evaluation::Document<'_>) -> Page {
    let judged = || document.methods.iter().filter_map(|verdict| Some((verdict.method.name(), verdict.scores?)));
    let worst = judged().map(|(_, scores)| scores.interval.error).fold(f64::MIN_POSITIVE, f64::max);
    let best = judged().min_by(|a, b| a.1.interval.error.total_cmp(&b.1.interval.error));
    let answer = best.map_or("No method had anything to learn from.".into(), |(name, scores)| {
        format!("The least error per interval is {}, by the method {name}.", percent(scores.interval.error))
    });
    let rows = judged().map(|(name, scores)| {
        let shares = [
            scores.slice.error,
            scores.interval.error,
            scores.hundred_slices.error,
            scores.total.error,
            scores.interval.coverage,
        ];
        let drawn = Cell::html(bar([(Fill::Red, "error per interval", scores.interval.error)], worst, percent));
        Vec::from_iter(
            [Cell::code(name), drawn].into_iter().chain(shares.map(|share| Cell::figure(Some(share), percent))),
        )
    });
    let headings = ["method", "", "per slice", "per interval", "per 100 slices", "of the total", "95% interval holds"];
    let body = html! {
        (hero(&answer, [("slices", document.slices.to_string()), ("slots", document.slots.to_string()), ("schedule", document.schedule.name().into())]))
        (panel("Each method's error", &clipped(&format!("Judged on {}.", document.judged.join(", "))), table(&headings, rows)))
    };
    let mut page = Page::new("estimate", file);
    page.tab("methods", "Methods", body);
    page
}

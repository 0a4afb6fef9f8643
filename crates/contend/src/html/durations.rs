//! The evidence made visible: how long the same work takes alone, and beside other threads.

use std::ops::Range;

use contend_analysis::illustration::{Contrast, Distribution};
use contend_analysis::{Block, Report};
use contend_page::chart::{Axis, Chart, Ink, Mark};
use contend_page::table::{Cell, table};
use contend_page::{clipped, panel};
use maud::{Html, html};

use super::card::located;
use super::{brief_time, count_cell, time_cell};

/// The fewest and the most.
const BARS: (f64, f64) = (12.0, 56.0);
/// The axis leaves out this share at each end, so that one stray timing does not squeeze the rest.
const TAIL: f64 = 0.004;
/// Means that are closer than this factor are called alike.
const ALIKE: f64 = 1.15;
const MARGIN: f64 = 1.4;
const ROW_FILL: f64 = 0.88;

pub fn verdict(contrast: &Contrast) -> String {
    let Contrast { unit, beside, .. } = contrast;
    match contrast.alone.as_ref().map(|alone| beside.mean() / alone.mean()) {
        None => format!("How long each {unit} is"),
        Some(factor @ ALIKE..) => format!("A {unit} takes {factor:.1}× as long beside the others"),
        Some(factor) if factor < ALIKE.recip() => format!("A {unit} is no slower beside the others"),
        Some(_) => format!("A {unit} takes about as long alone as beside the others"),
    }
}

/// The outline of a histogram over a logarithmic axis, standing on `floor` and as high as a row. What lies outside the
/// axis is counted at its ends.
fn outline(side: &Distribution, ends: &Range<f64>, bars: usize, floor: f64) -> Vec<(f64, f64)> {
    let (mut heights, step) = (vec![0.0; bars], (ends.end / ends.start).ln() / bars as f64);
    for (duration, share) in side.shares() {
        heights[(((duration / ends.start).ln() / step) as usize).min(bars - 1)] += share;
    }
    let scale = ROW_FILL / heights.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    let edge = |bar: usize| ends.start * (step * bar as f64).exp();
    let tops = heights
        .into_iter()
        .enumerate()
        .flat_map(|(bar, height)| [bar, bar + 1].map(|side| (edge(side), floor + height * scale)));
    [(ends.start, floor)].into_iter().chain(tops).chain([(ends.end, floor)]).collect()
}

/// A row for each side, over one axis.
pub fn chart(contrast: &Contrast) -> Html {
    let sides = || [&contrast.beside].into_iter().chain(&contrast.alone);
    let low = sides().map(|side| side.quantile(TAIL).min(side.mean())).fold(f64::MAX, f64::min);
    let high = sides().map(|side| side.quantile(1.0 - TAIL)).fold(0.0, f64::max);
    let wanted = (contrast.beside.readings as f64 / 2.0).clamp(BARS.0, BARS.1) as usize;
    let (ends, bars) = Distribution::bars(low / MARGIN..high * MARGIN, wanted);
    let rows: &[&str] = if contrast.alone.is_some() { &["beside", "alone"] } else { &["waits"] };
    let mut chart =
        Chart::new(Axis::logarithmic("duration, weighted by time", ends.clone(), brief_time), Axis::rows(rows));
    for (((side, name), ink), floor) in sides().zip(rows).zip([Ink::Accent, Ink::Blue]).zip([0.0, 1.0]) {
        let outline = outline(side, &ends, bars, floor);
        let words = format!("{name}: mean {}, {} timings", brief_time(side.mean()), side.readings);
        chart.add(&words, Mark::Area, ink, outline.clone());
        chart.add("", Mark::Thread, ink, outline);
        chart.add("", Mark::Dashes, Ink::Muted, [(side.mean(), floor), (side.mean(), floor + ROW_FILL)]);
    }
    chart.render(&verdict(contrast))
}

fn block_row(block: &Block) -> [Cell; 9] {
    let share = |share| Cell::figure(share, |share| format!("{share:.2}"));
    let name =
        html! { @if let Some(callee) = &block.callee { code { (clipped(callee)) } " in " } (located(&block.place)) };
    let kind = format!("{:?}{}", block.kind, if block.complete { "" } else { ", in part" }).to_lowercase();
    let [total, median, p99, most] = [block.total_ns, block.p50_ns, block.p99_ns, block.max_ns].map(time_cell);
    [
        Cell::html(name),
        Cell::text(&kind),
        share(block.score),
        share(block.sci),
        count_cell(block.calls),
        total,
        median,
        p99,
        most,
    ]
}

pub fn tab(report: &Report) -> Html {
    const CHARTS: &str = "Now and then Contend holds all threads but one for a moment. Code that is quicker in those moments is being slowed by the other threads. Waits for locks and I/O are timed apart from this.";
    const BLOCKS: &str = "The score is the share of its threads' time that a block loses; SCI is the paper's. A block that was observed in part has the counts and times of that part.";
    let contrasts = report.illustration.as_ref().map_or(&[][..], |illustration| &illustration.contrasts);
    let charts = html! {
        @if contrasts.is_empty() { p { "No block was timed often enough both ways in this recording." } }
        div.columns { @for contrast in contrasts { div.side { h3 { (verdict(contrast)) } p { (located(&contrast.place)) } (chart(contrast)) } } }
    };
    let headings = ["block", "kind", "score", "SCI", "calls", "time", "median", "p99", "longest"];
    html! {
        @if report.illustration.is_some() { (panel("Alone, and beside the others", CHARTS, charts)) }
        (panel("Blocks", BLOCKS, table(&headings, report.blocks.iter().map(block_row))))
    }
}

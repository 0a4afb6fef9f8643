//! Misses by class: for each level, function, object, thread and source line.

use std::collections::BTreeMap;

use contend_analysis::cache::{Code, Cost, Emulation, Level, Report, bytes};
use contend_page::bars::{Fill, bar, legend};
use contend_page::listing::Remark;
use contend_page::table::{Cell, table};
use contend_page::{clipped, panel};
use maud::{Html, html};

use crate::commands::cache::tables::count;
use crate::html::Sources;
use crate::html::card::located;
use crate::text::percent;

const CLASSES: [(Fill, &str); 5] = [
    (Fill::Grey, "cold"),
    (Fill::Blue, "capacity"),
    (Fill::Amber, "conflict"),
    (Fill::Violet, "true sharing"),
    (Fill::Red, "false sharing"),
];
const MOST_ROWS: usize = 100;
const MOST_LINES: usize = 120;
const MOST_FIELDS: usize = 3;
/// A line with a smaller share of the stalls is not annotated.
const LEAST_SHARE: f64 = 0.001;

fn shown(number: f64) -> String {
    count(number as u64)
}

pub fn figure(number: impl Into<Option<u64>>) -> Cell {
    Cell::figure(number.into().map(|number| number as f64), shown)
}

fn classes(level: &Level, whole: u64) -> Html {
    let parts = CLASSES.into_iter().zip(level.classes()).map(|((fill, name), misses)| (fill, name, misses as f64));
    bar(parts, whole.max(1) as f64, shown)
}

fn first_misses(cost: &Cost) -> u64 {
    cost.levels.first().map_or(0, |level| level.misses)
}

fn stall_share(emulation: &Emulation, cost: &Cost) -> f64 {
    cost.stall_cycles as f64 / emulation.cost.stall_cycles.max(1) as f64
}

pub fn levels(report: &Report) -> Html {
    let all = || [&report.emulation].into_iter().chain(&report.compared);
    let most = all().map(|emulation| first_misses(&emulation.cost)).max().unwrap_or(0);
    let rows = all().flat_map(|Emulation { cost, machine, .. }| {
        cost.levels.iter().zip(&machine.levels).map(move |(level, shape)| {
            let name = format!("{} of {}: {}, {} ways", level.name, machine.name, bytes(shape.size), shape.ways);
            let start = [Cell::text(&name), Cell::html(classes(level, most)), figure(level.misses)];
            Vec::from_iter(start.into_iter().chain(level.classes().map(figure)))
        })
    });
    let headings = [&["level", "", "misses"], &CLASSES.map(|(_, name)| name)[..]].concat();
    panel("Misses by class", "", html! { (legend(CLASSES)) (table(&headings, rows)) })
}

fn costs<'a>(title: &str, emulation: &Emulation, rows: impl Iterator<Item = (Html, &'a Cost)>) -> Html {
    let (rows, levels): (Vec<_>, _) = (rows.take(MOST_ROWS).collect(), &emulation.cost.levels);
    let most = rows.iter().map(|(_, cost)| first_misses(cost)).max().unwrap_or(0);
    let cells = |(name, cost): (Html, &Cost)| {
        let start = [Cell::html(name), Cell::figure(Some(stall_share(emulation, cost)), percent)];
        let misses = cost.levels.iter().flat_map(|level| [figure(level.misses), Cell::html(classes(level, most))]);
        Vec::from_iter(start.into_iter().chain(misses))
    };
    let headings =
        Vec::from_iter(["name", "stalls"].into_iter().chain(levels.iter().flat_map(|level| [&level.name, ""])));
    panel(title, "", html! { (legend(CLASSES)) div.by-level { (table(&headings, rows.into_iter().map(cells))) } })
}

fn by_code(code: &Code) -> (Html, &Cost) {
    (located(&code.place), &code.cost)
}

pub fn tab(emulation: &Emulation) -> Html {
    let objects = emulation.objects.iter().map(|object| {
        let fields =
            object.fields.iter().take(MOST_FIELDS).map(|field| format!("{} {}", field.field, count(field.misses)));
        (
            html! { code { (clipped(&object.name)) } div.muted { (clipped(&fields.collect::<Vec<_>>().join(", "))) } },
            &object.cost,
        )
    });
    html! {
        (costs("By function", emulation, emulation.functions.iter().map(by_code)))
        (costs("By object", emulation, objects))
        (costs("By thread", emulation, emulation.threads.iter().map(|thread| (html! { (clipped(&thread.name)) }, &thread.cost))))
    }
}

/// The costliest lines in their files, and then as a table, which needs no source.
pub fn annotated(emulation: &Emulation, sources: &Sources<'_>) -> Html {
    const HINT: &str = "The margin has each line's share of the stalls, and the bar its first-level misses by class.";
    let is_notable = |code: &&Code| stall_share(emulation, &code.cost) >= LEAST_SHARE;
    // A line that was inlined in several places is listed once for each.
    let mut files = Vec::<(&str, BTreeMap<u32, (f64, [u64; 5])>)>::new();
    for code in emulation.lines.iter().filter(is_notable).take(MOST_LINES) {
        let Some((file, line)) = code.place.file.as_deref().zip(code.place.line) else { continue };
        let index = files.iter().position(|(known, _)| *known == file).unwrap_or(files.len());
        files.extend((index == files.len()).then(|| (file, BTreeMap::new())));
        let (share, misses) = files[index].1.entry(line).or_default();
        *share += stall_share(emulation, &code.cost);
        misses
            .iter_mut()
            .zip(code.cost.levels.first().into_iter().flat_map(Level::classes))
            .for_each(|(sum, part)| *sum = sum.saturating_add(part));
    }
    let totals = files
        .iter()
        .flat_map(|(_, lines)| lines.values())
        .map(|(_, misses)| misses.iter().map(|part| *part as f64).sum());
    let most = totals.fold(1.0, f64::max);
    let remark = |(line, (share, misses)): (&u32, &(f64, [u64; 5]))| {
        let parts = CLASSES.into_iter().zip(misses).map(|((fill, name), misses)| (fill, name, *misses as f64));
        (
            *line,
            Remark {
                heat: share.sqrt(),
                margin: percent(*share),
                aside: Some(bar(parts, most, shown)),
                ..Remark::default()
            },
        )
    };
    html! {
        @for (file, lines) in &files {
            @if let Some(listing) = sources.lines(file, &lines.iter().map(remark).collect(), 4) { (panel(file, HINT, html! { (legend(CLASSES)) (listing) })) }
        }
        (costs("By line", emulation, emulation.lines.iter().map(by_code)))
    }
}

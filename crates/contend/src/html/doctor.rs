//! The page of `doctor`: what the machine allows, and the regression behind each cost.

use contend_page::chart::{Axis, Chart, Ink, Mark};
use contend_page::table::{Cell, table};
use contend_page::{Page, panel};
use contend_record::Check;
use contend_record::costs::Fit;
use maud::{Html, html};

use super::{brief, brief_time, hero};
use crate::commands::doctor::costs::{Calibration, Row};
use crate::samples::observation_name;

fn regression(row: &Row, fit: &Fit) -> Html {
    let most = 1.04 * row.points.iter().map(|point| point.events).fold(0.0, f64::max);
    let points = |is_outlier| {
        row.points
            .iter()
            .filter(move |point| point.is_outlier == is_outlier)
            .map(|point| (point.events, point.added_ns))
    };
    let added = || points(false).map(|(_, added)| added).chain([0.0, most * fit.cost_ns]);
    let (low, high) = (added().fold(0.0, f64::min), added().fold(0.0, f64::max));
    let mut chart =
        Chart::new(Axis::linear("events", 0.0..most, brief), Axis::linear("added time", low..1.1 * high, brief_time));
    chart.add(
        "95% interval",
        Mark::Area,
        Ink::Grey,
        [(0.0, 0.0), (most, most * fit.high_ns), (most, most * fit.low_ns)],
    );
    chart.add("fit", Mark::Line, Ink::Red, [(0.0, 0.0), (most, most * fit.cost_ns)]);
    chart.add("trial", Mark::Dots, Ink::Blue, points(false));
    chart.add("left out", Mark::Crosses, Ink::Muted, points(true));
    let words = format!("{}: {} each", observation_name(row.observation), brief_time(fit.cost_ns));
    html! { div {
        b { (words) }
        span.muted { " (" (brief_time(fit.low_ns)) " to " (brief_time(fit.high_ns)) "), R² " (format!("{:.3}", fit.r_squared)) @if !fit.is_usable() { ", too rough to use" } }
        (chart.render(&words))
    } }
}

pub fn page(verdict: &str, checks: &[Check], calibration: Option<&Calibration>) -> Page {
    const METHOD: &str = "Fixed work is timed under more and more observation. The slope of the line is what one event costs, and recordings predict their overhead from it.";
    let row = |subject: &str, verdict: Result<&String, &String>| {
        let (state, text) =
            verdict.map_or_else(|text| (html! { b { "✕ missing" } }, text), |text| (html! { "✓ ok" }, text));
        [Cell::text(subject), Cell::html(html! { span.unbroken { (state) } }), Cell::html(html! { (text) })]
    };
    let costs = calibration.map_or(&[][..], |calibration| &calibration.costs);
    let unmeasured =
        costs.iter().filter_map(|cost| Some(row(observation_name(cost.observation), Err(cost.reason.as_ref()?))));
    let charts = html! {
        div.columns { @for cost in costs { @if let Some(fit) = &cost.fit { (regression(cost, fit)) } } }
        @if costs.iter().any(|cost| cost.reason.is_some()) { (table(&["not measured", "", "why"], unmeasured)) }
    };
    let body = html! {
        (hero(verdict, []))
        (panel("What this machine allows", "", table(&["what", "state", "detail"], checks.iter().map(|check| row(check.subject, check.verdict.as_ref())))))
        @if !costs.is_empty() { (panel("What observing costs", METHOD, charts)) }
    };
    let mut page = Page::new("doctor", "This machine");
    page.tab("machine", "Machine", body);
    page
}

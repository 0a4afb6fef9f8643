//! The timeline's tab: the tracks, and the findings that point into them.

use contend_analysis::Report;
use contend_analysis::illustration::{Exhibit, Tracks};
use contend_page::clipped;
use maud::Html;
use serde::Serialize;

use super::card::accent;
use super::{brief, time};
use crate::findings::{cause_name, title};

#[derive(Serialize)]
struct Data<'a> {
    tracks: &'a Tracks,
    findings: Vec<Marked<'a>>,
}

#[derive(Serialize)]
struct Marked<'a> {
    number: usize,
    cause: &'static str,
    title: String,
    accent: String,
    /// Not worth fixing, and so not shown until it is asked for.
    is_minor: bool,
    #[serde(flatten)]
    exhibit: &'a Exhibit,
}

pub fn tab(tracks: &Tracks, report: &Report) -> Html {
    let findings = report.findings.iter().chain(&report.not_worth_fixing).zip(1..).filter_map(|(finding, number)| {
        let (cause, title, exhibit) =
            (cause_name(finding.cause), clipped(&title(finding)), finding.exhibit.as_deref()?);
        Some(Marked { number, cause, title, accent: accent(number), is_minor: number > report.findings.len(), exhibit })
    });
    let mut caveats = Vec::new();
    if tracks.grain > 0 {
        caveats.push(format!(
            "Stretches under {} are summarised, except near the worst moments.",
            time(tracks.grain as f64)
        ));
    }
    let kept = tracks
        .thinned
        .iter()
        .map(|(name, shown, all)| format!("{} of {} {name}", brief(*shown as f64), brief(*all as f64)));
    if !tracks.thinned.is_empty() {
        caveats.push(format!("Kept, with the outliers: {}.", kept.collect::<Vec<_>>().join(", ")));
    }
    contend_page::timeline::timeline(&Data { tracks, findings: findings.collect() }, &caveats.join(" "))
}

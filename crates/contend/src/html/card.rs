//! One finding: what it is, what a fix would gain, the code on both sides, and the evidence.

use std::collections::BTreeMap;

use contend_analysis::{Culprit, Finding, Place};
use contend_page::clipped;
use contend_page::listing::Remark;
use maud::{Html, html};

use super::{Sources, cache_line, durations, time};
use crate::findings::{cause_name, place, roles};
use crate::text::{factor, percent, short_name};

const ACCENTS: usize = 6;
const CONTEXT: u32 = 3;
const MOST_CALLERS: usize = 4;
/// A line with less of the culprit's samples than this is not marked.
const LEAST_HEAT: f64 = 0.05;
/// A line with more is shown even if it is in another function.
const TELLING: f64 = 0.3;

pub fn accent(number: usize) -> String {
    format!("accent-{}", (number - 1) % ACCENTS)
}

pub fn heading(finding: &Finding) -> Html {
    let subject = finding.resource.clone().unwrap_or_else(|| place(&finding.place));
    html! { b { (cause_name(finding.cause)) } " " code { (clipped(&subject)) } }
}

/// The gain in two or three words, and its interval.
pub fn gain(finding: &Finding) -> (String, String) {
    let [speedup, low, high] = [finding.speedup, finding.speedup_low, finding.speedup_high].map(factor);
    match finding.is_only_about_latency() {
        true => ("on time".into(), "the other tasks, if fixed".into()),
        false => (format!("{speedup}× faster"), format!("if fixed ({low} to {high})")),
    }
}

/// A function, and its file and line.
pub fn located(place: &Place) -> Html {
    html! {
        code { (clipped(&short_name(place.function.as_deref().unwrap_or("unknown code")))) }
        @if let Some((file, line)) = place.file.as_deref().zip(place.line) {
            " " code.muted title=(clipped(file)) { (clipped(file.rsplit('/').next().unwrap_or(file))) ":" (line) }
        }
    }
}

/// The lines around a place, with the shares of `samples` that fell in its function.
pub fn source(sources: &Sources<'_>, place: &Place, samples: &[(Place, f64)]) -> Html {
    let Some((file, line)) = place.file.as_deref().zip(place.line) else { return html! {} };
    let is_here = |(other, share): &&(Place, f64)| {
        (&other.function, &other.file) == (&place.function, &place.file) && *share >= LEAST_HEAT
    };
    let heated = |(other, share): &(Place, f64)| {
        Some((other.line?, Remark { heat: *share, margin: percent(*share), ..Remark::default() }))
    };
    let mut remarks: BTreeMap<_, _> = samples.iter().filter(is_here).filter_map(heated).collect();
    remarks.entry(line).or_default().is_pointed_at = true;
    sources.lines(file, &remarks, CONTEXT).unwrap_or_default()
}

fn who(culprit: &Culprit, is_one_of_several: bool) -> Html {
    html! { p {
        @if culprit.place.function.is_some() { (located(&culprit.place)) " " }
        @if let Some(thread) = &culprit.thread { span.muted { @if culprit.place.function.is_some() { "· " } (clipped(thread)) } }
        @if let Some(share) = culprit.share.filter(|_| is_one_of_several) { span.muted { " · " (percent(share)) } }
    } }
}

fn sides(finding: &Finding, sources: &Sources<'_>) -> Html {
    let (victim, culprit) = roles(finding);
    let meanwhile = finding.exhibit.as_ref().map_or(&[][..], |exhibit| &exhibit.meanwhile);
    html! { div.columns {
        div.side {
            h3 { (victim) }
            p { (located(&finding.place)) }
            (source(sources, &finding.place, &[]))
            p { @for caller in finding.callers.iter().take(MOST_CALLERS) {
                code.muted { "← " (clipped(&short_name(caller))) " " }
            } }
        }
        @if let Some((first, rest)) = finding.culprits.split_first() {
            div.side {
                h3 { (culprit) }
                (who(first, !rest.is_empty()))
                (source(sources, &first.place, meanwhile))
                @if let Some((hot, share)) = meanwhile.first().filter(|(hot, share)| hot.function != first.place.function && *share >= TELLING) {
                    p { span.muted { "and meanwhile, in " (percent(*share)) " of its samples: " } (located(hot)) }
                    (source(sources, hot, meanwhile))
                }
                @for other in rest { (who(other, true)) }
            }
        }
    } }
}

pub fn card(number: usize, finding: &Finding, sources: &Sources<'_>, has_timeline: bool) -> Html {
    let (exhibit, (gain, interval)) = (finding.exhibit.as_deref(), gain(finding));
    let [score, low, high] = [finding.score, finding.score_low, finding.score_high].map(percent);
    html! {
        article.panel.card.(accent(number)) id={ "finding-" (number) } {
            header {
                span.badge { (number) }
                h2 { (heading(finding)) }
                div.gain { b { (gain) } span { (interval) } }
                @if has_timeline && exhibit.is_some_and(|exhibit| !exhibit.moments.is_empty()) {
                    a.button href={ "#timeline/" (number) } { "Worst moments →" }
                }
            }
            p.advice { b { "Try" } " " (finding.advice) "." }
            (sides(finding, sources))
            @if let Some(exhibit) = exhibit.filter(|exhibit| !exhibit.line.is_empty()) { (cache_line::picture(&exhibit.line)) }
            div.columns {
                dl.facts {
                    dt { "lost" } dd { (time(finding.lost_ns as f64)) ", which is " (score) " (" (low) " to " (high) ") of its threads' time" }
                    @for detail in &finding.evidence { dt { (detail.label) } dd { (clipped(&detail.text)) } }
                    @if let Some(sci) = finding.sci { dt { abbr title="The paper's slowdown caused by interference" { "SCI" } } dd { (format!("{sci:.2}")) } }
                }
                @if let Some(contrast) = exhibit.and_then(|exhibit| exhibit.contrast.as_ref()) {
                    div { h3 { (durations::verdict(contrast)) } (durations::chart(contrast)) }
                }
            }
        }
    }
}

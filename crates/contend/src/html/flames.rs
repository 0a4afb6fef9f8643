//! Flame graphs of lost time and of running time.

use contend_analysis::Finding;
use contend_analysis::illustration::{Frame, Origin, Profile};
use contend_page::{flame, panel};
use maud::{Html, html};

use super::card::accent;
use crate::findings::title;

fn frames(path: &[Frame]) -> impl Iterator<Item = flame::Frame<'_>> {
    let class = |origin| match origin {
        Origin::Group => "group",
        Origin::Own => "own",
        Origin::Inlined => "inlined",
        Origin::Library => "library",
    };
    path.iter().map(move |frame| (frame.name.as_str(), class(frame.origin)))
}

fn graph(title: &str, hint: &str, paths: &[(Vec<flame::Frame<'_>>, f64)]) -> Html {
    panel(title, hint, flame::graph(title, paths).unwrap_or_else(|| html! { p { "There is none in this recording." } }))
}

/// `findings` are in the order of their numbers.
pub fn tab(findings: &[&Finding], running: &Profile) -> Html {
    let roots: Vec<_> = findings
        .iter()
        .zip(1..)
        .map(|(finding, number)| (format!("{number}. {}", title(finding)), accent(number)))
        .collect();
    let mut lost = Vec::new();
    for (finding, (name, accent)) in findings.iter().zip(&roots) {
        let paths = finding.exhibit.iter().flat_map(|exhibit| &exhibit.paths);
        lost.extend(
            paths.map(|(path, time)| {
                ([(name.as_str(), accent.as_str())].into_iter().chain(frames(path)).collect(), *time)
            }),
        );
    }
    let running: Vec<_> = running.iter().map(|(path, time)| (frames(path).collect(), *time)).collect();
    html! {
        (graph("Lost time", "Each finding, over the call paths on which it was lost. Click a frame to zoom in.", &lost))
        (graph("Running time", "Sampled time on a CPU, under each pool of threads. Your functions are blue, inlined ones in italics, and libraries amber.", &running))
    }
}

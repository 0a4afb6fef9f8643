//! Flame graphs. `inferno` lays the frames out, and the page's script labels, zooms and searches them.
//!
//! The library's input gives meaning to `;`, `#` and trailing digits, all of which occur in names. So it is given a
//! number for each name, and the names are put back afterwards.

use std::collections::BTreeSet;

use inferno::flamegraph::{Direction, Options, from_lines};
use maud::{Html, html};

use crate::clipped;

/// Narrower frames are left out until a graph is this small.
const MOST_BYTES: usize = 400_000;
/// As a percentage of the whole.
const NARROWEST: f64 = 0.02;
const ROW_HEIGHT: usize = 20;

/// A name, and the class that the style sheet colours it by.
pub type Frame<'a> = (&'a str, &'a str);

/// `paths` have their outermost frame first, and weigh nanoseconds. `None` if they weigh nothing.
pub fn graph(title: &str, paths: &[(Vec<Frame<'_>>, f64)]) -> Option<Html> {
    let frames = Vec::from_iter(paths.iter().flat_map(|(path, _)| path).collect::<BTreeSet<_>>());
    let line = |(path, weight): &(Vec<Frame<'_>>, f64)| {
        let numbers = path.iter().map(|frame| format!("f{:07}", frames.partition_point(|other| *other < frame)));
        // The library adds the weights up, unchecked.
        format!("{} {}", numbers.collect::<Vec<_>>().join(";"), (*weight as u64).min(u64::MAX / 2 / paths.len() as u64))
    };
    let lines: Vec<_> = paths.iter().filter(|(path, weight)| !path.is_empty() && *weight >= 1.0).map(line).collect();
    let mut narrowest = NARROWEST;
    let body = loop {
        let body = dressed(&laid_out(&lines, narrowest)?, &frames).into_string();
        if body.len() <= MOST_BYTES || narrowest > 100.0 {
            break Html::from_already_escaped(body);
        }
        narrowest *= 2.0;
    };
    Some(html! {
        div.flame {
            div.toolbar {
                input type="search" placeholder="Search functions" aria-label="Search functions";
                button.reset type="button" { "Show all" }
                output.muted aria-live="polite" {}
            }
            svg tabindex="0" role="application" aria-label={ (title) ". Arrow keys move, Enter zooms, Escape shows all." } { (body) }
        }
    })
}

fn laid_out(lines: &[String], narrowest: f64) -> Option<String> {
    let (mut options, mut svg) = (Options::default(), Vec::new());
    (options.direction, options.frame_height) = (Direction::Inverted, ROW_HEIGHT);
    (options.min_width, options.no_javascript) = (narrowest, true);
    from_lines(&mut options, lines.iter().map(String::as_str), &mut svg).ok()?;
    String::from_utf8(svg).ok()
}

/// Keeps each frame's rectangle, and gives it its name.
fn dressed(svg: &str, frames: &[&Frame<'_>]) -> Html {
    let parts = svg.split("<g><title>").skip(1).filter_map(|group| {
        let (title, rest) = group.split_once("</title>")?;
        let number = title.strip_prefix('f').and_then(|title| title.split(' ').next()?.parse::<usize>().ok());
        Some((number.map_or(&("all", "group"), |number| frames[number]), rest.split_once("<text")?.0))
    });
    html! { @for ((name, class), rectangle) in parts { g class=(class) data-name=(clipped(name)) { (Html::from_already_escaped(rectangle.into())) } } }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn awkward_names_keep_their_frames_and_weights() {
        let paths = [(vec![("# main", "own"), ("<[u8; 8]>::eq 12", "own")], 300.0), (vec![("# main", "own")], 100.0)];
        let graph = graph("", &paths).unwrap().into_string();
        let frame = graph.split("<g ").find(|frame| frame.contains(r#"data-name="&lt;[u8; 8]&gt;::eq 12""#)).unwrap();
        assert!(frame.contains(r#"fg:w="300""#), "{graph}");
        assert_eq!(graph.matches("<rect").count(), 3);
    }

    #[test]
    fn a_graph_of_many_deep_paths_stays_small() {
        let names: Vec<_> = (0..3000).map(|number| format!("{number:0200}")).collect();
        let paths: Vec<_> = names.iter().map(|name| (vec![(name.as_str(), "own"); 20], 1e6)).collect();
        assert!(graph("", &paths).unwrap().into_string().len() < 2 * MOST_BYTES);
    }
}

//! The frame of the timeline, and its data. The script in `assets/timeline` draws it, and describes the data's form.

use maud::{Html, html};
use serde::Serialize;

const STATES: [(&str, &str); 7] = [
    ("running", "running"),
    ("runnable", "waiting for a CPU"),
    ("ready", "task waiting for a thread"),
    ("blocked", "blocked"),
    ("suspended", "task suspended"),
    ("held", "Contend's own"),
    ("unknown", "not recorded"),
];

/// `caveat` says what was summarised or left out.
pub fn timeline(data: &impl Serialize, caveat: &str) -> Html {
    // Without a `<`, nothing in the data can end its element.
    let json = serde_json::to_string(data).expect("the data is plain").replace('<', "\\u003c");
    html! {
        div.timeline {
            script type="application/json" { (Html::from_already_escaped(json)) }
            div.toolbar {
                div.chips role="group" aria-label="Findings" {}
                span.moments hidden {
                    button data-act="earlier" type="button" aria-label="Previous worst moment" { "‹" }
                    output {}
                    button data-act="later" type="button" aria-label="Next worst moment" { "›" }
                }
                span.spacer {}
                input type="search" placeholder="Filter lanes" aria-label="Filter lanes";
                label { input type="checkbox" checked; "Arrows" }
                span.joined {
                    button data-act="out" type="button" aria-label="Zoom out" { "−" }
                    button data-act="in" type="button" aria-label="Zoom in" { "+" }
                    button data-act="all" type="button" { "Whole run" }
                }
            }
            div.stage {
                canvas.overview aria-hidden="true" {}
                div.lanes { div.extent {
                    canvas tabindex="0" role="application" aria-label="Timeline" aria-describedby="timeline-keys" {}
                } }
            }
            div.inspector {
                div.selection aria-live="polite" {}
                div.in-view {}
                div {
                    ul.legend {
                        @for (state, words) in STATES { li data-state=(state) { canvas width="44" height="24" {} (words) } }
                        li { i.mark-line {} "lock hand-off" }
                        li { i.mark-dashes {} "wake-up" }
                    }
                    p.hint #timeline-keys {
                        "Wheel or " kbd { "+" } kbd { "-" } " zooms, drag or " kbd { "←" } kbd { "→" } " pans, a drag on the ruler picks a range. "
                        kbd { "↑" } kbd { "↓" } " lane, " kbd { "[" } kbd { "]" } " step, " kbd { "F" } " fit, " kbd { "0" } " all, "
                        kbd { "1" } "-" kbd { "9" } " finding, " kbd { "N" } " its next moment. " (caveat)
                    }
                }
            }
            noscript { "The timeline needs JavaScript." }
        }
    }
}

//! Who waits for whom.

use contend_analysis::illustration::Dependence;
use contend_page::flow::{Ribbon, diagram};
use contend_page::panel;
use contend_page::table::{Cell, table};
use maud::{Markup, html};

use super::card::located;
use super::time;

const HEADINGS: [&str; 3] = ["who waits", "for what", "for whom"];
/// A thinner ribbon than this share of all is left to the table.
const THINNEST: f64 = 0.004;

fn through(dependence: &Dependence) -> [&str; 3] {
    [&dependence.waiter, &dependence.resource, dependence.holder.as_deref().unwrap_or("not seen")]
}

fn part(title: &str, hint: &str, dependences: &[&Dependence]) -> Markup {
    let total: f64 = dependences.iter().map(|dependence| dependence.time_ns).sum();
    let ribbons =
        dependences.iter().filter(|dependence| dependence.time_ns >= THINNEST * total).map(|dependence| Ribbon {
            through: through(dependence),
            amount: dependence.time_ns,
            words: format!("{}: {}", time(dependence.time_ns), through(dependence).join(" → ")),
            is_faint: dependence.is_idle,
        });
    let row = |dependence: &&Dependence| {
        let ([waiter, resource, holder], place) =
            (through(dependence), dependence.place.as_ref().map(located).unwrap_or_default());
        [
            Cell::text(waiter),
            Cell::code(resource),
            Cell::text(holder),
            Cell::markup(place),
            Cell::figure(Some(dependence.time_ns), time),
        ]
    };
    let body = html! {
        @if dependences.is_empty() { p { "None was seen." } } @else {
            (diagram(HEADINGS, &ribbons.collect::<Vec<_>>()))
            (table(&[&HEADINGS[..], &["where", "time"]].concat(), dependences.iter().map(row)))
        }
    };
    panel(title, hint, body)
}

pub fn tab(dependences: &[Dependence]) -> Markup {
    let (idle, held_up): (Vec<_>, Vec<_>) = dependences.iter().partition(|dependence| dependence.is_idle);
    html! {
        (part("Held up by others", "Waits for locks, barriers and CPUs, and the thread that ended each. At high rates most releases go unrecorded, and that thread is not seen.", &held_up))
        (part("Waiting for work", "Waits for a signal or for a thread's end. These are idleness, not loss.", &idle))
    }
}

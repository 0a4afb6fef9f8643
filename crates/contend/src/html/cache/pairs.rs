//! Who takes cache lines from whom: by writing them, or by pushing them out of a shared level.

use std::collections::BTreeMap;

use contend_analysis::cache::{Emulation, Party};
use contend_page::table::{Cell, matrix, table};
use contend_page::{clipped, panel};
use maud::{Html, html};

use super::misses::figure;
use crate::commands::cache::tables::count;
use crate::html::card::located;

/// The lighter rows and columns are taken together.
const MOST_NAMES: usize = 10;
const MOST_HANDOFFS: usize = 100;
const OTHERS: &str = "all others";

/// Amounts by row and column, the heaviest first.
fn heat_map<'a>(corner: &str, amounts: impl Iterator<Item = ([&'a str; 2], u64)> + Clone) -> Html {
    let heaviest = |side: usize| {
        let mut totals = BTreeMap::<&str, f64>::new();
        amounts.clone().for_each(|(names, amount)| *totals.entry(names[side]).or_default() += amount as f64);
        let mut names: Vec<_> = totals.keys().copied().collect();
        names.sort_by(|a, b| totals[b].total_cmp(&totals[a]));
        names.truncate(MOST_NAMES);
        names.extend((totals.len() > MOST_NAMES).then_some(OTHERS));
        names
    };
    let (sides, mut cells) = ([heaviest(0), heaviest(1)], [[0.0; MOST_NAMES + 1]; MOST_NAMES + 1]);
    for (names, amount) in amounts {
        let [row, column] =
            [0, 1].map(|side| sides[side].iter().position(|name| *name == names[side]).unwrap_or(MOST_NAMES));
        cells[row][column] += amount as f64;
    }
    html! {
        @if sides[0].is_empty() { p { "There are none." } }
        @else { (matrix(corner, (&sides[0], &sides[1]), |row, column| cells[row][column], |amount| count(amount as u64))) }
    }
}

fn party(party: &Party) -> Cell {
    let offset = party.offset.map_or(String::new(), |offset| format!(", byte {offset}"));
    Cell::html(
        html! { (located(&party.place)) div { code { (clipped(party.field.as_ref().unwrap_or(&party.object))) } span.muted { (offset) } } },
    )
}

pub fn sharing(Emulation { handoffs, thread_handoffs, .. }: &Emulation) -> Html {
    let rows = handoffs
        .iter()
        .take(MOST_HANDOFFS)
        .map(|one| [party(&one.writer), party(&one.victim), figure(one.true_sharing), figure(one.false_sharing)]);
    let threads = thread_handoffs
        .iter()
        .map(|one| ([one.writer.as_str(), &one.victim], one.true_sharing.saturating_add(one.false_sharing)));
    html! {
        (panel("Between threads", "The misses that one thread's writes cause in another.", heat_map("writer ↓ victim →", threads)))
        @if !handoffs.is_empty() {
            (panel("Between places", "In false sharing, the victim never uses the bytes that were written.", table(&["the write", "the miss that it causes", "true", "false"], rows)))
        }
    }
}

fn named(function: &Option<String>) -> &str {
    function.as_deref().unwrap_or("unknown code")
}

pub fn evictions(Emulation { evictions, cost, .. }: &Emulation) -> Html {
    const HINT: &str = "Lines that the column's function had fetched, and that a miss of the row's pushed out.";
    html! {
        @if evictions.is_empty() { (panel("Evictions", "", html! { p { "No line was pushed out of a shared level." } })) }
        @for level in cost.levels.iter().filter(|level| evictions.iter().any(|one| one.level == level.name)) {
            @let amounts = evictions.iter().filter(|one| one.level == level.name).map(|one| ([named(&one.evictor), named(&one.victim)], one.lines));
            (panel(&format!("Evictions from {}", level.name), HINT, heat_map("evictor ↓ victim →", amounts)))
        }
    }
}

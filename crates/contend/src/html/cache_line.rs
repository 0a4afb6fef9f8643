//! The 64 bytes that threads fight over, with a row for each thread.

use contend_analysis::illustration::{FieldUse, LineUser};
use contend_page::clipped;
use contend_trace::CacheLine;
use maud::{Html, html};

const WORD: usize = 8;
const LETTERS_PER_BYTE: u64 = 2;

/// The first column of the grid holds the threads' names.
fn cells(row: usize, start: u64, end: u64) -> String {
    format!("grid-row:{row};grid-column:{}/{}", start + 2, end + 2)
}

fn verb(field: &FieldUse) -> &'static str {
    if field.writes { "writes" } else { "reads" }
}

fn name(field: &FieldUse) -> String {
    field.name.clone().unwrap_or_else(|| format!("bytes {}-{}", field.bytes.start, field.bytes.end - 1))
}

/// The end of a field's path, which is what tells it from its neighbours.
fn last_part(name: &str) -> &str {
    let start = name
        .rmatch_indices(['.', '>', ':'])
        .map(|(at, _)| at + 1)
        .find(|start| name[*start..].starts_with(char::is_alphabetic));
    &name[start.unwrap_or(0)..]
}

fn row(row: usize, user: &LineUser) -> Html {
    let first = user.fields.iter().map(|field| field.bytes.start).min().unwrap_or(0);
    let last = user.fields.iter().map(|field| field.bytes.end).max().unwrap_or(0);
    let verb_of_all = user.fields.iter().max_by_key(|field| field.writes).map(verb).unwrap_or_default();
    // The names of fields that are too narrow for them go where there is most room.
    let (free, side) =
        if first > CacheLine::BYTES - last { (0..first, "right") } else { (last..CacheLine::BYTES, "left") };
    let is_cramped = |field: &FieldUse| {
        last_part(&name(field)).len() as u64 > LETTERS_PER_BYTE * (field.bytes.end - field.bytes.start)
    };
    let caption = user.fields.iter().map(name).collect::<Vec<_>>().join(", ");
    html! {
        span.who style={ "grid-row:" (row) } { (clipped(&user.thread)) " " b { (verb_of_all) } }
        span.bytes style={ "grid-row:" (row) } {}
        @for field in &user.fields {
            span.field.writes[field.writes] style=(cells(row, field.bytes.start, field.bytes.end))
                title=(clipped(&format!("{} {} in {}", verb(field), name(field), field.place))) { (clipped(last_part(&name(field)))) }
        }
        @if !free.is_empty() && user.fields.iter().any(is_cramped) {
            span.caption style={ (cells(row, free.start, free.end)) ";text-align:" (side) } { code { (clipped(&caption)) } }
        }
    }
}

pub fn picture(users: &[LineUser]) -> Html {
    html! { div {
        h3 { "The cache line, byte by byte" }
        div.cache-line {
            @for offset in (0..CacheLine::BYTES).step_by(WORD) {
                span.offset style=(cells(1, offset, offset + WORD as u64)) { (offset) }
            }
            @for (index, user) in users.iter().enumerate() { (row(index + 2, user)) }
        }
    } }
}

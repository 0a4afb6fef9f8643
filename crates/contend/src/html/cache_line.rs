//! The 64 bytes that threads fight over, with a row for each thread.

use contend_analysis::illustration::{FieldUse, LineUser};
use contend_page::clipped;
use contend_trace::CacheLine;
use maud::{Markup, html};

const WORD: usize = 8;

/// The first column of the grid holds the threads' names.
fn cells(row: usize, start: u64, end: u64) -> String {
    format!("grid-row:{row};grid-column:{}/{}", start + 2, end + 2)
}

fn verb(field: &FieldUse) -> &'static str {
    if field.writes { "writes" } else { "reads" }
}

fn words(field: &FieldUse) -> String {
    format!(
        "{} {}",
        verb(field),
        field.name.clone().unwrap_or_else(|| format!("bytes {}-{}", field.bytes.start, field.bytes.end - 1))
    )
}

fn row(row: usize, user: &LineUser) -> Markup {
    let first = user.fields.iter().map(|field| field.bytes.start).min().unwrap_or(0);
    let last = user.fields.iter().map(|field| field.bytes.end).max().unwrap_or(0);
    // A field is rarely wide enough for its name, which goes where there is most room.
    let (free, side) =
        if first > CacheLine::BYTES - last { (0..first, "right") } else { (last..CacheLine::BYTES, "left") };
    let caption = user.fields.iter().map(words).collect::<Vec<_>>().join(", ");
    html! {
        span.who style={ "grid-row:" (row) } { (clipped(&user.thread)) }
        span.bytes style={ "grid-row:" (row) } {}
        @for field in &user.fields {
            span.field.writes[field.writes] style=(cells(row, field.bytes.start, field.bytes.end))
                title=(clipped(&format!("{} in {}", words(field), field.place))) { (verb(field)) }
        }
        @if !free.is_empty() { span.caption style={ (cells(row, free.start, free.end)) ";text-align:" (side) } { code { (clipped(&caption)) } } }
    }
}

pub fn picture(users: &[LineUser]) -> Markup {
    html! { div {
        h3 { "The cache line, byte by byte" }
        div.cache-line {
            @for offset in (0..CacheLine::BYTES).step_by(WORD) { span.offset style=(cells(1, offset, offset + WORD as u64)) { (offset) } }
            @for (index, user) in users.iter().enumerate() { (row(index + 2, user)) }
        }
    } }
}

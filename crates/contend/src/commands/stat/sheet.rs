//! Counts as CSV. Each cell is appended with a comma behind it.

use std::fmt::Write as _;
use std::io::{self, Write};
use std::path::Path;

use super::document::{Count, Document};
use crate::destination::{self, written};
use crate::failure::Failure;
use crate::text::printable;

/// A spreadsheet would run a cell that starts like a formula, so that gets an apostrophe.
pub fn push_text(line: &mut String, text: &str) {
    let is_formula = text.starts_with(['=', '+', '-', '@']) && text.parse::<f64>().is_err();
    let text = if is_formula { format!("'{}", printable(text)) } else { printable(text) };
    _ = if text.contains([',', '"']) {
        write!(line, "\"{}\",", text.replace('"', "\"\""))
    } else {
        write!(line, "{text},")
    };
}

pub fn push_number(line: &mut String, number: Option<f64>) {
    _ = match number {
        // Far quicker than printing the same digits as a float.
        Some(number) if number as u64 as f64 == number => write!(line, "{},", number as u64),
        Some(number) => write!(line, "{number},"),
        None => write!(line, ","),
    };
}

/// A row for each event in each interval, in each thread, and in total.
pub fn write(path: &Path, document: &Document<'_>) -> Result<(), Failure> {
    let mut text = String::from("scope,end_ns,tid,thread,event,count,low,high,measured_share,status\n");
    let mut rows = |scope, end_ns: u64, tid: Option<u32>, name: Option<&str>, counts: &[Count<'_>]| {
        for count in counts {
            push_text(&mut text, scope);
            [Some(end_ns as f64), tid.map(f64::from)].into_iter().for_each(|number| push_number(&mut text, number));
            [name, count.event].into_iter().for_each(|name| push_text(&mut text, name.unwrap_or("")));
            [count.count, count.low, count.high, count.measured_share]
                .into_iter()
                .for_each(|number| push_number(&mut text, number));
            text += serde_json::json!(count.status()).as_str().unwrap_or("");
            text.push('\n');
        }
    };
    document.intervals.iter().for_each(|interval| rows("interval", interval.end_ns, None, None, &interval.events));
    document
        .threads
        .iter()
        .for_each(|thread| rows("thread", document.wall_ns, thread.tid, thread.name, &thread.events));
    rows("total", document.wall_ns, None, None, &document.events.iter().map(|event| event.total).collect::<Vec<_>>());
    if path == "-" { written(path, io::stdout().write_all(text.as_bytes())) } else { destination::write(path, &text) }
}

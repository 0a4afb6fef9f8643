//! Reads a counter log: what `perf stat -I -x` writes, or a table with a row for each slice.
//!
//! Files come as perf, scripts and spreadsheets save them. Where one could be read in two ways, it is refused.

mod cells;
mod number;
mod perf;
mod table;

use crate::Series;
pub use number::Decimal;

pub const MOST_EVENTS: usize = 1024;
/// Slices times events.
pub const MOST_CELLS: usize = 100_000_000;
/// How many lines are looked at to find out a file's layout.
const OPENING: usize = 200;

#[derive(Debug, Default, PartialEq)]
pub struct Log {
    pub series: Series,
    /// Columns that are not events, such as the time, in order of place.
    pub labels: Vec<Labels>,
}

#[derive(Debug, PartialEq)]
pub struct Labels {
    pub name: String,
    /// Among all the columns, from 0.
    pub place: usize,
    pub cells: Vec<Box<str>>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("line {line}: {reason}")]
    Line { line: usize, reason: String },
    #[error("it has no counts; expected the output of perf stat -I -x, or a table with a header row of event names")]
    Empty,
}

/// A line that is not a comment, with its number.
#[derive(Clone, Copy)]
struct Line<'a> {
    number: usize,
    text: &'a str,
}

impl Line<'_> {
    fn error(self, reason: impl Into<String>) -> Error {
        Error::Line { line: self.number, reason: reason.into() }
    }

    fn is_comment(self) -> bool {
        const SPREADSHEET_ERRORS: [&str; 7] = ["N/A", "DIV/0!", "VALUE!", "REF!", "NUM!", "NAME?", "NULL!"];
        let rest = self.text.trim_start_matches([' ', '"']).strip_prefix('#');
        rest.is_some_and(|rest| !SPREADSHEET_ERRORS.iter().any(|error| rest.starts_with(error)))
    }

    fn check_size(self, slices: usize, events: usize) -> Result<(), Error> {
        match (events > MOST_EVENTS, slices * events > MOST_CELLS) {
            (true, _) => Err(self.error(format!("there are more than {MOST_EVENTS} events"))),
            (_, true) => Err(self.error(format!("there are more than {MOST_CELLS} cells; split the log"))),
            _ => Ok(()),
        }
    }
}

fn lines(text: &str) -> impl Iterator<Item = Line<'_>> + Clone {
    let ending = if text.contains('\n') { '\n' } else { '\r' };
    text.split_terminator(ending)
        .zip(1..)
        .map(|(text, number)| Line { number, text: text.trim_end_matches(['\r', '\x1a']) })
}

/// The start of a cell, for a message.
fn excerpt(cell: &str) -> String {
    format!("{:?}", cell.chars().take(40).collect::<String>())
}

/// `decimal` settles what `1,234` means where the file itself does not.
pub fn parse(bytes: &[u8], decimal: Option<Decimal>) -> Result<Log, Error> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    match perf::separator(&text) {
        Some(separator) => perf::parse(&text, &separator, decimal),
        None => table::parse(&text, decimal),
    }
}

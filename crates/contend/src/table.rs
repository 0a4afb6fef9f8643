//! Columns of figures, with a name after them that is shortened to fit the terminal.

use contend_analysis::duration;

use crate::terminal::{BOLD, WIDTH};
use crate::text::{printable, short_name};

/// A name keeps this much room, however wide the figures.
const LEAST_NAME: usize = 8;

struct Row {
    figures: Vec<String>,
    name: String,
    /// Follows the name, and is cut only after it.
    tag: String,
}

pub struct Table(Vec<Row>);

pub fn time(nanoseconds: Option<u64>) -> String {
    nanoseconds.map_or("?".into(), |time| if time == 0 { "0".into() } else { duration(time as f64) })
}

pub fn count(count: Option<u64>) -> String {
    count.map_or("?".into(), |count| count.to_string())
}

/// The end of a name tells more than its start.
fn fitted(text: &str, room: usize) -> String {
    let excess = text.chars().count().saturating_sub(room);
    if excess == 0 { text.into() } else { "..".chars().chain(text.chars().skip(excess + 2)).collect() }
}

impl Table {
    pub fn new(headings: &[&str], subject: &str) -> Table {
        let figures = headings.iter().map(|heading| heading.to_string()).collect();
        Table(vec![Row { figures, name: subject.into(), tag: String::new() }])
    }

    pub fn row(&mut self, figures: &[String], name: &str, tag: &str) {
        self.0.push(Row { figures: figures.into(), name: printable(&short_name(name)), tag: printable(tag) });
    }

    /// The first rows, and which option lists the rest. Nothing if there are none.
    pub fn show(&self, most: usize, option: &str) -> String {
        let rows = &self.0[..self.0.len().min(most.saturating_add(1))];
        let width = |column: usize| rows.iter().map(|row| row.figures[column].len()).max().unwrap_or(0);
        let widths: Vec<_> = (0..rows[0].figures.len()).map(width).collect();
        let line = |row: &Row| {
            let figures: String =
                row.figures.iter().zip(&widths).map(|(figure, width)| format!("{figure:>width$}  ")).collect();
            let room = WIDTH.saturating_sub(figures.len());
            let name = fitted(&row.name, room.saturating_sub(row.tag.chars().count()).max(LEAST_NAME));
            figures + &(name + &row.tag).chars().take(room.max(LEAST_NAME)).collect::<String>()
        };
        let body: String = rows[1..].iter().map(|row| line(row) + "\n").collect();
        match self.0.len() - rows.len() {
            _ if body.is_empty() => body,
            0 => format!("{BOLD}{}{BOLD:#}\n{body}\n", line(&rows[0])),
            more => format!("{BOLD}{}{BOLD:#}\n{body}{more} more are listed by {option}.\n\n", line(&rows[0])),
        }
    }
}

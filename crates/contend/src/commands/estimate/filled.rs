//! Prints a log as plain CSV, with its gaps filled.

use std::io::{self, Write};

use contend_counters::Estimate;

use super::input::Input;
use crate::commands::stat::sheet::{push_number, push_text};
use crate::destination::written;
use crate::failure::Failure;

/// Output is written in pieces of about this size.
const PIECE: usize = 1 << 16;
/// An estimate below this gets decimals, since rounding many small ones would shift their sum.
const SMALL: f64 = 1000.0;

enum Source<'a> {
    Labels(&'a [Box<str>]),
    Event(usize),
}

fn rounded(estimate: f64) -> f64 {
    let precision = if estimate < SMALL { 10f64.powf((3.0 - estimate.log10().floor()).min(9.0)) } else { 1.0 };
    (estimate * precision).round() / precision
}

fn write(
    output: &mut impl Write,
    Input { log, shown }: &Input,
    estimates: &[Option<Estimate<'_>>],
    has_bounds: bool,
) -> io::Result<()> {
    let columns = &log.series.columns[..*shown];
    let mut sources: Vec<_> =
        columns.iter().enumerate().map(|(event, column)| (&column.name, Source::Event(event))).collect();
    log.labels.iter().for_each(|labels| sources.insert(labels.place, (&labels.name, Source::Labels(&labels.cells))));
    let bounded: Vec<_> = (0..columns.len()).filter(|&event| has_bounds && !columns[event].is_complete()).collect();
    let mut text = String::new();
    sources.iter().for_each(|(name, _)| push_text(&mut text, name));
    for (event, end) in bounded.iter().flat_map(|&event| [(event, "low"), (event, "high")]) {
        push_text(&mut text, &format!("{} {end}", columns[event].name));
    }
    for slice in 0..log.series.len() {
        text.pop();
        text.push('\n');
        let shown =
            |event: usize, value: f64| if columns[event].cell(slice).share < 1.0 { rounded(value) } else { value };
        for (_, source) in &sources {
            match *source {
                Source::Labels(cells) => push_text(&mut text, &cells[slice]),
                Source::Event(event) => push_number(
                    &mut text,
                    estimates[event].as_ref().map(|estimate| shown(event, estimate.value(slice))),
                ),
            }
        }
        for &event in &bounded {
            let sum = estimates[event].as_ref().map(|estimate| estimate.sum(slice..slice + 1));
            let bounds = [sum.map(|sum| sum.low()), sum.and_then(|sum| sum.high())];
            bounds.into_iter().for_each(|bound| push_number(&mut text, bound.map(|bound| shown(event, bound))));
        }
        if text.len() > PIECE {
            output.write_all(text.drain(..text.len() - 1).as_str().as_bytes())?;
        }
    }
    text.pop();
    writeln!(output, "{text}").and_then(|()| output.flush())
}

pub fn print(input: &Input, estimates: &[Option<Estimate<'_>>], has_bounds: bool) -> Result<(), Failure> {
    written("standard output".as_ref(), write(&mut io::stdout().lock(), input, estimates, has_bounds))
}

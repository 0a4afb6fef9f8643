//! The output of `perf stat -I MS -x SEP`: a line for each interval and event.
//!
//! `time, [CPU or thread, [CPUs,]] count, unit, event, [cgroup,] [variation,] running time, percent counted, ...`
//!
//! perf quotes nothing, so the separator can also occur within an event's name, or be the locale's decimal mark. The
//! fields are therefore told apart by their form.

use rustc_hash::FxHashMap;

use super::cells::{self, SEPARATORS};
use super::number::{self, Decimal, is_digits, is_gap, loosely};
use super::{Error, Labels, Line, Log, OPENING, excerpt, lines};
use crate::{Cell, Column};

const LEAST_PERCENT: f64 = 0.005;

struct Entry<'a> {
    time: &'a str,
    /// With the CPU or thread, if the log has them.
    event: String,
    count: String,
    percent: f64,
}

fn starts_with_digit(cell: &str) -> bool {
    cell.starts_with(|letter: char| letter.is_ascii_digit())
}

/// Takes a number off the front, with its decimals if the separator cut them off.
fn take_number(rest: &mut &[&str], separator: &str) -> Option<String> {
    let (number, length) = match **rest {
        [whole, fraction, ..] if separator == "," && is_digits(whole) && is_digits(fraction) => {
            (format!("{whole},{fraction}"), 2)
        }
        ["<not", word, ..] => (format!("<not {word}"), 2),
        [number, ..] => (number.to_owned(), 1),
        [] => return None,
    };
    *rest = &rest[length..];
    Some(number)
}

fn entry<'a>(cells: &[&'a str], separator: &str) -> Option<Entry<'a>> {
    let (&time, mut rest) = cells.split_first()?;
    let is_count = |cell: &str| cell.starts_with('<') || loosely(cell, None).is_some();
    let mut owner = String::new();
    if let Some((&name, after)) = rest.split_first().filter(|(name, _)| !name.is_empty() && !is_count(name)) {
        // Sockets, dies, cores and nodes are followed by their number of CPUs.
        let has_size = name.strip_prefix(['S', 'N']).is_some_and(starts_with_digit);
        (owner, rest) = (format!("{name} "), after.get(usize::from(has_size)..)?);
    }
    let count = take_number(&mut rest, separator).filter(|count| is_count(count))?;
    let (unit, mut rest) = rest.split_first()?;
    let running = rest.iter().position(|cell| loosely(cell, None).is_some())?;
    let name: Vec<_> =
        rest[..running].iter().copied().filter(|part| !part.is_empty() && !part.ends_with('%')).collect();
    rest = &rest[running + 1..];
    let percent =
        loosely(&take_number(&mut rest, separator)?, None).filter(|percent| (0.0..=100.0).contains(percent))?;
    let is_plausible = !name.is_empty() && !is_gap(name[0]) && !is_count(unit);
    is_plausible.then(|| Entry { time, event: owner + &name.join(separator), count, percent })
}

fn cells_of<'a>(line: Line<'a>, separator: &str) -> Vec<&'a str> {
    cells::owned(line.text.trim_start_matches(' '), separator)
}

fn is_entry(line: Line<'_>, separator: &str) -> bool {
    entry(&cells_of(line, separator), separator).is_some_and(|entry| loosely(entry.time, None).is_some())
}

/// None if the text is not perf's.
pub fn separator(text: &str) -> Option<String> {
    lines(text).filter(|line| !line.is_comment()).take(OPENING).find_map(|line| {
        let after_time =
            line.text.trim_start().trim_start_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
        let own = after_time.split(|letter: char| letter.is_alphanumeric() || "<\"".contains(letter)).next()?;
        let candidates = SEPARATORS.into_iter().chain([own].into_iter().filter(|own| (1..=8).contains(&own.len())));
        candidates
            .filter(|separator| is_entry(line, separator))
            .max_by_key(|separator| *separator == own)
            .map(str::to_owned)
    })
}

struct Reader {
    log: Log,
    times: Vec<Box<str>>,
    time: f64,
    /// The columns of each name: an event may be given twice.
    columns: FxHashMap<String, Vec<usize>>,
    cells: Vec<Option<Cell>>,
    /// Whether every event of this interval was `<not counted>` for 100% of it, as when the program did not run.
    is_idle: bool,
    unsupported: Vec<bool>,
}

impl Reader {
    fn end_interval(&mut self) {
        for ((column, cell), &is_unsupported) in
            self.log.series.columns.iter_mut().zip(&mut self.cells).zip(&self.unsupported)
        {
            let is_zero = self.is_idle && cell.is_some() && !is_unsupported;
            column.push(cell.take().map_or(Cell::GAP, |cell| if is_zero { Cell::whole(0.0) } else { cell }));
        }
        self.is_idle = true;
    }

    fn add(&mut self, line: Line<'_>, entry: Entry<'_>, time: f64, decimal: Option<Decimal>) -> Result<(), Error> {
        if time < self.time || time <= 0.0 {
            return Err(
                line.error(format!("the time {} goes backwards; give each run its own file", excerpt(entry.time)))
            );
        }
        if time > self.time {
            self.end_interval();
            self.log.series.durations.push(time - std::mem::replace(&mut self.time, time));
            self.times.push(time.to_string().into());
        }
        let (columns, slices) = (&mut self.log.series.columns, self.times.len());
        let known = self.columns.entry(entry.event.clone()).or_default();
        let column = match known.iter().find(|&&column| self.cells[column].is_none()) {
            Some(&column) => column,
            None => {
                columns.push(Column::new(&entry.event, std::iter::repeat_n(Cell::GAP, slices - 1)));
                known.push(self.cells.len());
                self.cells.push(None);
                self.unsupported.push(false);
                self.cells.len() - 1
            }
        };
        line.check_size(slices, columns.len())?;
        // perf groups no digits here, so a lone mark is a decimal one.
        let own = if entry.count.contains(',') { Decimal::Comma } else { Decimal::Point };
        let decimal = decimal.or(Decimal::shown_by(&entry.count)).unwrap_or(own);
        let count = number::count(&entry.count, Some(decimal)).map_err(|reason| line.error(reason))?;
        // perf has scaled the count up already. It rounds the percentage, to zero if need be.
        let share = (entry.percent.max(LEAST_PERCENT) / 100.0) as f32;
        self.cells[column] = Some(count.map_or(Cell::GAP, |count| Cell { count: count * f64::from(share), share }));
        self.unsupported[column] = entry.count.contains("supported");
        self.is_idle &= count.is_none() && (entry.percent == 100.0 || self.unsupported[column]);
        Ok(())
    }
}

pub fn parse(text: &str, separator: &str, decimal: Option<Decimal>) -> Result<Log, Error> {
    let (log, times, time, columns, cells, is_idle, unsupported) = Default::default();
    let mut reader = Reader { log, times, time, columns, cells, is_idle, unsupported };
    for line in lines(text)
        .filter(|line| !line.is_comment())
        .skip_while(|&line| !is_entry(line, separator) && !looks_timed(line))
    {
        let cells = cells_of(line, separator);
        let time = loosely(cells[0], None);
        match (time, entry(&cells, separator)) {
            (Some(time), Some(entry)) => reader.add(line, entry, time, decimal)?,
            // A further metric of the line above, or a blank row.
            _ if cells.iter().skip(1).take(3).all(|cell| cell.is_empty())
                && (cells.len() > 4 || cells[0].is_empty()) => {}
            _ if cells[0] == "summary" => {}
            _ => {
                return Err(
                    line.error("expected time, count, unit, event, running time and percent, as from perf stat -I -x")
                );
            }
        }
    }
    reader.end_interval();
    Ok(Log { labels: vec![Labels { name: "time".into(), place: 0, cells: reader.times }], ..reader.log })
}

/// Whether the line starts with a time as perf prints it, and so is no title.
fn looks_timed(line: Line<'_>) -> bool {
    let parts = line.text.trim_start().split_once('.');
    parts.is_some_and(|(seconds, rest)| is_digits(seconds) && rest.get(..9).is_some_and(is_digits))
}

/// Whether perf wrote the line without `-x`, in columns.
pub fn is_for_reading(line: Line<'_>) -> bool {
    let mut words = line.text.split(' ').filter(|word| !word.is_empty());
    let is_name = |word: &str| word.starts_with(char::is_alphabetic) && !is_gap(word);
    looks_timed(line) && words.next().is_some_and(|time| time.parse::<f64>().is_ok()) && words.any(is_name)
}

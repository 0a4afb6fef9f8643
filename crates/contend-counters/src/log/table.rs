//! A table: a header row of event names, and a row for each slice, with an empty cell where an event was not counted.

use super::cells::{self, SEPARATORS};
use super::number::{self, Decimal, is_gap, loosely};
use super::{Error, Labels, Line, Log, OPENING, excerpt, lines, perf};
use crate::{Cell, Series};

/// Counts in a first column of these names would be row numbers.
const INDEX_NAMES: [&str; 4] = ["", "index", "slice", "Unnamed: 0"];

#[derive(Clone)]
struct Header<'a> {
    line: Line<'a>,
    separator: &'static str,
    names: Vec<&'a str>,
}

fn split<'a>(text: &'a str, separator: &str, cells: &mut Vec<&'a str>) {
    cells::split(text, separator, cells);
    // Spaces line columns up, and so cannot also mark a gap.
    if separator == " " {
        cells.retain(|cell| !cell.is_empty());
    }
}

fn is_text(cell: &str) -> bool {
    !is_gap(cell) && loosely(cell, None).is_none()
}

fn is_time(name: &str) -> bool {
    let word = name.split([' ', '_', '(', '[']).next().unwrap_or(name);
    ["time", "timestamp"].iter().any(|time| word.eq_ignore_ascii_case(time))
}

/// The first line without numbers that is followed by a row of them.
fn header<'a>(text: &'a str, separator: &'static str) -> Option<Header<'a>> {
    // A row that opens with text may be a note among the titles, so a header above such rows can still be outdone.
    let (mut above, mut doubtful): (Option<Header<'a>>, Option<Header<'a>>) = (None, None);
    for line in lines(text).take(OPENING) {
        let mut cells = Vec::new();
        split(line.text.trim_start_matches('#'), separator, &mut cells);
        let has_numbers = cells.iter().any(|cell| loosely(cell, None).is_some());
        cells.truncate(cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1));
        if has_numbers && !line.is_comment() && above.is_some() {
            if !is_text(cells[0]) {
                return above;
            }
            doubtful = [above.clone(), doubtful].into_iter().flatten().max_by_key(|header| header.names.len());
        } else if !has_numbers && !cells.iter().all(|cell| is_gap(cell)) {
            // A comment is the header only for want of another, as NumPy writes it.
            if !line.is_comment() || above.as_ref().is_none_or(|above| above.line.is_comment()) {
                above = Some(Header { line, separator, names: cells });
            }
        }
    }
    doubtful
}

fn find_header(text: &str) -> Result<Header<'_>, Error> {
    let is_plausible =
        |header: &Header<'_>| header.separator != " " || !header.line.text.contains([',', ';', '\t', '|']);
    let found = SEPARATORS.into_iter().rev().filter_map(|separator| header(text, separator)).filter(is_plausible);
    let widest = found.max_by_key(|header| header.names.len());
    let has_digits = |line: &Line<'_>| line.text.contains(|letter: char| letter.is_ascii_digit());
    let first = lines(text).take(OPENING).filter(|line| !line.is_comment()).find(has_digits);
    if let Some(line) = first.filter(|&line| perf::is_for_reading(line)) {
        return Err(line.error("this is perf's layout for reading; run perf stat -I again with -x ,"));
    }
    widest.ok_or_else(|| match first.filter(|line| !line.text.starts_with(char::is_alphabetic)) {
        Some(line) => {
            line.error("expected a header row of event names above this, or the output of perf stat with -I and -x")
        }
        None => Error::Empty,
    })
}

impl<'a> Header<'a> {
    fn rows(&self, text: &'a str) -> impl Iterator<Item = Line<'a>> + Clone + use<'a> {
        lines(text).skip(self.line.number).filter(|line| !line.is_comment())
    }

    /// Whether each column is something other than an event: the time, a row number, or remarks.
    fn labels(&self, text: &'a str) -> Vec<bool> {
        let (mut cells, mut seen) = (Vec::new(), vec![(0, false); self.names.len()]);
        for line in self.rows(text).take(OPENING) {
            split(line.text, self.separator, &mut cells);
            for ((texts, has_digits), cell) in seen.iter_mut().zip(&cells) {
                *texts += usize::from(is_text(cell));
                *has_digits |= cell.starts_with(|letter: char| letter.is_ascii_digit());
            }
        }
        let is_label = |(place, (name, (texts, has_digits))): (usize, (&&str, (usize, bool)))| {
            Some(place) == self.time() || place == 0 && INDEX_NAMES.contains(name) || texts > 1 && !has_digits
        };
        self.names.iter().zip(seen).enumerate().map(is_label).collect()
    }

    fn time(&self) -> Option<usize> {
        self.names.iter().position(|name| is_time(name))
    }
}

/// The slices' lengths, or equal ones if the times are not numbers. A table that starts at 0 gives each slice's start.
fn durations(times: &mut [Box<str>], rows: &[usize], decimal: Option<Decimal>) -> Result<Vec<f64>, Error> {
    if times.iter().all(|time| loosely(time, decimal).is_none()) {
        return Ok(vec![1.0; times.len()]);
    }
    let (mut steps, mut first, mut last) = (Vec::new(), None, None);
    for (cell, &line) in times.iter_mut().zip(rows) {
        let refuse = |reason| Error::Line { line, reason: format!("the time {} {reason}", excerpt(cell)) };
        let time = loosely(cell, decimal).filter(|time| time.abs() < 1e30).ok_or_else(|| refuse("is not a number"))?;
        match last.replace(time).map(|last| time - last) {
            Some(..=1e-30) => return Err(refuse("is not after the one above")),
            Some(step) => steps.push(step),
            None => first = Some(time),
        }
        if cell.parse() != Ok(time) {
            *cell = time.to_string().into();
        }
    }
    let (place, like) = if first == Some(0.0) { (steps.len(), steps.last()) } else { (0, steps.first()) };
    steps.insert(place, like.copied().unwrap_or(1.0));
    Ok(steps)
}

pub fn parse(text: &str, decimal: Option<Decimal>) -> Result<Log, Error> {
    let header = find_header(text)?;
    let (rows, is_label, time) = (header.rows(text), header.labels(text), header.time());
    let Header { line: title, separator, names } = header;
    if names.starts_with(&["scope", "end_ns"]) {
        return Err(title.error("this is a result of contend stat, whose gaps are already filled"));
    }
    let (label_places, event_places): (Vec<_>, Vec<_>) = (0..names.len()).partition(|&place| is_label[place]);
    title.check_size(0, event_places.len())?;
    let shown = |line: Line<'_>| cells::owned(line.text, separator).into_iter().find_map(Decimal::shown_by);
    let has_marks =
        |line: &Line<'_>| line.text.contains('.') || line.text.contains(if separator == "," { '"' } else { ',' });
    let decimal = decimal.or_else(|| rows.clone().filter(has_marks).find_map(shown));
    let event_names: Vec<_> = event_places.iter().map(|&place| names[place].replace("\"\"", "\"")).collect();
    let mut series = Series::new(event_names.iter().map(String::as_str));
    let label = |&place: &usize| Labels { name: names[place].to_owned(), place, cells: Vec::new() };
    let (mut labels, mut numbers): (Vec<_>, _) = (label_places.iter().map(label).collect(), Vec::new());
    // For each blank row, the number of slices above it.
    let (mut blanks, mut cells) = (Vec::new(), Vec::new());
    for line in rows {
        split(line.text, separator, &mut cells);
        if cells.iter().all(|cell| cell.is_empty()) {
            blanks.extend((cells.len() >= names.len()).then_some(numbers.len()));
            continue;
        }
        if cells.len() < names.len() || cells[names.len()..].iter().any(|cell| !cell.is_empty()) {
            return Err(line.error(format!(
                "it has {} cells, and the header on line {} has {}",
                cells.len(),
                title.number,
                names.len()
            )));
        }
        if cells.starts_with(&names) {
            continue;
        }
        for (column, &place) in series.columns.iter_mut().zip(&event_places) {
            // Between commas, a point is always a decimal one.
            let decimal = decimal.or((separator == "," && !cells[place].contains(',')).then_some(Decimal::Point));
            let count = number::count(cells[place], decimal);
            let count = count.map_err(|reason| line.error(format!("under {}, {reason}", excerpt(&column.name))))?;
            column.push(count.map_or(Cell::GAP, Cell::whole));
        }
        labels.iter_mut().for_each(|labels| labels.cells.push(cells[labels.place].into()));
        numbers.push(line.number);
        line.check_size(numbers.len() + blanks.len(), event_places.len())?;
    }
    if numbers.is_empty() || series.columns.is_empty() {
        return Err(Error::Empty);
    }
    series.durations = match labels.iter_mut().find(|labels| Some(labels.place) == time) {
        Some(times) => durations(&mut times.cells, &numbers, decimal)?,
        None => vec![1.0; numbers.len()],
    };
    // A blank row is a slice in which nothing was counted, unless every real slice has something in one column.
    let are_slices =
        labels.is_empty() && (series.columns.len() == 1 || !series.columns.iter().any(|column| column.is_complete()));
    if are_slices && !blanks.is_empty() {
        title.check_size(numbers.len() + blanks.len(), event_places.len())?;
        series = with_gaps(&series, &blanks);
    }
    Ok(Log { series, labels })
}

fn with_gaps(series: &Series, blanks: &[usize]) -> Series {
    let (mut spaced, mut blanks) = (series.part(0..0), blanks.iter().peekable());
    for slice in 0..=series.len() {
        while blanks.next_if_eq(&&slice).is_some() {
            spaced.push(1.0, &[]);
        }
        if slice < series.len() {
            spaced.push(1.0, &series.columns.iter().map(|column| column.cell(slice)).collect::<Vec<_>>());
        }
    }
    spaced
}

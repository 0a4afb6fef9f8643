//! A table: a header row of event names, and a row for each slice, with an empty cell where an event was not counted.

use super::cells::{self, SEPARATORS};
use super::number::{self, Decimal, is_gap, loosely};
use super::{Error, Labels, Line, Log, OPENING, excerpt, lines, perf};
use crate::{Cell, Series};

/// Counts in a first column of these names would be row numbers.
const INDEX_NAMES: [&str; 4] = ["", "index", "slice", "Unnamed: 0"];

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

fn is_time(name: &str) -> bool {
    let word = name.split([' ', '_', '(', '[']).next().unwrap_or(name);
    ["time", "timestamp"].iter().any(|time| word.eq_ignore_ascii_case(time))
}

/// The first line without numbers that is followed by a line with some. Titles above it are narrower than their sequel.
fn header<'a>(text: &'a str, separator: &'static str) -> Option<Header<'a>> {
    let mut above: Option<Header<'a>> = None;
    for line in lines(text).take(OPENING) {
        let mut cells = Vec::new();
        split(line.text.trim_start_matches('#'), separator, &mut cells);
        let has_numbers = cells.iter().any(|cell| loosely(cell, None).is_some());
        cells.truncate(cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1));
        if has_numbers && !line.is_comment() {
            let is_note = loosely(cells[0], None).is_none() && !is_gap(cells[0]);
            let fits = |above: &mut Header<'_>| {
                !is_note || is_time(above.names[0]) || above.names.len() > cells.len().max(2) - 1
            };
            if let found @ Some(_) = above.take_if(fits) {
                return found;
            }
        } else if !has_numbers && !cells.iter().all(|cell| is_gap(cell)) {
            // A comment is the header only for want of another, as NumPy writes it.
            if !line.is_comment() || above.as_ref().is_none_or(|above| above.line.is_comment()) {
                above = Some(Header { line, separator, names: cells });
            }
        }
    }
    None
}

fn find_header(text: &str) -> Result<Header<'_>, Error> {
    let found = SEPARATORS.into_iter().rev().filter_map(|separator| header(text, separator));
    let is_aligned = |header: &Header<'_>| header.separator == " " && !header.line.text.contains([',', ';', '\t', '|']);
    let widest =
        found.filter(|header| header.separator != " " || is_aligned(header)).max_by_key(|header| header.names.len());
    let first = lines(text)
        .take(OPENING)
        .find(|line| !line.is_comment() && line.text.contains(|letter: char| letter.is_ascii_digit()));
    match (widest, first) {
        (header, Some(line))
            if perf::looks_timed(line)
                && line.text.contains("  ")
                && line.text.contains(char::is_alphabetic)
                && header.as_ref().is_none_or(|header| header.line.is_comment()) =>
        {
            Err(line.error("this is perf's layout for reading; run perf stat -I again with -x ,"))
        }
        (Some(header), _) => Ok(header),
        (None, Some(line)) if !line.text.starts_with(char::is_alphabetic) => {
            Err(line
                .error("expected a header row of event names above this, or the output of perf stat with -I and -x"))
        }
        (None, _) => Err(Error::Empty),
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
    let Header { line: title, separator, names } = find_header(text)?;
    let time = names.iter().position(|name| is_time(name));
    let is_label = |place: usize| Some(place) == time || place == 0 && INDEX_NAMES.contains(&names[0]);
    let (label_places, event_places): (Vec<_>, Vec<_>) = (0..names.len()).partition(|&place| is_label(place));
    title.check_size(0, event_places.len())?;
    let (mut cells, rows) = (Vec::new(), lines(text).skip(title.number).filter(|line| !line.is_comment()));
    let shown = |line: Line<'_>| cells::owned(line.text, separator).into_iter().find_map(Decimal::shown_by);
    let has_marks =
        |line: &Line<'_>| line.text.contains('.') || line.text.contains(if separator == "," { '"' } else { ',' });
    let decimal = decimal.or_else(|| rows.clone().filter(has_marks).find_map(shown));
    let event_names: Vec<_> = event_places.iter().map(|&place| names[place].replace("\"\"", "\"")).collect();
    let mut series = Series::new(event_names.iter().map(String::as_str));
    let label = |&place: &usize| Labels { name: names[place].to_owned(), place, cells: Vec::new() };
    let (mut labels, mut numbers): (Vec<_>, _) = (label_places.iter().map(label).collect(), Vec::new());
    // For each blank row, the number of slices above it.
    let mut blanks = Vec::new();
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

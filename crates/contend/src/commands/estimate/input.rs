//! Reads a counter log, or the series in a recording.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use contend_counters::log::{self, Decimal, Labels, Log, MOST_CELLS, MOST_EVENTS};
use contend_counters::{Cell, Column};
use contend_trace::counters::Event as Slice;
use contend_trace::{Definition, Event, Item, What};

use crate::failure::Failure;
use crate::recording;
use crate::terminal::{paragraph, to_stderr};

const MOST_BYTES: u64 = 1 << 30;

pub struct Input {
    pub log: Log,
    /// The columns after this many were only counted to help estimate the others.
    pub shown: usize,
}

/// A recording may be damaged, so whatever is not a reading becomes a gap.
pub fn cells(slice: &Slice) -> Vec<Cell> {
    let is_sound = |count, share| (0.0..=u64::MAX as f64).contains(&count) && share > 0.0 && share <= 1.0;
    slice
        .readings
        .iter()
        .map(|&(count, share)| if is_sound(count, share) { Cell { count, share } } else { Cell::GAP })
        .collect()
}

fn unreadable(path: &Path, reason: impl std::fmt::Display) -> Failure {
    Failure::Usage(format!("cannot read {path:?}: {reason}"))
}

fn from_recording(path: &Path) -> Result<Input, Failure> {
    let (mut input, mut times) = (Input { log: Log::default(), shown: 0 }, Vec::new());
    let series = &mut input.log.series;
    let damage = recording::read(path, false, |item| {
        match item {
            Item::Definition(Definition::Counters(fact))
                if series.is_empty() && series.columns.len() < 2 * MOST_EVENTS =>
            {
                series.columns.push(Column::new(&fact.name, []));
                input.shown += usize::from(fact.is_asked_for);
            }
            Item::Event(Event { time, what: What::Counters(slice), .. }) => {
                series.push(slice.cpu_time.as_f64().max(1.0), &cells(&slice));
                times.push(format!("{:.6}", time.as_f64() / 1e9).into());
            }
            _ => {}
        }
        let fits = series.len() * series.columns.len().max(1) <= MOST_CELLS;
        fits.then_some(()).ok_or_else(|| unreadable(path, format!("it has more than {MOST_CELLS} readings")))
    })?;
    if series.is_empty() || input.shown == 0 {
        return Err(unreadable(path, "the recording has no counts; make it with contend record -e EVENTS"));
    }
    if damage != Default::default() {
        to_stderr(&paragraph("contend: ", "the recording is cut short or damaged, so some slices may be missing"));
    }
    input.log.labels.push(Labels { name: "time".into(), place: 0, cells: times });
    Ok(input)
}

fn bytes(path: &Path) -> io::Result<Vec<u8>> {
    let too_large = || io::Error::other("it is larger than 1 GiB; split the log");
    let source: Box<dyn Read> = match path.metadata() {
        _ if path == Path::new("-") => Box::new(io::stdin()),
        Ok(file) if file.len() > MOST_BYTES => return Err(too_large()),
        _ => Box::new(File::open(path)?),
    };
    let mut bytes = Vec::new();
    if source.take(MOST_BYTES + 1).read_to_end(&mut bytes)? as u64 > MOST_BYTES { Err(too_large()) } else { Ok(bytes) }
}

pub fn read(path: &Path, decimal: Option<Decimal>) -> Result<Input, Failure> {
    if path.is_file() && recording::open(path).is_ok() {
        return from_recording(path);
    }
    let bytes = bytes(path).map_err(|cause| unreadable(path, cause))?;
    let log = log::parse(&bytes, decimal).map_err(|error| unreadable(path, error))?;
    Ok(Input { shown: log.series.columns.len(), log })
}

//! `events`.

mod line;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use contend_analysis::query::{Filter, Query, Record};
use contend_trace::{Item, Reader};
use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::arguments::DEFAULT_TRACE;
use crate::destination::written;
use crate::ending::Ending;
use crate::failure::Failure;
use crate::json::Json;
use crate::options::filter::Filters;
use crate::recording;
use crate::terminal::paragraph;
use crate::text::printable;
use line::Line;

/// Print the super-trace: every event in order of time, with its CPU, thread and task
#[derive(clap::Args)]
#[command(after_help = "Example: contend events --event switch --cpu 0 --from 20ms --to 25ms")]
pub struct Arguments {
    #[arg(value_name = "TRACE", default_value = DEFAULT_TRACE)]
    trace: PathBuf,
    /// Write the events as JSON instead; - is standard output
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Stop after this many events
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<u64>,
    /// Print whole call stacks
    #[arg(long)]
    stacks: bool,
    /// Print the recording's names and other facts instead, as they are stored
    #[arg(long, conflicts_with_all = ["json", "stacks", "Filters"])]
    definitions: bool,
    #[command(flatten)]
    filters: Filters,
}

/// The events that pass the filter. A failure to read ends them.
struct Lines<'a> {
    reader: Reader<std::fs::File>,
    query: Query<'a>,
    limit: u64,
    count: u64,
    /// To say what there is, while nothing has passed.
    kinds: BTreeSet<String>,
    failure: Option<io::Error>,
}

impl<'a> Iterator for Lines<'a> {
    type Item = Line<'a>;

    fn next(&mut self) -> Option<Line<'a>> {
        while self.count < self.limit {
            let mut item = self.reader.next()?.map_err(|cause| self.failure = Some(cause)).ok()?;
            let (seen, filter) = (self.query.take(&mut item), self.query.filter);
            let now = self.query.timeline().now();
            let (tid, record) = match item {
                _ if filter.to.is_some_and(|to| now >= to) => break,
                Item::Gap if now >= filter.from => (None, Record { kind: "gap".into(), ..Record::default() }),
                Item::Event(event) if seen.is_chosen => (Some(event.tid), self.query.describe(&event, &seen)),
                Item::Event(event) if self.count == 0 && !filter.events.is_empty() => {
                    let kind = self.query.describe(&event, &seen).kind;
                    if !self.kinds.contains(&*kind) {
                        self.kinds.insert(kind.into());
                    }
                    continue;
                }
                _ => continue,
            };
            self.count += 1;
            return Some(Line::new(now, tid, seen, record, self.query.names));
        }
        None
    }
}

/// Is written while it is read.
struct Document<'a>(RefCell<Lines<'a>>);

impl Serialize for Document<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        struct Events<'a, 'b>(&'b RefCell<Lines<'a>>);
        impl Serialize for Events<'_, '_> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_seq(&mut *self.0.borrow_mut())
            }
        }
        let mut document = serializer.serialize_map(None)?;
        document.serialize_entry("version", &1)?;
        document.serialize_entry("events", &Events(&self.0))?;
        let lines = self.0.borrow();
        document.serialize_entry("missing", &lines.query.missing(lines.reader.damage()))?;
        document.end()
    }
}

pub fn run(Arguments { trace, json, limit, stacks, definitions, filters }: Arguments) -> Result<Ending, Failure> {
    let (wants_json, json, filter) = (json.is_some(), Json::new(json.as_deref(), &[&trace])?, filters.resolve()?);
    let limit = limit.unwrap_or(u64::MAX);
    if definitions {
        return print_definitions(&trace, limit).map(|()| Ending::Code(0));
    }
    recording::query(&trace, &filter, |query| {
        let reader = recording::open(&trace)?.unbatched();
        let mut lines = Lines { reader, query, limit, count: 0, kinds: BTreeSet::new(), failure: None };
        if wants_json {
            let document = Document(RefCell::new(lines));
            json.write(&document)?;
            lines = document.0.into_inner();
        } else {
            to_stdout(|output| print(&mut lines, &trace, stacks, output))?;
        }
        lines.failure.map_or(Ok(Ending::Code(0)), |cause| Err(recording::unreadable(&trace, cause)))
    })
}

fn to_stdout(print: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Failure> {
    let mut output = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    written("standard output".as_ref(), print(&mut output).and_then(|()| output.flush()))
}

/// In a pipe each event has one line, however long, and all other lines begin with `#`.
fn print(lines: &mut Lines<'_>, trace: &Path, stacks: bool, output: &mut dyn Write) -> io::Result<()> {
    let wraps = io::stdout().is_terminal();
    writeln!(output, "{}", line::HEADING)?;
    lines.try_for_each(|line| line.print(output, wraps, stacks))?;
    let missing = lines.query.missing(lines.reader.damage()).into_iter().map(|line| format!("Missing: {line}"));
    let notes = missing.chain([closing(lines, lines.query.filter, trace)]);
    notes
        .map(|note| paragraph("# ", &note).replace("\n  ", "\n# "))
        .try_for_each(|note| output.write_all(note.as_bytes()))
}

fn closing(lines: &Lines<'_>, filter: &Filter, trace: &Path) -> String {
    let outcome = match lines.count {
        0 if !filter.events.is_empty() && !lines.kinds.is_empty() => {
            format!(
                "No event passes the filters. Its kinds are {}.",
                Vec::from_iter(lines.kinds.iter().cloned()).join(", ")
            )
        }
        1 => "1 event.".into(),
        count => format!("{count} events."),
    };
    format!("{outcome} Totals: contend threads {}", trace.display())
}

fn print_definitions(trace: &Path, limit: u64) -> Result<(), Failure> {
    let (mut failure, reader) = (None, recording::open(trace)?.definitions_only());
    let items = reader.map_while(|item| item.map_err(|cause| failure = Some(cause)).ok());
    let definitions =
        items.filter_map(|item| if let Item::Definition(definition) = item { Some(definition) } else { None });
    to_stdout(|output| {
        definitions
            .take(limit as usize)
            .try_for_each(|definition| writeln!(output, "{}", printable(&format!("{definition:?}"))))
    })?;
    failure.map_or(Ok(()), |cause| Err(recording::unreadable(trace, cause)))
}

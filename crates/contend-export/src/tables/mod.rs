//! Parquet tables, at `TABLE/host=HOST/rank=RANK/TRACE.parquet`.
//!
//! A recording has one file in each table, so the ranks of a job can export into one folder at the same time.

mod schema;
mod table;

use std::hash::BuildHasher;
use std::io;
use std::path::{Path, PathBuf};

use contend_analysis::catalog::Catalog;
use contend_analysis::query::{Call, Fields, Names, Owner, Query, Seen};
use contend_analysis::timeline::{Change, Interval, State, Task, Wakeup, kernel_id};
use contend_trace::{ArgumentType, BlockId, Event, Item, LabelId, MAX_ARGUMENTS, Mark, StackId, TaskStep, Tid, What};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::{Export, Staged};
use table::{Cell, NULL, Table};

/// What Hive, Spark and DuckDB read as null.
const NO_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

pub struct Parquet {
    folder: PathBuf,
    part: PathBuf,
    recording: Cell,
    calls: Table<14>,
    events: Table<11>,
    markers: Table<12>,
    states: Table<9>,
    wakeups: Table<7>,
    tasks: Table<8>,
    /// Those that are used, with their names in the table of calls.
    blocks: FxHashMap<BlockId, Cell>,
    labels: FxHashMap<LabelId, Marker>,
    state_names: [Option<Cell>; State::ALL.len()],
    stacks: FxHashSet<StackId>,
    /// Numbers the chains of callers, since small numbers take far less room than hashes.
    contexts: FxHashMap<u64, u32>,
}

/// What all the events of one instant marker share.
struct Marker {
    name: Cell,
    is_whole_number: [bool; MAX_ARGUMENTS],
    has_others: bool,
}

/// Past this many chains of callers, a new one has no number.
const MOST_CONTEXTS: usize = 1 << 20;

/// Fit for a part of a path. Readers undo the escapes in a partition's value.
fn escaped(text: &str) -> String {
    let escape = |byte: u8| match byte {
        b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'.' | b'_' => char::from(byte).into(),
        _ => format!("%{byte:02X}"),
    };
    text.bytes().map(escape).collect()
}

#[inline(always)]
fn whereabouts(event: &Event, seen: &Seen) -> [Cell; 5] {
    let (pid, cpu, task) = (seen.pid.map(|pid| pid.0), seen.cpu.map(|cpu| cpu.0), seen.task.map(|task| task.0));
    [event.time.0.into(), pid.into(), thread(event.tid), cpu.into(), task.into()]
}

fn thread(tid: Tid) -> Cell {
    Some(kernel_id(tid)).filter(|tid| *tid != 0).into()
}

impl Parquet {
    /// The recording's file within each table. Spark skips names that begin with a dot or an underscore.
    pub fn part(catalog: &Catalog, trace: &str) -> PathBuf {
        let host = catalog.host.as_deref().filter(|host| !host.is_empty()).map_or(NO_PARTITION.into(), escaped);
        let rank = catalog.rank.map_or(NO_PARTITION.into(), |rank| rank.to_string());
        let name = trace.strip_suffix(".trace").unwrap_or(trace);
        let lead = if name.starts_with(['.', '_']) || name.is_empty() { "trace" } else { "" };
        format!("host={host}/rank={rank}/{lead}{}-{}.parquet", escaped(name), catalog.origin().unwrap_or_default().0)
            .into()
    }

    pub fn new(folder: &Path, part: &Path) -> io::Result<Parquet> {
        let path = |table: &str| folder.join(table).join(part);
        Ok(Parquet {
            folder: folder.into(),
            part: part.into(),
            recording: (FxBuildHasher.hash_one(part) >> 1).into(),
            calls: Table::new(&path("calls"), &schema::CALLS)?,
            events: Table::new(&path("events"), &schema::EVENTS)?,
            markers: Table::new(&path("markers"), &schema::MARKERS)?,
            states: Table::new(&path("states"), &schema::STATES)?,
            wakeups: Table::new(&path("wakeups"), &schema::WAKEUPS)?,
            tasks: Table::new(&path("tasks"), &schema::TASKS)?,
            blocks: FxHashMap::default(),
            labels: FxHashMap::default(),
            state_names: Default::default(),
            stacks: FxHashSet::default(),
            contexts: FxHashMap::default(),
        })
    }

    #[inline]
    fn call(&mut self, call: &Call, names: &Names<'_>) -> io::Result<()> {
        let name = *self.blocks.entry(call.block).or_insert_with(|| self.calls.name(names.block(call.block)));
        let context = match self.contexts.len() {
            known @ ..MOST_CONTEXTS => Some(*self.contexts.entry(call.context).or_insert(known as u32)),
            _ => self.contexts.get(&call.context).copied(),
        };
        self.calls.row([
            self.recording,
            call.start.0.into(),
            call.pid.0.into(),
            thread(call.tid),
            call.cpu.map(|cpu| cpu.0).into(),
            if let Owner::Task(task) = call.owner { task.0.into() } else { NULL },
            name,
            call.block.0.into(),
            call.length.map(|length| length.0).into(),
            call.net.map(|net| net.0).into(),
            call.running.map(|running| running.0).into(),
            call.depth.into(),
            context.into(),
            call.is_recursive.into(),
        ])
    }

    #[inline]
    fn marker(
        &mut self,
        names: &Names<'_>,
        event: &Event,
        seen: &Seen,
        id: LabelId,
        bits: [u64; MAX_ARGUMENTS],
    ) -> io::Result<()> {
        let table = &mut self.markers;
        let marker = self.labels.entry(id).or_insert_with(|| {
            let types = names.catalog.labels.get(&id).map_or(&[][..], |label| &label.arguments);
            let is_other =
                |(_, kind): &(String, ArgumentType)| matches!(kind, ArgumentType::Float | ArgumentType::Text);
            Marker {
                name: table.name(names.catalog.label_name(id)),
                is_whole_number: std::array::from_fn(|index| types.get(index).is_some_and(|kind| !is_other(kind))),
                has_others: types.iter().any(is_other),
            }
        });
        let argument = |index: usize| marker.is_whole_number[index].then_some(bits[index]).into();
        let json = |text: &mut Vec<u8>| _ = serde_json::to_writer(text, &Fields(names.arguments(id, bits).collect()));
        let [time, pid, tid, cpu, task] = whereabouts(event, seen);
        let row = [
            self.recording,
            time,
            pid,
            tid,
            cpu,
            task,
            marker.name,
            argument(0),
            argument(1),
            argument(2),
            argument(3),
            if marker.has_others { table.text(json) } else { NULL },
        ];
        table.row(row)
    }

    fn event(&mut self, query: &Query<'_>, event: &Event, seen: &Seen) -> io::Result<()> {
        let (record, table) = (query.describe(event, seen), &mut self.events);
        self.stacks.extend(record.stack);
        let [time, pid, tid, cpu, task] = whereabouts(event, seen);
        let row = [
            self.recording,
            time,
            pid,
            tid,
            cpu,
            task,
            table.name(&*record.kind),
            table.name(record.name),
            record.length.map(|length| length.0).into(),
            record.stack.map(|stack| stack.0).into(),
            if record.fields.0.is_empty() {
                NULL
            } else {
                table.text(|text| _ = serde_json::to_writer(text, &record.fields))
            },
        ];
        table.row(row)
    }

    fn interval(&mut self, interval: &Interval) -> io::Result<()> {
        let row = [
            self.recording,
            interval.span.start.0.into(),
            interval.pid.0.into(),
            thread(interval.tid),
            interval.cpu.map(|cpu| cpu.0).into(),
            interval.task.map(|task| task.0).into(),
            *self.state_names[interval.state as usize].get_or_insert_with(|| self.states.name(interval.state.name())),
            (interval.span.end - interval.span.start).0.into(),
            interval.is_presumed.into(),
        ];
        self.states.row(row)
    }

    fn wakeup(&mut self, Wakeup { from, to }: &Wakeup) -> io::Result<()> {
        let [waker, woken] = [from, to].map(|end| end.task.map(|task| task.0).into());
        self.wakeups.row([
            self.recording,
            from.time.0.into(),
            thread(from.tid),
            waker,
            to.time.0.into(),
            thread(to.tid),
            woken,
        ])
    }

    fn task(&mut self, task: &Task, catalog: &Catalog) -> io::Result<()> {
        let row = [
            self.recording,
            task.id.0.into(),
            task.pid.0.into(),
            self.tasks.name(task.label.and_then(|label| catalog.label_name(label))),
            self.tasks.name(Names::scheduler(task.key.scheduler)),
            task.key.id.into(),
            task.life.start.0.into(),
            task.life.end.0.into(),
        ];
        self.tasks.row(row)
    }

    /// Writes a table that is known only at the end.
    fn list<T, const N: usize>(
        &self,
        (name, columns): (&str, &'static [(&'static str, table::Form); N]),
        entries: impl IntoIterator<Item = T>,
        row: impl Fn(&mut Table<N>, T) -> [Cell; N],
    ) -> io::Result<Staged> {
        let mut table = Table::new(&self.folder.join(name).join(&self.part), columns)?;
        for entry in entries {
            let cells = row(&mut table, entry);
            table.row(cells)?;
        }
        table.finish()
    }

    fn lists(&self, query: &Query<'_>) -> io::Result<[Staged; 5]> {
        let (recording, names, catalog, timeline) =
            (self.recording, query.names, query.names.catalog, query.timeline());
        let threads = timeline.threads().filter(|(tid, _)| *tid != Tid(0));
        let threads = self.list(("threads", &schema::THREADS), threads, |table, (tid, own)| {
            [
                recording,
                own.pid.0.into(),
                thread(tid),
                table.name(own.name.as_deref()),
                own.life.start.0.into(),
                own.life.end.0.into(),
            ]
        })?;
        let blocks = self.list(("blocks", &schema::BLOCKS), self.blocks.keys(), |table, id| {
            let source = catalog.blocks.get(id).and_then(|block| catalog.frames(block.location).last());
            let kind = table.name(if catalog.spans.contains_key(id) { "marker" } else { "function" });
            let (file, line) =
                (table.name(source.and_then(|source| source.file.as_deref())), source.and_then(|source| source.line));
            [recording, id.0.into(), table.name(names.block(*id)), kind, file, line.into()]
        })?;
        let stacks = self.stacks.iter().filter_map(|id| Some((id, names.stack(*id)?)));
        let stacks = self.list(("stacks", &schema::STACKS), stacks, |table, (id, stack)| {
            let [function, file] = [&stack.place.function, &stack.place.file].map(|text| table.name(text.as_deref()));
            let frames = table.text(|text| _ = serde_json::to_writer(text, &stack.functions));
            [recording, id.0.into(), function, file, stack.place.line.into(), frames]
        })?;
        let recordings = self.list(("recordings", &schema::RECORDINGS), [()], |table, ()| {
            let [trace, program] = [
                self.part.file_stem().and_then(|name| Some(name.to_str()?.rsplit_once('-')?.0)),
                catalog.program.as_deref(),
            ]
            .map(|text| table.name(text));
            [
                recording,
                trace,
                program,
                catalog.origin().map(|origin| origin.0).into(),
                timeline.now().0.into(),
                catalog.summary.is_some().into(),
            ]
        })?;
        let labels = self.labels.keys().filter_map(|id| catalog.labels.get(id));
        let labels = self.list(("labels", &schema::LABELS), labels, |table, label| {
            let arguments: Vec<_> = label.arguments.iter().map(|(name, _)| name).collect();
            [recording, table.name(&*label.name), table.text(|text| _ = serde_json::to_writer(text, &arguments))]
        })?;
        Ok([threads, labels, blocks, stacks, recordings])
    }
}

impl Export<'_> for Parquet {
    #[inline]
    fn take(&mut self, query: &Query<'_>, item: Option<(&Item, Seen)>) -> io::Result<()> {
        query.left().iter().filter(|call| call.is_chosen).try_for_each(|call| self.call(call, query.names))?;
        query
            .intervals()
            .iter()
            .filter(|interval| interval.tid != Tid(0))
            .try_for_each(|interval| self.interval(interval))?;
        for change in query.timeline().changes() {
            match change {
                Change::Wakeup(wakeup) if query.allows(wakeup.to) => self.wakeup(wakeup)?,
                Change::TaskEnded(task) => self.task(task, query.names.catalog)?,
                _ => {}
            }
        }
        let Some((Item::Event(event), seen @ Seen { is_chosen: true, .. })) = item else { return Ok(()) };
        match event.what {
            // The tables of calls and states have these.
            What::Call(_) | What::Mark(Mark::Task { step: TaskStep::Run(_) | TaskStep::Suspend, .. }) => Ok(()),
            What::Mark(Mark::Instant { label, arguments }) => self.marker(query.names, event, &seen, label, arguments),
            _ => self.event(query, event, &seen),
        }
    }

    fn finish(self, query: &Query<'_>) -> io::Result<()> {
        let lists = self.lists(query)?;
        let Parquet { calls, events, markers, states, wakeups, tasks, .. } = self;
        let streamed = [
            calls.finish()?,
            events.finish()?,
            markers.finish()?,
            states.finish()?,
            wakeups.finish()?,
            tasks.finish()?,
        ];
        streamed.into_iter().chain(lists).try_for_each(Staged::commit)
    }
}

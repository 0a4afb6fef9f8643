//! Where every observation goes: the trace writer, and the tables that give places in code and stacks their ids.

use std::fs::File;
use std::io::{self, PipeWriter};

use contend_trace::{
    Block, BlockId, Cpu, Definition, Event, FileId, Location, LocationId, Mark, ModuleId, Nanos, StackId, Summary, Tid,
    What, Writer,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::retention::FlightRecorder;
use crate::signals;

/// Past this many, new stacks keep only their innermost frames, so that memory stays bounded.
const FULL_STACKS: usize = 200_000;
const MOST_FILES: usize = 100_000;

/// Any of these may be there.
#[derive(Default)]
pub struct Outlets {
    pub whole: Option<Writer<File>>,
    /// With the file that it fills at the end.
    pub recent: Option<(FlightRecorder, File)>,
    pub listener: Option<Writer<PipeWriter>>,
}

impl Outlets {
    fn define(&mut self, definition: Definition) {
        self.whole.iter_mut().for_each(|writer| writer.define(&definition));
        self.listener.iter_mut().for_each(|writer| writer.define(&definition));
        if let Some(flight) = self.flight() {
            flight.define(definition);
        }
    }

    fn flight(&mut self) -> Option<&mut FlightRecorder> {
        self.recent.as_mut().map(|(flight, _)| flight)
    }
}

#[derive(Default)]
pub struct Sink {
    outlets: Outlets,
    watermark: Nanos,
    wall: Nanos,
    wants_detail: bool,
    pub threads_started: u64,
    location_ids: FxHashMap<(Option<ModuleId>, u64), LocationId>,
    /// By id.
    pub locations: Vec<Location>,
    uses: Vec<u32>,
    stack_ids: FxHashMap<Box<[LocationId]>, StackId>,
    file_ids: FxHashMap<String, FileId>,
    missing: FxHashSet<String>,
    blocks: u32,
}

impl Sink {
    pub fn new(file: File) -> io::Result<Sink> {
        Ok(Sink::with(Outlets { whole: Some(Writer::new(file)?), ..Outlets::default() }, false))
    }

    pub fn with(outlets: Outlets, wants_detail: bool) -> Sink {
        Sink { outlets, wants_detail, ..Sink::default() }
    }

    /// Whether single calls or requests will have to be explained, so that no context switch or long wait may be missed.
    pub fn wants_detail(&self) -> bool {
        self.wants_detail
    }

    pub fn want_detail(&mut self) {
        self.wants_detail = true;
    }

    pub fn event(&mut self, time: Nanos, tid: Tid, what: What) {
        match &what {
            What::Start { .. } => self.threads_started += 1,
            What::Mark(Mark::Snapshot) => self.outlets.flight().into_iter().for_each(|flight| flight.ask(time)),
            _ => {}
        }
        let event = Event { time, tid, what };
        self.outlets.whole.iter_mut().for_each(|writer| writer.event(&event));
        self.outlets.listener.iter_mut().for_each(|writer| writer.event(&event));
        self.outlets.flight().into_iter().for_each(|flight| flight.event(&event));
    }

    pub fn define(&mut self, definition: Definition) {
        if let Definition::Summary(summary) = &definition {
            self.wall = summary.wall;
        }
        self.outlets.define(definition);
    }

    /// True if a snapshot is due. Then give it the names that it needs, and the waits that have not ended, which go
    /// nowhere else; and call [`Sink::end_snapshot`].
    pub fn begin_snapshot(&mut self, now: Nanos) -> bool {
        let Some(flight) = self.outlets.flight() else { return false };
        if signals::take_snapshot_request() {
            flight.ask(now);
        }
        let is_due = flight.is_snapshot_due();
        if is_due {
            flight.flush();
        }
        is_due
    }

    pub fn end_snapshot(&mut self, summary: Summary) {
        if let Some(flight) = self.outlets.flight() {
            flight.define(Definition::Summary(summary));
            flight.snapshot();
        }
    }

    pub fn missing(&mut self, line: impl Into<String>) {
        let line = line.into();
        if self.missing.len() < 64 && self.missing.insert(line.clone()) {
            self.define(Definition::Missing(line));
        }
    }

    pub fn location(
        &mut self,
        module: Option<ModuleId>,
        offset: u64,
        function: impl FnOnce() -> Option<u64>,
    ) -> LocationId {
        let id = *self.location_ids.entry((module, offset)).or_insert_with(|| {
            let (id, location) =
                (LocationId(self.locations.len() as u32), Location { module, offset, function_offset: function() });
            self.locations.push(location);
            self.uses.push(0);
            self.outlets.define(Definition::Location(id, location));
            id
        });
        self.uses[id.0 as usize] = self.uses[id.0 as usize].saturating_add(1);
        id
    }

    /// Makes sure that a location gets its source line, however rarely it is used.
    pub fn insist_on(&mut self, location: LocationId) {
        self.uses[location.0 as usize] = self.uses[location.0 as usize].max(16);
    }

    pub fn most_used_locations(&self, count: usize) -> Vec<(LocationId, u32)> {
        let mut all: Vec<_> = (0..).map(LocationId).zip(self.uses.iter().copied()).collect();
        all.sort_by_key(|(_, uses)| std::cmp::Reverse(*uses));
        all.truncate(count);
        all
    }

    pub fn stack(&mut self, mut locations: &[LocationId], mut is_complete: bool) -> StackId {
        if self.stack_ids.len() >= FULL_STACKS && !self.stack_ids.contains_key(locations) && locations.len() > 2 {
            (locations, is_complete) = (&locations[..2], false);
        }
        if let Some(&id) = self.stack_ids.get(locations) {
            return id;
        }
        let id = StackId(self.stack_ids.len() as u32);
        self.stack_ids.insert(locations.into(), id);
        self.define(Definition::Stack { id, locations: locations.to_vec(), is_complete });
        id
    }

    /// Ids start at 1: a wait on an unknown file has 0.
    pub fn file(&mut self, file: contend_trace::File) -> Option<FileId> {
        if self.file_ids.len() >= MOST_FILES {
            return self.file_ids.get(&file.name).copied();
        }
        let id = FileId(self.file_ids.len() as u32 + 1);
        Some(*self.file_ids.entry(file.name.clone()).or_insert_with(|| {
            self.outlets.define(Definition::File(id, file));
            id
        }))
    }

    /// An id whose definition may follow later, or never if the block does not run.
    pub fn reserve_block(&mut self) -> BlockId {
        self.blocks += 1;
        BlockId(self.blocks - 1)
    }

    pub fn block(&mut self, block: Block) -> BlockId {
        let id = self.reserve_block();
        self.insist_on(block.location);
        self.define(Definition::Block(id, block));
        id
    }

    pub fn advance(&mut self, watermark: Nanos) {
        self.watermark = watermark;
        self.outlets.whole.iter_mut().for_each(|writer| writer.advance(watermark));
        self.outlets.listener.iter_mut().for_each(|writer| writer.advance(watermark));
        self.outlets.flight().into_iter().for_each(|flight| flight.advance(watermark));
    }

    pub fn flush(&mut self) {
        self.outlets.whole.iter_mut().for_each(Writer::flush);
        self.outlets.flight().into_iter().for_each(FlightRecorder::flush);
        if let Some(writer) = &mut self.outlets.listener {
            // The listener tells the time by events, and an idle program has none.
            let what = What::Observer { cpu: Cpu(0), length: Nanos::ZERO };
            writer.event(&Event { time: self.watermark, tid: Tid(0), what });
            writer.flush();
        }
    }

    pub fn finish(self) -> io::Result<()> {
        let Outlets { whole, recent, listener } = self.outlets;
        // A listener that has gone has its own reasons.
        _ = listener.map(Writer::finish);
        whole.map(Writer::finish).transpose()?;
        recent.map_or(Ok(()), |(flight, file)| flight.finish(self.wall, file))
    }
}

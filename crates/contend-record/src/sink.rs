//! Where every observation goes: the trace writer, and the tables that give places in code and stacks their ids.

use std::fs::File;
use std::io;

use contend_trace::{
    Block, BlockId, Definition, Event, FileId, Location, LocationId, ModuleId, Nanos, StackId, Tid, What, Writer,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// Past this many, new stacks keep only their innermost frames, so that memory stays bounded.
const FULL_STACKS: usize = 200_000;
const MOST_FILES: usize = 100_000;

pub struct Sink {
    writer: Writer<File>,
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
        let (location_ids, locations, uses, stack_ids, file_ids, missing, blocks) = Default::default();
        Ok(Sink { writer: Writer::new(file)?, location_ids, locations, uses, stack_ids, file_ids, missing, blocks })
    }

    pub fn event(&mut self, time: Nanos, tid: Tid, what: What) {
        self.writer.event(&Event { time, tid, what });
    }

    pub fn define(&mut self, definition: Definition) {
        self.writer.define(&definition);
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
            self.writer.define(&Definition::Location(id, location));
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
            self.writer.define(&Definition::File(id, file));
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
        self.writer.advance(watermark);
    }

    pub fn flush(&mut self) {
        self.writer.flush();
    }

    pub fn finish(self) -> io::Result<()> {
        self.writer.finish().map(drop)
    }
}

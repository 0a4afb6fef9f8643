//! Writes a trace. Events may be given in any order within a short horizon: the reader merges them.
//!
//! A chunk's content is its watermark, then four columns, each behind its length: definitions, and the events' times,
//! threads and bodies.

use std::io::{self, Write};

use serde::Serialize;

use crate::chunk::{self, FULL_BYTES, MAGIC, VERSION};
use crate::{Definition, Event, Item, Nanos, varint};

pub struct Writer<W> {
    output: W,
    /// The first failure. Nothing is written after it, so the file stays readable up to there.
    failure: Option<io::Error>,
    definitions: Vec<u8>,
    times: Vec<u8>,
    tids: Vec<u8>,
    bodies: Vec<u8>,
    last_time: Nanos,
    watermark: Nanos,
    scratch: Vec<u8>,
    chunk: Vec<u8>,
}

impl<W: Write> Writer<W> {
    pub fn new(mut output: W) -> io::Result<Writer<W>> {
        output.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())?;
        let [definitions, times, tids, bodies, scratch, chunk] = Default::default();
        let (last_time, watermark) = Default::default();
        Ok(Writer { output, failure: None, definitions, times, tids, bodies, last_time, watermark, scratch, chunk })
    }

    pub fn define(&mut self, definition: &Definition) {
        put_record(&mut self.definitions, &mut self.scratch, definition);
        self.flush_if_full();
    }

    pub fn event(&mut self, event: &Event) {
        varint::put(&mut self.times, varint::zigzag(event.time.0.wrapping_sub(self.last_time.0)));
        self.last_time = event.time;
        varint::put(&mut self.tids, event.tid.0.into());
        put_record(&mut self.bodies, &mut self.scratch, &event.what);
        self.flush_if_full();
    }

    /// Writes items that are in order of time, as a reader gives them. A gap ends a chunk.
    pub fn items(mut self, items: impl IntoIterator<Item = Item>) -> io::Result<W> {
        for item in items {
            match item {
                Item::Definition(definition) => self.define(&definition),
                Item::Event(event) => {
                    self.advance(event.time);
                    self.event(&event);
                }
                Item::Gap => self.flush(),
            }
        }
        self.finish()
    }

    /// Promises that events given from now on are, but for stragglers, no earlier than `watermark`.
    pub fn advance(&mut self, watermark: Nanos) {
        self.watermark = watermark;
    }

    fn flush_if_full(&mut self) {
        if self.definitions.len() + self.bodies.len() >= FULL_BYTES {
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        if self.definitions.is_empty() && self.bodies.is_empty() {
            return;
        }
        self.scratch.clear();
        varint::put(&mut self.scratch, self.watermark.0);
        for column in [&mut self.definitions, &mut self.times, &mut self.tids, &mut self.bodies] {
            varint::put_slice(&mut self.scratch, column);
            column.clear();
        }
        self.last_time = Nanos::ZERO;
        if self.failure.is_none() {
            chunk::pack(&self.scratch, &mut self.chunk);
            self.failure = self.output.write_all(&self.chunk).err();
        }
    }

    pub fn has_written_a_chunk(&self) -> bool {
        !self.chunk.is_empty()
    }

    pub fn finish(mut self) -> io::Result<W> {
        self.flush();
        self.failure.map_or(Ok(self.output), Err)
    }
}

fn put_record(column: &mut Vec<u8>, scratch: &mut Vec<u8>, record: &impl Serialize) {
    scratch.clear();
    postcard::to_extend(record, scratch).expect("the model always serialises");
    varint::put_slice(column, scratch);
}

//! Reads a trace as one stream in order of time: the super-trace.
//!
//! The kernel's records come by CPU and the agent's by thread. They wait here until a chunk's watermark shows that
//! nothing earlier can follow. Memory stays bounded whatever the file claims.

use std::collections::VecDeque;
use std::io::{self, Read};

use crate::chunk::{FULL_BYTES, MAGIC, Unpacked, Unpacker, VERSION};
use crate::merge::Merge;
use crate::{Definition, Event, Nanos, Tid, varint};

const MAX_WAITING_BYTES: usize = 64 << 20;
/// A record takes many times more room in memory than in the file. The writer stays within these limits: a
/// time takes ten bytes at most, and a body two at least.
const MAX_DEFINITION_BYTES: usize = 4 * FULL_BYTES;
const MAX_TIME_BYTES: usize = 5 * FULL_BYTES + 10;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("it is empty")]
    Empty,
    #[error("it is not a Contend recording")]
    NotARecording,
    #[error("it has format {0}, and this Contend reads format {VERSION}; install a newer one")]
    NewerFormat(u32),
    #[error(transparent)]
    Io(#[from] io::Error),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    Definition(Definition),
    Event(Event),
    /// Part of the file could not be read, so anything may have happened here.
    Gap,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Damage {
    pub chunks: u64,
    /// Of kinds that this version does not know.
    pub unknown_records: u64,
}

pub struct Reader<R> {
    input: Option<R>,
    definitions: VecDeque<Definition>,
    merge: Merge,
    watermark: Nanos,
    /// A gap comes once everything before it is out.
    is_gap_due: bool,
    skips_events: bool,
    damage: Damage,
    unpacker: Unpacker,
    content: Vec<u8>,
}

impl<R: Read> Reader<R> {
    pub fn new(mut input: R) -> Result<Reader<R>, ReadError> {
        let mut header = Vec::new();
        input.by_ref().take(16).read_to_end(&mut header)?;
        match header.strip_prefix(MAGIC).and_then(|rest| rest.try_into().ok()).map(u32::from_le_bytes) {
            None if header.is_empty() => return Err(ReadError::Empty),
            None | Some(0) => return Err(ReadError::NotARecording),
            Some(VERSION) => {}
            Some(version) => return Err(ReadError::NewerFormat(version)),
        }
        let (definitions, merge, watermark, is_gap_due, skips_events, damage, unpacker, content) = Default::default();
        Ok(Reader {
            input: Some(input),
            definitions,
            merge,
            watermark,
            is_gap_due,
            skips_events,
            damage,
            unpacker,
            content,
        })
    }

    /// Gives each step of every [`crate::What::Calls`] as an event, at its own place in time. Otherwise that is done only for
    /// batches that have marks.
    pub fn unbatched(mut self) -> Reader<R> {
        self.merge.unbatches = true;
        self
    }

    /// Gives only the definitions, and spends no time on events.
    pub fn definitions_only(self) -> Reader<R> {
        Reader { skips_events: true, ..self }
    }

    pub fn damage(&self) -> Damage {
        Damage { unknown_records: self.damage.unknown_records + self.merge.unknown_steps, ..self.damage }
    }

    fn read_chunk(&mut self) -> io::Result<()> {
        let Some(input) = &mut self.input else { return Ok(()) };
        let outcome = self.unpacker.unpack(input, &mut self.content);
        if !matches!(outcome, Ok(Unpacked::Content | Unpacked::Damaged)) {
            (self.input, self.watermark) = (None, Nanos(u64::MAX));
        }
        let is_whole = match outcome? {
            Unpacked::Content => self.decode().is_some(),
            Unpacked::End => true,
            Unpacked::Damaged | Unpacked::Broken => false,
        };
        self.damage.chunks += u64::from(!is_whole);
        self.is_gap_due = !is_whole;
        self.merge.sort();
        Ok(())
    }

    fn decode(&mut self) -> Option<()> {
        let mut content = &self.content[..];
        self.watermark = Nanos(varint::take(&mut content)?);
        let mut column = || varint::take_slice(&mut content);
        let [mut definitions, mut times, mut tids, mut bodies] = [column()?, column()?, column()?, column()?];
        if definitions.len() > MAX_DEFINITION_BYTES || times.len() > MAX_TIME_BYTES {
            return None;
        }
        while !definitions.is_empty() {
            match postcard::from_bytes(varint::take_slice(&mut definitions)?) {
                Ok(definition) => self.definitions.push_back(definition),
                Err(_) => self.damage.unknown_records += 1,
            }
        }
        let mut time = 0u64;
        while !bodies.is_empty() && !self.skips_events {
            time = time.wrapping_add(varint::unzigzag(varint::take(&mut times)?));
            let tid = Tid(varint::take(&mut tids)? as u32);
            match postcard::from_bytes(varint::take_slice(&mut bodies)?) {
                Ok(what) => self.merge.add(Event { time: Nanos(time), tid, what }),
                Err(_) => self.damage.unknown_records += 1,
            }
        }
        Some(())
    }
}

impl<R: Read> Iterator for Reader<R> {
    type Item = io::Result<Item>;

    #[inline]
    fn next(&mut self) -> Option<io::Result<Item>> {
        loop {
            if let Some(definition) = self.definitions.pop_front() {
                return Some(Ok(Item::Definition(definition)));
            }
            if let Some(event) = self.merge.next(if self.is_gap_due { Nanos(u64::MAX) } else { self.watermark }) {
                return Some(Ok(Item::Event(event)));
            }
            if std::mem::take(&mut self.is_gap_due) {
                return Some(Ok(Item::Gap));
            }
            // Letting half go at once keeps a file without watermarks from being sorted again at every chunk.
            if self.merge.bytes > MAX_WAITING_BYTES {
                self.watermark = self.merge.middle();
                continue;
            }
            self.input.as_ref()?;
            if let Err(error) = self.read_chunk() {
                return Some(Err(error));
            }
        }
    }
}

//! Reads a trace as one stream in order of time: the super-trace.
//!
//! The kernel's records come by CPU and the agent's by thread. They wait here until a chunk's watermark shows that
//! nothing earlier can follow. Memory stays bounded whatever the file claims.

use std::collections::VecDeque;
use std::io::{self, Read};

use crate::chunk::{FULL_BYTES, MAGIC, Unpacked, Unpacker, VERSION};
use crate::{Definition, Event, Nanos, Tid, What, varint};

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
    ready: VecDeque<Item>,
    /// Sorted.
    waiting: VecDeque<Event>,
    waiting_bytes: usize,
    watermark: Nanos,
    now: Nanos,
    damage: Damage,
    unpacker: Unpacker,
    content: Vec<u8>,
    unbatches: bool,
}

fn weight(event: &Event) -> usize {
    size_of::<Event>()
        + match &event.what {
            What::Calls(batch) => size_of_val(&**batch) + batch.bytes(),
            What::Sample(sample) => size_of_val(&**sample) + size_of_val(&sample.accesses[..]),
            What::Experiment(experiment) => {
                size_of_val(&**experiment) + size_of_val(&experiment.soloists[..]) + size_of_val(&experiment.blocks[..])
            }
            What::Usage(usage) => size_of_val(&**usage) + size_of_val(&usage.allowed_cpus[..]),
            What::Name(name) | What::Neighbour { name, .. } => name.len(),
            _ => 0,
        }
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
        let (ready, waiting, waiting_bytes, watermark, now, damage, unpacker, content) = Default::default();
        let (input, unbatches) = (Some(input), false);
        Ok(Reader { input, ready, waiting, waiting_bytes, watermark, now, damage, unpacker, content, unbatches })
    }

    /// Gives each step of a [`What::Calls`] as a [`What::Call`], at its own place in time.
    pub fn unbatched(self) -> Reader<R> {
        Reader { unbatches: true, ..self }
    }

    pub fn damage(&self) -> Damage {
        self.damage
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
        if !is_whole {
            self.damage.chunks += 1;
            while let Some(event) = self.release() {
                self.ready.push_back(Item::Event(event));
            }
            self.ready.push_back(Item::Gap);
        }
        // The sort is stable and finds the runs, so this is a merge.
        self.waiting.make_contiguous().sort_by_key(|event| event.time);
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
                Ok(definition) => self.ready.push_back(Item::Definition(definition)),
                Err(_) => self.damage.unknown_records += 1,
            }
        }
        let mut time = 0u64;
        while !bodies.is_empty() {
            let step = varint::take(&mut times)?;
            time = time.wrapping_add(step >> 1 ^ (step & 1).wrapping_neg());
            let tid = Tid(varint::take(&mut tids)? as u32);
            match postcard::from_bytes(varint::take_slice(&mut bodies)?) {
                Ok(What::Calls(batch)) if self.unbatches => {
                    for (time, step) in batch.steps() {
                        self.waiting_bytes += size_of::<Event>();
                        self.waiting.push_back(Event { time, tid, what: What::Call(step) });
                    }
                }
                Ok(what) => {
                    let event = Event { time: Nanos(time), tid, what };
                    self.waiting_bytes += weight(&event);
                    self.waiting.push_back(event);
                }
                Err(_) => self.damage.unknown_records += 1,
            }
        }
        Some(())
    }

    /// The earliest waiting event. A straggler is moved up to the present, so that time never runs back.
    fn release(&mut self) -> Option<Event> {
        let mut event = self.waiting.pop_front()?;
        self.waiting_bytes -= weight(&event);
        self.now = self.now.max(event.time);
        event.time = self.now;
        Some(event)
    }
}

impl<R: Read> Iterator for Reader<R> {
    type Item = io::Result<Item>;

    fn next(&mut self) -> Option<io::Result<Item>> {
        loop {
            if let Some(item) = self.ready.pop_front() {
                return Some(Ok(item));
            }
            // Letting half go at once keeps a file without watermarks from being sorted again at every chunk.
            if self.waiting_bytes > MAX_WAITING_BYTES {
                self.watermark = self.waiting[self.waiting.len() / 2].time;
            }
            if self.waiting.front().is_some_and(|event| event.time <= self.watermark) {
                return self.release().map(|event| Ok(Item::Event(event)));
            }
            self.input.as_ref()?;
            if let Err(error) = self.read_chunk() {
                return Some(Err(error));
            }
        }
    }
}

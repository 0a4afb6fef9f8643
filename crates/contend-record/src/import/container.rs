//! The two forms of `perf.data`. A file has its events in a header and its features at the end. A pipe has both as
//! records of perf's own, among the kernel's.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use super::Flaw;
use super::decompression::Decompressor;
use super::description::Description;
use crate::perf::fields::Fields;
use crate::perf::record::{HEADER_BYTES, Header};

const PIPE_HEADER_BYTES: u64 = 16;
const FILE_HEADER_BYTES: u64 = 104;
const LARGEST_SECTION: u64 = 64 << 20;

/// The kinds of record that perf adds to the kernel's.
mod own {
    pub const ATTRIBUTES: u32 = 64;
    pub const TRACING_DATA: u32 = 66;
    pub const BUILD_ID: u32 = 67;
    pub const FINISHED_ROUND: u32 = 68;
    pub const HARDWARE_TRACE: u32 = 71;
    pub const EVENT_UPDATE: u32 = 78;
    pub const FEATURE: u32 = 80;
    pub const COMPRESSED: u32 = 81;
    pub const COMPRESSED_ALIGNED: u32 = 83;
    /// Leaves room for kinds to come.
    pub const LAST: u32 = 127;
}

pub enum Step {
    /// One of the kernel's.
    Record,
    Round,
    End,
}

pub struct Container {
    pub description: Description,
    records: io::Take<BufReader<File>>,
    is_pipe: bool,
    decompressor: Decompressor,
    has_ended: bool,
}

fn read(input: &mut impl Read, bytes: &mut [u8], part: &'static str) -> Result<(), Flaw> {
    input
        .read_exact(bytes)
        .map_err(|cause| if cause.kind() == io::ErrorKind::UnexpectedEof { Flaw::Cut(part) } else { cause.into() })
}

fn recognise(start: &[u8]) -> Result<(), Flaw> {
    let is_archive = [&b"\x1f\x8b"[..], b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh", b"PK"]
        .iter()
        .any(|magic| start.starts_with(magic));
    Err(Flaw::Foreign(match start {
        b"PERFILE2" => return Ok(()),
        b"" => "empty",
        b"2ELIFREP" => "from a big-endian machine, which Contend cannot read",
        b"PERFFILE" => "in the format of perf before 3.4, which Contend cannot read",
        _ if is_archive => "an archive or a compressed copy. Unpack it first",
        _ => "not a perf.data file. Make one with perf record",
    }))
}

fn section(file: &File, place: Option<(u64, u64)>, part: &'static str) -> Result<Vec<u8>, Flaw> {
    let (offset, size) = place.ok_or(Flaw::Cut(part))?;
    if offset.saturating_add(size) > file.metadata()?.len() {
        return Err(Flaw::Cut(part));
    }
    if size > LARGEST_SECTION {
        return Err(Flaw::TooMuch(LARGEST_SECTION as usize, "bytes in one part of its header"));
    }
    let mut bytes = vec![0; size as usize];
    file.read_exact_at(&mut bytes, offset)?;
    Ok(bytes)
}

fn place(fields: &mut Fields<'_>) -> Option<(u64, u64)> {
    fields.word().zip(fields.word())
}

impl Container {
    pub fn open(mut file: File) -> Result<Container, Flaw> {
        let (mut start, mut size, mut description) = (Vec::new(), [0; 8], Description::default());
        (&file).take(8).read_to_end(&mut start)?;
        recognise(&start)?;
        read(&mut file, &mut size, "its header")?;
        let is_pipe = u64::from_le_bytes(size) == PIPE_HEADER_BYTES;
        let length = match u64::from_le_bytes(size) {
            PIPE_HEADER_BYTES => u64::MAX,
            FILE_HEADER_BYTES => {
                // Its features come last, and are needed first.
                if !file.metadata()?.is_file() {
                    let mut copy = tempfile::tempfile()?;
                    io::copy(&mut start.chain(&size[..]).chain(&file), &mut copy)?;
                    file = copy;
                }
                read_header(&mut file, &mut description)?
            }
            _ => return Err(Flaw::Damaged("its header has the wrong size")),
        };
        let records = BufReader::with_capacity(1 << 16, file).take(length);
        Ok(Container { description, records, is_pipe, decompressor: Decompressor::default(), has_ended: false })
    }

    pub fn next(&mut self, record: &mut Vec<u8>) -> Result<Step, Flaw> {
        loop {
            let is_inner = self.decompressor.next(record)?;
            if !is_inner && !self.read_record(record)? {
                if std::mem::replace(&mut self.has_ended, true) {
                    return Ok(Step::End);
                }
                self.description.lacks_last_block = self.decompressor.end();
                continue;
            }
            let (header, mut body) = (Header::of(record).expect("a whole record"), Fields(&record[HEADER_BYTES..]));
            let understood = match header.kind {
                0 | own::LAST.. => return Err(Flaw::Damaged("a record is of no known kind")),
                ..own::ATTRIBUTES => return Ok(Step::Record),
                _ if is_inner => Some(()),
                // Decompressed records come out later than the rounds that they were written in.
                own::FINISHED_ROUND if !self.decompressor.is_used() => return Ok(Step::Round),
                own::ATTRIBUTES => Some(self.description.add_event_record(body.0)?),
                own::BUILD_ID => self.description.add_build_id(record),
                own::EVENT_UPDATE => self.description.update_event(body),
                own::FEATURE => body.word().and_then(|feature| self.description.add_feature(feature, body.0)),
                own::COMPRESSED => Some(body.0).map(|bytes| self.decompressor.feed(bytes)),
                own::COMPRESSED_ALIGNED => {
                    body.word().and_then(|size| body.bytes(size)).map(|bytes| self.decompressor.feed(bytes))
                }
                own::TRACING_DATA => self.skip(body.half().map(u64::from))?,
                own::HARDWARE_TRACE => {
                    self.description.has_hardware_trace = true;
                    self.skip(body.word())?
                }
                _ => Some(()),
            };
            understood.ok_or(Flaw::Damaged("one of perf's own records is too short"))?;
        }
    }

    /// Passes over data that follows a record without being counted in its size.
    fn skip(&mut self, size: Option<u64>) -> Result<Option<()>, Flaw> {
        let Some(size) = size else { return Ok(None) };
        let skipped = io::copy(&mut (&mut self.records).take(size), &mut io::sink())?;
        if skipped < size { Err(Flaw::Cut("its records")) } else { Ok(Some(())) }
    }

    fn read_record(&mut self, record: &mut Vec<u8>) -> Result<bool, Flaw> {
        if self.records.fill_buf()?.is_empty() {
            return if self.is_pipe || self.records.limit() == 0 { Ok(false) } else { Err(Flaw::Cut("its records")) };
        }
        record.resize(HEADER_BYTES, 0);
        read(&mut self.records, record, "its records")?;
        let size = Header::of(record).map(|header| header.size).filter(|size| *size >= HEADER_BYTES);
        record.resize(size.ok_or(Flaw::Damaged("a record is shorter than its own header"))?, 0);
        read(&mut self.records, &mut record[HEADER_BYTES..], "its records").map(|()| true)
    }
}

/// Leaves the file at its records, and returns their length.
fn read_header(file: &mut File, description: &mut Description) -> Result<u64, Flaw> {
    const PLACE_BYTES: usize = 16;
    let header = section(file, Some((PIPE_HEADER_BYTES, FILE_HEADER_BYTES - PIPE_HEADER_BYTES)), "its header")?;
    let mut fields = Fields(&header);
    let entry_size = fields.word().filter(|size| (80..=4096).contains(size));
    let entry_size = entry_size.ok_or(Flaw::Damaged("its header gives events an impossible size"))? as usize;
    let (events, (start, length), _) = (place(&mut fields), place(&mut fields).unwrap_or_default(), place(&mut fields));
    if length == 0 {
        return Err(Flaw::Foreign("unfinished: perf record was killed, or is still running"));
    }
    for entry in section(file, events, "its list of events")?.chunks_exact(entry_size) {
        let (attributes, ids) = entry.split_at(entry_size - PLACE_BYTES);
        description.add_event(attributes, &section(file, place(&mut Fields(ids)), "its list of events")?)?;
    }
    let present: Vec<u64> = (0..256).filter(|bit| fields.0[*bit as usize / 8] >> (bit % 8) & 1 == 1).collect();
    let table =
        section(file, Some((start.saturating_add(length), (PLACE_BYTES * present.len()) as u64)), "its records")?;
    for (feature, entry) in present.into_iter().zip(table.as_chunks::<PLACE_BYTES>().0) {
        let place = place(&mut Fields(entry));
        if Description::uses(feature) {
            let bytes = section(file, place, "its closing part")?;
            description.add_feature(feature, &bytes).ok_or(Flaw::Damaged("its closing part is garbled"))?;
        } else {
            section(file, place.map(|(offset, size)| (offset.saturating_add(size), 0)), "its closing part")?;
        }
    }
    file.seek(SeekFrom::Start(start))?;
    Ok(length)
}

//! Parses the kernel's perf records, from a ring or from a `perf.data` file. An event's attributes decide their fields.

use std::ops::Range;

use contend_trace::{Cpu, Pid, Tid};
use perf_event_open_sys::bindings as sys;

use super::Attributes;
use super::fields::{Fields, halves};
pub use super::sample::Sample;

/// What a record that is not a sample may end with, in order.
const TRAILER: u32 = sys::PERF_SAMPLE_TID
    | sys::PERF_SAMPLE_TIME
    | sys::PERF_SAMPLE_ID
    | sys::PERF_SAMPLE_STREAM_ID
    | sys::PERF_SAMPLE_CPU
    | sys::PERF_SAMPLE_IDENTIFIER;
pub const HEADER_BYTES: usize = 8;

/// The attributes that decide which fields an event's records have.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Layout {
    fields: u64,
    has_trailer: bool,
    pub(super) read_format: u64,
    pub(super) branch_format: u64,
    pub(super) user_registers: u64,
    pub(super) interrupt_registers: u64,
}

/// The time, thread and process are zero where the event did not ask for them.
pub struct Record<'a> {
    pub time: u64,
    pub pid: Pid,
    pub tid: Tid,
    pub cpu: Option<Cpu>,
    pub body: Body<'a>,
}

pub enum Body<'a> {
    Fork {
        parent_pid: Pid,
        parent_tid: Tid,
    },
    Exit,
    Name {
        name: &'a [u8],
        is_exec: bool,
    },
    Mapping(Mapping<'a>),
    SwitchIn,
    SwitchOut {
        still_runnable: bool,
    },
    Sample(Sample<'a>),
    /// Records for which the ring had no room.
    Lost(u64),
    /// Samples that the hardware took, and the kernel could not deliver.
    LostSamples(u64),
    /// The kernel stopped the copy of an event with this id for firing too often, or started it again.
    Throttle {
        stream: u64,
        on: bool,
    },
    /// A kind that says nothing of use here.
    Other,
}

pub struct Mapping<'a> {
    pub range: Range<u64>,
    pub offset: u64,
    pub inode: Option<u64>,
    pub build_id: Option<&'a [u8]>,
    pub is_code: bool,
    pub is_kernel: bool,
    pub path: &'a [u8],
}

impl Mapping<'_> {
    /// Otherwise it holds generated code.
    pub fn is_file(&self) -> bool {
        (self.path.starts_with(b"/") && !self.path.starts_with(b"//")) || self.path == b"[vdso]"
    }
}

/// The start of every record.
#[derive(Clone, Copy)]
pub struct Header {
    pub kind: u32,
    pub flags: u32,
    /// Of the whole record.
    pub size: usize,
}

impl Header {
    #[inline]
    pub fn of(record: &[u8]) -> Option<Header> {
        let (kind, rest) = Fields(record).halves()?;
        Some(Header { kind, flags: rest & 0xffff, size: (rest >> 16) as usize })
    }

    pub(super) fn mode(self) -> u32 {
        self.flags & sys::PERF_RECORD_MISC_CPUMODE_MASK
    }

    pub(super) fn is_user(self) -> bool {
        self.mode() == sys::PERF_RECORD_MISC_USER
    }
}

/// The bounds of each whole record from `start` on.
pub fn split(bytes: &[u8], mut start: usize) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let size = Header::of(bytes.get(start..)?)?.size;
        start += size;
        (size >= HEADER_BYTES && start <= bytes.len()).then(|| start - size..start)
    })
}

impl Layout {
    pub fn of(attributes: &Attributes) -> Layout {
        Layout {
            fields: attributes.sample_type,
            has_trailer: attributes.sample_id_all() == 1,
            read_format: attributes.read_format,
            branch_format: attributes.branch_sample_type,
            user_registers: attributes.sample_regs_user,
            interrupt_registers: attributes.sample_regs_intr,
        }
    }

    /// Whether samples have any of these `PERF_SAMPLE_` fields.
    #[inline]
    pub fn has(&self, fields: u32) -> bool {
        self.count(fields) > 0
    }

    #[inline]
    fn count(&self, fields: u32) -> usize {
        (self.fields & u64::from(fields)).count_ones() as usize
    }

    /// One of the fields that say who wrote a record, and when. They open a sample, and close any other record.
    #[inline]
    fn stamp(&self, record: &[u8], field: u32) -> Option<u64> {
        const LEADING: [u32; 8] = [
            sys::PERF_SAMPLE_IDENTIFIER,
            sys::PERF_SAMPLE_IP,
            sys::PERF_SAMPLE_TID,
            sys::PERF_SAMPLE_TIME,
            sys::PERF_SAMPLE_ADDR,
            sys::PERF_SAMPLE_ID,
            sys::PERF_SAMPLE_STREAM_ID,
            sys::PERF_SAMPLE_CPU,
        ];
        let at = match Header::of(record).filter(|_| self.has(field))?.kind {
            sys::PERF_RECORD_SAMPLE => {
                HEADER_BYTES + 8 * self.count(LEADING.into_iter().take_while(|other| *other != field).sum())
            }
            _ if !self.has_trailer => return None,
            // The trailer's fields come in the order of their bits.
            _ => record.len().checked_sub(8 * self.count(TRAILER & !(field - 1))).filter(|at| *at >= HEADER_BYTES)?,
        };
        Fields(record.get(at..)?).word()
    }

    #[inline]
    pub fn time(&self, record: &[u8]) -> Option<u64> {
        self.stamp(record, sys::PERF_SAMPLE_TIME)
    }

    /// Which event wrote the record. The events of one file keep this in the same place, whatever their other fields.
    pub fn id(&self, record: &[u8]) -> Option<u64> {
        self.stamp(record, sys::PERF_SAMPLE_IDENTIFIER).or_else(|| self.stamp(record, sys::PERF_SAMPLE_ID))
    }

    /// None if the record is too short for its fields.
    #[inline]
    pub fn parse<'a>(&self, record: &'a [u8]) -> Option<Record<'a>> {
        let header @ Header { kind, flags, .. } = Header::of(record)?;
        let trailer = if self.has_trailer && kind != sys::PERF_RECORD_SAMPLE { 8 * self.count(TRAILER) } else { 0 };
        let mut fields = Fields(record.get(HEADER_BYTES..record.len().checked_sub(trailer)?)?);
        let (mut pid, mut tid) = halves(self.stamp(record, sys::PERF_SAMPLE_TID).unwrap_or(0));
        let body = match kind {
            sys::PERF_RECORD_SWITCH | sys::PERF_RECORD_SWITCH_CPU_WIDE => {
                match flags & sys::PERF_RECORD_MISC_SWITCH_OUT {
                    0 => Body::SwitchIn,
                    _ => Body::SwitchOut { still_runnable: flags & sys::PERF_RECORD_MISC_SWITCH_OUT_PREEMPT != 0 },
                }
            }
            sys::PERF_RECORD_SAMPLE => Body::Sample(Sample::parse(self, header, fields)?),
            sys::PERF_RECORD_FORK | sys::PERF_RECORD_EXIT => {
                let (parent_pid, parent_tid);
                ((pid, parent_pid), (tid, parent_tid)) = (fields.halves()?, fields.halves()?);
                match kind {
                    sys::PERF_RECORD_EXIT => Body::Exit,
                    _ => Body::Fork { parent_pid: Pid(parent_pid), parent_tid: Tid(parent_tid) },
                }
            }
            sys::PERF_RECORD_COMM => {
                (pid, tid) = fields.halves()?;
                Body::Name { name: fields.text(), is_exec: flags & sys::PERF_RECORD_MISC_COMM_EXEC != 0 }
            }
            sys::PERF_RECORD_MMAP | sys::PERF_RECORD_MMAP2 => {
                (pid, tid) = fields.halves()?;
                Body::Mapping(mapping(header, fields)?)
            }
            sys::PERF_RECORD_LOST => Body::Lost(fields.word().and(fields.word())?),
            sys::PERF_RECORD_LOST_SAMPLES => Body::LostSamples(fields.word()?),
            sys::PERF_RECORD_THROTTLE | sys::PERF_RECORD_UNTHROTTLE => {
                Body::Throttle { stream: fields.words(2).and(fields.word())?, on: kind == sys::PERF_RECORD_THROTTLE }
            }
            _ => Body::Other,
        };
        let cpu = self.stamp(record, sys::PERF_SAMPLE_CPU).map(|word| Cpu(word as u32));
        Some(Record { time: self.time(record).unwrap_or(0), pid: Pid(pid), tid: Tid(tid), cpu, body })
    }
}

fn mapping(header: Header, mut fields: Fields<'_>) -> Option<Mapping<'_>> {
    let (start, length, offset) = (fields.word()?, fields.word()?, fields.word()?);
    let (mut inode, mut build_id) = (None, None);
    if header.kind == sys::PERF_RECORD_MMAP2 {
        let file = fields.words(4)?;
        match header.flags & sys::PERF_RECORD_MISC_MMAP_BUILD_ID {
            0 => inode = Fields(&file[8..]).word(),
            _ => build_id = file[4..24].get(..file[0].into()),
        }
    }
    let (is_code, is_kernel) = (header.flags & sys::PERF_RECORD_MISC_MMAP_DATA == 0, !header.is_user());
    let range = start..start.saturating_add(length);
    Some(Mapping { range, offset, inode, build_id, is_code, is_kernel, path: fields.text() })
}

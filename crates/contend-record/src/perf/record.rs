//! Parses the kernel's perf records, for the fields that our events ask for.

use std::ops::Range;

use contend_code::{Access, Function, Registers};
use contend_symbols::Start;
use contend_trace::{Pid, Tid};
use perf_event_open_sys::bindings as sys;

use crate::program::memory::Memory;

pub const SAMPLE_FIELDS: u64 = (sys::PERF_SAMPLE_TID
    | sys::PERF_SAMPLE_TIME
    | sys::PERF_SAMPLE_ADDR
    | sys::PERF_SAMPLE_REGS_USER
    | sys::PERF_SAMPLE_STACK_USER) as u64;
/// The sixteen general registers and the instruction pointer.
pub const REGISTER_MASK: u64 = 0xff_01ff;

pub struct Record<'a> {
    pub time: u64,
    pub pid: Pid,
    pub tid: Tid,
    pub body: Body<'a>,
}

pub enum Body<'a> {
    Fork { parent_pid: Pid, parent_tid: Tid },
    Exit,
    Name { name: &'a [u8], is_exec: bool },
    Mapping { range: Range<u64>, offset: u64, inode: u64, path: &'a [u8] },
    SwitchIn,
    SwitchOut { still_runnable: bool },
    Sample(Snapshot<'a>),
    Lost(u64),
}

/// A thread's user-level state at a sample.
pub struct Snapshot<'a> {
    /// What faulted or was watched; zero for a sample of the clock.
    pub address: u64,
    pub ip: u64,
    pub registers: Registers,
    stack: &'a [u8],
}

impl Snapshot<'_> {
    pub fn start(&self) -> Start {
        Start { ip: self.ip, sp: self.registers.0[4], bp: Some(self.registers.0[5]), ip_is_return_address: false }
    }

    /// The addresses that the instructions around the sample use.
    ///
    /// A leaf function may keep its pointers below the stack pointer, where the kernel's copy does not reach. Those are
    /// read from the live stack, if the same frame is still there.
    pub fn accesses(&self, function: &Function, memory: Option<&Memory>) -> Vec<Access> {
        const RED_ZONE: u64 = 128;
        let (sp, red_zone) = (self.start().sp, std::cell::OnceCell::new());
        let read_red_zone = || {
            let words = memory?.read_words(sp.checked_sub(RED_ZONE)?, RED_ZONE as usize + 16);
            (words.get(16..)? == [self.stack_word(sp)?, self.stack_word(sp + 8)?]).then_some(words)
        };
        let below = |address: u64| {
            red_zone.get_or_init(read_red_zone).as_ref()?.get(address.checked_sub(sp - RED_ZONE)? as usize / 8).copied()
        };
        function.accesses(self.ip, &self.registers, &|address| {
            if address < sp { below(address) } else { self.stack_word(address) }
        })
    }

    pub fn stack_word(&self, address: u64) -> Option<u64> {
        Fields(self.stack.get(address.checked_sub(self.start().sp)? as usize..)?).word()
    }
}

struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn word(&mut self) -> Option<u64> {
        Some(u64::from_ne_bytes(self.0.split_off(..8)?.try_into().ok()?))
    }

    fn halves(&mut self) -> Option<(u32, u32)> {
        self.word().map(|word| (word as u32, (word >> 32) as u32))
    }

    fn text(&self) -> Option<&'a [u8]> {
        self.0.split(|&byte| byte == 0).next()
    }
}

/// The bounds of each whole record from `start` on.
pub fn split(bytes: &[u8], mut start: usize) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let size = (Fields(bytes.get(start..)?).word()? >> 48) as usize;
        start += size;
        (size >= 8 && start <= bytes.len()).then(|| start - size..start)
    })
}

/// A sample begins with its thread and time, and every other record ends with them.
fn stamp(record: &[u8]) -> Option<((u32, u32), u64)> {
    let is_sample = Fields(record).halves()?.0 == sys::PERF_RECORD_SAMPLE;
    let mut fields = Fields(record.get(if is_sample { 8 } else { record.len().checked_sub(16)? }..)?);
    Some((fields.halves()?, fields.word()?))
}

pub fn time(record: &[u8]) -> Option<u64> {
    Some(stamp(record)?.1)
}

pub fn parse(record: &[u8]) -> Option<Record<'_>> {
    let mut fields = Fields(record);
    let ((kind, flags), ((mut pid, mut tid), time)) = (fields.halves()?, stamp(record)?);
    let body = match kind {
        sys::PERF_RECORD_SWITCH if flags & sys::PERF_RECORD_MISC_SWITCH_OUT == 0 => Body::SwitchIn,
        sys::PERF_RECORD_SWITCH => {
            Body::SwitchOut { still_runnable: flags & sys::PERF_RECORD_MISC_SWITCH_OUT_PREEMPT != 0 }
        }
        sys::PERF_RECORD_SAMPLE => Body::Sample(snapshot(Fields(record.get(24..)?))?),
        sys::PERF_RECORD_FORK | sys::PERF_RECORD_EXIT => {
            let (parent_pid, parent_tid);
            ((pid, parent_pid), (tid, parent_tid)) = (fields.halves()?, fields.halves()?);
            if kind == sys::PERF_RECORD_EXIT {
                Body::Exit
            } else {
                Body::Fork { parent_pid: Pid(parent_pid), parent_tid: Tid(parent_tid) }
            }
        }
        sys::PERF_RECORD_COMM => {
            (pid, tid) = fields.halves()?;
            Body::Name { name: fields.text()?, is_exec: flags & sys::PERF_RECORD_MISC_COMM_EXEC != 0 }
        }
        sys::PERF_RECORD_MMAP2 => {
            let [_ids, start, length, offset, _device, inode, _generation, _flags] = [(); 8].map(|()| fields.word());
            Body::Mapping {
                range: start?..start?.checked_add(length?)?,
                offset: offset?,
                inode: inode?,
                path: fields.text()?,
            }
        }
        sys::PERF_RECORD_LOST => Body::Lost(fields.word().and(fields.word())?),
        _ => return None,
    };
    Some(Record { time, pid: Pid(pid), tid: Tid(tid), body })
}

fn snapshot(mut fields: Fields<'_>) -> Option<Snapshot<'_>> {
    let address = fields.word()?;
    fields.word().filter(|&abi| abi == sys::PERF_SAMPLE_REGS_ABI_64.into())?;
    let [ax, bx, cx, dx, si, di, bp, sp, ip] = [(); 9].map(|()| fields.word());
    let mut registers = Registers([0; 16]);
    registers.0[..8].copy_from_slice(&[ax?, cx?, dx?, bx?, sp?, bp?, si?, di?]);
    for register in &mut registers.0[8..] {
        *register = fields.word()?;
    }
    let room = fields.word()? as usize;
    let copied = fields.0.split_off(..room)?;
    let stack = copied.get(..fields.word().unwrap_or(0) as usize)?;
    Some(Snapshot { address, ip: ip?, registers, stack })
}

//! The raw records that a thread writes to its ring. Times are in ticks of the agent's clock.

/// The most stack words that follow a [`Record::Stack`].
pub const STACK_WORDS: usize = 384;

/// The site under which a thread sends its stack as it starts another, which may use its local variables.
pub const SPAWN_SITE: u32 = 1;

/// The family of a hooked call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Mutex,
    ReadLock,
    WriteLock,
    SpinLock,
    Condition,
    Barrier,
    Semaphore,
    Join,
    Futex,
    Read,
    Write,
    Sync,
    Map,
}

impl Class {
    pub fn from_number(number: u8) -> Option<Class> {
        use Class::*;
        [Mutex, ReadLock, WriteLock, SpinLock, Condition, Barrier, Semaphore, Join, Futex, Read, Write, Sync, Map]
            .get(usize::from(number))
            .copied()
    }
}

/// `site` stands for a call stack: the latest [`Record::Stack`] of the same thread with that `site`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Record {
    /// Followed by the stack from `sp` up, in which every word that cannot be an address is zero.
    Stack {
        site: u32,
        callee: u64,
        ip: u64,
        sp: u64,
        bp: u64,
    },
    /// One call, standing for `count` calls that took `weight` ticks together.
    Wait {
        class: Class,
        site: u32,
        object: u64,
        detail: u64,
        start: u64,
        end: u64,
        weight: u64,
        count: u32,
    },
    /// A release, signal or post that may have ended a wait. `cost` ticks went into it and those it stands for.
    Wake {
        class: Class,
        site: u32,
        object: u64,
        time: u64,
        cost: u64,
        everyone: bool,
    },
    /// `passes` passes of a block. `company` has a bit for each other counter that moved, and `outside` ticks were
    /// spent in hooked calls.
    Strip {
        block: u32,
        start: u64,
        ticks: u32,
        outside: u32,
        passes: u32,
        company: u32,
    },
    Hold {
        start: u64,
        end: u64,
    },
    Allocate {
        site: u32,
        address: u64,
        size: u64,
        time: u64,
    },
    Free {
        address: u64,
        time: u64,
    },
    /// The start of a socket's own `sockaddr` and of its peer's. `object` is as in the waits on it.
    Socket {
        object: u64,
        addresses: [[u64; 3]; 2],
    },
}

fn pair(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

impl Record {
    /// Hands `write` the record's words. Bits 16 to 31 of the first are left to the ring.
    #[inline(always)]
    pub(crate) fn encode<T>(&self, write: impl FnOnce(&[u64]) -> T) -> T {
        let head = |kind: u32, class: u32, id: u32| pair(kind | class << 8, id);
        match *self {
            Record::Stack { site, callee, ip, sp, bp } => write(&[head(1, 0, site), callee, ip, sp, bp]),
            Record::Wait { class, site, object, detail, start, end, weight, count } => {
                write(&[head(2, class as u32, site), object, detail, start, end, weight, count.into()])
            }
            Record::Wake { class, site, object, time, cost, everyone } => {
                write(&[head(3, class as u32, site), object, time, cost, everyone.into()])
            }
            Record::Strip { block, start, ticks, outside, passes, company } => {
                write(&[head(4, 0, block), start, pair(ticks, outside), pair(passes, company)])
            }
            Record::Hold { start, end } => write(&[head(5, 0, 0), start, end]),
            Record::Allocate { site, address, size, time } => write(&[head(6, 0, site), address, size, time]),
            Record::Socket { object, addresses: [[a, b, c], [d, e, f]] } => {
                write(&[head(8, 0, 0), object, a, b, c, d, e, f])
            }
            Record::Free { address, time } => write(&[head(7, 0, 0), address, time]),
        }
    }

    /// The record at the start of `words`, and the words that trail it.
    pub(crate) fn decode(words: &[u64]) -> Option<(Record, &[u64])> {
        let (&head, body) = words.split_first()?;
        let (class, site) = (Class::from_number((head >> 8) as u8)?, (head >> 32) as u32);
        let record = match (head as u8, body) {
            (1, &[callee, ip, sp, bp, ref stack @ ..]) => {
                return Some((Record::Stack { site, callee, ip, sp, bp }, stack));
            }
            (2, &[object, detail, start, end, weight, count]) => {
                Record::Wait { class, site, object, detail, start, end, weight, count: count as u32 }
            }
            (3, &[object, time, cost, all]) => Record::Wake { class, site, object, time, cost, everyone: all != 0 },
            (4, &[start, times, work]) => Record::Strip {
                block: site,
                start,
                ticks: times as u32,
                outside: (times >> 32) as u32,
                passes: work as u32,
                company: (work >> 32) as u32,
            },
            (5, &[start, end]) => Record::Hold { start, end },
            (6, &[address, size, time]) => Record::Allocate { site, address, size, time },
            (7, &[address, time]) => Record::Free { address, time },
            (8, &[object, a, b, c, d, e, f]) => Record::Socket { object, addresses: [[a, b, c], [d, e, f]] },
            _ => return None,
        };
        Some((record, &[]))
    }
}

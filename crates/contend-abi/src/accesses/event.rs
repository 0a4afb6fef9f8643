//! The records of a thread's stream that are not plain blocks.
//!
//! An event's header word is negative. From the top it holds a one, the kind, the record's length, a shape and a number.

use core::ops::Range;

/// The most of a stack that an event carries.
pub const LONGEST_STACK: usize = 1016;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StreamId(pub u32);

/// The point at which `stream` has passed its `count`-th [`Event::Release`], counted from one, or has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    pub stream: StreamId,
    pub count: u32,
}

impl Moment {
    pub fn pack(moment: Option<Moment>) -> u64 {
        moment.map_or(0, |moment| u64::from(moment.stream.0) << 32 | u64::from(moment.count))
    }

    pub fn unpack(word: u64) -> Option<Moment> {
        (word != 0).then_some(Moment { stream: StreamId((word >> 32) as u32), count: word as u32 })
    }
}

/// The registers just after a call has returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Caller<'a> {
    pub ip: u64,
    pub sp: u64,
    pub fp: u64,
    /// The stack from `sp` up. It is empty if the thread has already sent one for this `ip` and `sp`.
    pub stack: &'a [u64],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event<'a> {
    /// The first record of every stream.
    Start {
        core: u32,
        after: Option<Moment>,
        stack: Range<u64>,
    },
    /// The thread may use only some of the cores, and is on this one.
    Moved {
        core: u32,
    },
    Named {
        name: [u8; 16],
    },
    /// Comes before the `Release` that starts a thread.
    Spawn {
        caller: Caller<'a>,
    },
    /// Lets another thread go on: a new thread or process, a futex wake, an exec or an exit.
    Release,
    /// Enters a system call that may block.
    Sleep,
    /// Leaves that call. What it waited for was published before this.
    Resume {
        after: Option<Moment>,
    },
    Yield,
    /// A string instruction: `block` ran `times` times, and each time `step` was added to the record's two addresses.
    Repeat {
        block: u32,
        times: u64,
        step: i64,
        record: [u64; 3],
    },
    /// A masked move, gather or scatter: `block` made its one access at each of these addresses.
    Lanes {
        block: u32,
        lanes: Lanes<'a>,
    },
    Allocate {
        address: u64,
        size: u64,
        caller: Caller<'a>,
    },
    Free {
        address: u64,
    },
    /// Anonymous memory that no allocator asked for.
    Map {
        range: Range<u64>,
        caller: Caller<'a>,
    },
    Unmap {
        range: Range<u64>,
    },
}

const START: u64 = 0;
const MOVED: u64 = 1;
const NAMED: u64 = 2;
const RELEASE: u64 = 3;
const SLEEP: u64 = 4;
const RESUME: u64 = 5;
const YIELD: u64 = 6;
const REPEAT: u64 = 7;
const LANES: u64 = 8;
const ALLOCATE: u64 = 9;
const FREE: u64 = 10;
const MAP: u64 = 11;
const UNMAP: u64 = 12;
const SPAWN: u64 = 13;

const fn header(kind: u64, length: usize, shape: u64, number: u32) -> u64 {
    1 << 63 | kind << 56 | (length as u64) << 46 | shape << 32 | number as u64
}

/// Heads the address, the size and the three registers of a caller without its stack.
pub const ALLOCATE_HEADER: u64 = header(ALLOCATE, 6, 0, 0);
/// Heads the address that is freed.
pub const FREE_HEADER: u64 = header(FREE, 2, 0, 0);

/// Heads the first address of each of two operands, and the first operand's address after the last element.
pub const fn repeat_header(block: u32, element_bytes: usize) -> u64 {
    header(REPEAT, 4, element_bytes as u64, block)
}

/// What is added to a vector's base address for each lane, in units of the stride.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Indices {
    LaneNumbers,
    Dwords,
    Qwords,
}

impl Indices {
    pub const fn record_words(self) -> usize {
        if matches!(self, Indices::LaneNumbers) { 3 } else { 11 }
    }
}

/// Heads a base address, a mask, and any vector of indices.
pub const fn lanes_header(block: u32, lanes: usize, stride: usize, indices: Indices) -> u64 {
    let shape = (lanes as u64 - 1) | (stride.ilog2() as u64) << 6 | (indices as u64) << 9;
    header(LANES, indices.record_words(), shape, block)
}

/// The addresses of a vector's active lanes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lanes<'a> {
    base: u64,
    mask: u64,
    shift: u32,
    indices: Indices,
    vector: &'a [u64],
}

impl Iterator for Lanes<'_> {
    type Item = u64;

    fn next(&mut self) -> Option<u64> {
        let lane = (self.mask != 0).then_some(self.mask.trailing_zeros() as usize)?;
        self.mask &= self.mask - 1;
        let index = match self.indices {
            Indices::LaneNumbers => lane as u64,
            Indices::Dwords => (self.vector.get(lane / 2)? >> (lane % 2 * 32)) as i32 as u64,
            Indices::Qwords => *self.vector.get(lane)?,
        };
        Some(self.base.wrapping_add(index << self.shift))
    }
}

impl<'a> Event<'a> {
    /// The event at the start of `words`, and its length.
    pub fn decode(words: &'a [u64]) -> Option<(Event<'a>, usize)> {
        let header = *words.first().filter(|&&header| (header as i64) < 0)?;
        let (length, shape, number) = ((header >> 46 & 0x3ff) as usize, header >> 32 & 0x3fff, header as u32);
        let event = match (header >> 56 & 0x7f, words.get(1..length)?) {
            (START, &[after, low, high]) => {
                Event::Start { core: number, after: Moment::unpack(after), stack: low..high }
            }
            (MOVED, []) => Event::Moved { core: number },
            (NAMED, &[low, high]) => Event::Named { name: (u128::from(high) << 64 | u128::from(low)).to_le_bytes() },
            (SPAWN, &[ip, sp, fp, ref stack @ ..]) => Event::Spawn { caller: Caller { ip, sp, fp, stack } },
            (RELEASE, []) => Event::Release,
            (SLEEP, []) => Event::Sleep,
            (RESUME, &[after]) => Event::Resume { after: Moment::unpack(after) },
            (YIELD, []) => Event::Yield,
            (REPEAT, &[first, second, end]) => {
                let distance = end.wrapping_sub(first) as i64;
                let (times, step) = (distance.unsigned_abs().checked_div(shape)?, distance.signum() * shape as i64);
                Event::Repeat { block: number, times, step, record: [number.into(), first, second] }
            }
            (LANES, &[base, mask, ref vector @ ..]) => {
                let indices = *[Indices::LaneNumbers, Indices::Dwords, Indices::Qwords].get(shape as usize >> 9)?;
                let (mask, shift) = (mask & u64::MAX >> (63 - (shape & 63)), (shape >> 6 & 7) as u32);
                Event::Lanes { block: number, lanes: Lanes { base, mask, shift, indices, vector } }
            }
            (ALLOCATE, &[address, size, ip, sp, fp, ref stack @ ..]) => {
                Event::Allocate { address, size, caller: Caller { ip, sp, fp, stack } }
            }
            (FREE, &[address]) => Event::Free { address },
            (MAP, &[start, end, ip, sp, fp, ref stack @ ..]) => {
                Event::Map { range: start..end, caller: Caller { ip, sp, fp, stack } }
            }
            (UNMAP, &[start, end]) => Event::Unmap { range: start..end },
            _ => return None,
        };
        Some((event, length))
    }

    /// Hands the event's words to `put`. Translated code writes `Repeat` and `Lanes` itself, so those have none.
    #[inline]
    pub fn encode(&self, mut put: impl FnMut(u64)) {
        let mut write = |kind, number, fields: &[u64], stack: &[u64]| {
            let stack = &stack[..stack.len().min(LONGEST_STACK)];
            put(header(kind, 1 + fields.len() + stack.len(), 0, number));
            fields.iter().chain(stack).for_each(|&word| put(word));
        };
        match *self {
            Event::Start { core, after, ref stack } => {
                write(START, core, &[Moment::pack(after), stack.start, stack.end], &[]);
            }
            Event::Moved { core } => write(MOVED, core, &[], &[]),
            Event::Named { name } => {
                let name = u128::from_le_bytes(name);
                write(NAMED, 0, &[name as u64, (name >> 64) as u64], &[]);
            }
            Event::Spawn { caller: Caller { ip, sp, fp, stack } } => write(SPAWN, 0, &[ip, sp, fp], stack),
            Event::Release => write(RELEASE, 0, &[], &[]),
            Event::Sleep => write(SLEEP, 0, &[], &[]),
            Event::Resume { after } => write(RESUME, 0, &[Moment::pack(after)], &[]),
            Event::Yield => write(YIELD, 0, &[], &[]),
            Event::Allocate { address, size, caller: Caller { ip, sp, fp, stack } } => {
                write(ALLOCATE, 0, &[address, size, ip, sp, fp], stack);
            }
            Event::Free { address } => write(FREE, 0, &[address], &[]),
            Event::Map { ref range, caller: Caller { ip, sp, fp, stack } } => {
                write(MAP, 0, &[range.start, range.end, ip, sp, fp], stack);
            }
            Event::Unmap { ref range } => write(UNMAP, 0, &[range.start, range.end], &[]),
            Event::Repeat { .. } | Event::Lanes { .. } => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_survive_a_round_trip() {
        let caller = Caller { ip: 1, sp: 2, fp: 3, stack: &[4, 5] };
        let after = Some(Moment { stream: StreamId(0), count: 1 });
        for event in [
            Event::Start { core: 255, after, stack: 7..9 },
            Event::Moved { core: 3 },
            Event::Named { name: *b"sixteen letters!" },
            Event::Spawn { caller },
            Event::Release,
            Event::Sleep,
            Event::Resume { after: None },
            Event::Yield,
            Event::Allocate { address: 16, size: 32, caller },
            Event::Free { address: 16 },
            Event::Map { range: 1..2, caller },
            Event::Unmap { range: 1..2 },
        ] {
            let mut words = Vec::new();
            event.encode(|word| words.push(word));
            assert_eq!(Event::decode(&words), Some((event, words.len())));
        }
    }

    #[test]
    fn a_gather_names_its_active_lanes() {
        let words = [lanes_header(9, 4, 8, Indices::Dwords), 1000, !0b10, 7 << 32 | 5, 0xffff_ffff, 0, 0, 0, 0, 0, 0];
        let Some((Event::Lanes { block: 9, lanes }, 11)) = Event::decode(&words) else { panic!() };
        assert_eq!(lanes.collect::<Vec<_>>(), [1040, 992, 1000]);
    }

    #[test]
    fn scribbles_never_panic() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..100_000 {
            let mut words = [0; 12].map(|_| random.u64(..));
            words[0] = header(random.u64(..14), random.usize(..14), random.u64(..0x800), 0);
            if let Some((Event::Lanes { lanes, .. }, _)) = Event::decode(&words) {
                assert!(lanes.count() <= 64);
            }
        }
    }
}

//! Sorts file, socket and mapping calls into those that had the resource to themselves and those that did not.
//!
//! A call is judged by what was in flight when it *began*. Judging by any overlap would put long calls in one group and
//! short ones in the other, whatever the cause of their length.

use contend_trace::{Class, FileKind, Nanos, StackId, Tid, Wait};
use rustc_hash::FxHashMap;

use super::windows::Windows;
use crate::catalog::Catalog;
use crate::statistics::{Series, Sums, ratio};

const BATCH: usize = 100_000;
const MOST_KINDS: usize = 16 * 1024;
const KEPT_LENGTHS: usize = 512;
/// What a reply takes on loopback when the peer answers at once.
const PROMPT_REPLY: Nanos = Nanos::micros(120);

/// What calls can compete for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Medium {
    Disk,
    Network,
    AddressSpace,
}

/// Calls that should take equally long.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Kind {
    pub stack: StackId,
    pub class: Class,
    pub file: u64,
    size_class: u32,
}

impl Kind {
    /// Whether the two differ at most in their file.
    pub fn is_like(&self, other: &Kind) -> bool {
        Kind { file: other.file, ..*self } == *other
    }
}

/// A count and a sum, with a fair sample of the lengths.
#[derive(Clone, Default)]
pub struct Lengths {
    pub count: u64,
    pub sum: f64,
    pub kept: Vec<f64>,
}

impl Lengths {
    fn add(&mut self, length: f64) {
        (self.count, self.sum) = (self.count + 1, self.sum + length);
        match (self.count.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 16) % self.count {
            _ if self.kept.len() < KEPT_LENGTHS => self.kept.push(length),
            index => self.kept.get_mut(index as usize).into_iter().for_each(|slot| *slot = length),
        }
    }
}

#[derive(Default)]
pub struct Tally {
    /// None for waiting for work, and for pipes and terminals.
    pub medium: Option<Medium>,
    pub count: u64,
    pub least: f64,
    pub by_thread: Sums<Tid>,
    pub series: Series,
    pub in_solo_window: Lengths,
    /// Those that began alone; and, call for call, how long they stayed so.
    pub alone: Lengths,
    alone_for: Lengths,
    pub beside: Lengths,
    /// Waiting time, by the other call that was in flight.
    pub behind: Sums<(Tid, Kind)>,
    /// Of reads that follow a write to the same socket: the time beyond a prompt reply.
    pub late_replies: Sums<Tid>,
}

impl Tally {
    /// What the calls that began alone would have taken if no other had joined them: the Kaplan-Meier estimate. A call
    /// that was joined is taken to be like those that stayed alone for longer. Only those that ended alone are counted.
    pub fn undisturbed(&self) -> Lengths {
        let mut calls: Vec<_> = self.alone_for.kept.iter().zip(&self.alone.kept).collect();
        calls.sort_by(|a, b| b.0.total_cmp(a.0));
        let (mut sum, mut kept) = (0.0, Vec::new());
        for (longer, &(alone_for, &length)) in calls.iter().enumerate() {
            let ended_alone = *alone_for >= length;
            sum += if ended_alone || longer == 0 { length } else { sum / longer as f64 };
            kept.extend(ended_alone.then_some(length));
        }
        let count = (ratio(kept.len() as f64, calls.len() as f64) * self.alone.count as f64) as u64;
        Lengths { count, sum: ratio(sum, calls.len() as f64) * count as f64, kept }
    }
}

struct Call {
    start: Nanos,
    end: Nanos,
    tid: Tid,
    kind: Kind,
    /// With the device, for a disk.
    medium: (Medium, u64),
    /// Whether it can be judged: it kept its CPU, and every call of the other threads is known around it.
    is_judged: bool,
    is_soloist: bool,
}

#[derive(Default)]
pub struct Io {
    pub tallies: FxHashMap<Kind, Tally>,
    calls: Vec<Call>,
    last_written: FxHashMap<Tid, u64>,
    reads_first: FxHashMap<u64, bool>,
    thinned_until: Nanos,
}

impl Io {
    pub fn add(
        &mut self,
        end: Nanos,
        tid: Tid,
        wait: Wait,
        last_preempted: Nanos,
        catalog: &Catalog,
        windows: &Windows,
    ) {
        let (start, is_read) = (end - wait.length, wait.class == Class::Read);
        let medium = match catalog.file(wait.object).map(|file| file.kind) {
            _ if wait.class == Class::Map => Some(Medium::AddressSpace),
            Some(FileKind::Disk { .. }) => Some(Medium::Disk),
            Some(FileKind::Socket) => {
                // The side that reads first is the server, and its reads wait for work.
                let reads_first = *self.reads_first.entry(wait.object).or_insert(is_read);
                (!is_read || !reads_first).then_some(Medium::Network)
            }
            None if wait.class == Class::Sync => Some(Medium::Disk),
            _ => None,
        };
        let mut kind = Kind {
            stack: wait.stack,
            class: wait.class,
            file: wait.object,
            size_class: wait.detail.checked_ilog2().unwrap_or(0),
        };
        if self.tallies.len() >= MOST_KINDS && !self.tallies.contains_key(&kind) {
            kind.file = 0;
        }
        let tally = self.tallies.entry(kind).or_insert_with(|| Tally { medium, least: f64::MAX, ..Tally::default() });
        (tally.count, tally.least) = (tally.count + u64::from(wait.count), tally.least.min(wait.length.as_f64()));
        tally.by_thread.add(tid, wait.weight.as_f64());
        tally.series.add(end, wait.length, wait.weight.as_f64());
        let awaits_reply = medium == Some(Medium::Network) && is_read;
        if awaits_reply && self.last_written.remove(&tid) == Some(wait.object) {
            tally.late_replies.add(tid, (wait.weight - PROMPT_REPLY.times(wait.count.into())).as_f64());
        } else if wait.class == Class::Write {
            self.last_written.insert(tid, wait.object);
        }
        if wait.count > 1 {
            self.thinned_until = end + Nanos::millis(20);
        }
        // A read from a socket waits for its peer, which is no competition for anyone.
        let Some(medium) = medium.filter(|_| !awaits_reply) else { return };
        let medium = (
            medium,
            if let Some(FileKind::Disk { device }) = catalog.file(wait.object).map(|file| file.kind) {
                device
            } else {
                0
            },
        );
        let window = windows.soloist_at(start);
        let (is_judged, is_soloist) =
            ((window.is_some() || end >= self.thinned_until) && last_preempted <= start, window == Some(Some(tid)));
        self.calls.push(Call { start, end, tid, kind, medium, is_judged, is_soloist });
        if self.calls.len() >= BATCH {
            self.finish();
        }
    }

    /// For each call, when the next one of another thread began on its medium.
    fn next_starts(&self) -> Vec<Nanos> {
        // Per medium: the thread and start of the next call, and the start of the next that is not that thread's.
        let mut upcoming = FxHashMap::default();
        let next = |call: &Call| {
            let (tid, start, other) =
                upcoming.entry(call.medium).or_insert((call.tid, Nanos(u64::MAX), Nanos(u64::MAX)));
            *other = if *tid == call.tid { *other } else { *start };
            (*tid, *start) = (call.tid, call.start);
            *other
        };
        let mut starts: Vec<_> = self.calls.iter().rev().map(next).collect();
        starts.reverse();
        starts
    }

    /// Judges the calls gathered so far.
    pub fn finish(&mut self) {
        self.calls.sort_by_key(|call| call.start);
        // Per medium, the two calls of different threads that end last, among those begun so far.
        let mut in_flight = FxHashMap::<_, [Option<&Call>; 2]>::default();
        for (call, next_start) in self.calls.iter().zip(self.next_starts()) {
            let latest = in_flight.entry(call.medium).or_default();
            let other = latest.iter().flatten().find(|other| other.tid != call.tid && other.end > call.start);
            if let Some(tally) = self.tallies.get_mut(&call.kind).filter(|_| call.is_judged) {
                let length = (call.end - call.start).as_f64();
                match other {
                    None if call.is_soloist => tally.in_solo_window.add(length),
                    None => {
                        tally.alone.add(length);
                        tally.alone_for.add((next_start.min(call.end) - call.start).as_f64());
                    }
                    Some(other) => {
                        tally.beside.add(length);
                        tally
                            .behind
                            .add((if tally.behind.len() < 256 { other.tid } else { Tid(0) }, other.kind), length);
                    }
                }
            }
            match latest[0] {
                Some(first) if first.tid == call.tid => latest[0] = Some(call),
                Some(first) if first.end >= call.end => {
                    latest[1] = Some(latest[1].filter(|second| second.end > call.end).unwrap_or(call))
                }
                first => *latest = [Some(call), first],
            }
        }
        self.calls.clear();
    }
}

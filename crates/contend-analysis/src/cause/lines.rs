//! Which threads were seen using which bytes of each cache line.

use std::ops::Range;

use contend_trace::{Access, CacheLine, LocationId, Nanos, Pid, RuntimeAddr, StackId, Tid};
use rustc_hash::FxHashMap;

use crate::tally::Tally;
use crate::tally::samples::Sample;

/// Samples come in bursts, so two threads that use a line at the same time may be seen this far apart.
const TOLERANCE: Nanos = Nanos::millis(60);
const MOST_USES: usize = 64;

/// One instruction of one thread, at one address.
pub struct Use {
    pub tid: Tid,
    pub address: u64,
    pub size: u8,
    pub writes: bool,
    /// The hardware said that another core had modified the line, so somebody writes it even if no store was sampled.
    was_modified: bool,
    pub location: LocationId,
    pub stack: StackId,
    pub stalls: u32,
    pub sightings: u32,
    seen: Range<Nanos>,
}

impl Use {
    pub fn overlaps(&self, access: &Access) -> bool {
        self.address < access.address.0.saturating_add(access.size.into())
            && access.address.0 < self.address.saturating_add(self.size.into())
    }
}

#[derive(Default)]
pub struct Lines {
    uses: FxHashMap<(Pid, CacheLine), Vec<Use>>,
}

impl Lines {
    pub fn new(tally: &Tally) -> Lines {
        let precise = tally.samples.precise.iter().map(|one| (&one.sample, one.source.was_modified_elsewhere()));
        let sampled = tally.samples.kept.iter().map(|sample| (sample, false)).chain(precise).flat_map(
            |(sample, was_modified)| {
                sample.accesses.iter().map(move |access| (sample.time, sample.tid, sample.stack, access, was_modified))
            },
        );
        let mut lines = Lines::default();
        for (time, tid, stack, access, was_modified) in sampled
            .chain(tally.samples.touches.iter().map(|(time, tid, stack, access)| (*time, *tid, *stack, access, false)))
        {
            let Some(thread) = tally.schedule.threads.get(&tid) else { continue };
            let (uses, address) = (
                lines.uses.entry((thread.pid, access.address.line())).or_insert_with(|| Vec::with_capacity(1)),
                access.address.0,
            );
            let seen = (time - TOLERANCE).max(thread.life.start)..(time + TOLERANCE).min(thread.life.end);
            match uses
                .iter()
                .position(|known| (known.tid, known.address, known.location) == (tid, address, access.location))
            {
                Some(index) => {
                    let known = &mut uses[index];
                    (known.stalls, known.sightings) = (known.stalls + u32::from(access.stalled), known.sightings + 1);
                    known.was_modified |= was_modified;
                    known.seen = known.seen.start.min(seen.start)..known.seen.end.max(seen.end);
                }
                None => {
                    // Threads that come and go would fill the list, so one that was last seen long ago makes room.
                    if uses.len() == MOST_USES {
                        uses.swap_remove(
                            (0..MOST_USES)
                                .min_by_key(|&index| (uses[index].sightings, uses[index].seen.end))
                                .unwrap_or(0),
                        );
                    }
                    let (size, writes, location, stalls) =
                        (access.size, access.writes, access.location, access.stalled.into());
                    uses.push(Use {
                        tid,
                        address,
                        size,
                        writes,
                        was_modified,
                        location,
                        stack,
                        stalls,
                        sightings: 1,
                        seen,
                    });
                }
            }
        }
        lines
    }

    pub fn uses(&self, pid: Pid, address: u64) -> &[Use] {
        self.uses.get(&(pid, RuntimeAddr(address).line())).map_or(&[], Vec::as_slice)
    }

    /// The other threads' uses of the line that conflict with an access: one of the two writes.
    pub fn rivals(&self, sample: &Sample, access: &Access) -> impl Iterator<Item = &Use> {
        let (tid, writes) = (sample.tid, access.writes);
        let uses = self.uses(sample.pid, access.address.0);
        let own = uses
            .iter()
            .filter(|own| own.tid == tid)
            .fold(sample.time..sample.time, |all, own| all.start.min(own.seen.start)..all.end.max(own.seen.end));
        uses.iter().filter(move |other| {
            other.tid != tid
                && (other.writes || other.was_modified || writes)
                && other.seen.start < own.end
                && own.start < other.seen.end
        })
    }

    pub fn is_shared_truly(&self, sample: &Sample, access: &Access) -> bool {
        self.rivals(sample, access).any(|other| other.overlaps(access))
    }

    /// Whether several threads both wait for a word and write it, as the users of a lock do.
    pub fn is_passed_around(&self, pid: Pid, word: u64) -> bool {
        let uses = || self.uses(pid, word).iter().filter(|known| known.address == word);
        let mut both = uses().filter(|writer| {
            writer.writes && uses().any(|reader| reader.tid == writer.tid && !reader.writes && reader.stalls > 2)
        });
        both.next().is_some_and(|first| both.any(|second| second.tid != first.tid))
    }
}

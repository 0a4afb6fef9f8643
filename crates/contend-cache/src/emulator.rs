//! One machine, as its user drives it: a turn at a time, on whichever core is next.

use std::ops::Range;

use crate::blocks::{Access, Block, Blocks, Kind};
use crate::front::{Front, FrontId};
use crate::hierarchy::{Hierarchy, Space};
use crate::ledger::{ObjectId, Results, RoutineId, SiteId, ThreadId, grow};
use crate::machine::{Error, Machine};
use crate::objects::{Objects, PAGE_BYTES};
use crate::pages::PAGE_LINES;
use crate::quick::Cursor;
use crate::walk::{Purpose, Request};

const ADDRESS_SPACE_BYTES: u64 = 1 << 48;
const SMALLEST_LANE: u64 = 4;
/// In accesses.
const RECENT: u32 = 32;

/// Who is running.
#[derive(Clone, Copy)]
pub struct Runner<'a> {
    pub core: u32,
    pub thread: ThreadId,
    /// Different spaces have no line in common. Below 2^15.
    pub space: u16,
    pub objects: &'a Objects,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    pub words: usize,
    /// Those of the blocks, and those spent waiting for lines.
    pub cycles: u64,
    pub stall: u64,
}

pub struct Emulator {
    hierarchy: Hierarchy,
    blocks: Blocks,
    /// By core.
    fronts: Vec<Option<FrontId>>,
    space_bytes: u64,
}

impl Emulator {
    pub fn new(machine: &Machine) -> Result<Emulator, Error> {
        machine.check()?;
        let mut hierarchy = Hierarchy::new(machine.clone());
        grow(&mut hierarchy.ledger.objects, Objects::UNKNOWN);
        let page_bytes = PAGE_LINES * u64::from(machine.levels[machine.levels.len() - 1].line);
        Ok(Emulator {
            blocks: Blocks::new(hierarchy.can_be_quick()),
            hierarchy,
            fronts: vec![None; machine.cores as usize],
            space_bytes: ADDRESS_SPACE_BYTES.next_multiple_of(page_bytes),
        })
    }

    /// Sites, objects and threads must be introduced before they are used.
    pub fn add_site(&mut self, site: SiteId, routine: RoutineId) {
        grow(&mut self.hierarchy.ledger.sites, site).routine = routine;
    }

    pub fn add_object(&mut self, object: ObjectId) {
        grow(&mut self.hierarchy.ledger.objects, object);
    }

    pub fn add_thread(&mut self, thread: ThreadId) {
        grow(&mut self.hierarchy.ledger.threads, thread.into());
    }

    /// Blocks may be forgotten at such a call, and must then be defined again.
    pub fn define(&mut self, number: u32, block: &Block) {
        let with_fetches = self.hierarchy.machine.instruction_cache.is_some();
        self.blocks.define(number, block, with_fetches, &mut self.hierarchy.ledger);
    }

    /// The length of the records with this header, and whether their block may spin. None if it is not defined.
    pub fn describe(&self, header: u64) -> Option<(usize, bool)> {
        self.blocks.entry(header).map(|entry| (entry.words.into(), entry.may_spin))
    }

    /// The addresses of a record's data accesses.
    pub fn addresses<'a>(&'a self, record: &'a [u64]) -> impl Iterator<Item = u64> + 'a {
        let accesses = self.blocks.entry(record[0]).into_iter().flat_map(|entry| self.blocks.accesses(entry));
        accesses.filter(|access| access.kind != Kind::Fetch).map(|access| access.address(record))
    }

    fn enter<'a>(&mut self, runner: Runner<'a>) -> (FrontId, Space<'a>) {
        let front = *self.fronts[runner.core as usize].get_or_insert_with(|| self.hierarchy.front_of(runner.core));
        (front, Space { base: u64::from(runner.space) * self.space_bytes, objects: runner.objects })
    }

    fn leave(&mut self, runner: Runner<'_>, words: usize, cycles: u64, accesses: u64) -> Progress {
        self.hierarchy.ledger.threads[usize::from(runner.thread)].accesses += accesses;
        Progress { words, cycles, stall: std::mem::take(&mut self.hierarchy.stall) }
    }

    /// Runs records until their blocks have taken `cycles`, or the next is cut short, is of no defined block, or is of
    /// one that may spin.
    pub fn run(&mut self, runner: Runner<'_>, words: &[u64], cycles: u64, through_spins: bool) -> Progress {
        let ((front, space), budget) = (self.enter(runner), cycles.min(i64::MAX as u64) as i64);
        let mut cursor = Cursor { thread: runner.thread, position: 0, cycles_left: budget, accesses: 0 };
        while cursor.cycles_left > 0
            && let left @ [header, ..] = &words[cursor.position..]
            && let Some(block) = self.blocks.entry(*header).filter(|block| through_spins || !block.may_spin)
            && let Some(record) = left.get(..block.words.into())
        {
            if block.code != 0 && record.len() < left.len() {
                self.hierarchy.run_quickly(front, &mut self.blocks, left, &mut cursor, space);
            } else {
                let make = |access: Access| {
                    self.hierarchy.make(
                        front,
                        runner.thread,
                        &access,
                        access.address(record),
                        access.size.into(),
                        space,
                    )
                };
                cursor.accesses += self.blocks.accesses(block).map(make).sum::<u64>();
                self.blocks.count_runs(*header, 1);
                cursor.position += record.len();
                cursor.cycles_left -= i64::from(block.cycles);
            }
        }
        self.leave(runner, cursor.position, (budget - cursor.cycles_left) as u64, cursor.accesses)
    }

    /// Runs a record `times` times, with its data addresses moving on by `step`, which is their size or its negative.
    pub fn repeat(&mut self, runner: Runner<'_>, record: &[u64], times: u64, step: i64) -> Progress {
        let (front, space) = self.enter(runner);
        let Some(block) = self.blocks.entry(record[0]).filter(|block| usize::from(block.words) <= record.len()) else {
            return Progress::default();
        };
        let together = (self.hierarchy.shape.line_bytes / step.unsigned_abs().max(1)).max(1);
        let mut made = 0;
        for done in (0..times).step_by(together as usize) {
            let count = together.min(times - done);
            let lowest = (if step < 0 { done + count - 1 } else { done } as i64).wrapping_mul(step);
            for access in self.blocks.accesses(block) {
                let (shift, count) = if access.kind == Kind::Fetch { (0, 1) } else { (lowest, count) };
                let (address, size) = (access.address(record).wrapping_add_signed(shift), u64::from(access.size));
                made += count * self.hierarchy.make(front, runner.thread, &access, address, size * count, space);
            }
        }
        self.blocks.count_runs(record[0], times);
        self.leave(runner, 0, times.div_ceil(together), made)
    }

    /// Runs a block that has one data access, which is made at each of `addresses`. Neighbouring lanes of bytes or
    /// half-words count as one access, as they would without a mask.
    pub fn scatter(&mut self, runner: Runner<'_>, number: u64, addresses: impl Iterator<Item = u64>) -> Progress {
        let ((front, space), mut addresses, mut made) = (self.enter(runner), addresses.peekable(), 0);
        for access in self.blocks.entry(number).into_iter().flat_map(|entry| self.blocks.accesses(entry)) {
            let mut make = |address, size| {
                self.hierarchy.ledger.sites[access.site as usize].accesses += 1;
                made += self.hierarchy.make(front, runner.thread, &access, address, size, space);
            };
            let size = u64::from(access.size);
            if access.kind == Kind::Fetch {
                make(access.address(&[number]), size);
                continue;
            }
            while let Some(start) = addresses.next() {
                let mut length = size;
                while size < SMALLEST_LANE && addresses.next_if_eq(&start.wrapping_add(length)).is_some() {
                    length += size;
                }
                make(start, length);
            }
        }
        self.leave(runner, 0, made.max(1), made)
    }

    fn front_and_line(&mut self, runner: Runner<'_>, address: u64) -> (&Front, u64) {
        let (front, space) = self.enter(runner);
        (&self.hierarchy.fronts[usize::from(front)], self.hierarchy.shape.piece(address.wrapping_add(space.base), 1).0)
    }

    /// Whether the address is in the core's first level.
    pub fn holds(&mut self, runner: Runner<'_>, address: u64) -> bool {
        let (front, line) = self.front_and_line(runner, address);
        front.cache.find(line).is_some()
    }

    /// Whether one of the core's last few accesses missed this line because another core had written it.
    pub fn has_just_regained(&mut self, runner: Runner<'_>, address: u64) -> bool {
        let (front, line) = self.front_and_line(runner, address);
        front.last_taken.0 == line && front.cache.shadow.now.wrapping_sub(front.last_taken.1) <= RECENT
    }

    /// How many writes have taken a line from another core.
    pub fn invalidations(&self) -> u64 {
        self.hierarchy.invalidations
    }

    pub fn accesses(&self) -> u64 {
        self.hierarchy.ledger.totals(0).accesses
    }

    /// See [`Objects::take_changes`].
    pub fn objects_changed(&mut self, space: u16, pages: Range<u64>) {
        let first = u64::from(space) * self.space_bytes / PAGE_BYTES;
        for front in self.hierarchy.fronts.iter_mut().filter(|_| self.hierarchy.shape.is_plain) {
            front.forget_places(first + pages.start..first + pages.end);
        }
    }

    /// Frees all that a space took. Its number may then be used again.
    pub fn end_space(&mut self, space: u16) {
        let lines = self.space_bytes / self.hierarchy.shape.line_bytes;
        self.hierarchy.forget(u64::from(space) * lines..(u64::from(space) + 1) * lines);
    }

    /// Tells the timeline the time, in cycles.
    #[inline]
    pub fn advance(&mut self, now: u64) {
        let Hierarchy { timeline, ledger, fronts, .. } = &mut self.hierarchy;
        if now >= timeline.due {
            timeline.close(ledger.totals(now));
            fronts.iter_mut().for_each(|front| front.drop_hints());
        }
    }

    pub fn finish(mut self, now: u64) -> Results {
        let Hierarchy { mut fronts, mut ledger, mut losses, mut timeline, shape, .. } = self.hierarchy;
        fronts.iter_mut().for_each(|front| front.flush(&(0..u64::MAX), &mut ledger, &mut losses));
        self.blocks.retire(&mut ledger);
        timeline.close(ledger.totals(now));
        (ledger.results.intervals, ledger.results.lines) = timeline.finish();
        ledger.finish(shape.bytes_per_bit)
    }
}

impl Hierarchy {
    /// Returns how many data accesses that was.
    #[inline]
    pub(crate) fn make(
        &mut self,
        front: FrontId,
        thread: ThreadId,
        access: &Access,
        address: u64,
        size: u64,
        space: Space<'_>,
    ) -> u64 {
        let (front, purpose) = match access.kind {
            Kind::Read => (front, Purpose::Read),
            Kind::Write => (front, Purpose::Write),
            Kind::Fetch => (front + 1, Purpose::Instruction),
        };
        let (request, address) =
            (Request { front, thread, site: access.site, purpose }, address.wrapping_add(space.base));
        self.access(request, address, size, space);
        if purpose == Purpose::Instruction {
            return 0;
        }
        if self.machine.prefetcher
            && let Some(ahead) =
                self.fronts[usize::from(front)].prefetcher.observe(access.site, address, self.shape.line_bytes)
            && ahead.wrapping_sub(space.base) < ADDRESS_SPACE_BYTES
        {
            self.prefetch(request, ahead, space);
        }
        1
    }
}

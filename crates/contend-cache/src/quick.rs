//! Where nearly all the time goes: runs compiled code, and makes the accesses that are no plain hit for it.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use crate::blocks::{Access, Blocks, Kind};
use crate::directory::Entry;
use crate::front::{Front, FrontId, Slot};
use crate::hierarchy::{Hierarchy, Space};
use crate::hits::Registers;
use crate::ledger::{Charge, ThreadId};
use crate::queue::Miss;
use crate::shadow::Stamp;

pub const LINE_BYTES: u64 = 64;

/// How far a turn has come.
pub struct Cursor {
    pub thread: ThreadId,
    pub position: usize,
    pub cycles_left: i64,
    pub accesses: u64,
}

/// A run of compiled code, as its misses see it.
#[repr(C)]
struct Run<'a> {
    registers: Registers,
    hierarchy: &'a mut Hierarchy,
    accesses: &'a [Access],
    front: FrontId,
    thread: ThreadId,
    space: Space<'a>,
    /// The code counts its accesses by the stamps that it uses. This makes up for the rest.
    correction: u32,
    /// It cannot unwind through the code.
    panic: Option<Box<dyn Any + Send>>,
}

/// # Safety
/// `registers` must be those of a [`Run`], on a processor that has these features.
#[allow(unsafe_code)]
#[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt"))]
unsafe extern "C" fn on_miss(registers: *mut Registers, index: u32, address: u64) {
    // SAFETY: they are its first field.
    let run = unsafe { &mut *registers.cast::<Run<'_>>() };
    if run.panic.is_none()
        && let Err(panic) = catch_unwind(AssertUnwindSafe(
            #[inline(always)]
            || run.make(index, address),
        ))
    {
        run.panic = Some(panic);
    }
}

impl Run<'_> {
    #[inline(always)]
    fn front(&mut self) -> &mut Front {
        &mut self.hierarchy.fronts[usize::from(self.front)]
    }

    /// Makes an access that was no plain hit.
    #[inline(always)]
    fn make(&mut self, index: u32, address: u64) {
        let (access, now) = (&self.accesses[index as usize], self.registers.now);
        let fits = address % LINE_BYTES + u64::from(access.size) <= LINE_BYTES;
        if !(fits && self.miss(access, address, bytes_of(access) << (address % LINE_BYTES), now)) {
            return self.make_slowly(access, address, now);
        }
        self.registers.now = now + 1;
        if self.hierarchy.queue.is_full() {
            self.hierarchy.flush(self.front, self.thread, self.space);
        }
    }

    #[inline(never)]
    fn make_slowly(&mut self, access: &Access, address: u64, now: Stamp) {
        self.front().cache.shadow.now = now;
        let is_made = self.straddle(access, address);
        let Run { ref mut hierarchy, ref mut registers, front, thread, space, .. } = *self;
        if !is_made || hierarchy.queue.is_full() {
            hierarchy.flush(front, thread, space);
        }
        if !is_made {
            hierarchy.make(front, thread, access, address.wrapping_sub(space.base), access.size.into(), space);
        }
        registers.reserve_stamps(&mut hierarchy.fronts[usize::from(front)]);
        self.correction = self.correction.wrapping_add((now + 1).wrapping_sub(self.registers.now));
    }

    /// Makes an access that spans two lines, unless both miss, which counts once. A hit may be made again.
    fn straddle(&mut self, access: &Access, address: u64) -> bool {
        let (rest, writes) = ((address | (LINE_BYTES - 1)).wrapping_add(1), access.kind == Kind::Write);
        let masks = [
            bytes_of(access) << (address % LINE_BYTES),
            bytes_of(access).unbounded_shr((LINE_BYTES - address % LINE_BYTES) as u32),
        ];
        let hits = [address, rest].map(|start| self.front().hit(start / LINE_BYTES, writes));
        // An inclusive level could take the second line back for the sake of the first.
        let may_be_made = hits[0].is_some() || (hits[1].is_some() && self.hierarchy.queue.allows_waiting());
        let make = |((hit, start), mask): ((Option<usize>, u64), u64)| {
            let now = self.front().cache.shadow.now;
            let Some(slot) = hit else { return self.miss(access, start, mask, now) };
            self.front().mark(slot, mask, writes);
            self.front().cache.touch(slot);
            true
        };
        masks[1] != 0 && may_be_made && hits.into_iter().zip([address, rest]).zip(masks).all(make)
    }

    /// Uses these bytes of a line, with the stamp `now`, unless that concerns another core or a new page.
    #[inline(always)]
    fn miss(&mut self, access: &Access, address: u64, mask: u64, now: Stamp) -> bool {
        let Hierarchy { fronts, ledger, losses, queue, timeline, directory, .. } = &mut *self.hierarchy;
        let (front, line, writes) =
            (&mut fronts[usize::from(self.front)], address / LINE_BYTES, access.kind == Kind::Write);
        front.cache.shadow.now = now;
        let Some(place) = front.known_place(line) else { return false };
        if let Some(slot) = front.cache.slot(place.words[0]) {
            timeline.sketch.add(line);
            front.point_at(slot, line);
            if front.hit(line, writes).is_none() {
                return false;
            }
            front.mark(slot, mask, writes);
            front.cache.touch(slot);
            return true;
        }
        let entry = || directory.units.entries[place.entry as usize];
        let is_own = place.entry == 0 || entry() == Entry::owned_by(self.front);
        if !is_own && (writes || !entry().is_calm()) {
            return false;
        }
        let slot = front.cache.victim(line);
        let (site, object) =
            (access.site, self.space.objects.on_page(place.meaning, address.wrapping_sub(self.space.base)));
        let (charge, class) = (Charge { site, object, thread: 0 }, front.cache.classify(place.words[0]));
        let usage =
            front.replace(slot, Slot::new(line, is_own, mask, writes), place.words[0], charge, (ledger, losses));
        front.point_at(slot, line);
        queue.push(Miss { words: place.words, address, site, object, may_forward: !is_own, class, usage });
        true
    }
}

/// A bit for each, as if it began a line.
#[inline(always)]
fn bytes_of(access: &Access) -> u64 {
    u64::MAX >> (LINE_BYTES - u64::from(access.size))
}

impl Hierarchy {
    pub fn can_be_quick(&self) -> bool {
        let has_extras = self.machine.prefetcher || self.machine.instruction_cache.is_some();
        self.shape.is_plain
            && self.machine.levels[0].sets().is_multiple_of(2)
            && !has_extras
            && !self.keeps_fetchers(0)
            && !self.is_exclusive(1)
    }

    /// Runs compiled code, from the first of `words` on. Leaves the queue empty.
    #[allow(unsafe_code)]
    pub fn run_quickly(
        &mut self,
        front: FrontId,
        blocks: &mut Blocks,
        words: &[u64],
        cursor: &mut Cursor,
        space: Space<'_>,
    ) {
        let (code, entries, accesses) = blocks.compiled().expect("the first block has code");
        let registers =
            Registers::new(&mut self.fronts[usize::from(front)], words, cursor.cycles_left, space.base, on_miss);
        let (first_stamp, thread) = (registers.now, cursor.thread);
        let mut run = Run { registers, hierarchy: self, accesses, front, thread, space, correction: 0, panic: None };
        assert!(!words.is_empty());
        // SAFETY: there is code only for a machine that can be quick, on a host that has what `on_miss` needs.
        unsafe { code.run((&raw mut run).cast(), entries) };
        let Run { registers: Registers { record, cycles_left, now, .. }, correction, panic, .. } = run;
        if let Some(panic) = panic {
            resume_unwind(panic);
        }
        cursor.position += (record.addr() - words.as_ptr().addr()) / size_of::<u64>();
        cursor.accesses += u64::from(now.wrapping_sub(first_stamp).wrapping_add(correction));
        (cursor.cycles_left, self.fronts[usize::from(front)].cache.shadow.now) = (cycles_left, now);
        self.flush(front, thread, space);
    }
}

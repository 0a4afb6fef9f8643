//! Chooses which instructions of a function move to its trampoline, while no thread runs it.
//!
//! A moved instruction that control can still reach at its old address is a *door*, and needs room for a jump. Room
//! is made by moving more: what follows the door, or all that leads to it. Moving more never takes room away.

use std::ops::Range;

use super::listing::Listing;

use super::relocate::JUMP_SIZE;
use crate::Space;
use crate::range_set::RangeSet;

pub const SHORT_JUMP_SIZE: u64 = 2;
/// How many instructions may be moved for one door: few at first, so that small solutions are found first.
const BUDGETS: [usize; 5] = [1, 2, 4, 8, 24];
const MAX_STEPS: u32 = 2000;
/// Up to this many instructions between two moved ones move too, which saves a jump back and a jump out.
const MAX_BRIDGE: usize = 24;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Faults {
    Avoid,
    Allow,
}

pub struct Eviction<'a> {
    pub listing: &'a Listing,
    space: &'a Space,
    /// The instruction before which the enter handler runs.
    pub entry: usize,
    padding: RangeSet,
    /// Bytes set aside for pads, or as the displacement of a punned jump.
    reserved: RangeSet,
    is_moved: Vec<bool>,
    /// In the order of moving, so that an attempt can be undone.
    pub moved: Vec<usize>,
    /// (target, source) for the direct jumps within the function, sorted.
    jumps: Vec<(usize, usize)>,
    faults: Faults,
    limit: usize,
    steps_left: u32,
}

impl<'a> Eviction<'a> {
    pub fn new(listing: &'a Listing, space: &'a Space, entry: usize, padding: RangeSet) -> Self {
        let jump = |source: usize| {
            let op = &listing.ops[source];
            let target = listing.index_of(op.jump_target().filter(|_| op.reached)?)?;
            // A loop back to an `endbr64` at the entry must bypass the enter handler too.
            Some((if target == listing.entry { entry } else { target }, source))
        };
        let mut jumps: Vec<_> = (0..listing.ops.len()).filter_map(jump).collect();
        jumps.sort_unstable();
        Self {
            listing,
            space,
            entry,
            padding,
            reserved: RangeSet::default(),
            is_moved: vec![false; listing.ops.len()],
            moved: Vec::new(),
            jumps,
            faults: Faults::Allow,
            limit: 0,
            steps_left: 0,
        }
    }

    pub fn is_moved(&self, index: usize) -> bool {
        self.is_moved[index]
    }

    /// The direct jumps to instruction `target`.
    pub fn sources(&self, target: usize) -> impl Iterator<Item = usize> {
        let first = self.jumps.partition_point(|&(to, _)| to < target);
        self.jumps[first..].iter().take_while(move |&&(to, _)| to == target).map(|&(_, source)| source)
    }

    /// The instructions that stay, lead to instruction `index`, and cannot simply be aimed at its copy.
    pub fn callers(&self, index: usize) -> impl Iterator<Item = usize> {
        let ops = &self.listing.ops;
        let before = self.listing.falling_into(index).filter(|&before| ops[before].reached && index != self.entry);
        let short = self.sources(index).filter(|&source| !ops[source].is_long_jump());
        before.into_iter().chain(short).filter(|&from| !self.is_moved[from])
    }

    pub fn is_door(&self, index: usize) -> bool {
        self.is_moved[index] && (self.is_pinned(index) || self.callers(index).next().is_some())
    }

    /// Moves one instruction, whatever it takes to enter it later.
    pub fn force(&mut self, index: usize) -> bool {
        self.faults = Faults::Allow;
        self.limit = usize::MAX;
        self.take(index)
    }

    /// Moves instruction `index`, and others until it has `need` bytes of room or is no door. Failure changes nothing.
    pub fn make_room(&mut self, index: usize, need: u64, faults: Faults) -> bool {
        self.faults = faults;
        self.steps_left = MAX_STEPS;
        BUDGETS.iter().any(|budget| {
            self.limit = self.moved.len() + budget;
            self.attempt(|this| this.take(index) && this.settle(index, need))
        })
    }

    /// Moves the short, harmless stretches between moved instructions, where that leaves no door without room.
    pub fn bridge_gaps(&mut self) {
        let mut moved = self.moved.clone();
        moved.sort_unstable();
        for gap in moved.windows(2).map(|pair| pair[0] + 1..pair[1]).filter(|gap| gap.len() <= MAX_BRIDGE) {
            (self.faults, self.limit) = (Faults::Avoid, usize::MAX);
            let gap: Vec<_> = gap.filter(|&index| self.listing.ops[index].reached).collect();
            self.attempt(|this| {
                gap.iter().all(|&index| this.take(index)) && gap.iter().all(|&index| !this.is_door(index))
            });
        }
    }

    /// How many bytes at instruction `index`, up to `need`, may be overwritten; and what ends them.
    pub fn room(&self, index: usize, need: u64) -> (u64, Option<usize>) {
        let start = self.listing.ops[index].address();
        let mut end = start + 1;
        while end - start < need && !self.reserved.contains(end) {
            match self.listing.index_around(end) {
                _ if self.is_padding(end) => {}
                Some(next) if next == index || (self.is_moved[next] && !self.is_door(next)) => {}
                next => return (end - start, next),
            }
            end += 1;
        }
        (end - start, None)
    }

    /// Sets aside five bytes that nothing will run, in reach of a short jump at instruction `door`.
    pub fn reserve_pad(&mut self, door: usize) -> Option<u64> {
        let base = self.listing.ops[door].address() + SHORT_JUMP_SIZE;
        let reach = base.saturating_sub(128)..base + 127 + JUMP_SIZE;
        let first = self.listing.ops.partition_point(|op| op.end() + JUMP_SIZE <= reach.start);
        let near = (first..self.listing.ops.len()).take_while(|&index| self.listing.ops[index].address() < reach.end);
        let mut spare: RangeSet = self.padding.below(reach.end).take_while(|pad| pad.end > reach.start).collect();
        near.clone()
            .filter(|&index| self.is_moved[index])
            .for_each(|index| spare.insert(self.listing.ops[index].range()));
        for index in near.filter(|&index| self.is_door(index)) {
            let start = self.listing.ops[index].address();
            spare.remove(&(start..start + self.room(index, JUMP_SIZE).0));
        }
        let starts = spare
            .above(0)
            .flat_map(|bytes| bytes.start.max(reach.start)..=bytes.end.min(reach.end).saturating_sub(JUMP_SIZE));
        let pad = starts.map(|start| start..start + JUMP_SIZE).find(|pad| self.is_unclaimed(pad))?;
        self.reserved.insert(pad.clone());
        Some(pad.start)
    }

    /// Makes a pad for `door` by moving enough code near it for two jumps.
    pub fn evict_for_pad(&mut self, door: usize) -> Option<u64> {
        let address = self.listing.ops[door].address();
        let around = door.saturating_sub(64)..(door + 64).min(self.listing.ops.len());
        let mut hosts: Vec<_> =
            around.filter(|&host| self.listing.ops[host].address().abs_diff(address) < 110).collect();
        hosts.retain(|&host| host != door);
        hosts.sort_by_key(|&host| !self.is_door(host));
        [Faults::Avoid, Faults::Allow].into_iter().find_map(|faults| {
            hosts.iter().find_map(|&host| {
                let mut pad = None;
                self.attempt(|this| {
                    pad = this.make_room(host, 2 * JUMP_SIZE, faults).then(|| this.reserve_pad(door)).flatten();
                    pad.is_some()
                });
                pad
            })
        })
    }

    /// Keeps `bytes` from being moved or written.
    pub fn reserve(&mut self, bytes: Range<u64>) {
        self.reserved.insert(bytes);
    }

    fn is_pinned(&self, index: usize) -> bool {
        index == self.entry || self.listing.ops[index].pinned
    }

    fn is_unclaimed(&self, bytes: &Range<u64>) -> bool {
        !self.reserved.overlaps(bytes) && self.space.may_change(bytes)
    }

    fn is_padding(&self, address: u64) -> bool {
        self.padding.contains(address) && self.space.may_change(&(address..address + 1))
    }

    fn take(&mut self, index: usize) -> bool {
        let op = &self.listing.ops[index];
        let harmless = self.faults == Faults::Allow || !op.may_fault(self.listing.has_frame_pointer);
        if !self.is_moved[index]
            && self.moved.len() < self.limit
            && op.is_movable()
            && harmless
            && self.is_unclaimed(&op.range())
        {
            self.is_moved[index] = true;
            self.moved.push(index);
        }
        self.is_moved[index]
    }

    fn attempt(&mut self, action: impl FnOnce(&mut Self) -> bool) -> bool {
        let before = self.moved.len();
        let succeeded = action(self);
        if !succeeded {
            self.moved.drain(before..).for_each(|index| self.is_moved[index] = false);
        }
        succeeded
    }

    fn settle(&mut self, index: usize, need: u64) -> bool {
        let (room, obstacle) = self.room(index, need);
        if room >= need || (need <= JUMP_SIZE && !self.is_door(index)) {
            return true;
        }
        let Some(steps_left) = self.steps_left.checked_sub(1) else { return false };
        self.steps_left = steps_left;
        let backwards = |this: &mut Self| need <= JUMP_SIZE && this.attempt(|this| this.seal(index));
        let forwards = |this: &mut Self| {
            obstacle
                .is_some_and(|next| this.attempt(|this| this.take(next) && this.seal(next) && this.settle(index, need)))
        };
        // Behind an exit lies another path, which should not pay for this one.
        let is_exit = !self.listing.ops[index].falls_through();
        (is_exit && backwards(self)) || forwards(self) || (!is_exit && backwards(self))
    }

    /// Moves all that leads to instruction `index`, so that it is no door.
    fn seal(&mut self, index: usize) -> bool {
        let callers: Vec<_> = self.callers(index).collect();
        !self.is_pinned(index)
            && callers.iter().all(|&caller| self.take(caller))
            && callers.iter().all(|&caller| self.settle(caller, JUMP_SIZE))
    }
}

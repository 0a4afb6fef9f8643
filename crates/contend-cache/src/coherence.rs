//! What one core's access does to the caches of the others.
//!
//! A *peer's own* caches are those on its path that are not on the path of the front that is asking.

use std::ops::Range;

use crate::directory::Entry;
use crate::front::FrontId;
use crate::hierarchy::Hierarchy;
use crate::ledger::Charge;
use crate::losses::Loss;
use crate::machine::Protocol;

impl Hierarchy {
    /// The levels at which two fronts use different caches.
    fn levels_apart(&self, one: FrontId, other: FrontId) -> Range<usize> {
        let [one, other] = [one, other].map(|front| &self.fronts[usize::from(front)].path);
        0..(0..self.machine.levels.len()).take_while(|&level| one[level] != other[level]).count()
    }

    /// The level and slot of the outermost of a peer's own caches that has the line.
    fn held_by(&self, peer: FrontId, front: FrontId, line: u64) -> Option<(usize, usize)> {
        let path = &self.fronts[usize::from(peer)].path;
        let find = |level| Some((level, self.cache(level, path[level]).find(self.shape.at_level(line, level))?));
        self.levels_apart(peer, front).rev().find_map(find)
    }

    /// Lets the owner know that another core wants the unit. True if it supplies the line, having modified it.
    pub fn snoop(&mut self, front: FrontId, line: u64, entry: &mut Entry, only_reads: bool) -> bool {
        let owner = &mut self.fronts[usize::from(entry.owner())];
        if entry.has(Entry::SOLE) {
            for line in self.shape.lines_of_unit(self.shape.unit(line)) {
                owner.cache.find(line).inspect(|&slot| owner.forbid_writes(slot, &mut self.losses));
            }
            entry.set(Entry::SOLE, false);
        }
        if !entry.has(Entry::MODIFIED) || entry.owner() == front {
            return false;
        }
        let supplies = owner.is_modified(line) && self.held_by(entry.owner(), front, line).is_some();
        if only_reads && (!supplies || self.machine.protocol == Protocol::Mesi) {
            self.fronts[usize::from(entry.owner())].clean(line);
            self.ledger.results.write_backs += u64::from(supplies);
            entry.set(Entry::MODIFIED, self.shape.unit_lines > 1);
        }
        supplies
    }

    /// A shared level that lacks a line passes the request to a cache before it that has the line.
    /// Returns that cache's level and number, and the slot.
    pub fn forwarder(&self, front: FrontId, level: usize, line: u64) -> Option<(usize, u16, usize)> {
        let path = |front: FrontId| &self.fronts[usize::from(front)].path;
        let peers = self.directory.users(self.shape.unit(line)).iter();
        peers
            .filter(|&&peer| path(peer)[level] == path(front)[level])
            .find_map(|&peer| self.held_by(peer, front, line).map(|(level, slot)| (level, path(peer)[level], slot)))
    }

    /// Takes a unit from every cache off the writer's path, and says whether any had it. `entry` is as it was before.
    pub fn claim(&mut self, front: FrontId, unit: u64, entry: Entry, writer: Charge, address: u64) -> bool {
        let (lines, mut took) = (self.shape.lines_of_unit(unit), false);
        let mut peers = std::mem::take(&mut self.peers);
        if entry.has(Entry::SOLE) {
            peers.push(entry.owner());
        } else {
            peers.extend(self.directory.users(unit));
        }
        for peer in peers.drain(..) {
            for level in self.levels_apart(peer, front) {
                let cache = self.fronts[usize::from(peer)].path[level];
                for line in self.shape.span(&lines, level) {
                    let Some(foreign) = self.expel(level, cache, line) else { continue };
                    self.losses.add(unit, Loss { level: level as u8, cache, line, foreign, writer, address });
                    took = true;
                }
            }
        }
        self.peers = peers;
        if entry.has(Entry::MODIFIED) && entry.owner() != front {
            lines.for_each(|line| self.fronts[usize::from(entry.owner())].clean(line));
        }
        took
    }

    /// If a cache has a line, removes it, and returns the bytes of other cores that it has yet to use.
    fn expel(&mut self, level: usize, cache: u16, line: u64) -> Option<u64> {
        let slot = self.cache(level, cache).find(line)?;
        if level > 0 {
            self.cache_mut(level, cache).vacate(slot, 0);
            return Some(0);
        }
        let front = &mut self.fronts[usize::from(cache)];
        let foreign = front.unused_foreign(slot);
        front.vacate(slot, (&mut self.ledger, &mut self.losses));
        Some(foreign)
    }

    /// Removes a line that an inclusive cache has evicted from the caches before it.
    pub fn recall(&mut self, level: usize, cache: u16, evicted: u64) {
        let lines = evicted * self.shape.ratios[level]..(evicted + 1) * self.shape.ratios[level];
        let mut peers = std::mem::take(&mut self.peers);
        // The line's units are few, but may lie on several of the directory's pages.
        (self.shape.unit(lines.start)..=self.shape.unit(lines.end - 1))
            .for_each(|unit| peers.extend(self.directory.users(unit)));
        for peer in peers.drain(..) {
            let path = self.fronts[usize::from(peer)].path;
            for inner in (0..level).filter(|_| path[level] == cache) {
                self.shape.span(&lines, inner).for_each(|line| _ = self.expel(inner, path[inner], line));
            }
        }
        self.peers = peers;
    }

    /// A line that has left the shadow would have missed anyway.
    pub fn sweep_losses(&mut self) {
        self.losses.sweep(|loss| {
            let (level, number) = (usize::from(loss.level), usize::from(loss.cache));
            let cache = if level == 0 { &mut self.fronts[number].cache } else { &mut self.outer[level][number] };
            cache.words.find(loss.line).is_some_and(|word| cache.classify(word) == crate::Class::Conflict)
        });
    }
}

//! All the caches of a machine. Each is built when a core first needs it.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::cache::Cache;
use crate::directory::Directory;
use crate::front::{Front, FrontId, Place};
use crate::ledger::Ledger;
use crate::losses::Losses;
use crate::machine::{Inclusion, MOST_LEVELS, Machine};
use crate::objects::Objects;
use crate::pages::PAGE_LINES;
use crate::queue::Queue;
use crate::quick;
use crate::timeline::Timeline;

/// Sizes in first-level lines, which is what "line" means wherever no level is named.
#[derive(Clone, Copy)]
pub struct Shape {
    pub line_bytes: u64,
    pub ratios: [u64; MOST_LEVELS],
    pub unit_lines: u64,
    /// A mask has 64 bits for a unit.
    pub bytes_per_bit: u64,
    /// All lines have 64 bytes.
    pub is_plain: bool,
}

impl Shape {
    fn new(machine: &Machine) -> Shape {
        let (line_bytes, unit_bytes) = (u64::from(machine.levels[0].line), u64::from(machine.coherence_bytes()));
        let ratio = |level: usize| machine.levels.get(level).map_or(1, |level| u64::from(level.line) / line_bytes);
        Shape {
            line_bytes,
            ratios: std::array::from_fn(ratio),
            unit_lines: unit_bytes / line_bytes,
            bytes_per_bit: unit_bytes.div_ceil(64),
            is_plain: machine.levels.iter().all(|level| u64::from(level.line) == quick::LINE_BYTES),
        }
    }

    /// Division is slow, and nearly always by one.
    #[inline]
    pub fn at_level(&self, line: u64, level: usize) -> u64 {
        if self.is_plain { line } else { line / self.ratios[level] }
    }

    #[inline]
    pub fn unit(&self, line: u64) -> u64 {
        if self.is_plain { line } else { line / self.unit_lines }
    }

    pub fn lines_of_unit(&self, unit: u64) -> Range<u64> {
        unit * self.unit_lines..(unit + 1) * self.unit_lines
    }

    /// The lines of a level that hold any of `lines`.
    pub fn span(&self, lines: &Range<u64>, level: usize) -> Range<u64> {
        self.at_level(lines.start, level)..self.at_level(lines.end - 1, level) + 1
    }

    /// The line of an address, how many of `size` bytes lie in it, and their mask.
    #[inline]
    pub fn piece(&self, address: u64, size: u64) -> (u64, u64, u64) {
        let bits = |first: u64, last: u64| (u64::MAX >> (63 - (last - first))) << first;
        if self.is_plain {
            let (offset, size) = (address % 64, size.min(64 - address % 64));
            return (address / 64, size, bits(offset, offset + size - 1));
        }
        let size = size.min(self.line_bytes - address % self.line_bytes);
        let offset = address % (self.line_bytes * self.unit_lines);
        (address / self.line_bytes, size, bits(offset / self.bytes_per_bit, (offset + size - 1) / self.bytes_per_bit))
    }
}

/// The address space that is running.
#[derive(Clone, Copy)]
pub struct Space<'a> {
    /// Added to its addresses, to keep them apart from those of others.
    pub base: u64,
    pub objects: &'a Objects,
}

pub struct Hierarchy {
    pub machine: Machine,
    pub shape: Shape,
    /// A data cache, followed by its instruction cache if the machine has them.
    pub fronts: Vec<Front>,
    /// By level. The first is empty.
    pub outer: [Vec<Cache>; MOST_LEVELS],
    /// By level and cluster.
    numbers: FxHashMap<(usize, u32), u16>,
    pub directory: Directory,
    pub losses: Losses,
    pub ledger: Ledger,
    pub timeline: Timeline,
    pub queue: Queue,
    /// Empty between uses, and kept for its room.
    pub peers: Vec<FrontId>,
    /// Of the turn so far, in cycles.
    pub stall: u64,
    /// Writes that have taken a line from another cache.
    pub invalidations: u64,
}

impl Hierarchy {
    pub fn new(machine: Machine) -> Hierarchy {
        let (shape, (fronts, outer, numbers, peers, stall, invalidations)) = (Shape::new(&machine), Default::default());
        let (directory, losses, queue) = (Directory::new(), Losses::new(shape.unit_lines), Queue::new(&machine));
        let (ledger, timeline) = (Ledger::new(), Timeline::new());
        Hierarchy {
            machine,
            shape,
            fronts,
            outer,
            numbers,
            directory,
            losses,
            ledger,
            timeline,
            queue,
            peers,
            stall,
            invalidations,
        }
    }

    pub fn is_shared(&self, level: usize) -> bool {
        self.machine.levels[level].shared_by > 1
    }

    pub fn is_exclusive(&self, level: usize) -> bool {
        self.machine.levels.get(level).is_some_and(|level| level.inclusion == Inclusion::Exclusive)
    }

    /// A line that moves to an exclusive level takes its fetcher along.
    pub fn keeps_fetchers(&self, level: usize) -> bool {
        self.is_shared(level) || (self.is_exclusive(level + 1) && self.keeps_fetchers(level + 1))
    }

    pub fn front_of(&mut self, core: u32) -> FrontId {
        let cluster = |machine: &Machine, level: usize| (level, core / machine.levels[level].shared_by);
        if let Some(&front) = self.numbers.get(&cluster(&self.machine, 0)) {
            return front;
        }
        let mut path = [0; MOST_LEVELS];
        for (level, number) in path.iter_mut().enumerate().take(self.machine.levels.len()).skip(1) {
            let (keeps_fetchers, caches) = (self.keeps_fetchers(level), &mut self.outer[level]);
            *number = *self.numbers.entry(cluster(&self.machine, level)).or_insert_with(|| {
                caches.push(Cache::new(&self.machine.levels[level], keeps_fetchers));
                caches.len() as u16 - 1
            });
        }
        let front = self.fronts.len() as FrontId;
        for level in [Some(self.machine.levels[0]), self.machine.instruction_cache].iter().flatten() {
            path[0] = self.fronts.len() as FrontId;
            self.fronts.push(Front::new(level, self.keeps_fetchers(0), path));
        }
        self.numbers.insert(cluster(&self.machine, 0), front);
        front
    }

    pub fn cache(&self, level: usize, number: u16) -> &Cache {
        if level == 0 { &self.fronts[usize::from(number)].cache } else { &self.outer[level][usize::from(number)] }
    }

    pub fn cache_mut(&mut self, level: usize, number: u16) -> &mut Cache {
        let number = usize::from(number);
        if level == 0 { &mut self.fronts[number].cache } else { &mut self.outer[level][number] }
    }

    /// Makes room for a line in every table that a front uses.
    pub fn locate(&mut self, front: FrontId, line: u64, address: u64, space: Space<'_>) -> Place {
        if let Some(place) = self.fronts[usize::from(front)].known_place(line) {
            return place;
        }
        let (path, shape, mut words) = (self.fronts[usize::from(front)].path, self.shape, [0; MOST_LEVELS]);
        for level in 0..self.machine.levels.len() {
            words[level] = self.cache_mut(level, path[level]).words.index(shape.at_level(line, level));
        }
        let (entry, first_user) = self.directory.join(shape.unit(line), front);
        let place = Place { words, entry, meaning: space.objects.meaning(address.wrapping_sub(space.base)) };
        if shape.is_plain {
            let page = line / PAGE_LINES;
            first_user.inspect(|&user| self.fronts[usize::from(user)].forget_places(page..page + 1));
            self.fronts[usize::from(front)].know_place(line, place);
        }
        place
    }

    /// Takes every trace of these lines out of the machine. They must begin and end with a page of every level.
    pub fn forget(&mut self, lines: Range<u64>) {
        for front in &mut self.fronts {
            front.flush(&lines, &mut self.ledger, &mut self.losses);
            for word in front.cache.words.within(&lines).into_iter().step_by(PAGE_LINES as usize) {
                let page = front.cache.words.line(word) / PAGE_LINES;
                front.forget_places(page..page + 1);
            }
            front.cache.forget(&lines);
        }
        for (level, caches) in self.outer.iter_mut().enumerate() {
            caches.iter_mut().for_each(|cache| cache.forget(&self.shape.span(&lines, level)));
        }
        let units = self.shape.unit(lines.start)..self.shape.unit(lines.end);
        self.directory.forget(&units);
        self.losses.forget(&units);
    }
}

//! The rules of emulation, written to be read. It searches every cache for everything, and keeps no directory.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Range;

use contend_cache::machine::{Inclusion, Level, Machine, Protocol, Replacement};
use contend_cache::{Class, Counts, Kind};

use crate::script::{Outcome, Step, Touch, object_of, routine_of, space_start};

#[derive(Clone, Copy)]
struct Line {
    number: u64,
    last_use: u64,
    routine: u32,
    thread: u16,
    has_lent: bool,
}

/// Who lost a line to whom, and the bytes that others have written since.
#[derive(Clone)]
struct Loss {
    writer: u16,
    foreign: BTreeSet<u64>,
}

/// A line's time in a first level.
#[derive(Default)]
struct Stay {
    charged_to: Option<Touch>,
    used: BTreeSet<u64>,
    /// The access, the levels at which it missed for another core's write, and that write.
    suspense: Option<(Touch, Vec<usize>, Loss)>,
}

struct Cache {
    shape: Level,
    sets: Vec<Vec<Option<Line>>>,
    /// By set and range of ways: whether the next victim is in the upper half.
    tree: HashMap<(usize, Range<usize>), bool>,
    random: fastrand::Rng,
    /// The same cache with one set. The most recently used line comes last.
    shadow: Vec<u64>,
    seen: HashSet<u64>,
    losses: HashMap<u64, Loss>,
    stays: HashMap<u64, Stay>,
    /// Lines that this first level wrote, and that nobody has asked for since.
    modified: HashSet<u64>,
    /// By site modulo 256: the site, its last address, and its last stride.
    strides: HashMap<u32, (u32, u64, i64)>,
    clock: u64,
}

impl Cache {
    fn new(shape: Level) -> Cache {
        let (tree, shadow, seen, losses, stays, modified, strides, clock) = Default::default();
        let (sets, random) =
            (vec![vec![None; shape.ways as usize]; shape.sets() as usize], fastrand::Rng::with_seed(0));
        Cache { shape, sets, tree, random, shadow, seen, losses, stays, modified, strides, clock }
    }

    fn number(&self, address: u64) -> u64 {
        address / u64::from(self.shape.line)
    }

    fn numbers(&self, bytes: &Range<u64>) -> Range<u64> {
        self.number(bytes.start)..self.number(bytes.end - 1) + 1
    }

    fn find(&self, number: u64) -> Option<(usize, usize)> {
        let set = (number % self.sets.len() as u64) as usize;
        Some((set, self.sets[set].iter().position(|line| line.is_some_and(|line| line.number == number))?))
    }

    fn line(&mut self, number: u64) -> Option<&mut Line> {
        self.find(number).and_then(|(set, way)| self.sets[set][way].as_mut())
    }

    fn class(&self, number: u64) -> Class {
        match (self.seen.contains(&number), self.shadow.contains(&number)) {
            (false, _) => Class::Cold,
            (true, false) => Class::Capacity,
            (true, true) => Class::Conflict,
        }
    }

    fn touch(&mut self, number: u64) {
        let (set, way) = self.find(number).unwrap();
        self.clock += 1;
        self.sets[set][way].as_mut().unwrap().last_use = self.clock;
        let mut ways = 0..self.sets[set].len();
        while ways.len() > 1 {
            let middle = ways.start + ways.len() / 2;
            self.tree.insert((set, ways.clone()), way < middle);
            ways = if way < middle { ways.start..middle } else { middle..ways.end };
        }
        self.seen.insert(number);
        self.shadow.retain(|&other| other != number);
        self.shadow.push(number);
        if self.shadow.len() as u64 > self.shape.lines() {
            self.shadow.remove(0);
        }
    }

    /// Returns the line that it evicts.
    fn insert(&mut self, line: Line) -> Option<Line> {
        let set = (line.number % self.sets.len() as u64) as usize;
        let mut ways = 0..self.sets[set].len();
        let way = self.sets[set].iter().position(Option::is_none).unwrap_or_else(|| match self.shape.replacement {
            Replacement::Lru => ways.min_by_key(|&way| self.sets[set][way].unwrap().last_use).unwrap(),
            Replacement::Random => self.random.usize(..ways.len()),
            Replacement::PseudoLru => {
                while ways.len() > 1 {
                    let middle = ways.start + ways.len() / 2;
                    ways = if self.tree[&(set, ways.clone())] { middle..ways.end } else { ways.start..middle };
                }
                ways.start
            }
        });
        let evicted = self.sets[set][way].replace(line);
        self.touch(line.number);
        evicted
    }

    fn remove(&mut self, number: u64) -> Option<Line> {
        self.find(number).and_then(|(set, way)| self.sets[set][way].take())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Data,
    Instruction,
    Prefetch,
}

pub struct Reference {
    machine: Machine,
    caches: Vec<Cache>,
    /// By level and cluster. Instruction caches are at level `usize::MAX`.
    ids: HashMap<(usize, u32), usize>,
    /// For each first level, in order of first use: itself and the caches behind it.
    paths: Vec<Vec<usize>>,
    outcome: Outcome,
}

impl Reference {
    pub fn run(machine: &Machine, steps: &[Step]) -> Outcome {
        let (caches, ids, paths, outcome) = Default::default();
        let mut reference = Reference { machine: machine.clone(), caches, ids, paths, outcome };
        for step in steps {
            match step {
                Step::Run(touches) => touches.iter().for_each(|touch| reference.access(*touch)),
                Step::EndSpace(space) => {
                    reference.forget(space_start(machine, *space)..space_start(machine, space + 1))
                }
            }
        }
        reference.forget(0..u64::MAX);
        reference.outcome
    }

    fn path(&mut self, core: u32, kind: Kind) -> Vec<usize> {
        let Machine { levels, instruction_cache, .. } = self.machine.clone();
        let mut id = |level: usize, shape: &Level, shared_by: u32| {
            *self.ids.entry((level, core / shared_by)).or_insert_with(|| {
                self.caches.push(Cache::new(*shape));
                self.caches.len() - 1
            })
        };
        let data: Vec<_> = levels.iter().enumerate().map(|(level, shape)| id(level, shape, shape.shared_by)).collect();
        let code = instruction_cache.map(|shape| [&[id(usize::MAX, &shape, levels[0].shared_by)], &data[1..]].concat());
        if !self.paths.contains(&data) {
            self.paths.extend([Some(data.clone()), code.clone()].into_iter().flatten());
        }
        if kind == Kind::Fetch { code.unwrap() } else { data }
    }

    fn charge(&mut self, touch: Touch, change: impl Fn(&mut Counts)) {
        change(self.outcome.sites.entry(touch.site).or_default());
        change(self.outcome.threads.entry(touch.thread.into()).or_default());
        if touch.kind != Kind::Fetch {
            change(self.outcome.objects.entry(object_of(touch.address)).or_default());
        }
    }

    /// Masks have 64 bits, so with long lines several bytes share one.
    fn bytes_per_bit(&self) -> u64 {
        u64::from(self.machine.coherence_bytes()).div_ceil(64)
    }

    fn access(&mut self, touch: Touch) {
        let path = self.path(touch.core, touch.kind);
        if touch.kind == Kind::Fetch && self.machine.instruction_cache.is_none() {
            return;
        }
        self.outcome.sites.entry(touch.site).or_default().accesses += 1;
        let purpose = if touch.kind == Kind::Fetch { Purpose::Instruction } else { Purpose::Data };
        let (base, line) = (space_start(&self.machine, touch.space), u64::from(self.machine.levels[0].line));
        let (start, end, mut depth) = (base + touch.address, base + touch.address + u64::from(touch.size), 0);
        for number in start / line..end.div_ceil(line) {
            let bytes = start.max(number * line)..end.min((number + 1) * line);
            depth = depth.max(self.piece(&path, Touch { address: bytes.start - base, ..touch }, bytes, purpose, depth));
        }
        if purpose == Purpose::Instruction {
            return;
        }
        self.outcome.threads.entry(touch.thread.into()).or_default().accesses += 1;
        let strides = &mut self.caches[path[0]].strides;
        let last = strides.get(&(touch.site % 256)).copied().filter(|last| last.0 == touch.site);
        let stride = last.map_or(0, |last| start as i64 - last.1 as i64);
        strides.insert(touch.site % 256, (touch.site, start, stride));
        let ahead = touch.address as i64 + 2 * stride.signum() * stride.abs().max(line as i64);
        if self.machine.prefetcher
            && last.is_some_and(|last| last.2 == stride)
            && (1..=2048).contains(&stride.abs())
            && ahead >= 0
        {
            let (touch, at) = (Touch { kind: Kind::Read, address: ahead as u64, ..touch }, base + ahead as u64);
            if self.caches[path[0]].find(at / line).is_none() {
                self.outcome.prefetches += 1;
                self.piece(&path, touch, at..at, Purpose::Prefetch, usize::MAX);
            }
        }
    }

    /// The part of an access that lies in one line. Returns the level that had it.
    fn piece(
        &mut self,
        path: &[usize],
        touch: Touch,
        bytes: Range<u64>,
        purpose: Purpose,
        counted_from: usize,
    ) -> usize {
        let (number, unit) = (self.caches[path[0]].number(bytes.start), u64::from(self.machine.coherence_bytes()));
        let (depth, mut from_peer) = if self.caches[path[0]].find(number).is_some() {
            self.caches[path[0]].touch(number);
            (0, false)
        } else {
            let is_supplied = self.snoop(path, touch, bytes.start);
            let (depth, is_forwarded) = self.fetch(path, touch, bytes.start, purpose, counted_from);
            (depth, is_supplied || is_forwarded)
        };
        let bits: BTreeSet<_> = bytes.clone().map(|byte| byte % unit / self.bytes_per_bit()).collect();
        self.caches[path[0]].stays.get_mut(&number).unwrap().used.extend(&bits);
        if touch.kind == Kind::Write {
            let start = bytes.start / unit * unit;
            if self.invalidate(path, start..start + unit, touch.thread, &bits) {
                from_peer = true;
                self.charge(touch, |counts| counts.invalidations += 1);
                self.charge(touch, |counts| counts.upgrades += u64::from(depth == 0));
            }
            self.caches[path[0]].modified.insert(number);
        }
        if from_peer && purpose == Purpose::Data {
            let extra = self.machine.transfer_latency.saturating_sub(self.machine.latency(depth));
            self.charge(touch, |counts| counts.transfer_cycles += u64::from(extra));
        }
        depth
    }

    /// The outermost cache that is on `other`, is not on `path`, and has the address.
    fn holder(&self, other: &[usize], path: &[usize], address: u64) -> Option<usize> {
        let has = |id: &usize| !path.contains(id) && self.caches[*id].find(self.caches[*id].number(address)).is_some();
        other.iter().copied().rfind(has)
    }

    /// Whether another core has modified the line and still has it. Under MESI it must write it back to share it.
    fn snoop(&mut self, path: &[usize], touch: Touch, address: u64) -> bool {
        let number = self.caches[path[0]].number(address);
        let is_owner = |other: &&Vec<usize>| other[0] != path[0] && self.caches[other[0]].modified.contains(&number);
        let Some(owner) = self.paths.iter().find(is_owner).cloned() else { return false };
        let supplies = self.holder(&owner, path, address).is_some();
        if touch.kind != Kind::Write && !(supplies && self.machine.protocol == Protocol::Moesi) {
            self.caches[owner[0]].modified.remove(&number);
            self.outcome.write_backs += u64::from(supplies);
        }
        supplies
    }

    fn invalidate(&mut self, path: &[usize], unit: Range<u64>, writer: u16, bits: &BTreeSet<u64>) -> bool {
        let mut took = false;
        for id in (0..self.caches.len()).filter(|id| !path.contains(id)) {
            for number in self.caches[id].numbers(&unit) {
                if self.caches[id].remove(number).is_some() {
                    let foreign = self.end_stay(id, number);
                    self.caches[id].losses.insert(number, Loss { writer, foreign });
                    took = true;
                }
                self.caches[id].losses.entry(number).and_modify(|loss| loss.foreign.extend(bits));
                self.caches[id].modified.remove(&number);
            }
        }
        took
    }

    /// Returns the bytes of others that are still unused, after a miss of false sharing.
    fn end_stay(&mut self, id: usize, number: u64) -> BTreeSet<u64> {
        let Some(stay) = self.caches[id].stays.remove(&number) else { return BTreeSet::new() };
        if let Some(touch) = stay.charged_to {
            let used = stay.used.len() as u64 * self.bytes_per_bit();
            self.outcome.sites.entry(touch.site).or_default().used_bytes += used;
            self.outcome.objects.entry(object_of(touch.address)).or_default().used_bytes += used;
        }
        let Some((touch, levels, loss)) = stay.suspense else { return BTreeSet::new() };
        let is_true = !stay.used.is_disjoint(&loss.foreign);
        let class = if is_true { Class::TrueSharing } else { Class::FalseSharing };
        levels.iter().for_each(|&level| self.charge(touch, |counts| counts.misses[level][class as usize] += 1));
        if !levels.is_empty() {
            self.outcome.handoffs.entry((loss.writer, touch.thread)).or_default()[usize::from(!is_true)] += 1;
        }
        if is_true { BTreeSet::new() } else { loss.foreign }
    }

    fn is_shared(&self, level: usize) -> bool {
        self.machine.levels[level].shared_by > 1
    }

    fn is_exclusive(&self, level: usize) -> bool {
        self.machine.levels.get(level).is_some_and(|level| level.inclusion == Inclusion::Exclusive)
    }

    /// Who fetched a line is known at shared levels, and at those whose lines move on to one.
    fn knows_fetchers(&self, level: usize) -> bool {
        self.is_shared(level) || (self.is_exclusive(level + 1) && self.knows_fetchers(level + 1))
    }

    /// Returns the level that had the line, and whether it got it from a peer.
    fn fetch(
        &mut self,
        path: &[usize],
        touch: Touch,
        address: u64,
        purpose: Purpose,
        counted_from: usize,
    ) -> (usize, bool) {
        let (mut depth, mut is_forwarded, mut cause, mut sharing_levels) = (path.len(), false, None, Vec::new());
        for (level, &id) in path.iter().enumerate() {
            let number = self.caches[id].number(address);
            let loss = self.caches[id].losses.remove(&number);
            let peers = self.paths.iter().filter(|other| level > 0 && self.is_shared(level) && other[level] == id);
            let peer = peers.clone().find_map(|other| self.holder(other, path, address));
            if let Some(holder) = self.caches[id].find(number).map(|_| id).or(peer) {
                (depth, is_forwarded) = (level, holder != id);
                if self.is_shared(level) && cause.is_none() {
                    self.lend(level, holder, address, touch);
                }
                break;
            }
            let class = self.caches[id].class(number);
            cause = cause.or(loss.filter(|_| class == Class::Conflict));
            match purpose {
                _ if level < counted_from => {}
                Purpose::Instruction => self.charge(touch, |counts| counts.instruction_misses[level] += 1),
                _ if cause.is_some() && class != Class::Cold => sharing_levels.push(level),
                _ => self.charge(touch, |counts| counts.misses[level][class as usize] += 1),
            }
        }
        self.fill(path, touch, address, depth);
        let charged_to = (purpose == Purpose::Data && counted_from == 0).then_some(touch);
        let stay = Stay { charged_to, suspense: cause.map(|loss| (touch, sharing_levels, loss)), ..Stay::default() };
        let first = &mut self.caches[path[0]];
        first.stays.insert(first.number(address), stay);
        (depth, is_forwarded)
    }

    fn lend(&mut self, level: usize, holder: usize, address: u64, user: Touch) {
        let holders_level = self.paths.iter().find_map(|path| path.iter().position(|&id| id == holder)).unwrap();
        let (is_known, number) = (self.knows_fetchers(holders_level), self.caches[holder].number(address));
        let line = self.caches[holder].line(number).unwrap();
        if is_known && line.thread != user.thread && !std::mem::replace(&mut line.has_lent, true) {
            *self.outcome.loans.entry((level as u8, line.routine, routine_of(user.site))).or_default() += 1;
        }
    }

    /// Every level up to `depth` takes the line, except that an exclusive one gives it up and takes a victim instead.
    fn fill(&mut self, path: &[usize], touch: Touch, address: u64, depth: usize) {
        let (mut victim, mut recalls, routine) = (None, BTreeMap::new(), routine_of(touch.site));
        for (level, &id) in path.iter().enumerate() {
            let (is_exclusive, cache) = (self.is_exclusive(level), &mut self.caches[id]);
            let wanted =
                Line { number: cache.number(address), last_use: 0, routine, thread: touch.thread, has_lent: false };
            if is_exclusive && level <= depth {
                cache.remove(wanted.number);
                cache.shadow.retain(|&other| other != wanted.number);
                cache.seen.insert(wanted.number);
            }
            victim = match if is_exclusive { victim } else { (level <= depth).then_some(wanted) } {
                Some(line) if cache.find(line.number).is_none() => cache.insert(line),
                Some(line) => {
                    cache.touch(line.number);
                    None
                }
                None => None,
            };
            let Some(evicted) = victim else { continue };
            self.end_stay(id, evicted.number);
            if self.is_shared(level) {
                *self.outcome.evictions.entry((level as u8, routine, evicted.routine)).or_default() += 1;
            }
            let Level { inclusion, line, .. } = self.machine.levels[level];
            if inclusion == Inclusion::Inclusive {
                recalls.insert(level, evicted.number * u64::from(line)..(evicted.number + 1) * u64::from(line));
            }
        }
        for (level, bytes) in recalls {
            let below = self.paths.iter().filter(|other| other[level] == path[level]).flat_map(|other| &other[..level]);
            for id in below.copied().collect::<Vec<_>>() {
                for number in self.caches[id].numbers(&bytes) {
                    self.caches[id].remove(number);
                    self.end_stay(id, number);
                }
            }
        }
    }

    fn forget(&mut self, bytes: Range<u64>) {
        for id in 0..self.caches.len() {
            let numbers = self.caches[id].numbers(&bytes);
            for number in self.caches[id].seen.clone().into_iter().filter(|number| numbers.contains(number)) {
                self.end_stay(id, number);
                let cache = &mut self.caches[id];
                cache.remove(number);
                cache.shadow.retain(|&other| other != number);
                cache.seen.remove(&number);
                cache.losses.remove(&number);
                cache.modified.remove(&number);
            }
        }
    }
}

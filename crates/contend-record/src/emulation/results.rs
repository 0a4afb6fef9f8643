//! Turns the emulators' counts into the facts of a recording, with the names that it needs to stand alone.

use std::collections::BTreeMap;

use contend_cache::machine::Level;
use contend_cache::{Machine, ObjectId, Results, RoutineId, SiteId, ThreadId, Verdicts};
use contend_symbols::FileAddr;
use contend_trace::cache::{self, Counts, Fact, Object, Result, Sharing};
use contend_trace::{Definition, LocationId, ModuleId, SourceFrame};
use rustc_hash::{FxHashMap, FxHashSet};

use super::code::{Code, Spot};
use super::replay::Replayed;
use super::spaces::{Fixed, Spaces};
use crate::names::Names;
use crate::sink::Sink;

/// Only this many sites, the busiest, get their source lines. The rest are counted under their functions.
const WITH_LINES: usize = 100_000;
/// Of each table of pairs, the largest that are kept.
const MOST_PAIRS: usize = 2000;
/// A miss counts as this many accesses in choosing sites.
const MISS_WEIGHT: u64 = 20;

pub struct Writer {
    pub code: Code,
    pub spaces: Spaces,
    pub names: Names,
    pub sink: Sink,
    /// By site.
    lines: FxHashMap<SiteId, LocationId>,
    described: FxHashSet<LocationId>,
    objects: FxHashSet<ObjectId>,
}

/// Also returns the first machine's reads, writes and instructions.
pub fn write(
    Replayed { results, cycles, code, spaces, sink }: Replayed,
    machines: &[Machine],
    wall: contend_trace::Nanos,
) -> (Sink, [Counts; 3]) {
    let (names, lines, described, objects) = Default::default();
    let mut writer = Writer { code, spaces, names, sink, lines, described, objects };
    writer.find_lines(&results[0]);
    let totals: Vec<_> = (0..)
        .zip(&results)
        .zip(machines)
        .map(|((number, results), machine)| writer.machine(number, machine, results, cycles))
        .collect();
    writer.names.write_sources(&writer.spaces.program.modules, wall, &mut writer.sink);
    (writer.sink, totals[0])
}

fn counts(counts: contend_cache::Counts) -> Counts {
    let contend_cache::Counts {
        accesses,
        misses,
        used_bytes,
        instruction_misses,
        upgrades,
        invalidations,
        transfer_cycles,
    } = counts;
    Counts { accesses, misses, used_bytes, instruction_misses, upgrades, invalidations, transfer_cycles }
}

fn sharing(verdicts: &Verdicts) -> Sharing {
    Sharing { truly: verdicts.true_sharing, falsely: verdicts.false_sharing }
}

fn thread(id: ThreadId) -> cache::ThreadId {
    cache::ThreadId(id.into())
}

fn describe(machine: &Machine) -> cache::Machine {
    let level = |&Level { size, ways, line, latency, shared_by, inclusion, replacement }: &Level| {
        let (inclusion, replacement) = (inclusion.to_string(), replacement.to_string());
        cache::Level { size, ways, line, latency, shared_by: shared_by.min(machine.cores), inclusion, replacement }
    };
    let Machine { cores, prefetcher, memory_latency, transfer_latency, .. } = *machine;
    cache::Machine {
        name: machine.name.clone(),
        levels: machine.levels.iter().map(level).collect(),
        instruction_cache: machine.instruction_cache.as_ref().map(level),
        protocol: machine.protocol.to_string(),
        cores,
        prefetcher,
        memory_latency,
        transfer_latency,
    }
}

fn largest<K, V>(table: &FxHashMap<K, V>, size: impl Fn(&V) -> u64) -> Vec<(&K, &V)> {
    let mut entries: Vec<_> = table.iter().collect();
    entries.sort_by_key(|(_, value)| std::cmp::Reverse(size(value)));
    entries.truncate(MOST_PAIRS);
    entries
}

impl Writer {
    /// Innermost first. Empty without debug information.
    fn frames(&mut self, spot: Spot) -> Vec<SourceFrame> {
        let info =
            spot.module.and_then(|module| self.names.debug_info(&self.spaces.program.modules.all[module.0 as usize]));
        let frames = info.map_or(Vec::new(), |info| info.frames(FileAddr(spot.offset))).into_iter();
        frames.map(|frame| SourceFrame { function: frame.function, file: frame.file, line: frame.line }).collect()
    }

    /// Enters a location's names in the recording, once.
    fn name(&mut self, location: LocationId, frames: impl FnOnce(&mut Writer, Spot) -> Vec<SourceFrame>) -> LocationId {
        let contend_trace::Location { module, offset, .. } = self.sink.locations[location.0 as usize];
        if let Some(id) = module.filter(|_| self.described.insert(location)) {
            let mut frames = frames(self, Spot { module, offset });
            frames.resize(frames.len().max(1), SourceFrame::default());
            let binary = self.spaces.program.modules.all[id.0 as usize].binary.as_ref();
            if let Some(outermost @ SourceFrame { function: None, .. }) = frames.last_mut() {
                outermost.function = binary.and_then(|binary| binary.function_name(FileAddr(offset)));
            }
            self.names.note_sources(id, &frames);
            self.sink.define(Definition::Symbol(location, frames));
        }
        location
    }

    pub fn locate(&mut self, site: SiteId) -> LocationId {
        let site = self.code.sites[site as usize];
        self.sink
            .location(site.spot.module, site.spot.offset, || Some(self.code.routines[site.routine as usize].offset))
    }

    /// Gives all the sites of one source line one location.
    fn find_lines(&mut self, results: &Results) {
        let weight = |counts: contend_cache::Counts| {
            counts.accesses + MISS_WEIGHT * counts.misses.as_flattened().iter().sum::<u64>()
        };
        let mut sites: Vec<_> = results.sites.iter().map(|(site, counts)| (weight(counts), site)).collect();
        sites.sort_unstable_by(|one, other| other.cmp(one));
        let (mut known, mut without_lines) = (FxHashMap::default(), FxHashMap::<ModuleId, u64>::default());
        for &(weight, site) in sites.iter().take(WITH_LINES) {
            let (spot, routine) = (self.code.sites[site as usize].spot, self.code.sites[site as usize].routine);
            let frames = self.frames(spot);
            if frames.is_empty() {
                spot.module.inspect(|&module| *without_lines.entry(module).or_default() += weight);
                continue;
            }
            let key: Vec<_> = frames.iter().map(|frame| (frame.file.clone(), frame.line)).collect();
            let location = *known.entry((routine, key)).or_insert_with(|| {
                let location = self.locate(site);
                self.name(location, |_, _| frames)
            });
            self.lines.insert(site, location);
        }
        let total: u64 = sites.iter().map(|(weight, _)| weight).sum();
        for (module, weight) in without_lines {
            let module = &self.spaces.program.modules.all[module.0 as usize];
            if weight > total / 10 && !module.is_runtime {
                self.sink.missing(contend_trace::missing::no_debug_information(&module.name));
            }
        }
    }

    fn routine(&mut self, routine: RoutineId) -> Option<LocationId> {
        let start = *self.code.routines.get(routine as usize).filter(|_| routine != 0)?;
        let location = self.sink.location(start.module, start.offset, || Some(start.offset));
        // The first instruction's line would pass for that of all the routine's code.
        let function = |writer: &mut Writer, spot| {
            Vec::from_iter(writer.frames(spot).pop().map(|frame| SourceFrame { line: None, ..frame }))
        };
        Some(self.name(location, function))
    }

    fn line(&mut self, site: SiteId) -> Option<LocationId> {
        self.lines.get(&site).copied().or_else(|| self.routine(self.code.sites[site as usize].routine))
    }

    /// Enters an object in the recording, once.
    pub fn object(&mut self, id: ObjectId) -> cache::ObjectId {
        if self.objects.insert(id) {
            let object = match (self.spaces.heap(id), self.spaces.fixed(id)) {
                (Some(heap), _) => {
                    let (locations, is_mapped, allocations, largest) =
                        (heap.at.clone(), heap.is_mapped, heap.allocations, heap.largest);
                    locations.iter().for_each(|&location| _ = self.name(location, Writer::frames));
                    let at = (!locations.is_empty()).then(|| self.sink.stack(&locations, false));
                    Object::Heap { at, is_mapped, allocations, largest }
                }
                (_, Some(Fixed::Variable(module, range))) => {
                    let variable = module.binary.as_ref().and_then(|binary| binary.variable_at(range.start));
                    variable.map_or(Object::Module(module.name.clone()), |variable| Object::Global(variable.name))
                }
                (_, Some(Fixed::Module(module))) => Object::Module(module.name.clone()),
                (_, Some(Fixed::Stack(id))) => Object::Stack(thread(*id)),
                (None, None) => Object::Unknown,
            };
            self.sink.define(Definition::Cache(Fact::Object(cache::ObjectId(id), object)));
        }
        cache::ObjectId(id)
    }

    fn machine(&mut self, number: u8, machine: &Machine, results: &Results, cycles: u64) -> [Counts; 3] {
        let line_bytes = u64::from(machine.levels[0].line);
        let (footprint, write_backs, prefetches) =
            (results.lines * line_bytes, results.write_backs, results.prefetches);
        let mut facts =
            vec![Result::Machine(describe(machine)), Result::Totals { cycles, footprint, write_backs, prefetches }];
        let (mut lines, mut totals) = (BTreeMap::<LocationId, Box<[Counts; 3]>>::new(), [Counts::default(); 3]);
        for (site, site_counts) in results.sites.iter() {
            let (role, site_counts) = (self.code.sites[site as usize].role as usize, counts(site_counts));
            totals[role].add(&site_counts);
            self.line(site).inspect(|&line| lines.entry(line).or_default()[role].add(&site_counts));
        }
        facts.extend(lines.into_iter().map(|(line, counts)| Result::Code(line, counts)));
        facts.extend(results.objects.iter().map(|(id, object)| Result::Object(self.object(id), counts(object).into())));
        facts.extend(results.threads.iter().map(|(id, own)| Result::Thread(cache::ThreadId(id), counts(own).into())));
        self.pairs(results, &mut facts);
        facts.extend(results.intervals.iter().map(|interval| {
            let contend_cache::Interval { end, accesses, misses, lines } = *interval;
            Result::Interval { end, accesses, misses, working_set: lines * line_bytes }
        }));
        facts.into_iter().for_each(|fact| self.sink.define(Definition::Cache(Fact::Of(number, fact))));
        totals
    }

    fn pairs(&mut self, results: &Results, facts: &mut Vec<Result>) {
        for (rank, (handoff, verdicts)) in largest(&results.handoffs, Verdicts::total).into_iter().enumerate() {
            let sides = [(handoff.victim, handoff.object), (handoff.writer, handoff.written_object)];
            let [missed, written] = std::array::from_fn(|side| {
                let address = handoff.addresses.map(|addresses| addresses[side]);
                self.field(sides[side], address.zip(verdicts.extents[side]), rank)
            });
            let (writer, victim) = (self.line(handoff.writer), self.line(handoff.victim));
            let threads = handoff.addresses.map(|_| [thread(verdicts.threads[1]), thread(verdicts.threads[0])]);
            facts.push(Result::Handoff { writer, written, victim, missed, threads, misses: sharing(verdicts) });
        }
        for (rank, (&(site, object), example)) in
            largest(&results.examples, |example| example.samples).into_iter().enumerate()
        {
            // A library's routine, such as `memset`, goes through all the fields alike.
            let module = self.code.sites[site as usize].spot.module;
            let is_library = module.is_some_and(|module| self.spaces.program.modules.all[module.0 as usize].is_runtime);
            let at = example.extent.filter(|_| !is_library).map(|extent| (example.address, extent));
            let field = self.field((site, object), at, rank);
            facts.extend(self.line(site).map(|at| Result::Sample { at, field, samples: example.samples }));
        }
        for (&(writer, victim), verdicts) in largest(&results.thread_handoffs, Verdicts::total) {
            facts.push(Result::ThreadHandoff {
                writer: thread(writer),
                victim: thread(victim),
                misses: sharing(verdicts),
            });
        }
        for (&(level, evictor, victim), &lines) in largest(&results.evictions, |lines| *lines) {
            facts.push(Result::Eviction { level, evictor: self.routine(evictor), victim: self.routine(victim), lines });
        }
        for (loan, &lines) in largest(&results.loans, |lines| *lines) {
            let (fetcher, user, object) =
                (self.routine(loan.fetcher), self.routine(loan.user), self.object(loan.object));
            facts.push(Result::Loan { level: loan.level, fetcher, user, object, lines });
        }
        for (&(level, fetcher, user), &lines) in largest(&results.thread_loans, |lines| *lines) {
            facts.push(Result::ThreadLoan { level, fetcher: thread(fetcher), user: thread(user), lines });
        }
    }
}

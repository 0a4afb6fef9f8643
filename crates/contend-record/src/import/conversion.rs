//! Replays an imported file's records, in order of time, into a recording.
//!
//! A file of a whole machine lists every thread there was. Only those that are seen to run enter the recording.

use std::collections::BTreeMap;

use contend_symbols::UnwindCache;
use contend_trace::sampling::Fact;
use contend_trace::{Cpu, Definition, Machine, Nanos, Pid, Processor, Source, Summary, Tid, What};
use perf_event_open_sys::bindings as sys;
use rustc_hash::FxHashMap;

use super::Flaw;
use super::binaries::Binaries;
use super::description::Description;
use super::lanes::Lanes;
use super::samplers::{is_dummy, scribe};
use crate::data::Data;
use crate::experiment::Heat;
use crate::names::Names;
use crate::perf::record::{Body, Mapping, Record};
use crate::program::Program;
use crate::sampling::chosen::{Destination, Scribe};
use crate::sink::Sink;
use crate::threads::Threads;

/// Each fork copies its parent's mappings, so a small file could ask for a great many.
const MOST_MAPPINGS: usize = 1 << 22;
/// Of the records between two looks at the data that samples have touched.
const SETTLE_EVERY: u64 = 1024;

#[derive(Clone, Default)]
struct Known {
    name: Option<String>,
    /// The kernel still samples and switches a thread for a moment after its exit.
    has_exited: bool,
}

pub struct Conversion {
    sink: Sink,
    binaries: Binaries,
    program: Program,
    threads: Threads,
    data: Data,
    heat: Heat,
    unwind_cache: UnwindCache,
    known: FxHashMap<Tid, Known>,
    mappings: FxHashMap<Pid, usize>,
    all_mappings: usize,
    /// By event.
    scribes: BTreeMap<usize, Scribe>,
    /// The kind of event whose samples stand for running time.
    timekeeper: Option<(u32, u32)>,
    /// The losses that the rings told of, and the totals that perf added at the end.
    lost: [u64; 2],
    origin: Option<u64>,
    now: Nanos,
    records: u64,
    has_switches: bool,
    lanes: Lanes,
    title: Option<String>,
}

impl Conversion {
    pub fn new(sink: Sink, binaries: Binaries) -> Conversion {
        let (program, threads, data, heat, unwind_cache, known, mappings, all_mappings) = Default::default();
        let (scribes, timekeeper, lost, origin, now, records, has_switches, lanes, title) = Default::default();
        Conversion {
            sink,
            binaries,
            program,
            threads,
            data,
            heat,
            unwind_cache,
            known,
            mappings,
            all_mappings,
            scribes,
            timekeeper,
            lost,
            origin,
            now,
            records,
            has_switches,
            lanes,
            title,
        }
    }

    pub fn take(&mut self, description: &Description, bytes: &[u8]) -> Result<(), Flaw> {
        let index = description.event_of(bytes).ok_or(Flaw::Damaged("a record belongs to none of its events"))?;
        let record = description.events[index]
            .layout
            .parse(bytes)
            .ok_or(Flaw::Damaged("a record is too short for its fields"))?;
        if self.records == 0 {
            self.begin(description)?;
        }
        self.records += 1;
        // What perf made up for the processes that were already there has no time.
        if record.time > 0 {
            let origin = *self.origin.get_or_insert_with(|| {
                self.sink.define(Definition::Sampling(Fact::Origin(record.time)));
                record.time
            });
            self.now = self.now.max(Nanos(record.time.saturating_sub(origin)));
        }
        let (Record { pid, tid, .. }, now) = (&record, self.now);
        match record.body {
            Body::Fork { parent_pid, parent_tid } => self.fork(&record, parent_pid, parent_tid)?,
            Body::Name { name, is_exec } => self.name(&record, String::from_utf8_lossy(name).into_owned(), is_exec),
            Body::Mapping(ref mapping) if mapping.is_code && !mapping.is_kernel => {
                self.map(*pid, mapping, description)?
            }
            Body::Exit => {
                self.threads.end(now, *tid, &mut self.sink);
                self.lanes.leave(*tid);
                self.known.entry(*tid).or_default().has_exited = true;
                if pid.0 == tid.0 && self.threads.count_in(*pid) == 0 {
                    self.end_image(*pid);
                }
            }
            Body::SwitchIn => self.switch_in(&record),
            Body::SwitchOut { still_runnable } if self.wake(*pid, *tid, None) => {
                let cpu = record.cpu.unwrap_or_else(|| self.lanes.leave(*tid));
                self.sink.event(now, *tid, What::SwitchOut { cpu, still_runnable });
            }
            // perf repeats the rings' losses at the end, for each event and without a time.
            Body::LostSamples(count) if record.time == 0 => {
                self.lost[1] = self.lost[1].saturating_add(count);
                let unheard = self.lost[1].saturating_sub(self.lost[0]).min(count);
                self.write(description, index, &Record { body: Body::LostSamples(unheard), ..record });
            }
            Body::Lost(count) => {
                self.lost[0] = self.lost[0].saturating_add(count);
                if self.has_switches {
                    self.sink.event(now, Tid(0), What::Lost { source: Source::Switches, count: 0 });
                }
                // A ring is shared, and its loss is told by whichever event writes next.
                let sampler = self.scribes.keys().next().filter(|_| is_dummy(&description.events[index].attributes));
                self.write(description, sampler.copied().unwrap_or(index), &record);
            }
            Body::Sample(_) => {
                self.wake(*pid, *tid, None);
                self.write(description, index, &record);
            }
            Body::LostSamples(_) | Body::Throttle { .. } => self.write(description, index, &record),
            _ => {}
        }
        if self.records.is_multiple_of(SETTLE_EVERY) {
            self.data.settle(&self.program, &mut self.unwind_cache, &mut self.sink);
            self.program.forget(now, &mut self.sink);
        }
        self.sink.advance(now);
        Ok(())
    }

    fn begin(&mut self, description: &Description) -> Result<(), Flaw> {
        if description.architecture.as_deref().is_some_and(|name| name != "x86_64")
            && description
                .events
                .iter()
                .any(|event| event.layout.has(sys::PERF_SAMPLE_REGS_USER | sys::PERF_SAMPLE_REGS_INTR))
        {
            return Err(Flaw::Foreign(
                "from another architecture, whose registers Contend cannot read. Record it with -g instead",
            ));
        }
        let processors =
            (0..description.cpus).map(|cpu| Processor { cpu: Cpu(cpu), core: Cpu(cpu), node: 0 }).collect();
        self.sink.define(Definition::Machine(Machine { processors, cpu_quota: None }));
        description
            .cycles_per_nanosecond
            .into_iter()
            .for_each(|speed| self.sink.define(Definition::Sampling(Fact::CyclesPerNanosecond(speed))));
        let switching = description.events.iter().find(|event| event.attributes.context_switch() == 1);
        self.has_switches = switching.is_some();
        match switching.map(|event| event.layout.has(sys::PERF_SAMPLE_CPU)) {
            Some(true) => {}
            Some(false) => self.sink.missing("Which CPU ran each thread: the file does not say, so CPUs are numbered as they come into use. Record with --sample-cpu."),
            None => {
                self.sink.event(Nanos::ZERO, Tid(0), What::Switches { on: false });
                self.sink.missing("Context switches: the file has none. Record with --switch-events --sample-cpu.");
            }
        }
        self.sink.missing("Lock waits and solo windows: perf does not record them. Use contend run for those.");
        Ok(())
    }

    /// Enters a thread in the recording when it is first seen. False for the idle task, and for a thread that has gone.
    fn wake(&mut self, pid: Pid, tid: Tid, parent: Option<Tid>) -> bool {
        if self.threads.live.contains_key(&tid) {
            return true;
        }
        let Known { name, has_exited } = self.known.get(&tid).cloned().unwrap_or_default();
        if has_exited || [0, u32::MAX].contains(&tid.0) {
            return false;
        }
        let parent = parent.filter(|parent| self.threads.live.contains_key(parent));
        self.threads.start(self.now, pid, tid, parent, &mut self.sink);
        name.into_iter().for_each(|name| self.threads.name(self.now, tid, name, &mut self.sink));
        let is_threaded = self.threads.count_in(pid) > 1;
        self.program.image_of(pid).into_iter().for_each(|image| image.is_threaded |= is_threaded);
        true
    }

    fn switch_in(&mut self, record: &Record<'_>) {
        if self.wake(record.pid, record.tid, None) && self.has_switches {
            let cpu = record.cpu.unwrap_or_else(|| self.lanes.enter(record.tid));
            self.sink.event(self.now, record.tid, What::SwitchIn { cpu });
        }
    }

    fn begin_image(&mut self, pid: Pid, parent: Option<Pid>) -> Result<(), Flaw> {
        let (source, inherited) =
            parent.map_or((None, None), |parent| (self.program.id_of(parent), self.mappings.get(&parent).copied()));
        self.end_image(pid);
        let id = self.program.begin(pid, self.now, source);
        // The id may be some other process's by now, whose memory must not be read.
        self.program.images.entry(id).and_modify(|image| image.ended = Some(self.now));
        self.count_mappings(pid, 1 + inherited.unwrap_or(0))
    }

    fn end_image(&mut self, pid: Pid) {
        self.all_mappings -= self.mappings.remove(&pid).unwrap_or(0);
        self.program.end(pid, self.now);
    }

    fn count_mappings(&mut self, pid: Pid, count: usize) -> Result<(), Flaw> {
        *self.mappings.entry(pid).or_default() += count;
        self.all_mappings += count;
        if self.all_mappings > MOST_MAPPINGS {
            Err(Flaw::TooMuch(MOST_MAPPINGS, "mappings at one time"))
        } else {
            Ok(())
        }
    }

    fn fork(&mut self, record: &Record<'_>, parent_pid: Pid, parent_tid: Tid) -> Result<(), Flaw> {
        let is_seen = record.time > 0;
        let name = self.known.get(&parent_tid).and_then(|parent| parent.name.clone());
        self.known.insert(record.tid, Known { name, has_exited: false });
        if record.pid != parent_pid && record.pid.0 == record.tid.0 {
            self.begin_image(record.pid, is_seen.then_some(parent_pid))?;
        }
        if is_seen {
            self.wake(record.pid, record.tid, Some(parent_tid));
        }
        Ok(())
    }

    fn name(&mut self, record: &Record<'_>, name: String, is_exec: bool) {
        if is_exec {
            self.end_image(record.pid);
            self.threads.end_process(self.now, record.pid, Some(record.tid), &mut self.sink);
            // In a file of a whole machine, the command that perf ran is only there to end it.
            self.title = self.title.take().or((self.known.len() <= 1).then(|| name.clone()));
        }
        self.known.insert(record.tid, Known { name: Some(name.clone()), has_exited: false });
        self.threads.name(self.now, record.tid, name, &mut self.sink);
        if is_exec && !self.threads.live.contains_key(&record.tid) {
            self.switch_in(record);
        }
    }

    fn map(&mut self, pid: Pid, mapping: &Mapping<'_>, description: &Description) -> Result<(), Flaw> {
        if self.program.id_of(pid).is_none() {
            self.begin_image(pid, None)?;
        }
        self.program.map(pid, mapping, |modules, is_program| {
            self.binaries.module(mapping, description, is_program, modules, &mut self.sink)
        });
        self.count_mappings(pid, 1)
    }

    fn write(&mut self, description: &Description, index: usize, record: &Record<'_>) {
        if matches!(record.body, Body::LostSamples(0)) {
            return;
        }
        let Conversion { sink, program, data, heat, unwind_cache, scribes, timekeeper, .. } = self;
        let scribe = scribes.entry(index).or_insert_with(|| scribe(description, index, timekeeper, sink));
        scribe.take(&mut Destination { program, sink, data, unwind_cache, heat }, self.now, record.cpu, record);
    }

    pub fn finish(mut self, description: &Description) -> Result<Sink, Flaw> {
        if self.records == 0 {
            return Err(Flaw::Cut("its opening records"));
        }
        let Conversion { sink, program, data, scribes, timekeeper, unwind_cache, title, now, .. } = &mut self;
        for (index, _) in description.events.iter().enumerate().filter(|(_, event)| !is_dummy(&event.attributes)) {
            scribes.entry(index).or_insert_with(|| scribe(description, index, timekeeper, sink));
        }
        scribes.values().for_each(|scribe| scribe.write_shortfall(sink));
        if description.lacks_last_block {
            sink.missing(
                "The last samples: the compressed data stops within a block, as perf may leave it. Record without -z.",
            );
        }
        if description.has_hardware_trace {
            sink.missing("The processor's own trace (Intel PT, Arm SPE): Contend does not decode it. Turn it into samples with perf inject --itrace.");
        }
        if sink
            .locations
            .iter()
            .filter_map(|location| location.module)
            .map(|id| &program.modules.all[id.0 as usize])
            .any(|module| module.binary.is_none() && !module.name.starts_with('['))
        {
            sink.missing("Some names: their binaries are not here, or are other builds. Import on the machine that recorded, or give copies with --root.");
        }
        let mut names = Names::for_import();
        data.settle(program, unwind_cache, sink);
        names.write_functions(&program.modules, sink, true);
        names.write_lines(&program.modules, sink);
        data.name(program, &mut names, sink);
        sink.define(Definition::Program(title.take().unwrap_or_else(|| "What perf recorded".into())));
        // What observing cost on that machine is unknown.
        sink.define(Definition::Summary(Summary { wall: *now, predicted_overhead: f64::NAN }));
        Ok(self.sink)
    }
}

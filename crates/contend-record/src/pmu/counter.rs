//! One event, open for counting on every PMU that has it and in every thread that was named.

use std::io;

use contend_trace::{Cpu, Tid};
use perf_event_open_sys::bindings as sys;

use super::{Encoding, Event};
use crate::perf::{self, Attributes};

pub type Place = (Tid, Option<Cpu>);

/// This thread, on any CPU.
pub const HERE: Place = (Tid(0), None);

/// A counter since it was opened, over all its threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    pub value: u64,
    /// For how long it was switched on while its threads ran.
    pub enabled_ns: u64,
    /// For how much of that it really counted. With none, `value` means nothing.
    pub running_ns: u64,
}

impl Reading {
    pub fn since(self, earlier: Reading) -> Reading {
        Reading {
            value: self.value.saturating_sub(earlier.value),
            enabled_ns: self.enabled_ns.saturating_sub(earlier.enabled_ns),
            running_ns: self.running_ns.saturating_sub(earlier.running_ns),
        }
    }

    /// Adds the reading of another thread.
    pub fn and(self, other: Reading) -> Reading {
        Reading { enabled_ns: self.enabled_ns + other.enabled_ns, ..self.beside(other) }
    }

    /// Adds the same threads' reading on another CPU or kind of core. Both were enabled all along, and ran in turn.
    pub fn beside(self, other: Reading) -> Reading {
        Reading {
            value: self.value + other.value,
            enabled_ns: self.enabled_ns.max(other.enabled_ns),
            running_ns: self.running_ns + other.running_ns,
        }
    }
}

/// Where counters come from: the kernel, or in tests an imagined processor.
pub trait Source {
    type Handle;

    fn open(
        &self,
        attributes: &Attributes,
        tid: Tid,
        cpu: Option<Cpu>,
        leader: Option<&Self::Handle>,
    ) -> io::Result<Self::Handle>;
    fn switch(&self, handle: &Self::Handle, on: bool);
    fn read(&self, handle: &Self::Handle) -> Option<Reading>;
}

#[derive(Clone, Copy)]
pub struct Linux;

impl Source for Linux {
    type Handle = perf::Event;

    fn open(
        &self,
        attributes: &Attributes,
        tid: Tid,
        cpu: Option<Cpu>,
        leader: Option<&perf::Event>,
    ) -> io::Result<perf::Event> {
        let read_format = (sys::PERF_FORMAT_TOTAL_TIME_ENABLED | sys::PERF_FORMAT_TOTAL_TIME_RUNNING).into();
        perf::Event::open(&Attributes { read_format, ..*attributes }, Some(tid), cpu, leader)
    }

    fn switch(&self, handle: &perf::Event, on: bool) {
        handle.switch(on);
    }

    /// A pinned event that lost its counter reads as nothing.
    fn read(&self, handle: &perf::Event) -> Option<Reading> {
        let mut words = [0; 3];
        let is_whole = handle.read(&mut words).is_ok_and(|filled| filled == words.len());
        let [value, enabled_ns, running_ns] = words;
        is_whole.then_some(Reading { value, enabled_ns, running_ns })
    }
}

pub struct Part<S: Source> {
    tid: Tid,
    cpu: Option<Cpu>,
    pub handle: S::Handle,
    /// If it can lead a group: the PMU whose counters it takes.
    core: Option<Option<String>>,
    /// A group's other members are always enabled, and count when their leader does.
    is_member: bool,
}

pub struct Counter<S: Source = Linux> {
    source: S,
    /// In order of thread.
    pub parts: Vec<Part<S>>,
}

fn core(encoding: &Encoding) -> Option<Option<String>> {
    encoding.needs_counter.then(|| encoding.pmu.clone())
}

impl<S: Source> Counter<S> {
    /// Opens it switched off, for threads (0 is this one) and those that they start, on one CPU or on any. It joins the
    /// first of `group` that is on the same PMU. `adjust` has the last word on the attributes.
    pub fn open(
        source: S,
        event: &Event,
        places: &[Place],
        group: &[&Counter<S>],
        adjust: impl Fn(&mut Attributes),
    ) -> io::Result<Counter<S>> {
        let mut parts = Vec::new();
        for (&(tid, cpu), encoding) in
            places.iter().flat_map(|place| event.encodings.iter().map(move |own| (place, own)))
        {
            if cpu.zip(encoding.cpus.as_ref()).is_some_and(|(cpu, own)| !own.contains(&cpu)) {
                continue;
            }
            let core = core(encoding);
            let mut others = group.iter().flat_map(|counter| &counter.parts);
            let leader = others.find(|part| (part.tid, part.cpu) == (tid, cpu) && core.is_some() && part.core == core);
            let mut attributes = event.attributes(encoding);
            attributes.set_inherit(1);
            attributes.set_disabled(leader.is_none().into());
            // Precision is for samples. A counter that asks for it is refused.
            attributes.set_precise_ip(0);
            if leader.is_some() {
                attributes.set_pinned(0);
                attributes.set_exclusive(0);
            }
            adjust(&mut attributes);
            match source.open(&attributes, tid, cpu, leader.map(|part| &part.handle)) {
                Ok(handle) => parts.push(Part { tid, cpu, handle, core, is_member: leader.is_some() }),
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                Err(error) => return Err(error),
            }
        }
        if parts.is_empty() { Err(io::Error::from_raw_os_error(libc::ESRCH)) } else { Ok(Counter { source, parts }) }
    }

    /// Into how many parts each thread's count is divided.
    pub fn divisions(&self) -> usize {
        self.parts.iter().take_while(|part| part.tid == self.parts[0].tid).count()
    }

    pub fn switch(&self, on: bool) {
        self.parts.iter().filter(|part| !part.is_member).for_each(|part| self.source.switch(&part.handle, on));
    }

    /// For each thread that it was opened in, together with those that this one started.
    pub fn read_each(&self) -> impl Iterator<Item = (Tid, Option<Reading>)> {
        self.parts.chunk_by(|a, b| a.tid == b.tid).map(|parts| {
            let add = |sum: Reading, part: &Part<S>| Some(sum.beside(self.source.read(&part.handle)?));
            (parts[0].tid, parts.iter().try_fold(Reading::default(), add))
        })
    }

    pub fn read(&self) -> Option<Reading> {
        self.read_each().try_fold(Reading::default(), |sum, (_, reading)| Some(sum.and(reading?)))
    }
}

impl Counter {
    /// Counts what this thread starts from now on, from its `exec`, at user level.
    pub fn follow_children(event: &Event) -> io::Result<Counter> {
        Counter::open(Linux, event, &[HERE], &[], |attributes| {
            attributes.set_enable_on_exec(1);
            attributes.set_exclude_kernel(1);
            attributes.set_exclude_hv(1);
        })
    }
}

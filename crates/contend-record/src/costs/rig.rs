//! A sampler on the measuring thread itself.

use std::io;

use contend_trace::Tid;
use perf_event_open_sys::bindings as sys;
use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};

use super::fit::{self, Trial};
use crate::host::read_setting;
use crate::perf::record::{self, Header};
use crate::perf::{Attributes, Event, Request, Ring};
use crate::sampling::setup;

/// The thread stays on one CPU, and the caller's affinity is left alone.
pub fn on_own_thread<T: Send>(work: impl FnOnce() -> Result<T, String> + Send) -> Result<T, String> {
    let pinned = || {
        let mut here = CpuSet::new();
        here.set(sched_getcpu());
        _ = sched_setaffinity(None, &here);
        work()
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, pinned);
        thread
            .map_err(|error| format!("no thread could be started ({error})."))?
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

pub fn open_here(attributes: &Attributes, leader: Option<&Event>) -> io::Result<Event> {
    Event::open(attributes, Some(Tid(0)), None, leader)
}

/// Off until it is asked to observe something.
pub struct Rig {
    event: Event,
    ring: Ring,
    _leader: Option<Event>,
    bytes: Vec<u8>,
    record_bytes: usize,
}

impl Rig {
    pub fn new(request: &Request, period: u64, pages: usize) -> io::Result<Rig> {
        let leader = request.leader.as_ref().map(|leader| open_here(leader, None)).transpose()?;
        let mut attributes = request.attributes;
        attributes.sample_period = setup::fit_period(&attributes, period);
        attributes.set_freq(0);
        attributes.set_disabled(1);
        let event = open_here(&attributes, leader.as_ref())?;
        let ring = Ring::map(&event, pages).map_err(|_| io::Error::from_raw_os_error(libc::ENOMEM))?;
        Ok(Rig { event, ring, _leader: leader, bytes: Vec::new(), record_bytes: usize::MAX })
    }

    fn time(&mut self, work: impl FnOnce(&mut Ring)) -> f64 {
        self.event.switch(true);
        let nanoseconds = fit::time(|| work(&mut self.ring));
        self.event.switch(false);
        nanoseconds
    }

    /// The sizes of the samples in the ring.
    fn drain(&mut self) -> Vec<usize> {
        self.bytes.clear();
        self.ring.drain(&mut self.bytes);
        let records = record::split(&self.bytes, 0).filter_map(|range| Header::of(&self.bytes[range]));
        records.filter(|header| header.kind == sys::PERF_RECORD_SAMPLE).map(|header| header.size).collect()
    }

    /// Times the work, and counts the samples that were delivered.
    pub fn observe(&mut self, mut work: impl FnMut()) -> Trial {
        undisturbed(|| Trial { nanoseconds: self.time(|_| work()), events: self.drain().len() as f64 })
    }

    /// Learns the size of a sample, which `observe_freeing` counts them by.
    pub fn record_bytes(&mut self, work: impl FnOnce()) -> usize {
        self.time(|_| work());
        self.record_bytes = self.drain().first().copied().unwrap_or(usize::MAX);
        self.record_bytes
    }

    /// Frees the ring after each stretch of work, without reading it into the cache.
    pub fn observe_freeing(&mut self, stretches: u32, mut work: impl FnMut()) -> Trial {
        let mut bytes = 0;
        let nanoseconds = self.time(|ring| {
            for _ in 0..stretches {
                work();
                bytes += ring.discard();
            }
        });
        Trial { events: ((bytes + self.ring.discard()) / self.record_bytes) as f64, nanoseconds }
    }

    /// How often the event has happened while observing.
    pub fn count(&self) -> io::Result<u64> {
        count(&self.event)
    }
}

pub fn count(event: &Event) -> io::Result<u64> {
    let mut count = [0];
    event.read(&mut count).map(|_| count[0])
}

/// Repeats a trial in which this thread had to wait for its CPU, a few times at most.
fn undisturbed(mut trial: impl FnMut() -> Trial) -> Trial {
    let waited = || Some(read_setting("/proc/thread-self/schedstat")?.split(' ').nth(1)?.to_owned());
    let calm = (0..3).find_map(|_| {
        let (before, trial) = (waited(), trial());
        (waited() == before).then_some(trial)
    });
    calm.unwrap_or_else(trial)
}

/// A period that nothing here reaches.
pub const NEVER: u64 = 1 << 30;

//! Measures how many hardware counters are free.
//!
//! The processor's own number will not do: the watchdog or another profiler may hold one, and some events have a
//! counter to themselves. The kernel accepts a group that would fit an empty PMU, but runs only one that really fits.

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::access::Access;
use crate::pmu::{Counter, Encoding, Event, HERE, Source};

const MOST_COUNTERS: usize = 32;

/// How many copies of `filler`, an event with no counter to itself, can count beside `resident` on every kind of core
/// that this thread may use. None if that cannot be found out.
pub fn free_counters<S: Source + Copy>(source: S, resident: &[&Event], filler: &Event) -> Option<usize> {
    let allowed = sched_getaffinity(None).ok()?;
    let on_kind = |encoding: &Encoding| {
        if let Some(cpus) = &encoding.cpus {
            let mut set = CpuSet::new();
            cpus.iter()
                .map(|cpu| cpu.0 as usize)
                .filter(|&cpu| cpu < CpuSet::MAX_CPU && allowed.is_set(cpu))
                .for_each(|cpu| set.set(cpu));
            sched_setaffinity(None, &set).ok()?;
        }
        let here = |event: &Event| Event {
            encodings: event.encodings.iter().filter(|own| own.pmu == encoding.pmu).cloned().collect(),
            ..event.clone()
        };
        let resident: Vec<_> =
            resident.iter().map(|event| here(event)).filter(|event| !event.encodings.is_empty()).collect();
        let fitting = fitting(source, resident.iter().chain(std::iter::repeat_n(&here(filler), MOST_COUNTERS)));
        (fitting > 0).then(|| fitting.saturating_sub(resident.len()))
    };
    let fewest = filler.encodings.iter().filter_map(on_kind).min();
    _ = sched_setaffinity(None, &allowed);
    fewest
}

/// How many of the events, from the first on, run as one group.
fn fitting<'a, S: Source + Copy>(source: S, events: impl Iterator<Item = &'a Event>) -> usize {
    let mut group = Vec::new();
    for event in events {
        let members: Vec<_> = group.iter().collect();
        let Ok(counter) =
            Counter::open(source, event, &[HERE], &members, |attributes| Access::UserOnly.restrict(attributes))
        else {
            break;
        };
        let leader = group.first().unwrap_or(&counter);
        leader.switch(true);
        leader.switch(false);
        if counter.read().is_none_or(|reading| reading.running_ns == 0) {
            break;
        }
        group.push(counter);
    }
    group.len()
}

//! Who waits for whom, and for what.

use contend_trace::{Class, Tid};
use rustc_hash::FxHashMap;

use super::Sketch;
use super::flames::family;
use crate::Place;
use crate::cause::{Evidence, Purpose};
use crate::statistics::Sums;
use crate::tally::waits::Key;

/// With more threads than this, those of one pool are taken together.
const MOST_APART: usize = 12;
const MOST_DEPENDENCES: usize = 200;

/// The waiter, the resource, the holder, and whether the wait is idle.
type Link<'a> = (Option<String>, &'a str, Option<String>, bool);

/// A kind of wait, in words.
pub struct Reason {
    pub resource: String,
    pub place: Place,
    /// `None` for I/O.
    pub purpose: Option<Purpose>,
}

#[derive(Clone, Debug)]
pub struct Dependence {
    pub waiter: String,
    pub resource: String,
    /// The thread that ended the waits, or that had the CPU. `None` if that was not seen.
    pub holder: Option<String>,
    /// Where most of the waiting was.
    pub place: Option<Place>,
    pub time_ns: f64,
    /// For work, a result or a timer, which is no loss.
    pub is_idle: bool,
}

fn resource(evidence: &Evidence<'_>, key: &Key, purpose: Option<Purpose>) -> String {
    let noun = match (key.class, purpose) {
        (Class::Join, _) => return "the end of a thread".into(),
        (Class::Map, _) => return "a change of mappings".into(),
        (Class::Read, _) => "read",
        (Class::Write, _) => "write",
        (Class::Sync, _) => "sync",
        (_, Some(Purpose::Lock)) => "lock",
        (_, Some(Purpose::Barrier)) => "barrier",
        (Class::Condition, _) => "condition",
        (Class::Semaphore, _) => "semaphore",
        _ => "futex",
    };
    let object = match key.class {
        Class::Read | Class::Write | Class::Sync => {
            evidence.tally.catalog.file(key.object).map(|file| file.name.clone())
        }
        _ => (key.object != 0).then(|| evidence.sites.describe(key.pid, key.object)),
    };
    object.map_or(noun.into(), |object| format!("{noun} {object}"))
}

/// One for each of the sketch's kinds.
pub fn reasons(evidence: &Evidence<'_>, sketch: &Sketch) -> Vec<Reason> {
    let mut purposes = FxHashMap::default();
    for (key, _, purpose) in evidence.waits() {
        purposes.insert(*key, purpose);
        purposes.entry(Key { object: 0, ..*key }).or_insert(purpose);
    }
    let reason = |key: &Key| {
        let purpose = purposes.get(key).copied();
        Reason {
            resource: resource(evidence, key, purpose),
            place: evidence.sites.of(key.stack).place.clone(),
            purpose,
        }
    };
    sketch.kinds.iter().map(|(key, _)| reason(key)).collect()
}

pub fn dependences(evidence: &Evidence<'_>, sketch: &Sketch, reasons: &[Reason]) -> Vec<Dependence> {
    let threads = &evidence.tally.schedule.threads;
    let pools: Sums<_> = threads.keys().map(|tid| (family(evidence, *tid), 1.0)).collect();
    let name = |tid: Tid| match (family(evidence, tid), pools.get(&family(evidence, tid))) {
        (pool, size @ 2.0..) if threads.len() > MOST_APART => Some(format!("{pool} ({size} threads)")),
        _ => evidence.thread_label(tid),
    };
    let (mut times, mut places) = (Sums::default(), FxHashMap::<_, Sums<&Place>>::default());
    for ((kind, waiter, waker), time) in sketch.pairs.iter() {
        let Reason { resource, place, purpose: Some(purpose) } = &reasons[kind] else { continue };
        let key = (name(waiter), resource.as_str(), waker.and_then(name), *purpose == Purpose::Work);
        places.entry(key.clone()).or_default().add(place, time);
        times.add(key, time);
    }
    for (tid, thread) in threads {
        let own = thread.preemption.by_own.iter().map(|(taker, time)| (name(taker), time));
        let takers = own.chain([(Some("other processes".into()), thread.preemption.by_others.total())]);
        times.extend(takers.map(|(taker, time)| ((name(*tid), "a CPU", taker, false), time)));
    }
    let dependence = |(key, time_ns): (Link<'_>, f64)| {
        let place = places.get(&key).and_then(Sums::top).cloned();
        Some(Dependence { waiter: key.0?, resource: key.1.into(), holder: key.2, place, time_ns, is_idle: key.3 })
    };
    times.ranked().into_iter().filter(|(_, time)| *time > 0.0).filter_map(dependence).take(MOST_DEPENDENCES).collect()
}

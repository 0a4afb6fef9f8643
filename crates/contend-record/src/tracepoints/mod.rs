//! The kernel's level: page faults, and with privilege wake-ups, block I/O, interrupts and system calls.
//!
//! The events belong to the program's threads and are inherited, so nothing else on the machine is recorded. Each topic
//! has rings of its own, so that a flood of one loses nothing of another, and can be closed alone.

mod anchors;
mod decoder;
mod fault_count;
mod format;
mod hooks;
mod ration;
mod source;

use contend_trace::Nanos;
use contend_trace::kernel::Topic;

use crate::host::topology;
use crate::perf::{Batch, Refusal, Scope};
use crate::scene::Scene;
use crate::sink::Sink;
use crate::{DEFAULT_BUDGET, pmu};
use fault_count::FaultCount;
use ration::{Round, Verdict};
use source::Source;

/// Most useful first, each with its name, the pages of its rings, and its weight when the budget is shared out.
const TOPICS: [(Topic, &str, usize, f64); 5] = [
    (Topic::Faults, "page faults", 64, 2.0),
    (Topic::WakeUps, "wake-ups", 64, 4.0),
    (Topic::BlockIo, "block I/O", 8, 1.0),
    (Topic::SystemCalls, "system calls", 64, 2.0),
    (Topic::Interrupts, "interrupts", 16, 2.0),
];
/// How much larger the rings are when nothing may be missed.
const ROOM_FOR_ALL: usize = 16;
/// The kernel level's part of the budget, and its part where single requests will have to be explained.
const SHARE: [f64; 2] = [0.2, 0.5];
/// Every new thread gets a copy of each event for each CPU. This many take about a millisecond.
const MOST_COPIES: usize = 640;
/// Each thread of a running process needs as many descriptors.
const MOST_DESCRIPTORS: usize = 20_000;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Options {
    Off,
    /// As much as fits in the budget.
    #[default]
    Budget,
    /// Everything, whatever it costs.
    All,
}

#[derive(Default)]
pub(crate) struct Tracepoints {
    extent: Options,
    sources: Vec<Source>,
    /// Dropped after the sources.
    anchors: anchors::Anchors,
    fault_count: Option<FaultCount>,
    batch: Batch,
    names: decoder::Names,
    cpus: usize,
    /// The time and the count of threads started at the last settlement.
    settled: (Nanos, u64),
}

impl Tracepoints {
    /// Opens what it can, and says in one line for each reason what it cannot.
    pub fn open(extent: Options, scope: Scope<'_>, sink: &mut Sink) -> Tracepoints {
        const NO_PRIVILEGE: &str = "that needs privilege. Run as root, or leave it out with --kernel off.";
        let mut level = Tracepoints::default();
        if extent == Options::Off {
            return level;
        }
        (level.extent, level.cpus) = (extent, topology::online_cpus().len());
        let threads = if let Scope::Threads(tids) = scope { tids.len().max(1) } else { 1 };
        let mut room = if extent == Options::All { usize::MAX } else { MOST_COPIES.min(MOST_DESCRIPTORS / threads) };
        let (tracefs, mut lacks) = (pmu::Catalog::host().tracefs(), Vec::<(String, Vec<&str>)>::new());
        for (topic, name, pages, weight) in TOPICS {
            let mut open = || {
                let hooks = match &tracefs {
                    _ if topic == Topic::Faults => hooks::faults(),
                    Ok(tracefs) => hooks::tracepoints(topic, tracefs)
                        .ok_or("this kernel lacks the tracepoints. Use one built with CONFIG_EVENT_TRACING.")?,
                    Err(_) => return Err(NO_PRIVILEGE.to_owned()),
                };
                room = room
                    .checked_sub(hooks.len() * level.cpus)
                    .ok_or("with so many CPUs or threads, that is too dear. Ask for it with --kernel all.")?;
                let pages = if extent == Options::All { pages * ROOM_FOR_ALL } else { pages };
                level.anchors.add(topic, &hooks);
                Source::open(topic, weight, &hooks, scope, pages).map_err(|error| match error.kind() {
                    std::io::ErrorKind::PermissionDenied => NO_PRIVILEGE.to_owned(),
                    _ => Refusal(error).reason(),
                })
            };
            match open() {
                Ok(source) => level.sources.push(source),
                Err(reason) => match lacks.iter_mut().find(|(known, _)| *known == reason) {
                    Some((_, names)) => names.push(name),
                    None => lacks.push((reason, vec![name])),
                },
            }
        }
        lacks.iter().for_each(|(reason, names)| {
            sink.missing(format!("{} ({}): {reason}", contend_trace::missing::KERNEL_LEVEL, names.join(", ")))
        });
        level.sources.iter().for_each(|source| source.announce(Nanos::ZERO, true, sink));
        level.fault_count = FaultCount::open(scope).ok();
        level
    }

    /// Returns how full the fullest ring was, from 0 to 1. The threads and processes up to `scene.now` must be known.
    pub fn drain(&mut self, scene: &mut Scene) -> f64 {
        let fullness =
            self.sources.iter_mut().map(|source| source.drain(self.extent, &mut self.batch, &mut self.names, scene));
        let fullness = fullness.fold(0.0, f64::max);
        let fullness = self.fault_count.as_mut().map_or(0.0, |count| count.drain(&mut self.batch, scene)).max(fullness);
        self.settle(scene);
        fullness
    }

    /// Enters each topic's cost, and switches it as its ration allows.
    fn settle(&mut self, scene: &mut Scene) {
        let (then, started) = std::mem::replace(&mut self.settled, (scene.now, scene.sink.threads_started));
        let (elapsed, copies) = ((scene.now - then).as_f64(), (self.settled.1 - started) as f64 * self.cpus as f64);
        let rate = DEFAULT_BUDGET * scene.budget.scale() * SHARE[usize::from(scene.sink.wants_detail())];
        let rounds: Vec<_> =
            self.sources.iter_mut().map(|source| source.take_costs(elapsed, copies, &mut scene.budget)).collect();
        if self.extent == Options::All {
            return;
        }
        let claim = |(source, round): (&Source, &Round)| (source.ration.need(*round, rate), source.weight);
        let claims: Vec<_> = self.sources.iter().zip(&rounds).map(claim).collect();
        let mut accounts = rounds.into_iter().zip(ration::share_out(rate * elapsed, &claims));
        self.sources.retain_mut(|source| {
            let verdict = accounts.next().map(|(round, income)| source.ration.settle(round, income, rate));
            source.switch(verdict == Some(Verdict::On), scene);
            verdict != Some(Verdict::Closed)
        });
        self.anchors.tend(scene.now, copies > 0.0, |topic| self.sources.iter().any(|source| source.topic == topic));
    }
}

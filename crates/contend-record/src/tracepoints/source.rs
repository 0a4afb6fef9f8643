//! One topic's events, rings and cost.

use std::io;

use contend_trace::kernel::{self, Topic};
use contend_trace::sampling::Observation;
use contend_trace::{Cpu, Nanos, Pid, Tid, What};
use rustc_hash::FxHashMap;

use super::Options;
use super::decoder::{Decoder, Hit, Names};
use super::hooks::Hook;
use super::ration::{Ration, Round};
use crate::budget::Budget;
use crate::perf::record::Body;
use crate::perf::{Attributes, Batch, Channel, Scope};
use crate::scene::Scene;
use crate::sink::Sink;

// Other costs, as measured against that of a record.
/// One event's copy for a new thread.
const COPY: f64 = 4.0;
/// One event's part in a switch to or from something other than the program, while it is off and while it is on.
const SWITCH: [f64; 2] = [0.04, 0.22];
/// Tracepoints send the kernel down slower paths even while they are off: at each end of a system call, and at each
/// switch in or out.
const SLOW_CALL: f64 = 0.12;
const SLOW_SWITCH: f64 = 0.3;
/// A ring this full may have had no room for the next record.
const FULL: f64 = 0.98;
/// A full ring is taken to stand for no more than so many times its records, since a burst may have ended at once.
const MOST_UNSEEN: f64 = 4.0;
/// The least part of a flood's time that is taken to be the program's own, rather than the records'.
const LEAST_OWN: f64 = 0.15;

pub struct Source {
    pub topic: Topic,
    pub weight: f64,
    pub ration: Ration,
    channel: Channel,
    /// By the id of each copy.
    hooks: FxHashMap<u64, Hook>,
    kinds: usize,
    decoder: Decoder,
    is_on: bool,
    /// Hits in a nanosecond of the program's own time, when last seen.
    rate: f64,
    drained: Nanos,
    /// Since the last settlement, with an estimate of those that found no room.
    hits: f64,
}

impl Source {
    /// It is on from the start.
    pub fn open(
        topic: Topic,
        weight: f64,
        hooks: &[(Hook, Attributes)],
        scope: Scope<'_>,
        pages: usize,
    ) -> io::Result<Source> {
        let channel = Channel::open(&hooks.iter().map(|(_, each)| (*each).into()).collect::<Vec<_>>(), scope, pages)?;
        if channel.threads_missed > 0 {
            return Err(io::Error::from_raw_os_error(libc::EMFILE));
        }
        let copies = hooks
            .iter()
            .enumerate()
            .flat_map(|(index, (hook, _))| channel.events(index).map(|event| Ok((event.id()?, *hook))));
        Ok(Source {
            topic,
            weight,
            ration: Ration::default(),
            hooks: copies.collect::<io::Result<_>>()?,
            channel,
            kinds: hooks.len(),
            decoder: Decoder::default(),
            is_on: true,
            rate: 0.0,
            drained: Nanos::ZERO,
            hits: 0.0,
        })
    }

    pub fn announce(&self, time: Nanos, on: bool, sink: &mut Sink) {
        sink.event(time, Tid(0), What::Kernel(kernel::Event::Coverage { topic: self.topic, on }));
    }

    /// Returns how full the fullest ring was, from 0 to 1.
    pub fn drain(&mut self, extent: Options, batch: &mut Batch, names: &mut Names, scene: &mut Scene) -> f64 {
        self.channel.drain(batch);
        let (own, mut by_cpu) = (Pid(std::process::id()), FxHashMap::<Cpu, (u64, Nanos)>::default());
        for (cpu, record) in batch.records() {
            let time = scene.clock.of_kernel(record.time);
            match record.body {
                Body::Sample(sample) => {
                    let Some(&hook) = sample.id.and_then(|id| self.hooks.get(&id)) else { continue };
                    let (count, last) = by_cpu.entry(cpu).or_default();
                    (*count, *last) = (*count + 1, time);
                    let hit = Hit { time, cpu, pid: record.pid, tid: record.tid, sample };
                    self.decoder.take(hook, &hit, own, names, scene);
                }
                Body::Lost(count) if extent == Options::All => {
                    scene.sink.event(time, Tid(0), What::Lost { source: contend_trace::Source::Samples, count });
                }
                _ => {}
            }
        }
        let (now, counts) = (scene.clock.now(), by_cpu.values().map(|(count, _)| *count));
        let (start, most) = (std::mem::replace(&mut self.drained, now), counts.clone().max().unwrap_or(0));
        let mut hits = counts.sum::<u64>() as f64;
        // A ring tells of its loss only once it has room and another record, which may be much later.
        let full = by_cpu.values().filter(|(count, _)| batch.fullness > FULL && *count > most / 2);
        if let Some(whole_until) = full.map(|(_, last)| *last).min() {
            hits *= ((now - start).as_f64() / (whole_until - start).as_f64()).clamp(1.0, MOST_UNSEEN);
            self.decoder.lose_track();
            self.announce(whole_until, false, &mut scene.sink);
            self.announce(now, self.is_on, &mut scene.sink);
        }
        self.hits += hits;
        self.decoder.tidy(scene);
        batch.fullness
    }

    /// Enters the cost of the time since the last call, in which `copies` of each event were made.
    pub fn take_costs(&mut self, elapsed: f64, copies: f64, budget: &mut Budget) -> Round {
        let (hits, kinds, load) = (std::mem::take(&mut self.hits), self.kinds as f64, budget.load);
        let record = budget.costs.of(Observation::KernelRecord);
        if self.is_on {
            self.rate = hits / (elapsed - hits * record / load.parallelism).max(elapsed * LEAST_OWN).max(1.0);
        }
        let [switches, outside] =
            [load.switches, load.outside_switches].map(|rate| rate * load.parallelism * elapsed / 1e9);
        let slow_paths = match self.topic {
            Topic::SystemCalls => self.rate * elapsed * SLOW_CALL,
            Topic::WakeUps => switches * SLOW_SWITCH,
            _ => 0.0,
        };
        let cost = |is_on: bool| slow_paths + kinds * (copies * COPY + outside * SWITCH[usize::from(is_on)]);
        let (standing, all) = (cost(false), cost(self.is_on) + hits);
        let cost = budget.note_time(Observation::KernelRecord, hits as u64, all * record);
        Round { cost, standing: cost * standing / all.max(f64::MIN_POSITIVE) }
    }

    pub fn switch(&mut self, on: bool, scene: &mut Scene) {
        if std::mem::replace(&mut self.is_on, on) == on {
            return;
        }
        let before = scene.clock.now();
        // Starts come before their ends in the list, so no start is left whose end was missed.
        (0..self.kinds).for_each(|index| self.channel.switch(if on { self.kinds - 1 - index } else { index }, on));
        if on {
            self.decoder.lose_track();
        }
        self.announce(if on { scene.clock.now() } else { before }, on, &mut scene.sink);
    }
}

//! Turns the records of a chosen event into the recording's, for a live program and for an imported file alike.

use contend_symbols::UnwindCache;
use contend_trace::sampling::{self, Chosen, DataSource, Fact, SamplerId, Shortfall};
use contend_trace::{Cpu, Definition, LocationId, Nanos, RuntimeAddr, Source, Tid, What};
use rustc_hash::FxHashMap;

use super::inspection::{Inspector, Moment, plain_sample};
use crate::data::{Data, Use};
use crate::experiment::Heat;
use crate::perf::record::{Body, Record, Sample};
use crate::program::Program;
use crate::sink::Sink;

const MOST_FRAMES: usize = 256;

/// What is known of the program, and where the samples go.
pub struct Destination<'a> {
    pub program: &'a mut Program,
    pub sink: &'a mut Sink,
    pub data: &'a mut Data,
    pub unwind_cache: &'a mut UnwindCache,
    pub heat: &'a mut Heat,
}

/// The running time that a sample stands for.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Pace {
    #[default]
    None,
    PerEvent(f64),
    PerSample(Nanos),
}

/// One sampler's part in a recording.
#[derive(Default)]
pub struct Scribe {
    pub id: SamplerId,
    /// For samples that do not give their own.
    pub period: u64,
    pub pace: Pace,
    pub keeps_registers: bool,
    pub shortfall: Shortfall,
    pub delivered: u64,
    /// The running time of the samples that fell in Contend's own code.
    pub in_observer: Nanos,
    /// Since when each copy of the event has been throttled.
    throttled: FxHashMap<u64, Nanos>,
    inspector: Inspector,
}

impl Scribe {
    pub fn new(id: SamplerId, period: u64, pace: Pace, keeps_registers: bool) -> Scribe {
        Scribe { id, period, pace, keeps_registers, ..Scribe::default() }
    }

    /// Takes a sample, or word of missing ones. Other records are ignored.
    pub fn take(&mut self, to: &mut Destination<'_>, time: Nanos, cpu: Option<Cpu>, record: &Record<'_>) {
        match record.body {
            Body::Sample(ref sample) => {
                let chosen = self.describe(to, time, cpu, record, sample);
                to.sink.event(time, record.tid, What::Sampling(Box::new(sampling::Event::Sample(chosen))));
                self.delivered += 1;
            }
            Body::Lost(count) | Body::LostSamples(count) => self.lose(time, count, to.sink),
            Body::Throttle { stream, on: true } => {
                self.shortfall.throttles += 1;
                self.throttled.insert(stream, time);
            }
            Body::Throttle { stream, on: false } => {
                // A throttle ends at the next tick. A longer one is a thread that left its CPU meanwhile.
                const LONGEST_TICK: Nanos = Nanos::millis(10);
                self.shortfall.throttled += (time - self.throttled.remove(&stream).unwrap_or(time)).min(LONGEST_TICK);
            }
            _ => {}
        }
    }

    pub fn lose(&mut self, time: Nanos, count: u64, sink: &mut Sink) {
        if count > 0 {
            self.shortfall.lost = self.shortfall.lost.saturating_add(count);
            sink.event(time, Tid(0), What::Lost { source: Source::Samples, count });
        }
    }

    pub fn write_shortfall(&self, sink: &mut Sink) {
        sink.define(Definition::Sampling(Fact::Shortfall(self.id, self.shortfall)));
    }

    fn describe(
        &mut self,
        to: &mut Destination<'_>,
        time: Nanos,
        cpu: Option<Cpu>,
        record: &Record<'_>,
        sample: &Sample<'_>,
    ) -> Chosen {
        let Destination { program, sink, data, unwind_cache, heat } = to;
        let (count, snapshot, tid) = (sample.period.unwrap_or(self.period), sample.snapshot(), record.tid);
        let period = match self.pace {
            Pace::None => Nanos::ZERO,
            Pace::PerEvent(nanoseconds) => Nanos((count as f64 * nanoseconds) as u64),
            Pace::PerSample(period) => period,
        };
        let source = sample.data_source.map(DataSource).filter(|source| source.is_load() || source.is_store());
        let address = sample.address.filter(|address| *address != 0).map(RuntimeAddr);
        let mut locations = Vec::from_iter((!sample.is_user).then(|| program.modules.kernel(sink)));
        let image = program.id_at(record.pid, time).and_then(|id| program.images.get_mut(&id));
        let mut moment = image.map(|image| Moment { time, tid, image, sink, data, unwind_cache });
        let described = match (&mut moment, &snapshot) {
            (Some(moment), _) if sample.ip.is_some_and(|ip| moment.is_in_observer(ip)) => {
                self.in_observer += period;
                let is_complete = walk(moment, sample, &mut locations);
                plain_sample(moment.sink.stack(&locations, is_complete), Nanos::ZERO)
            }
            (Some(moment), Some(snapshot))
                if period > Nanos::ZERO && sample.has_stack_copy() && sample.ip == Some(snapshot.ip) =>
            {
                self.inspector.inspect(moment, heat, snapshot, period)
            }
            (Some(moment), _) => {
                let is_complete = walk(moment, sample, &mut locations);
                if let Some(ip) = sample.ip.filter(|_| period > Nanos::ZERO && moment.image.is_threaded) {
                    heat.add(moment.image, std::iter::once(ip));
                }
                if let Some((address, source)) = address.zip(source).filter(|_| sample.is_user) {
                    let (writes, atomic) = (source.is_store() || source.is_locked(), source.is_locked());
                    let how = Use::Access { tid, stalled: source.is_slow(), writes, atomic };
                    moment.data.note(moment.image.id, address, time, &locations, how);
                }
                plain_sample(moment.sink.stack(&locations, is_complete), period)
            }
            (None, _) => plain_sample(sink.stack(&locations, false), period),
        };
        Chosen {
            sampler: self.id,
            sample: described,
            ip: sample.ip.map(RuntimeAddr),
            cpu,
            count,
            address,
            latency: sample.weight.filter(|cycles| *cycles > 0),
            source,
            registers: snapshot
                .filter(|_| self.keeps_registers)
                .map_or(Vec::new(), |snapshot| snapshot.registers.0.to_vec()),
        }
    }
}

/// Adds the user-level frames, from whatever the sample has. Returns whether they are all that was asked for.
fn walk(moment: &mut Moment<'_>, sample: &Sample<'_>, locations: &mut Vec<LocationId>) -> bool {
    let (mut frames, is_complete): (Vec<_>, _) = match sample.snapshot().filter(|_| sample.has_stack_copy()) {
        Some(snapshot) => {
            let (frames, is_complete) =
                moment.image.unwind(moment.unwind_cache, snapshot.start(), |address| snapshot.stack_word(address));
            (frames.into_iter().map(|(address, _)| address).collect(), is_complete)
        }
        None => {
            // A return address is past its call. Without frame pointers the kernel's walk strays into data.
            let chain = sample.call_chain().filter(|(_, is_user)| *is_user).take(MOST_FRAMES).enumerate();
            let calls = chain.map(|(depth, (address, _))| (depth, address.wrapping_sub((depth > 0).into())));
            let in_code = calls.take_while(|(depth, address)| *depth == 0 || moment.image.mapping(*address).is_some());
            (in_code.map(|(_, address)| address).collect(), true)
        }
    };
    // A precise sample names an instruction from before the interrupt that took the stack.
    if let Some(ip) = sample.ip.filter(|ip| sample.is_user && (frames.is_empty() || !moment.is_in_observer(*ip))) {
        let is_same_call =
            frames.first().is_some_and(|first| moment.image.function_range(*first) == moment.image.function_range(ip));
        frames.splice(..usize::from(is_same_call), [ip]);
    }
    locations.extend(frames.into_iter().map(|address| moment.image.locate(address, moment.sink)));
    is_complete
}

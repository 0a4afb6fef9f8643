//! A chosen event in a live recording: its period and rings, its cost, and what became of its samples.

use contend_trace::sampling::{Fact, Observation, Sampler, SamplerId};
use contend_trace::{Definition, Nanos, Pid};
use perf_event_open_sys::bindings as sys;

use super::chosen::{Destination, Pace, Scribe};
use super::clock_bridge::ClockBridge;
use super::setup::{self, Setup};
use crate::Error;
use crate::costs::Costs;
use crate::costs::load::Round;
use crate::experiment::Heat;
use crate::host::scheduling::ManyDescriptors;
use crate::host::{read_setting, topology};
use crate::perf::record::Body;
use crate::perf::{Attributes, Batch, Channel, Kernel, Refusal, Scope};
use crate::pmu::Catalog;
use crate::scene::Scene;

/// The part of the budget that the samples get when it sets their period.
const BUDGET_SHARE: f64 = 0.6;
/// How far ahead of that they may run before they are paused.
const ADVANCE: Nanos = Nanos::millis(100);
/// What the recorder can read in a second, from all CPUs together.
const MOST_SAMPLES: f64 = 100_000.0;
/// The kernel's timer fires no more often.
const SHORTEST_CLOCK_PERIOD: u64 = 10_000;
/// A default ring holds the samples of this long, within these bounds.
const RING_SECONDS: f64 = 0.1;
const RING_BYTES: (f64, f64) = (256.0 * 1024.0, 8.0 * 1024.0 * 1024.0);

/// What must be settled before any event is open, because it may mean measuring.
pub struct Plan {
    pub costs: Costs,
    setup: Option<Setup>,
    pub stream: Option<Stream>,
}

impl Plan {
    pub fn new(options: &super::Options) -> Result<Plan, Error> {
        let choose = |name| setup::choose(name, options, &Catalog::host(), &setup::try_on_host).map_err(Error::Setup);
        let setup = options.event.as_deref().map(choose).transpose()?;
        Ok(Plan { costs: Costs::for_recording(setup.as_ref().map(|setup| setup.mechanism)), setup, stream: None })
    }

    /// Opens the chosen event, if there is one, on the threads that `kernel` observes.
    pub fn open(&mut self, options: &crate::Options, kernel: &Result<Kernel, Refusal>) -> Result<(), Error> {
        let Some(setup) = self.setup.take() else { return Ok(()) };
        let scope = kernel.as_ref().map_err(|refusal| cannot_sample(&setup, refusal))?.scope();
        self.stream = Some(ManyDescriptors::during(|| self.open_stream(setup, options, scope))?);
        Ok(())
    }

    fn open_stream(&self, mut setup: Setup, options: &crate::Options, scope: Scope<'_>) -> Result<Stream, Error> {
        let allowance = setup.period.is_none().then_some(options.budget * BUDGET_SHARE);
        let rate = affordable_rate(options.budget * BUDGET_SHARE, self.costs.of(setup.mechanism));
        for request in &mut setup.requests {
            set_period(&mut request.attributes, setup.mechanism, setup.period, rate);
            // The recorder's own copy stays off.
            for attributes in
                request.leader.iter_mut().chain([&mut request.attributes]).filter(|_| matches!(scope, Scope::Children))
            {
                attributes.set_disabled(1);
                attributes.set_enable_on_exec(1);
            }
            request.attributes.read_format = sys::PERF_FORMAT_LOST.into();
            // Before Linux 6.0, only the rings tell of losses.
            if setup::try_on_host(request).is_err() {
                request.attributes.read_format = 0;
            }
        }
        let (first, is_clock) = (setup.requests[0].attributes, setup.mechanism == Observation::ClockSample);
        let rate = match setup.period {
            Some(period) if is_clock => 1e9 / period as f64,
            Some(_) => MOST_SAMPLES,
            None => rate,
        };
        let usual = (rate * RING_SECONDS * f64::from(first.sample_stack_user + 256)).clamp(RING_BYTES.0, RING_BYTES.1);
        let wanted = (options.sampling.buffer.unwrap_or(usual as u64) as usize).next_power_of_two();
        let refuse = |error| cannot_sample(&setup, &Refusal(error));
        let pages = (wanted / rustix::param::page_size()).max(1);
        let channel = Channel::open(&setup.requests, scope, pages).map_err(refuse)?;
        let bridge = (first.use_clockid() == 0).then(ClockBridge::open).transpose().map_err(refuse)?;
        let pace =
            if is_clock { Pace::PerSample(Nanos(first.sample_period.max(SHORTEST_CLOCK_PERIOD))) } else { Pace::None };
        let scribe = Scribe::new(SamplerId(0), first.sample_period, pace, options.sampling.registers);
        let was_cut = channel.ring_size() < wanted;
        let (batch, spent, paused_at, own_samples, stated_at, ticks) = Default::default();
        Ok(Stream {
            setup,
            channel,
            bridge,
            scribe,
            allowance,
            was_cut,
            batch,
            spent,
            paused_at,
            own_samples,
            stated_at,
            ticks,
        })
    }
}

fn cannot_sample(setup: &Setup, refusal: &Refusal) -> Error {
    Error::Setup(format!("cannot sample {:?}: {}", setup.name, refusal.reason()))
}

/// Samples per second and thread that lengthen a run by `share`, within what the kernel and the recorder can take.
fn affordable_rate(share: f64, cost: f64) -> f64 {
    let limit = read_setting("/proc/sys/kernel/perf_event_max_sample_rate").and_then(|rate| rate.parse().ok());
    let most = (MOST_SAMPLES / topology::allowed_cpus(None).len().max(1) as f64).min(limit.unwrap_or(f64::MAX) / 2.0);
    (1e9 * share / (1.0 + share) / cost).min(most).max(1.0)
}

pub(super) fn set_period(attributes: &mut Attributes, mechanism: Observation, period: Option<u64>, rate: f64) {
    let events_per_second = match mechanism {
        Observation::ClockSample => Some(1e9),
        // PEBS buffers its records only at a fixed period, so the event's rate is guessed, and the budget guards it.
        Observation::BufferedSample => Some(if setup::is_load_latency(attributes) { 2e7 } else { 2e9 }),
        _ => None,
    };
    match period.or(events_per_second.map(|events| (events / rate) as u64 | 1)) {
        Some(period) => attributes.sample_period = setup::fit_period(attributes, period),
        // Only now may a software event be asked for its period: with a fixed one, it would then sample every time.
        None => {
            attributes.set_freq(1);
            attributes.sample_freq = rate as u64;
            attributes.sample_type |= u64::from(sys::PERF_SAMPLE_PERIOD);
        }
    }
}

pub struct Stream {
    setup: Setup,
    channel: Channel,
    bridge: Option<ClockBridge>,
    scribe: Scribe,
    batch: Batch,
    /// The share of the run that it may cost, unless the user set its period.
    pub allowance: Option<f64>,
    spent: f64,
    paused_at: Option<Nanos>,
    /// Locked memory did not allow the buffer that was asked for.
    was_cut: bool,
    own_samples: u64,
    /// When its shortfall was last written.
    stated_at: Nanos,
    /// The part of a clock's tick that is not yet paid for.
    ticks: f64,
}

impl Stream {
    pub fn is_clock(&self) -> bool {
        self.setup.mechanism == Observation::ClockSample
    }

    pub fn begin(&self, Scene { sink, budget, .. }: &mut Scene) {
        self.allowance.into_iter().for_each(|_| budget.set_aside(BUDGET_SHARE));
        let Setup { name, mechanism, requests, stand_in, .. } = &self.setup;
        let period = Some(requests[0].attributes).filter(|first| first.freq() == 0).map(|first| first.sample_period);
        let sampler = Sampler { event: name.clone(), mechanism: *mechanism, period };
        sink.define(Definition::Sampling(Fact::Sampler(self.scribe.id, sampler)));
        stand_in.iter().for_each(|line| sink.missing(line));
        if self.was_cut {
            let size = self.channel.ring_size() >> 10;
            sink.missing(format!(
                "Room for bursts of {name}: locked memory allows {size} KiB per CPU. Raise ulimit -l."
            ));
        }
        if let missed @ 1.. = self.channel.threads_missed {
            sink.missing(format!("Samples of {name} in {missed} threads: too few file descriptors. Raise ulimit -n."));
        }
    }

    fn read_counts(&self) -> impl Iterator<Item = (&Attributes, [u64; 2])> {
        self.setup.requests.iter().enumerate().flat_map(|(index, request)| {
            self.channel.events(index).filter_map(|event| {
                let mut count_and_lost = [0; 2];
                event.read(&mut count_and_lost).ok().map(|_| (&request.attributes, count_and_lost))
            })
        })
    }

    /// Empties the rings. Returns how full the fullest was, from 0 to 1.
    pub fn fetch(&mut self) -> f64 {
        // Reading a count makes the kernel hand over the records that the processor has buffered.
        if self.setup.mechanism == Observation::BufferedSample {
            self.read_counts().for_each(drop);
        }
        self.channel.drain(&mut self.batch);
        self.batch.fullness
    }

    /// Records what was fetched, and pays for it.
    pub fn read(&mut self, scene: &mut Scene, heat: &mut Heat, round: &Round, had_experiment: bool) {
        let Scene { program, sink, data, unwind_cache, clock, .. } = scene;
        let (mut to, own) = (Destination { program, sink, data, unwind_cache, heat }, Pid(std::process::id()));
        self.bridge.iter_mut().for_each(|bridge| bridge.pair(clock));
        let (delivered, shortfall) = (self.scribe.delivered, self.scribe.shortfall);
        for (cpu, record) in self.batch.records() {
            let time =
                self.bridge.as_ref().map_or_else(|| clock.of_kernel(record.time), |bridge| bridge.convert(record.time));
            match record.body {
                Body::Sample(_) if record.pid == own => self.own_samples += 1,
                _ => self.scribe.take(&mut to, time, Some(cpu), &record),
            }
        }
        // In case the recorder is killed; and ever more rarely, since a recording keeps every definition.
        if self.scribe.shortfall != shortfall && scene.now > self.stated_at + Nanos(self.stated_at.0 / 8) {
            self.stated_at = scene.now;
            self.scribe.write_shortfall(&mut scene.sink);
        }
        self.pay(scene, self.scribe.delivered - delivered + self.scribe.shortfall.lost - shortfall.lost, round);
        // Holds and whole-call probes run there too, and are counted elsewhere.
        let in_observer = std::mem::take(&mut self.scribe.in_observer);
        if !had_experiment && !scene.sink.wants_detail() {
            scene.budget.note_time(Observation::Hooks, 0, in_observer.as_f64());
        }
        self.keep_within_budget(scene.now);
    }

    fn pay(&mut self, scene: &mut Scene, mut samples: u64, round: &Round) {
        if self.is_clock() && self.paused_at.is_none() {
            // The timer also interrupts a thread that is in the kernel, which leaves no sample. It cannot keep up with
            // a period near its own cost.
            let period = (self.scribe.period as f64).max(3.0 * scene.budget.costs.of(Observation::ClockSample));
            self.ticks += round.running.as_f64() / period;
            samples = samples.max(self.ticks as u64);
            self.ticks = (self.ticks - samples as f64).max(-scene.budget.load.parallelism);
            self.spent += scene.budget.note_events(Observation::SwitchWhileSampling, round.outside_switches);
        }
        self.spent += scene.budget.note_events(self.setup.mechanism, samples);
    }

    fn keep_within_budget(&mut self, now: Nanos) {
        // A little over the plan is left alone, so that a steady program is never paused.
        let is_over = self.allowance.is_some_and(|share| self.spent > 1.2 * share * (now + ADVANCE).as_f64());
        if is_over != self.paused_at.is_some() {
            (0..self.setup.requests.len()).for_each(|request| self.channel.switch(request, !is_over));
            self.scribe.shortfall.paused += now - self.paused_at.unwrap_or(now);
            self.paused_at = is_over.then_some(now);
        }
    }

    pub fn finish(mut self, scene: &mut Scene) {
        let (mut due, mut lost) = (Some(0.0), 0);
        for (attributes, [count, own_lost]) in self.read_counts() {
            due =
                due.filter(|_| attributes.freq() == 0).map(|due| due + count as f64 / attributes.sample_period as f64);
            lost += own_lost;
        }
        // A ring tells of a loss only before its next record. With room in the rings, the kernel had other reasons.
        if self.batch.fullness > 0.4 || self.scribe.shortfall.lost > 0 {
            self.scribe.lose(scene.now, lost.saturating_sub(self.scribe.shortfall.lost), &mut scene.sink);
        }
        let known = self.scribe.delivered + self.own_samples + self.scribe.shortfall.lost;
        self.scribe.shortfall.undelivered = due.map(|due| (due as u64).saturating_sub(known));
        self.scribe.shortfall.paused += scene.now - self.paused_at.unwrap_or(scene.now);
        self.scribe.write_shortfall(&mut scene.sink);
    }
}

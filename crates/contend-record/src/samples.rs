//! Samples: when to take them, and what each one says.
//!
//! The period of an inherited event cannot be changed, so the rate is set by switching sampling on for some rounds
//! only. It is dense while the program's behaviour is new, and thins out after. Each sample carries the time that it
//! stands for.

use contend_trace::sampling::Observation;
use contend_trace::{Nanos, Pid, Tid, What};

use crate::experiment::Heat;
use crate::perf::{FAULT_PERIOD, Kernel, Kind, SAMPLE_PERIOD, Snapshot};
use crate::program::Stack;
use crate::sampling::inspection::{Inspector, Moment};
use crate::scene::Scene;

/// How long a change of behaviour is sampled at the full rate.
const DENSE: Nanos = Nanos::millis(40);
/// The share of the run that switch records may cost at the default budget, before they too are taken only in some rounds.
const FOR_SWITCHES: f64 = 0.0075;
const LEAST_DUTY: f64 = 0.002;
/// A sample may stand for half a second, so fewer than this say nothing of what the hooks cost.
const FEWEST_IN_HOOKS: u64 = 4;

#[derive(Default)]
pub struct Sampler {
    is_on: bool,
    switches_are_off: bool,
    has_faults: bool,
    /// The share of rounds that the round just ended stands for.
    duty: f64,
    credit: f64,
    /// Time sampled.
    since_change: Nanos,
    last_change: Option<Nanos>,
    switches_resumed: Nanos,
    round_start: Nanos,
    inspector: Inspector,
    /// The samples that fell in the agent, and their time that is yet to be noted.
    in_hooks: (u64, Nanos),
    /// A clock that the user chose takes the samples instead.
    pub is_replaced: bool,
    /// For an experiment, which lasts until the next plan.
    pub has_made_way: bool,
}

impl Sampler {
    pub fn expect_change(&mut self) {
        self.inspector.saw_news = true;
    }

    /// When the recording of switches last began, before `time`.
    pub fn switches_since(&self, time: Nanos) -> Nanos {
        Some(self.switches_resumed).filter(|resumed| *resumed <= time).unwrap_or_default()
    }

    pub fn records_switches(&self) -> bool {
        !self.switches_are_off
    }

    pub fn is_on(&self) -> bool {
        self.is_on
    }

    /// Decides whether to sample during the coming round.
    pub fn plan(&mut self, scene: &mut Scene, kernel: &Kernel) {
        self.since_change += if self.is_on { scene.now - self.round_start } else { Nanos::ZERO };
        let has_threads = scene.threads.live.len() > 1;
        // Changes count ever more rarely, or a program that starts threads all the time would be sampled all the time.
        if self.inspector.saw_news && self.last_change.is_none_or(|last| scene.now > last.times(2) + Nanos::millis(200))
        {
            (self.since_change, self.last_change) = (Nanos::ZERO, Some(scene.now));
        }
        self.inspector.saw_news = false;
        let (busy, load) = (scene.busy_cpus as f64, scene.budget.load);
        let duty = match self.since_change.as_f64() / DENSE.as_f64() {
            _ if !has_threads => 0.1,
            ..1.0 => 1.0,
            // One thread at work beside sleepers has nobody to contend with.
            _ if scene.busy_cpus == 1 && load.switches < 200.0 => 0.1,
            ..4.0 => 0.3,
            ..8.0 => 0.2,
            _ => 0.1,
        };
        // Where threads switch all the time, that costs far more than the samples do. The first second may overspend.
        let cost = |observation| scene.budget.costs.of(observation) / 1e9;
        let recording = load.switches * cost(Observation::SwitchRecord);
        let switching = load.outside_switches * cost(Observation::SwitchWhileSampling) + recording;
        let allowed =
            if scene.now < Nanos::millis(1000) && self.last_change.is_some_and(|change| scene.now < change + DENSE) {
                0.1
            } else if scene.now < Nanos::millis(1000) {
                0.025
            } else {
                0.006
            };
        let duty = f64::min(duty, allowed / switching);
        let thrift = if scene.budget.is_overdrawn() { 0.5 } else { 1.0 };
        // The recorder must keep up with every CPU's samples on its own.
        self.duty = (duty * scene.budget.scale() * thrift).min(4.0 / busy).clamp(LEAST_DUTY, 1.0);
        self.credit += self.duty;
        let on = self.credit >= 1.0;
        self.credit -= f64::from(u8::from(on));
        (self.round_start, self.has_made_way) = (scene.now, false);
        let wants_switches =
            on || self.is_replaced || scene.sink.wants_detail() || recording < FOR_SWITCHES * scene.budget.scale();
        self.set(scene, kernel, on && !self.is_replaced, wants_switches);
        if has_threads && !std::mem::replace(&mut self.has_faults, true) {
            kernel.switch(Kind::Faults, true);
        }
    }

    /// A sample would swamp a short window, and an experiment needs to know who ran.
    pub fn make_way_for_experiment(&mut self, scene: &mut Scene, kernel: &Kernel) {
        self.has_made_way = true;
        self.set(scene, kernel, false, true);
    }

    fn set(&mut self, scene: &mut Scene, kernel: &Kernel, samples: bool, switches: bool) {
        if std::mem::replace(&mut self.is_on, samples) != samples {
            kernel.switch(Kind::Samples, samples);
        }
        if std::mem::replace(&mut self.switches_are_off, !switches) == switches {
            let before = scene.clock.now();
            kernel.switch(Kind::Switches, switches);
            self.switches_resumed = if switches { before } else { self.switches_resumed };
            scene.sink.event(
                if switches { scene.clock.now() } else { before },
                Tid(0),
                What::Switches { on: switches },
            );
        }
    }

    pub fn take(
        &mut self,
        scene: &mut Scene,
        heat: &mut Heat,
        time: Nanos,
        pid: Pid,
        tid: Tid,
        snapshot: &Snapshot<'_>,
    ) {
        let is_fault = snapshot.address != 0;
        scene.budget.charge_events(if is_fault { Observation::SoftwareSample } else { Observation::ClockSample }, 1);
        let Scene { program, sink, data, unwind_cache, budget, .. } = scene;
        let period = Nanos((SAMPLE_PERIOD.as_f64() / self.duty.max(LEAST_DUTY)) as u64);
        let Some(image) = program.image_of(pid) else { return };
        let mut moment = Moment { time, tid, image, sink, data, unwind_cache };
        if moment.is_in_observer(snapshot.ip) {
            // Holds and whole-call probes run there too, and are counted elsewhere.
            if !is_fault && !self.has_made_way && !moment.sink.wants_detail() {
                self.in_hooks = (self.in_hooks.0 + 1, self.in_hooks.1 + period);
                if self.in_hooks.0 >= FEWEST_IN_HOOKS {
                    budget.note_time(Observation::Hooks, 0, std::mem::take(&mut self.in_hooks.1).as_f64());
                }
            }
            return;
        }
        let what = if is_fault {
            let Stack { id: stack, frames, .. } = moment.stack(snapshot);
            // Code that spends its time in the kernel shows in few other samples.
            heat.add(moment.image, frames.iter().map(|(address, _)| *address));
            What::Fault { stack, count: FAULT_PERIOD, had_page: snapshot.had_page }
        } else {
            What::Sample(Box::new(self.inspector.inspect(&mut moment, heat, snapshot, period)))
        };
        sink.event(time, tid, what);
    }
}

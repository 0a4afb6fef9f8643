//! Samples: when to take them, and what each one says.
//!
//! The period of an inherited event cannot be changed, so the rate is set by switching sampling on for some rounds
//! only. It is dense while the program's behaviour is new, and thins out after. Each sample carries the time that it
//! stands for.

use contend_code::Nearness;
use contend_trace::{Access, Nanos, Pid, RuntimeAddr, Sample, Spin, Tid, What};
use rustc_hash::FxHashMap;

use crate::budget;
use crate::data::Use;
use crate::experiment::Heat;
use crate::perf::{FAULT_PERIOD, Kernel, Kind, SAMPLE_PERIOD, Snapshot};
use crate::program::{ImageId, Stack};
use crate::scene::Scene;

/// How long a change of behaviour is sampled at the full rate.
const DENSE: Nanos = Nanos::millis(40);
/// Switch records per second and CPU above which they, too, are taken only in some rounds.
const MANY_SWITCHES: f64 = 20_000.0;
const ACCESSES_PER_SAMPLE: usize = 8;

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
    change_is_expected: bool,
    switches: u64,
    switches_resumed: Nanos,
    switch_rate: f64,
    round_start: Nanos,
    /// Samples seen in functions that are not analysed yet.
    sightings: FxHashMap<(ImageId, u64), u8>,
}

impl Sampler {
    pub fn expect_change(&mut self) {
        self.change_is_expected = true;
    }

    /// When the recording of switches last began, before `time`.
    pub fn switches_since(&self, time: Nanos) -> Nanos {
        Some(self.switches_resumed).filter(|resumed| *resumed <= time).unwrap_or_default()
    }

    pub fn note_switches(&mut self, count: u64, scene: &mut Scene) {
        scene.charge(
            budget::SWITCH_RECORD + if self.is_on { budget::SWITCH_WHILE_SAMPLING } else { Nanos::ZERO },
            count,
        );
        self.switches += count;
    }

    /// Decides whether to sample during the coming round.
    pub fn plan(&mut self, scene: &mut Scene, kernel: &Kernel) {
        self.since_change += if self.is_on { scene.now - self.round_start } else { Nanos::ZERO };
        let has_threads = scene.threads.live.len() > 1;
        // Changes count ever more rarely, or a program that starts threads all the time would be sampled all the time.
        if self.change_is_expected && self.last_change.is_none_or(|last| scene.now > last.times(2) + Nanos::millis(200))
        {
            (self.since_change, self.last_change) = (Nanos::ZERO, Some(scene.now));
        }
        self.change_is_expected = false;
        let busy = scene.busy_cpus as f64;
        let duty = match self.since_change.as_f64() / DENSE.as_f64() {
            _ if !has_threads => 0.1,
            ..1.0 => 1.0,
            // One thread at work beside sleepers has nobody to contend with.
            _ if scene.busy_cpus == 1 && self.switch_rate < 200.0 => 0.1,
            ..4.0 => 0.3,
            ..8.0 => 0.2,
            _ => 0.1,
        };
        // Where threads switch all the time, that costs far more than the samples do. The first second may overspend.
        let switching = self.switch_rate * budget::SWITCH_WHILE_SAMPLING.as_f64() / 1e9;
        let allowed =
            if scene.now < Nanos::millis(1000) && self.last_change.is_some_and(|change| scene.now < change + DENSE) {
                0.1
            } else if scene.now < Nanos::millis(1000) {
                0.015
            } else {
                0.004
            };
        let duty = f64::min(duty, allowed / switching);
        let thrift = if scene.budget.is_overdrawn() { 0.5 } else { 1.0 };
        // The recorder must keep up with every CPU's samples on its own.
        self.duty = (duty * scene.budget.scale() * thrift).min(4.0 / busy).clamp(0.002, 1.0);
        self.credit += self.duty;
        let on = self.credit >= 1.0;
        self.credit -= f64::from(u8::from(on));
        if !self.switches_are_off && scene.now > self.round_start + Nanos::millis(1) {
            self.switch_rate = self.switches as f64 * 1e9 / (scene.now - self.round_start).as_f64() / busy;
        }
        (self.switches, self.round_start) = (0, scene.now);
        self.set(scene, kernel, on, on || self.switch_rate < MANY_SWITCHES * scene.budget.scale());
        if has_threads && !std::mem::replace(&mut self.has_faults, true) {
            kernel.switch(Kind::Faults, true);
        }
    }

    /// A sample would swamp a short window, and an experiment needs to know who ran.
    pub fn make_way_for_experiment(&mut self, scene: &mut Scene, kernel: &Kernel) {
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
        scene.charge(if is_fault { budget::FAULT_SAMPLE } else { budget::SAMPLE }, 1);
        let Scene { program, sink, data, unwind_cache, .. } = scene;
        let Some(image) = program.image_of(pid) else { return };
        if image.patches.is_ours(snapshot.ip)
            || image.mapping(snapshot.ip).is_some_and(|mapping| mapping.module.is_agent)
        {
            return;
        }
        let Stack { id: stack, locations, frames } =
            image.stack(unwind_cache, snapshot.start(), |address| snapshot.stack_word(address), sink);
        if is_fault {
            // Code that spends its time in the kernel shows in few other samples.
            heat.add(image, frames.iter().map(|(address, _)| *address));
            return sink.event(time, tid, What::Fault { stack, count: FAULT_PERIOD });
        }
        let mut sample = Sample {
            stack,
            period: Nanos((SAMPLE_PERIOD.as_f64() / self.duty.max(0.002)) as u64),
            spin: None,
            is_roaming: false,
            accesses: Vec::new(),
        };
        // Analysing a function costs more than a sample, so it must have been seen before.
        let is_hot = image.is_threaded
            && image.function_range(snapshot.ip).is_some_and(|function| {
                let mut seen_again = || {
                    let count = self.sightings.entry((image.id, function.start)).or_default();
                    *count = count.saturating_add(1);
                    u64::from(*count) >= (1 + (function.end - function.start) / 1024).min(50)
                };
                image.is_analysed(function.start) || seen_again()
            });
        if let Some(function) = is_hot.then(|| image.function(snapshot.ip)).flatten() {
            let mut accesses = snapshot.accesses(&function, image.memory().ok());
            accesses.retain(|access| !access.in_own_frame);
            accesses.sort_by_key(|access| {
                (access.nearness != Nearness::Stalled, !access.writes, access.instruction.abs_diff(snapshot.ip))
            });
            let mut seen = Vec::new();
            accesses.retain(|access| {
                !seen.contains(&(access.address, access.writes)) && {
                    seen.push((access.address, access.writes));
                    true
                }
            });
            accesses.truncate(ACCESSES_PER_SAMPLE);
            sample.spin = function.is_spinning_at(snapshot.ip).map(|spin| {
                let in_loop = accesses.iter().filter(|access| function.is_spinning_at(access.instruction).is_some());
                let word = in_loop
                    .min_by_key(|access| (!access.atomic, access.instruction.abs_diff(snapshot.ip)))
                    .or(accesses.iter().find(|access| access.atomic));
                Spin {
                    word: word.map(|access| RuntimeAddr(access.address)),
                    acquires: spin.acquires,
                    counts_in: spin.counts_in,
                    yields: false,
                }
            });
            let is_familiar = |access: &contend_code::Access| {
                access.nearness == Nearness::Stalled
                    && data
                        .lines
                        .get(&(image.id, RuntimeAddr(access.address).line()))
                        .is_some_and(|line| line.stalls > 0)
            };
            sample.is_roaming =
                sample.spin.is_none() && function.follows_load(snapshot.ip) && !accesses.iter().any(is_familiar);
            heat.note_roaming(tid, sample.is_roaming);
            for access in accesses {
                let (location, address) = (image.locate(access.instruction, sink), RuntimeAddr(access.address));
                let stalled = access.nearness == Nearness::Stalled;
                let is_lock = sample.spin.is_some_and(|spin| spin.word == Some(address));
                data.note(
                    image.id,
                    address,
                    time,
                    &locations,
                    Use::Access { tid, stalled: stalled || is_lock, writes: access.writes, atomic: access.atomic },
                );
                sample.accesses.push(Access {
                    location,
                    address,
                    size: access.size,
                    writes: access.writes,
                    atomic: access.atomic,
                    stalled,
                });
            }
        }
        // Only a sleep or a yield can be called from a busy wait.
        let is_in_library =
            image.is_threaded && image.mapping(snapshot.ip).is_some_and(|mapping| mapping.module.is_runtime);
        let caller = frames.get(1).map(|(address, _)| *address).filter(|address| {
            is_in_library
                && sample.spin.is_none()
                && image.function_range(*address).is_some_and(|caller| image.is_analysed(caller.start))
        });
        if let Some(spin) = caller.and_then(|caller| image.function(caller)?.is_spinning_at(caller)) {
            sample.spin = Some(Spin { word: None, acquires: spin.acquires, counts_in: spin.counts_in, yields: true });
        }
        if image.is_threaded && sample.spin.is_none() && !heat.add(image, frames.iter().map(|(address, _)| *address)) {
            self.expect_change();
        }
        sink.event(time, tid, What::Sample(Box::new(sample)));
    }
}

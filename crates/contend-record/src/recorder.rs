//! The recorder's main loop.
//!
//! Each round reads the kernel's records, then the agents', and then decides what to observe next. In between, the
//! recorder sleeps: it shares the CPUs with the program, and its own time is charged to the budget.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use contend_abi::Session;
use contend_trace::{Definition, Machine, Mark, Nanos, Pid, Summary, Tid, What};

use crate::agent::Agents;
use crate::agent::segment::seccomp_depth;
use crate::budget::Budget;
use crate::costs::load::Load;
use crate::experiment::{Experimenter, Heat};
use crate::host::clock::{self, Clock};
use crate::host::neighbours::Neighbours;
use crate::host::quota::Quota;
use crate::host::{self, checkup, topology};
use crate::kernel_stream::KernelStream;
use crate::names::Names;
use crate::perf::Kernel;
use crate::perf::watch::Watcher;
use crate::probes::Probes;
use crate::sampling::Plan;
use crate::scene::Scene;
use crate::signals::Signals;
use crate::sink::Sink;
use crate::tracepoints::Tracepoints;
use crate::{Error, Options, Target, attach, looks, patching};

use crate::subject::{Subject, sleep};

const ROUND: Nanos = Nanos::millis(10);
const SHORTEST_ROUND: Nanos = Nanos::micros(200);
/// The most that a killed recorder loses.
const FLUSH_EVERY: Nanos = Nanos::millis(250);

pub struct Recorder<'a> {
    scene: Scene,
    kernel: Option<KernelStream>,
    agent: Option<(Session<'a>, Agents<'a>, Experimenter<'a>)>,
    pub counters: crate::counting::Counters,
    pub tracepoints: Tracepoints,
    probes: Probes,
    heat: Heat,
    watcher: Watcher,
    names: Names,
    neighbours: Neighbours,
    quota: Option<Quota>,
    root: Pid,
    cpus: usize,
    can_read_proc: bool,
    own_time: Nanos,
    last_flush: Nanos,
    last_naming: Nanos,
}

impl<'a> Recorder<'a> {
    pub fn new(
        options: &Options,
        root: Pid,
        mut sink: Sink,
        clock: Clock,
        kernel: Result<Kernel, crate::perf::Refusal>,
        session: Option<Session<'a>>,
        plan: Plan,
    ) -> Recorder<'a> {
        let is_attached = matches!(options.target, Target::Process(_));
        let processors =
            topology::processors(topology::SYSTEM.as_ref(), &topology::allowed_cpus(is_attached.then_some(root.0)));
        let (quota, can_read_proc, cpus) =
            (Quota::of(if is_attached { root.0 } else { std::process::id() }), host::proc_is_ours(), processors.len());
        let has_nodes = processors.iter().any(|processor| processor.node != processors[0].node);
        sink.define(Definition::Machine(Machine { processors, cpu_quota: quota.as_ref().map(|quota| quota.cpus) }));
        contend_trace::scope::here(clock.now()).for_each(|fact| sink.define(fact));
        let lacks = [
            kernel.as_ref().map_or_else(|refusal| Some(refusal.missing()), Kernel::shortfall),
            (!can_read_proc).then(|| host::FOREIGN_PROC.into()),
            (!clock.uses_cycles() && !is_attached).then(|| checkup::UNSTEADY_CLOCK.into()),
            (cpus == 1 && !is_attached).then(|| checkup::ONE_CPU.into()),
            (!options.solo && !is_attached).then(|| "Solo windows: --no-solo turned them off, so slow running is judged from samples alone. Leave it out.".into()),
        ];
        lacks.into_iter().flatten().for_each(|line| sink.missing(line));
        plan.costs.definitions().for_each(|cost| sink.define(cost));
        let (now, program, threads, data, unwind_cache) = Default::default();
        let (budget, has_kernel_records, seccomp_depth) =
            (Budget::new(options.budget, plan.costs), kernel.is_ok(), seccomp_depth("self"));
        let mut scene = Scene {
            clock,
            now,
            sink,
            program,
            threads,
            data,
            budget,
            unwind_cache,
            busy_cpus: 1,
            has_kernel_records,
            seccomp_depth,
        };
        scene.data.has_nodes = has_nodes;
        if is_attached {
            attach::survey(root, &mut scene);
        }
        if options.marks.starts_paused {
            scene.sink.event(Nanos::ZERO, Tid(0), What::Mark(Mark::Stop));
        }
        let kernel =
            kernel.ok().map(|kernel| KernelStream::new(kernel, root, session.is_some()).with(plan.stream, &mut scene));
        scene.sink.flush();
        let (heat, watcher, names, neighbours, last_flush, last_naming) = Default::default();
        Recorder {
            scene,
            kernel,
            agent: session
                .map(|session| (session, Agents::new(session, root), Experimenter::new(session, options.solo))),
            probes: Probes::new(&options.probes),
            counters: Default::default(),
            tracepoints: Tracepoints::default(),
            own_time: clock::own_cpu_time(),
            heat,
            watcher,
            names,
            neighbours,
            quota,
            root,
            cpus,
            can_read_proc,
            last_flush,
            last_naming,
        }
    }

    pub fn run(
        &mut self,
        program: &mut Subject,
        signals: &mut Signals<'_>,
        doorbell: &AtomicU32,
        limit: Option<Nanos>,
    ) -> Result<(), Error> {
        // Early rounds come quickly, to catch the program's files before it can move them, and its first threads.
        let (mut pace, mut next_plan) = (Nanos::millis(1), Nanos::ZERO);
        sleep(doorbell, pace);
        while !program.has_ended(signals)? && limit.is_none_or(|limit| self.scene.clock.now() < limit) {
            let deadline = self.agent.as_ref().and_then(|(.., experimenter)| experimenter.deadline());
            let has_just_finished = deadline.is_some_and(|deadline| self.scene.clock.now() >= deadline);
            if let Some((.., experimenter)) = self.agent.as_mut().filter(|_| has_just_finished) {
                experimenter.finish(&mut self.scene);
            }
            // The recorder soon keeps a woken thread from its CPU, so a short sleep can be caught only now.
            if deadline.is_none()
                && self.can_read_proc
                && (self.scene.threads.live.len() > 1 || self.scene.sink.wants_detail())
            {
                looks::look(&mut self.scene, |slot| {
                    self.agent.as_ref().is_some_and(|(_, agents, _)| agents.is_in_hook(slot))
                });
            }
            let fullness = self.drain(false);
            if self.scene.sink.begin_snapshot(self.scene.now) {
                self.snapshot();
            }
            pace = if fullness > 0.25 {
                Nanos(pace.0 / 2).max(SHORTEST_ROUND)
            } else if fullness < 0.1 {
                pace.times(2).min(self.longest_round())
            } else {
                pace
            };
            if has_just_finished || (deadline.is_none() && self.scene.now >= next_plan) {
                self.plan(!has_just_finished);
                next_plan = self.scene.now + Nanos(self.scene.now.0 / 4).min(Nanos(ROUND.0 / 2));
            }
            // Uneven rounds keep the recorder out of step with a program that has a rhythm of its own.
            let wake = self.scene.now + Nanos((pace.as_f64() * (0.75 + fastrand::f64() / 2.0)) as u64);
            let wake = self
                .agent
                .as_ref()
                .and_then(|(.., experimenter)| experimenter.deadline())
                .map_or(wake, |deadline| deadline.min(wake));
            if fullness < 0.5 {
                sleep(doorbell, limit.map_or(wake, |limit| limit.min(wake)) - self.scene.clock.now());
            }
        }
        Ok(())
    }

    /// Waking has a cost of its own, so rounds are longer in a long run and on a small budget.
    fn longest_round(&self) -> Nanos {
        let age = if self.scene.now > Nanos::millis(1000) { 2.0 } else { 1.0 };
        Nanos((ROUND.as_f64() * (age / self.scene.budget.scale()).clamp(1.0, 5.0)) as u64)
    }

    /// Returns how full the fullest ring was, from 0 to 1.
    fn drain(&mut self, is_last: bool) -> f64 {
        let scene = &mut self.scene;
        let previous = std::mem::replace(&mut scene.now, scene.clock.now());
        scene.clock.calibrate();
        scene.budget.earn(scene.now);
        let mut fullness = self.kernel.as_mut().map_or(0.0, |kernel| kernel.drain(scene, &mut self.heat));
        scene.busy_cpus = if scene.has_kernel_records {
            scene.threads.busy_cpus(previous).count()
        } else {
            scene.threads.live.len().min(self.cpus)
        }
        .max(1);
        if let Some((session, agents, experimenter)) = &mut self.agent {
            experimenter.feedback.age(scene.now - previous);
            fullness = fullness.max(agents.drain(scene, &mut self.probes, &mut experimenter.feedback, is_last));
            // A task's time, like a single call's, is only as good as the switches that are recorded during it.
            let flag = &session.header().wants_detail;
            match (flag.load(Relaxed) != 0 || agents.schedulers.has_tasks, scene.sink.wants_detail()) {
                (true, _) => scene.sink.want_detail(),
                (false, true) => flag.store(1, Relaxed),
                (false, false) => {}
            }
            experimenter.clean_forks(scene);
            patching::serve(*session, &mut self.probes, &mut agents.schedulers.hooks, scene);
        }
        fullness = fullness.max(self.tracepoints.drain(scene));
        scene.data.settle(&scene.program, &mut scene.unwind_cache, &mut scene.sink);
        scene.program.forget(previous - ROUND.times(2), &mut scene.sink);
        self.counters.turn(scene.now, is_last, &mut scene.sink);
        // A thread can be preempted between reading its clock and publishing its record.
        scene.sink.advance(previous - ROUND);
        if scene.now > self.last_flush + FLUSH_EVERY {
            if scene.now > self.last_naming + Nanos(self.last_naming.0 / 2).min(Nanos::millis(5000)) {
                self.last_naming = scene.now;
                self.names.write_functions(&scene.program.modules, &mut scene.sink, false);
            }
            self.last_flush = scene.now;
            scene.sink.flush();
        }
        let own_time = clock::own_cpu_time();
        let worked = own_time - std::mem::replace(&mut self.own_time, own_time);
        if !scene.has_kernel_records {
            scene.budget.load = Load::guess(scene.busy_cpus, self.cpus);
        }
        let had_calls = self.agent.as_ref().is_some_and(|(_, agents, _)| agents.had_calls);
        scene
            .budget
            .charge_recorder(worked, had_calls || self.kernel.as_ref().is_some_and(KernelStream::has_set_period));
        fullness
    }

    /// Decides what to observe during the coming round.
    fn plan(&mut self, may_experiment: bool) {
        let scene = &mut self.scene;
        if let Some((.., experimenter)) =
            self.agent.as_mut().filter(|(_, agents, _)| may_experiment && self.cpus > 1 && !agents.is_stopped())
        {
            let kernel = &mut self.kernel;
            experimenter.start(scene, &mut self.heat, |scene| {
                kernel.iter_mut().for_each(|stream| stream.sampler.make_way_for_experiment(scene, &stream.kernel))
            });
            if experimenter.deadline().is_some() {
                return;
            }
        }
        if let Some(stream) = &mut self.kernel {
            stream.sampler.plan(scene, &stream.kernel);
            self.watcher.step(scene);
        }
        if !self.can_read_proc {
            return;
        }
        scene.threads.poll(scene.now, &mut scene.sink);

        let noticeable =
            if scene.sink.wants_detail() { Nanos::millis(5) } else { Nanos::millis(30).max(Nanos(scene.now.0 / 20)) };
        if scene.threads.lost_to_others > noticeable {
            self.neighbours.survey(scene.now, |pid| scene.program.id_of(pid).is_some(), &mut scene.sink);
        }
        if let Some(total) =
            self.quota.as_ref().filter(|_| fastrand::u8(..4) == 0 || scene.now < ROUND).and_then(Quota::throttled)
        {
            scene.sink.event(scene.now, Tid(0), What::Throttled { total });
        }
    }

    /// Gives the flight recorder what a recording gets only at its end.
    fn snapshot(&mut self) {
        self.agent
            .iter_mut()
            .for_each(|(_, agents, experimenter)| agents.tell_open_waits(&mut self.scene, &mut experimenter.feedback));
        let summary = conclude(&mut self.scene, &mut self.names);
        self.scene.sink.end_snapshot(summary);
    }

    /// `release` lets go of any agent that is still waiting for the recorder.
    pub fn finish(mut self, has_ended: bool, release: impl FnOnce()) -> std::io::Result<()> {
        if let Some((.., experimenter)) = &mut self.agent {
            experimenter.finish(&mut self.scene);
        }
        self.watcher.collect(&mut self.scene);
        self.drain(true);
        release();
        drop(self.tracepoints);
        self.kernel.into_iter().for_each(|kernel| kernel.finish(&mut self.scene));
        let Scene { ref mut sink, ref mut program, now, has_kernel_records, .. } = self.scene;
        let left: Vec<_> = program.pids().collect();
        if has_ended && has_kernel_records && left.iter().any(|pid| *pid != self.root) {
            sink.missing("The rest of the processes that outlived the program: the recording ends with it. Keep a daemon in the foreground.");
        }
        if !has_kernel_records && program.modules.all.is_empty() {
            sink.missing(
                "Lock waits and solo windows: the program did not load the agent. Link it dynamically with glibc.",
            );
        }
        left.into_iter().for_each(|pid| program.end(pid, now));
        program.forget(Nanos(u64::MAX), sink);
        self.probes.finish(sink);
        if let Some((_, agents, _)) =
            self.agent.as_mut().filter(|(session, ..)| session.header().follows_tasks.load(Relaxed) != 0)
        {
            agents.schedulers.finish(&program.modules, &mut self.names, sink);
        }
        let summary = conclude(&mut self.scene, &mut self.names);
        self.scene.sink.define(Definition::Summary(summary));
        self.scene.sink.finish()
    }
}

/// Writes the names and accounts with which a recording or a snapshot ends.
fn conclude(Scene { sink, program, data, budget, now, .. }: &mut Scene, names: &mut Names) -> Summary {
    names.write_functions(&program.modules, sink, true);
    names.write_lines(&program.modules, sink);
    names.write_sources(&program.modules, *now, sink);
    data.name(program, names, sink);
    budget.account().for_each(|part| sink.define(part));
    Summary { wall: *now, predicted_overhead: budget.predicted_overhead(*now) }
}

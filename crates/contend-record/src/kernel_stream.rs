//! Turns the kernel's records into events, and keeps the lists of threads and mappings up to date.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use contend_trace::sampling::Observation;
use contend_trace::{Cpu, Nanos, Pid, Source, Tid, What};
use rustc_hash::FxHashMap;

use crate::costs::load::Meter;
use crate::experiment::Heat;
use crate::perf::record::{Body, Record};
use crate::perf::{Batch, Kernel};
use crate::samples::Sampler;
use crate::sampling::Stream;
use crate::scene::Scene;
use crate::threads::State;

pub struct KernelStream {
    pub kernel: Kernel,
    pub sampler: Sampler,
    batch: Batch,
    root: Pid,
    is_inviting: bool,
    chosen: Option<Stream>,
    meter: Meter,
    /// When the recorder last came onto each CPU.
    own_slices: FxHashMap<Cpu, Nanos>,
}

impl KernelStream {
    pub fn new(kernel: Kernel, root: Pid, is_inviting: bool) -> KernelStream {
        KernelStream {
            kernel,
            sampler: Sampler::default(),
            batch: Batch::default(),
            root,
            is_inviting,
            chosen: None,
            meter: Meter::default(),
            own_slices: FxHashMap::default(),
        }
    }

    /// Also records the samples of an event that the user chose.
    pub fn with(mut self, chosen: Option<Stream>, scene: &mut Scene) -> KernelStream {
        chosen.iter().for_each(|chosen| chosen.begin(scene));
        self.sampler.is_replaced = chosen.as_ref().is_some_and(Stream::is_clock);
        // A thread that was running before it was attached to may not switch for a long time.
        for (cpu, _) in scene.threads.busy_cpus(Nanos(u64::MAX)) {
            self.meter.switch(Nanos::ZERO, cpu, State::Running(cpu));
        }
        KernelStream { chosen, ..self }
    }

    /// Whether the user asked for samples whatever they cost.
    pub fn has_set_period(&self) -> bool {
        self.chosen.as_ref().is_some_and(|chosen| chosen.allowance.is_none())
    }

    pub fn finish(self, scene: &mut Scene) {
        self.chosen.into_iter().for_each(|chosen| chosen.finish(scene));
    }

    /// Returns how full the fullest ring was, from 0 to 1.
    pub fn drain(&mut self, scene: &mut Scene, heat: &mut Heat) -> f64 {
        let mut batch = std::mem::take(&mut self.batch);
        // Fetched first and read last, so that the threads and mappings that its samples need are known.
        let chosen_fullness = self.chosen.as_mut().map_or(0.0, Stream::fetch);
        self.kernel.drain(&mut batch);
        let own = Pid(std::process::id());
        for (cpu, record) in batch.records() {
            let time = scene.clock.of_kernel(record.time);
            let (state, what) = match record.body {
                Body::Lost(count) => {
                    scene.sink.event(time, Tid(0), What::Lost { source: Source::Switches, count });
                    continue;
                }
                _ if record.pid == own => {
                    self.own_record(scene, time, cpu, &record.body);
                    continue;
                }
                Body::SwitchIn => (State::Running(cpu), What::SwitchIn { cpu }),
                Body::SwitchOut { still_runnable } => (
                    if still_runnable { State::Runnable } else { State::Blocked },
                    What::SwitchOut { cpu, still_runnable },
                ),
                Body::Sample(sample) => {
                    if let Some(snapshot) = sample.snapshot() {
                        self.sampler.take(scene, heat, time, record.pid, record.tid, &snapshot);
                    }
                    continue;
                }
                _ => {
                    if matches!(record.body, Body::Exit) {
                        self.meter.switch(time, cpu, State::Blocked);
                    } else if matches!(record.body, Body::Name { is_exec: true, .. }) {
                        self.meter.switch(time, cpu, State::Running(cpu));
                        scene.budget.note_events(Observation::ProgramStart, self.is_inviting.into());
                    }
                    self.change(scene, time, record);
                    continue;
                }
            };
            if scene.threads.switch(time, record.tid, cpu, state) {
                scene.sink.event(time, record.tid, what);
                self.meter.switch(time, cpu, state);
            }
        }
        let round = self.meter.end_round(scene.now, self.sampler.records_switches(), &mut scene.budget);
        if self.sampler.is_on() {
            scene.budget.charge_events(Observation::SwitchWhileSampling, round.outside_switches);
        }
        self.chosen.iter_mut().for_each(|chosen| chosen.read(scene, heat, &round, self.sampler.has_made_way));
        self.batch = batch;
        self.batch.fullness.max(chosen_fullness)
    }

    /// The recorder's own slices are recorded, so that they are not mistaken for another process's.
    fn own_record(&mut self, scene: &mut Scene, time: Nanos, cpu: Cpu, body: &Body<'_>) {
        match (body, self.own_slices.get(&cpu).copied()) {
            (Body::SwitchIn, _) => {
                self.own_slices.insert(cpu, time);
                self.meter.recorder_woke(time, cpu);
            }
            (Body::SwitchOut { .. }, Some(start)) => {
                // It may have come onto the CPU again while switches went unrecorded.
                let start = start.max(self.sampler.switches_since(time));
                scene.sink.event(time, Tid(0), What::Observer { cpu, length: time - start });
                scene.threads.lost_to_others = scene.threads.lost_to_others - (time - start);
                self.own_slices.remove(&cpu);
            }
            _ => {}
        }
    }

    fn change(&mut self, scene: &mut Scene, time: Nanos, Record { pid, tid, body, .. }: Record<'_>) {
        let Scene { program, threads, sink, .. } = scene;
        match body {
            Body::Fork { parent_pid, parent_tid } => {
                let parent = program.id_of(parent_pid);
                if parent.is_none() && pid != self.root {
                    return;
                }
                if pid != parent_pid {
                    program.begin(pid, time, parent);
                } else if let Some(image) = program.image_of(pid) {
                    image.is_threaded = true;
                    self.sampler.expect_change();
                }
                threads.start(time, pid, tid, parent.map(|_| parent_tid), sink);
            }
            Body::Name { name, is_exec } => {
                if is_exec {
                    threads.start(time, pid, tid, None, sink).slot = None;
                    threads.end_process(time, pid, Some(tid), sink);
                    let id = program.begin(pid, time, None);
                    program.images.entry(id).and_modify(|image| image.was_invited = self.is_inviting);
                }
                threads.name(time, tid, String::from_utf8_lossy(name).into_owned(), sink);
            }
            Body::Mapping(mapping) => {
                let (path, inode) = (Path::new(OsStr::from_bytes(mapping.path)), mapping.inode.unwrap_or(0));
                program.map(pid, &mapping, |modules, is_program| modules.get(pid, path, inode, is_program, sink));
            }
            Body::Exit if threads.end(time, tid, sink) => {
                let never_ran = program.image_of(pid).is_some_and(|image| image.program.is_none() && pid == self.root);
                if never_ran || (tid.0 == pid.0 && is_still_running(pid)) {
                    sink.missing("Everything in a set-uid program: the kernel hides it from its user. Record it as root, or use a copy without the bit.");
                }
                program.end(pid, time);
            }
            _ => {}
        }
    }
}

/// Whether a process is alive and out of our reach.
fn is_still_running(pid: Pid) -> bool {
    const EXITING: u32 = 4;
    let Ok(process) = procfs::process::Process::new(pid.0 as i32) else { return false };
    process.stat().is_ok_and(|stat| stat.flags & EXITING == 0)
        && matches!(process.exe(), Err(procfs::ProcError::PermissionDenied(_)))
}

//! Follows the slots of the shared memory through their lives: adopts new ones, drains them, and frees those whose
//! owner is gone.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use contend_abi::{MAX_TEXTS, Session, Thread};
use contend_trace::sampling::Observation;
use contend_trace::{Nanos, Pid, Source, Tid, What};

use super::call_stream::{self, CallStream, Surroundings};
use super::identity;
use super::stream::{Round, Stream};
use crate::experiment::Feedback;
use crate::probes::Probes;
use crate::program::ImageId;
use crate::scene::Scene;
use crate::schedulers::Schedulers;

/// Records per second that the recorder asks for at the default budget, from all threads together.
const WAITS_PER_SECOND: f64 = 60_000.0;
const STACKS_PER_SECOND: f64 = 600.0;
const ALLOCATIONS_PER_SECOND: f64 = 3000.0;

#[derive(Clone, Copy)]
struct Member {
    /// None if its id could not be translated before it was gone.
    known_as: Option<(Pid, ImageId)>,
    is_nested: bool,
    threads: usize,
}

pub struct Agents<'a> {
    session: Session<'a>,
    root: Pid,
    own_namespace: u64,
    /// By slot.
    members: Vec<Option<Member>>,
    streams: Vec<Option<Stream>>,
    call_streams: Vec<Option<CallStream<'a>>>,
    pub schedulers: Schedulers,
    /// Whether the last round had calls or marks, whose cost is not the budget's.
    pub had_calls: bool,
    round: Round,
    rounds: u64,
    last_round: Nanos,
    last_active: usize,
    counts_cleared: Nanos,
}

impl<'a> Agents<'a> {
    pub fn new(session: Session<'a>, root: Pid) -> Agents<'a> {
        let (members, streams, round, rounds, last_round, last_active, counts_cleared) = Default::default();
        let own_namespace = identity::namespace_of("self").unwrap_or(0);
        Agents {
            session,
            root,
            own_namespace,
            members,
            streams,
            call_streams: Vec::new(),
            schedulers: Schedulers::default(),
            had_calls: false,
            round,
            rounds,
            last_round,
            last_active,
            counts_cleared,
        }
    }

    pub fn is_in_hook(&self, slot: usize) -> bool {
        self.session.thread(slot).is_some_and(|(_, thread)| thread.waiting_since.load(Relaxed) != 0)
    }

    /// Returns how full the fullest ring of calls was, from 0 to 1. The kernel's records up to `scene.now` must be in.
    pub fn drain(&mut self, scene: &mut Scene, probes: &mut Probes, feedback: &mut Feedback, is_last: bool) -> f64 {
        self.adopt_processes(scene);
        self.adopt_threads(scene);
        self.rounds += 1;
        if !scene.has_kernel_records && self.rounds.is_multiple_of(8) {
            self.notice_exits(scene);
        }
        let share = (scene.now - self.last_round).clamp(Nanos::millis(5), Nanos::millis(25)).as_f64() / 1e9
            * scene.budget.scale()
            * if scene.budget.is_overdrawn() && scene.now > Nanos::millis(1000) { 0.2 } else { 1.0 }
            / self.last_active.max(1) as f64;
        let share = if self.is_stopped() { 0.0 } else { share };
        let end =
            |(slot, stream): (usize, &Option<Stream>)| end_of(stream.as_ref()?, self.session.thread(slot)?.1, scene);
        let ends: Vec<_> = self.streams.iter().enumerate().map(end).collect();
        let fullness = self.drain_calls(|slot| is_last || ends[slot].is_some(), scene, probes);
        let (mut active, mut records) = (0, 0);
        for (slot, end) in ends.into_iter().enumerate() {
            let (Some(stream), Some((state, thread))) = (&mut self.streams[slot], self.session.thread(slot)) else {
                continue;
            };
            if !thread.ring.is_idle() {
                let process = self.session.process(stream.process).map(|(_, process)| process);
                let lost = thread.ring.drain(|record, words| {
                    records += 1;
                    stream.take(record, words, process, &mut self.round, scene, feedback);
                });
                if lost > 0 {
                    scene.sink.event(scene.now, stream.tid, What::Lost { source: Source::Agent, count: lost });
                }
                active += 1;
            }
            refill(thread, stream, share);
            let Some(end) = end.or(is_last.then_some(scene.now)) else { continue };
            let ticks = scene.clock.ticks_now() - scene.clock.ticks_in(scene.clock.now() - end);
            if let Some(wait) = thread.open_wait(ticks) {
                stream.take(wait, &[], None, &mut self.round, scene, feedback);
            }
            if !is_last {
                if !scene.has_kernel_records && stream.tid.0 != stream.pid.0 {
                    scene.threads.end(end, stream.tid, &mut scene.sink);
                }
                scene.program.images.entry(stream.image).and_modify(|image| _ = image.frames.remove(&stream.tid));
                self.members[stream.process].iter_mut().for_each(|member| member.threads -= 1);
                (self.streams[slot], self.call_streams[slot]) = (None, None);
                state.free();
            }
        }
        self.round.finish(scene);
        self.clear_allocation_counts(scene.now);
        self.free_processes(scene);
        (self.last_round, self.last_active) = (scene.now, active);
        scene.budget.charge_events(Observation::HookRecord, records);
        if let missed @ 1.. = self.session.header().threads_missed.load(Relaxed) * u32::from(is_last) {
            scene.sink.missing(format!("Lock waits of {missed} threads: they began inside a seccomp sandbox, or beyond the limit on live threads. Lift the sandbox, or use fewer threads."));
        }
        if is_last {
            self.note_missed_marks(scene);
        }
        fullness
    }

    /// Whether the program has asked for the recording to pause.
    pub fn is_stopped(&self) -> bool {
        self.session.header().is_stopped.load(Relaxed) != 0
    }

    /// Returns how full the fullest ring was, from 0 to 1.
    fn drain_calls(&mut self, is_last: impl Fn(usize) -> bool, scene: &mut Scene, probes: &mut Probes) -> f64 {
        let (cut, mut busy, mut cells, mut most) = (scene.clock.ticks_now(), Vec::new(), 0, 0);
        self.call_streams.resize_with(self.streams.len(), || None);
        for (slot, (stream, calls)) in self.streams.iter().zip(&mut self.call_streams).enumerate() {
            let is_used =
                || self.session.thread(slot).is_some_and(|(_, thread)| thread.uses_call_ring.load(Acquire) != 0);
            let Some((stream, ring)) = stream.as_ref().zip(self.session.call_ring(slot)).filter(|_| is_used()) else {
                continue;
            };
            let calls =
                calls.get_or_insert_with(|| CallStream::new(ring, stream.tid, stream.image, &mut self.schedulers));
            let waiting = calls.begin_round(is_last(slot), scene);
            (cells, most) = (cells + waiting, most.max(waiting));
            busy.push(calls);
        }
        self.had_calls = cells > 0;
        if let Some(texts) = self.session.texts().filter(|_| self.had_calls) {
            self.schedulers.labels.catch_up(texts, &mut scene.sink);
        }
        call_stream::drain(&mut busy, cut, &mut Surroundings { scene, probes, schedulers: &mut self.schedulers });
        self.schedulers.forget_ended(scene);
        probes.forget_ended(scene);
        scene.budget.note_events(Observation::CallEvent, cells);
        most as f64 / contend_abi::CALL_CELLS as f64
    }

    fn note_missed_marks(&self, scene: &mut Scene) {
        if self.session.header().marks_missed.load(Relaxed) != 0 {
            scene.sink.missing("Markers and tasks: there was too little address space for their rings. Raise kernel.shmmax and ulimit -v.");
        }
        if self.session.texts().is_some_and(|texts| texts.overflowed.load(Relaxed) != 0) {
            scene.sink.missing(format!("Some markers' names and strings: a recording holds {MAX_TEXTS} different ones. Pass numbers instead of strings."));
        }
    }

    /// Records the waits that are going on, as if they ended now.
    pub fn tell_open_waits(&mut self, scene: &mut Scene, feedback: &mut Feedback) {
        let ticks = scene.clock.ticks_now() - scene.clock.ticks_in(scene.clock.now() - scene.now);
        for (slot, stream) in self.streams.iter_mut().enumerate() {
            let wait = self.session.thread(slot).and_then(|(_, thread)| thread.open_wait(ticks));
            if let Some((stream, wait)) = stream.as_mut().zip(wait) {
                stream.take(wait, &[], None, &mut self.round, scene, feedback);
            }
        }
        scene.data.settle(&scene.program, &mut scene.unwind_cache, &mut scene.sink);
    }

    fn adopt_processes(&mut self, scene: &mut Scene) {
        self.members.resize(
            (self.session.header().processes_used.load(Acquire) as usize)
                .clamp(self.members.len(), contend_abi::MAX_PROCESSES),
            None,
        );
        let fresh = (0..self.members.len()).filter(|&slot| self.members[slot].is_none()).filter_map(|slot| {
            let (_, process) = self.session.process(slot).filter(|(state, _)| state.is_live())?;
            Some((scene.clock.of_ticks(process.started.load(Relaxed)), slot, process))
                .filter(|(started, ..)| *started <= scene.now)
        });
        let mut fresh: Vec<_> = fresh.collect();
        fresh.sort_by_key(|(started, ..)| *started);
        for (started, slot, process) in fresh {
            let (inner, namespace) = (process.pid.load(Relaxed), process.pid_namespace.load(Relaxed));
            let pid = if namespace == self.own_namespace {
                Some(Pid(inner))
            } else if scene.has_kernel_records {
                identity::process(namespace, inner, scene.program.pids())
            } else {
                identity::process(namespace, inner, identity::descendants(self.root).into_iter())
            };
            let known_as = pid.map(|pid| {
                let id = scene
                    .program
                    .id_at(pid, started)
                    .filter(|id| scene.program.images[id].slot.is_none())
                    .unwrap_or_else(|| {
                        // The kernel has not told of this image, so the agent's word must do.
                        let parent = scene.program.id_of(Pid(process.forked_from.load(Relaxed)));
                        scene.threads.start(started, pid, Tid(pid.0), None, &mut scene.sink);
                        scene.threads.end_process(started, pid, Some(Tid(pid.0)), &mut scene.sink);
                        let id = scene.program.begin(pid, started, parent);
                        scene.program.read_maps(id, &mut scene.sink);
                        id
                    });
                scene.program.images.entry(id).and_modify(|image| image.slot = Some(slot));
                (pid, id)
            });
            if known_as.is_none() {
                scene.sink.missing("Lock waits of short processes in other PID namespaces: they ended before their ids were known. Run Contend inside the namespace.");
            }
            self.members[slot] = Some(Member { known_as, is_nested: pid != Some(Pid(inner)), threads: 0 });
        }
    }

    fn adopt_threads(&mut self, scene: &mut Scene) {
        let used = (self.session.header().threads_used.load(Acquire) as usize)
            .clamp(self.streams.len(), contend_abi::MAX_THREADS);
        self.streams.resize_with(used, || None);
        for slot in 0..used {
            let Some((_, thread)) =
                self.session.thread(slot).filter(|(state, _)| self.streams[slot].is_none() && state.is_live())
            else {
                continue;
            };
            let (process, started) =
                (thread.process.load(Relaxed) as usize, scene.clock.of_ticks(thread.started.load(Relaxed)));
            let Some(Some(member)) = self.members.get_mut(process).filter(|_| started <= scene.now) else { continue };
            let Some((pid, image)) = member.known_as else { continue };
            let inner = thread.tid.load(Relaxed);
            // A thread that is gone before its id is translated gets one that no kernel hands out.
            let tid = if member.is_nested {
                identity::thread(pid, inner).unwrap_or(Tid(1 << 31 | slot as u32))
            } else {
                Tid(inner)
            };
            if !scene.has_kernel_records {
                let parent =
                    Some(Tid(thread.parent_tid.load(Relaxed))).filter(|parent| parent.0 != 0 && !member.is_nested);
                scene.threads.start(started, pid, tid, parent, &mut scene.sink);
                scene.program.images.entry(image).and_modify(|image| image.is_threaded |= tid.0 != pid.0);
            }
            scene.threads.live.entry(tid).and_modify(|thread| thread.slot = Some(slot));
            scene
                .program
                .images
                .entry(image)
                .and_modify(|image| image.patches.note_thread(thread.start_routine.load(Relaxed)));
            self.round.note_handle(image, thread.handle.load(Relaxed), started, tid);
            member.threads += 1;
            self.streams[slot] = Some(Stream::new(pid, tid, image, process, slot));
        }
    }

    /// Sites whose counts are full get another chance, ever more rarely, in case one now allocates something that matters.
    fn clear_allocation_counts(&mut self, now: Nanos) {
        if now > self.counts_cleared + Nanos(now.0 / 4).clamp(Nanos::millis(50), Nanos::millis(2000)) {
            self.counts_cleared = now;
            for (_, process) in (0..self.members.len())
                .filter(|&slot| self.members[slot].is_some())
                .filter_map(|slot| self.session.process(slot))
            {
                process
                    .allocations
                    .iter()
                    .filter(|count| count.load(Relaxed) != 0)
                    .for_each(|count| count.store(0, Relaxed));
            }
        }
    }

    fn notice_exits(&self, scene: &mut Scene) {
        for pid in scene.program.pids().filter(|pid| identity::is_gone(*pid, Tid(pid.0))).collect::<Vec<_>>() {
            scene.threads.end_process(scene.now, pid, None, &mut scene.sink);
            scene.program.end(pid, scene.now);
        }
    }

    fn free_processes(&mut self, scene: &Scene) {
        for (slot, entry) in self.members.iter_mut().enumerate() {
            // Once its image is forgotten, no thread of the process can still be waiting for adoption.
            if entry.is_some_and(|member| {
                member.threads == 0 && member.known_as.is_some_and(|(_, id)| !scene.program.images.contains_key(&id))
            }) {
                *entry = None;
                self.session.process(slot).inspect(|(state, _)| state.free());
            }
        }
    }
}

/// When the thread ended, if it can write no more.
fn end_of(stream: &Stream, thread: &Thread, scene: &Scene) -> Option<Nanos> {
    let ended = Some(thread.ended.load(Relaxed)).filter(|&ticks| ticks != 0).map(|ticks| scene.clock.of_ticks(ticks));
    match scene.program.images.get(&stream.image).map_or(Some(scene.now), |image| image.ended) {
        Some(image_ended) => Some(ended.unwrap_or(image_ended)),
        // Other destructors may run after the one that noted the end.
        // A thread that did not come from `pthread_create` notes none, and only the kernel tells.
        None => ended
            .or((!scene.threads.live.contains_key(&stream.tid)).then_some(scene.now))
            .filter(|_| identity::is_gone(stream.pid, stream.tid)),
    }
}

/// `share` is the thread's part of a second's allowances.
fn refill(thread: &Thread, stream: &mut Stream, share: f64) {
    let top_up = |allowance: &std::sync::atomic::AtomicI32, rate: f64, most: i32| {
        let left = allowance.load(Relaxed);
        if left < most {
            allowance.store(left.saturating_add((rate * share + fastrand::f64()) as i32).min(most), Relaxed);
        }
    };
    top_up(&thread.wait_allowance, WAITS_PER_SECOND / 2.0, 512);
    top_up(&thread.wake_allowance, WAITS_PER_SECOND / 2.0, 512);
    top_up(&thread.stack_allowance, STACKS_PER_SECOND, 4);
    top_up(&thread.allocation_allowance, ALLOCATIONS_PER_SECOND, 512);
    if stream.sites.len() > 1024 {
        thread.known_sites.iter().for_each(|site| site.store(0, Relaxed));
        stream.sites.clear();
    }
}

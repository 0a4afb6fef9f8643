//! Runs experiments: probes go into the hot blocks for about a millisecond, and windows in which everyone runs
//! alternate with windows in which one thread does.
//!
//! Probes in a tight loop are far from free, so between experiments the program's code is exactly its own.

mod feedback;
mod heat;
mod patches;
mod search;

use std::sync::atomic::Ordering::Relaxed;

use contend_abi::{COUNTERS, Role, Session};
use contend_trace::{BlockId, Cpu, Experiment, Nanos, Soloist, Tid, What};
use rustc_hash::FxHashMap;

pub use feedback::Feedback;
pub use heat::Heat;
pub use patches::{Patches, prepare};

use crate::host::clock;
use crate::program::ImageId;
use crate::scene::Scene;
use heat::Spot;
use patches::Blocks;
use search::Search;

const SHORTEST_WINDOW: Nanos = Nanos::micros(110);
const LONGEST_WINDOW: Nanos = Nanos::millis(16);
/// Longer holds than this sleep, which needs a soloist that is named by thread.
const LONGEST_SPIN: Nanos = Nanos::millis(1);
/// Time for the thread that the recorder displaced to get back to work, and for strides to settle.
const LEAD: Nanos = Nanos::micros(50);
/// What probes are taken to cost while they are in.
const PROBE_SLOWDOWN: f64 = 0.25;

struct Running {
    end: Nanos,
    started: Nanos,
    sites: Vec<(ImageId, Vec<Spot>)>,
}

pub struct Experimenter<'a> {
    session: Session<'a>,
    may_hold: bool,
    can_read_cpu: bool,
    pub feedback: Feedback,
    blocks: Blocks,
    search: Search,
    running: Option<Running>,
    serial: u32,
    turn: usize,
    /// How many experiments each block has been in. None stands for I/O.
    trials: FxHashMap<Option<BlockId>, u32>,
    not_before: Nanos,
    window: Nanos,
}

/// What to probe and whom to leave running.
struct Design {
    spots: Vec<(ImageId, Vec<Spot>)>,
    window: Nanos,
    soloists: Vec<(Role, Soloist)>,
    is_search: bool,
}

impl Design {
    fn solo_windows(&self) -> usize {
        match self.window {
            _ if self.is_search => 0,
            window if window <= Nanos::micros(300) => 4,
            window if window <= LONGEST_SPIN => 2,
            _ => 1,
        }
    }

    fn length(&self) -> Nanos {
        self.window.times(2 * self.solo_windows() as u64 + 1)
    }

    fn cost(&self) -> Nanos {
        let probes = if self.spots.is_empty() { 0.0 } else { self.length().as_f64() * PROBE_SLOWDOWN };
        self.window.times((self.solo_windows() * self.soloists.len().min(1)) as u64) + Nanos(probes as u64)
    }
}

impl<'a> Experimenter<'a> {
    pub fn new(session: Session<'a>, may_hold: bool) -> Experimenter<'a> {
        let (feedback, blocks, search, running, serial, turn, trials, not_before) = Default::default();
        let can_read_cpu = clock::can_read_cpu();
        Experimenter {
            session,
            may_hold,
            can_read_cpu,
            feedback,
            blocks,
            search,
            running,
            serial,
            turn,
            trials,
            not_before,
            window: SHORTEST_WINDOW,
        }
    }

    /// When the experiment in progress ends.
    pub fn deadline(&self) -> Option<Nanos> {
        self.running.as_ref().map(|running| running.end)
    }

    /// Starts an experiment if there is something to learn and the budget allows. `make_way` is called just before.
    pub fn start(&mut self, scene: &mut Scene, heat: &mut Heat, make_way: impl FnOnce(&mut Scene)) {
        self.digest(scene, heat);
        let design = match self.search.next_batch(scene) {
            Some(spots) => Design { spots, window: Nanos::micros(400), soloists: Vec::new(), is_search: true },
            None if scene.now < self.not_before || scene.budget.is_overdrawn() => return,
            None => match self.design(scene, heat) {
                // Half may be owed, or long windows would wait for most of a short run.
                Some(design) if scene.budget.affords(Nanos(design.cost().0 / 2)) => design,
                _ => return,
            },
        };
        let mut sites = Vec::new();
        let mut counters: [Option<BlockId>; COUNTERS] = [None; COUNTERS];
        for (id, spots) in &design.spots {
            let ready = patches::install(scene, self.session, *id, spots, &mut self.blocks);
            let is_free = |(_, block, counter): &(Spot, BlockId, usize)| {
                design.is_search || *counters[*counter].get_or_insert(*block) == *block
            };
            let chosen = if design.is_search { ready } else { self.feedback.without_needless(ready) };
            sites.push((*id, chosen.into_iter().filter(is_free).map(|(spot, ..)| spot).collect::<Vec<_>>()));
        }
        sites.retain(|(_, spots)| !spots.is_empty());
        if sites.is_empty() && !design.spots.is_empty() {
            self.not_before = scene.now + Nanos::millis(50);
            return;
        }
        make_way(scene);
        let started = scene.clock.now();
        for (id, spots) in &sites {
            patches::switch(scene, self.session, *id, spots, true);
        }
        let windows = self.publish(&design, scene);
        let blocks: Vec<_> = (0..).zip(counters).filter_map(|(counter, block)| Some((counter, block?))).collect();
        let subjects: Vec<_> =
            if sites.is_empty() { vec![None] } else { blocks.iter().map(|(_, block)| Some(*block)).collect() };
        subjects.iter().for_each(|subject| *self.trials.entry(*subject).or_default() += 1);
        // The budget is a ceiling. Once every block has been tried often, little more is to be learnt.
        let fewest = subjects.iter().map(|subject| self.trials[subject]).max().unwrap_or(0);
        self.not_before =
            scene.now + design.cost().times((f64::from(fewest.min(200)) * 4.0 / scene.budget.scale()) as u64);
        self.feedback.begin((windows.0, design.window), &blocks, design.is_search, !sites.is_empty());
        let start = windows.0;
        if !design.is_search {
            scene.sink.event(
                start,
                Tid(0),
                What::Experiment(Box::new(Experiment { window: design.window, soloists: windows.1, blocks })),
            );
        }
        self.running = Some(Running { end: start + design.length(), started, sites });
    }

    /// Tells the agents the timetable. Returns its start and soloists.
    fn publish(&mut self, design: &Design, scene: &Scene) -> (Nanos, Vec<Option<Soloist>>) {
        let mut windows = vec![None];
        for _ in 0..design.solo_windows() {
            self.turn += 1;
            windows.extend([design.soloists.get(self.turn % design.soloists.len().max(1)).copied(), None]);
        }
        let roles: Vec<_> = windows.iter().map(|window| window.map_or(Role::Everyone, |(role, _)| role)).collect();
        let start = scene.clock.ticks_now() + scene.clock.ticks_in(LEAD);
        self.serial += 1;
        self.session.header().plan.publish(self.serial, start, scene.clock.ticks_in(design.window), &roles);
        (scene.clock.of_ticks(start), windows.into_iter().map(|window| window.map(|(_, soloist)| soloist)).collect())
    }

    fn design(&mut self, scene: &mut Scene, heat: &mut Heat) -> Option<Design> {
        let by_thread = |threads: Vec<(usize, Tid)>| {
            threads.into_iter().map(|(slot, tid)| (Role::Thread(slot as u32), Soloist::Thread(tid))).collect()
        };
        let io = self.feedback.io_in_need().filter(|_| self.may_hold);
        let busy: Vec<(Cpu, Tid)> = scene.threads.busy_cpus(scene.now - Nanos::millis(2)).collect();
        let is_parallel =
            busy.len() > 1 || (!scene.has_kernel_records && self.feedback.threads_with_strips().len() > 1);
        let spots = if is_parallel { heat.hottest(&mut scene.program) } else { Vec::new() };
        if let Some((threads, window)) = io.filter(|_| spots.is_empty() || self.serial % 2 == 1) {
            return Some(Design {
                spots: Vec::new(),
                window: window.clamp(SHORTEST_WINDOW, LONGEST_WINDOW),
                soloists: by_thread(threads),
                is_search: false,
            });
        }
        let soloists = if !self.may_hold {
            Vec::new()
        } else if !scene.has_kernel_records {
            by_thread(self.feedback.threads_with_strips())
        } else if self.can_read_cpu && self.window <= LONGEST_SPIN {
            busy.iter().map(|(cpu, _)| (Role::Cpu(cpu.0), Soloist::Cpu(*cpu))).collect()
        } else {
            by_thread(busy.iter().filter_map(|(_, tid)| Some((scene.threads.live.get(tid)?.slot?, *tid))).collect())
        };
        (!spots.is_empty()).then_some(Design { spots, window: self.window, soloists, is_search: false })
    }

    /// Learns from the last experiment, whose records are now in.
    fn digest(&mut self, scene: &mut Scene, heat: &mut Heat) {
        let passes = |slot: usize, counter: usize| {
            self.session.thread(slot).map_or(0, |(_, thread)| thread.passes[counter].swap(0, Relaxed))
        };
        let Some(lesson) = self.feedback.conclude(passes) else { return };
        scene.budget.charge(lesson.held, lesson.threads.max(scene.busy_cpus));
        if !scene.has_kernel_records {
            for (block, tid, share) in lesson.shares {
                let image = scene.threads.live.get(&tid).and_then(|thread| scene.program.image_of(thread.pid));
                if let Some((image, spot)) = image.and_then(|image| Some((image.id, image.patches.spot_of(block)?))) {
                    heat.add_spot(image, spot, share);
                }
            }
        }
        // A window should hold several strips of the slowest thread.
        match lesson.longest_strip {
            Some(Some(strip)) => {
                self.window = Nanos((self.window.0 + strip.times(8).0) / 2).clamp(SHORTEST_WINDOW, Nanos::millis(4))
            }
            Some(None) => self.window = self.window.times(2).min(LONGEST_SPIN).max(self.window),
            None => {}
        }
    }

    /// Takes the probes out.
    pub fn finish(&mut self, scene: &mut Scene) {
        let Some(running) = self.running.take() else { return };
        self.session.header().plan.withdraw();
        for (id, spots) in &running.sites {
            patches::switch(scene, self.session, *id, spots, false);
        }
        if !running.sites.is_empty() {
            scene.budget.charge(Nanos(((scene.clock.now() - running.started).as_f64() * PROBE_SLOWDOWN) as u64), 1);
        }
    }

    /// Takes probes out of processes that were forked while they were in.
    pub fn clean_forks(&self, scene: &mut Scene) {
        let forks =
            scene.program.images.values_mut().filter_map(|image| Some((image.id, image.patches.take_leftovers()?)));
        for (id, spots) in forks.collect::<Vec<_>>() {
            patches::switch(scene, self.session, id, &spots, false);
        }
    }
}

//! Runs experiments: probes go into the hot blocks for about a millisecond, and windows in which everyone runs
//! alternate with windows in which one thread does.
//!
//! Probes in a tight loop are far from free, so between experiments the program's code is exactly its own.

mod design;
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

use crate::host::processor;
use crate::program::ImageId;
use crate::scene::Scene;
use design::{Design, Form, LONGEST_SPIN, LONGEST_WINDOW, PROBE_SLOWDOWN, SHORTEST_WINDOW};
use heat::Spot;
use patches::Blocks;
use search::Search;

/// Time for the thread that the recorder displaced to get back to work, and for strides to settle.
const LEAD: Nanos = Nanos::micros(50);
/// Fewer than this say next to nothing, so they do not wait for the budget.
const FIRST_EXPERIMENTS: f64 = 6.0;
/// A thread whose long solo shows a gain gets this many.
const LONG_SOLOS: u32 = 3;

struct Running {
    end: Nanos,
    started: Nanos,
    /// Whether the probes slow the program.
    is_noticed: bool,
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
    /// Experiments in a row that gave no strip.
    blanks: u32,
    /// How many experiments each block has been in. None stands for I/O.
    trials: FxHashMap<Option<BlockId>, u32>,
    /// How many more long solos each thread that has had one may have.
    long_solos: FxHashMap<Tid, u32>,
    not_before: Nanos,
    window: Nanos,
}

impl<'a> Experimenter<'a> {
    pub fn new(session: Session<'a>, may_hold: bool) -> Experimenter<'a> {
        let (feedback, blocks, search, running, serial, turn, blanks, trials, long_solos, not_before) =
            Default::default();
        let can_read_cpu = processor::can_read_cpu();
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
            blanks,
            trials,
            long_solos,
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
        let is_owed = f64::from(self.serial) < FIRST_EXPERIMENTS * scene.budget.scale().min(1.0)
            || scene.budget.owes_experiments();
        let design = match self.search.next_batch(scene) {
            Some(spots) => Design { spots, window: Nanos::micros(400), soloists: Vec::new(), form: Form::Search },
            None if scene.now < self.not_before
                || (scene.budget.is_overdrawn() && !is_owed && !self.long_solos.values().any(|left| *left > 0)) =>
            {
                return;
            }
            None => match self.design(scene, heat) {
                // Half may be owed, or long windows would wait for most of a short run.
                Some(design)
                    if design.form == Form::LongSolo
                        || (is_owed && design.cost() < Nanos::millis(if design.spots.is_empty() { 5 } else { 1 }))
                        || scene.budget.affords(Nanos(design.cost().0 / 2)) =>
                {
                    design
                }
                _ => return,
            },
        };
        let (mut sites, mut covered) = (Vec::new(), Vec::new());
        let mut counters: [Option<BlockId>; COUNTERS] = [None; COUNTERS];
        for (id, spots) in &design.spots {
            let mut chosen = patches::install(scene, self.session, *id, spots, &mut self.blocks);
            let is_free = |(_, block, counter): &(Spot, BlockId, usize)| {
                design.form == Form::Search || *counters[*counter].get_or_insert(*block) == *block
            };
            if design.form != Form::Search {
                covered.extend(self.feedback.drop_needless(&mut chosen));
            }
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
        // The budget is a ceiling. The more often these blocks have been tried, the less is to be learnt.
        let trials =
            subjects.iter().map(|subject| self.trials[subject].min(200)).sum::<u32>() / subjects.len().max(1) as u32;
        self.not_before = scene.now
            + design.cost().min(Nanos::millis(2)).times((f64::from(trials) * 4.0 / scene.budget.scale()) as u64);
        self.feedback.begin((windows.0, design.window), &blocks, design.form, !sites.is_empty());
        if let (Form::LongSolo, [(_, Soloist::Thread(tid))]) = (design.form, &design.soloists[..]) {
            *self.long_solos.entry(*tid).or_insert(LONG_SOLOS) -= 1;
            self.not_before = scene.now + design.length().times(10);
        }
        let start = windows.0;
        if design.form != Form::Search {
            scene.sink.event(
                start,
                Tid(0),
                What::Experiment(Box::new(Experiment { window: design.window, soloists: windows.1, blocks, covered })),
            );
        }
        self.running =
            Some(Running { end: start + design.length(), started, sites, is_noticed: design.form != Form::LongSolo });
    }

    /// Tells the agents the timetable. Returns its start and soloists.
    fn publish(&mut self, design: &Design, scene: &Scene) -> (Nanos, Vec<Option<Soloist>>) {
        let windows = design.windows(self.turn);
        self.turn += windows.len() / 2;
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
                form: Form::Alternating,
            });
        }
        let is_due = |tid: &Tid| heat.is_roaming(*tid) && self.long_solos.get(tid).is_none_or(|left| *left > 0);
        // The thread with the slowest passes is the one that waits for each miss, rather than streaming past them.
        let roamer = busy
            .iter()
            .map(|(_, tid)| *tid)
            .filter(is_due)
            .max_by_key(|tid| (self.long_solos.contains_key(tid), self.feedback.pace_of(*tid)));
        let roamer = roamer.and_then(|tid| Some((scene.threads.live.get(&tid)?.slot?, tid)));
        // The short windows go first, and a few threads must stand for the rest.
        if let Some(roamer) = roamer.filter(|(_, tid)| {
            self.may_hold
                && !spots.is_empty()
                && self.serial > 8
                && (self.long_solos.len() < 2 || self.long_solos.contains_key(tid))
        }) {
            let design = Design::long_solo(spots.clone(), by_thread(vec![roamer]));
            // One in which the soloist was much faster won back a good part of its cost, and so will the next.
            if self.long_solos.contains_key(&roamer.1)
                || (scene.now > design.length().times(60)
                    && scene.budget.affords(Nanos::ZERO)
                    && scene.budget.scale() >= 1.0)
            {
                return Some(design);
            }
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
        (!spots.is_empty()).then_some(Design { spots, window: self.window, soloists, form: Form::Alternating })
    }

    /// Learns from the last experiment, whose records are now in.
    fn digest(&mut self, scene: &mut Scene, heat: &mut Heat) {
        let passes = |slot: usize, counter: usize| {
            self.session.thread(slot).map_or(0, |(_, thread)| thread.passes[counter].swap(0, Relaxed))
        };
        let Some(lesson) = self.feedback.conclude(passes) else { return };
        scene.budget.charge_experiment(lesson.held, lesson.threads.max(scene.busy_cpus));
        if !scene.has_kernel_records {
            for (block, tid, share) in lesson.shares {
                let image = scene.threads.live.get(&tid).and_then(|thread| scene.program.image_of(thread.pid));
                if let Some((image, spot)) = image.and_then(|image| Some((image.id, image.patches.spot_of(block)?))) {
                    heat.add_spot(image, spot, share);
                }
            }
        }
        if let Some(tid) = lesson.no_better_alone {
            self.long_solos.insert(tid, 0);
        }
        // A window should hold several strips of the slowest thread.
        match lesson.longest_strip {
            Some(Some(strip)) => {
                self.window = strip.times(8).min(self.window.times(2)).clamp(SHORTEST_WINDOW, Nanos::millis(4))
            }
            // No strips at all mean either that the program has moved on, or that its passes are long.
            Some(None) if self.blanks == 0 => heat.forget_the_past(),
            Some(None) => self.window = self.window.times(2).min(LONGEST_SPIN).max(self.window),
            None => return,
        }
        self.blanks = if lesson.longest_strip == Some(None) { self.blanks + 1 } else { 0 };
    }

    /// Takes the probes out.
    pub fn finish(&mut self, scene: &mut Scene) {
        let Some(running) = self.running.take() else { return };
        self.session.header().plan.withdraw();
        for (id, spots) in &running.sites {
            patches::switch(scene, self.session, *id, spots, false);
        }
        if running.is_noticed && !running.sites.is_empty() {
            scene
                .budget
                .charge_experiment(Nanos(((scene.clock.now() - running.started).as_f64() * PROBE_SLOWDOWN) as u64), 1);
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

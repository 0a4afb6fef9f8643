//! Pairs each solo window with its neighbours.
//!
//! A thread that kept running makes interference look like normal speed, so only the part of a window in which the
//! others really stood still counts. Strips are compared only with strips of the same block in the same company.

use std::ops::Range;

use contend_trace::{BlockId, Cpu, Experiment, Nanos, Soloist, Strip, Tid};
use rustc_hash::FxHashMap;

use super::schedule::Schedule;

/// Holds are stamped with their end, which may be a little after the experiment's.
const GRACE: Nanos = Nanos::micros(300);
const MOST_STRIPS: usize = 1 << 18;
const MOST_TRIALS: usize = 20_000;

/// Strips that do the same work: those of one block, in the company of the same others.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Stratum {
    pub block: BlockId,
    pub company: Vec<BlockId>,
    /// Those that ran with them without a probe.
    pub covered: Vec<BlockId>,
}

impl Stratum {
    pub fn probed(&self) -> impl Iterator<Item = BlockId> {
        [self.block].into_iter().chain(self.company.iter().copied())
    }

    pub fn blocks(&self) -> impl Iterator<Item = BlockId> {
        self.probed().chain(self.covered.iter().copied())
    }
}

/// One stratum in one solo window, against the windows on either side.
pub struct Trial {
    /// Trials of one window stand or fall together.
    pub window: usize,
    pub tid: Tid,
    pub stratum: usize,
    /// Whether it had many windows in a row, and so time to fill a shared cache.
    pub is_long: bool,
    /// The time that the stratum took beside the others.
    pub weight: f64,
    /// The share of that which it did not need alone.
    pub loss: f64,
}

/// One thread's strips of one stratum, beside the others.
#[derive(Clone, Copy)]
pub struct Shared {
    pub passes: u64,
    pub time: f64,
    /// The least time per pass of any strip, which the paper takes for the undisturbed time.
    pub fastest: f64,
}

struct Open {
    start: Nanos,
    experiment: Experiment,
    strips: Vec<(Tid, Nanos, Strip)>,
    holds: Vec<(Tid, Range<Nanos>)>,
    /// Each thread's times on a CPU, and whether it was then preempted.
    slices: FxHashMap<Tid, Vec<(Cpu, Range<Nanos>, bool)>>,
    has_switches: bool,
}

#[derive(Default)]
pub struct Windows {
    pub strata: Vec<Stratum>,
    pub trials: Vec<Trial>,
    pub shared: FxHashMap<(Tid, usize), Shared>,
    pub planned: usize,
    pub compared: usize,
    pub paces: Option<crate::illustration::Paces>,
    index: FxHashMap<Stratum, usize>,
    open: Option<Open>,
}

fn common(a: &Range<Nanos>, b: &Range<Nanos>) -> Nanos {
    a.end.min(b.end) - a.start.max(b.start)
}

impl Open {
    fn window(&self, index: usize) -> Range<Nanos> {
        let start = self.start + self.experiment.window.times(index as u64);
        start..start + self.experiment.window
    }

    fn index_at(&self, time: Nanos) -> Option<usize> {
        let index = (time - self.start).0.checked_div(self.experiment.window.0)? as usize;
        (time >= self.start && index < self.experiment.soloists.len()).then_some(index)
    }

    fn slices_of(&self, tid: Tid) -> &[(Cpu, Range<Nanos>, bool)] {
        self.slices.get(&tid).map_or(&[], Vec::as_slice)
    }

    /// The soloist of a window, and the part of the window in which it really was alone.
    fn solo_part(&self, index: usize) -> Option<(Tid, Range<Nanos>)> {
        let window = self.window(index);
        let soloist = match self.experiment.soloists[index]? {
            Soloist::Thread(tid) => tid,
            Soloist::Cpu(cpu) => {
                let on_cpu = |slices: &[(Cpu, Range<Nanos>, bool)]| {
                    slices.iter().filter(|slice| slice.0 == cpu).map(|slice| common(&slice.1, &window)).sum::<Nanos>()
                };
                *self.slices.iter().max_by_key(|(tid, slices)| (on_cpu(slices), **tid))?.0
            }
        };
        let holds: FxHashMap<_, _> = self
            .holds
            .iter()
            .filter(|(tid, hold)| *tid != soloist && window.contains(&hold.start))
            .map(|(tid, hold)| (*tid, hold))
            .collect();
        let mut starts: Vec<_> = holds.values().map(|hold| hold.start).collect();
        starts.sort_unstable();
        // Among many threads, one in eight may be late, or never stop. That can only understate a loss.
        let part = starts.get(starts.len().saturating_sub(1 + starts.len() / 8)).map_or(window.start, |start| *start)
            ..window.end;
        let is_unheld = |tid: &Tid| {
            let ran = if self.has_switches {
                self.slices_of(*tid).iter().map(|slice| common(&slice.1, &part)).sum()
            } else {
                part.end - part.start
            };
            *tid != soloist && !holds.contains_key(tid) && ran.times(8) > part.end - part.start
        };
        (self.slices.keys().filter(|tid| is_unheld(tid)).count() * 8 <= holds.len()).then_some((soloist, part))
    }
}

impl Windows {
    pub fn begin(&mut self, start: Nanos, mut experiment: Experiment, schedule: &Schedule) {
        self.advance(Nanos(u64::MAX));
        experiment.soloists.truncate(64);
        experiment.blocks.truncate(32);
        experiment.covered.truncate(32);
        let slices = schedule.on_cpus().map(|(tid, cpu)| (tid, vec![(cpu, start..Nanos(u64::MAX), false)])).collect();
        self.open = Some(Open {
            start,
            experiment,
            strips: Vec::new(),
            holds: Vec::new(),
            slices,
            has_switches: schedule.has_switches,
        });
    }

    pub fn discard(&mut self) {
        self.open = None;
    }

    /// None outside any window; otherwise the window's soloist, if it is named by thread.
    pub fn soloist_at(&self, time: Nanos) -> Option<Option<Tid>> {
        let open = self.open.as_ref()?;
        Some(if let Some(Soloist::Thread(tid)) = open.experiment.soloists[open.index_at(time)?] {
            Some(tid)
        } else {
            None
        })
    }

    pub fn strip(&mut self, end: Nanos, tid: Tid, strip: Strip) {
        if let Some(open) = self.open.as_mut().filter(|open| open.strips.len() < MOST_STRIPS && strip.passes > 0) {
            open.strips.push((tid, end, strip));
            open.slices.entry(tid).or_default();
        }
    }

    pub fn hold(&mut self, end: Nanos, tid: Tid, length: Nanos) {
        if let Some(open) = self.open.as_mut().filter(|open| open.holds.len() < MOST_STRIPS) {
            open.holds.push((tid, end - length..end));
        }
    }

    pub fn came_on_cpu(&mut self, time: Nanos, tid: Tid, cpu: Cpu) {
        if let Some(slices) =
            self.open.as_mut().map(|open| open.slices.entry(tid).or_default()).filter(|slices| slices.len() < 4096)
        {
            slices.push((cpu, time..Nanos(u64::MAX), false));
        }
    }

    pub fn left_cpu(&mut self, time: Nanos, tid: Tid, was_preempted: bool) {
        if let Some(slice) = self.open.as_mut().and_then(|open| open.slices.get_mut(&tid)?.last_mut()) {
            (slice.1.end, slice.2) = (time.min(slice.1.end), was_preempted);
        }
    }

    #[inline]
    pub fn advance(&mut self, now: Nanos) {
        if let Some(open) = self
            .open
            .take_if(|open| now > open.window(open.experiment.soloists.len()).start + GRACE || now.0 == u64::MAX)
        {
            self.conclude(&open);
        }
    }

    fn stratum(&mut self, strip: &Strip, experiment: &Experiment) -> usize {
        let mut company: Vec<_> = experiment
            .blocks
            .iter()
            .filter(|(bit, _)| strip.company >> (bit % 32) & 1 != 0)
            .map(|(_, block)| *block)
            .collect();
        company.sort_unstable();
        let covered = experiment.covered.iter().filter(|(_, cover)| *cover == strip.block || company.contains(cover));
        let mut covered: Vec<_> = covered.map(|(block, _)| *block).collect();
        covered.sort_unstable();
        *self.index.entry(Stratum { block: strip.block, company, covered }).or_insert_with_key(|stratum| {
            self.strata.push(stratum.clone());
            self.strata.len() - 1
        })
    }

    fn conclude(&mut self, open: &Open) {
        let solo_parts: Vec<_> = (0..open.experiment.soloists.len()).map(|index| open.solo_part(index)).collect();
        // Time and passes, by thread, window and stratum.
        let mut work = FxHashMap::<(Tid, usize, usize), (f64, f64)>::default();
        let mut strata = FxHashMap::default();
        for (tid, end, strip) in &open.strips {
            let span = *end - strip.length..*end;
            let Some(index) = open.index_at(span.start).filter(|&index| span.end <= open.window(index).end) else {
                continue;
            };
            let slices = open.slices_of(*tid);
            let mut cut_short = slices[slices.partition_point(|slice| slice.1.end < span.start)..]
                .iter()
                .take_while(|slice| slice.1.end < span.end);
            let is_solo =
                solo_parts[index].as_ref().is_some_and(|(soloist, part)| soloist == tid && part.start <= span.start);
            if cut_short.any(|slice| slice.2) || (open.experiment.soloists[index].is_some() && !is_solo) {
                continue;
            }
            let stratum =
                *strata.entry((strip.block, strip.company)).or_insert_with(|| self.stratum(strip, &open.experiment));
            let (time, passes) = ((strip.length - strip.outside).as_f64(), f64::from(strip.passes));
            self.paces.iter_mut().for_each(|paces| paces.add(*tid, stratum, is_solo, time, passes));
            let sums = work.entry((*tid, index, stratum)).or_default();
            *sums = (sums.0 + time, sums.1 + passes);
            if !is_solo {
                let shared =
                    self.shared.entry((*tid, stratum)).or_insert(Shared { passes: 0, time: 0.0, fastest: f64::MAX });
                *shared = Shared {
                    passes: shared.passes + u64::from(strip.passes),
                    time: shared.time + time,
                    fastest: shared.fastest.min(time / passes),
                };
            }
        }
        // Of a run of solo windows, only the last counts, against the window before the run.
        let soloists = &open.experiment.soloists;
        let is_last = |index: usize| solo_parts[index].is_some() && soloists.get(index + 1).is_none_or(Option::is_none);
        let mut solo_work: Vec<_> = work.iter().filter(|((_, index, _), _)| is_last(*index)).collect();
        solo_work.sort_by_key(|((tid, index, stratum), _)| (*index, *tid, *stratum));
        self.planned +=
            open.experiment.soloists.iter().flatten().count() * usize::from(!open.experiment.blocks.is_empty());
        for window in solo_work.chunk_by(|a, b| a.0.1 == b.0.1) {
            let earlier = self.trials.len();
            for &(&(tid, index, stratum), &(solo_time, solo_passes)) in window {
                let before = soloists[..index].iter().rposition(Option::is_none);
                let (neighbours, is_long) = (before.into_iter().chain([index + 1]), before != index.checked_sub(1));
                let (time, passes) = neighbours
                    .filter_map(|other| work.get(&(tid, other, stratum)))
                    .fold((0.0, 0.0), |sum, part| (sum.0 + part.0, sum.1 + part.1));
                if time > 0.0 && self.trials.len() < MOST_TRIALS {
                    // A soloist that stalls on a held thread can be slower without limit, and must not outvote the rest.
                    let loss = (1.0 - solo_time / solo_passes * passes / time).max(-1.0);
                    self.trials.push(Trial { window: self.compared, tid, stratum, is_long, weight: time, loss });
                }
            }
            self.compared += usize::from(self.trials.len() > earlier);
        }
    }
}

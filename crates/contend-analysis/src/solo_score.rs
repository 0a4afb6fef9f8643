//! The solo score: how much of a block's time it would not need if the other threads stood still.
//!
//! Trials give each block, in each thread, the share of its time that it loses. Samples, which probes do not disturb,
//! give the time. Every estimate comes with its value under each resampling of the windows.

use contend_trace::{BlockId, LocationId, ModuleId, StackId, Tid};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::cause::Evidence;
use crate::statistics::{REPLICATES, Sums, ratio};
use crate::tally::Tally;
use crate::tally::samples::Sample;
use crate::tally::windows::{Trial, Windows};

/// With fewer windows than this a thread borrows the other threads', and with fewer in all nothing is known.
const LEAST_WINDOWS: usize = 4;
const MOST_POOLS: usize = 512;

/// An estimate, followed by its replicates.
pub type Estimate = [f64; REPLICATES + 1];

/// Blocks of one thread that run so closely interleaved that only their joint loss is measured.
pub struct Pool<'a> {
    pub tid: Tid,
    pub blocks: Sums<BlockId>,
    pub samples: Vec<&'a Sample>,
    /// The time that the thread spent in them beside others, and the part of it that was lost.
    pub time: f64,
    pub lost: Box<Estimate>,
}

#[derive(Default)]
pub struct Solo<'a> {
    pub pools: Vec<Pool<'a>>,
    /// Samples beside other threads, in code for which there is no estimate.
    pub unscored: Vec<&'a Sample>,
    /// The sampled time that ran beside other threads, and the part of it for which there is no estimate.
    parallel: f64,
    unmeasured: f64,
}

struct Trials {
    is_long: bool,
    windows: FxHashSet<usize>,
    weight: Box<Estimate>,
    lost: Box<Estimate>,
}

/// Finds the innermost probed block around a stack.
struct BlockFinder<'a> {
    tally: &'a Tally,
    by_module: FxHashMap<Option<ModuleId>, Vec<(BlockId, &'a contend_trace::Block)>>,
    known: FxHashMap<StackId, Option<BlockId>>,
}

impl BlockFinder<'_> {
    fn around(&self, location: LocationId) -> Option<BlockId> {
        let location = self.tally.catalog.locations.get(&location)?;
        let blocks = self
            .by_module
            .get(&location.module)?
            .iter()
            .filter(|(_, block)| block.ranges.iter().any(|range| range.contains(&location.offset)));
        blocks
            .min_by_key(|(id, block)| {
                (
                    block.ranges.iter().map(|range| range.end.saturating_sub(range.start)).fold(0, u64::saturating_add),
                    *id,
                )
            })
            .map(|(id, _)| *id)
    }

    fn of(&mut self, stack: StackId) -> Option<BlockId> {
        if !self.known.contains_key(&stack) {
            self.known
                .insert(stack, self.tally.catalog.stack(stack).iter().find_map(|location| self.around(*location)));
        }
        self.known[&stack]
    }
}

/// The blocks that enough windows have measured without a probe of their own. A probe in a tight loop changes what the
/// accesses around it cost, by a factor of ten at worst, so the trials in which these had one are set aside.
fn better_unprobed(windows: &Windows) -> FxHashSet<BlockId> {
    let mut seen = FxHashMap::<BlockId, FxHashSet<usize>>::default();
    for trial in windows.trials.iter().filter(|trial| !trial.is_long) {
        for block in &windows.strata[trial.stratum].covered {
            seen.entry(*block).or_default().insert(trial.window);
        }
    }
    seen.into_iter().filter(|(_, windows)| windows.len() >= 2 * LEAST_WINDOWS).map(|(block, _)| block).collect()
}

/// The trials of each block: by thread, and under no thread for all together.
fn gather(tally: &Tally, long: bool) -> FxHashMap<(Option<Tid>, BlockId), Trials> {
    let (windows, unprobed) = (&tally.windows, better_unprobed(&tally.windows));
    let is_fair = |trial: &&Trial| !windows.strata[trial.stratum].probed().any(|block| unprobed.contains(&block));
    let (mut gathered, mut random) = (FxHashMap::<_, Trials>::default(), fastrand::Rng::with_seed(2));
    for trials in windows.trials.chunk_by(|a, b| a.window == b.window).filter(|trials| trials[0].is_long == long) {
        // Exponential weights resample as drawing with replacement does, but one window at a time.
        let draws: Estimate =
            std::array::from_fn(|replicate| if replicate == 0 { 1.0 } else { -(1.0 - random.f64()).ln() });
        for trial in trials.iter().filter(is_fair) {
            for key in
                windows.strata[trial.stratum].blocks().flat_map(|block| [(Some(trial.tid), block), (None, block)])
            {
                if gathered.len() >= 16 * MOST_POOLS && !gathered.contains_key(&key) {
                    continue;
                }
                let zeroes = || Box::new([0.0; REPLICATES + 1]);
                let sums = gathered.entry(key).or_insert_with(|| Trials {
                    is_long: long,
                    windows: FxHashSet::default(),
                    weight: zeroes(),
                    lost: zeroes(),
                });
                sums.windows.insert(trial.window);
                for ((weight, lost), draw) in sums.weight.iter_mut().zip(sums.lost.iter_mut()).zip(draws) {
                    (*weight, *lost) = (*weight + draw * trial.weight, *lost + draw * trial.weight * trial.loss);
                }
            }
        }
    }
    gathered.retain(|_, trials| trials.windows.len() >= LEAST_WINDOWS - usize::from(long));
    gathered
}

/// For each block that hardly ever has a strip to itself, the block that it is most often seen with.
fn partners(tally: &Tally) -> FxHashMap<BlockId, BlockId> {
    let (mut total, mut together) = (Sums::default(), FxHashMap::<BlockId, Sums<BlockId>>::default());
    for ((_, stratum), shared) in &tally.windows.shared {
        let stratum = &tally.windows.strata[*stratum];
        for block in stratum.blocks() {
            total.add(block, shared.time);
            together
                .entry(block)
                .or_default()
                .extend(stratum.blocks().filter(|other| *other != block).map(|other| (other, shared.time)));
        }
    }
    let partner = |(block, others): (&BlockId, &Sums<BlockId>)| {
        let close = others.iter().filter(|(other, time)| {
            *time > 0.6 * total.get(block) && (total.get(other), *other) > (total.get(block), *block)
        });
        Some((*block, close.max_by(|a, b| total.get(&a.0).total_cmp(&total.get(&b.0)).then(a.0.cmp(&b.0)))?.0))
    };
    together.iter().filter_map(partner).collect()
}

/// The time that a thread's strips are a sample of: running, and brief sleeps that no hook saw.
fn working_time(tally: &Tally, tid: Tid) -> f64 {
    let Some(thread) = tally.schedule.threads.get(&tid) else { return 0.0 };
    let (hooked, held) = (thread.hooked.as_f64(), thread.held.as_f64());
    if !tally.schedule.has_switches {
        return thread.cpu_time() - held;
    }
    let long_blocks = thread.times.blocked - thread.short_blocks;
    thread.times.running + thread.short_blocks - (hooked - long_blocks).max(0.0) - held
}

impl<'a> Solo<'a> {
    pub fn new(tally: &'a Tally) -> Solo<'a> {
        let (mut trials, partners) = (gather(tally, false), partners(tally));
        let share = |trials: &Trials| ratio(trials.lost[0], trials.weight[0]);
        // Long solos are few and less exact, and count only where they show what short ones cannot.
        for (key, long) in gather(tally, true).into_iter().filter(|((tid, _), _)| tid.is_some()) {
            if trials.get(&key).is_some_and(|short| share(&long) > share(short) + 0.15) {
                trials.insert(key, long);
            }
        }
        let mut finder = BlockFinder { tally, by_module: FxHashMap::default(), known: FxHashMap::default() };
        for (id, block) in trials
            .keys()
            .filter(|(tid, _)| tid.is_none())
            .filter_map(|(_, id)| Some((*id, tally.catalog.blocks.get(id)?)))
        {
            finder
                .by_module
                .entry(tally.catalog.locations.get(&block.location).and_then(|location| location.module))
                .or_default()
                .push((id, block));
        }
        let mut solo = Solo::default();
        let (mut sampled, mut by_block) =
            (Sums::default(), FxHashMap::<(Tid, BlockId), (f64, Vec<&Sample>)>::default());
        for sample in &tally.samples.kept {
            sampled.add(sample.tid, sample.weight);
            if sample.has_company && sample.spin.is_none() {
                solo.parallel += sample.weight;
                let Some(block) = finder.of(sample.stack) else {
                    solo.unmeasured += sample.weight;
                    solo.unscored.push(sample);
                    continue;
                };
                let (time, samples) = by_block.entry((sample.tid, block)).or_default();
                *time += sample.weight;
                samples.push(sample);
            }
        }
        if tally.samples.count == 0 {
            for ((tid, stratum), shared) in &tally.windows.shared {
                sampled.add(*tid, shared.time);
                by_block.entry((*tid, tally.windows.strata[*stratum].block)).or_default().0 += shared.time;
            }
        }
        let mut by_block: Vec<_> = by_block.into_iter().collect();
        by_block.sort_by(|a, b| b.1.0.total_cmp(&a.1.0).then(a.0.cmp(&b.0)));
        let mut pools = FxHashMap::default();
        for ((tid, block), (weight, samples)) in by_block {
            let Some(trials) = trials.get(&(Some(tid), block)).or(trials.get(&(None, block))) else { continue };
            // Samples miss the time in the kernel, which is taken to be spread like the rest.
            let own_time =
                tally.schedule.threads.get(&tid).map_or(0.0, |thread| thread.times.running).min(sampled.get(&tid));
            let time = weight * ratio(working_time(tally, tid).max(own_time), sampled.get(&tid));
            let leader = std::iter::successors(Some(block), |block| partners.get(block).copied())
                .take(32)
                .last()
                .unwrap_or(block);
            if solo.pools.len() >= 16 * MOST_POOLS {
                break;
            }
            let index = *pools.entry((tid, leader)).or_insert_with(|| {
                solo.pools.push(Pool {
                    tid,
                    blocks: Sums::default(),
                    samples: Vec::new(),
                    time: 0.0,
                    lost: Box::new([0.0; REPLICATES + 1]),
                });
                solo.pools.len() - 1
            });
            let pool = &mut solo.pools[index];
            // Few short windows understate their own spread. A long one is itself the mean of a hundred strips.
            let widening = if trials.is_long { 1.0 } else { 1.0 + 3.0 / (trials.windows.len() - 1) as f64 };
            let share = |replicate: usize| ratio(trials.lost[replicate], trials.weight[replicate]);
            for (replicate, lost) in pool.lost.iter_mut().enumerate() {
                *lost += time * (share(0) + (share(replicate) - share(0)) * widening).min(1.0);
            }
            pool.blocks.add(block, time);
            pool.time += time;
            pool.samples.extend(samples);
        }
        solo
    }

    /// Lines for the list of what is missing, if much of the parallel work could not be scored.
    pub fn shortfall(&self, evidence: &Evidence<'_>) -> Vec<String> {
        let tally = evidence.tally;
        let was_possible = !tally.catalog.missing.iter().any(|line| {
            line.starts_with(contend_trace::missing::SOLO_WINDOWS)
                || line.starts_with("Probes")
                || line.contains("and solo windows")
        });
        let mut lines = Vec::new();
        if was_possible && self.unmeasured > 0.5 * self.parallel && self.unmeasured > 0.5 * tally.wall.as_f64() {
            let why = match tally.windows.planned {
                planned if planned < 4 * LEAST_WINDOWS => {
                    "the run allowed too few solo windows. Make it longer, or raise --budget."
                }
                _ if !tally.catalog.skipped.is_empty() => {
                    "some of its code cannot be patched safely. The JSON lists that."
                }
                _ => "its threads could not all be held at once. Raise --budget.",
            };
            lines.push(format!(
                "Solo scores for {:.0}% of the parallel work: {why}",
                100.0 * self.unmeasured / self.parallel
            ));
        }
        lines
    }
}

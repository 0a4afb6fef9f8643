//! What the recorder learns from one experiment for the design of the next. The verdicts are the analysis's job.

use contend_abi::COUNTERS;
use contend_trace::{BlockId, Nanos, Strip, Tid};
use rustc_hash::FxHashMap;

use super::design::Form;
use super::heat::Spot;

#[derive(Default)]
struct Tally {
    strips: u32,
    /// How many of them each counter moved in.
    company: [u32; COUNTERS],
}

impl Tally {
    fn add(&mut self, mut counters: u32) {
        self.strips += 1;
        while counters != 0 {
            self.company[counters.trailing_zeros() as usize] += 1;
            counters &= counters - 1;
        }
    }
}

#[derive(Default)]
struct Activity {
    slot: usize,
    strips: u32,
    passes: u64,
    time: Nanos,
    by_block: FxHashMap<BlockId, Nanos>,
    /// Beside the others, and as soloist.
    windows: [Tally; 2],
    /// Time and passes before a long solo, early in it, and late in it.
    paces: [(f64, f64); 3],
}

#[derive(Default)]
struct Io {
    slot: usize,
    time: f64,
    calls: f64,
}

pub struct Lesson {
    pub held: Nanos,
    pub threads: usize,
    /// The soloist of a long solo, if it ended hardly faster than it began.
    pub no_better_alone: Option<Tid>,
    /// Each block's share of a thread's strips.
    pub shares: Vec<(BlockId, Tid, f64)>,
    /// Of the threads' mean strips. The outer None is for an experiment that says nothing of it.
    pub longest_strip: Option<Option<Nanos>>,
}

#[derive(Default)]
pub struct Feedback {
    /// Of the experiment whose records are coming in.
    form: Option<Form>,
    has_probes: bool,
    blocks: Vec<(u8, BlockId)>,
    tallies: FxHashMap<BlockId, Tally>,
    threads: FxHashMap<Tid, Activity>,
    with_strips: FxHashMap<Tid, usize>,
    paces: FxHashMap<Tid, u64>,
    held: Nanos,
    /// A block that never runs long without another, sparser one tells nothing new, and only disturbs.
    covered_by: FxHashMap<BlockId, BlockId>,
    /// A block that runs only beside other threads, as a retry loop does, measures no work. It sits out this many more.
    benched: FxHashMap<BlockId, u32>,
    start: Nanos,
    window: Nanos,
    io: FxHashMap<Tid, Io>,
    io_span: f64,
}

impl Feedback {
    pub(super) fn begin(
        &mut self,
        (start, window): (Nanos, Nanos),
        blocks: &[(u8, BlockId)],
        form: Form,
        has_probes: bool,
    ) {
        (self.start, self.window) = (start, window);
        (self.form, self.has_probes, self.blocks) = (Some(form), has_probes, blocks.to_vec());
    }

    /// False for a strip that only served the search for hot code.
    pub fn note_strip(&mut self, slot: usize, tid: Tid, end: Nanos, strip: &Strip) -> bool {
        let (tally, thread) = (self.tallies.entry(strip.block).or_default(), self.threads.entry(tid).or_default());
        tally.add(strip.company);
        let own = self.blocks.iter().find(|(_, block)| *block == strip.block).map_or(0, |(counter, _)| 1 << counter);
        let window = |time: Nanos| (time - self.start).0 / self.window.0.max(1);
        if self.form == Some(Form::LongSolo) {
            let (time, passes) = &mut thread.paces[(window(end) as usize).min(1) + usize::from(window(end) > 6)];
            (*time, *passes) = (*time + strip.length.as_f64(), *passes + f64::from(strip.passes));
        } else if window(end - strip.length) == window(end) {
            thread.windows[window(end) as usize % 2].add(strip.company | own);
        }
        let time = strip.length - strip.outside;
        (thread.slot, thread.strips, thread.time) = (slot, thread.strips + 1, thread.time + time);
        thread.passes += u64::from(strip.passes);
        *thread.by_block.entry(strip.block).or_default() += time;
        self.form != Some(Form::Search)
    }

    pub fn note_hold(&mut self, length: Nanos) {
        self.held += length;
    }

    pub fn note_io(&mut self, slot: usize, tid: Tid, time: Nanos, calls: u32) {
        let io = self.io.entry(tid).or_default();
        (io.slot, io.time, io.calls) = (slot, io.time + time.as_f64(), io.calls + f64::from(calls));
    }

    /// Lets the record of I/O fade, over about a tenth of a second.
    pub fn age(&mut self, elapsed: Nanos) {
        let kept = (-elapsed.as_f64() / 1e8).exp();
        self.io_span = self.io_span * kept + elapsed.as_f64();
        self.io.retain(|_, io| {
            (io.time, io.calls) = (io.time * kept, io.calls * kept);
            io.time > 1000.0
        });
    }

    /// If several threads spend much of their time in I/O: those threads, and a window that suits their calls.
    pub(super) fn io_in_need(&self) -> Option<(Vec<(usize, Tid)>, Nanos)> {
        let busy: Vec<_> = self.io.iter().filter(|(_, io)| io.time > 0.15 * self.io_span && io.calls > 2.0).collect();
        let means = || busy.iter().map(|(_, io)| io.time / io.calls);
        // The others must have time to finish their calls, and the soloist to make some of its own.
        let window = means().fold(0.0, f64::max) * 1.5 + means().fold(f64::MAX, f64::min) * 3.0;
        (busy.len() > 1).then(|| (busy.iter().map(|(tid, io)| (io.slot, **tid)).collect(), Nanos(window as u64)))
    }

    /// A thread's time per pass in the last experiment, in picoseconds.
    pub(super) fn pace_of(&self, tid: Tid) -> u64 {
        self.paces.get(&tid).copied().unwrap_or(0)
    }

    pub(super) fn threads_with_strips(&self) -> Vec<(usize, Tid)> {
        self.with_strips.iter().map(|(tid, slot)| (*slot, *tid)).collect()
    }

    /// Takes out the sites that need no probe. Returns those for which another block stands, each with that block.
    pub(super) fn drop_needless(&self, sites: &mut Vec<(Spot, BlockId, usize)>) -> Vec<(BlockId, BlockId)> {
        sites.retain(|(_, block, _)| !self.benched.contains_key(block));
        let present: Vec<_> = sites.iter().map(|(_, block, _)| *block).collect();
        let cover = |block: BlockId| self.covered_by.get(&block).copied().filter(|cover| present.contains(cover));
        sites.retain(|(_, block, _)| cover(*block).is_none());
        present.iter().filter_map(|&block| Some((block, cover(block)?))).collect()
    }

    /// `take_passes` gives and clears the passes of a slot's counter.
    pub(super) fn conclude(&mut self, take_passes: impl Fn(usize, usize) -> u32) -> Option<Lesson> {
        let form = self.form.take()?;
        let passes: [u64; COUNTERS] = std::array::from_fn(|counter| {
            self.threads.values().map(|thread| u64::from(take_passes(thread.slot, counter))).sum()
        });
        let blocks = std::mem::take(&mut self.blocks);
        self.benched.retain(|_, left| std::mem::replace(left, *left - 1) > 1);
        for [beside, solo] in self
            .threads
            .values()
            .map(|thread| &thread.windows)
            .filter(|[beside, solo]| beside.strips.min(solo.strips) >= 16)
        {
            let is_shy = |counter: usize| {
                beside.company[counter] * 4 > beside.strips && solo.company[counter] * 30 < solo.strips
            };
            self.benched.extend(
                blocks.iter().filter(|(counter, _)| is_shy(usize::from(*counter))).map(|(_, block)| (*block, 12)),
            );
        }
        let blocks: Vec<_> = blocks.into_iter().filter(|(_, block)| !self.benched.contains_key(block)).collect();
        for &(counter, block) in &blocks {
            let Some(tally) = self.tallies.get(&block).filter(|tally| tally.strips >= 8) else { continue };
            let rank = |counter: u8| (passes[usize::from(counter)], counter);
            let covers = blocks.iter().filter(|(other, _)| {
                rank(*other) < rank(counter) && tally.company[usize::from(*other)] * 10 >= tally.strips * 8
            });
            if let Some((_, cover)) =
                covers.min_by_key(|(other, _)| rank(*other)).filter(|(_, cover)| !self.covered_by.contains_key(cover))
            {
                self.covered_by.insert(block, *cover);
            }
        }
        // A cover that did not run was no cover.
        let has_run = |block: &BlockId| {
            self.tallies.contains_key(block)
                || blocks.iter().any(|(counter, other)| other == block && passes[usize::from(*counter)] > 0)
        };
        self.covered_by.retain(|_, cover| has_run(cover) || blocks.iter().all(|(_, block)| block != cover));
        self.tallies.clear();
        let threads = std::mem::take(&mut self.threads);
        if self.has_probes && form == Form::Alternating {
            self.with_strips.clear();
        }
        self.paces =
            threads.iter().map(|(tid, thread)| (*tid, thread.time.times(1000).0 / thread.passes.max(1))).collect();
        self.with_strips.extend(threads.iter().map(|(tid, thread)| (*tid, thread.slot)));
        let shares = threads.iter().flat_map(|(tid, thread)| {
            thread.by_block.iter().map(|(block, time)| (*block, *tid, time.as_f64() / thread.time.as_f64().max(1.0)))
        });
        // A thread that only dipped into the probed code says nothing of how long passes are.
        let busiest = threads.values().map(|thread| thread.time).max().unwrap_or_default();
        let longest = threads
            .values()
            .filter(|thread| thread.time.times(2) >= busiest)
            .map(|thread| Nanos(thread.time.0 / u64::from(thread.strips)))
            .max();
        let longest_strip = (self.has_probes && form == Form::Alternating).then_some(longest);
        let soloist =
            threads.iter().max_by(|a, b| a.1.paces[2].0.total_cmp(&b.1.paces[2].0)).filter(|_| form == Form::LongSolo);
        let no_better_alone = soloist
            .filter(|(_, Activity { paces: [before, _, late], .. })| late.0 * before.1 >= 0.8 * before.0 * late.1)
            .map(|(tid, _)| *tid);
        Some(Lesson {
            no_better_alone,
            held: std::mem::take(&mut self.held),
            threads: threads.len(),
            shares: shares.collect(),
            longest_strip,
        })
    }
}

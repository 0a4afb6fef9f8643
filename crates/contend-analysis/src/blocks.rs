//! The table of blocks, each with the paper's score and ours.
//!
//! The paper's SCI is the sum of each execution's excess over the fastest in its thread and call context, divided by
//! the time of the threads. For a loop or a function that was timed in strips, that is the time that was observed.

use contend_trace::{BlockId, Class, StackId, Tid};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::cause::{Evidence, Purpose};
use crate::statistics::{Sums, ratio};
use crate::{Block, BlockKind, Context, Finding, Place};

const MOST_CONTEXTS: usize = 32;
const MOST_CALL_SITES: usize = 200;

fn blank(place: Place, kind: BlockKind) -> Block {
    Block { place, kind, ..Block::default() }
}

fn defined(evidence: &Evidence<'_>, id: BlockId) -> Block {
    let Some(block) = evidence.tally.catalog.blocks.get(&id) else {
        return blank(Place::default(), BlockKind::Function);
    };
    let kind = match block.kind {
        contend_trace::BlockKind::Function => BlockKind::Function,
        contend_trace::BlockKind::Loop => BlockKind::Loop,
        contend_trace::BlockKind::Marker => BlockKind::Marker,
    };
    let mut place = evidence.sites.read(&[block.location]).place;
    if kind == BlockKind::Function {
        place.function = evidence.sites.function(block.location);
    }
    blank(place, kind)
}

pub fn blocks(evidence: &Evidence<'_>, findings: &[Finding], lost_in_spans: &Sums<BlockId>) -> Vec<Block> {
    let (mut all, strips) = (probed(evidence, lost_in_spans), timed_in_strips(evidence));
    for block in all.iter_mut().filter(|block| block.kind != BlockKind::Marker) {
        let inside =
            strips.iter().filter(|timed| timed.place.function == block.place.function).filter_map(|timed| timed.score);
        block.score = inside
            .chain(
                findings
                    .iter()
                    .filter(|finding| finding.place.function == block.place.function)
                    .map(|finding| finding.score),
            )
            .reduce(f64::max);
    }
    let complete: FxHashSet<_> = all.iter().map(|block| block.place.function.clone()).collect();
    all.extend(
        strips.into_iter().filter(|block| block.kind == BlockKind::Loop || !complete.contains(&block.place.function)),
    );
    let known: FxHashSet<_> = all.iter().map(|block| block.place.function.clone()).collect();
    all.extend(hooked_calls(evidence, findings));
    let sampled: Sums<_> = evidence
        .tally
        .samples
        .kept
        .iter()
        .map(|sample| (evidence.sites.of(sample.stack).place.function.clone(), sample.weight))
        .collect();
    let total = sampled.total();
    let hot = sampled
        .ranked()
        .into_iter()
        .filter(|(function, time)| function.is_some() && *time >= 0.02 * total && !known.contains(function));
    all.extend(hot.map(|(function, _)| blank(Place { function, ..Place::default() }, BlockKind::Function)));
    all.sort_by(|a, b| {
        b.score
            .unwrap_or(-1.0)
            .total_cmp(&a.score.unwrap_or(-1.0))
            .then(b.total_ns.cmp(&a.total_ns))
            .then_with(|| a.place.cmp(&b.place))
    });
    all
}

fn probed(evidence: &Evidence<'_>, lost_in_spans: &Sums<BlockId>) -> Vec<Block> {
    #[derive(Default)]
    struct Sum {
        calls: u64,
        timed: u64,
        /// Total, runnable, blocked, excess, suspended and observer.
        times: [f64; 6],
        threads: FxHashSet<Tid>,
        is_untracked: bool,
    }
    let tally = evidence.tally;
    // Contexts of different threads are the same if their chains are.
    let (mut chains, mut ids) = (vec![(BlockId(0), 0, false)], FxHashMap::default());
    let (mut by_context, mut by_block) = (FxHashMap::<usize, Sum>::default(), FxHashMap::<BlockId, Sum>::default());
    for (tid, thread) in &tally.calls.threads {
        let mut shared_id = vec![0];
        for context in thread.contexts.iter().skip(1) {
            let key = (context.block, shared_id[context.parent as usize], context.is_recursive);
            shared_id.push(*ids.entry(key).or_insert_with(|| {
                chains.push(key);
                chains.len() - 1
            }));
            let times = [
                context.total,
                context.runnable,
                context.blocked,
                context.excess(),
                context.suspended,
                context.observer,
            ];
            for (sum, counts_time) in [
                (by_context.entry(shared_id[shared_id.len() - 1]).or_default(), true),
                (by_block.entry(context.block).or_default(), !context.is_recursive),
            ] {
                (sum.calls, sum.timed) =
                    (sum.calls + context.calls, sum.timed + context.timed * u64::from(counts_time));
                sum.times.iter_mut().zip(times).filter(|_| counts_time).for_each(|(sum, time)| *sum += time as f64);
                sum.threads.insert(*tid);
                sum.is_untracked |= context.is_untracked;
            }
        }
    }
    let share =
        |time: f64, sum: &Sum| ratio(time, sum.threads.iter().map(|tid| evidence.lifetime(*tid)).sum()).min(1.0);
    let sci = |sum: &Sum| (sum.timed > 0).then(|| share(sum.times[3], sum));
    let lost_in_spans: FxHashMap<_, _> = lost_in_spans.iter().collect();
    let mut contexts = FxHashMap::<BlockId, Vec<(usize, &Sum)>>::default();
    by_context.iter().for_each(|(id, sum)| contexts.entry(chains[*id].0).or_default().push((*id, sum)));
    let name = |id: BlockId| {
        tally.catalog.blocks.get(&id).and_then(|block| evidence.sites.function(block.location)).unwrap_or_default()
    };
    let describe = |(id, sum): (&BlockId, &Sum)| {
        let mut contexts = contexts.remove(id).unwrap_or_default();
        contexts.sort_by(|a, b| b.1.times[0].total_cmp(&a.1.times[0]).then(b.1.calls.cmp(&a.1.calls)));
        let context = |(id, sum): (usize, &Sum)| {
            let outer = std::iter::successors(Some(chains[id].1), |&outer| Some(chains[outer].1))
                .take_while(|&outer| outer != 0);
            Context {
                callers: outer.map(|outer| name(chains[outer].0)).collect(),
                calls: sum.calls,
                total_ns: sum.times[0] as u64,
                sci: sci(sum),
            }
        };
        let [total, runnable, blocked, _, suspended, observer] = sum.times;
        let durations = tally.calls.durations(*id).cloned().unwrap_or_default();
        let [p50_ns, p90_ns, p99_ns, max_ns] = [0.5, 0.9, 0.99, 1.0].map(|rank| durations.percentile(rank));
        let split =
            |time: f64| (tally.schedule.has_switches && sum.timed > 0 && !sum.is_untracked).then_some(time as u64);
        Block {
            complete: true,
            calls: Some(sum.calls),
            total_ns: (sum.timed > 0).then_some(total as u64),
            running_ns: split(total - runnable - blocked),
            runnable_ns: split(runnable),
            blocked_ns: split(blocked),
            suspended_ns: (sum.timed > 0).then_some(suspended as u64),
            observer_ns: (sum.timed > 0).then_some(observer as u64),
            p50_ns,
            p90_ns,
            p99_ns,
            max_ns,
            durations,
            score: lost_in_spans.get(id).map(|lost| share(*lost, sum)),
            sci: sci(sum),
            contexts: contexts.into_iter().take(MOST_CONTEXTS).map(context).collect(),
            ..defined(evidence, *id)
        }
    };
    by_block.iter().map(describe).collect()
}

/// The paper's score for some blocks together, from their strips.
pub fn strip_sci(evidence: &Evidence<'_>, is_wanted: impl Fn(BlockId) -> bool) -> Option<f64> {
    let windows = &evidence.tally.windows;
    let wanted = || windows.shared.iter().filter(|((_, stratum), _)| is_wanted(windows.strata[*stratum].block));
    let threads: FxHashSet<_> = wanted().map(|((tid, _), _)| *tid).collect();
    let observed =
        windows.shared.iter().filter(|((tid, _), _)| threads.contains(tid)).map(|(_, shared)| shared.time).sum();
    (!threads.is_empty()).then(|| {
        ratio(
            wanted().map(|(_, shared)| (shared.time - shared.fastest * shared.passes as f64).max(0.0)).sum(),
            observed,
        )
        .min(1.0)
    })
}

fn timed_in_strips(evidence: &Evidence<'_>) -> Vec<Block> {
    let windows = &evidence.tally.windows;
    let (mut passes, mut times) = (Sums::default(), Sums::default());
    for ((_, stratum), shared) in &windows.shared {
        passes.add(windows.strata[*stratum].block, shared.passes as f64);
        times.add(windows.strata[*stratum].block, shared.time);
    }
    let describe = |(id, time): (BlockId, f64)| {
        let pools = || evidence.solo.pools.iter().filter(|pool| pool.blocks.get(&id) > 0.0);
        let lost: f64 = pools().map(|pool| pool.lost[0] * ratio(pool.blocks.get(&id), pool.time)).sum();
        let score =
            pools().next().map(|_| ratio(lost, pools().map(|pool| evidence.lifetime(pool.tid)).sum()).clamp(0.0, 1.0));
        let sci = strip_sci(evidence, |block| block == id);
        Block { calls: Some(passes.get(&id) as u64), total_ns: Some(time as u64), sci, score, ..defined(evidence, id) }
    };
    times.ranked().into_iter().take(MOST_CALL_SITES).map(describe).collect()
}

fn hooked_calls(evidence: &Evidence<'_>, findings: &[Finding]) -> Vec<Block> {
    #[derive(Default)]
    struct Sum {
        calls: u64,
        excess: f64,
        lost: f64,
        by_thread: Sums<Tid>,
    }
    let (tally, mut by_stack) = (evidence.tally, FxHashMap::<StackId, Sum>::default());
    // A wait that did not have to wait takes next to no time, so all of it is excess.
    let waits = evidence.waits().map(|(key, waits, purpose)| {
        let is_loss = matches!(purpose, Purpose::Lock | Purpose::Turn) && key.class != Class::Join;
        (key.stack, waits.count, 0.0, &waits.by_thread, is_loss)
    });
    for (stack, count, least, by_thread, is_loss) in
        waits.chain(tally.io.tallies.iter().map(|(kind, io)| (kind.stack, io.count, io.least, &io.by_thread, false)))
    {
        let (sum, total) = (by_stack.entry(stack).or_default(), by_thread.total());
        (sum.calls, sum.excess, sum.lost) = (
            sum.calls + count,
            sum.excess + (total - least * count as f64).max(0.0),
            sum.lost + if is_loss { total } else { 0.0 },
        );
        sum.by_thread.extend(by_thread.iter());
    }
    let mut sites: Vec<_> = by_stack.into_iter().collect();
    sites.sort_by(|a, b| b.1.by_thread.total().total_cmp(&a.1.by_thread.total()).then(a.0.cmp(&b.0)));
    let describe = |(stack, sum): (StackId, Sum)| {
        let (site, total, lifetimes) = (
            evidence.sites.of(stack),
            sum.by_thread.total() as u64,
            sum.by_thread.iter().map(|(tid, _)| evidence.lifetime(tid)).sum(),
        );
        let sci = Some(ratio(sum.excess, lifetimes).min(1.0));
        let as_finding = findings.iter().find(|finding| finding.place == site.place).map(|finding| finding.score);
        Block {
            callee: tally.catalog.stack(stack).first().and_then(|callee| evidence.sites.function(*callee)),
            calls: Some(sum.calls),
            total_ns: Some(total),
            sci,
            score: if sum.lost > 0.0 { Some(ratio(sum.lost, lifetimes).min(1.0)) } else { as_finding },
            contexts: vec![Context { callers: site.callers.clone(), calls: sum.calls, total_ns: total, sci }],
            ..blank(site.place.clone(), BlockKind::Call)
        }
    };
    sites.into_iter().take(MOST_CALL_SITES).map(describe).collect()
}

//! One finding, ready to be drawn: when it happened, on which call paths, and what the timings behind it look like.

use std::collections::BTreeMap;
use std::ops::Range;

use contend_trace::{BlockId, CacheLine, Nanos, Pid, StackId, Tid};
use serde::Serialize;

use super::lanes::LaneId;
use super::sketch::{MOST_MOMENTS, Sketch, surroundings};
use super::{Contrast, Distribution, Profile, flames, paces};
use crate::cause::{Evidence, Loss};
use crate::statistics::{Series, Sums, ratio};
use crate::timeline::State;
use crate::{Cause, Place};

const MOST_PATHS: usize = 500;
const MOST_USERS: usize = 8;
/// Hooked waits that make up less of a loss than this are not what it is about.
const LEAST_WAITED: f64 = 0.2;

/// What a cause has seen, beyond what the report says. Whatever it leaves empty is taken from the loss's place.
#[derive(Default)]
pub struct Clues {
    /// In proportion to the time lost at each.
    pub stacks: Sums<StackId>,
    pub series: Series,
    /// What the culprits ran meanwhile.
    pub meanwhile: Sums<StackId>,
    /// The blocks whose solo score it rests on.
    pub blocks: Sums<BlockId>,
    /// The lengths of calls, alone and beside others.
    pub calls: Option<[Vec<f64>; 2]>,
    /// An address in the line that threads fight over.
    pub line: Option<(Pid, u64)>,
}

impl Clues {
    pub fn new(stacks: Sums<StackId>, series: Series) -> Clues {
        Clues { stacks, series, ..Clues::default() }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Exhibit {
    /// Lost time in equal periods from the start. Empty if it is not known when the time was lost.
    pub losses: Vec<u64>,
    pub period: u64,
    /// The worst first.
    pub moments: Vec<Moment>,
    /// Its kinds of wait, as [`super::Tracks`] numbers them.
    pub waits: Vec<usize>,
    #[serde(skip)]
    pub paths: Profile,
    /// The culprits' lines, each with its share of their samples.
    #[serde(skip)]
    pub meanwhile: Vec<(Place, f64)>,
    #[serde(skip)]
    pub contrast: Option<Contrast>,
    /// The threads at the contended cache line, the most stalled first.
    #[serde(skip)]
    pub line: Vec<LineUser>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Moment {
    pub span: Range<u64>,
    /// What to show around it.
    pub view: Range<u64>,
    /// As [`super::Tracks`] names lanes.
    pub lane: Option<String>,
    pub what: &'static str,
}

#[derive(Clone, Debug)]
pub struct LineUser {
    pub thread: String,
    pub fields: Vec<FieldUse>,
}

#[derive(Clone, Debug)]
pub struct FieldUse {
    pub bytes: Range<u64>,
    pub name: Option<String>,
    pub writes: bool,
    pub place: Place,
}

impl Exhibit {
    /// `None` unless the analysis was asked to illustrate.
    pub(crate) fn new(evidence: &Evidence<'_>, loss: &Loss) -> Option<Box<Exhibit>> {
        let (sketch, clues, lost) = (evidence.tally.sketch.as_ref()?, &loss.clues, loss.by_thread.total());
        let waits = own_waits(evidence, sketch, loss);
        let (period, amounts) = over_time(evidence, sketch, loss, &waits);
        let (scale, total) = (ratio(lost, amounts.iter().sum()), clues.stacks.total());
        let mut paths: Profile = (clues.stacks.ranked().into_iter().take(MOST_PATHS))
            .map(|(stack, weight)| (flames::path(&evidence.sites.of(stack)), lost * ratio(weight, total)))
            .collect();
        // The rest stays with the finding as a whole, or with its one known path.
        let rest = (lost - paths.iter().map(|(_, time)| time).sum::<f64>()).max(0.0);
        paths.push((if total > 0.0 { Vec::new() } else { flames::path(&loss.site) }, rest));
        let meanwhile: Sums<_> = (clues.meanwhile.iter())
            .map(|(stack, count)| (evidence.sites.of(stack).place.clone(), ratio(count, clues.meanwhile.total())))
            .collect();
        let losses: Vec<_> = amounts.iter().filter(|_| scale > 0.0).map(|amount| (amount * scale) as u64).collect();
        let moments = Some(longest(evidence, sketch, loss, &waits)).filter(|moments| !moments.is_empty());
        Some(Box::new(Exhibit {
            moments: moments.unwrap_or_else(|| densest(&losses, period)),
            losses,
            period: period.0,
            paths,
            meanwhile: meanwhile.ranked(),
            contrast: contrast(evidence, sketch, loss, &waits),
            line: clues.line.map_or(Vec::new(), |(pid, address)| line_users(evidence, pid, address)),
            waits,
        }))
    }
}

fn is_its_stack(evidence: &Evidence<'_>, loss: &Loss, stack: StackId) -> bool {
    match loss.clues.stacks.len() {
        0 => evidence.sites.of(stack).place.function == loss.site.place.function,
        _ => loss.clues.stacks.get(&stack) > 0.0,
    }
}

fn own_waits(evidence: &Evidence<'_>, sketch: &Sketch, loss: &Loss) -> Vec<usize> {
    let is_own = |kind: &usize| {
        let key = &sketch.kinds[*kind].0;
        is_its_stack(evidence, loss, key.stack)
            && (loss.addresses.is_empty() || key.object == 0 || loss.addresses.contains(&(key.pid, key.object)))
    };
    let kinds: Vec<_> = (0..sketch.kinds.len()).filter(is_own).collect();
    let waited: f64 = kinds.iter().map(|kind| sketch.kinds[*kind].1.time).sum();
    if waited >= LEAST_WAITED * loss.by_thread.total() { kinds } else { Vec::new() }
}

/// When the time was lost, in proportion: by samples where it was lost running, and otherwise as it was timed.
fn over_time(evidence: &Evidence<'_>, sketch: &Sketch, loss: &Loss, waits: &[usize]) -> (Nanos, Vec<f64>) {
    let is_timed = !waits.is_empty() || loss.cause == Cause::Preemption;
    let sampled = (!is_timed).then(|| sampled_shares(evidence, loss));
    if let Some(sampled) = sampled.filter(|(_, shares)| shares.iter().any(|share| *share > 0.0)) {
        return sampled;
    }
    let mut series = loss.clues.series.clone();
    if series.is_empty() {
        for wait in sketch.waits.top(waits.iter().copied(), usize::MAX) {
            let length = wait.span.end - wait.span.start;
            series.add(wait.span.end, length, length.as_f64());
        }
    }
    series.amounts(evidence.tally.wall)
}

/// Samples come in bursts, so their number says nothing. What counts is the share of the victims' samples that are in
/// the loss's code, and a period without any takes the nearest one's.
fn sampled_shares(evidence: &Evidence<'_>, loss: &Loss) -> (Nanos, Vec<f64>) {
    let (tally, [mut lost, mut sampled, mut alive]) = (evidence.tally, <[Series; 3]>::default());
    let is_victim = |tid: &Tid| loss.by_thread.get(tid) > 0.0;
    for sample in tally.samples.kept.iter().filter(|sample| is_victim(&sample.tid)) {
        sampled.add(sample.time, Nanos::ZERO, sample.weight);
        let fits = loss.cause != Cause::Imbalance || evidence.spin(sample).is_some();
        if fits && sample.has_company && is_its_stack(evidence, loss, sample.stack) {
            lost.add(sample.time, Nanos::ZERO, sample.weight);
        }
    }
    for (_, thread) in tally.schedule.threads.iter().filter(|(tid, _)| is_victim(tid)) {
        alive.add(thread.life.end, thread.life.end - thread.life.start, thread.lifetime());
    }
    let [(period, lost), (_, sampled), (_, alive)] = [lost, sampled, alive].map(|series| series.amounts(tally.wall));
    let seen: Vec<_> = lost.iter().zip(&sampled).enumerate().filter(|(_, (_, all))| **all > 0.0).collect();
    let share = |index: usize| {
        seen.iter().min_by_key(|(other, _)| other.abs_diff(index)).map_or(0.0, |(_, (lost, all))| ratio(**lost, **all))
    };
    (period, alive.iter().enumerate().map(|(index, time)| time * share(index)).collect())
}

/// Single waits, polls or absences from a CPU, where the loss is made of those.
fn longest(evidence: &Evidence<'_>, sketch: &Sketch, loss: &Loss, waits: &[usize]) -> Vec<Moment> {
    let (what, mut all): (_, Vec<(Tid, &Range<Nanos>)>) = if let Some(starved) = &loss.starved {
        let is_hog = |label| evidence.tally.catalog.label_name(label) == Some(&starved.by);
        (
            "run",
            sketch.runs.iter().filter(|run| run.label.is_some_and(is_hog)).map(|run| (run.tid, &run.span)).collect(),
        )
    } else if waits.is_empty() && loss.cause == Cause::Preemption {
        let lanes =
            loss.by_thread.iter().filter_map(|(tid, _)| Some((tid, sketch.lanes.all.get(&LaneId::Thread(tid))?)));
        let pieces = lanes.flat_map(|(tid, lane)| lane.pieces.iter().map(move |piece| (tid, piece)));
        let absences = pieces.filter(|(_, piece)| piece.state() == Some(State::Runnable));
        ("wait for a CPU", absences.map(|(tid, piece)| (tid, &piece.span)).collect())
    } else {
        let longest = sketch.waits.top(waits.iter().copied(), MOST_MOMENTS);
        ("wait", longest.into_iter().map(|wait| (wait.tid, &wait.span)).collect())
    };
    all.sort_by_key(|(tid, span)| (std::cmp::Reverse(span.end - span.start), span.start, *tid));
    let plain = |span: &Range<Nanos>| span.start.0..span.end.0;
    let moment = |(tid, span): (Tid, &Range<Nanos>)| Moment {
        span: plain(span),
        view: plain(&surroundings(span)),
        lane: Some(LaneId::Thread(tid).key()),
        what,
    };
    all.into_iter().take(MOST_MOMENTS).map(moment).collect()
}

fn densest(losses: &[u64], period: Nanos) -> Vec<Moment> {
    let ranked = (0_u64..).zip(losses.iter().map(|lost| *lost as f64)).collect::<Sums<_>>().ranked();
    let moment = |(index, _): (u64, f64)| {
        let span = period.times(index)..period.times(index + 1);
        let view = surroundings(&span);
        Moment { span: span.start.0..span.end.0, view: view.start.0..view.end.0, lane: None, what: "stretch" }
    };
    ranked.into_iter().filter(|(_, lost)| *lost > 0.0).take(MOST_MOMENTS).map(moment).collect()
}

fn contrast(evidence: &Evidence<'_>, sketch: &Sketch, loss: &Loss, waits: &[usize]) -> Option<Contrast> {
    let place = loss.site.place.clone();
    if let Some([alone, beside]) = &loss.clues.calls {
        let [alone, beside] = [alone, beside].map(|lengths| lengths.iter().copied().collect());
        return Some(Contrast { place, unit: "call", alone: Some(alone), beside });
    }
    if !waits.is_empty() {
        let mut beside = Distribution::default();
        waits.iter().for_each(|kind| beside.merge(&sketch.kinds[*kind].1, 1.0));
        return Some(Contrast { place, unit: "wait", alone: None, beside });
    }
    let is_victim = |block, tid| loss.clues.blocks.get(&block) > 0.0 && loss.by_thread.get(&tid) > 0.0;
    paces::contrasts(evidence, is_victim).into_iter().next()
}

fn line_users(evidence: &Evidence<'_>, pid: Pid, address: u64) -> Vec<LineUser> {
    let mut uses: Vec<_> = evidence.lines.uses(pid, address).iter().collect();
    uses.sort_by_key(|known| std::cmp::Reverse((known.writes, known.stalls)));
    let stalls: Sums<_> = uses.iter().map(|known| (known.tid, f64::from(known.stalls))).collect();
    let user = |(tid, _): (Tid, f64)| {
        let mut fields = BTreeMap::new();
        for known in uses.iter().filter(|known| known.tid == tid) {
            let start = known.address % CacheLine::BYTES;
            fields.entry(start).or_insert_with(|| FieldUse {
                bytes: start..(start + u64::from(known.size.max(1))).min(CacheLine::BYTES),
                name: evidence.sites.field(pid, known.address),
                writes: known.writes,
                place: evidence.sites.at(known.location, known.stack).place,
            });
        }
        LineUser { thread: evidence.thread_label(tid).unwrap_or_default(), fields: fields.into_values().collect() }
    };
    stalls.ranked().into_iter().take(MOST_USERS).map(user).collect()
}

//! The timeline as the page's script reads it.
//!
//! Long lists are flat rows of numbers in order of time, in which a start is counted from the start before it.

use std::ops::Range;

use contend_trace::{LabelId, Nanos};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::Sketch;
use super::lanes::{LaneId, Piece};
use super::waiting::Reason;
use crate::cause::{Evidence, Purpose};
use crate::statistics::ratio;
use crate::timeline::{Moment, State};

const MOST_SAMPLES: usize = 30_000;
const MOST_CALLS_SHOWN: usize = 2 * super::MOST_CALLS;
const LONGEST_TEXT: usize = 200;
const TEXT_BYTES: usize = 400_000;
/// In a piece's code, after its state.
const MIXED: i64 = State::ALL.len() as i64;
const PRESUMED: i64 = 8;

#[derive(Clone, Debug, Serialize)]
pub struct Tracks {
    wall: u64,
    /// No summary of several states is longer than this. Zero if there is none.
    pub grain: u64,
    states: [&'static str; State::ALL.len()],
    texts: Vec<String>,
    lanes: Vec<Track>,
    /// For each kind of wait: the texts of its resource and its place, and whether it is for a lock.
    reasons: Vec<[i64; 3]>,
    /// Start, length, the two lanes, and the kind of wait or -1.
    wakeups: Vec<i64>,
    /// What there was more of than is shown: its name, how many are shown, and how many there were.
    #[serde(skip)]
    pub thinned: Vec<(&'static str, u64, u64)>,
}

#[derive(Clone, Debug, Serialize)]
struct Track {
    key: String,
    /// 0 for a CPU, 1 for a thread, 2 for a task.
    level: usize,
    name: String,
    /// Start, length, code, and the partner's lane or -1. A mixed one then has thousandths for each state.
    pieces: Vec<i64>,
    /// Start, length, kind.
    waits: Vec<i64>,
    /// The tasks that a thread ran: start, length, text, lane or -1.
    runs: Vec<i64>,
    /// Start, length, text, depth.
    calls: Vec<i64>,
    /// Time, zero, the text of its place, and the time that it stands for in microseconds.
    samples: Vec<i64>,
}

impl LaneId {
    pub fn key(self) -> String {
        match self {
            LaneId::Cpu(cpu) => format!("cpu-{}", cpu.0),
            LaneId::Thread(tid) => format!("thread-{}", tid.0),
            LaneId::Task(task) => format!("task-{}", task.0),
        }
    }
}

/// Each text once. When they have used up their room, further ones are all the same.
#[derive(Default)]
struct Texts {
    all: Vec<String>,
    index: FxHashMap<String, i64>,
    bytes: usize,
}

fn clipped(text: &str) -> String {
    text.char_indices().nth(LONGEST_TEXT).map_or(text.into(), |(end, _)| format!("{}…", &text[..end]))
}

impl Texts {
    fn of(&mut self, text: &str) -> i64 {
        let text = Some(clipped(text)).filter(|text| self.bytes < TEXT_BYTES || self.index.contains_key(text));
        *self.index.entry(text.unwrap_or_else(|| "(name left out)".into())).or_insert_with_key(|text| {
            self.bytes += text.len();
            self.all.push(text.clone());
            self.all.len() as i64 - 1
        })
    }
}

type Rows = Vec<(Range<Nanos>, Vec<i64>)>;

fn flat(mut rows: Rows) -> Vec<i64> {
    rows.sort_by_key(|(span, _)| span.start);
    let mut last = Nanos::ZERO;
    let row = |(span, rest): (Range<Nanos>, Vec<i64>)| {
        let times = [span.start - std::mem::replace(&mut last, span.start), span.end - span.start];
        times.map(|time| time.0.min(i64::MAX as u64) as i64).into_iter().chain(rest)
    };
    rows.into_iter().flat_map(row).collect()
}

fn piece_row(piece: &Piece, partner: i64) -> (Range<Nanos>, Vec<i64>) {
    let length = (piece.span.end - piece.span.start).max(piece.times.total()).as_f64();
    let code = piece.state().map_or(MIXED, |state| state as i64) + PRESUMED * i64::from(piece.is_presumed);
    let shares = State::ALL.map(|state| (1000.0 * ratio(piece.times.of(state).as_f64(), length)).round() as i64);
    (
        piece.span.clone(),
        [code, partner].into_iter().chain(shares.into_iter().filter(|_| piece.state().is_none())).collect(),
    )
}

impl Tracks {
    pub(super) fn new(evidence: &Evidence<'_>, sketch: &Sketch, reasons: &[Reason]) -> Tracks {
        let (tally, catalog, mut texts) = (evidence.tally, &evidence.tally.catalog, Texts::default());
        let label = |label: Option<LabelId>| label.and_then(|id| catalog.label_name(id)).unwrap_or("task");
        let mut ids: Vec<_> = sketch.lanes.all.keys().copied().collect();
        ids.sort_unstable();
        let lane = |id: LaneId| ids.binary_search(&id).ok();
        let number = |id: Option<LaneId>| id.and_then(lane).map_or(-1, |index| index as i64);
        let is_lock = |reason: &Reason| matches!(reason.purpose, Some(Purpose::Lock | Purpose::Turn));
        let described =
            |reason: &Reason| [texts.of(&reason.resource), texts.of(&reason.place.to_string()), is_lock(reason).into()];
        let reasons = reasons.iter().map(described).collect();

        let mut lists = vec![<[Rows; 4]>::default(); ids.len()];
        let mut put = |list: usize, id: LaneId, span: &Range<Nanos>, rest: &[i64]| {
            lane(id).map(|lane| lists[lane][list].push((span.clone(), rest.into()))).is_some()
        };
        let waits = sketch
            .waits
            .iter()
            .filter(|wait| put(0, LaneId::Thread(wait.tid), &wait.span, &[wait.kind as i64]))
            .count();
        let is_put = |run: &&crate::timeline::Run| {
            put(
                1,
                LaneId::Thread(run.tid),
                &run.span,
                &[texts.of(label(run.label)), number(Some(LaneId::Task(run.task)))],
            )
        };
        let runs = sketch.runs.iter().filter(is_put).count();
        let is_put = |call: &&super::Call| {
            let name = evidence.sites.block(call.block);
            let owner = call.task.map_or(LaneId::Thread(call.tid), LaneId::Task);
            put(2, owner, &call.span, &[texts.of(name.as_deref().unwrap_or("unknown code")), call.depth as i64])
        };
        let calls =
            tally.calls.longest.iter().flat_map(|calls| calls.iter()).filter(is_put).take(MOST_CALLS_SHOWN).count();
        let step = tally.samples.kept.len().div_ceil(MOST_SAMPLES).max(1);
        let is_put = |(index, sample): &(usize, &crate::tally::samples::Sample)| {
            // Threads are sampled in turn, so a fixed stride could leave one of them out.
            (index.wrapping_mul(0x9e37_79b9) >> 16).is_multiple_of(step) && {
                let place = texts.of(&evidence.sites.of(sample.stack).place.to_string());
                let weight = (sample.weight * step as f64 / 1e3).ceil() as i64;
                put(3, LaneId::Thread(sample.tid), &(sample.time..sample.time), &[place, weight])
            }
        };
        let samples = tally.samples.kept.iter().enumerate().filter(is_put).count();

        let end =
            |moment: Moment| moment.task.and_then(|task| lane(LaneId::Task(task))).or(lane(LaneId::Thread(moment.tid)));
        let arrows = sketch.wakeups.iter().filter_map(|(wakeup, kind)| {
            let row = vec![end(wakeup.from)? as i64, end(wakeup.to)? as i64, kind.map_or(-1, |kind| kind as i64)];
            Some((wakeup.from.time..wakeup.to.time, row))
        });
        let wakeups: Rows = arrows.collect();
        let of_level = |level: usize| ids.iter().filter(|id| id.level() == level).count();
        let counts = [
            (
                "threads",
                of_level(1),
                tally.schedule.threads.values().filter(|thread| thread.lifetime() > 0.0).count() as u64,
            ),
            ("tasks", of_level(2), sketch.tasks_seen),
            ("waits", waits, sketch.waits.seen()),
            ("wake-ups", wakeups.len(), sketch.wakeups.seen()),
            ("task runs", runs, sketch.runs.seen()),
            ("calls and spans", calls, tally.calls.longest.as_ref().map_or(0, |calls| calls.seen())),
            ("samples", samples, if step > 1 { tally.samples.count } else { 0 }),
        ];
        let track = |(id, lists): (&LaneId, [Rows; 4])| {
            let ([waits, runs, calls, samples], lane) = (lists.map(flat), &sketch.lanes.all[id]);
            let name = match *id {
                LaneId::Cpu(cpu) => format!("CPU {}", cpu.0),
                LaneId::Thread(tid) => evidence.thread_label(tid).unwrap_or_default(),
                LaneId::Task(task) => format!("{} #{}", label(lane.label), task.0),
            };
            let pieces = flat(lane.pieces.iter().map(|piece| piece_row(piece, number(piece.partner))).collect());
            Track { key: id.key(), level: id.level(), name: clipped(&name), pieces, waits, runs, calls, samples }
        };
        Tracks {
            wall: tally.wall.0,
            grain: sketch.lanes.grain.0,
            states: State::ALL.map(State::name),
            lanes: ids.iter().zip(lists).map(track).collect(),
            texts: texts.all,
            reasons,
            wakeups: flat(wakeups),
            thinned: counts
                .into_iter()
                .map(|(name, shown, all)| (name, shown as u64, all))
                .filter(|(_, shown, all)| shown < all)
                .collect(),
        }
    }
}

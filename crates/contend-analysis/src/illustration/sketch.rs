//! The part of the one pass over the events that only a page needs.

use std::ops::Range;

use contend_trace::{BlockId, Class, Event, Item, Nanos, Tid, Wait, What};
use rustc_hash::FxHashMap;

use super::lanes::{CloseUps, LaneId, Lanes, Piece};
use super::{Distribution, Longest};
use crate::statistics::Sums;
use crate::tally::waits::Key;
use crate::timeline::{Change, Interval, Run, State, TaskId, Timeline, Wakeup};

pub const MOST_CALLS: usize = 24_000;
const MOST_WAITS: usize = 16_000;
const MOST_RUNS: usize = 16_000;
const MOST_WAKEUPS: usize = 16_000;
/// Past this many kinds of wait, objects are not told apart; and past twice as many, a new kind is left out.
const MOST_KINDS: usize = 2048;
const MOST_PAIRS: usize = 1 << 17;
/// Tasks' names compete for room in this many groups.
const RUN_KINDS: usize = 256;
/// The worst moments of so many kinds of wait are kept in finer detail.
const CLOSE_UP_KINDS: usize = 6;
pub const MOST_MOMENTS: usize = 5;
/// A wait longer than this share of the run so far is plain to see without a close-up.
const PLAIN: u64 = 64;
const LEAST_MARGIN: Nanos = Nanos::micros(100);

/// One execution of a probed function or a span.
pub struct Call {
    pub block: BlockId,
    pub tid: Tid,
    pub task: Option<TaskId>,
    pub span: Range<Nanos>,
    pub depth: usize,
}

pub struct Waited {
    pub kind: usize,
    pub tid: Tid,
    pub span: Range<Nanos>,
}

pub struct Sketch {
    pub lanes: Lanes,
    /// The kinds of wait, each with its lengths.
    pub kinds: Vec<(Key, Distribution)>,
    pub waits: Longest<Waited>,
    pub runs: Longest<Run>,
    /// With the kind of wait that each ended, if a hook saw one.
    pub wakeups: Longest<(Wakeup, Option<usize>)>,
    /// Waiting time by kind, waiter, and the thread that ended it.
    pub pairs: Sums<(usize, Tid, Option<Tid>)>,
    pub tasks_seen: u64,
    index: FxHashMap<Key, usize>,
    last_wakeups: FxHashMap<Tid, Wakeup>,
}

/// What to show around a moment.
pub fn surroundings(span: &Range<Nanos>) -> Range<Nanos> {
    let margin = (span.end - span.start).max(LEAST_MARGIN);
    span.start - margin..span.end + margin
}

impl Default for Sketch {
    fn default() -> Sketch {
        let (lanes, kinds, pairs, tasks_seen, index, last_wakeups) = Default::default();
        let (waits, runs, wakeups) = (Longest::new(MOST_WAITS), Longest::new(MOST_RUNS), Longest::new(MOST_WAKEUPS));
        Sketch { lanes, kinds, waits, runs, wakeups, pairs, tasks_seen, index, last_wakeups }
    }
}

impl Sketch {
    /// Takes an item that the timeline has just taken.
    pub fn take(&mut self, item: &Item, timeline: &Timeline) {
        let wait = match item {
            Item::Event(Event { tid, what: What::Wait(wait), .. }) => {
                self.kind_of(*tid, wait, timeline).map(|kind| (kind, *tid, wait))
            }
            Item::Event(Event { time, what: What::Observer { cpu, length }, .. }) if *length > Nanos::ZERO => {
                self.lanes.add(LaneId::Cpu(*cpu), Piece::new(*time - *length..*time, State::Held, None, false));
                None
            }
            _ => None,
        };
        self.note_changes(timeline, wait.map(|(kind, _, wait)| (kind, wait.length)));
        if let Some((kind, tid, wait)) = wait {
            self.wait(kind, tid, wait, timeline.now());
        }
        if self.lanes.is_crowded() {
            self.lanes.drop_quietest();
        }
        if self.lanes.is_full() || self.waits.is_full() || self.runs.is_full() || self.wakeups.is_full() {
            self.trim(timeline.now(), false);
        }
    }

    pub fn finish(&mut self, timeline: &Timeline) {
        self.note_changes(timeline, None);
        self.lanes.drop_quietest();
        self.trim(timeline.now(), true);
    }

    fn kind_of(&mut self, tid: Tid, wait: &Wait, timeline: &Timeline) -> Option<usize> {
        let mut key = Key { pid: timeline.thread(tid)?.pid, class: wait.class, object: wait.object, stack: wait.stack };
        if wait.class == Class::Join || (self.kinds.len() >= MOST_KINDS && !self.index.contains_key(&key)) {
            key.object = 0;
        }
        if self.kinds.len() >= 2 * MOST_KINDS {
            return self.index.get(&key).copied();
        }
        Some(*self.index.entry(key).or_insert_with(|| {
            self.kinds.push((key, Distribution::default()));
            self.kinds.len() - 1
        }))
    }

    /// `ended` is the kind and length of the wait that the item was, if any.
    fn note_changes(&mut self, timeline: &Timeline, ended: Option<(usize, Nanos)>) {
        for change in timeline.changes() {
            match change {
                Change::Interval(interval) => self.interval(interval),
                Change::Run(run) => {
                    let kind = run.label.map_or(0, |label| label.0 as usize % RUN_KINDS);
                    self.runs.add(kind, (run.span.end - run.span.start).0, || run.clone());
                }
                Change::Wakeup(wakeup) => {
                    let (group, length) =
                        ended.map_or((0, wakeup.to.time - wakeup.from.time), |(kind, length)| (kind + 1, length));
                    self.wakeups.add(group, length.0, || (*wakeup, ended.map(|(kind, _)| kind)));
                    self.last_wakeups.extend(wakeup.to.task.is_none().then_some((wakeup.to.tid, *wakeup)));
                }
                Change::TaskEnded(_) => self.tasks_seen += 1,
            }
        }
    }

    fn interval(&mut self, interval: &Interval) {
        let piece = |partner| Piece::new(interval.span.clone(), interval.state, partner, interval.is_presumed);
        let (thread, cpu) = (LaneId::Thread(interval.tid), interval.cpu.map(LaneId::Cpu));
        if let Some(task) = interval.task {
            let is_on_thread = !matches!(interval.state, State::Ready | State::Suspended);
            self.lanes.add(LaneId::Task(task), piece(is_on_thread.then_some(thread))).label = interval.label;
        } else if interval.tid != Tid(0) {
            self.lanes.add(thread, piece(cpu));
            if let Some(cpu) = cpu.filter(|_| matches!(interval.state, State::Running | State::Held)) {
                self.lanes.add(cpu, piece(Some(thread)));
            }
        }
    }

    fn wait(&mut self, kind: usize, tid: Tid, wait: &Wait, end: Nanos) {
        let (span, weight) = (end - wait.length..end, wait.weight.as_f64());
        self.kinds[kind].1.add(wait.length.as_f64(), wait.count.into(), weight);
        let waker = self.last_wakeups.remove(&tid).filter(|wakeup| wakeup.to.time >= span.start);
        let pair = (kind, tid, waker.map(|wakeup| wakeup.from.tid));
        if self.pairs.len() < MOST_PAIRS || self.pairs.get(&pair) > 0.0 {
            self.pairs.add(pair, weight);
        }
        self.waits.add(kind, wait.length.0, || Waited { kind, tid, span });
    }

    /// A wait that is among the longest at the end has been so ever since it happened, so its close-up is still whole.
    fn close_ups(&self, now: Nanos) -> CloseUps {
        let times: Sums<_> = self.kinds.iter().map(|(_, lengths)| lengths.time).enumerate().collect();
        let of_kind = |(kind, _): (usize, f64)| {
            let spans = self.waits.top([kind], MOST_MOMENTS).into_iter().map(|wait| &wait.span);
            let hidden: Vec<_> =
                spans.filter(|span| (span.end - span.start).times(PLAIN) < now).map(surroundings).collect();
            (!hidden.is_empty()).then_some(hidden)
        };
        CloseUps::new(times.ranked().into_iter().filter_map(of_kind).take(CLOSE_UP_KINDS).flatten().collect())
    }

    fn trim(&mut self, now: Nanos, is_last: bool) {
        let close_ups = self.close_ups(now);
        let is_close = |span: &Range<Nanos>| close_ups.meeting(span).is_some();
        if is_last || self.lanes.is_full() {
            self.lanes.summarise(&close_ups);
        }
        if is_last || self.waits.is_full() {
            self.waits.trim_favouring(|wait| is_close(&wait.span));
        }
        if is_last || self.runs.is_full() {
            self.runs.trim_favouring(|run| is_close(&run.span));
        }
        if is_last || self.wakeups.is_full() {
            self.wakeups.trim_favouring(|(wakeup, _)| is_close(&(wakeup.from.time..wakeup.to.time)));
        }
    }
}

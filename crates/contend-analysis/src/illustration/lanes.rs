//! The states of each CPU, thread and task over time, in a bounded number of pieces.
//!
//! When there are too many, neighbours that together are shorter than a grain become one piece, which knows how its
//! time was divided. So a long wait stays exact, however busy the rest of the run was. Inside a close-up the grain is
//! finer.

use std::ops::Range;

use contend_trace::{Cpu, Nanos, Tid};
use rustc_hash::FxHashMap;

use crate::timeline::{State, TaskId, Times};

const MOST_PIECES: usize = 90_000;
/// The close-ups together get about this many of them.
const CLOSE_UP_PIECES: usize = MOST_PIECES / 6;
/// Of CPUs, threads and tasks.
const MOST_LANES: [usize; 3] = [512, 400, 200];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LaneId {
    Cpu(Cpu),
    Thread(Tid),
    Task(TaskId),
}

impl LaneId {
    pub fn level(self) -> usize {
        match self {
            LaneId::Cpu(_) => 0,
            LaneId::Thread(_) => 1,
            LaneId::Task(_) => 2,
        }
    }
}

#[derive(Clone)]
pub struct Piece {
    pub span: Range<Nanos>,
    /// On a CPU, they leave out the time in which it had none of the program's threads.
    pub times: Times,
    /// A thread's CPU, or else the thread. `None` if there was none, or more than one.
    pub partner: Option<LaneId>,
    /// See [`crate::timeline::Interval::is_presumed`].
    pub is_presumed: bool,
}

impl Piece {
    pub fn new(span: Range<Nanos>, state: State, partner: Option<LaneId>, is_presumed: bool) -> Piece {
        let mut times = Times::default();
        times.book(state, span.end - span.start);
        Piece { span, times, partner, is_presumed }
    }

    /// The state that fills it, if one does.
    pub fn state(&self) -> Option<State> {
        State::ALL.into_iter().find(|state| self.times.of(*state) == self.span.end - self.span.start)
    }

    fn absorb(&mut self, next: &Piece) {
        self.span.end = self.span.end.max(next.span.end);
        self.times = self.times + next.times;
        self.partner = self.partner.filter(|partner| Some(*partner) == next.partner);
        self.is_presumed |= next.is_presumed;
    }
}

#[derive(Default)]
pub struct Lane {
    pub pieces: Vec<Piece>,
    pub label: Option<contend_trace::LabelId>,
}

impl Lane {
    /// The time in which it worked or wanted to.
    fn busy(&self) -> Nanos {
        let idle = |piece: &Piece| piece.times.of(State::Blocked) + piece.times.of(State::Suspended);
        self.pieces.iter().map(|piece| piece.times.total() - idle(piece)).sum()
    }
}

/// Stretches of time that do not overlap, in order.
#[derive(Default)]
pub struct CloseUps(Vec<Range<Nanos>>);

impl CloseUps {
    pub fn new(mut spans: Vec<Range<Nanos>>) -> CloseUps {
        spans.sort_by_key(|span| span.start);
        spans.dedup_by(|next, last| {
            let overlaps = next.start <= last.end;
            last.end = if overlaps { last.end.max(next.end) } else { last.end };
            overlaps
        });
        CloseUps(spans)
    }

    /// The first that `span` reaches into.
    pub fn meeting(&self, span: &Range<Nanos>) -> Option<&Range<Nanos>> {
        self.0.get(self.0.partition_point(|close| close.end <= span.start)).filter(|close| close.start < span.end)
    }
}

#[derive(Default)]
pub struct Lanes {
    pub all: FxHashMap<LaneId, Lane>,
    /// Zero until anything has been summarised.
    pub grain: Nanos,
    counts: [usize; 3],
    pieces: usize,
}

impl Lanes {
    pub fn add(&mut self, id: LaneId, piece: Piece) -> &mut Lane {
        let lane = self.all.entry(id).or_insert_with(|| {
            self.counts[id.level()] += 1;
            Lane::default()
        });
        let goes_on = |last: &&mut Piece| {
            (last.span.end, last.partner, last.is_presumed) == (piece.span.start, piece.partner, piece.is_presumed)
                && last.state() == piece.state()
        };
        match lane.pieces.last_mut().filter(goes_on) {
            Some(last) => last.absorb(&piece),
            None => {
                lane.pieces.push(piece);
                self.pieces += 1;
            }
        }
        lane
    }

    pub fn is_full(&self) -> bool {
        self.pieces > 3 * MOST_PIECES
    }

    pub fn is_crowded(&self) -> bool {
        self.counts.iter().zip(MOST_LANES).any(|(count, most)| *count > 16 * most)
    }

    /// Keeps the busiest lanes of each level.
    pub fn drop_quietest(&mut self) {
        for (level, most) in MOST_LANES.into_iter().enumerate() {
            let of_level = self.all.iter().filter(|(id, _)| id.level() == level);
            let mut ranked: Vec<_> = of_level.map(|(id, lane)| (std::cmp::Reverse(lane.busy()), *id)).collect();
            ranked.sort_unstable();
            for (_, id) in ranked.iter().skip(most) {
                self.pieces -= self.all.remove(id).map_or(0, |lane| lane.pieces.len());
            }
            self.counts[level] = ranked.len().min(most);
        }
    }

    pub fn summarise(&mut self, close_ups: &CloseUps) {
        // A CPU hears of a thread's time late if that thread might have been held.
        self.all.values_mut().for_each(|lane| lane.pieces.sort_by_key(|piece| piece.span.start));
        let mut detail = (CLOSE_UP_PIECES / (self.all.len() * close_ups.0.len()).max(1)) as u64;
        let mut grain = self.grain.max(Nanos(256));
        while self.pieces > MOST_PIECES {
            for lane in self.all.values_mut() {
                lane.pieces.dedup_by(|next, last| {
                    let both = last.span.start..next.span.end;
                    let fine =
                        close_ups.meeting(&both).and_then(|close| (close.end - close.start).0.checked_div(detail));
                    let is_short = both.end - both.start <= fine.map_or(grain, |fine| grain.min(Nanos(fine)));
                    is_short.then(|| last.absorb(next)).is_some()
                });
            }
            self.pieces = self.all.values().map(|lane| lane.pieces.len()).sum();
            self.grain = grain;
            grain += Nanos(grain.0 / 2);
            if self.grain == Nanos(u64::MAX) {
                detail = 0;
            }
        }
    }
}

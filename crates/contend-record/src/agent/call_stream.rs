//! Reads the threads' call rings, and writes their calls and marks as batches.
//!
//! Each ring is read as far as it goes, except that a step which depends on another thread's waits for its turn.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use contend_abi::{CALL_CELLS, CallEvent, CallRing, Kind, MARK, MarkWord};
use contend_trace::{CallBatchBuilder, LabelId, Mark, Nanos, RequestStep, Source, Tid, What};

use super::open_calls::ANY_SP;
use super::steps::Steps;
use crate::probes::Probes;
use crate::program::ImageId;
use crate::scene::Scene;
use crate::schedulers::{self, Schedulers};

/// A reserved cell that stays empty this long, while later ones fill, was left by a jump out of a signal handler.
const PATIENCE: Nanos = Nanos::millis(20);
/// The writer gets its room back in steps, so that it need not wait for a whole ring to be read.
const BATCH: u64 = CALL_CELLS as u64 / 4;

pub struct CallStream<'a> {
    ring: &'a CallRing,
    tid: Tid,
    position: u64,
    /// Of this round.
    head: u64,
    is_last: bool,
    batch_start: u64,
    steps: Steps,
    runner: schedulers::Runner,
    last_time: Nanos,
    stuck_since: Option<(u64, Nanos)>,
    /// The ring's own count, when last read.
    lost_marks: u64,
    lost_cells: u64,
}

/// What reading a ring needs besides the ring.
pub struct Surroundings<'a> {
    pub scene: &'a mut Scene,
    pub probes: &'a mut Probes,
    pub schedulers: &'a mut Schedulers,
}

/// Reads the streams, which [`CallStream::begin_round`] has prepared. All that happened before `cut` is in them.
pub fn drain(streams: &mut [&mut CallStream<'_>], cut: u64, around: &mut Surroundings<'_>) {
    let mut turns: BinaryHeap<_> = streams
        .iter()
        .enumerate()
        .map(|(index, stream)| Reverse((stream.ring.read(stream.position).map_or(0, |event| event.time), index)))
        .collect();
    let mut current = turns.pop();
    while let Some(Reverse((_, index))) = current {
        let stream = &mut *streams[index];
        let own_cut = if stream.is_last { u64::MAX } else { cut };
        let waits_at = stream.advance(turns.peek().map_or(own_cut, |Reverse((time, _))| own_cut.min(*time)), around);
        current = match (waits_at.filter(|time| *time <= own_cut), turns.peek_mut()) {
            (Some(time), Some(mut next)) => Some(std::mem::replace(&mut *next, Reverse((time, index)))),
            (_, next) => next.map(PeekMut::pop),
        };
    }
    streams.iter_mut().for_each(|stream| stream.end_round(around.scene));
}

impl<'a> CallStream<'a> {
    pub fn new(ring: &'a CallRing, tid: Tid, image: ImageId, schedulers: &mut Schedulers) -> CallStream<'a> {
        let position = ring.limit.load(Relaxed).min(1 << 62).saturating_sub(CALL_CELLS as u64);
        let (is_last, last_time, stuck_since, lost_marks, lost_cells) = Default::default();
        let (head, batch_start, steps, runner) = (position, position, Steps::new(), schedulers.runner(image, tid));
        CallStream {
            ring,
            tid,
            position,
            head,
            is_last,
            batch_start,
            steps,
            runner,
            last_time,
            stuck_since,
            lost_marks,
            lost_cells,
        }
    }

    /// Returns how many cells there are to read.
    pub fn begin_round(&mut self, is_last: bool, scene: &Scene) -> u64 {
        self.head = self.ring.head.load(Acquire).clamp(self.position, self.position + CALL_CELLS as u64);
        self.is_last = is_last;
        self.begin_batch(scene);
        self.head - self.position
    }

    fn begin_batch(&mut self, scene: &Scene) {
        let first = self.ring.read(self.position).map_or(Nanos::ZERO, |event| scene.clock.of_ticks(event.time));
        self.batch_start = self.position;
        self.steps.batch = CallBatchBuilder::new(
            first.max(self.last_time),
            (self.head - self.position.min(self.head)).min(BATCH) as usize,
        );
    }

    fn end_batch(&mut self, scene: &mut Scene) {
        if self.position > self.batch_start {
            self.ring.release(self.position);
        }
        if !self.steps.batch.is_empty() {
            let (batch, time) =
                std::mem::replace(&mut self.steps.batch, CallBatchBuilder::new(self.last_time, 0)).finish();
            self.last_time = time;
            scene.sink.event(time, self.tid, What::Calls(Box::new(batch)));
        }
    }

    fn end_round(&mut self, scene: &mut Scene) {
        self.end_batch(scene);
        // Marks are lost only behind a full ring, so the loss comes after all that has been read of one.
        let total = if self.position >= self.head { self.ring.lost.load(Relaxed) } else { self.lost_marks };
        let marks = total.saturating_sub(std::mem::replace(&mut self.lost_marks, total));
        let count = marks.saturating_add(std::mem::take(&mut self.lost_cells));
        if count > 0 {
            scene.sink.event(self.last_time, self.tid, What::Lost { source: Source::Calls, count });
        }
        if marks > 0 {
            self.steps.batch = CallBatchBuilder::new(self.last_time, 0);
            self.steps.lose_track(self.last_time);
            self.runner.lose_track();
            self.end_batch(scene);
        }
        if self.is_last {
            self.ring.lost.store(0, Relaxed);
        }
    }

    /// Reads on, up to a step that must wait for its turn and is later than `bound`. Returns that step's time.
    fn advance(&mut self, bound: u64, around: &mut Surroundings<'_>) -> Option<u64> {
        while self.position < self.head {
            if self.position >= self.batch_start + BATCH {
                self.end_batch(around.scene);
                self.begin_batch(around.scene);
            }
            let (clock, end, mut position) =
                (around.scene.clock, self.head.min(self.batch_start + BATCH), self.position);
            while let Some(event) = self.ring.read(position).filter(|_| position < end) {
                let (time, Steps { open, batch, .. }) = (clock.of_ticks(event.time), &mut self.steps);
                let word = MarkWord(event.function);
                if word.is_span() {
                    match around.schedulers.labels.span(word.index()) {
                        Some(block) if event.is_exit => open.exit(block.0, ANY_SP, time, batch),
                        Some(block) => open.enter(block.0, ANY_SP, time, batch),
                        None => {}
                    }
                } else if event.function & MARK != 0 {
                    if event.time > bound && word.kind().is_some_and(schedulers::depends_on_other_threads) {
                        self.position = position;
                        return Some(event.time);
                    }
                    self.mark(position, event, time, around);
                    position += word.pairs() as u64;
                } else if event.is_exit {
                    open.exit(event.function, event.sp, time, batch);
                } else {
                    around.probes.note_call(event.function, &mut around.scene.sink);
                    open.enter(event.function, event.sp, time, batch);
                }
                position += 1;
            }
            self.position = position;
            if position < end && !self.skip_empty_cell(around.scene.now) {
                break;
            }
        }
        None
    }

    /// False while its writer may still fill it.
    fn skip_empty_cell(&mut self, now: Nanos) -> bool {
        let since = self.stuck_since.filter(|(position, _)| *position == self.position).map_or(now, |(_, since)| since);
        // The cells of a mark's values come after the one that is filled last.
        let has_moved_on = self.head > self.position + 3 && now > since + PATIENCE;
        if has_moved_on || self.is_last {
            (self.position, self.lost_cells) = (self.position + 1, self.lost_cells + 1);
        }
        self.stuck_since = Some((self.position, since));
        has_moved_on || self.is_last
    }

    #[inline(always)]
    fn mark(&mut self, position: u64, event: CallEvent, time: Nanos, around: &mut Surroundings<'_>) {
        let (word, steps) = (MarkWord(event.function), &mut self.steps);
        let pair = |index: usize| if index < word.pairs() { self.ring.pair(position, event, index) } else { [0; 2] };
        let (Some(kind), label, [a, b], [c, d]) = (word.kind(), LabelId(word.index()), pair(0), pair(1)) else {
            return;
        };
        let request = |step| Mark::Request { label, id: a, step };
        let mut control = |mark| around.scene.sink.event(time, self.tid, What::Mark(mark));
        let mark = match kind {
            Kind::Instant => Mark::Instant { label, arguments: [a, b, c, d] },
            Kind::Counter => Mark::Counter { label, value: a },
            Kind::RequestBegin => request(RequestStep::Begin),
            Kind::RequestPause => request(RequestStep::Pause),
            Kind::RequestResume => request(RequestStep::Resume),
            Kind::RequestEnd => request(RequestStep::End),
            Kind::Start => return control(Mark::Start),
            Kind::Stop => return control(Mark::Stop),
            Kind::Snapshot => return control(Mark::Snapshot),
            Kind::Function => {
                return match around.probes.instrumented(self.runner.image, a, around.scene) {
                    Some(block) if event.is_exit => steps.open.exit(block.0, ANY_SP, time, &mut steps.batch),
                    Some(block) => steps.open.enter(block.0, ANY_SP, time, &mut steps.batch),
                    None => {}
                };
            }
            _ => {
                let step =
                    schedulers::Step { kind, is_exit: event.is_exit, index: word.index(), values: [a, b, c], time };
                return around.schedulers.take(step, &mut self.runner, steps, around.scene);
            }
        };
        steps.batch.mark(time, mark);
    }
}

//! A request that has begun and not ended, and the account of its time so far.

use std::ops::Range;

use contend_trace::{Nanos, Tid};

use super::book::{Header, Request};
use super::part::{Blame, Code, Culprit, Glimpse, Part, Piece, Share, coarsen};
use crate::timeline::TaskId;

/// Beyond these, one request's further culprits go unnamed, its further code unseen, and its timeline grows coarser.
const MOST_SHARES: usize = 32;
const MOST_GLIMPSES: usize = 64;
const MOST_PIECES: usize = 1024;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Place {
    #[default]
    Queued,
    On(Tid),
    /// In a task that is on no thread.
    Parked(TaskId),
}

#[derive(Default)]
pub struct Open {
    /// Its duration is the time accounted for so far.
    pub header: Header,
    pub place: Place,
    /// The task that has it in hand, if it is not the thread itself.
    pub task: Option<TaskId>,
    /// How many calls were open around it.
    pub depth: usize,
    /// The first of its thread's strokes that can concern it.
    pub first_stroke: usize,
    /// All samples, and those that found it spinning.
    pub samples: (u32, u32),
    pub shares: Vec<Share>,
    pub pieces: Vec<Piece>,
    glimpses: Vec<Glimpse>,
}

impl Open {
    /// Makes it a new request, and keeps its memory.
    pub fn reset(&mut self, header: Header) {
        (self.header, self.place, self.samples) = (header, Place::Queued, (0, 0));
        self.shares.clear();
        self.pieces.clear();
        self.glimpses.clear();
    }

    pub fn accounted_until(&self) -> Nanos {
        self.header.start + self.header.duration
    }

    /// Gives the time from the end of the account until `end` to one blame.
    #[inline]
    pub fn account(&mut self, end: Nanos, blame: Blame, tid: Tid) {
        let span = self.accounted_until()..end;
        if span.is_empty() {
            return;
        }
        self.header.duration = end - self.header.start;
        if blame.0 != Part::Work {
            self.share(blame, span.clone());
        }
        match self.pieces.last_mut() {
            Some(last) if (last.blame, last.tid) == (blame, tid) => last.span.end = end,
            _ => self.pieces.push(Piece { span, blame, tid, is_mixed: false }),
        }
        if self.pieces.len() > MOST_PIECES {
            self.pieces = coarsen(&self.pieces, Nanos(self.header.duration.0 / (MOST_PIECES as u64 / 8) + 1));
        }
    }

    fn share(&mut self, mut blame: Blame, Range { start, end }: Range<Nanos>) {
        if self.shares.len() >= MOST_SHARES && self.shares.iter().all(|share| share.blame != blame) {
            blame.1 = Culprit::Nobody;
        }
        match self.shares.iter_mut().find(|share| share.blame == blame) {
            Some(share) => (share.time, share.end) = (share.time + (end - start), end),
            None => self.shares.push(Share { blame, time: end - start, end }),
        }
    }

    pub fn glimpse(&mut self, code: Code, time: Nanos) {
        match self.glimpses.iter().position(|glimpse| glimpse.code == code) {
            Some(index) => {
                let glimpse = &mut self.glimpses[index];
                (glimpse.count, glimpse.time) = (glimpse.count.saturating_add(1), glimpse.time + time);
            }
            None if self.glimpses.len() < MOST_GLIMPSES => self.glimpses.push(Glimpse { code, count: 1, time }),
            None => {}
        }
    }

    /// Samples are all that shows a spin lock of the program's own making. It gets their share of the running time.
    pub fn book_spinning(&mut self) {
        if let (all, spinning @ 1..) = self.samples {
            let (work, end) = (self.request().parts()[Part::Work], self.accounted_until());
            let spun = Nanos(work.0 / u64::from(all) * u64::from(spinning));
            self.share((Part::Lock, Culprit::Nobody), end - spun..end);
        }
    }

    pub fn request(&self) -> Request<'_> {
        Request { header: self.header, shares: &self.shares, glimpses: &self.glimpses }
    }
}

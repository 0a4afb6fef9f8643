//! Finished requests, packed so that millions fit.

use std::ops::Range;

use contend_trace::{Nanos, Tid};

use super::part::{Glimpse, Part, Parts, Piece, Share};

#[derive(Clone, Copy, Default)]
pub struct Header {
    pub id: u64,
    pub start: Nanos,
    pub duration: Nanos,
    /// Of probes, samples and the kernel's records inside it. It comes out of the work.
    pub overhead: Nanos,
    /// How much more the samples may have cost than is usual, in nanoseconds.
    pub doubt: u32,
    pub kind: u32,
    /// The thread that ended it.
    pub tid: Tid,
    pub met_hold: bool,
    /// Only a slow request has one.
    pub cause: Option<Part>,
}

/// One request. Whatever time its shares leave over is work.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub header: Header,
    pub shares: &'a [Share],
    pub glimpses: &'a [Glimpse],
}

impl Request<'_> {
    pub fn parts(&self) -> Parts {
        let (mut parts, mut running) = (Parts::default(), self.header.duration);
        for share in self.shares {
            parts[share.blame.0] += share.time;
            running = running - share.time;
        }
        parts[Part::Observer] += self.header.overhead.min(running);
        parts[Part::Work] = running - self.header.overhead;
        parts
    }

    /// Whether it would surely have taken longer than `limit` unobserved.
    pub fn exceeds(&self, limit: Option<Nanos>) -> bool {
        limit.is_some_and(|limit| {
            self.header.duration > limit && self.latency() > limit + Nanos(self.header.doubt.into())
        })
    }

    /// What it would have taken unobserved.
    pub fn latency(&self) -> Nanos {
        self.header.duration - self.parts()[Part::Observer]
    }
}

#[derive(Default)]
pub struct Book {
    /// Each with its places in the other two lists.
    entries: Vec<(Header, [Range<u32>; 2])>,
    pub shares: Vec<Share>,
    glimpses: Vec<Glimpse>,
}

fn append<T: Copy>(list: &mut Vec<T>, items: &[T]) -> Range<u32> {
    list.extend_from_slice(items);
    (list.len() - items.len()) as u32..list.len() as u32
}

fn slice<'a, T>(list: &'a [T], places: &Range<u32>) -> &'a [T] {
    list.get(places.start as usize..places.end as usize).unwrap_or_default()
}

impl Book {
    pub fn push(&mut self, request: Request<'_>) {
        let places = [append(&mut self.shares, request.shares), append(&mut self.glimpses, request.glimpses)];
        self.entries.push((request.header, places));
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// A measure of its memory.
    pub fn items(&self) -> usize {
        self.entries.len() + self.shares.len() + self.glimpses.len()
    }

    pub fn get(&self, index: usize) -> Request<'_> {
        let (header, [shares, glimpses]) = &self.entries[index];
        Request { header: *header, shares: slice(&self.shares, shares), glimpses: slice(&self.glimpses, glimpses) }
    }

    pub fn iter(&self) -> impl Iterator<Item = Request<'_>> {
        (0..self.len()).map(|index| self.get(index))
    }

    pub fn set_cause(&mut self, index: usize, cause: Option<Part>) {
        self.entries[index].0.cause = cause;
    }

    pub fn sort_by_start(&mut self) {
        self.entries.sort_by_key(|(header, _)| header.start);
    }

    pub fn keep_slower_half(&mut self) {
        self.entries.sort_by_key(|(header, _)| std::cmp::Reverse(header.duration));
        let all = std::mem::take(self);
        all.iter().take(all.len() / 2).for_each(|request| self.push(request));
    }
}

/// A request with its timeline.
pub struct Story {
    latency: Nanos,
    pub pieces: Vec<Piece>,
    book: Book,
}

impl Story {
    pub fn request(&self) -> Request<'_> {
        self.book.get(0)
    }
}

/// The slowest few of the requests that it is offered, slowest first.
#[derive(Default)]
pub struct Stories(pub Vec<Story>);

impl Stories {
    const MOST: usize = 10;

    #[inline]
    pub fn offer(&mut self, request: Request<'_>, pieces: &[Piece]) {
        if self.0.get(Stories::MOST - 1).is_some_and(|last| last.latency >= request.header.duration) {
            return;
        }
        let mut story = Story { latency: request.latency(), pieces: pieces.to_vec(), book: Book::default() };
        story.book.push(request);
        self.0.insert(self.0.partition_point(|other| other.latency >= story.latency), story);
        self.0.truncate(Stories::MOST);
    }
}

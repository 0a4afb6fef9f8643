//! Why each slow request was slow.
//!
//! [`follower`] finds the requests and [`desk`] follows them from thread to thread. [`witness`] turns what is known of a
//! thread into strokes over its time, which [`layers`] flattens, so that a request's parts add up to its duration.
//! [`contrast`] then sets the slow requests against the typical ones of their kind.

mod book;
mod contrast;
mod describe;
mod desk;
mod document;
mod follower;
mod layers;
mod open;
mod part;
mod rhythm;
mod witness;

use contend_trace::sampling::Fact;
use contend_trace::{Damage, Definition, Event, Item, Nanos, What};

use crate::catalog::Catalog;
use crate::query::Pattern;
use crate::site::Sites;
use crate::statistics::Sums;
use crate::timeline::Timeline;
use book::{Book, Stories};
use contrast::Contrast;
use describe::Describer;
pub use document::{Cause, Culprit, Detail, Document, Function, Inside, Interval, Kind, Recording, Row, Rows, Step};
use follower::Follower;
pub use part::{Part, Parts};

/// In a stream: how much may wait to be judged, and how much of the slow requests is kept, the slowest first.
const MOST_UNJUDGED: usize = 1 << 18;
const MOST_KEPT: usize = 1 << 17;
const MOST_NEIGHBOURS: usize = 1 << 12;

#[derive(Clone, Default)]
pub struct Options {
    /// The functions, spans or request markers to take. Without it, every request marker counts.
    pub of: Option<Pattern>,
    /// In place of a limit that follows from the distribution.
    pub slower_than: Option<Nanos>,
    /// The id of a request whose timeline is wanted.
    pub show: Option<u64>,
    /// Makes it a stream: a summary this often, and only slow requests kept.
    pub every: Option<Nanos>,
}

#[derive(Default)]
pub struct Requests {
    options: Options,
    catalog: Catalog,
    timeline: Timeline,
    follower: Follower,
    neighbours: Sums<(u32, String)>,
    lost: u64,
    /// By kind: so far, and in the present interval.
    whole: Vec<Contrast>,
    recent: Vec<Contrast>,
    interval_start: Nanos,
    kept: Book,
}

impl Requests {
    pub fn new(options: Options) -> Requests {
        let mut requests = Requests::default();
        (requests.follower.of, requests.follower.desk.shown.0) = (options.of.clone(), options.show);
        Requests { options, ..requests }
    }

    /// Takes the next item of an unbatched super-trace. Returns the summary of the interval that it ends, if any.
    #[inline]
    pub fn take(&mut self, mut item: Item) -> Option<Interval> {
        let summary = match (&item, self.options.every) {
            (Item::Event(event), Some(every)) => self.stream(event.time, every),
            _ => None,
        };
        self.timeline.take(&mut item);
        match item {
            Item::Definition(Definition::Sampling(Fact::Cost(cost))) => self.follower.learn(&cost),
            Item::Definition(definition) => self.catalog.define(definition),
            Item::Gap => self.follower.lose_track(&self.timeline),
            Item::Event(Event { what: What::Neighbour { name, cpu, ran }, .. }) => {
                if self.neighbours.len() >= MOST_NEIGHBOURS {
                    self.neighbours = Sums::default();
                }
                self.neighbours.add((cpu.0, name), ran.as_f64());
            }
            Item::Event(event) => {
                if let What::Lost { count, .. } = event.what {
                    self.lost = self.lost.saturating_add(count);
                }
                self.follower.event(&event, &self.timeline, &self.catalog);
            }
        }
        summary
    }

    fn stream(&mut self, now: Nanos, every: Nanos) -> Option<Interval> {
        let is_over = now - self.interval_start >= every;
        if is_over || self.follower.desk.finished.items() >= MOST_UNJUDGED {
            self.judge();
        }
        is_over.then(|| {
            let (start, end) = (self.interval_start, now - Nanos(now.0 % every.0.max(1)));
            let interval = Interval { start_ns: start.0, end_ns: end.0, kinds: self.kinds(&self.recent) };
            self.interval_start = end;
            self.recent.clear();
            self.timeline.forget_ended_threads();
            if self.catalog.data.len() > MOST_KEPT {
                self.catalog.data.clear();
            }
            interval
        })
    }

    fn limit(&self, kind: usize) -> Option<Nanos> {
        self.options.slower_than.or_else(|| self.whole[kind].limit())
    }

    /// Judges the requests that have finished. A stream's yardstick is all that it has seen, so that an interval in which
    /// every request is slow is seen to be so.
    fn judge(&mut self) {
        let mut book = std::mem::take(&mut self.follower.desk.finished);
        let (kinds, is_stream) = (self.follower.names.len(), self.options.every.is_some());
        self.whole.resize_with(kinds, Contrast::default);
        self.recent.resize_with(if is_stream { kinds } else { 0 }, Contrast::default);
        for request in book.iter() {
            let latency = request.latency();
            self.both(request.header.kind).for_each(|contrast| contrast.count(&request, latency));
        }
        let (limits, mut slow) = ((0..kinds).map(|kind| self.limit(kind)).collect::<Vec<_>>(), Vec::new());
        for (index, request) in book.iter().enumerate() {
            let kind = request.header.kind;
            if request.exceeds(limits[kind as usize]) {
                slow.push(index);
            } else if !request.header.met_hold {
                let parts = request.parts();
                self.both(kind).for_each(|contrast| contrast.typical.add(&request, &parts));
            }
        }
        for index in slow {
            let request = book.get(index);
            let excess = self.whole[request.header.kind as usize].excess_of(&request.parts());
            let cause = excess.largest().unwrap_or(Part::Unknown);
            self.both(request.header.kind).for_each(|contrast| contrast.add_slow(&request, &excess, cause));
            book.set_cause(index, Some(cause));
            if is_stream {
                self.kept.push(book.get(index));
            }
        }
        if !is_stream {
            self.kept = book;
        }
        while is_stream && self.kept.items() > MOST_KEPT {
            self.kept.keep_slower_half();
        }
    }

    fn both(&mut self, kind: u32) -> impl Iterator<Item = &mut Contrast> {
        self.whole.get_mut(kind as usize).into_iter().chain(self.recent.get_mut(kind as usize))
    }

    fn describer(&self) -> Describer<'_> {
        let Requests { catalog, timeline, neighbours, .. } = self;
        Describer { catalog, sites: Sites::new(catalog), timeline, neighbours }
    }

    fn kinds(&self, contrasts: &[Contrast]) -> Vec<Kind> {
        let describer = self.describer();
        let describe =
            |(kind, contrast): (usize, _)| describer.kind(&self.follower.names[kind], contrast, self.limit(kind));
        let mut kinds: Vec<_> = contrasts.iter().enumerate().map(describe).filter(|kind| kind.count > 0).collect();
        kinds.sort_by_key(|kind| std::cmp::Reverse(kind.count));
        kinds
    }

    fn details(&self, stories: &Stories) -> Vec<Detail> {
        let describer = self.describer();
        let detail = |story: &book::Story| {
            let (request, kind) = (story.request(), story.request().header.kind as usize);
            let is_slow = request.exceeds(self.limit(kind));
            let cause = self.whole[kind].excess_of(&request.parts()).largest().filter(|_| is_slow);
            describer.detail(story, &self.follower.names[kind], cause)
        };
        stories.0.iter().map(detail).collect()
    }

    fn recording(&self, damage: Damage) -> Recording {
        let (catalog, summary) = (&self.catalog, self.catalog.summary.as_ref());
        let mut missing: Vec<_> = catalog.missing_events().collect();
        // A name that was tried as a function may have turned out to be a marker's.
        if let Some(of) = self.options.of.as_ref().filter(|_| !self.follower.names.is_empty()) {
            missing.retain(|line| !line.starts_with(&format!("Calls of '{}'", of.text)));
        }
        if self.lost > 0 {
            missing.push(format!(
                "{} events: buffers were full, so some causes may be wrong. Give the recorder a free CPU.",
                self.lost
            ));
        }
        missing.extend(catalog.damage_lines(damage));
        let calls = self
            .follower
            .blocks
            .iter()
            .filter_map(|(block, (_, calls))| Some((Sites::new(catalog).block(*block)?, *calls as f64)));
        let marked = self
            .follower
            .labels
            .keys()
            .filter_map(|label| Some((catalog.labels.get(label)?.name.clone(), f64::INFINITY)));
        let candidates =
            calls.chain(marked).filter(|(name, _)| !self.follower.names.contains(name)).collect::<Sums<_>>();
        Recording {
            program: catalog.program.clone(),
            wall_ns: summary.map_or(Nanos::ZERO, |summary| summary.wall).max(self.timeline.now()).0,
            predicted_overhead: summary.map(|summary| summary.predicted_overhead),
            incomplete: self.follower.incomplete + self.follower.desk.in_progress() as u64,
            missing,
            candidates: candidates.ranked().into_iter().take(100).map(|(name, _)| name).collect(),
        }
    }

    pub fn finish(mut self, damage: Damage) -> Document {
        self.judge();
        self.kept.sort_by_start();
        Document {
            version: 1,
            recording: self.recording(damage),
            kinds: self.kinds(&self.whole),
            worst: self.details(&self.follower.desk.worst),
            shown: self.details(&self.follower.desk.shown.1),
            requests: Rows { book: self.kept, names: self.follower.names },
        }
    }
}

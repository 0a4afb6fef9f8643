//! Tells the slow requests of one kind from the typical ones, and adds up what they had more of.

use std::collections::VecDeque;

use contend_trace::Nanos;

use super::book::Request;
use super::part::{Blame, Code, Culprit, Part, Parts};
use crate::query::Histogram;
use crate::statistics::Sums;

/// A slow request exceeds the median by this many times the spread of the faster half, which noise cannot reach.
const SPREADS: u64 = 6;
/// It also takes three times the median; or half as long again, if that is at least this much.
const NOTICEABLE: Nanos = Nanos::micros(500);
const LEAST_EXCESS: Nanos = Nanos::micros(1);
const MOST_KEYS: usize = 1 << 14;
const MOST_HITS: usize = 1 << 14;

/// Sums over the typical requests, or over the slow ones.
#[derive(Default)]
pub struct Group {
    pub count: u64,
    pub parts: Parts,
    pub code_time: Sums<Code>,
    pub code_count: Sums<Code>,
}

impl Group {
    pub fn add(&mut self, request: &Request<'_>, parts: &Parts) {
        self.count += 1;
        self.parts.add(parts);
        for glimpse in request.glimpses {
            if self.code_count.len() < MOST_KEYS || self.code_count.get(&glimpse.code) > 0.0 {
                self.code_time.add(glimpse.code, glimpse.time.as_f64());
                self.code_count.add(glimpse.code, glimpse.count.into());
            }
        }
    }
}

#[derive(Default)]
pub struct Contrast {
    /// Without the requests that met a hold.
    pub latencies: Histogram,
    pub longest: Nanos,
    pub held: u64,
    pub typical: Group,
    pub slow: Group,
    pub excess: Parts,
    /// How many slow requests have each cause.
    pub causes: [u64; Part::ALL.len()],
    pub blames: Sums<Blame>,
    /// For the latest slow requests, the chief blame and when it ended.
    pub hits: VecDeque<(Blame, Nanos)>,
}

impl Contrast {
    pub fn count(&mut self, request: &Request<'_>, latency: Nanos) {
        if request.header.met_hold {
            self.held += 1;
        } else {
            self.latencies.add(latency.0);
            self.longest = self.longest.max(latency);
        }
    }

    /// A request that takes longer than this is slow.
    pub fn limit(&self) -> Option<Nanos> {
        let (quartile, median) = (Nanos(self.latencies.percentile(0.25)?), Nanos(self.latencies.percentile(0.5)?));
        let by_size = median.times(2).min(NOTICEABLE.max(Nanos(median.0 / 2)));
        Some(median + (median - quartile).times(SPREADS).max(by_size).max(LEAST_EXCESS))
    }

    /// What each of the request's parts has more than the mean of the typical ones.
    pub fn excess_of(&self, parts: &Parts) -> Parts {
        parts.beyond(&self.typical.parts.per(self.typical.count).unwrap_or_default())
    }

    pub fn add_slow(&mut self, request: &Request<'_>, excess: &Parts, cause: Part) {
        let parts = request.parts();
        self.slow.add(request, &parts);
        self.excess.add(excess);
        self.causes[cause as usize] += 1;
        for share in request.shares.iter().filter(|share| excess[share.blame.0].0 > 0) {
            let is_known = self.blames.len() < MOST_KEYS || self.blames.get(&share.blame) > 0.0;
            let blame = if is_known { share.blame } else { (share.blame.0, Culprit::Nobody) };
            self.blames.add(blame, share.time.as_f64() * excess[blame.0].as_f64() / parts[blame.0].as_f64());
        }
        self.hits.push_back(chief(request, cause));
        if self.hits.len() > MOST_HITS {
            self.hits.pop_front();
        }
    }
}

/// The largest blame within a part, and when it ended.
pub fn chief(request: &Request<'_>, part: Part) -> (Blame, Nanos) {
    let largest = request.shares.iter().filter(|share| share.blame.0 == part).max_by_key(|share| share.time);
    largest.map_or(((part, Culprit::Nobody), request.header.start + request.header.duration), |share| {
        (share.blame, share.end)
    })
}

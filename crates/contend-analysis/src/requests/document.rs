//! The result, as the JSON shows it. Latencies and percentiles are without Contend's own effects; durations are as timed.

use serde::{Serialize, Serializer};

use super::book::{Book, Request};
use super::part::{Part, Parts};
use crate::timeline::kernel_id;

#[derive(Serialize)]
pub struct Document {
    pub version: u32,
    pub recording: Recording,
    /// Most requests first.
    pub kinds: Vec<Kind>,
    /// The longest, longest first.
    pub worst: Vec<Detail>,
    /// Those with the id that was asked for.
    pub shown: Vec<Detail>,
    pub requests: Rows,
}

#[derive(Serialize)]
pub struct Recording {
    pub program: Option<String>,
    pub wall_ns: u64,
    pub predicted_overhead: Option<f64>,
    /// Requests whose beginning or end is not in the recording.
    pub incomplete: u64,
    pub missing: Vec<String>,
    /// What else could be taken for requests: functions, spans and request markers, the most called first.
    pub candidates: Vec<String>,
}

/// The requests of one name.
#[derive(Serialize)]
pub struct Kind {
    pub name: String,
    pub count: u64,
    /// Left out of the percentiles, since they met a solo hold.
    pub held: u64,
    pub p50_ns: Option<u64>,
    pub p90_ns: Option<u64>,
    pub p99_ns: Option<u64>,
    pub p999_ns: Option<u64>,
    pub max_ns: Option<u64>,
    pub slow: u64,
    pub slow_above_ns: Option<u64>,
    /// Means for one request.
    pub typical_parts: Option<Parts>,
    pub slow_parts: Option<Parts>,
    /// Largest first.
    pub causes: Vec<Cause>,
    /// Those that the slow requests had most more of, first.
    pub functions: Vec<Function>,
}

#[derive(Serialize)]
pub struct Cause {
    pub cause: Part,
    /// Of the slow requests' excess over the typical.
    pub share: f64,
    /// The slow requests in which it was the largest.
    pub requests: u64,
    pub culprits: Vec<Culprit>,
    pub period_ns: Option<u64>,
}

#[derive(Serialize)]
pub struct Culprit {
    pub name: String,
    /// Of the cause.
    pub share: f64,
}

#[derive(Serialize)]
pub struct Function {
    pub function: String,
    /// Means for one request: timed if the function was probed, and otherwise estimated from samples.
    pub typical_ns: Option<u64>,
    pub slow_ns: Option<u64>,
    /// In the slow requests. None if it was probed.
    pub samples: Option<u64>,
}

#[derive(Serialize)]
pub struct Row<Name> {
    pub id: u64,
    pub name: Name,
    pub tid: u32,
    pub start_ns: u64,
    pub duration_ns: u64,
    pub slow: bool,
    pub cause: Option<Part>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub held: bool,
    /// They add up to the duration.
    pub parts: Parts,
}

impl<Name> Row<Name> {
    pub(super) fn new(request: &Request<'_>, name: Name) -> Row<Name> {
        let header = request.header;
        Row {
            id: header.id,
            name,
            tid: kernel_id(header.tid),
            start_ns: header.start.0,
            duration_ns: header.duration.0,
            slow: header.cause.is_some(),
            cause: header.cause,
            held: header.met_hold,
            parts: request.parts(),
        }
    }
}

/// In order of start. Each is unpacked only when it is asked for.
pub struct Rows {
    pub(super) book: Book,
    pub(super) names: Vec<String>,
}

impl Rows {
    pub fn iter(&self) -> impl Iterator<Item = Row<&str>> {
        self.book.iter().map(|request| Row::new(&request, &*self.names[request.header.kind as usize]))
    }
}

impl Serialize for Rows {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

#[derive(Serialize)]
pub struct Detail {
    #[serde(flatten)]
    pub row: Row<String>,
    pub culprit: Option<String>,
    pub functions: Vec<Inside>,
    pub timeline: Vec<Step>,
}

/// Code that was seen in one request.
#[derive(Serialize)]
pub struct Inside {
    pub function: String,
    pub samples: Option<u64>,
    pub calls: Option<u64>,
    /// Of its calls.
    pub total_ns: Option<u64>,
}

#[derive(Serialize)]
pub struct Step {
    pub start_ns: u64,
    pub duration_ns: u64,
    pub part: Part,
    /// It stands for many short steps, of which most had this part.
    pub mixed: bool,
    pub culprit: Option<String>,
    /// None while no thread had the request.
    pub thread: Option<String>,
}

/// The requests that ended in one interval of a stream.
pub struct Interval {
    pub start_ns: u64,
    pub end_ns: u64,
    pub kinds: Vec<Kind>,
}

//! The result of `stat`, from which the table, the CSV and the JSON are all made.

use contend_counters::{Method, Policy, Sum};
use contend_record::counting::{Counted, Thread};
use contend_trace::Nanos;
use contend_trace::counters::Fact;
use serde::{Serialize, Serializer};

use super::metrics::{Metric, metrics};

/// The kernel's times include its own switching of counters, so no rate is known better than this.
const TIMING_DOUBT: f64 = 0.003;

#[derive(Serialize)]
pub struct Document<'a> {
    version: u32,
    pub program: String,
    pub wall_ns: u64,
    pub method: Method,
    /// Both are none if no event had to take turns.
    pub schedule: Option<Policy>,
    pub slots: Option<usize>,
    pub events: Vec<Event<'a>>,
    pub metrics: Vec<Metric>,
    pub intervals: Vec<Interval<'a>>,
    pub threads: Vec<ThreadCounts<'a>>,
}

/// All is none for an event that was not counted. With one reading only, `high` alone is.
#[derive(Clone, Copy, Serialize)]
pub struct Count<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event: Option<&'a str>,
    #[serde(serialize_with = "whole_if_it_is")]
    pub count: Option<f64>,
    #[serde(serialize_with = "whole_if_it_is")]
    pub low: Option<f64>,
    #[serde(serialize_with = "whole_if_it_is")]
    pub high: Option<f64>,
    pub measured_share: Option<f64>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Counted,
    Estimated,
    NotCounted,
    NotSupported,
}

#[derive(Serialize)]
pub struct Event<'a> {
    #[serde(flatten)]
    pub total: Count<'a>,
    pub unit: Option<&'a str>,
    pub status: Status,
    pub reason: Option<&'a str>,
    pub user_only: bool,
    #[serde(serialize_with = "whole_if_it_is")]
    pub truth: Option<f64>,
}

#[derive(Serialize)]
pub struct Interval<'a> {
    pub start_ns: u64,
    pub end_ns: u64,
    pub events: Vec<Count<'a>>,
}

#[derive(Serialize)]
pub struct ThreadCounts<'a> {
    pub pid: Option<u32>,
    pub tid: Option<u32>,
    pub name: Option<&'a str>,
    pub running_ns: u64,
    pub events: Vec<Count<'a>>,
}

fn whole_if_it_is<S: Serializer>(number: &Option<f64>, serializer: S) -> Result<S::Ok, S::Error> {
    match *number {
        Some(number) if number as u64 as f64 == number => serializer.serialize_u64(number as u64),
        other => other.serialize(serializer),
    }
}

impl<'a> Count<'a> {
    pub fn new(event: Option<&'a str>, sum: Option<Sum>) -> Count<'a> {
        let (low, high) = (sum.map(|sum| sum.low()), sum.and_then(|sum| sum.high()));
        Count { event, count: sum.map(|sum| sum.value), low, high, measured_share: sum.map(|sum| sum.measured_share()) }
    }

    /// Events come in whole numbers, unless they were scaled to a unit such as joules.
    fn of(fact: &'a Fact, sum: Sum) -> Count<'a> {
        let sum = Sum { margin: sum.margin + TIMING_DOUBT * (sum.value - sum.counted), ..sum };
        let count = Count::new(Some(&fact.name), Some(sum).filter(|sum| sum.is_known() && fact.unsupported.is_none()));
        let measured_share = fact.unsupported.is_none().then(|| count.measured_share.unwrap_or(0.0));
        let round = |number: Option<f64>| {
            number
                .map(|number| if fact.unit.as_ref().is_none_or(|unit| unit == "ns") { number.round() } else { number })
        };
        Count { count: round(count.count), low: round(count.low), high: round(count.high), measured_share, ..count }
    }

    pub fn status(&self) -> Status {
        match (self.count, self.measured_share) {
            (None, None) => Status::NotSupported,
            (None, _) => Status::NotCounted,
            (_, Some(1.0..)) => Status::Counted,
            _ => Status::Estimated,
        }
    }
}

/// Of the events that the user asked for, which come first.
pub fn counts<'a>(facts: &'a [Fact], sums: &[Sum]) -> Vec<Count<'a>> {
    facts.iter().zip(sums).filter(|(fact, _)| fact.is_asked_for).map(|(fact, &sum)| Count::of(fact, sum)).collect()
}

fn thread_counts<'a>(thread: &'a Thread, facts: &'a [Fact], totals: &[Sum]) -> ThreadCounts<'a> {
    let sum = |(total, &(counted, share)): (&Sum, &(f64, f64))| total.of_thread(counted, share, thread.cpu_ns as f64);
    ThreadCounts {
        pid: thread.id.map(|(pid, _)| pid.0),
        tid: thread.id.map(|(_, tid)| tid.0),
        name: thread.name.as_deref(),
        running_ns: thread.cpu_ns,
        events: counts(facts, &totals.iter().zip(&thread.readings).map(sum).collect::<Vec<_>>()),
    }
}

impl<'a> Document<'a> {
    pub fn new(
        program: String,
        facts: &'a [Fact],
        counted: &'a Counted,
        totals: &[Sum],
        intervals: impl Iterator<Item = (Nanos, Vec<Sum>)>,
        (method, policy): (Method, Policy),
    ) -> Document<'a> {
        // If the program never ran, then neither did any event.
        let totals: Vec<_> =
            totals.iter().map(|&sum| if sum.duration > 0.0 { sum } else { Sum::unknown(1.0) }).collect();
        let event = |((total, fact), &truth): ((Count<'a>, &'a Fact), &Option<f64>)| Event {
            total,
            unit: fact.unit.as_deref(),
            status: total.status(),
            reason: fact.unsupported.as_deref(),
            user_only: fact.is_user_only,
            truth,
        };
        let interval = |start: &mut Nanos, (end, sums): (Nanos, Vec<Sum>)| {
            Some(Interval { start_ns: std::mem::replace(start, end).0, end_ns: end.0, events: counts(facts, &sums) })
        };
        Document {
            version: 1,
            program,
            wall_ns: counted.wall.0,
            method,
            schedule: counted.slots.map(|_| policy),
            slots: counted.slots,
            events: counts(facts, &totals).into_iter().zip(facts).zip(&counted.truths).map(event).collect(),
            metrics: metrics(facts, &totals, counted.wall),
            intervals: intervals.scan(Nanos::ZERO, interval).collect(),
            threads: counted.threads.iter().map(|thread| thread_counts(thread, facts, &totals)).collect(),
        }
    }
}

//! `stat`: counts a program to its end, and hands out each slice as it comes.

use std::process::ExitStatus;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use contend_trace::counters::{Event as Slice, Fact};
use contend_trace::{Nanos, Pid};

use super::Options;
use super::bank::{Bank, Row};
use super::launcher::aside;
use super::threads::{Thread, Threads};
use crate::host::clock::{self, Clock};
use crate::host::scheduling::{ManyDescriptors, Punctual};
use crate::launch::launch;
use crate::perf::Refusal;
use crate::pmu::{Catalog, Linux};
use crate::signals::Signals;
use crate::subject::{Subject, sleep};
use crate::{Error, Target, attach};

/// A slice is this part of the run so far, so that every event sees the start, where much happens only once.
const YOUTH: u64 = 32;
const SHORTEST_SLICE: Nanos = Nanos::micros(200);
const USUAL_SLICE: Nanos = Nanos::millis(10);
/// With nothing to switch, readings only show whether the kernel has begun to multiplex.
const RESTFUL_SLICE: Nanos = Nanos::millis(100);
/// A slice lasts this many times as long as ending one takes, which grows with the program's threads.
const THRIFT: f64 = 200.0;
/// Until this age, short slices may cost more.
const GRACE: Nanos = Nanos::millis(250);

pub struct Run<'a> {
    pub options: &'a Options,
    pub target: &'a Target,
    pub interval: Option<Duration>,
    /// A fixed length for the slices.
    pub slice: Option<Duration>,
    pub duration: Option<Duration>,
}

pub enum Step {
    /// Comes first.
    Began(Vec<Fact>),
    Slice(Slice),
    IntervalEnded(Nanos),
}

pub struct Counted {
    /// None for a process that was attached to.
    pub status: Option<ExitStatus>,
    pub wall: Nanos,
    /// How many events counted at once, if some took turns.
    pub slots: Option<usize>,
    /// For each event, its full count if [`Options::verify`] asked for one.
    pub truths: Vec<Option<f64>>,
    pub threads: Vec<Thread>,
}

fn nanos(duration: Duration) -> Nanos {
    Nanos(duration.as_nanos() as u64)
}

impl Run<'_> {
    /// `cost` is the time that ending a slice takes.
    fn slice_length(&self, bank: &Bank, now: Nanos, cost: f64) -> Nanos {
        let affordable = Nanos((THRIFT * cost * (now.as_f64() / GRACE.as_f64()).min(1.0)) as u64);
        match (bank.slots, self.slice) {
            (_, Some(fixed)) => nanos(fixed),
            (None, _) if !self.options.per_thread => RESTFUL_SLICE.max(affordable),
            (None, _) => USUAL_SLICE,
            (Some(_), _) => Nanos(now.0 / YOUTH).clamp(SHORTEST_SLICE, USUAL_SLICE).max(affordable),
        }
    }
}

pub fn count(run: &Run<'_>, mut take: impl FnMut(Step)) -> Result<Counted, Error> {
    let doorbell = AtomicU32::new(0);
    let (mut signals, options) = (Signals::catch(&doorbell, false), run.options.clone());
    let (mut program, (mut bank, mut threads, clock), _launcher) = match run.target {
        Target::Command { program, arguments } => {
            signals.post_witness();
            let (program, arguments) = (program.clone(), arguments.clone());
            let (child, opened, launcher) = aside(move || {
                let bank = Bank::open(Linux, &Catalog::host(), &options, None)?;
                let threads =
                    options.per_thread.then(|| ManyDescriptors::during(|| Threads::follow_children(&bank))).transpose();
                let threads = threads
                    .map_err(|error| Error::Setup(format!("cannot count per thread: {}", Refusal(error).reason())))?;
                let clock = Clock::start(false);
                Ok((launch(&program, &arguments, None)?, (bank, threads, clock)))
            })?;
            (Subject { root: Pid(child.id()), child: Some(child), status: None }, opened, Some(launcher))
        }
        &Target::Process(pid) => {
            let (root, tids) = (Pid(pid), attach::tids(Pid(pid))?);
            let bank = Bank::open(Linux, &Catalog::host(), &options, Some(&tids))?;
            let threads = options.per_thread.then(|| Threads::attach(root, &tids));
            (Subject { root, child: None, status: None }, (bank, threads, Clock::start(false)), None)
        }
    };
    let (_punctual, _descriptors) = (Punctual::new(), ManyDescriptors::new());
    take(Step::Began(bank.facts()));
    let never = Nanos(u64::MAX);
    let (interval, limit) = (run.interval.map_or(never, nanos), run.duration.map_or(never, nanos));
    let (mut interval_end, mut now, mut cost) = (interval, Nanos::ZERO, 0.0);
    loop {
        let slice_end = (now + run.slice_length(&bank, now, cost)).min(interval_end).min(limit);
        sleep(&doorbell, slice_end - clock.now());
        let (is_last, before) = (program.has_ended(&mut signals)?, clock::own_cpu_time());
        now = clock.now();
        let slice = bank.turn(now);
        cost += ((clock::own_cpu_time() - before).as_f64() - cost) / 8.0;
        slice.into_iter().for_each(|slice| take(Step::Slice(slice)));
        if run.interval.is_some() && (now >= interval_end.min(limit) || is_last) {
            take(Step::IntervalEnded(now));
            interval_end = interval.times(now.0 / interval.0 + 1);
        }
        if is_last || now >= limit {
            break;
        }
        threads.iter_mut().for_each(Threads::drain);
    }
    let truth = |row: &Row<Linux>| Some(row.truth.as_ref()?.read()?.value as f64 * row.line.event.scale);
    let (truths, slots) = (bank.rows.iter().map(truth).collect(), bank.slots);
    let threads = threads.map_or(Vec::new(), |threads| threads.finish(&bank));
    drop(bank);
    // Only the counting has a set length. The program goes on to its own end.
    while program.child.is_some() && !program.has_ended(&mut signals)? {
        sleep(&doorbell, Nanos::millis(1000));
    }
    Ok(Counted { status: program.status, wall: now, slots, truths, threads })
}

//! Shares out the time for which context switches were not recorded.

use contend_trace::{Event, Nanos, What};

use crate::statistics::ratio;
use crate::timeline::{State, Timeline, Times};

/// Seen time stands for unseen time only if there is at least this much of it, as a share.
const LEAST_SEEN: f64 = 0.02;
/// The kernel's totals lag by up to a scheduler tick, so they say little about less time than this.
const LEAST_UNSEEN: Nanos = Nanos::millis(20);

/// How unknown time divides. The rest is blocked.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mix {
    pub running: f64,
    pub runnable: f64,
}

/// The kernel's totals for a thread, beside the timeline's at the same moment.
#[derive(Clone, Copy, Default)]
pub struct Reading {
    pub running: Nanos,
    pub runnable: Nanos,
    pub times: Times,
}

impl Reading {
    /// If the event, which the timeline has just taken, tells its thread's totals.
    pub fn of(event: &Event, timeline: &Timeline) -> Option<Reading> {
        let (running, runnable) = match &event.what {
            What::Start { parent: Some(_), .. } if event.time > Nanos::ZERO => (Nanos::ZERO, Nanos::ZERO),
            What::Usage(usage) => (usage.running, usage.runnable),
            _ => return None,
        };
        Some(Reading { running, runnable, times: timeline.thread(event.tid)?.lane.times(event.time) })
    }
}

impl Mix {
    /// The unknown time was like the rest.
    pub fn like(times: &Times) -> Option<Mix> {
        let [running, runnable, blocked, unknown] =
            [State::Running, State::Runnable, State::Blocked, State::Unknown].map(|state| times.of(state).as_f64());
        let seen = running + runnable + blocked;
        (seen >= LEAST_SEEN * unknown).then(|| Mix { running: ratio(running, seen), runnable: ratio(runnable, seen) })
    }

    /// The unknown time between two readings has whatever the kernel counted and the timeline did not. They must span
    /// a good part of the `wanted` time.
    pub fn between(first: &Reading, last: &Reading, wanted: Nanos) -> Option<Mix> {
        let times = last.times - first.times;
        let unknown = times.of(State::Unknown);
        let share = |counted: Nanos, seen: Nanos| ratio((counted - seen).as_f64(), unknown.as_f64()).min(1.0);
        let running = share(last.running - first.running, times.of(State::Running) + times.of(State::Held));
        let runnable = share(last.runnable - first.runnable, times.of(State::Runnable)).min(1.0 - running);
        (unknown >= LEAST_UNSEEN && unknown.times(2) >= wanted).then_some(Mix { running, runnable })
    }

    /// The same total, with nothing unknown.
    pub fn fill(self, mut times: Times) -> Times {
        let unknown = times.of(State::Unknown);
        for (state, share) in [(State::Running, self.running), (State::Runnable, self.runnable), (State::Blocked, 1.0)]
        {
            let part = if share < 1.0 { Nanos((unknown.as_f64() * share) as u64) } else { unknown };
            times.rebook(State::Unknown, state, part.min(times.of(State::Unknown)));
        }
        times
    }
}

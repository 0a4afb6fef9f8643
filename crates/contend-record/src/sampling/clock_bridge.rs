//! Converts times from perf's own clock, which buffered PEBS records bear, to the recording's.
//!
//! No call reads that clock, and a guest is not told its rate. So the recorder causes a record of its own, by setting
//! its name, between two readings of the recording's clock.

use std::io;

use contend_trace::{Nanos, Tid};
use perf_event_open_sys::bindings as sys;

use crate::host::clock::Clock;
use crate::perf::record::{self, Layout};
use crate::perf::{self, Event, Ring};

/// Two readings further apart than this had a preemption between them.
const TIGHT: Nanos = Nanos::micros(30);

pub struct ClockBridge {
    _event: Event,
    ring: Ring,
    layout: Layout,
    /// One moment on perf's clock and on the recording's.
    pair: Option<(u64, Nanos)>,
}

impl ClockBridge {
    pub fn open() -> io::Result<ClockBridge> {
        let mut attributes = perf::recording_attributes(sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_DUMMY.into());
        attributes.set_use_clockid(0);
        attributes.set_comm(1);
        let event = Event::open(&attributes, Some(Tid(0)), None, None)?;
        Ok(ClockBridge { ring: Ring::map(&event, 1)?, _event: event, layout: Layout::of(&attributes), pair: None })
    }

    /// The clocks drift apart, so this is done every round.
    pub fn pair(&mut self, clock: &Clock) {
        let (name, mut bytes) = (rustix::thread::name().unwrap_or_default(), Vec::new());
        let (before, _, after) = (clock.now(), rustix::thread::set_name(&name), clock.now());
        self.ring.drain(&mut bytes);
        let time = record::split(&bytes, 0).last().and_then(|range| self.layout.time(&bytes[range]));
        if let Some(time) = time.filter(|_| after < before + TIGHT || self.pair.is_none()) {
            self.pair = Some((time, Nanos(before.0.midpoint(after.0))));
        }
    }

    pub fn convert(&self, time: u64) -> Nanos {
        let (theirs, ours) = self.pair.unwrap_or_default();
        Nanos(ours.0.saturating_add_signed(time.wrapping_sub(theirs) as i64))
    }
}

//! Counts page faults finely enough to lay them to single requests, for when timing each would cost too much.

use std::io;

use contend_trace::sampling::Observation;
use contend_trace::{What, kernel};
use perf_event_open_sys::bindings as sys;

use crate::perf::record::Body;
use crate::perf::{self, Batch, Channel, Scope};
use crate::scene::Scene;

/// A prime, at which a record adds about a hundredth to the faults' own time.
const PERIOD: u32 = 31;
const RING_PAGES: usize = 8;

pub struct FaultCount {
    channel: Channel,
    is_on: bool,
}

impl FaultCount {
    pub fn open(scope: Scope<'_>) -> io::Result<FaultCount> {
        let mut attributes = perf::recording_attributes(sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_PAGE_FAULTS.into());
        attributes.sample_period = PERIOD.into();
        Ok(FaultCount { channel: Channel::open(&[attributes.into()], scope, RING_PAGES)?, is_on: true })
    }

    /// It is on at first, since a program's first requests come before the recorder knows that it has any. Returns how
    /// full the fullest ring was.
    pub fn drain(&mut self, batch: &mut Batch, scene: &mut Scene) -> f64 {
        let is_wanted = scene.sink.wants_detail();
        self.channel.drain(batch);
        let mut records = 0;
        for (_, record) in batch.records().filter(|(_, record)| matches!(record.body, Body::Sample(_))) {
            let time = scene.clock.of_kernel(record.time);
            records += 1;
            if is_wanted && scene.program.id_at(record.pid, time).is_some() {
                scene.sink.event(time, record.tid, What::Kernel(kernel::Event::Faults { count: PERIOD }));
            }
        }
        scene.budget.note_events(Observation::KernelRecord, records);
        if std::mem::replace(&mut self.is_on, is_wanted) != is_wanted {
            self.channel.switch(0, is_wanted);
        }
        batch.fullness
    }
}

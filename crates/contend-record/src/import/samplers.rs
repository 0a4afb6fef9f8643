//! What each of an imported file's events means.

use contend_trace::Definition;
use contend_trace::sampling::{Fact, Observation, Sampler, SamplerId};
use perf_event_open_sys::bindings as sys;

use super::description::{Description, Event};
use crate::perf::Attributes;
use crate::sampling::chosen::{Pace, Scribe};
use crate::sampling::setup::is_clock;
use crate::sink::Sink;

const TYPICAL_CYCLES_PER_NANOSECOND: f64 = 3.0;

/// perf adds such an event to carry the records that are not samples.
pub fn is_dummy(attributes: &Attributes) -> bool {
    (attributes.type_, attributes.config) == (sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_DUMMY.into())
}

/// Enters an event in the recording. Only one kind stands for running time, or that would be counted twice.
pub fn scribe(description: &Description, index: usize, timekeeper: &mut Option<(u32, u32)>, sink: &mut Sink) -> Scribe {
    let event @ Event { attributes, .. } = &description.events[index];
    // On a hybrid processor the upper half of the config names the kind of core.
    let (kind, has_rate) = ((attributes.type_, attributes.config as u32), attributes.freq() == 1);
    let pace = match kind {
        _ if is_clock(attributes) => Pace::PerEvent(1.0),
        (sys::PERF_TYPE_HARDWARE, sys::PERF_COUNT_HW_CPU_CYCLES) => {
            Pace::PerEvent(1.0 / description.cycles_per_nanosecond.unwrap_or(TYPICAL_CYCLES_PER_NANOSECOND))
        }
        _ => Pace::None,
    };
    let pace = if pace != Pace::None && *timekeeper.get_or_insert(kind) == kind { pace } else { Pace::None };
    let mechanism = match attributes.type_ {
        _ if is_clock(attributes) => Observation::ClockSample,
        sys::PERF_TYPE_SOFTWARE | sys::PERF_TYPE_TRACEPOINT | sys::PERF_TYPE_BREAKPOINT => Observation::SoftwareSample,
        _ if attributes.precise_ip() > 0 || description.is_ibs(event) => Observation::PreciseSample,
        _ => Observation::CounterSample,
    };
    let (id, period) = (SamplerId(index as u32), (!has_rate).then_some(attributes.sample_period));
    sink.define(Definition::Sampling(Fact::Sampler(id, Sampler { event: description.name(event), mechanism, period })));
    Scribe::new(id, period.unwrap_or(1), pace, !event.layout.has(sys::PERF_SAMPLE_STACK_USER))
}

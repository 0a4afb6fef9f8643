//! The places in the kernel that each topic listens to.

use contend_trace::kernel::Topic;
use perf_event_open_sys::bindings as sys;

use super::format::Field;
use crate::host::read_setting;
use crate::perf::{self, Attributes};
use crate::pmu::Tracefs;

/// The interrupts that have no handler of the usual kind, under the names that users know. Only x86 has these.
const VECTORS: [(&str, &str); 3] =
    [("local_timer", "timer"), ("call_function", "cross-CPU call"), ("call_function_single", "cross-CPU call")];

#[derive(Clone, Copy)]
pub enum Hook {
    FaultStart,
    FaultEnd { is_major: bool },
    Waking { woken: Field },
    Switch { state: Field, next: Field, next_name: Field },
    Transfer { device: Field, sector: Field, sectors: Field, letters: Field },
    HandlerStart { name: Field },
    VectorStart(&'static str),
    HardEnd,
    SoftStart { vector: Field },
    SoftEnd,
    CallStart { number: Field },
    CallEnd { result: Field },
}

fn every_hit(type_: u32, config: u64, field: u32) -> Attributes {
    let mut attributes = perf::recording_attributes(type_, config);
    attributes.sample_type |= u64::from(sys::PERF_SAMPLE_ID | field);
    attributes.sample_period = 1;
    attributes
}

/// The kernel counts a fault as it begins, and again by its kind once it is served. Neither count needs privilege.
pub fn faults() -> Vec<(Hook, Attributes)> {
    [
        (Hook::FaultStart, sys::PERF_COUNT_SW_PAGE_FAULTS),
        (Hook::FaultEnd { is_major: false }, sys::PERF_COUNT_SW_PAGE_FAULTS_MIN),
        (Hook::FaultEnd { is_major: true }, sys::PERF_COUNT_SW_PAGE_FAULTS_MAJ),
    ]
    .map(|(hook, count)| {
        (hook, every_hit(sys::PERF_TYPE_SOFTWARE, count.into(), sys::PERF_SAMPLE_ADDR | sys::PERF_SAMPLE_IP))
    })
    .into()
}

/// None if this kernel lacks one of the topic's tracepoints or fields.
pub fn tracepoints(topic: Topic, tracefs: &Tracefs) -> Option<Vec<(Hook, Attributes)>> {
    type Fields<'a> = &'a dyn Fn(&str) -> Option<Field>;
    let hook = |name: &str, hook: &dyn Fn(Fields<'_>) -> Option<Hook>| {
        let format = read_setting(tracefs.folder(name).join("format"))?;
        let mut attributes = every_hit(sys::PERF_TYPE_TRACEPOINT, tracefs.id(name)?, sys::PERF_SAMPLE_RAW);
        attributes.set_exclude_kernel(0);
        Some((hook(&|field| Field::find(&format, field))?, attributes))
    };
    Some(match topic {
        Topic::Faults => faults(),
        Topic::WakeUps => vec![
            hook("sched:sched_waking", &|field| Some(Hook::Waking { woken: field("pid")? }))?,
            hook("sched:sched_switch", &|field| {
                Some(Hook::Switch {
                    state: field("prev_state")?,
                    next: field("next_pid")?,
                    next_name: field("next_comm")?,
                })
            })?,
        ],
        Topic::BlockIo => vec![hook("block:block_bio_queue", &|field| {
            let [device, sector, sectors, letters] = ["dev", "sector", "nr_sector", "rwbs"].map(field);
            Some(Hook::Transfer { device: device?, sector: sector?, sectors: sectors?, letters: letters? })
        })?],
        Topic::Interrupts => {
            let vectors = VECTORS.iter().filter_map(|(vector, name)| {
                Some([
                    hook(&format!("irq_vectors:{vector}_entry"), &|_| Some(Hook::VectorStart(name)))?,
                    hook(&format!("irq_vectors:{vector}_exit"), &|_| Some(Hook::HardEnd))?,
                ])
            });
            let handlers = [
                hook("irq:irq_handler_entry", &|field| Some(Hook::HandlerStart { name: field("name")? }))?,
                hook("irq:irq_handler_exit", &|_| Some(Hook::HardEnd))?,
                hook("irq:softirq_entry", &|field| Some(Hook::SoftStart { vector: field("vec")? }))?,
                hook("irq:softirq_exit", &|_| Some(Hook::SoftEnd))?,
            ];
            handlers.into_iter().chain(vectors.flatten()).collect()
        }
        Topic::SystemCalls => vec![
            hook("raw_syscalls:sys_enter", &|field| Some(Hook::CallStart { number: field("id")? }))?,
            hook("raw_syscalls:sys_exit", &|field| Some(Hook::CallEnd { result: field("ret")? }))?,
        ],
    })
}

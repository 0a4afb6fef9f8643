//! The events of every recording: context switches, mappings, thread lives, samples and faults.
//!
//! None of them needs privilege at `perf_event_paranoid` 2.

use contend_trace::{Nanos, Tid};
use perf_event_open_sys::bindings as sys;
use rustix::process::{Resource, getrlimit};

use super::{Attributes, Batch, Channel, REGISTER_MASK, Refusal, Scope, recording_attributes};
use crate::host::topology;

pub const SAMPLE_PERIOD: Nanos = Nanos(997_000);
/// A prime, so that faults in a loop are not always sampled at the same point of it.
pub const FAULT_PERIOD: u32 = 401;
const RING_PAGES: usize = 128;
const TIGHT_BYTES: u64 = 256 << 10;
const KINDS: [Kind; 4] = [Kind::Tracker, Kind::Switches, Kind::Samples, Kind::Faults];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Mappings, names, forks and exits. Always on.
    Tracker,
    Switches,
    /// Off until switched on, like `Faults`.
    Samples,
    Faults,
    /// Accesses to the eight bytes at this address.
    Watch(u64),
}

impl Kind {
    pub fn attributes(self) -> Attributes {
        let mut attributes = recording_attributes(sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_DUMMY.into());
        attributes.sample_type |=
            u64::from(sys::PERF_SAMPLE_ADDR | sys::PERF_SAMPLE_REGS_USER | sys::PERF_SAMPLE_STACK_USER);
        attributes.sample_regs_user = REGISTER_MASK;
        attributes.sample_stack_user = if self == Kind::Samples { 8192 } else { 1024 };
        attributes.set_disabled((!matches!(self, Kind::Tracker | Kind::Switches)).into());
        match self {
            Kind::Tracker => {
                attributes.set_mmap(1);
                attributes.set_mmap2(1);
                attributes.set_comm(1);
                attributes.set_comm_exec(1);
                attributes.set_task(1);
            }
            Kind::Switches => attributes.set_context_switch(1),
            Kind::Samples => {
                (attributes.config, attributes.sample_period) = (sys::PERF_COUNT_SW_CPU_CLOCK.into(), SAMPLE_PERIOD.0)
            }
            Kind::Faults => {
                (attributes.config, attributes.sample_period) =
                    (sys::PERF_COUNT_SW_PAGE_FAULTS.into(), FAULT_PERIOD.into())
            }
            Kind::Watch(address) => {
                (attributes.type_, attributes.config, attributes.sample_period) = (sys::PERF_TYPE_BREAKPOINT, 0, 1);
                (attributes.bp_type, attributes.bp_addr, attributes.bp_len) = (sys::HW_BREAKPOINT_RW, address, 8);
            }
        }
        attributes
    }
}

pub struct Kernel {
    channel: Channel,
    /// Those that were attached to, if any.
    threads: Option<Vec<Tid>>,
    wanted_pages: usize,
}

impl Kernel {
    /// Observes the threads in `scope`. `leaves_room` is for the rings of an event that the user chose.
    pub fn open(scope: Scope<'_>, leaves_room: bool) -> Result<Kernel, Refusal> {
        // A full ring takes all that the kernel grants for each CPU. Any more comes out of the limit on locked memory.
        let room =
            getrlimit(Resource::Memlock).current.map(|bytes| bytes / topology::online_cpus().len().max(1) as u64);
        let wanted_pages =
            if leaves_room && room.is_some_and(|room| room <= TIGHT_BYTES) { RING_PAGES / 2 } else { RING_PAGES };
        let threads = if let Scope::Threads(tids) = scope { Some(tids.to_vec()) } else { None };
        let open = |more_fields: u32| {
            let with_more =
                |own: Attributes| Attributes { sample_type: own.sample_type | u64::from(more_fields), ..own };
            Channel::open(&KINDS.map(|kind| with_more(kind.attributes()).into()), scope, wanted_pages)
        };
        // Linux 5.11 and later tell whether a faulting page was there.
        let channel = open(sys::PERF_SAMPLE_DATA_PAGE_SIZE).or_else(|_| open(0)).map_err(Refusal)?;
        Ok(Kernel { channel, threads, wanted_pages })
    }

    /// For opening more events on the same threads.
    pub fn scope(&self) -> Scope<'_> {
        self.threads.as_deref().map_or(Scope::Children, Scope::Threads)
    }

    /// What was granted only in part.
    pub fn shortfall(&self) -> Option<String> {
        match (self.channel.threads_missed, self.channel.ring_size()) {
            (missed @ 1.., _) => Some(format!("{missed} threads: too few file descriptors. Raise ulimit -n.")),
            (_, bytes) if bytes < self.wanted_pages * 4096 => Some(format!(
                "Room for bursts of samples: locked memory allows only {} KiB per CPU. Raise ulimit -l.",
                bytes >> 10
            )),
            _ => None,
        }
    }

    pub fn switch(&self, kind: Kind, on: bool) {
        KINDS.iter().position(|own| *own == kind).into_iter().for_each(|request| self.channel.switch(request, on));
    }

    pub fn drain(&mut self, batch: &mut Batch) {
        self.channel.drain(batch);
    }
}

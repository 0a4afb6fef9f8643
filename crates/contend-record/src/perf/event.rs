//! The kinds of perf event that the recorder opens.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use contend_trace::Cpu;
use perf_event_open_sys::bindings as sys;
use perf_event_open_sys::{ioctls, perf_event_open};

use super::record::{REGISTER_MASK, SAMPLE_FIELDS};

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

pub struct Event(pub OwnedFd);

impl Event {
    /// A `tid` of zero means this thread.
    pub fn open(kind: Kind, tid: u32, cpu: Option<Cpu>) -> io::Result<Event> {
        let mut attributes = sys::perf_event_attr {
            type_: sys::PERF_TYPE_SOFTWARE,
            size: size_of::<sys::perf_event_attr>() as u32,
            config: sys::PERF_COUNT_SW_DUMMY.into(),
            sample_type: SAMPLE_FIELDS,
            sample_regs_user: REGISTER_MASK,
            sample_stack_user: 8192,
            clockid: libc::CLOCK_MONOTONIC,
            ..Default::default()
        };
        attributes.set_inherit(cpu.is_some().into());
        attributes.set_exclude_kernel(1);
        attributes.set_exclude_hv(1);
        attributes.set_sample_id_all(1);
        attributes.set_use_clockid(1);
        // The recorder polls, so the kernel need never wake it.
        attributes.set_watermark(1);
        attributes.wakeup_watermark = u32::MAX;
        attributes.set_disabled((!matches!(kind, Kind::Tracker | Kind::Switches)).into());
        match kind {
            Kind::Tracker => {
                attributes.set_mmap(1);
                attributes.set_mmap2(1);
                attributes.set_comm(1);
                attributes.set_comm_exec(1);
                attributes.set_task(1);
            }
            Kind::Switches => attributes.set_context_switch(1),
            Kind::Samples => {
                (attributes.config, attributes.sample_period) =
                    (sys::PERF_COUNT_SW_CPU_CLOCK.into(), super::SAMPLE_PERIOD.0)
            }
            Kind::Faults => {
                (attributes.config, attributes.sample_period) =
                    (sys::PERF_COUNT_SW_PAGE_FAULTS.into(), super::FAULT_PERIOD.into());
                attributes.sample_stack_user = 1024;
            }
            Kind::Watch(address) => {
                (attributes.type_, attributes.config, attributes.sample_period) = (sys::PERF_TYPE_BREAKPOINT, 0, 1);
                (attributes.bp_type, attributes.bp_addr, attributes.bp_len) = (sys::HW_BREAKPOINT_RW, address, 8);
                attributes.sample_stack_user = 1024;
            }
        }
        let cpu = cpu.map_or(-1, |cpu| cpu.0 as i32);
        // SAFETY: the attributes are valid and carry their size.
        match unsafe { perf_event_open(&mut attributes, tid as i32, cpu, -1, sys::PERF_FLAG_FD_CLOEXEC.into()) } {
            // SAFETY: the descriptor is new, and so ours alone.
            descriptor @ 0.. => Ok(Event(unsafe { OwnedFd::from_raw_fd(descriptor) })),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// Sends this event's records to the ring of `owner`.
    pub fn write_to(&self, owner: &Event) -> io::Result<()> {
        // SAFETY: both descriptors are perf events.
        match unsafe { ioctls::SET_OUTPUT(self.0.as_raw_fd(), owner.0.as_raw_fd()) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// Also switches every inherited copy.
    pub fn switch(&self, on: bool) {
        let request = if on { ioctls::ENABLE } else { ioctls::DISABLE };
        // SAFETY: the descriptor is a perf event.
        unsafe { request(self.0.as_raw_fd(), 0) };
    }

    /// Switches the event on until it has fired this often.
    pub fn allow(&self, hits: i32) {
        // SAFETY: the descriptor is a perf event.
        unsafe { ioctls::REFRESH(self.0.as_raw_fd(), hits) };
    }
}

//! One perf event: the only place where `perf_event_open` and its ioctls are called.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use contend_trace::{Cpu, Tid};
use perf_event_open_sys::bindings as sys;
use perf_event_open_sys::{ioctls, perf_event_open};

pub type Attributes = sys::perf_event_attr;

/// An event of the user's level only, which needs no privilege.
pub fn attributes(type_: u32, config: u64) -> Attributes {
    let mut attributes = Attributes { type_, config, size: size_of::<Attributes>() as u32, ..Default::default() };
    attributes.set_exclude_kernel(1);
    attributes.set_exclude_hv(1);
    attributes
}

/// The same, for an event that writes records. They bear their thread, and their time on the recording's clock.
pub fn recording_attributes(type_: u32, config: u64) -> Attributes {
    let mut attributes = attributes(type_, config);
    attributes.sample_type = (sys::PERF_SAMPLE_TID | sys::PERF_SAMPLE_TIME).into();
    attributes.set_sample_id_all(1);
    attributes.set_use_clockid(1);
    attributes.clockid = libc::CLOCK_MONOTONIC;
    // The recorder polls, so the kernel need never wake it.
    attributes.set_watermark(1);
    attributes.wakeup_watermark = u32::MAX;
    attributes
}

/// As a file stores them. Those of an older kernel are shorter, and the rest is then zero.
pub fn attributes_from(bytes: &[u8]) -> Attributes {
    let mut whole = [0; size_of::<Attributes>()];
    whole.iter_mut().zip(bytes).for_each(|(to, from)| *to = *from);
    // SAFETY: the attributes are nothing but integers.
    unsafe { std::mem::transmute(whole) }
}

pub struct Event(pub OwnedFd);

fn checked(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

impl Event {
    /// A `tid` of zero means this thread, and none means every thread. No `cpu` means any.
    pub fn open(
        attributes: &Attributes,
        tid: Option<Tid>,
        cpu: Option<Cpu>,
        leader: Option<&Event>,
    ) -> io::Result<Event> {
        let (tid, cpu) = (tid.map_or(-1, |tid| tid.0 as i32), cpu.map_or(-1, |cpu| cpu.0 as i32));
        let leader = leader.map_or(-1, |leader| leader.0.as_raw_fd());
        let mut attributes = Attributes { size: size_of::<Attributes>() as u32, ..*attributes };
        // SAFETY: the attributes are valid and carry their size. The descriptor is new, and so ours alone.
        unsafe {
            let descriptor = perf_event_open(&mut attributes, tid, cpu, leader, sys::PERF_FLAG_FD_CLOEXEC.into());
            Ok(Event(OwnedFd::from_raw_fd(checked(descriptor)?)))
        }
    }

    /// Sends this event's records to the ring of `owner`.
    pub fn write_to(&self, owner: &Event) -> io::Result<()> {
        // SAFETY: both descriptors are perf events.
        checked(unsafe { ioctls::SET_OUTPUT(self.0.as_raw_fd(), owner.0.as_raw_fd()) }).map(drop)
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

    /// What its records and readings call it.
    pub fn id(&self) -> io::Result<u64> {
        let mut id = 0;
        // SAFETY: the descriptor is a perf event, and the kernel writes one word.
        checked(unsafe { ioctls::ID(self.0.as_raw_fd(), &mut id) }).map(|_| id)
    }

    /// Reads the count, laid out as `read_format` asked. Returns how many words were filled.
    pub fn read(&self, words: &mut [u64]) -> io::Result<usize> {
        // SAFETY: the kernel writes no more than the slice holds, and any bytes make valid words.
        let bytes = unsafe { libc::read(self.0.as_raw_fd(), words.as_mut_ptr().cast(), size_of_val(words)) };
        checked(bytes as i32).map(|bytes| bytes as usize / 8)
    }
}

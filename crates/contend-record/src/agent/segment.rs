//! The shared memory of one recording.

#![allow(unsafe_code)]

use std::io;
use std::sync::atomic::Ordering::{Relaxed, Release};

use contend_abi::{MAX_THREADS, Session};
use contend_symbols::Binary;
use contend_trace::Nanos;
use rustix::process::{Resource, getrlimit};

use crate::Options;
use crate::host::clock::Clock;
use crate::host::read_setting;
use crate::translation::shared_memory::{self, SharedMemory};

pub struct Segment {
    memory: SharedMemory,
    pub capacity: usize,
    has_call_rings: bool,
}

impl Segment {
    /// On failure, the line for the list of what is missing.
    pub fn create(needs_call_rings: bool) -> Result<Segment, String> {
        // Every process maps all of it, which must not eat into a limit on address space.
        let room = getrlimit(Resource::As).current.map_or(usize::MAX, |limit| limit as usize / 64);
        let mut failure = io::Error::from(io::ErrorKind::OutOfMemory);
        // Where room is short, markers go before threads do, unless `--probe` needs the same rings.
        let sizes = [MAX_THREADS, 512, 64, 8].map(|threads| (threads, needs_call_rings));
        let sizes = [(MAX_THREADS, true), (512, true)].into_iter().chain(sizes);
        for (capacity, has_call_rings) in sizes.filter(|&(threads, rings)| Session::bytes(threads, rings) <= room) {
            match Segment::with_capacity(capacity, has_call_rings) {
                Ok(segment) => return Ok(segment),
                Err(error) => failure = error,
            }
        }
        Err(format!(
            "Lock waits and solo windows: no System V shared memory ({failure}). Raise kernel.shmmax and ulimit -v."
        ))
    }

    fn with_capacity(capacity: usize, has_call_rings: bool) -> io::Result<Segment> {
        let memory = SharedMemory::create(Session::bytes(capacity, has_call_rings))?;
        let segment = Segment { memory, capacity, has_call_rings };
        shared_memory::hold(&segment.session().header().lifeline);
        Ok(segment)
    }

    pub fn session(&self) -> Session<'_> {
        // SAFETY: the mapping has this size, and lasts as long as `self`.
        unsafe { Session::at(self.memory.base(), self.capacity, self.has_call_rings) }
    }

    /// Fills in the header, and returns the value of the session variable.
    pub fn open(&self, options: &Options, clock: &Clock, vdso: Option<&Binary>) -> Option<String> {
        let header = self.session().header();
        if !clock.uses_cycles() {
            header.kernel_clock_offset.store(vdso?.symbol_address("__vdso_clock_gettime")?.0, Relaxed);
        }
        header.thread_capacity.store(self.capacity as u32, Relaxed);
        header.has_call_rings.store(self.has_call_rings.into(), Relaxed);
        header.probes_calls.store((!options.probes.is_empty()).into(), Relaxed);
        header.wants_detail.store((!options.probes.is_empty()).into(), Relaxed);
        header.follows_tasks.store((self.has_call_rings && !options.marks.ignores_schedulers).into(), Relaxed);
        header.is_stopped.store(options.marks.starts_paused.into(), Relaxed);
        for (group, texts) in options.marks.groups_off.iter().filter_map(|group| Some((group, self.session().texts()?)))
        {
            texts.gate_of(group.as_bytes()).inspect(|gate| gate.store(0, Relaxed));
        }
        header.ticks_per_microsecond.store(clock.ticks_in(Nanos::micros(1)), Relaxed);
        let nonce = fastrand::u64(1..);
        header.nonce.store(nonce, Release);
        Some(format!("{}:{nonce}:{}", self.memory.id(), seccomp_depth("self")))
    }

    /// Tells the agents that nobody is listening any more.
    pub fn close(&self) {
        shared_memory::let_go(&self.session().header().lifeline);
    }
}

/// A process's seccomp mode plus its number of filters.
pub fn seccomp_depth(pid: impl std::fmt::Display) -> u64 {
    let status = read_setting(format!("/proc/{pid}/status")).unwrap_or_default();
    status
        .lines()
        .filter(|line| line.starts_with("Seccomp"))
        .filter_map(|line| line.split_once(':')?.1.trim().parse::<u64>().ok())
        .sum()
}

impl Drop for Segment {
    fn drop(&mut self) {
        self.close();
    }
}

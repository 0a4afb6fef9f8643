//! The kernel's level: context switches, mappings, thread lives, samples and faults, through `perf_event_open`.
//!
//! Inherited events can be mapped only per CPU, so there is one ring for each, shared by every event on that CPU.
//! Nothing here needs privilege at `perf_event_paranoid` 2.

mod event;
pub mod record;
mod ring;
pub mod watch;

use std::io;
use std::ops::Range;

use contend_trace::{Cpu, Nanos};

use crate::host::{read_setting, topology};
use event::Event;
pub use event::Kind;
use ring::Ring;

pub const SAMPLE_PERIOD: Nanos = Nanos(997_000);
/// A prime, so that faults in a loop are not always sampled at the same point of it.
pub const FAULT_PERIOD: u32 = 401;
const RING_PAGES: usize = 128;

pub struct Kernel {
    rings: Vec<(Cpu, Ring)>,
    events: Vec<(Kind, Event)>,
    /// Threads of an attached process for which there were no descriptors.
    threads_missed: usize,
}

/// Why the kernel's level is not available.
pub struct Refusal(io::Error);

impl Refusal {
    pub fn reason(&self) -> String {
        let paranoid = read_setting("/proc/sys/kernel/perf_event_paranoid").and_then(|level| level.parse::<i32>().ok());
        match (self.0.raw_os_error(), paranoid) {
            (Some(libc::EACCES), Some(level @ 3..)) => {
                format!("kernel.perf_event_paranoid is {level}. Set it to 2 with sysctl.")
            }
            (Some(libc::EACCES), _) => {
                "perf_event_open was denied. Run as the program's user, with kernel.perf_event_paranoid at 2 or less."
                    .into()
            }
            (Some(libc::EPERM), _) => {
                "a seccomp filter refuses perf_event_open. In Docker, add --cap-add PERFMON.".into()
            }
            (Some(libc::ENOSYS | libc::ENODEV | libc::ENOENT), _) => {
                "this kernel or sandbox has no perf_event_open. Use one built with CONFIG_PERF_EVENTS.".into()
            }
            (Some(libc::EMFILE | libc::ENFILE), _) => "too few file descriptors. Raise ulimit -n.".into(),
            (Some(libc::ENOMEM), _) => "no locked memory is left for the kernel's buffers. Raise ulimit -l.".into(),
            _ => format!("perf_event_open failed ({}). Linux 4.17 or later is needed.", self.0),
        }
    }

    pub fn missing(&self) -> String {
        format!("Context switches and samples: {}", self.reason())
    }
}

/// The records of one round, in order of time.
#[derive(Default)]
pub struct Batch {
    bytes: Vec<u8>,
    index: Vec<(u64, Cpu, Range<usize>)>,
    /// Of the fullest ring, from 0 to 1.
    pub fullness: f64,
}

impl Batch {
    pub fn records(&self) -> impl Iterator<Item = (Cpu, record::Record<'_>)> {
        self.index.iter().filter_map(|(_, cpu, range)| Some((*cpu, record::parse(&self.bytes[range.clone()])?)))
    }
}

impl Kernel {
    /// Observes this thread, and so every process that it starts from now on.
    pub fn follow_children() -> Result<Kernel, Refusal> {
        Kernel::open(0).map_err(Refusal)
    }

    /// Observes the given threads, and those that they start.
    pub fn attach(tids: &[u32]) -> Result<Kernel, Refusal> {
        let mut tids = tids.iter();
        let mut kernel = loop {
            match Kernel::open(*tids.next().ok_or(Refusal(io::ErrorKind::NotFound.into()))?) {
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                opened => break opened.map_err(Refusal)?,
            }
        };
        for &tid in tids {
            let complete = kernel.events.len();
            if let Err(error) = kernel.add(tid, &[Kind::Tracker, Kind::Switches, Kind::Samples, Kind::Faults]) {
                kernel.events.truncate(complete);
                kernel.threads_missed += usize::from(error.raw_os_error() != Some(libc::ESRCH));
            }
        }
        Ok(kernel)
    }

    fn open(tid: u32) -> io::Result<Kernel> {
        let cpus = topology::online_cpus();
        let trackers =
            cpus.iter().map(|&cpu| Event::open(Kind::Tracker, tid, Some(cpu))).collect::<io::Result<Vec<_>>>()?;
        // The allowance of locked memory is shared by all of a user's recordings.
        let map_all = |pages| {
            cpus.iter()
                .zip(&trackers)
                .map(|(&cpu, event)| Ok((cpu, Ring::map(event, pages)?)))
                .collect::<io::Result<_>>()
        };
        let rings = [RING_PAGES, 32, 8, 4].into_iter().find_map(|pages| map_all(pages).ok());
        let rings = rings.ok_or(io::Error::from_raw_os_error(libc::ENOMEM))?;
        let mut kernel = Kernel {
            rings,
            events: trackers.into_iter().map(|event| (Kind::Tracker, event)).collect(),
            threads_missed: 0,
        };
        kernel.add(tid, &[Kind::Switches, Kind::Samples, Kind::Faults])?;
        Ok(kernel)
    }

    fn add(&mut self, tid: u32, kinds: &[Kind]) -> io::Result<()> {
        for (owner, &(cpu, _)) in self.rings.iter().enumerate() {
            for &kind in kinds {
                let event = Event::open(kind, tid, Some(cpu))?;
                event.write_to(&self.events[owner].1)?;
                self.events.push((kind, event));
            }
        }
        Ok(())
    }

    /// What was granted only in part.
    pub fn shortfall(&self) -> Option<String> {
        match self.rings.first().map_or(0, |(_, ring)| ring.capacity()) {
            _ if self.threads_missed > 0 => {
                Some(format!("{} threads: too few file descriptors. Raise ulimit -n.", self.threads_missed))
            }
            bytes if bytes < RING_PAGES * 4096 => Some(format!(
                "Room for bursts of samples: locked memory allows only {} KiB per CPU. Raise ulimit -l.",
                bytes >> 10
            )),
            _ => None,
        }
    }

    pub fn switch(&self, kind: Kind, on: bool) {
        self.events.iter().filter(|(own, _)| *own == kind).for_each(|(_, event)| event.switch(on));
    }

    pub fn drain(&mut self, batch: &mut Batch) {
        batch.bytes.clear();
        batch.index.clear();
        batch.fullness = 0.0;
        for (cpu, ring) in &mut self.rings {
            let start = batch.bytes.len();
            ring.drain(&mut batch.bytes);
            batch.fullness = batch.fullness.max((batch.bytes.len() - start) as f64 / ring.capacity() as f64);
            let records = record::split(&batch.bytes, start);
            batch
                .index
                .extend(records.map(|range| (record::time(&batch.bytes[range.clone()]).unwrap_or(0), *cpu, range)));
        }
        batch.index.sort_by_key(|(time, ..)| *time);
    }
}

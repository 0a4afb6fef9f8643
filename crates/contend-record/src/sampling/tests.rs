//! The set-up of PEBS and IBS, against the sysfs of real processors and a kernel that refuses what Linux refuses.

use std::io;

use contend_trace::Nanos;
use contend_trace::sampling::Observation;
use perf_event_open_sys::bindings as sys;

use super::clock_bridge::ClockBridge;
use super::setup::{Setup, choose};
use super::stream::set_period;
use super::{Options, Stacks};
use crate::host::clock::Clock;
use crate::perf::record::{self, Layout};
use crate::perf::{Attributes, Event, Kind, Request, Ring};
use crate::pmu::Catalog;

const IBS_OP: u32 = 11;
const ATOM: u32 = 10;
const INTEL_FORMAT: [(&str, &str); 3] =
    [("format/event", "config:0-7"), ("format/umask", "config:8-15"), ("format/ldlat", "config1:0-15")];

#[derive(Clone, Copy, PartialEq)]
enum Processor {
    Skylake,
    SapphireRapids,
    /// Under a kernel that needs the auxiliary event and does not list it.
    SapphireRapidsUnlisted,
    AlderLake,
    /// Under Linux 6.8, and 6.14.
    Zen3,
    Zen4,
    GuestWithCounters,
    Guest,
}
use Processor::*;

#[derive(Clone, Copy)]
struct Machine {
    processor: Processor,
    is_privileged: bool,
}

impl Machine {
    fn sysfs(self) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        let unit = |name: &str, files: &[(&str, &str)]| {
            for (file, text) in files {
                let path = root.path().join("sys/bus/event_source/devices").join(name).join(file);
                std::fs::create_dir_all(path.parent().unwrap()).unwrap();
                std::fs::write(path, format!("{text}\n")).unwrap();
            }
        };
        let core = if self.processor == AlderLake { "cpu_core" } else { "cpu" };
        unit("software", &[("type", "1")]);
        if self.processor != Guest {
            unit(core, &[&[("type", "4")], &INTEL_FORMAT[..2]].concat());
        }
        if [Skylake, SapphireRapids, SapphireRapidsUnlisted, AlderLake].contains(&self.processor) {
            let stores = if self.processor == Skylake { "event=0xd0,umask=0x82" } else { "event=0xcd,umask=0x2" };
            unit(
                core,
                &[INTEL_FORMAT[2], ("events/mem-loads", "event=0xcd,umask=0x1,ldlat=3"), ("events/mem-stores", stores)],
            );
        }
        if [SapphireRapids, AlderLake].contains(&self.processor) {
            unit(core, &[("events/mem-loads-aux", "event=0x03,umask=0x82")]);
        }
        if self.processor == AlderLake {
            unit(core, &[("cpus", "0-15")]);
            let events =
                [("events/mem-loads", "event=0xd0,umask=0x5,ldlat=3"), ("events/mem-stores", "event=0xd0,umask=0x6")];
            unit("cpu_atom", &[&[("type", "10"), ("cpus", "16-23")], &INTEL_FORMAT[..], &events].concat());
        }
        if [Zen3, Zen4].contains(&self.processor) {
            unit("ibs_op", &[("type", "11"), ("format/cnt_ctl", "config:19")]);
        }
        if self.processor == Zen4 {
            unit("ibs_op", &[("format/swfilt", "config2:0"), ("format/l3missonly", "config:16")]);
        }
        root
    }

    /// After `perf_event_open`, `x86_pmu_hw_config`, `intel_pmu_hw_config` and `perf_ibs_init`.
    fn open(self, Request { attributes, leader, .. }: &Request) -> io::Result<()> {
        let (precise, code) = (attributes.precise_ip(), attributes.config & 0xffff);
        let (is_amd, is_raw) = ([Zen3, Zen4].contains(&self.processor), attributes.type_ != sys::PERF_TYPE_HARDWARE);
        let is_golden_cove =
            [SapphireRapids, SapphireRapidsUnlisted, AlderLake].contains(&self.processor) && attributes.type_ != ATOM;
        let is_ibs = attributes.type_ == IBS_OP || (is_amd && precise > 0);
        let filters = self.processor == Zen4 && attributes.config2 & 1 == 1;
        let is_behind_auxiliary = leader.is_some_and(|leader| leader.config == 0x8203);
        let errno = match () {
            _ if attributes.exclude_kernel() == 0 && !self.is_privileged => libc::EACCES,
            _ if attributes.type_ == sys::PERF_TYPE_SOFTWARE => return Ok(()),
            _ if self.processor == Guest => libc::ENOENT,
            _ if self.processor == GuestWithCounters && precise > 0 => libc::EOPNOTSUPP,
            _ if is_amd && precise > 2 => libc::EOPNOTSUPP,
            _ if is_amd && precise > 0 && (is_raw || code != 0) => libc::ENOENT,
            _ if is_ibs && (attributes.exclude_kernel() | attributes.exclude_hv() == 1) && !filters => libc::EINVAL,
            _ if is_ibs && attributes.exclude_guest() | attributes.exclude_host() | attributes.exclude_idle() == 1 => {
                libc::EINVAL
            }
            _ if is_ibs
                && attributes.freq() == 0
                && (attributes.sample_period % 16 != 0 || attributes.sample_period < 0x90) =>
            {
                libc::EINVAL
            }
            _ if is_golden_cove && code == 0x01cd && precise == 3 => libc::EINVAL,
            _ if is_golden_cove
                && code == 0x01cd
                && has(attributes, sys::PERF_SAMPLE_DATA_SRC)
                && !is_behind_auxiliary =>
            {
                libc::ENODATA
            }
            _ if leader.is_some_and(|leader| leader.use_clockid() != attributes.use_clockid()) => libc::EINVAL,
            _ => return Ok(()),
        };
        Err(io::Error::from_raw_os_error(errno))
    }

    /// Also opens the events as a recording finally would.
    fn choose(self, event: &str, options: &Options) -> Result<Setup, String> {
        let mut setup = choose(event, options, &Catalog::under(self.sysfs().path()), &|request| self.open(request))?;
        for request in &mut setup.requests {
            set_period(&mut request.attributes, setup.mechanism, setup.period, 2000.0);
            self.open(request).unwrap();
        }
        Ok(setup)
    }
}

fn has(attributes: &Attributes, fields: u32) -> bool {
    attributes.sample_type & u64::from(fields) == u64::from(fields)
}

fn on(processor: Processor, event: &str) -> Result<Setup, String> {
    Machine { processor, is_privileged: false }.choose(event, &Options::default())
}

fn with_period() -> Options {
    Options { period: Some(100_003), ..Options::default() }
}

/// After `intel_pmu_hw_config` and `intel_pmu_large_pebs_flags`.
fn allows_many_records(attributes: &Attributes) -> bool {
    let time = if attributes.use_clockid() == 0 { sys::PERF_SAMPLE_TIME } else { 0 };
    let registers = if attributes.exclude_kernel() == 1 { sys::PERF_SAMPLE_REGS_USER } else { 0 };
    let allowed = [
        sys::PERF_SAMPLE_IP,
        sys::PERF_SAMPLE_TID,
        sys::PERF_SAMPLE_ADDR,
        sys::PERF_SAMPLE_DATA_SRC,
        sys::PERF_SAMPLE_PERIOD,
        sys::PERF_SAMPLE_WEIGHT,
        sys::PERF_SAMPLE_REGS_INTR,
        time,
        registers,
    ];
    let wakes_by_count = attributes.wakeup_events != 0 && attributes.watermark() == 0;
    attributes.precise_ip() > 0
        && attributes.freq() == 0
        && !wakes_by_count
        && attributes.sample_type & !u64::from(allowed.iter().sum::<u32>()) == 0
}

#[test]
fn pebs_gives_loads_and_stores_many_to_an_interrupt() {
    let options = Options { registers: true, ..Options::default() };
    let setup = Machine { processor: Skylake, is_privileged: false }.choose("memory", &options).unwrap();
    let events: Vec<_> = setup.requests.iter().map(|request| request.attributes).collect();
    assert_eq!(setup.mechanism, Observation::BufferedSample);
    assert_eq!(
        events.iter().map(|event| (event.config, event.config1)).collect::<Vec<_>>(),
        [(0x1cd, 30), (0x82d0, 0)]
    );
    let wanted =
        sys::PERF_SAMPLE_ADDR | sys::PERF_SAMPLE_WEIGHT | sys::PERF_SAMPLE_DATA_SRC | sys::PERF_SAMPLE_REGS_INTR;
    assert!(events.iter().all(|event| event.precise_ip() == 2 && has(event, wanted) && allows_many_records(event)));
}

#[test]
fn call_stacks_cost_pebs_an_interrupt_for_each_record() {
    for stacks in [Stacks::Dwarf, Stacks::FramePointers] {
        let options = Options { stacks: Some(stacks), ..Options::default() };
        let setup = Machine { processor: SapphireRapids, is_privileged: false }.choose("mem-loads", &options).unwrap();
        assert_eq!(setup.mechanism, Observation::PreciseSample);
        assert!(!allows_many_records(&setup.requests[0].attributes));
    }
}

#[test]
fn golden_cove_loads_follow_the_auxiliary_event_at_precision_two() {
    let shape = |request: &Request| {
        let first_cpu = request.cpus.as_ref().map(|cpus| cpus[0].0);
        (
            request.attributes.config,
            request.attributes.precise_ip(),
            request.leader.map(|leader| leader.config),
            first_cpu,
        )
    };
    let shapes = |processor| on(processor, "memory").unwrap().requests.iter().map(shape).collect::<Vec<_>>();
    assert_eq!(shapes(SapphireRapids), [(0x1cd, 2, Some(0x8203), None), (0x2cd, 2, None, None)]);
    let hybrid = [
        (0x5d0, 2, None, Some(16)),
        (0x1cd, 2, Some(0x8203), Some(0)),
        (0x6d0, 2, None, Some(16)),
        (0x2cd, 2, None, Some(0)),
    ];
    assert_eq!(shapes(AlderLake), hybrid);
    assert!(on(SapphireRapidsUnlisted, "mem-loads").err().unwrap().contains("mem-loads-aux"));
}

#[test]
fn ibs_is_filtered_by_its_driver_or_needs_privilege() {
    let unprivileged = Machine { processor: Zen4, is_privileged: false }.choose("memory", &with_period()).unwrap();
    let ibs = unprivileged.requests[0].attributes;
    assert_eq!(
        (unprivileged.mechanism, ibs.type_, ibs.config, ibs.config2),
        (Observation::PreciseSample, IBS_OP, 1 << 19, 1)
    );
    assert_eq!((ibs.sample_period, ibs.exclude_kernel()), (100_000, 1));
    let older = Machine { processor: Zen3, is_privileged: true }.choose("memory", &with_period()).unwrap();
    assert_eq!((older.requests[0].attributes.type_, older.requests[0].attributes.exclude_kernel()), (IBS_OP, 0));
    let refused = on(Zen3, "memory").unwrap();
    assert_eq!(refused.name, "page-faults");
    assert!(refused.stand_in.unwrap().contains("needs privilege"));
    assert!(on(Zen4, "ibs_op//H").err().unwrap().contains(":H"));
}

#[test]
fn amd_cycles_are_precise_only_where_ibs_can_take_them() {
    let cycles = |processor| Machine { processor, is_privileged: false }.choose("cycles", &with_period()).unwrap();
    assert_eq!(
        (cycles(Zen4).mechanism, cycles(Zen4).requests[0].attributes.precise_ip()),
        (Observation::PreciseSample, 2)
    );
    assert_eq!(
        (cycles(Zen3).mechanism, cycles(Zen3).requests[0].attributes.sample_period),
        (Observation::CounterSample, 100_003)
    );
    assert_eq!(on(Zen4, "instructions").unwrap().mechanism, Observation::CounterSample);
}

#[test]
fn auto_takes_the_best_that_there_is() {
    let names = [Skylake, Zen4, Zen3, GuestWithCounters, Guest].map(|processor| on(processor, "auto").unwrap().name);
    assert_eq!(names, ["mem-loads/ldlat=30/,mem-stores", "ibs_op/cnt_ctl=1/", "cycles", "cycles", "cpu-clock"]);
}

#[test]
fn what_cannot_be_had_is_refused_with_its_reason() {
    for (processor, event, reason) in [
        (Guest, "cache-misses", "no hardware counter"),
        (Guest, "mem-loads", "no such PEBS or IBS event"),
        (GuestWithCounters, "instructions:pp", "at that precision"),
        (Guest, "cpu-clock:k", "needs privilege"),
        (Guest, "context-switches", "needs privilege"),
        (Guest, "cpu-clok", "did you mean cpu-clock"),
        (Skylake, "cycles,instructions", "one event"),
    ] {
        let message = on(processor, event).err().unwrap();
        assert!(message.contains(reason), "{event}: {message}");
    }
    let guest = Machine { processor: Guest, is_privileged: true };
    assert!(guest.choose("cycles", &with_period()).is_err(), "a period in cycles means nothing to a clock");
    assert!(on(Guest, "cycles").unwrap().stand_in.unwrap().contains("cpu-clock was sampled instead"));
}

#[test]
fn times_on_perfs_own_clock_are_converted() {
    let (clock, mut attributes) = (Clock::start(false), Kind::Faults.attributes());
    attributes.sample_period = 1;
    attributes.set_use_clockid(0);
    let Ok((event, mut bridge)) = Event::open(&attributes, Some(Default::default()), None, None)
        .and_then(|event| Ok((event, ClockBridge::open()?)))
    else {
        return eprintln!("skipped: needs perf_event_open");
    };
    let (mut ring, mut bytes) = (Ring::map(&event, 8).unwrap(), Vec::new());
    let (before, _) = (clock.now(), event.switch(true));
    memmap2::MmapMut::map_anon(1).unwrap()[0] = 1;
    let (_, after) = (event.switch(false), clock.now());
    ring.drain(&mut bytes);
    (0..20).for_each(|_| bridge.pair(&clock));
    let time = Layout::of(&attributes).time(&bytes[record::split(&bytes, 0).next().unwrap()]).unwrap();
    assert!((before - Nanos::micros(50)..after + Nanos::micros(50)).contains(&bridge.convert(time)));
}

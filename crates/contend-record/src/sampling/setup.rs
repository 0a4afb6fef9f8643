//! Finds the best way to sample an event on a machine, by asking its kernel from the most precise way down.

use std::io;

use contend_trace::Tid;
use contend_trace::sampling::Observation;
use perf_event_open_sys::bindings as sys;

use super::{Options, Stacks};
use crate::perf::{self, Attributes, Event, Kind, REGISTER_MASK, Refusal, Request};
use crate::pmu::{self, Catalog, Encoding, Precision};

/// Loads that take fewer cycles hit in the core's own caches. This is `perf mem`'s threshold too.
const PEBS_LOADS: &str = "mem-loads/ldlat=30/";
const MEMORY: [&[&str]; 4] = [&[PEBS_LOADS, "mem-stores"], &[PEBS_LOADS], &["ibs_op/cnt_ctl=1/"], &["ibs_op//"]];
/// The event and umask of Intel's load-latency event.
const LOAD_LATENCY: u64 = 0x01cd;
const IBS_LEAST_PERIOD: u64 = 0x90;
const IBS_SOFTWARE_FILTER: u64 = 1;
const REMEDY: &str = "Use --sample auto for the best that it has, or cpu-clock or page-faults, which every machine has";

/// Whether the kernel accepts an event.
pub type Attempt<'a> = &'a dyn Fn(&Request) -> io::Result<()>;

pub struct Setup {
    pub name: String,
    pub mechanism: Observation,
    /// One for each event and kind of core. Their periods are yet to be set.
    pub requests: Vec<Request>,
    /// From the command line.
    pub period: Option<u64>,
    /// Why this is not what was asked for, if so.
    pub stand_in: Option<String>,
}

pub fn try_on_host(request: &Request) -> io::Result<()> {
    let cpu = request.cpus.as_ref().and_then(|cpus| cpus.first().copied());
    let open = |mut attributes: Attributes, leader| {
        attributes.set_disabled(1);
        Event::open(&attributes, Some(Tid(0)), cpu, leader)
    };
    open(request.attributes, request.leader.map(|leader| open(leader, None)).transpose()?.as_ref()).map(drop)
}

/// Fails with the reason and the remedy.
pub fn choose(name: &str, options: &Options, catalog: &Catalog, attempt: Attempt<'_>) -> Result<Setup, String> {
    let named = [name];
    let (wanted, stand_in): (Vec<&[&str]>, _) = match name {
        "memory" => (MEMORY.to_vec(), Some("page-faults")),
        "auto" => ([&MEMORY[..], &[&["cycles"], &["cpu-clock"]]].concat(), None),
        "cycles" | "cpu-cycles" => (vec![&named], Some("cpu-clock")),
        _ => (vec![&named], None),
    };
    if name == "auto" && options.period.is_some() {
        return Err("--period means something else for each event, so it needs a named one, not auto".into());
    }
    let mut reason = "this machine has neither PEBS nor IBS".to_owned();
    for events in &wanted {
        match assemble(events, options, catalog, attempt) {
            Ok(setup) => return Ok(setup),
            Err(Failure::Name(_)) if wanted.len() > 1 => {}
            Err(Failure::Name(_))
                if name.contains("mem-loads") || name.contains("mem-stores") || name.starts_with("ibs_") =>
            {
                reason = "this machine has no such PEBS or IBS event".into()
            }
            Err(Failure::Name(error)) => return Err(error),
            Err(Failure::Refused(why)) => reason = why,
        }
    }
    let reason = reason.trim_end_matches('.');
    // A period belongs to its own event.
    let setup = stand_in
        .filter(|_| options.period.is_none())
        .and_then(|name| assemble(&[name], options, catalog, attempt).ok());
    let setup = setup.ok_or_else(|| format!("cannot sample {name:?}: {reason}. {REMEDY}"))?;
    Ok(Setup { stand_in: Some(format!("Samples of {name}: {reason}. {} was sampled instead.", setup.name)), ..setup })
}

/// A sampler of this machine that works by this mechanism, for measuring its cost.
pub fn example(mechanism: Observation) -> Result<Request, String> {
    let (name, stacks) = match mechanism {
        Observation::ClockSample => return Ok(Kind::Samples.attributes().into()),
        Observation::SoftwareSample => return Ok(Kind::Faults.attributes().into()),
        Observation::KernelRecord => ("page-faults", Stacks::None),
        Observation::CounterSample => ("instructions", Stacks::Dwarf),
        Observation::PreciseSample => ("memory", Stacks::Dwarf),
        _ => ("memory", Stacks::None),
    };
    let options = Options { stacks: Some(stacks), ..Options::default() };
    let attempt = |request: &Request| match request.attributes.precise_ip() {
        1.. if mechanism == Observation::CounterSample => Err(io::Error::from_raw_os_error(libc::EOPNOTSUPP)),
        _ => try_on_host(request),
    };
    let here = contend_trace::Cpu(rustix::thread::sched_getcpu() as u32);
    let setup = choose(name, &options, &Catalog::host(), &attempt).ok();
    let setup = setup.filter(|setup| setup.mechanism == mechanism || mechanism == Observation::KernelRecord);
    let is_here = |request: &Request| request.cpus.as_ref().is_none_or(|cpus| cpus.contains(&here));
    setup.and_then(|setup| setup.requests.into_iter().find(is_here)).ok_or("not offered here.".into())
}

enum Failure {
    Name(String),
    Refused(String),
}

fn assemble(names: &[&str], options: &Options, catalog: &Catalog, attempt: Attempt<'_>) -> Result<Setup, Failure> {
    let groups = catalog.parse(&names.join(",")).map_err(|error| Failure::Name(error.to_string()))?;
    let events: Vec<_> = groups.into_iter().flat_map(|group| group.events).collect();
    if events.len() != names.len() {
        return Err(Failure::Name(format!("--sample takes one event, and {:?} names {}", names[0], events.len())));
    }
    let mut requests = Vec::new();
    for event in &events {
        for encoding in &event.encodings {
            requests.push(most_precise(event, encoding, catalog, attempt).map_err(Failure::Refused)?);
        }
    }
    let first = &events[0].encodings[0];
    let is_precise = requests.iter().all(|request| request.attributes.precise_ip() > 0);
    let is_pebs = is_precise && catalog.parse("ibs_op//").is_err();
    let stacks = options.stacks.unwrap_or(if is_pebs { Stacks::None } else { Stacks::Dwarf });
    let mechanism = match first.kind {
        sys::PERF_TYPE_SOFTWARE if is_clock(&requests[0].attributes) => Observation::ClockSample,
        sys::PERF_TYPE_SOFTWARE | sys::PERF_TYPE_TRACEPOINT => Observation::SoftwareSample,
        _ if is_pebs && stacks == Stacks::None => Observation::BufferedSample,
        _ if is_precise || is_ibs(first) => Observation::PreciseSample,
        _ => Observation::CounterSample,
    };
    for request in &mut requests {
        ask_for_fields(request, mechanism, stacks, options.registers);
        attempt(request).map_err(|error| Failure::Refused(explain(error, first, &request.attributes)))?;
    }
    let name = events.iter().map(|event| event.name.as_str()).collect::<Vec<_>>().join(",");
    Ok(Setup { name, mechanism, requests, period: options.period.or(events[0].period), stand_in: None })
}

pub fn is_clock(attributes: &Attributes) -> bool {
    attributes.type_ == sys::PERF_TYPE_SOFTWARE && attributes.config <= sys::PERF_COUNT_SW_TASK_CLOCK.into()
}

pub fn is_load_latency(attributes: &Attributes) -> bool {
    attributes.precise_ip() > 0 && attributes.config1 != 0
}

fn is_ibs(encoding: &Encoding) -> bool {
    encoding.pmu.as_deref().is_some_and(|pmu| pmu.starts_with("ibs_"))
}

/// IBS counts in steps of 16, and older kernels refuse any other period.
pub fn fit_period(attributes: &Attributes, period: u64) -> u64 {
    let has_source = attributes.sample_type & u64::from(sys::PERF_SAMPLE_DATA_SRC) != 0;
    let is_ibs = has_source && (attributes.precise_ip() == 0 || attributes.config2 & IBS_SOFTWARE_FILTER != 0);
    if is_ibs { (period & !15).max(IBS_LEAST_PERIOD) } else { period.max(1) }
}

/// The event at the highest precision that the kernel grants, unless the user named one.
fn most_precise(
    event: &pmu::Event,
    encoding: &Encoding,
    catalog: &Catalog,
    attempt: Attempt<'_>,
) -> Result<Request, String> {
    let mut attributes = event.attributes(encoding);
    let is_of_kernel = encoding.kind == sys::PERF_TYPE_TRACEPOINT || encoding.is_about_switches();
    // IBS cannot leave the kernel out by itself, and refuses to be asked unless its driver may filter.
    let has_filter = catalog.parse("ibs_op/swfilt=1/").is_ok();
    if !event.modifiers.names_privilege() && !is_of_kernel && (has_filter || !is_ibs(encoding)) {
        attributes.set_exclude_kernel(1);
        attributes.set_exclude_hv(1);
    }
    let is_memory =
        event.name.contains("mem-") || (encoding.needs_counter && attributes.config & 0xffff == LOAD_LATENCY);
    let levels = match event.modifiers.precision() {
        _ if !encoding.needs_counter || is_ibs(encoding) => 0..=0,
        Precision::Level(level @ 1..) => level..=level,
        // At 3, Intel's small cores have one counter for loads and stores together.
        _ if is_memory => 1..=2,
        _ => 0..=3,
    };
    // Golden Cove cores give a load's data source only behind this event.
    let auxiliary = encoding.pmu.as_ref().filter(|_| attributes.config & 0xffff == LOAD_LATENCY).and_then(|pmu| {
        let found = catalog.parse(&format!("{pmu}/mem-loads-aux/")).ok()?.pop()?.events.pop()?.encodings.pop()?;
        Some(perf::attributes(found.kind, found.config[0]))
    });
    attributes.sample_period = 1 << 20;
    let mut request = Request { attributes, leader: auxiliary, cpus: encoding.cpus.clone() };
    let mut refusal = String::new();
    for level in levels.rev() {
        request.attributes.set_precise_ip(level.into());
        // AMD's kernel hands a precise event on to IBS.
        let filters = has_filter && (level > 0 || is_ibs(encoding));
        request.attributes.config2 = attributes.config2 | if filters { IBS_SOFTWARE_FILTER } else { 0 };
        match attempt(&request) {
            Ok(()) => return Ok(request),
            Err(error) => refusal = explain(error, encoding, &request.attributes),
        }
    }
    Err(refusal)
}

fn ask_for_fields(request: &mut Request, mechanism: Observation, stacks: Stacks, registers: bool) {
    let (attributes, model) = (&mut request.attributes, Kind::Samples.attributes());
    let mut fields = sys::PERF_SAMPLE_IP | sys::PERF_SAMPLE_TID | sys::PERF_SAMPLE_TIME;
    fields |= match mechanism {
        Observation::ClockSample => 0,
        Observation::SoftwareSample => sys::PERF_SAMPLE_ADDR,
        Observation::CounterSample => sys::PERF_SAMPLE_PERIOD,
        _ => sys::PERF_SAMPLE_PERIOD | sys::PERF_SAMPLE_ADDR | sys::PERF_SAMPLE_WEIGHT | sys::PERF_SAMPLE_DATA_SRC,
    };
    if registers && mechanism == Observation::BufferedSample {
        // Before Linux 6.15, all the records of a buffer got one copy of the user's registers.
        fields |= sys::PERF_SAMPLE_REGS_INTR;
        attributes.sample_regs_intr = REGISTER_MASK;
    } else if registers || stacks == Stacks::Dwarf {
        fields |= sys::PERF_SAMPLE_REGS_USER;
        attributes.sample_regs_user = REGISTER_MASK;
    }
    match stacks {
        Stacks::None => {}
        Stacks::FramePointers => fields |= sys::PERF_SAMPLE_CALLCHAIN,
        Stacks::Dwarf => {
            fields |= sys::PERF_SAMPLE_STACK_USER;
            attributes.sample_stack_user = model.sample_stack_user;
        }
    }
    attributes.sample_type = fields.into();
    attributes.set_exclude_callchain_kernel(1);
    attributes.set_sample_id_all(1);
    attributes.set_watermark(1);
    attributes.wakeup_watermark = model.wakeup_watermark;
    // A buffered PEBS record has its time only on perf's own clock. A group must agree on its clock.
    for attributes in request.leader.iter_mut().chain([attributes]).filter(|_| mechanism != Observation::BufferedSample)
    {
        attributes.set_use_clockid(1);
        attributes.clockid = model.clockid;
    }
}

fn explain(error: io::Error, encoding: &Encoding, attributes: &Attributes) -> String {
    let is_hardware = encoding.needs_counter || is_ibs(encoding);
    match error.raw_os_error().unwrap_or(0) {
        libc::EACCES if attributes.exclude_kernel() == 0 && is_ibs(encoding) && attributes.config2 == 0 => {
            "this kernel's IBS cannot leave out the kernel's own code, so it needs privilege. Use Linux 6.14 or later, or set kernel.perf_event_paranoid to 1"
        }
        libc::EACCES if attributes.exclude_kernel() == 0 => {
            "it takes samples inside the kernel, which needs privilege. Set kernel.perf_event_paranoid to 1"
        }
        libc::EINVAL if is_ibs(encoding) => {
            "IBS refused it. Following one program needs Linux 6.2, :u and :k need 6.14, and :G, :H and :I never work"
        }
        libc::ENODATA => "the processor gives data sources only behind mem-loads-aux, which this kernel does not list. Use Linux 5.12 or later",
        libc::ENOENT | libc::ENODEV if is_hardware => "no hardware counter for it is offered here, as in most virtual machines",
        libc::EOPNOTSUPP | libc::EINVAL if attributes.precise_ip() > 0 => "the processor, or the hypervisor, does not offer it at that precision",
        libc::EOPNOTSUPP | libc::EINVAL => "it can be counted at most, not sampled",
        libc::EBUSY => "another program has the counters to itself",
        _ => return Refusal(error).reason(),
    }
    .into()
}

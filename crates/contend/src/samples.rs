//! The part of the report that shows a chosen event's samples, and what the overhead consists of.

use std::fmt::Write as _;

use contend_analysis::duration;
use contend_analysis::sampling::{SampledEvent, Sampling};
use contend_trace::sampling::{Level, Observation};

use crate::findings::place;
use crate::terminal::{BOLD, paragraph};
use crate::text::{percent, short_name};

pub fn observation_name(observation: Observation) -> &'static str {
    match observation {
        Observation::ClockSample => "clock sample",
        Observation::SoftwareSample => "page-fault sample",
        Observation::CounterSample => "counter sample",
        Observation::PreciseSample => "PEBS or IBS sample",
        Observation::BufferedSample => "multi-record PEBS",
        Observation::Switch => "context switch",
        Observation::SwitchRecord => "switch record",
        Observation::SwitchWhileSampling => "switch while sampling",
        Observation::WatchpointHit => "watchpoint hit",
        Observation::KernelRecord => "tracepoint record",
        Observation::LockHook => "free lock and unlock",
        Observation::HookRecord => "timed call",
        Observation::CallEvent => "probe, entry or exit",
        Observation::Marker => "marker",
        Observation::ProgramStart => "program start",
        Observation::Recorder => "the recorder's own work",
        Observation::Hooks => "hooks, as sampled",
        Observation::Experiment => "solo windows",
    }
}

fn level_name(level: Level) -> &'static str {
    match level {
        Level::L1 => "L1",
        Level::FillBuffer => "fill buffer",
        Level::L2 => "L2",
        Level::L3 => "L3",
        Level::OtherCore => "other core",
        Level::Memory => "memory",
        Level::RemoteCache => "remote cache",
        Level::RemoteMemory => "remote memory",
        Level::Other => "other",
    }
}

fn cycles(latency: Option<f64>) -> String {
    latency.map_or("?".into(), |cycles| format!("{cycles:.0}"))
}

fn heading(event: &SampledEvent) -> String {
    let pace = match (event.period, event.mechanism) {
        (Some(period), Observation::ClockSample) => format!(", one every {}", duration(period as f64)),
        (Some(period), _) => format!(", one in {period}"),
        (None, _) => format!(", standing for {}", event.count),
    };
    let mut text = format!(
        "{}: {} samples{pace}. Lost {}, throttled {} times",
        event.event, event.samples, event.lost, event.throttles
    );
    if event.throttles > 0 {
        text += &format!(" ({})", duration(event.throttled_ns as f64));
    }
    text += &format!(", undelivered {}.", event.undelivered.map_or("unknown".into(), |count| count.to_string()));
    if event.paused_ns > 0 {
        text += &format!(" Paused for {} to keep within --budget.", duration(event.paused_ns as f64));
    }
    paragraph("Sampled ", &text)
}

fn event(event: &SampledEvent, most: usize) -> String {
    let (mut text, has_sources) = (heading(event), !event.sources.is_empty());
    let memory =
        |latency: &str, source: &str| if has_sources { format!(" {latency:>7}  {source:<13}") } else { String::new() };
    if !event.functions.is_empty() {
        _ = writeln!(
            text,
            "{BOLD}{:>7} {:>9}{}  function{BOLD:#}",
            "share",
            "samples",
            memory("cycles", "mostly from")
        );
    }
    for function in event.functions.iter().take(most) {
        let memory = memory(&cycles(function.mean_latency_cycles), function.source.map_or("?", level_name));
        let caller = function.caller.as_ref().map_or(String::new(), |caller| format!(" <- {}", short_name(caller)));
        let lead = format!("{:>7} {:>9}{memory}  ", percent(function.share), function.samples);
        text += &paragraph(&lead, &(place(&function.place) + &caller));
    }
    if has_sources {
        let columns = format!("{:>7} {:>9} {:>7} {:>7} {:>7}", "share", "samples", "cycles", "median", "p99");
        _ = writeln!(text, "\n{BOLD}{columns}  data source{BOLD:#}");
    }
    for source in &event.sources {
        let [median, p99] = [source.median_latency_cycles, source.p99_latency_cycles]
            .map(|latency| cycles(latency.map(|cycles| cycles as f64)));
        let (share, mean, name) =
            (percent(source.share), cycles(source.mean_latency_cycles), level_name(source.source));
        _ = writeln!(text, "{share:>7} {:>9} {mean:>7} {median:>7} {p99:>7}  {name}", source.samples);
    }
    text + "\n"
}

fn overhead(sampling: &Sampling) -> String {
    let mut text = format!("{BOLD}{:>9} {:>11} {:>9}  observing{BOLD:#}\n", "added", "events", "each");
    for part in &sampling.overhead {
        let (events, each) = (
            part.events.map_or(String::new(), |events| events.to_string()),
            part.cost_ns.map_or(String::new(), duration),
        );
        let (added, name) = (duration(part.delay_ns as f64), observation_name(part.observation));
        let caveat = if part.is_measured == Some(false) { " (a typical cost; run contend doctor)" } else { "" };
        _ = writeln!(text, "{added:>9} {events:>11} {each:>9}  {name}{caveat}");
    }
    let corrected = sampling.corrected_wall_ns.map(|wall| duration(wall as f64));
    text + &corrected.map_or(String::new(), |wall| format!("Unobserved, the run would have taken about {wall}.\n"))
        + "\n"
}

pub fn section(sampling: &Sampling, details: bool) -> String {
    let events: String = sampling.events.iter().map(|one| event(one, if details { 40 } else { 8 })).collect();
    if details && !sampling.overhead.is_empty() { events + &overhead(sampling) } else { events }
}

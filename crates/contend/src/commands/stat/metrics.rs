//! Ratios of events: instructions per cycle, and miss rates.

use std::collections::HashSet;

use contend_counters::Sum;
use contend_trace::Nanos;
use contend_trace::counters::Fact;
use serde::Serialize;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Clock,
    Cycles,
    Instructions,
}

impl Role {
    /// By perf's names and Intel's.
    pub fn of(event: &str) -> Option<Role> {
        match event.split(':').next()?.to_lowercase().as_str() {
            "task-clock" | "cpu-clock" => Some(Role::Clock),
            "cycles" | "cpu-cycles" | "cpu_clk_unhalted.thread" => Some(Role::Cycles),
            "instructions" | "inst_retired.any" => Some(Role::Instructions),
            _ => None,
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Metric {
    pub metric: String,
    pub value: f64,
    pub low: Option<f64>,
    pub high: Option<f64>,
    /// Whether it is a part of a whole.
    pub is_share: bool,
}

/// The name of the ratio, if `part` over `whole` is a telling one.
fn ratio_name(part: &str, whole: &str) -> Option<String> {
    let ((part, part_level), (whole, whole_level)) =
        (part.split_once(':').unwrap_or((part, "")), whole.split_once(':').unwrap_or((whole, "")));
    let is_cycles = Role::of(whole) == Some(Role::Cycles);
    let name = match part.strip_suffix("-misses") {
        _ if part_level != whole_level => return None,
        Some(what)
            if ["s", "es", "-references", "-instructions"].iter().any(|ending| whole == [what, ending].concat()) =>
        {
            format!("{what} miss rate")
        }
        _ if is_cycles && Role::of(part) == Some(Role::Instructions) => "instructions per cycle".into(),
        _ if is_cycles && part.starts_with("stalled-cycles") => format!("{part} rate"),
        _ => return None,
    };
    Some(if part_level.is_empty() { name } else { format!("{name} (:{part_level})") })
}

/// The interval takes both counts at their worst, so it is on the wide side.
fn ratio(metric: String, part: &Sum, whole: &Sum) -> Option<Metric> {
    let over = |part: Option<f64>, whole: Option<f64>| Some(part? / whole?).filter(|ratio| ratio.is_finite());
    Some(Metric {
        value: over(Some(part.value), Some(whole.value))?,
        low: over(Some(part.low()), whole.high()),
        high: over(part.high(), Some(whole.low())),
        is_share: metric.contains(" rate"),
        metric,
    })
}

pub fn metrics(facts: &[Fact], totals: &[Sum], wall: Nanos) -> Vec<Metric> {
    let known = || facts.iter().zip(totals).filter(|(fact, sum)| fact.unsupported.is_none() && sum.is_known());
    let exactly = |value| Sum { value, counted: value, ..Sum::default() };
    let clock = known().find(|(fact, _)| Role::of(&fact.name) == Some(Role::Clock));
    let busy = clock.and_then(|(_, clock)| ratio("CPUs in use".into(), clock, &exactly(wall.as_f64())));
    let ratios = known().filter_map(|(part, part_sum)| {
        known().find_map(|(whole, whole_sum)| ratio(ratio_name(&part.name, &whole.name)?, part_sum, whole_sum))
    });
    // A helper may be a second copy of an event.
    let mut seen = HashSet::new();
    busy.into_iter().chain(ratios).filter(|metric| seen.insert(metric.metric.clone())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ratios_pair_events_of_one_level_and_carry_their_intervals() {
        let events = [
            ("cycles", 400.0, 0.0),
            ("instructions", 600.0, 0.0),
            ("instructions:u", 500.0, 0.0),
            ("branches", 100.0, 20.0),
            ("branch-misses", 6.0, 2.0),
            ("L1-dcache-loads", 0.0, f64::INFINITY),
            ("L1-dcache-load-misses", 9.0, 0.0),
            ("cache-misses", 1.0, 0.0),
            ("cache-references", 4.0, 0.0),
        ];
        let fact = |name: &str| Fact {
            name: name.into(),
            unit: None,
            is_asked_for: true,
            is_user_only: false,
            unsupported: None,
        };
        let sums = events.map(|(_, value, margin)| Sum { value, margin, ..Sum::default() });
        let found = metrics(&events.map(|event| fact(event.0)), &sums, Nanos(1));
        let values: Vec<_> = found.iter().map(|metric| (metric.metric.as_str(), metric.value)).collect();
        assert_eq!(values, [("instructions per cycle", 1.5), ("branch miss rate", 0.06), ("cache miss rate", 0.25)]);
        assert_eq!((found[1].low, found[1].high), (Some(4.0 / 120.0), Some(0.1)));
    }
}

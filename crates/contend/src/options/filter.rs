//! The options that choose a part of a recording.

use std::ops::RangeInclusive;

use contend_analysis::query::{Filter, Pattern, Selector};
use contend_trace::Nanos;

use crate::failure::Failure;

const UNITS: [(&str, f64); 7] =
    [("ns", 1.0), ("us", 1e3), ("µs", 1e3), ("μs", 1e3), ("ms", 1e6), ("min", 60e9), ("s", 1e9)];

#[derive(clap::Args)]
#[command(next_help_heading = "Filters (repeat one to allow more; names take * and ?)")]
pub struct Filters {
    /// Only this process
    #[arg(long, visible_alias = "pid", value_name = "PID|NAME", value_parser = selectors)]
    process: Vec<Selectors>,
    /// Only this kernel thread
    #[arg(long, visible_alias = "tid", value_name = "TID|NAME", value_parser = selectors)]
    thread: Vec<Selectors>,
    /// Only this user-level task; key=N is the id that its scheduler gave it
    #[arg(long, value_name = "ID|NAME", value_parser = selectors)]
    task: Vec<Selectors>,
    /// Only these CPUs, such as 0,4-7
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = cpus)]
    cpu: Vec<RangeInclusive<u32>>,
    /// Only events of this kind, or markers, calls and samples of this name
    #[arg(long, value_name = "KIND|NAME", value_parser = pattern)]
    event: Vec<Pattern>,
    /// Only what happens in this function or span
    #[arg(long, value_name = "NAME", value_parser = pattern)]
    function: Vec<Pattern>,
    /// Only from this time on, such as 1.5s or 20ms
    #[arg(long, value_name = "TIME", value_parser = length)]
    from: Option<Nanos>,
    /// Only before this time
    #[arg(long, value_name = "TIME", value_parser = length)]
    to: Option<Nanos>,
}

impl Filters {
    pub fn resolve(self) -> Result<Filter, Failure> {
        let Filters { process, thread, task, cpu: cpus, event, function: functions, from, to } = self;
        let from = from.unwrap_or_default();
        if to.is_some_and(|to| to <= from) {
            return Err(Failure::Usage("--to must be later than --from; both count from the recording's start".into()));
        }
        let [processes, threads, tasks] =
            [process, thread, task].map(|lists| lists.into_iter().flat_map(|list| list.0).collect());
        // A name may have commas of its own, as a template's has, so it also stands whole.
        let parts = |whole: Pattern| {
            whole.text.split(',').map(|part| Pattern::new(part.trim())).chain([whole.clone()]).collect::<Vec<_>>()
        };
        let events = event.into_iter().flat_map(parts).collect();
        Ok(Filter { processes, threads, tasks, cpus, events, functions, from, to })
    }
}

#[derive(Clone)]
struct Selectors(Vec<Selector>);

fn pattern(text: &str) -> Result<Pattern, &'static str> {
    Some(text.trim()).filter(|text| !text.is_empty()).map(Pattern::new).ok_or("expected a name")
}

/// A list of numbers, or else one name.
fn selectors(text: &str) -> Result<Selectors, &'static str> {
    let selector = |part: &str| match part.trim().strip_prefix("key=") {
        Some(key) => {
            key.strip_prefix("0x").map_or(key.parse(), |digits| u64::from_str_radix(digits, 16)).map(Selector::Key)
        }
        None => part.trim().trim_start_matches('#').parse().map(Selector::Id),
    };
    let numbers = text.split(',').map(selector).collect::<Result<_, _>>();
    numbers.or_else(|_| Ok(vec![Selector::Name(pattern(text)?)])).map(Selectors)
}

fn cpus(text: &str) -> Result<RangeInclusive<u32>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let range = first.trim().parse().ok().zip(last.trim().parse().ok()).map(|(first, last)| first..=last);
    range.filter(|range| !range.is_empty()).ok_or("expected CPU numbers, such as 0,4-7")
}

/// A time such as `5ms`. A bare number is seconds.
pub fn length(text: &str) -> Result<Nanos, &'static str> {
    let text = text.trim().to_lowercase();
    let with_unit = UNITS.iter().find_map(|(unit, scale)| Some((text.strip_suffix(unit)?, *scale)));
    let (number, scale) = with_unit.unwrap_or((&text, 1e9));
    let nanoseconds = number.trim().parse::<f64>().ok().map(|number| number * scale);
    let nanoseconds = nanoseconds.filter(|nanoseconds| (0.0..1e19).contains(nanoseconds));
    nanoseconds
        .map(|nanoseconds| Nanos(nanoseconds.round() as u64))
        .ok_or("expected a time such as 1.5s, 20ms or 300us")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_with_or_without_a_unit() {
        let read = ["1.5", "1.5 s", "20MS", "300µs", "7ns", "2min"].map(|text| length(text).unwrap().0);
        assert_eq!(read, [1_500_000_000, 1_500_000_000, 20_000_000, 300_000, 7, 120_000_000_000]);
        assert!(["", "-1", "nan", "inf", "1,5", "5 m", "1e30"].iter().all(|text| length(text).is_err()));
    }

    #[test]
    fn no_text_panics_a_parser() {
        let (mut random, pieces) =
            (fastrand::Rng::with_seed(1), ["1", "9999999999", "-", ",", "key=", "0x", "µ", "s", " ", "e"]);
        for _ in 0..10_000 {
            let text: String = (0..random.usize(..6)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            assert_eq!(selectors(&text).is_ok(), !text.trim().is_empty());
            assert!(!cpus(&text).is_ok_and(|range| range.is_empty()));
            assert!(!length(&text).is_ok_and(|time| time.0 == u64::MAX));
        }
    }
}

//! The options that choose a part of a recording.

use contend_trace::Nanos;

const UNITS: [(&str, f64); 7] =
    [("ns", 1.0), ("us", 1e3), ("µs", 1e3), ("μs", 1e3), ("ms", 1e6), ("min", 60e9), ("s", 1e9)];

/// A time such as `5ms`. A bare number is seconds.
pub fn length(text: &str) -> Result<Nanos, &'static str> {
    let text = text.trim().to_lowercase();
    let with_unit = UNITS.iter().find_map(|(unit, scale)| Some((text.strip_suffix(unit)?, *scale)));
    let (number, scale) = with_unit.unwrap_or((&text, 1e9));
    let nanoseconds = number.trim().parse::<f64>().ok().map(|number| number * scale);
    let nanoseconds = nanoseconds.filter(|nanoseconds| (0.0..1e19).contains(nanoseconds));
    nanoseconds.map(|nanoseconds| Nanos(nanoseconds.round() as u64)).ok_or("expected a time such as 1.5s, 20ms or 300us")
}

//! Percentiles, periods, and streams.

use contend_analysis::requests::{Options, Part};
use contend_trace::{Nanos, RequestStep};

use crate::{SERVER, Script};

/// Requests of 100 us, back to back. Those under way during a burst, which `gap` spaces, lose 1 ms.
fn period_with(burst: u64, mut gap: impl FnMut() -> u64) -> Option<u64> {
    let (mut script, mut next) = (Script::new(Options::default()), gap());
    for id in 0..10_000 {
        script.step(10, SERVER, id, RequestStep::Begin);
        if script.now > next + burst {
            next += gap();
        } else if script.now > next && id % 4 == 0 {
            script.off(0, SERVER, 0, true).on(1000, SERVER, 0);
        }
        script.step(100, SERVER, id, RequestStep::End);
    }
    let cause = &script.finish().kinds[0].causes[0];
    assert_eq!(cause.cause, Part::Preemption);
    cause.period_ns
}

#[test]
fn periodic_noise_has_its_period_though_it_drifts_skips_and_comes_in_bursts() {
    let mut random = fastrand::Rng::with_seed(1);
    for burst in [600, 8000] {
        let period = period_with(burst, || random.u64(39_000..41_000) * if random.u8(..6) == 0 { 2 } else { 1 });
        assert!(period.is_some_and(|period| period.abs_diff(40_000_000) < 1_000_000), "{period:?}");
    }
}

#[test]
fn random_noise_has_no_period() {
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        assert_eq!(period_with(600, || 700 + (-40_000.0 * random.f64().ln()) as u64), None, "seed {seed}");
    }
}

#[test]
fn an_even_spread_has_its_percentiles_and_no_slow_request() {
    let mut script = Script::new(Options::default());
    (1..=10_000).for_each(|id| script.request(id, id));
    let kind = &script.finish().kinds[0];
    for (found, micros) in [(kind.p50_ns, 5000), (kind.p90_ns, 9000), (kind.p99_ns, 9900), (kind.p999_ns, 9990)] {
        assert!(found.unwrap().abs_diff(micros * 1000) <= micros * 10);
    }
    assert_eq!((kind.max_ns, kind.slow), (Some(10_000_000), 0));
}

#[test]
fn a_stream_sees_an_interval_in_which_everything_is_slow() {
    let mut script = Script::new(Options { every: Some(Nanos::millis(110)), ..Options::default() });
    (0..2000).for_each(|id| script.request(id, 100));
    (2000..2250).for_each(|id| script.request(id, 1090));
    let counts: Vec<_> =
        script.intervals.iter().map(|interval| (interval.kinds[0].count, interval.kinds[0].slow)).collect();
    assert_eq!(counts, [(999, 0), (1000, 0), (100, 99), (100, 100)]);
    assert!(script.finish().requests.iter().map(|row| row.id).eq(2000..2250));
}

#[test]
fn a_stream_keeps_a_bounded_number_and_among_them_the_slowest() {
    let options = Options { every: Some(Nanos::millis(1000)), slower_than: Some(Nanos::ZERO), ..Options::default() };
    let mut script = Script::new(options);
    (0..400_000).for_each(|id| script.request(id, if id == 5 { 900 } else { 1 }));
    let document = script.finish();
    assert_eq!(document.kinds[0].slow, 400_000);
    assert!(document.requests.iter().count() < 150_000 && document.requests.iter().any(|row| row.id == 5));
}

//! What a page draws agrees with the report, and stays exact where it matters.

use contend_analysis::{Analysis, Report};
use contend_trace::{Access, Class, Item, RuntimeAddr};
use serde_json::Value;

use crate::nonsense;
use crate::script::{MS, SECOND, Script, rounds};
use crate::verdict::assert_near;

const LOCK: u64 = 0x1000;
const MIXED: i64 = 7;

fn illustrated(items: Vec<Item>) -> Report {
    let mut analysis = Analysis::illustrated(true);
    items.into_iter().for_each(|item| analysis.take(item));
    analysis.finish(Default::default())
}

/// Threads 2 and 3 take turns of 4 us at a lock, one in `put` and one in `get`. One turn, half way, takes 60 us.
fn busy_lock() -> Report {
    let mut script = Script::on_cpus(2);
    script.team(&[SECOND; 2]);
    let long = 500 * MS..500 * MS + 60;
    let spans = rounds(0..long.start, 4).chain([(0, long.clone())]).chain(rounds(long.end..SECOND, 4));
    for (round, (_, span)) in (0..).zip(spans) {
        let (holder, waiter, stack) =
            [(2, 3, "pthread_mutex_lock < get"), (3, 2, "pthread_mutex_lock < put")][round % 2];
        script.on_cpu(holder, holder - 2, span.clone(), false);
        script.wake(holder, span.end, Class::Mutex, LOCK, "pthread_mutex_unlock < refill");
        script.wait(waiter, span, Class::Mutex, LOCK, stack);
    }
    illustrated(script.items())
}

/// Each piece's start, length, running time, and whether it is exact.
fn pieces(lane: &Value) -> Vec<(i64, i64, f64, bool)> {
    let (numbers, mut pieces): (Vec<i64>, Vec<(i64, _, _, _)>) =
        (serde_json::from_value(lane["pieces"].clone()).unwrap(), Vec::new());
    let mut rest = &numbers[..];
    while let [step, length, code, _, after @ ..] = rest {
        let share = if *code == MIXED { after[1] as f64 / 1000.0 } else { f64::from(*code == 1) };
        pieces.push((pieces.last().map_or(0, |last| last.0) + step, *length, share * *length as f64, *code != MIXED));
        rest = &after[if *code == MIXED { MIXED as usize } else { 0 }..];
    }
    pieces
}

#[test]
fn a_summary_keeps_the_totals_and_is_exact_around_the_worst_wait() {
    let report = busy_lock();
    let (exhibit, illustration) = (report.findings[0].exhibit.as_ref().unwrap(), report.illustration.as_ref().unwrap());
    let worst = &exhibit.moments[0];
    assert_eq!((worst.span.clone(), worst.lane.as_deref()), (500_000_000..500_060_000, Some("thread-3")));
    let tracks = serde_json::to_value(&illustration.tracks).unwrap();
    let pieces = pieces(tracks["lanes"].as_array().unwrap().iter().find(|lane| lane["key"] == "thread-3").unwrap());
    assert!(illustration.tracks.grain > 0 && pieces.len() < 50_000, "{}", pieces.len());
    assert_near(pieces.iter().map(|piece| piece.2).sum::<f64>() / 1e9, 0.5, 0.002);
    let close: Vec<_> = pieces.iter().filter(|piece| worst.view.contains(&(piece.0 as u64))).collect();
    assert!(close.len() > 40 && close.iter().all(|piece| piece.3), "{close:?}");

    let lost_in = |name: &str| {
        exhibit
            .paths
            .iter()
            .filter(|(path, _)| path.iter().any(|frame| frame.name == name))
            .map(|(_, time)| time / 1e9)
            .sum()
    };
    ["get", "put"].into_iter().for_each(|name| assert_near(lost_in(name), 0.5, 0.001));
    assert_near(exhibit.losses.iter().sum::<u64>() as f64 / report.findings[0].lost_ns as f64, 1.0, 1e-6);
    let behind = illustration.dependences.iter().find(|one| one.waiter == "worker (3)" && !one.is_idle).unwrap();
    assert_eq!(behind.holder.as_deref(), Some("worker (2)"));
    assert_near(behind.time_ns / 1e9, 0.5, 0.001);
}

#[test]
fn a_loss_that_is_sampled_in_bursts_is_drawn_as_steady_and_ends_with_its_phase() {
    let mut script = Script::on_cpus(2);
    script.team(&[SECOND; 2]);
    for tid in [2, 3] {
        let (location, address) = (script.location("count"), RuntimeAddr(0x2000 + 8 * u64::from(tid)));
        let access = Access { location, address, size: 8, writes: true, atomic: true, stalled: true };
        script.on_cpu(tid, tid - 2, 0..SECOND, false);
        for (round, span) in rounds(0..SECOND, 100 * MS) {
            let (stack, accesses) = if round < 7 { ("count", &[access][..]) } else { ("rest", &[][..]) };
            script.samples(tid, span.start..span.start + 50 * MS, stack, None, accesses);
        }
    }
    let report = illustrated(script.items());
    let exhibit = report.findings[0].exhibit.as_ref().unwrap();
    let period = |milliseconds: u64| (milliseconds * 1_000_000 / exhibit.period) as usize;
    assert!(exhibit.losses[..period(650)].iter().all(|lost| *lost > 0 && lost.abs_diff(exhibit.losses[0]) < 10));
    assert!(exhibit.losses[period(720)..].iter().all(|lost| *lost == 0));
}

#[test]
fn illustrating_changes_no_figure_and_survives_senseless_items() {
    for seed in 0..300 {
        let mut bytes = vec![0; 3000];
        fastrand::Rng::with_seed(seed).fill(&mut bytes);
        let plain = crate::script::analyse(nonsense::items(&bytes), Default::default());
        assert_eq!(
            serde_json::to_string(&illustrated(nonsense::items(&bytes))).unwrap(),
            serde_json::to_string(&plain).unwrap()
        );
    }
}

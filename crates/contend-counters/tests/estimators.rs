//! The estimators and schedules, on series whose truth is known.

use contend_counters::evaluation::{Masking, Scores, evaluate};
use contend_counters::{Cell, Column, Estimator, Method, Policy, Schedule, Series, Sum, Tally};
use fastrand::Rng;

fn series(columns: &[&[f64]]) -> Series {
    let slices = columns[0].len();
    let cell = |&count: &f64| if count.is_nan() { Cell::GAP } else { Cell::whole(count) };
    let columns: Vec<_> = columns
        .iter()
        .zip(0..)
        .map(|(counts, name)| Column::new(&format!("e{name}"), counts.iter().map(cell)))
        .collect();
    Series { durations: vec![1.0; slices], columns }
}

fn filled(method: Method, training: Option<Series>, series: &Series) -> Vec<f64> {
    let estimates = Estimator { method, training }.estimate(series).unwrap();
    (0..series.len()).map(|slice| estimates.last().unwrap().as_ref().unwrap().value(slice)).collect()
}

/// Cycles, instructions and four more events of a program that jumps between five kinds of work.
fn program(slices: usize) -> Series {
    let (mut random, mut kind) = (Rng::with_seed(1), 0);
    let rates: Vec<[f64; 6]> = (0..5).map(|_| std::array::from_fn(|_| 1e4 + 1e6 * random.f64())).collect();
    let mut truth = Series::new(["cycles", "instructions", "a", "b", "c", "d"]);
    for _ in 0..slices {
        kind = if random.bool() { random.usize(..5) } else { kind };
        truth.push(1.0, &rates[kind].map(|rate| Cell::whole((rate * (0.97 + 0.06 * random.f64())).round())));
    }
    truth
}

fn judge(method: Method, policy: Policy, always: &[usize], slots: usize, truth: &Series, events: &[usize]) -> Scores {
    let seen = Masking { always: always.to_vec(), slots, policy }.apply(truth);
    evaluate(&Estimator { method, training: None }, truth, &seen, events, 4).unwrap().unwrap()
}

const GAP: f64 = f64::NAN;

#[test]
fn the_papers_simple_methods_give_its_formulas() {
    let seen = series(&[&[GAP, 10.0, GAP, GAP, GAP, 50.0, GAP]]);
    assert_eq!(filled(Method::Scale, None, &seen), [10.0, 10.0, 50.0, 50.0, 50.0, 50.0, 50.0]);
    assert_eq!(filled(Method::Trapezoid, None, &seen), [10.0, 10.0, 30.0, 30.0, 30.0, 50.0, 50.0]);
    assert_eq!(filled(Method::Dira, None, &seen), [10.0, 10.0, 20.0, 30.0, 40.0, 50.0, 50.0]);
    let uneven = Series { durations: vec![1.0, 3.0, 1.0], ..series(&[&[10.0, GAP, 10.0]]) };
    assert_eq!(filled(Method::Scale, None, &uneven), [10.0, 30.0, 10.0]);
}

#[test]
fn pme_and_mlr_learn_a_pattern_from_training_or_from_an_always_on_event() {
    let pattern: Vec<_> = (0..400).map(|slice| [100.0, 300.0, 100.0, 20.0][slice % 4]).collect();
    let gappy: Vec<_> =
        pattern.iter().enumerate().map(|(slice, count)| if slice % 4 == 0 { 2.0 * count } else { GAP }).collect();
    for method in [Method::Pme, Method::Mlr] {
        for values in [
            filled(method, Some(series(&[&pattern])), &series(&[&gappy])),
            filled(method, None, &series(&[&pattern, &gappy])),
        ] {
            assert!(
                (values[201] - 600.0).abs() < 15.0 && (values[203] - 40.0).abs() < 15.0,
                "{method:?}: {:?}",
                &values[200..204]
            );
        }
        assert!(Estimator { method, training: None }.estimate(&series(&[&gappy])).is_err());
    }
}

#[test]
fn context_has_a_fifth_of_scalings_error_and_honest_intervals() {
    let truth = program(4000);
    let [scale, context] = [Method::Scale, Method::Context]
        .map(|method| judge(method, Policy::RoundRobin, &[0, 1], 1, &truth, &[2, 3, 4, 5]));
    assert!(context.interval.error < scale.interval.error / 5.0, "{context:?} against {scale:?}");
    for score in [scale.slice, context.slice, context.interval] {
        assert!((0.90..0.985).contains(&score.coverage), "{score:?}");
    }
    assert!(context.hundred_slices.coverage > 0.9);
}

#[test]
fn context_learns_from_the_event_beside_it_when_none_is_always_on() {
    let truth = program(4000);
    let [dira, context] =
        [Method::Dira, Method::Context].map(|method| judge(method, Policy::Random, &[], 3, &truth, &[2, 3, 4, 5]));
    assert!(context.slice.error < dira.slice.error / 3.0, "{context:?} against {dira:?}");
}

#[test]
fn no_method_alters_a_reading_or_goes_negative() {
    let mut random = Rng::with_seed(3);
    for round in 0..120 {
        let (slices, mut seen) = (random.usize(1..80), Series::new(["on", "a", "b", "c"]));
        for _ in 0..slices {
            let cell = |event| {
                let share = if event == 0 { 1.0 } else { [0.0, 0.0, 0.3, 1.0][random.usize(..4)] };
                let count = [f64::from(event == 0), 7.0, 1e3, 1e15][random.usize(..4)];
                Cell { count: if share > 0.0 { count } else { 0.0 }, share }
            };
            let cells = [0, 1, 2, 3].map(cell);
            seen.push(0.01 + random.f64(), &cells);
        }
        let estimates = Estimator { method: Method::ALL[round % 6], training: None }.estimate(&seen).unwrap();
        for (column, estimate) in
            seen.columns.iter().zip(estimates).filter_map(|(column, estimate)| Some((column, estimate?)))
        {
            for (cell, sum) in (0..slices).map(|slice| (column.cell(slice), estimate.sum(slice..slice + 1))) {
                assert!(sum.value.is_finite() && sum.low() >= cell.count && sum.covers(sum.value), "{cell:?} {sum:?}");
                assert!(cell.share < 1.0 || (sum.value, sum.margin) == (cell.count, 0.0));
            }
        }
    }
}

#[test]
fn too_few_readings_give_no_false_certainty() {
    let seen = series(&[&[GAP; 4], &[GAP, 5.0, GAP, GAP], &[0.0, GAP, 0.0, GAP]]);
    let estimates = Estimator::default().estimate(&seen).unwrap();
    let totals: Vec<_> = estimates.iter().map(|estimate| estimate.as_ref().map(|estimate| estimate.total())).collect();
    assert_eq!(totals[0], None);
    assert_eq!(totals[1].map(|total| (total.value, total.low(), total.high())), Some((20.0, 5.0, None)));
    assert!(totals[2].unwrap().covers(2.0));
}

#[test]
fn an_event_that_was_seen_to_burst_may_have_done_so_again_in_a_gap() {
    let reading = |slice: usize| if slice % 2 == 1 { GAP } else { 400.0 * f64::from(slice < 20) };
    let mut seen = series(&[&(0..400).map(reading).collect::<Vec<_>>()]);
    seen.durations[20..].fill(10.0);
    let total = Estimator::default().estimate(&seen).unwrap()[0].as_ref().unwrap().total();
    assert!(total.covers(8000.0) && total.covers(8000.0 + 3500.0) && !total.covers(20_000.0), "{total:?}");
}

#[test]
fn a_random_order_escapes_a_rhythm_that_fools_round_robin() {
    let beat: Vec<_> = (0..4000).map(|slice| if slice % 4 == 0 { 1000.0 } else { 10.0 }).collect();
    let truth = series(&[&beat[..]; 4]);
    let error = |policy| judge(Method::Trapezoid, policy, &[], 1, &truth, &[0, 1, 2, 3]).total.error;
    assert!(error(Policy::RoundRobin) > 0.9 && error(Policy::Random) < 0.2 && error(Policy::Adaptive) < 0.4);
}

#[test]
fn the_adaptive_schedule_favours_the_uncertain_and_starves_none() {
    let (mut schedule, mut random, mut turns) =
        (Schedule::new(Policy::Adaptive, &[1; 4], 1, 0), Rng::with_seed(0), [0; 4]);
    for _ in 0..4000 {
        for group in schedule.deal() {
            turns[group] += 1;
            schedule.observe(group, [1.0, 1.0], [if group == 2 { 1000.0 * random.f64() } else { 1000.0 }]);
        }
    }
    assert!(turns[2] > 2000 && turns.iter().all(|&count| count > 400), "{turns:?}");
}

#[test]
fn every_schedule_keeps_to_its_slots_and_gives_a_large_group_its_turns() {
    let sizes = [1, 3, 1, 2, 1];
    for policy in Policy::ALL {
        let (mut schedule, mut turns) = (Schedule::new(policy, &sizes, 3, 0), [0; 5]);
        for chosen in (0..1000).map(|_| schedule.deal()) {
            assert!(chosen.iter().map(|&group| sizes[group]).sum::<usize>() <= 3);
            chosen.into_iter().for_each(|group| turns[group] += 1);
        }
        assert!(turns.iter().all(|&count| count > 200), "{policy:?}: {turns:?}");
    }
}

#[test]
fn a_long_runs_intervals_add_up_to_its_total() {
    let mut tally = Tally::new(Estimator { method: Method::Dira, training: None }, ["on", "half", "never"]);
    for slice in 1..=80_000 {
        tally.push(1.0, &[Cell::whole(1.0), if slice % 2 == 0 { Cell::whole(3.0) } else { Cell::GAP }]);
        if slice % 40_000 == 0 || slice == 100 {
            assert_eq!(tally.end_interval()[0].value, [100.0, 39_900.0, 40_000.0][slice / 40_000]);
        }
    }
    let (totals, intervals) = tally.finish();
    assert_eq!(intervals.iter().map(|sums| sums[1].value).collect::<Vec<_>>(), [300.0, 119_700.0, 120_000.0]);
    assert_eq!((totals[1].value, totals[1].measured_share()), (240_000.0, 0.5));
    assert_eq!(totals.iter().map(Sum::is_known).collect::<Vec<_>>(), [true, true, false]);
}

//! The analysis takes no more than about n log n in anything that a program can have many of.
//!
//! These are timings, so they run only when asked: `cargo test -p contend-analysis -- --ignored --nocapture`.

use contend_trace::*;

use crate::script::{MAIN, MS, Script, analyse, rounds};

const SMALL: u32 = 5000;
const LARGE: u32 = 4 * SMALL;

fn cpu_seconds() -> f64 {
    std::fs::read_to_string("/proc/thread-self/schedstat").unwrap().split(' ').next().unwrap().parse::<f64>().unwrap()
        / 1e9
}

/// `step` adds the nth of something, within the given 4 ms.
fn assert_scales(step: impl Fn(&mut Script, u32, std::ops::Range<u64>)) {
    let [small, large] = [SMALL, LARGE].map(|count| {
        let mut script = Script::on_cpus(2);
        rounds(0..u64::from(count) * 4 * MS, 4 * MS).for_each(|(number, span)| step(&mut script, number, span));
        let (items, start) = (script.items(), cpu_seconds());
        analyse(items, Damage::default());
        cpu_seconds() - start
    });
    println!("{SMALL}: {small:.3} s, {LARGE}: {large:.3} s");
    assert!(large < 8.0 * small + 0.1);
}

fn contend(script: &mut Script, [holder, waiter]: [u32; 2], span: std::ops::Range<u64>, lock: u32, function: &str) {
    let lock = 0x1000 + 64 * u64::from(lock);
    script.work(holder, 0, span.clone(), function);
    script.wake(holder, span.end, Class::Mutex, lock, &format!("pthread_mutex_unlock < {function}"));
    script.wait(waiter, span, Class::Mutex, lock, &format!("pthread_mutex_lock < {function}"));
}

fn short_pair(script: &mut Script, number: u32, span: &std::ops::Range<u64>) -> [u32; 2] {
    let tids = [2 + 2 * number, 3 + 2 * number];
    tids.into_iter().for_each(|tid| script.thread(tid, span.clone()));
    tids
}

fn meet(script: &mut Script, [early, late]: [u32; 2], span: std::ops::Range<u64>, barrier: u64) {
    for (tid, cpu, arrival) in [(early, 0, span.start + MS), (late, 1, span.end - 10)] {
        script.work(tid, cpu, span.start..arrival, "step");
        script.wait(tid, arrival..span.end, Class::Barrier, barrier, "pthread_barrier_wait < step");
    }
}

#[test]
#[ignore = "a timing"]
fn time_scales_with_events() {
    assert_scales(|script, number, span| contend(script, [2 + number % 2, 3 - number % 2], span, 0, "take"));
}

#[test]
#[ignore = "a timing"]
fn time_scales_with_threads_at_one_lock() {
    assert_scales(|script, number, span| {
        let tids = short_pair(script, number, &span);
        contend(script, tids, span, 0, "take");
    });
}

#[test]
#[ignore = "a timing"]
fn time_scales_with_threads_at_one_barrier() {
    assert_scales(|script, number, span| {
        let tids = short_pair(script, number, &span);
        meet(script, tids, span, 0x1000);
    });
}

#[test]
#[ignore = "a timing"]
fn time_scales_with_barriers() {
    assert_scales(|script, number, span| meet(script, [2, 3], span, 64 * u64::from(number + 1)));
}

#[test]
#[ignore = "a timing"]
fn time_scales_with_locks() {
    assert_scales(|script, number, span| contend(script, [2, 3], span, number, "take"));
}

#[test]
#[ignore = "a timing"]
fn time_scales_with_stacks_at_one_lock() {
    assert_scales(|script, number, span| contend(script, [2, 3], span, 0, &format!("take < caller_{number}")));
}

#[test]
#[ignore = "a timing"]
fn time_scales_with_joins() {
    assert_scales(|script, number, span| {
        for (cpu, tid) in (0..).zip(short_pair(script, number, &span)) {
            script.work(tid, cpu, span.clone(), "step");
            let start = if cpu == 0 { span.start } else { span.end };
            script.wait(MAIN, start..span.end, Class::Join, tid.into(), "pthread_join < main");
        }
    });
}

#[test]
#[ignore = "a timing"]
fn time_scales_with_probed_functions() {
    assert_scales(|script, number, span| {
        let [outer, inner] = [number / 2, number].map(|id| CallStep::Enter(script.block(&format!("function_{id}"))));
        script.calls(
            2,
            &[(span.start, outer), (span.start, inner), (span.end, CallStep::Exit), (span.end, CallStep::Exit)],
        );
    });
}

#[test]
#[ignore = "a timing"]
fn time_scales_with_blocks_in_solo_windows() {
    assert_scales(|script, number, span| {
        let function = format!("function_{}", number / 8);
        let (block, soloists) = (script.block(&function), vec![None, Some(Soloist::Thread(Tid(2)))]);
        script.work(2, 0, span.clone(), &format!("{function} < caller_{number}"));
        script.work(3, 1, span.start + 2 * MS..span.end, "other");
        let experiment =
            Experiment { window: Nanos::micros(200), soloists, blocks: vec![(0, block)], covered: Vec::new() };
        script.event(span.start, 0, What::Experiment(Box::new(experiment)));
        for (end, passes) in [(150, 100), (350, 200)] {
            let strip = Strip { block, passes, length: Nanos::micros(100), outside: Nanos::ZERO, company: 0 };
            script.event(span.start + end, 2, What::Strip(strip));
        }
    });
}

#[test]
#[ignore = "a timing"]
fn time_scales_with_threads_and_gaps() {
    assert_scales(|script, number, span| {
        let [tid, _] = short_pair(script, number, &span);
        script.on_cpu(tid, 0, span.start + MS..span.start + 2 * MS, false);
        script.on_cpu(tid, 0, span.start + 3 * MS..span.end, false);
        script.event(span.start, 0, What::Lost { source: Source::Switches, count: 1 });
        script.gap(span.end);
    });
}

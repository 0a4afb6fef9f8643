//! What must hold whatever went in.

use contend_analysis::query::{Filter, Job, Pattern, Selector};
use contend_analysis::timeline::{Change, Timeline};
use contend_trace::{Item, Nanos};
use rustc_hash::FxHashMap;

use crate::ask::{between, events, member, usage};
use crate::{chaos, nonsense, soundness};

#[test]
fn the_intervals_of_each_thread_and_task_fill_its_life() {
    for seed in 0..500 {
        let (mut timeline, mut lanes, mut tasks) = (Timeline::default(), FxHashMap::default(), Vec::new());
        for mut item in chaos::items(seed, 300).into_iter().map(Some).chain([None]) {
            match &mut item {
                Some(item) => timeline.take(item),
                None => timeline.finish(Nanos::ZERO),
            }
            for change in timeline.changes() {
                match change {
                    Change::Interval(interval) => {
                        let (start, owner) = (interval.span.start, interval.task.ok_or(interval.tid));
                        let (span, times) = lanes.entry(owner).or_insert((start..start, Default::default()));
                        assert_eq!(std::mem::replace(&mut span.end, interval.span.end), start, "seed {seed}");
                        contend_analysis::timeline::Times::book(times, interval.state, interval.span.end - start);
                    }
                    Change::TaskEnded(task) => tasks.push((Ok(task.id), task.life.clone(), task.lane.clone())),
                    _ => {}
                }
            }
        }
        let threads = timeline.threads().map(|(tid, thread)| (Err(tid), thread.life.clone(), thread.lane.clone()));
        for (owner, life, lane) in threads.chain(tasks).filter(|(_, life, _)| !life.is_empty()) {
            assert_eq!(lanes[&owner], (life.clone(), lane.times(life.end)), "seed {seed}");
        }
        assert_eq!(timeline.tasks().count(), 0, "seed {seed}");
    }
}

fn senseless(seed: u64) -> Vec<Item> {
    let mut bytes = vec![0; 2000];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    if seed.is_multiple_of(2) { nonsense::items(&bytes) } else { chaos::items(seed, 300) }
}

#[test]
fn senseless_items_give_sound_answers_through_any_filter() {
    let filters = [
        Filter::default(),
        between(20_000..150_000),
        Filter { tasks: vec![Selector::Key(1)], cpus: vec![0..=0], ..Filter::default() },
        Filter { functions: vec![Pattern::new("*")], events: vec![Pattern::new("*")], ..Filter::default() },
    ];
    for (seed, filter) in (0..300).flat_map(|seed| filters.iter().map(move |filter| (seed, filter))) {
        let items = senseless(seed);
        for thread in usage(&items, filter).threads {
            let parts = [
                thread.spent.running_ns,
                thread.spent.runnable_ns,
                thread.spent.blocked_ns,
                Some(thread.spent.held_ns),
            ];
            assert!(parts.into_iter().sum::<Option<u64>>().is_none_or(|sum| sum == thread.lifetime_ns), "seed {seed}");
        }
        assert!(events(&items, filter).iter().all(|line| line.contains(' ')), "seed {seed}");
        let job = Job::new(vec![member(&items, filter), member(&senseless(seed + 1), filter)]).unwrap();
        assert_eq!(soundness::faults(&job.report), [], "seed {seed}");
    }
}

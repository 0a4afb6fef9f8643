//! Senseless input gives a sound report, and the same one each time.

use std::collections::BTreeMap;

use contend_analysis::Report;

use crate::script::analyse;
use crate::{nonsense, soundness};

fn report(seed: u64) -> Report {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut bytes = vec![0; random.usize(..4000)];
    random.fill(&mut bytes);
    analyse(nonsense::items(&bytes), Default::default())
}

#[test]
fn senseless_items_give_a_sound_report() {
    let mut first_seen = BTreeMap::new();
    for seed in 0..1500 {
        match std::panic::catch_unwind(|| soundness::faults(&report(seed))) {
            Ok(faults) => {
                faults.into_iter().for_each(|(name, value)| _ = first_seen.entry(name).or_insert((seed, value)))
            }
            Err(_) => _ = first_seen.entry("a panic").or_insert((seed, 0.0)),
        }
    }
    assert!(first_seen.is_empty(), "with seed and value: {first_seen:?}");
}

#[test]
fn one_recording_always_gives_one_report() {
    for seed in 0..50 {
        assert_eq!(format!("{:?}", report(seed)), format!("{:?}", report(seed)));
    }
}

//! Small kernels whose counts can be worked out by hand.

use contend_cache::machine::{Level, Protocol};
use contend_cache::{Kind, Machine};

use crate::script::{Step, Touch, emulate, results};

/// Each core has 16 sets of 4 ways, and all share a second level of 64 KiB.
fn machine(cores: u32) -> Machine {
    let levels = ["4K:4:64", "64K:8:64:shared"].into_iter().enumerate();
    Machine::new(
        "paper",
        cores,
        levels.map(|(depth, text)| Level::new(depth, 0, 0, 0).with("l", text).unwrap()).collect(),
    )
}

/// Accesses of 8 bytes by the thread of one core, whose site is its number plus one.
fn turn(core: u32, kind: Kind, addresses: impl IntoIterator<Item = u64>) -> Step {
    let touch = |address| Touch { core, thread: core as u16 + 1, space: 0, site: core + 1, kind, address, size: 8 };
    Step::Run(addresses.into_iter().map(touch).collect())
}

fn sweeps(times: usize, count: u64, stride: u64) -> Vec<Step> {
    vec![turn(0, Kind::Read, (0..count).map(|index| index * stride)); times]
}

fn ping_pong(rounds: usize, turns: &[(u32, Kind, u64)]) -> Vec<Step> {
    turns.iter().cycle().take(rounds * turns.len()).map(|&(core, kind, address)| turn(core, kind, [address])).collect()
}

#[test]
fn an_array_that_fits_misses_once_for_each_line() {
    let total = emulate(&machine(1), &sweeps(10, 512, 8)).total();
    assert_eq!((total.accesses, total.misses[0], total.misses[1]), (5120, [64, 0, 0, 0, 0], [64, 0, 0, 0, 0]));
    assert_eq!(total.used_bytes, 4096);
}

#[test]
fn an_array_of_twice_the_size_misses_on_every_sweep() {
    let total = emulate(&machine(1), &sweeps(10, 128, 64)).total();
    assert_eq!((total.misses[0], total.misses[1]), ([128, 9 * 128, 0, 0, 0], [128, 0, 0, 0, 0]));
    assert_eq!(total.used_bytes, 10 * 128 * 8);
}

#[test]
fn five_lines_conflict_in_a_set_of_four() {
    assert_eq!(emulate(&machine(1), &sweeps(10, 5, 1024)).total().misses[0], [5, 0, 45, 0, 0]);
    assert_eq!(emulate(&machine(1), &sweeps(10, 5, 1088)).total().misses[0], [5, 0, 0, 0, 0]);
}

#[test]
fn two_writers_share_truly_in_one_word_falsely_in_two_and_not_at_all_in_two_lines() {
    for (distance, expected) in [(0, [2, 0, 0, 198, 0]), (8, [2, 0, 0, 0, 198]), (64, [2, 0, 0, 0, 0])] {
        let steps = ping_pong(100, &[(0, Kind::Write, 0), (1, Kind::Write, distance)]);
        assert_eq!(emulate(&machine(2), &steps).total().misses[0], expected, "{distance}");
    }
}

#[test]
fn a_miss_is_true_sharing_if_a_later_access_of_the_stay_uses_the_new_bytes() {
    let steps = ping_pong(100, &[(0, Kind::Write, 0), (1, Kind::Read, 8), (1, Kind::Read, 0)]);
    let outcome = emulate(&machine(2), &steps);
    assert_eq!((outcome.total().misses[0], outcome.total().upgrades), ([2, 0, 0, 99, 0], 99));
    assert_eq!(Vec::from_iter(outcome.handoffs), [((1, 2), [99, 0])]);
}

#[test]
fn moesi_shares_a_modified_line_without_writing_it_back() {
    let steps = ping_pong(100, &[(0, Kind::Write, 0), (1, Kind::Read, 0), (2, Kind::Read, 0)]);
    // A transfer takes 100 cycles, of which the shared level's latency is 14.
    for (protocol, write_backs, transfers) in [(Protocol::Mesi, 100, 100), (Protocol::Moesi, 0, 200)] {
        let outcome = emulate(&Machine { protocol, ..machine(3) }, &steps);
        assert_eq!(outcome.write_backs, write_backs);
        assert_eq!(outcome.sites[&2].transfer_cycles + outcome.sites[&3].transfer_cycles, transfers * 86);
    }
}

#[test]
fn a_shared_level_shows_who_fetched_for_whom_and_who_evicted_whom() {
    let lines = |first: u64, count: u64| (first..first + count).map(|line| line * 64);
    let steps = [
        turn(0, Kind::Read, lines(0, 1024)),
        turn(1, Kind::Read, lines(0, 1024)),
        turn(2, Kind::Read, lines(4096, 100)),
    ];
    let outcome = emulate(&machine(3), &steps);
    assert_eq!(Vec::from_iter(outcome.loans), [((1, 2, 3), 1024)]);
    assert_eq!(Vec::from_iter(outcome.evictions), [((1, 1, 2), 100)]);
}

#[test]
fn an_exclusive_level_adds_its_size_to_the_one_before() {
    for (inclusion, capacity_misses) in [("exclusive", 0), ("neither", 9 * 128)] {
        let mut machine = machine(1);
        machine.set_level(1, &format!("4K:4:64:{inclusion}")).unwrap();
        assert_eq!(emulate(&machine, &sweeps(10, 128, 64)).total().misses[1], [128, capacity_misses, 0, 0, 0]);
    }
}

#[test]
fn the_prefetcher_hides_a_stride_after_its_first_steps() {
    let machine = Machine { prefetcher: true, ..machine(1) };
    assert_eq!(emulate(&machine, &sweeps(1, 1000, 128)).total().misses[0], [4, 0, 0, 0, 0]);
}

#[test]
fn the_timeline_follows_the_working_set() {
    let results = results(&machine(1), &[sweeps(40, 20_000, 64), sweeps(40_000, 50, 64)].concat());
    let (first, last) = (results.intervals[0], results.intervals[results.intervals.len() - 2]);
    assert!(first.lines.abs_diff(20_000) < 1000 && results.lines.abs_diff(20_000) < 1000, "{first:?}");
    assert!(last.lines.abs_diff(50) <= 2 && last.misses == [0; 4], "{last:?}");
    assert_eq!(results.intervals.iter().map(|interval| interval.accesses).sum::<u64>(), 2_800_000);
}

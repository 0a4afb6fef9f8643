//! Workers rank documents while they hold a static `Mutex`. The fix ranks first.
//!
//! cause: lock
//! function: submit
//! resource: LEADERBOARD
//! culprit: rank | submit

use std::hint::black_box;
use std::sync::Mutex;

static LEADERBOARD: Mutex<u64> = Mutex::new(0);

#[inline(never)]
fn rank(document: u64) -> u64 {
    (0..black_box(20_000)).fold(document, |hash, word| (hash ^ word).wrapping_mul(0x0100_0000_01b3).rotate_left(5))
}

#[inline(never)]
fn submit(document: u64, slow: bool) {
    let early = (!slow).then(|| rank(document));
    let mut best = LEADERBOARD.lock().unwrap();
    *best = early.unwrap_or_else(|| rank(document)).max(*best);
}

fn main() {
    let slow = std::env::args().nth(1).expect("slow or fixed") == "slow";
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| (0..16_000).for_each(|document| submit(document, slow)));
        }
    });
}

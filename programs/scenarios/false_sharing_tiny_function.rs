//! A function of two instructions bumps a per-thread element of a static array. The fix spaces the elements out.
//!
//! cause: false-sharing
//! function: bump | serve
//! resource: REQUESTS
//! culprit: bump | serve

use std::sync::atomic::{AtomicU64, Ordering};

#[repr(align(128))]
struct Counts([AtomicU64; 32]);

static REQUESTS: Counts = Counts([const { AtomicU64::new(0) }; 32]);

#[inline(never)]
fn bump(count: &AtomicU64) {
    count.fetch_add(1, Ordering::Relaxed);
}

#[inline(never)]
fn serve(slot: usize) {
    for _ in 0..70_000_000 {
        bump(&REQUESTS.0[slot]);
    }
}

fn main() {
    let slow = std::env::args().nth(1).expect("slow or fixed") == "slow";
    std::thread::scope(|scope| {
        for slot in [0, if slow { 1 } else { 16 }] {
            scope.spawn(move || serve(slot));
        }
    });
}

//! The threads take turns at having the large share of a generation, so their totals are equal and only the waits at
//! the `Barrier` show the loss. The fix shares each generation evenly.
//!
//! cause: imbalance
//! function: evolve
//! resource: GENERATION
//! culprit: breed

use std::hint::black_box;
use std::sync::Barrier;

static GENERATION: Barrier = Barrier::new(2);

#[inline(never)]
fn breed(genome: u64, offspring: u64) -> u64 {
    (0..offspring * 170_000).fold(genome, |hash, gene| (hash ^ gene).wrapping_mul(0x0100_0000_01b3).rotate_left(5))
}

#[inline(never)]
fn evolve(island: usize, shares: [u64; 2]) {
    for generation in 0..54 {
        black_box(breed(black_box(1), shares[(generation + island) % 2]));
        GENERATION.wait();
    }
}

fn main() {
    let slow = std::env::args().nth(1).expect("slow or fixed") == "slow";
    let shares = if slow { [88, 12] } else { [50, 50] };
    std::thread::scope(|scope| {
        for island in 0..2 {
            scope.spawn(move || evolve(island, shares));
        }
    });
}

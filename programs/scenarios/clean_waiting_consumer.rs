//! A consumer spends most of its life waiting for a slower producer, which is idleness and not interference.
//!
//! cause: none

use std::hint::black_box;
use std::sync::mpsc;

#[inline(always)]
fn mix(seed: u64, rounds: u64) -> u64 {
    (0..black_box(rounds)).fold(seed, |hash, round| (hash ^ round).wrapping_mul(0x0100_0000_01b3).rotate_left(5))
}

#[inline(never)]
fn produce(item: u64) -> u64 {
    mix(item, 500_000)
}

#[inline(never)]
fn consume(item: u64) -> u64 {
    mix(item, 50_000)
}

fn main() {
    let (sender, receiver) = mpsc::channel();
    let consumer = std::thread::spawn(move || receiver.iter().map(consume).max());
    (0..1100).for_each(|item| sender.send(produce(item)).unwrap());
    drop(sender);
    black_box(consumer.join().unwrap());
}

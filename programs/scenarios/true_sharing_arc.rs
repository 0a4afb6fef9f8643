//! Every lookup clones an `Arc` of the one dictionary. The fix is a dictionary each.
//!
//! cause: true-sharing
//! function: translate
//! resource: load_dictionary
//! culprit: translate

use std::hint::black_box;
use std::sync::Arc;

#[repr(align(128))]
struct Dictionary([u64; 64]);

#[inline(never)]
fn load_dictionary() -> Arc<Dictionary> {
    Arc::new(Dictionary(black_box([7; 64])))
}

#[inline(never)]
fn translate(dictionary: &Arc<Dictionary>, sentence: usize) -> u64 {
    let mut sum = 0;
    for word in sentence..sentence + 500 {
        sum += black_box(Arc::clone(dictionary)).0[word % 64];
    }
    sum
}

fn main() {
    let slow = std::env::args().nth(1).expect("slow or fixed") == "slow";
    let first = load_dictionary();
    let second = if slow { first.clone() } else { load_dictionary() };
    std::thread::scope(|scope| {
        for dictionary in [first, second] {
            scope.spawn(move || black_box((0..70_000).map(|sentence| translate(&dictionary, sentence)).sum::<u64>()));
        }
    });
}

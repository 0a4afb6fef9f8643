//! A search takes a heap-allocated `RwLock` for writing, only to count itself. The fix takes it for reading.
//!
//! cause: lock
//! function: search
//! resource: build_index
//! culprit: scan | search

use std::hint::black_box;
use std::sync::{Arc, RwLock};

struct Index {
    terms: Vec<u64>,
    searches: u64,
}

#[inline(never)]
fn build_index() -> Arc<RwLock<Index>> {
    Arc::new(RwLock::new(Index { terms: (0..black_box(20_000)).collect(), searches: 0 }))
}

#[inline(never)]
fn scan(terms: &[u64], query: u64) -> u64 {
    terms.iter().fold(query, |hash, term| (hash ^ term).wrapping_mul(0x0100_0000_01b3).rotate_left(5))
}

#[inline(never)]
fn search(index: &RwLock<Index>, query: u64, slow: bool) -> u64 {
    if slow {
        let mut index = index.write().unwrap();
        index.searches += 1;
        scan(&index.terms, query)
    } else {
        scan(&index.read().unwrap().terms, query)
    }
}

fn main() {
    let slow = std::env::args().nth(1).expect("slow or fixed") == "slow";
    let index = build_index();
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| black_box((0..16_000).fold(1, |query, _| search(&index, query, slow))));
        }
    });
}

//! Two crawlers look for duplicate pages in one map of fingerprints. Both take every one of its locks, but there are
//! many shards and each is held briefly, so they hardly ever meet.
//!
//! cause: none
use std::collections::hash_map::{DefaultHasher, HashMap};
use std::hash::{Hash, Hasher};
use std::sync::Mutex;
use std::thread;

const SHARDS: usize = 64;
const PAGES: u64 = 85_000;
const WORDS: [&str; 8] = ["river", "of", "market", "the", "lantern", "north", "quietly", "stone"];

#[derive(Default)]
#[repr(align(128))]
struct Shard(Mutex<HashMap<u64, u32>>);

#[inline(never)]
fn fetch_page(address: u64, text: &mut String) {
    // Mirrors serve the same text at several addresses.
    let mut state = address % 30_011;
    text.clear();
    for _ in 0..300 {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        text.push_str(WORDS[(state >> 61) as usize]);
        text.push(' ');
    }
}

#[inline(never)]
fn fingerprint(text: &str) -> u64 {
    let words: Vec<_> = text.split_ascii_whitespace().collect();
    words.chunks(6).fold(0, |sum, phrase| {
        let mut hasher = DefaultHasher::new();
        phrase.hash(&mut hasher);
        sum ^ hasher.finish()
    })
}

#[inline(never)]
fn record_sighting(seen: &[Shard], fingerprint: u64) -> u32 {
    let mut shard = seen[fingerprint as usize % SHARDS].0.lock().unwrap();
    *shard.entry(fingerprint).and_modify(|count| *count += 1).or_insert(1)
}

#[inline(never)]
fn crawl(seen: &[Shard], first: u64) -> usize {
    let mut text = String::new();
    let is_new = |&address: &u64| {
        fetch_page(address, &mut text);
        record_sighting(seen, fingerprint(&text)) == 1
    };
    (first..first + PAGES).filter(is_new).count()
}

fn main() {
    let seen: Vec<Shard> = (0..SHARDS).map(|_| Shard::default()).collect();
    let distinct = thread::scope(|scope| {
        let other = scope.spawn(|| crawl(&seen, PAGES));
        crawl(&seen, 0) + other.join().unwrap()
    });
    println!("{distinct} distinct pages");
}

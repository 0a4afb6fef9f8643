//! Imagined recordings, so that what a page shows can be held to exact figures.

use std::fs::File;
use std::path::Path;

use contend_trace::{Access, Class, Item, RuntimeAddr, Writer};

use crate::script::{MS, SECOND, Script, rounds};

pub const LOCK: u64 = 0x1000;
/// In microseconds.
pub const LONGEST_WAIT: std::ops::Range<u64> = 600 * MS..604 * MS;

pub fn save(items: Vec<Item>, path: &Path) {
    Writer::new(File::create(path).unwrap()).unwrap().items(items).unwrap();
}

/// For one second, threads 2 and 3 hold `pool.lock` in turn, for `turn` each; but for one longer turn.
pub fn contended_lock(turn: u64, holder: &str) -> Script {
    let mut script = Script::on_cpus(2);
    script.team(&[SECOND; 2]);
    script.global(LOCK, "pool.lock");
    let spans = |whole| rounds(whole, turn).map(|(_, span)| span);
    for (round, span) in
        (0..).zip(spans(0..LONGEST_WAIT.start).chain([LONGEST_WAIT]).chain(spans(LONGEST_WAIT.end..SECOND)))
    {
        let (tid, waiter) = (2 + round % 2, 3 - round % 2);
        script.work(tid, tid - 2, span.clone(), &format!("{holder} < serve"));
        script.wake(tid, span.end, Class::Mutex, LOCK, &format!("pthread_mutex_unlock < {holder} < serve"));
        script.wait(waiter, span, Class::Mutex, LOCK, "pthread_mutex_lock < take < serve");
    }
    script
}

/// Threads 2 and 3 stall on neighbouring counters of one cache line.
pub fn falsely_shared_line() -> Script {
    let mut script = Script::on_cpus(2);
    script.team(&[SECOND; 2]);
    for (tid, address, field) in [(2, 0x2008, "totals.hits"), (3, 0x2010, "totals.misses")] {
        script.global(address, field);
        let (location, address) = (script.location("count"), RuntimeAddr(address));
        let access = Access { location, address, size: 8, writes: true, atomic: true, stalled: true };
        script.on_cpu(tid, tid - 2, 0..SECOND, false);
        script.samples(tid, 0..SECOND, "count < serve", None, &[access]);
    }
    script
}

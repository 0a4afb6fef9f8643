//! The program that `contend demo` observes: two workers, with three planted problems and one decoy.

use std::hint::black_box;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Barrier, Mutex};

const WORKERS: usize = 2;

/// One count for each worker, side by side in one cache line.
#[repr(align(64))]
struct Counts([AtomicU64; WORKERS]);

static REQUEST_COUNTS: Counts = Counts([const { AtomicU64::new(0) }; WORKERS]);
static LEDGER: Mutex<u64> = Mutex::new(0);
static TICKETS: Mutex<u64> = Mutex::new(0);
static END_OF_STEP: Barrier = Barrier::new(WORKERS);

#[inline(always)]
fn compute(seed: u64, rounds: u64) -> u64 {
    black_box(
        (0..black_box(rounds)).fold(seed, |hash, round| (hash ^ round).wrapping_mul(0x0100_0000_01b3).rotate_left(5)),
    )
}

/// Does its arithmetic while it holds the lock.
#[inline(never)]
fn post_to_ledger(entry: u64) {
    let mut balance = LEDGER.lock().expect("no worker panics");
    *balance ^= compute(entry, 100_000);
}

#[inline(never)]
fn count_requests(worker: usize) {
    for request in 0..12_000_000 {
        compute(request, 8);
        REQUEST_COUNTS.0[worker].fetch_add(1, Relaxed);
    }
}

/// The last worker gets most of the rows.
#[inline(never)]
fn relax_rows(worker: usize) {
    compute(1, if worker == WORKERS - 1 { 4_000_000 } else { 500_000 });
}

/// Innocent: its time varies with its input, and its lock is taken often but hardly ever waited for.
#[inline(never)]
fn parse_input(item: u64) {
    *TICKETS.lock().expect("no worker panics") += 1;
    compute(item, 500 + item * 7919 % 20_000);
}

#[inline(never)]
fn work(worker: usize) {
    count_requests(worker);
    END_OF_STEP.wait();
    (0..1800).for_each(post_to_ledger);
    END_OF_STEP.wait();
    (0..10_000).for_each(parse_input);
    for _ in 0..100 {
        relax_rows(worker);
        END_OF_STEP.wait();
    }
}

pub fn run() {
    std::thread::scope(|scope| {
        for worker in 0..WORKERS {
            std::thread::Builder::new()
                .name(format!("worker-{worker}"))
                .spawn_scoped(scope, move || work(worker))
                .expect("a thread starts");
        }
    });
}

// A heartbeat should tick every millisecond, and shares its thread with a task that computes without yielding. The fix
// yields.
//
// cause: preemption
// function: heartbeat
// resource: long poll in tokio_long_poll::reindex
// culprit: checksum
// cargo-example: tokio_long_poll

use std::time::{Duration, Instant};

async fn heartbeat() {
    loop {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

#[inline(never)]
fn checksum(seed: u64) -> u64 {
    (0..20_000).fold(seed, |sum, word| std::hint::black_box(sum.rotate_left(5) ^ word))
}

async fn reindex(is_fixed: bool) {
    for _ in 0..25 {
        let start = Instant::now();
        while start.elapsed() < Duration::from_millis(20) {
            std::hint::black_box(checksum(1));
            if is_fixed {
                tokio::task::yield_now().await;
            }
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    tokio::spawn(heartbeat());
    tokio::spawn(reindex(std::env::args().nth(1).as_deref() == Some("fixed"))).await.unwrap();
}

//! Workers post entries to one ledger under a `parking_lot` mutex. The fix is a ledger each.
//!
//! cause: lock
//! function: post
//! resource: LEDGERS
//! culprit: audit | post
//! cargo-example: lock_parking_lot

use parking_lot::Mutex;
use std::hint::black_box;

#[repr(align(128))]
struct Ledger(Mutex<u64>);

static LEDGERS: [Ledger; 2] = [const { Ledger(Mutex::new(0)) }; 2];

#[inline(never)]
fn audit(balance: u64) -> u64 {
    (0..black_box(20_000)).fold(balance, |hash, row| (hash ^ row).wrapping_mul(0x0100_0000_01b3).rotate_left(5))
}

#[inline(never)]
fn post(ledger: &Ledger, amount: u64) {
    let mut balance = ledger.0.lock();
    *balance = audit(balance.wrapping_add(amount));
}

fn main() {
    let slow = std::env::args().nth(1).expect("slow or fixed") == "slow";
    std::thread::scope(|scope| {
        for worker in 0..2 {
            let ledger = &LEDGERS[if slow { 0 } else { worker }];
            scope.spawn(move || (0..16_000).for_each(|amount| post(ledger, amount)));
        }
    });
}

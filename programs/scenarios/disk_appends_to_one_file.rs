//! Both threads append records to one file, and the kernel takes them one at a time. The fix is a file each.
//!
//! cause: disk
//! function: append_record
//! resource: events-0.log
//! culprit: append_record

use std::fs::{File, remove_file};
use std::io::Write;

#[inline(never)]
fn append_record(mut log: &File, record: &[u8]) {
    log.write_all(record).unwrap();
}

fn main() {
    let slow = std::env::args().nth(1).expect("slow or fixed") == "slow";
    let names = ["events-0.log", if slow { "events-0.log" } else { "events-1.log" }];
    std::thread::scope(|scope| {
        for name in names {
            let log = File::options().create(true).append(true).open(name).unwrap();
            scope.spawn(move || (0..600_000).for_each(|_| append_record(&log, &[b'x'; 32])));
        }
    });
    for name in names {
        let _ = remove_file(name);
    }
}

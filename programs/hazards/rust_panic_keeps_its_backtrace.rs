//! Panics unwind out of hot functions inside a future, and a backtrace taken there shows the program's own frames.

use std::backtrace::Backtrace;
use std::hint::black_box;
use std::panic::{catch_unwind, resume_unwind};
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

#[inline(never)]
fn frame_leaf(trace: bool) {
    black_box((0..black_box(20_000u64)).fold(1, |hash, i| (hash ^ i).wrapping_mul(31).rotate_left(5)));
    if trace {
        let frames = Backtrace::force_capture().to_string();
        frames.lines().filter(|line| line.contains("::frame_")).for_each(|line| println!("{line}"));
        panic!("planned");
    }
    resume_unwind(Box::new(7));
}

#[inline(never)]
fn frame_middle(trace: bool) {
    frame_leaf(trace);
    black_box(());
}

#[inline(never)]
fn frame_poll(trace: bool) {
    let task = std::pin::pin!(async { frame_middle(trace) });
    assert!(task.poll(&mut Context::from_waker(Waker::noop())).is_ready());
}

fn unwind_while_hot() {
    let start = Instant::now();
    while start.elapsed() < Duration::from_millis(150) {
        assert_eq!(catch_unwind(|| frame_poll(false)).unwrap_err().downcast_ref(), Some(&7));
    }
}

fn main() {
    std::panic::set_hook(Box::new(|panic| eprintln!("{:?}", panic.payload_as_str())));
    let worker = std::thread::spawn(|| {
        unwind_while_hot();
        frame_poll(true);
    });
    unwind_while_hot();
    println!("{:?}", worker.join().unwrap_err().downcast_ref::<&str>());
}

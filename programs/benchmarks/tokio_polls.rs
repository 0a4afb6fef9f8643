// Each worker polls a task that wakes itself and does nothing else: `tokio_polls THREADS POLLS`.
//
// cargo-example: tokio_polls

use std::task::Poll;

fn main() {
    let [threads, polls] = [1, 2].map(|place| std::env::args().nth(place).unwrap().parse::<f64>().unwrap() as usize);
    let work = move || {
        let mut left = polls;
        let task = std::future::poll_fn(move |context| {
            left -= 1;
            context.waker().wake_by_ref();
            if left == 0 { Poll::Ready(()) } else { Poll::Pending }
        });
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        runtime.block_on(runtime.spawn(task)).unwrap();
    };
    std::thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(work)));
}

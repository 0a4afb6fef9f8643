//! Thousands of threads and hundreds of processes lose nothing, and cost little memory. Each test prints its figures.

mod suite;

use contend_lab::Outcome;
use suite::{KERNEL_RECORDS, bench, trials};

const MOST_RECORDER_KIB: u64 = 200 << 10;
const MOST_KIB_PER_THREAD: u64 = 256;

struct Crowd {
    launcher: &'static str,
    arguments: &'static str,
    threads: usize,
    processes: usize,
}

const LIVE: Crowd = Crowd { launcher: "", arguments: "live 2000", threads: 2001, processes: 1 };
const SHORT: Crowd = Crowd { launcher: "", arguments: "short 20000", threads: 20_001, processes: 1 };
const FEW_DESCRIPTORS: &str = r#"sh -c 'ulimit -n 256 && exec "$@"' sh"#;

fn assert_is_recorded(Crowd { launcher, arguments, threads, processes }: Crowd) {
    let bench = bench(&["crowd"]);
    let own_kib = |outcome: &Outcome| outcome.stdout.trim().parse::<u64>().unwrap();
    let bare = bench.run(&format!("./crowd {arguments}")).exited(0);
    let observed = bench.run(&format!("{launcher} contend record -- ./crowd {arguments}")).exited(0);
    let report = bench.report("contend.trace");
    let (added, lost) = (own_kib(&observed).saturating_sub(own_kib(&bare)), report.count("lost_events"));
    println!(
        "{} events, {lost} lost; recorder at most {} MiB; the program grew by {added} KiB",
        report.count("events"),
        observed.peak_kib >> 10,
    );
    assert_eq!(lost, 0, "{:#?}", report.missing());
    assert!(!report.missing().concat().contains("Lock waits"), "{:#?}", report.missing());
    assert_eq!((report.list("threads").len(), report.processes()), (threads, processes));
    assert!(observed.peak_kib < MOST_RECORDER_KIB);
    assert!(added <= MOST_KIB_PER_THREAD * threads as u64);
}

fn two_thousand_live_threads_lose_nothing() {
    assert_is_recorded(LIVE);
}

fn two_thousand_live_threads_need_few_descriptors() {
    assert_is_recorded(Crowd { launcher: FEW_DESCRIPTORS, ..LIVE });
}

fn twenty_thousand_short_threads_lose_nothing() {
    assert_is_recorded(SHORT);
}

fn twenty_thousand_short_threads_need_few_descriptors() {
    assert_is_recorded(Crowd { launcher: FEW_DESCRIPTORS, ..SHORT });
}

fn two_hundred_processes_lose_nothing() {
    assert_is_recorded(Crowd { launcher: "", arguments: "processes 200", threads: 601, processes: 201 });
}

fn main() -> std::process::ExitCode {
    suite::run(trials![
        two_thousand_live_threads_lose_nothing if KERNEL_RECORDS,
        two_thousand_live_threads_need_few_descriptors if KERNEL_RECORDS,
        twenty_thousand_short_threads_lose_nothing if KERNEL_RECORDS,
        twenty_thousand_short_threads_need_few_descriptors if KERNEL_RECORDS,
        two_hundred_processes_lose_nothing if KERNEL_RECORDS,
    ])
}

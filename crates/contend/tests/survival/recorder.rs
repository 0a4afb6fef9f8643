//! The recorder is killed, stopped or out of disk. The program never pays for it.

use crate::events::{events, holds};
use crate::suite::{KERNEL_RECORDS, bench, trials};
use contend_lab::{Job, Workbench};
use contend_trace::{Nanos, Source, What};
use libc::{SIGCONT, SIGKILL, SIGSTOP};
use libtest_mimic::Trial;
use std::thread::sleep;
use std::time::Duration;

pub fn all() -> Vec<Trial> {
    trials![
        a_killed_recorder_leaves_what_it_had_recorded,
        a_killed_recorder_releases_a_thread_that_waits_on_a_full_ring,
        a_recorder_killed_at_any_moment_leaves_the_program_to_finish,
        a_recorder_killed_in_a_solo_window_leaves_no_thread_held,
        a_stopped_recorder_counts_the_switches_that_it_lost if KERNEL_RECORDS,
        a_stopped_recorder_loses_no_probed_call,
        a_full_disk_leaves_a_recording_that_says_so if "unshare -rm mount -t tmpfs none /tmp",
        a_limit_on_file_size_leaves_a_recording_that_says_so if "command -v prlimit",
        holds_are_short,
    ]
}

/// Starts `burst`, and lets it go once the recorder has stopped.
fn burst_behind_stopped_recorder(bench: &Workbench, line: &str) -> Job {
    let mut job = bench.start(line);
    job.expect("ready");
    job.wait_until("recording", || bench.path("contend.trace").exists().then_some(()));
    job.signal(SIGSTOP);
    let stat = format!("/proc/{}/stat", job.pid());
    job.wait_until("stop", || std::fs::read_to_string(&stat).unwrap().contains(") T ").then_some(()));
    job.send("\n");
    job
}

fn a_killed_recorder_leaves_what_it_had_recorded() {
    let bench = bench(&["pair"]);
    let mut job = bench.start("contend run -- ./pair lock");
    job.expect("ready");
    let names_the_function = || bench.details("contend.trace").contains("take_turn").then_some(());
    job.wait_until("named function on disk", names_the_function);
    job.signal(SIGKILL);
    job.wait().died_of(SIGKILL);
    job.close_input();
    job.expect("done");
    bench.report("contend.trace").admits("cut short");
    assert!(names_the_function().is_some());
}

fn a_killed_recorder_releases_a_thread_that_waits_on_a_full_ring() {
    let bench = bench(&["burst"]);
    let job = burst_behind_stopped_recorder(&bench, "contend run --probe probed_call -- ./burst calls 3000000");
    sleep(Duration::from_millis(300));
    job.signal(SIGKILL);
    assert_eq!(job.expect("made"), "3000000");
    bench.report("contend.trace").admits("cut short");
}

fn a_recorder_killed_at_any_moment_leaves_the_program_to_finish() {
    let bench = bench(&["pair"]);
    for round in 0..24 {
        let (trace, options) = (format!("{round}.trace"), ["", "--budget 50", "--probe '*'"][round % 3]);
        let mut job = bench.start(&format!("contend run -o {trace} {options} -- ./pair share"));
        job.expect("ready");
        job.wait_until("recording", || bench.path(&trace).exists().then_some(()));
        sleep(Duration::from_micros(fastrand::u64(..150_000)));
        job.signal(SIGKILL);
        job.wait().died_of(SIGKILL);
        job.close_input();
        job.expect("done");
        bench.report(&trace).admits("cut short");
    }
}

fn a_recorder_killed_in_a_solo_window_leaves_no_thread_held() {
    let bench = bench(&["ambush"]);
    for _ in 0..12 {
        let job = bench.start(&format!("contend run --budget 50 -- ./ambush {}", fastrand::u32(30..120)));
        job.wait().died_of(SIGKILL);
        job.expect("done");
    }
}

fn a_stopped_recorder_counts_the_switches_that_it_lost() {
    let bench = bench(&["burst"]);
    let job = burst_behind_stopped_recorder(&bench, "contend run -- ./burst switches 60000");
    let produced = 2 * job.expect("made").parse::<u64>().unwrap();
    job.signal(SIGCONT);
    job.wait_until("drained buffer", || (bench.report("contend.trace").count("events") > 1000).then_some(()));
    job.finish().exited(0);

    let (mut kept, mut lost) = (0, 0);
    for what in events(&bench.path("contend.trace")) {
        match what {
            What::SwitchIn { .. } | What::SwitchOut { .. } => kept += 1,
            What::Lost { source: Source::Switches | Source::Samples, count } => lost += count,
            _ => {}
        }
    }
    // Samples share the buffer, and the program cannot count those.
    assert!(lost > 0 && produced.abs_diff(kept + lost) < produced / 20, "{kept} kept + {lost} lost of {produced}");
    let report = bench.report("contend.trace");
    assert!(report.count("lost_events") >= lost);
    report.admits("buffers were full");
}

fn a_stopped_recorder_loses_no_probed_call() {
    let bench = bench(&["burst"]);
    let job = burst_behind_stopped_recorder(&bench, "contend run --probe probed_call -- ./burst calls 3000000");
    sleep(Duration::from_millis(500));
    job.signal(SIGCONT);
    job.finish().exited(0);
    assert_eq!(bench.report("contend.trace").probed("probed_call")["calls"], 3_000_000);
}

fn assert_outlasts_its_room(line: &str, cause: &str) {
    let bench = bench(&["burst"]);
    // A limit on file size must not keep the agent from being installed.
    bench.run("contend doctor").exited(0);
    let mut job = bench.start(line);
    job.send("\n");
    assert_eq!(job.finish().exited(125).said(cause).stdout, "ready\nmade 3000000\ndone\n");
    bench.report("contend.trace").admits("cut short");
}

fn a_full_disk_leaves_a_recording_that_says_so() {
    let script = "mkdir small && mount -t tmpfs -o size=64k none small || exit
        contend run -o small/contend.trace --probe probed_call -- ./burst calls 3000000
        status=$?; cp small/contend.trace .; exit $status";
    assert_outlasts_its_room(&format!("unshare -rm sh -c '{script}'"), "No space left");
}

fn a_limit_on_file_size_leaves_a_recording_that_says_so() {
    let line = "prlimit --fsize=65536 contend run --probe probed_call -- ./burst calls 3000000";
    assert_outlasts_its_room(line, "File too large");
}

/// A held thread that is preempted notices the end of its hold late, so a few long ones are no fault.
fn holds_are_short() {
    let bench = bench(&["pair"]);
    bench.best_of_three("contend run --budget 30 -- ./pair share 1000", |_| {
        let holds = holds(&bench.path("contend.trace"));
        let long = holds.iter().filter(|length| **length > Nanos::millis(50)).count();
        !holds.is_empty() && long <= holds.len() / 10
    });
}

//! Programs that cannot take the agent, are already running, or could mislead.

use crate::finds_the_lock;
use crate::suite::{KERNEL_RECORDS, bench, trials};
use contend_lab::{Job, Workbench, first_success};
use libtest_mimic::Trial;
use std::fs;

pub fn all() -> Vec<Trial> {
    trials![
        a_static_program_gets_a_reason_and_its_lock if KERNEL_RECORDS,
        a_musl_program_gets_a_reason_and_its_lock if &format!("command -v musl-gcc && {KERNEL_RECORDS}"),
        a_go_program_gets_a_reason_and_samples if &format!("go version && {KERNEL_RECORDS}"),
        a_set_uid_program_gets_a_reason if &format!("test $(id -u) = 0 && {KERNEL_RECORDS}"),
        attaching_for_a_duration_finds_a_lock_and_changes_nothing if KERNEL_RECORDS,
        attaching_until_ctrl_c_finds_a_lock_and_changes_nothing if KERNEL_RECORDS,
        attaching_to_no_process_exits_125,
        locks_are_blamed_and_an_idle_pool_is_not,
    ]
}

fn a_static_program_gets_a_reason_and_its_lock() {
    let bench = bench(&["pair-static"]);
    bench.best_of_three("contend run -- ./pair-static lock 600", finds_the_lock).admits("statically");
}

fn a_musl_program_gets_a_reason_and_its_lock() {
    bench(&["pair-musl"]).best_of_three("contend run -- ./pair-musl lock 600", finds_the_lock).admits("uses musl");
}

fn a_go_program_gets_a_reason_and_samples() {
    let bench = bench(&["hazards/go_stacks_grow"]);
    bench.best_of_three("contend run -- ./go_stacks_grow", |report| report.count("samples") > 0).admits("in Go");
}

/// The copy belongs to an unprivileged user, so the bit grants nothing.
fn a_set_uid_program_gets_a_reason() {
    let bench = bench(&["pair"]);
    bench.run("install -o 65533 -m 4755 pair set_uid").exited(0);
    bench.observe("contend run -- ./set_uid lock 50").admits("set-uid");
    bench.run("rm contend.trace").exited(0);
    bench.unprivileged().observe("contend run -- ./set_uid lock 50").admits("set-uid");
}

/// What an observer could have changed: mappings, descriptors, threads, signals, tracer and affinity.
fn state_of(process: &Job) -> Vec<String> {
    let path = |name| format!("/proc/{}/{name}", process.pid());
    let status = fs::read_to_string(path("status")).unwrap();
    let kept = ["Threads", "SigBlk", "SigIgn", "SigCgt", "TracerPid", "Cpus_allowed"];
    let lines = status.lines().filter(|line| kept.iter().any(|name| line.starts_with(name))).map(String::from);
    let descriptors = fs::read_dir(path("fd")).unwrap().count();
    lines.chain([fs::read_to_string(path("maps")).unwrap(), descriptors.to_string()]).collect()
}

fn assert_attaches(attach: fn(&Workbench, i32)) {
    let bench = bench(&["pair"]);
    let mut process = bench.start("./pair lock");
    process.send("\n");
    process.expect("alive");
    let before = state_of(&process);
    let report = first_success(|| {
        attach(&bench, process.pid());
        assert_eq!(state_of(&process), before);
        Some(bench.report("contend.trace")).filter(finds_the_lock)
    });
    report.unwrap_or_else(|| panic!("{}", bench.details("contend.trace"))).admits("running process");
    assert!(process.finish().exited(0).stdout.ends_with("done\n"));
}

fn attaching_for_a_duration_finds_a_lock_and_changes_nothing() {
    assert_attaches(|bench, pid| _ = bench.run(&format!("contend run -p {pid} --duration 1")).exited(0));
}

fn attaching_until_ctrl_c_finds_a_lock_and_changes_nothing() {
    assert_attaches(|bench, pid| {
        _ = fs::remove_file(bench.path("contend.trace"));
        let job = bench.start(&format!("contend run -p {pid}"));
        job.wait_until("recording", || bench.path("contend.trace").exists().then_some(()));
        std::thread::sleep(std::time::Duration::from_secs(1));
        job.signal_group(libc::SIGINT);
        job.wait().exited(0).said("contend.trace");
    });
}

fn attaching_to_no_process_exits_125() {
    bench(&[]).run(&format!("contend run -p {}", i32::MAX)).exited(125).said("no such process");
}

fn locks_are_blamed_and_an_idle_pool_is_not() {
    bench(&["three_kinds_of_waiting"]).best_of_three("contend run -- ./three_kinds_of_waiting", |report| {
        assert!(report.list("findings").iter().all(|finding| finding["function"] != "await_work"), "{:#}", report.0);
        // A thread that nothing waits for does not delay the run, so its loss may be listed as not worth fixing.
        let mut losses = report.list("findings").iter().chain(report.list("not_worth_fixing"));
        report.finds("lock", "take_turns")
            && losses.any(|it| it["cause"] == "lock" && it["function"] == "block_for_good")
    });
}

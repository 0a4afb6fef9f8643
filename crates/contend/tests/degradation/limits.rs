//! Machines and containers that allow less.

use crate::finds_the_lock;
use crate::suite::{KERNEL_RECORDS, bench, trial, trials};
use contend_lab::{Document, QuotaGroup};
use libc::{EACCES, ENOSYS, EPERM};
use libtest_mimic::Trial;

const PRLIMIT: &str = "command -v prlimit";
const PID_NAMESPACES: &str = "unshare -rpf --mount-proc true";
const UNPRIVILEGED_RECORDS: &str = "test $(cat /proc/sys/kernel/perf_event_paranoid) -le 2 && contend doctor --no-costs | grep -q '^ok *kernel records'";

pub fn all() -> Vec<Trial> {
    let mut all = trials![
        an_ordinary_user_without_a_home_gets_the_main_job if UNPRIVILEGED_RECORDS,
        each_refusal_of_perf_events_has_its_own_advice_which_doctor_repeats,
        the_agent_alone_finds_a_lock,
        the_agent_alone_finds_the_block_that_shares_a_line,
        two_recordings_share_a_small_allowance_of_locked_memory if UNPRIVILEGED_RECORDS,
        few_descriptors_still_find_a_lock if PRLIMIT,
        a_limited_address_space_still_finds_a_lock if PRLIMIT,
        a_pid_namespace_with_its_own_proc_lacks_nothing if PID_NAMESPACES,
        a_pid_namespace_with_a_foreign_proc_says_so if PID_NAMESPACES,
        children_in_their_own_pid_namespaces_stay_apart if PID_NAMESPACES,
        the_fallback_clock_finds_a_lock,
        the_fallback_clock_times_probed_calls,
    ];
    let quota = trial("a_cpu_quota_is_named_as_the_cause", a_cpu_quota_is_named_as_the_cause, &[KERNEL_RECORDS]);
    all.push(match QuotaGroup::new(1.0) {
        Some(_) => quota,
        None => quota.with_ignored_flag(true).with_kind("needs a child cgroup with the cpu controller"),
    });
    all
}

fn assert_lacks_no_source(report: &Document) {
    let missing = report.missing().concat();
    assert!(!missing.contains("Lock waits") && !missing.contains("/proc"), "{missing}");
}

fn an_ordinary_user_without_a_home_gets_the_main_job() {
    let bench = bench(&["pair"]).unprivileged();
    for home in ["", "HOME=/nonexistent"] {
        let report = bench.best_of_three(&format!("env {home} contend run -- ./pair lock 300"), finds_the_lock);
        assert!(report.count("samples") > 0);
        assert_lacks_no_source(&report);
    }
}

fn each_refusal_of_perf_events_has_its_own_advice_which_doctor_repeats() {
    let bench = bench(&["refuse_perf", "pair"]);
    for (errno, advice) in [(EACCES, "perf_event_paranoid"), (EPERM, "seccomp"), (ENOSYS, "CONFIG_PERF_EVENTS")] {
        let outcome = bench.run(&format!("./refuse_perf {errno} contend run -- ./pair lock 50"));
        outcome.exited(0).said(advice);
        let report = bench.report("contend.trace");
        let doctor = bench.run(&format!("./refuse_perf {errno} contend doctor --no-costs --json -")).exited(0).stdout;
        assert!(Document::parse(&doctor).list("missing").contains(&report.admits(advice).into()), "{doctor}");
        assert!(report.list("threads").iter().all(|thread| thread["runnable_ns"].is_null()), "unknown is not zero");
    }
}

fn the_agent_alone_finds_a_lock() {
    let line = format!("./refuse_perf {EPERM} contend run -- ./pair lock 300");
    assert_eq!(bench(&["refuse_perf", "pair"]).best_of_three(&line, finds_the_lock).count("samples"), 0);
}

fn the_agent_alone_finds_the_block_that_shares_a_line() {
    let line = format!("./refuse_perf {EACCES} contend run -- ./false_sharing_global_fields slow");
    bench(&["refuse_perf", "scenarios/false_sharing_global_fields"]).best_of_three(&line, |report| {
        report.list("findings").iter().any(|it| it["function"] == "count_received" || it["function"] == "count_sent")
    });
}

fn two_recordings_share_a_small_allowance_of_locked_memory() {
    let bench = bench(&["pair"]).unprivileged();
    let limited = r#"sh -c 'ulimit -l 64 && exec "$@"' sh"#;
    let first = bench.start(&format!("{limited} contend run -o first.trace -- cat"));
    first.wait_until("recording", || bench.path("first.trace").exists().then_some(()));
    let second = bench.best_of_three(&format!("{limited} contend run -- ./pair lock 300"), finds_the_lock);
    second.admits("ulimit -l");
    first.finish().exited(0);
    assert_eq!(bench.report("first.trace").list("threads").len(), 1);
}

fn few_descriptors_still_find_a_lock() {
    let bench = bench(&["pair"]);
    bench.best_of_three("prlimit --nofile=32 contend run -- ./pair lock 300", finds_the_lock);
    bench.best_of_three("prlimit --nofile=10 contend run -- ./pair lock 300", finds_the_lock).admits("ulimit -n");
}

fn a_limited_address_space_still_finds_a_lock() {
    let line = format!("prlimit --as={} contend run -- ./pair lock 300", 256 << 20);
    assert_lacks_no_source(&bench(&["pair"]).best_of_three(&line, finds_the_lock));
}

fn a_pid_namespace_with_its_own_proc_lacks_nothing() {
    let line = "unshare -rpf --mount-proc contend run -- ./pair lock 300";
    let report = bench(&["pair"]).best_of_three(line, finds_the_lock);
    assert_eq!(report.list("threads").len(), 3);
    assert_lacks_no_source(&report);
}

fn a_pid_namespace_with_a_foreign_proc_says_so() {
    let bench = bench(&["pair"]);
    let report = bench.best_of_three("unshare -rpf contend run -- ./pair lock 300", finds_the_lock);
    assert_eq!(report.list("threads").len(), 3);
    let doctor = bench.run("unshare -rpf contend doctor --no-costs --json -").exited(0).stdout;
    assert!(Document::parse(&doctor).list("missing").contains(&report.admits("/proc").into()), "{doctor}");
}

fn children_in_their_own_pid_namespaces_stay_apart() {
    let child = "unshare -rpf --mount-proc ./pair lock 300";
    let line = format!("contend run -- sh -c '{child} & {child}; wait'");
    let report = bench(&["pair"]).best_of_three(&line, finds_the_lock);
    assert_eq!(report.list("threads").iter().filter(|thread| thread["name"] == "pair").count(), 6);
    assert_eq!((report.processes(), report.list("threads").len()), (5, 9));
}

fn the_fallback_clock_finds_a_lock() {
    let line = "env CONTEND_CLOCK=kernel contend run -- ./pair lock 300";
    bench(&["pair"]).best_of_three(line, finds_the_lock).admits("cycle counter");
}

fn the_fallback_clock_times_probed_calls() {
    let line = "env CONTEND_CLOCK=kernel contend run --probe 'probed_*' -- ./known_calls";
    let report = bench(&["known_calls"]).observe(line);
    assert_eq!(report.probed("probed_in_threads")["calls"], 1_000_000);
    let slept = report.probed("probed_sleeping")["total_ns"].as_u64().unwrap();
    assert!((100_000_000..report.count("wall_ns")).contains(&slept), "{slept} ns");
}

fn a_cpu_quota_is_named_as_the_cause() {
    let (bench, group) = (bench(&["pair"]), QuotaGroup::new(0.2).unwrap());
    bench.best_of_three(&format!("{} contend run -- ./pair share 300", group.launcher()), |report| {
        let names_quota = |resource: &str| resource.contains("quota") && resource.contains("0.2");
        let mut preemptions = report.list("findings").iter().filter(|finding| finding["cause"] == "preemption");
        preemptions.any(|finding| finding["resource"].as_str().is_some_and(names_quota))
    });
}

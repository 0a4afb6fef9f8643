//! Counting a live program, with software events and tracepoints standing in for hardware ones.

use contend_lab::{Document, Workbench};
use libtest_mimic::Trial;
use serde_json::Value;

use crate::suite::{KERNEL_RECORDS, bench, trials};

const TRACEPOINTS: &str = "contend stat -e syscalls:sys_enter_getppid -- true 2>&1 | grep -q '^ *0 .*getppid'";
const UNPRIVILEGED: &str = "test $(id -u) = 0 -a $(cat /proc/sys/kernel/perf_event_paranoid) = 2";
const PHASES: &[&str] = &["counters/phases"];

pub fn all() -> Vec<Trial> {
    trials![
        estimates_agree_with_the_full_counts if KERNEL_RECORDS,
        a_tracepoint_is_exact_alone_and_close_in_turns if TRACEPOINTS,
        the_cost_of_a_busy_tracepoint_does_not_bias_its_estimate if TRACEPOINTS,
        intervals_add_up_in_json_and_csv if KERNEL_RECORDS,
        short_threads_and_children_get_their_own_counts if KERNEL_RECORDS,
        a_running_process_is_counted_and_left_running if KERNEL_RECORDS,
        what_was_not_counted_is_never_zero if KERNEL_RECORDS,
        an_ordinary_user_gets_no_false_zero if UNPRIVILEGED,
        it_ends_as_the_program_did_and_refuses_before_it_starts if KERNEL_RECORDS,
        a_recording_holds_the_series if KERNEL_RECORDS,
    ]
}

/// The JSON, and the program's output.
fn stat(bench: &Workbench, arguments: &str) -> (Document, String) {
    let outcome = bench.run(&format!("contend stat --json out.json {arguments}")).exited(0);
    assert!(outcome.stderr.lines().all(|line| line.len() <= 80), "{}", outcome.stderr);
    (Document::parse(&std::fs::read_to_string(bench.path("out.json")).unwrap()), outcome.stdout)
}

#[track_caller]
fn number(value: &Value, field: &str) -> f64 {
    value[field].as_f64().unwrap_or_else(|| panic!("no {field} in {value:#}"))
}

/// The calls and the faults that `phases` says it made.
fn made(output: &str) -> Vec<f64> {
    output.split_whitespace().filter_map(|word| word.parse().ok()).collect()
}

/// Twice the 95% interval, so that the test all but never fails by chance.
#[track_caller]
fn assert_close(event: &Value, truth: f64) {
    let (count, margin) = (number(event, "count"), number(event, "high") - number(event, "count"));
    assert!((count - truth).abs() <= 2.0 * margin + 0.002 * truth && margin < 0.5 * truth, "{truth} is not {event:#}");
}

fn estimates_agree_with_the_full_counts() {
    let bench = bench(PHASES);
    for choice in ["", "--schedule random --method mlr", "--schedule round-robin --method dira"] {
        let events = "page-faults,minor-faults:u,{minor-faults,faults:u},task-clock";
        let (document, _) = stat(&bench, &format!("-e '{events}' --slots 2 --verify {choice} -- ./phases 1"));
        let (rotating, clock) = document.list("events").split_at(4);
        rotating.iter().for_each(|event| assert_close(event, number(event, "truth")));
        let shares: f64 = rotating.iter().map(|event| number(event, "measured_share")).sum();
        assert!((1.0..2.05).contains(&shares) && clock[0]["status"] == "counted", "{document:#?}");
    }
}

fn a_tracepoint_is_exact_alone_and_close_in_turns() {
    let (bench, events) = (bench(PHASES), "-e 'syscalls:sys_enter_getpp*,page-faults'");
    let (document, output) = stat(&bench, &format!("{events} -- sh -c './phases 0.05'"));
    let calls = &document.list("events")[0];
    assert!(number(calls, "count") - made(&output)[0] <= 2.0 && calls["low"] == calls["high"], "{output} {calls:#}");
    // Each `exec` switches on again what was on at the start.
    let (document, _) =
        stat(&bench, &format!("{events} --slots 1 --verify -- sh -c 'for n in 1 2 3 4 5; do ./phases 0.2; done'"));
    document.list("events").iter().for_each(|event| assert_close(event, number(event, "truth")));
}

fn the_cost_of_a_busy_tracepoint_does_not_bias_its_estimate() {
    let line = "-e raw_syscalls:sys_enter,major-faults --slots 1 -- dd if=/dev/zero of=/dev/null bs=1 count=2000000";
    let calls = number(&stat(&bench(&[]), line).0.list("events")[0], "count");
    assert!((calls / 4e6 - 1.0).abs() < 0.08, "{calls}");
}

fn intervals_add_up_in_json_and_csv() {
    let bench = bench(PHASES);
    let (document, _) = stat(&bench, "-I 50 -e page-faults,minor-faults --slots 1 --csv out.csv -- ./phases 0.3");
    let counts: Vec<_> =
        document.list("intervals").iter().map(|interval| number(&interval["events"][0], "count")).collect();
    let total = number(&document.list("events")[0], "count");
    assert!(
        counts.len() > 2 && (counts.iter().sum::<f64>() - total).abs() <= counts.len() as f64,
        "{counts:?} {total}"
    );
    let sheet = std::fs::read_to_string(bench.path("out.csv")).unwrap();
    assert_eq!(sheet.lines().count(), 1 + 2 * (counts.len() + 1));
    assert!(sheet.contains(&format!(",page-faults,{total},")), "{sheet}");
}

/// The kernel moves counts about when one thread follows another on a CPU, so it takes several runs to meet every order.
fn short_threads_and_children_get_their_own_counts() {
    let bench = bench(PHASES);
    for _ in 0..8 {
        let (document, _) = stat(&bench, "--per-thread -e page-faults -- sh -c './phases 0 5; true'");
        let faults = |thread: &Value| number(&thread["events"][0], "count");
        for thousands in 1..=5 {
            let thread =
                document.list("threads").iter().find(|thread| thread["name"] == format!("faulter-{thousands}"));
            assert!((0.0..50.0).contains(&(faults(thread.unwrap()) - 1000.0 * f64::from(thousands))), "{document:#?}");
        }
        assert_eq!(
            document.list("threads").iter().map(faults).sum::<f64>(),
            number(&document.list("events")[0], "count")
        );
        assert_eq!((document.list("threads").len(), document.processes()), (7, 2));
    }
}

fn a_running_process_is_counted_and_left_running() {
    let bench = bench(PHASES);
    let program = bench.start("./phases 100");
    let line = format!(
        "contend stat -p {} --duration 1 --per-thread -e faults,minor-faults --slots 1 --verify --json -",
        program.pid()
    );
    let document = Document::parse(&bench.run(&line).exited(0).stdout);
    document.list("events").iter().for_each(|event| assert_close(event, number(event, "truth")));
    assert!(document.list("threads")[0]["tid"] == program.pid() && program.outcome().is_none());
}

fn what_was_not_counted_is_never_zero() {
    let (document, _) = stat(
        &bench(&[]),
        "-e software/config=999/,faults,minor-faults --slots 1 --schedule round-robin --slice 60000 -- true",
    );
    let events: Vec<_> = document
        .list("events")
        .iter()
        .map(|event| (event["status"].as_str().unwrap(), event["count"].is_null()))
        .collect();
    assert_eq!([events[0], events[2]], [("not-supported", true), ("not-counted", true)]);
    assert!(number(&document.list("events")[1], "count") > 0.0);
}

fn an_ordinary_user_gets_no_false_zero() {
    let (document, _) = stat(&bench(&[]).unprivileged(), "--per-thread -- sleep 0.01");
    let event = |name: &str| document.list("events").iter().find(|event| event["event"] == name).unwrap();
    assert!(event("context-switches")["count"].is_null() && event("context-switches")["reason"].is_string());
    assert!(number(event("page-faults"), "count") > 0.0 && event("page-faults")["user_only"] == true);
}

fn it_ends_as_the_program_did_and_refuses_before_it_starts() {
    let bench = bench(&[]);
    assert_eq!(bench.run("contend stat -- sh -c 'echo hello; exit 7'").exited(7).said("task-clock").stdout, "hello\n");
    bench.run("contend stat -- ./absent").exited(127);
    let job = bench.start("contend stat -- sh -c 'echo ready; exec sleep 100'");
    job.expect("ready");
    job.signal(libc::SIGTERM);
    job.wait().died_of(libc::SIGTERM).said("page-faults");
    for (options, phrase) in [
        ("-e page-fualts", "did you mean page-faults?"),
        ("-e '{faults,minor-faults},major-faults' --slots 1", "raise --slots"),
        ("--json -", "would mix"),
        ("--csv -", "would mix"),
        ("--json a --csv a", "would overwrite"),
        ("-I 0", "milliseconds"),
    ] {
        assert_eq!(bench.run(&format!("contend stat {options} -- echo started")).exited(125).said(phrase).stdout, "");
    }
    assert!(bench.run("contend stat --list").exited(0).stdout.lines().any(|name| name == "LLC-load-misses"));
}

fn a_recording_holds_the_series() {
    let bench = bench(PHASES);
    let output = bench.run("contend record -e page-faults,minor-faults --slots 1 -- ./phases 1").exited(0).stdout;
    let table = bench.run("contend estimate --json out.json contend.trace").exited(0).stdout;
    assert!(table.starts_with("time,page-faults,minor-faults\n") && table.lines().count() > 20, "{table}");
    let document = Document::parse(&std::fs::read_to_string(bench.path("out.json")).unwrap());
    document.list("events").iter().for_each(|event| assert_close(event, made(&output)[1]));
    bench.run("contend report").exited(0);
    bench.run("contend record -- true").exited(0);
    bench.run("contend estimate contend.trace").exited(2).said("record -e");
}

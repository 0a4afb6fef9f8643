//! `--probe` records every call. The counts are those in `known_calls.c`.

use crate::suite::{KERNEL_RECORDS, bench, trials};
use contend_lab::Document;
use libtest_mimic::Trial;
use serde_json::json;
use std::sync::LazyLock;

/// One run serves most tests: the number of signals that it handled, and its report.
static RUN: LazyLock<(u64, Document)> = LazyLock::new(|| {
    let bench = bench(&["known_calls"]);
    let outcome = bench.run("contend run --probe 'probed_*' -- ./known_calls").exited(0);
    (outcome.stdout.trim().parse().unwrap(), bench.report("contend.trace"))
});

pub fn all() -> Vec<Trial> {
    trials![
        probes_count_the_calls_of_all_threads,
        probes_count_recursive_calls,
        probes_count_calls_in_a_library_opened_later,
        probes_count_calls_in_a_forked_child,
        probes_count_calls_in_and_under_signal_handlers,
        probes_count_calls_in_a_stripped_binary,
        probes_tell_callers_apart,
        probes_split_time_into_running_runnable_and_blocked if KERNEL_RECORDS,
        a_probe_that_matches_nothing_is_named,
    ]
}

fn probes_count_the_calls_of_all_threads() {
    assert_eq!(RUN.1.probed("probed_in_threads")["calls"], 1_000_000);
    assert_eq!(RUN.1.count("lost_events"), 0);
}

fn probes_count_recursive_calls() {
    assert_eq!(RUN.1.probed("probed_recursion")["calls"], 1212);
}

fn probes_count_calls_in_a_library_opened_later() {
    assert_eq!(RUN.1.probed("probed_in_plugin")["calls"], 777);
}

fn probes_count_calls_in_a_forked_child() {
    assert_eq!(RUN.1.probed("probed_in_child")["calls"], 555);
}

fn probes_count_calls_in_and_under_signal_handlers() {
    assert_eq!(RUN.1.probed("probed_in_handler")["calls"], RUN.0);
    assert_eq!(RUN.1.probed("probed_under_signals")["calls"], 400_000);
}

fn probes_count_calls_in_a_stripped_binary() {
    let report = bench(&["known_calls-stripped"]).observe("contend run --probe '*' -- ./known_calls-stripped");
    let unnamed = report.list("blocks").iter().filter(|block| {
        block["complete"] == true && block["function"].as_str().is_some_and(|name| name.contains("stripped+0x"))
    });
    let counts: Vec<_> = unnamed.filter_map(|block| block["calls"].as_u64()).collect();
    assert!([1_000_000, 400_000, 1212, 555, 100].iter().all(|count| counts.contains(count)), "{counts:?}");
}

fn probes_tell_callers_apart() {
    let contexts = RUN.1.probed("probed_leaf")["contexts"].as_array().unwrap();
    let mut calls: Vec<_> = contexts.iter().map(|context| json!([context["callers"][0], context["calls"]])).collect();
    calls.sort_by_key(ToString::to_string);
    assert_eq!(calls, [json!(["probed_left", 30]), json!(["probed_right", 70])]);
}

fn probes_split_time_into_running_runnable_and_blocked() {
    let split = |function| {
        let [total, running, runnable, blocked] = ["total_ns", "running_ns", "runnable_ns", "blocked_ns"]
            .map(|field| RUN.1.probed(function)[field].as_u64().expect(field));
        assert!(total.abs_diff(running + runnable + blocked) <= total / 100, "{:#}", RUN.1.probed(function));
        (running / 1_000_000, blocked / 1_000_000)
    };
    let (running_ms, blocked_ms) = split("probed_sleeping");
    assert!(blocked_ms >= 80 && running_ms < blocked_ms / 2, "ran {running_ms} ms, blocked {blocked_ms} ms");
    let (running_ms, blocked_ms) = split("probed_computing");
    assert!(running_ms >= 5 && blocked_ms < running_ms / 2, "ran {running_ms} ms, blocked {blocked_ms} ms");
}

fn a_probe_that_matches_nothing_is_named() {
    bench(&[]).observe("contend run --probe no_such_function -- true").admits("no_such_function");
}

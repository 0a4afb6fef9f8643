//! `--sample` with the events that every machine has.

use contend_lab::Document;
use libtest_mimic::Trial;
use serde_json::Value;

use crate::samples::rows;
use crate::suite::{KERNEL_RECORDS, bench, trials};

const NO_COUNTERS: &str = "! ls /sys/bus/event_source/devices | grep -q -e cpu -e pmu";

pub fn all() -> Vec<Trial> {
    trials![
        a_clock_samples_at_its_period_and_finds_each_functions_share if KERNEL_RECORDS,
        every_fault_is_sampled_with_its_address if KERNEL_RECORDS,
        kept_and_lost_samples_add_up_when_the_buffer_overflows if KERNEL_RECORDS,
        the_budget_sets_the_period if KERNEL_RECORDS,
        stacks_and_registers_are_kept_as_asked if KERNEL_RECORDS,
        a_running_process_can_be_sampled if KERNEL_RECORDS,
        a_chosen_clock_still_gives_findings if KERNEL_RECORDS,
        an_absent_counter_is_refused_or_replaced_openly if NO_COUNTERS,
        bad_options_run_nothing,
    ]
}

fn event(report: &Document) -> &Value {
    &report.0["sampling"]["events"][0]
}

fn number(value: &Value) -> f64 {
    value.as_f64().expect("a number")
}

fn a_clock_samples_at_its_period_and_finds_each_functions_share() {
    let bench = bench(&["sampling/shares"]).unprivileged();
    let report = bench.observe("contend record --sample cpu-clock --period 250000 -- ./shares 300 0");
    let (event, functions) = (event(&report), &event(&report)["functions"]);
    assert!((900..1500).contains(&report.count("samples")) && event["samples"] == report.count("samples"), "{event:#}");
    assert_eq!([&functions[0]["function"], &functions[1]["function"]], ["heavy", "light"]);
    assert!((0.65..0.85).contains(&number(&functions[0]["share"])));
    assert!(event["undelivered"].is_u64() && event["throttles"] == 0);
    let text = bench.run("contend report").exited(0).stdout;
    assert!(text.contains("one every 250 us") && text.contains("heavy (shares.c:"), "{text}");
}

fn every_fault_is_sampled_with_its_address() {
    let bench = bench(&["sampling/shares"]);
    bench.observe("contend record --sample page-faults --period 1 --sample-stacks none -- ./shares 0 3000");
    let in_touch = rows(&bench.path("contend.trace")).into_iter().filter(|row| row.functions == ["touch"]);
    let addresses: Vec<_> = in_touch.map(|row| row.chosen.address.unwrap().0).collect();
    assert_eq!(addresses.windows(2).filter(|pair| pair[0] + 4096 == pair[1]).count(), 2999);
}

fn kept_and_lost_samples_add_up_when_the_buffer_overflows() {
    let bench = bench(&["sampling/shares"]);
    let report =
        bench.observe("contend record --sample page-faults --period 1 --sample-buffer 16K -- ./shares 0 20000");
    let [kept, lost, undelivered] = ["samples", "lost", "undelivered"].map(|name| number(&event(&report)[name]));
    assert!(
        lost > 1000.0 && undelivered == 0.0 && (20_000.0..20_500.0).contains(&(kept + lost)),
        "{:#}",
        event(&report)
    );
    assert_eq!(report.count("lost_events"), lost as u64);
}

fn the_budget_sets_the_period() {
    let bench = bench(&["sampling/shares"]);
    let period = |budget: u32| {
        let line =
            format!("env XDG_CACHE_HOME=$PWD contend record --sample cpu-clock --budget {budget} -- ./shares 200 0");
        let report = bench.observe(&line);
        let parts = report.0["sampling"]["overhead"].as_array().unwrap();
        let samples = parts.iter().find(|part| part["observation"] == "clock-sample").unwrap();
        assert!(number(&samples["delay_ns"]) < report.count("wall_ns") as f64 * f64::from(budget) / 100.0);
        // On a noisy machine each run may measure the cost anew.
        number(&event(&report)["period"]) / number(&samples["cost_ns"])
    };
    assert!((3.0..4.1).contains(&(period(1) / period(4))));
}

fn stacks_and_registers_are_kept_as_asked() {
    let bench = bench(&["sampling/shares"]);
    for (options, depths, registers) in
        [("", 3..9, 0), ("--sample-stacks fp", 2..9, 0), ("--sample-stacks none --sample-registers", 1..2, 16)]
    {
        bench.observe(&format!("contend record --sample task-clock --period 500000 {options} -- ./shares 30 0"));
        let row = rows(&bench.path("contend.trace"))
            .into_iter()
            .find(|row| row.functions.first().is_some_and(|leaf| leaf == "heavy"))
            .unwrap();
        assert!(
            depths.contains(&row.depth) && row.chosen.registers.len() == registers,
            "{options}: {:?}",
            row.functions
        );
    }
}

fn a_running_process_can_be_sampled() {
    let bench = bench(&["sampling/shares"]);
    let program = bench.start("./shares 20000 0");
    let report = bench
        .observe(&format!("contend record --sample cpu-clock --period 500000 --duration 0.3 -p {}", program.pid()));
    program.signal(libc::SIGKILL);
    assert_eq!(event(&report)["functions"][0]["function"], "heavy");
}

fn a_chosen_clock_still_gives_findings() {
    let line = "contend record --sample cpu-clock --period 500000 -- ./pair share 600";
    bench(&["pair"]).best_of_three(line, |report| report.has_cause("false-sharing"));
}

fn an_absent_counter_is_refused_or_replaced_openly() {
    let bench = bench(&[]);
    bench.run("contend run --sample cache-misses -- touch ran").exited(125).said("--sample auto");
    bench.run("contend run --sample cycles --period 1000 -- touch ran").exited(125);
    assert!(!bench.path("ran").exists() && !bench.path("contend.trace").exists());
    if bench.run("contend record --sample auto -- true").code == Some(0) {
        bench.observe("contend record --sample cycles -- true").admits("cpu-clock was sampled instead");
        bench.observe("contend record --sample memory -- true").admits("page-faults was sampled instead");
    }
}

fn bad_options_run_nothing() {
    let bench = bench(&[]);
    for (options, phrase) in [
        ("--period 1000", "--sample"),
        ("--sample cpu-clock --period 0", "--period"),
        ("--sample cpu-clock --sample-buffer 1K", "16K"),
        ("--sample cpu-clok", "did you mean cpu-clock"),
        ("--sample auto --period 1000", "named"),
    ] {
        bench.run(&format!("contend run {options} -- touch ran")).exited(125).said(phrase);
    }
    assert!(!bench.path("ran").exists());
}

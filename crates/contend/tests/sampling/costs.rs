//! `doctor`'s measurements, and the predictions that follow from them.

use contend_lab::{Document, Workbench};
use libtest_mimic::Trial;
use serde_json::{Value, json};

use crate::suite::{KERNEL_RECORDS, bench, trials};

const CONTEND: &str = "env XDG_CACHE_HOME=$PWD contend";

pub fn all() -> Vec<Trial> {
    trials![
        doctor_fits_a_line_for_each_sampler_and_probe if KERNEL_RECORDS,
        the_kept_cost_drives_the_prediction if KERNEL_RECORDS,
        a_damaged_file_of_costs_is_measured_again if KERNEL_RECORDS,
        pollution_is_swept_over_rate_and_buffer if KERNEL_RECORDS,
        without_perf_events_doctor_says_why_it_has_no_costs,
    ]
}

fn kept(bench: &Workbench) -> std::path::PathBuf {
    std::fs::read_dir(bench.path("contend")).unwrap().next().expect("a file of costs").unwrap().path()
}

fn row<'a>(doctor: &'a Document, observation: &str) -> &'a Value {
    doctor.0["calibration"]["costs"].as_array().unwrap().iter().find(|row| row["observation"] == observation).unwrap()
}

fn doctor_fits_a_line_for_each_sampler_and_probe() {
    let bench = bench(&[]);
    let text = bench.run(&format!("{CONTEND} doctor --json doctor.json")).exited(0).stdout;
    let doctor = Document::parse(&std::fs::read_to_string(bench.path("doctor.json")).unwrap());
    for (observation, range) in
        [("clock-sample", 100.0..1e6), ("call-event", 1.0..1e4), ("marker", 1.0..1e4), ("hook-record", 1.0..1e4)]
    {
        let [low, cost, high] =
            ["low_ns", "cost_ns", "high_ns"].map(|name| row(&doctor, observation)["fit"][name].as_f64());
        assert!(low < cost && cost < high && range.contains(&cost.unwrap()), "{observation} in\n{text}");
    }
    assert!(text.lines().all(|line| line.chars().count() <= 80 || !line.trim().contains(' ')), "{text}");
    let stored = Document::parse(&std::fs::read_to_string(kept(&bench)).unwrap());
    assert_eq!(stored.0["call-event"]["trials"], row(&doctor, "call-event")["fit"]["trials"]);
}

fn the_kept_cost_drives_the_prediction() {
    let bench = bench(&["sampling/shares"]);
    bench.run(&format!("{CONTEND} record -- true")).exited(0);
    let fit = json!({ "cost_ns": 2e5, "low_ns": 2e5, "high_ns": 2e5, "r_squared": 1.0, "trials": 500, "outliers": 0 });
    std::fs::write(kept(&bench), json!({ "clock-sample": fit }).to_string()).unwrap();
    let report = bench.observe(&format!("{CONTEND} record --sample cpu-clock --period 1000000 -- ./shares 200 0"));
    let (sampling, wall) = (&report.0["sampling"], report.count("wall_ns") as f64);
    let part = &sampling["overhead"][0];
    assert_eq!(
        (&part["observation"], &part["cost_ns"], &part["is_measured"]),
        (&json!("clock-sample"), &json!(2e5), &json!(true))
    );
    let [events, delay, corrected] =
        [&part["events"], &part["delay_ns"], &sampling["corrected_wall_ns"]].map(|n| n.as_f64().unwrap());
    assert!((events * 2e5 / delay - 1.0).abs() < 0.1 && (190.0..300.0).contains(&events), "{sampling:#}");
    assert!((delay * 0.99..delay * 1.5).contains(&(wall - corrected)));
}

fn a_damaged_file_of_costs_is_measured_again() {
    let bench = bench(&[]);
    bench.run(&format!("{CONTEND} record -- true")).exited(0);
    std::fs::write(kept(&bench), "{\"clock-sample\": [").unwrap();
    bench.run(&format!("{CONTEND} record -- true")).exited(0);
    assert!(Document::parse(&std::fs::read_to_string(kept(&bench)).unwrap()).0.get("clock-sample").is_some());
}

fn pollution_is_swept_over_rate_and_buffer() {
    let doctor = Document::parse(&bench(&[]).run(&format!("{CONTEND} doctor --pollution --json -")).exited(0).stdout);
    let cells = doctor.0["pollution"]["cells"].as_array().unwrap();
    let number = |index: usize, name: &str| cells[index][name].as_f64().unwrap();
    assert!((0..9).all(|index| number(index, "misses_low") < number(index, "misses_high")), "{cells:#?}");
    assert!(number(8, "emulated_misses") > number(6, "emulated_misses"), "{cells:#?}");
}

fn without_perf_events_doctor_says_why_it_has_no_costs() {
    let output =
        bench(&["refuse_perf"]).run(&format!("./refuse_perf {} {CONTEND} doctor --json -", libc::EPERM)).exited(0);
    let doctor = Document::parse(&output.stdout);
    assert!(row(&doctor, "clock-sample")["fit"].is_null());
    assert!(row(&doctor, "clock-sample")["reason"].as_str().unwrap().contains("seccomp"));
}

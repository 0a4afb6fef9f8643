//! The rows for counters: the estimators' errors on public series, their speed, and the cost and truth of live runs.
//!
//! `COUNTER_SERIES` names the folder of series that docs/counters.md describes.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use contend_lab::Program;
use serde_json::Value;

use crate::{Bench, Failure, median};

/// Never looked at while the estimator was designed.
const HELD_OUT: [&str; 3] = ["625.x264_s0", "canneal", "fluidanimate"];
const EVENTS: &str =
    "page-faults,minor-faults,context-switches,raw_syscalls:sys_enter,syscalls:sys_enter_read,syscalls:sys_enter_write";

fn json(bench: &Bench, line: &str) -> Result<Value, Failure> {
    bench.time(line)?;
    Ok(serde_json::from_slice(&std::fs::read(bench.path("counters.json"))?)?)
}

fn build(name: &str) -> Result<PathBuf, Failure> {
    Ok(Program::all_in("counters")?.iter().find(|program| program.name == name).ok_or("no such program")?.build()?)
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let values: Vec<_> = values.collect();
    values.iter().sum::<f64>() / values.len() as f64
}

fn accuracy(bench: &Bench, folder: &Path) -> Result<(), Failure> {
    let mut files: Vec<PathBuf> = folder.canonicalize()?.read_dir()?.flatten().map(|entry| entry.path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "csv"));
    files.sort();
    let mut series = Vec::new();
    for file in &files {
        let evaluate = |options| {
            json(
                bench,
                &format!("$CONTEND estimate --evaluate --at-least 1000 --json counters.json {options} {file:?}"),
            )
        };
        let documents = [evaluate("")?, evaluate("--schedule adaptive --method context")?];
        let methods: Vec<_> =
            documents.iter().flat_map(|document| document["methods"].as_array()).flatten().cloned().collect();
        series.push((file.file_stem().unwrap_or_default().to_string_lossy(), methods));
    }
    let row = |label: &str, wanted: &dyn Fn(&str) -> bool, span: &str, measure: &str| {
        let of = |method: usize| {
            series
                .iter()
                .filter(|(name, _)| wanted(name))
                .filter_map(move |(_, methods)| methods[method][span][measure].as_f64())
        };
        println!(
            "| {label} | {} |",
            (0..7).map(|method| format!("{:.2}%", 100.0 * mean(of(method)))).collect::<Vec<_>>().join(" | ")
        );
    };
    println!("\n| | scale | trapezoid | dira | pme | mlr | context | context, adaptive |\n|{}", "---|".repeat(8));
    series.iter().for_each(|(own, _)| row(own, &|name| name == own, "interval", "error"));
    for (span, measure) in ["error", "coverage"]
        .into_iter()
        .flat_map(|measure| ["slice", "interval", "hundred_slices", "total"].map(|span| (span, measure)))
    {
        row(&format!("{measure}, {span}"), &|_| true, span, measure);
        row(&format!("{measure}, {span}, held out"), &|name| HELD_OUT.contains(&name), span, measure);
    }
    row("intervals 10% off", &|_| true, "interval", "far_off");
    Ok(())
}

/// Two events are always on, and each of the others is counted in one slice of four. The work changes all the time.
fn synthetic_log(slices: u64) -> String {
    let noise =
        |seed: u64| seed.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(27).wrapping_mul(0x94d0_49bb_1331_11eb) >> 44;
    let mut text = (0..24).map(|event| format!("event{event}")).collect::<Vec<_>>().join(",");
    for (slice, event) in (0..slices).flat_map(|slice| (0..24).map(move |event| (slice, event))) {
        text.push(if event == 0 { '\n' } else { ',' });
        if event < 2 || event % 4 == slice % 4 {
            _ = write!(text, "{}", noise(noise(slice / 3) % 50 * 24 + event) + noise(slice * 24 + event) / 20);
        }
    }
    text
}

fn speed(bench: &Bench) -> Result<(), Failure> {
    println!("\n| Slices of 24 events | Time to fill |\n|---|---|");
    for slices in [10_000, 100_000, 250_000, 500_000, 1_000_000] {
        std::fs::write(bench.path("log.csv"), synthetic_log(slices))?;
        println!("| {slices} | {:.1} s |", bench.time("$CONTEND estimate log.csv")?);
    }
    Ok(())
}

fn overhead(bench: &Bench) -> Result<(), Failure> {
    println!(
        "\n| Program | Counting all the time | In turns, 2 at once | `perf stat`, all the time |\n|---|---|---|---|"
    );
    bench.time(&format!("seq {:.0} > numbers", bench.arguments.seconds * 1e6))?;
    let (own, peer) = (format!("$CONTEND stat -e {EVENTS}"), format!("perf stat -e {EVENTS}"));
    let tools = ["", &own, &format!("{own} --slots 2"), &peer];
    for program in ["xz -1 -T1 -c numbers", "xz -2 -T0 -c numbers"] {
        // The program times itself: closing a tracepoint keeps any tool waiting for a while after the program's end.
        let timed = format!("sh -c 'date +%s.%N > times; {program}; date +%s.%N >> times'");
        let time = |tool: usize| {
            bench.time(&format!("{} {timed}", tools[tool]))?;
            let times = std::fs::read_to_string(bench.path("times"))?
                .lines()
                .map(str::parse)
                .collect::<Result<Vec<f64>, _>>()?;
            Ok(times[1] - times[0])
        };
        let rounds = bench.rounds::<4>(bench.arguments.rounds, time)?;
        let cells = [1, 2, 3]
            .map(|tool| format!("{:+.1}%", 100.0 * median(rounds.iter().map(|times| times[tool] / times[0] - 1.0))));
        println!("| `{program}` | {} |", cells.join(" | "));
    }
    // Run times vary by more than the cost, so a loop also adds up its own interruptions.
    let watcher = build("interrupted")?;
    let lost = |tool: usize| {
        bench.time(&format!("{} {watcher:?} > lost", tools[tool]))?;
        Ok(std::fs::read_to_string(bench.path("lost"))?.trim().parse()?)
    };
    let rounds = bench.rounds::<4>(bench.arguments.rounds, lost)?;
    let cells =
        [1, 2, 3].map(|tool| format!("{:+.2}%", 100.0 * median(rounds.iter().map(|lost| lost[tool] - lost[0]))));
    println!("| interruptions of a loop | {} |", cells.join(" | "));
    Ok(())
}

fn live_truth(bench: &Bench) -> Result<(), Failure> {
    println!("\n| Live, 2 of 6 at once | Mean error of totals | Interval holds |\n|---|---|---|");
    let phases = build("phases")?;
    let script = format!("{phases:?} 0.5; find /usr/include -type f | xargs cat | gzip -1");
    for choice in ["--schedule round-robin --method scale", "--schedule adaptive --method context"] {
        let mut events = Vec::new();
        for _ in 0..bench.arguments.rounds {
            let line = format!(
                "$CONTEND stat -e {EVENTS} --slots 2 --verify {choice} --json counters.json -- sh -c '{script}'"
            );
            let document = json(bench, &line)?;
            let numbers = |event: &Value| {
                ["truth", "count", "low", "high"].map(|field| event[field].as_f64().unwrap_or(f64::NAN))
            };
            events.extend(document["events"].as_array().into_iter().flatten().map(numbers));
        }
        let error = mean(events.iter().map(|[truth, count, ..]| (count / truth - 1.0).abs()));
        let coverage = mean(events.iter().map(|[truth, _, low, high]| f64::from(low <= truth && truth <= high)));
        println!("| `{choice}` | {:.1}% | {:.0}% of {} |", 100.0 * error, 100.0 * coverage, events.len());
    }
    Ok(())
}

pub fn measure(bench: &Bench) -> Result<(), Failure> {
    match std::env::var_os("COUNTER_SERIES") {
        _ if !bench.wants("counters-accuracy") => {}
        Some(folder) => accuracy(bench, folder.as_ref())?,
        None => println!("\nThe estimators' accuracy is skipped: COUNTER_SERIES is not set."),
    }
    type Table = fn(&Bench) -> Result<(), Failure>;
    let tables: [(&str, Table); 3] =
        [("counters-speed", speed), ("counters-overhead", overhead), ("counters-live", live_truth)];
    tables.into_iter().filter(|(name, _)| bench.wants(name)).try_for_each(|(_, table)| table(bench))
}

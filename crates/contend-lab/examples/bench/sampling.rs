//! The overhead that a recording predicts for `cpu-clock` against the measured one, and `import` beside `perf`.

use serde_json::Value;

use crate::{Bench, Failure, median};

const PREPARE: &str =
    "cat /usr/lib/*/*.so.* | head -c 12000000 > large; head -c 5000000 large > small; $CONTEND doctor";
const PROGRAMS: [(&str, &str); 7] = [
    ("gzip", "gzip -c small"),
    ("bzip2", "bzip2 -c small"),
    (
        "sqlite3",
        "sqlite3 :memory: 'create table t as with recursive n(i) as (select 1 union all select i + 1 from n where i < 250000) \
         select i, hex(i * 7919 % 1000003) k from n; create index by_k on t(k); select count(distinct k) from t'",
    ),
    ("python3", "python3 -c 'for i in range(500): {k: str(k) for k in range(5000)}'"),
    ("pigz -p2", "pigz -p2 -c large"),
    ("xz -T2", "xz -1 -T2 --block-size=256K -c small"),
    ("zstd -T2", "zstd -9 -T2 -B1M -c large large"),
];
/// In nanoseconds. They cost about 3%, 10% and 25% in a virtual machine.
const PERIODS: [u64; 3] = [600_000, 170_000, 75_000];
/// The machine's speed drifts within seconds, so many short runs say more than a few long ones.
const RUNS_PER_ROUND: usize = 4;

fn recording(bench: &Bench, trace: &str) -> Result<Value, Failure> {
    bench.time(&format!("$CONTEND report --json report.json {trace}"))?;
    Ok(serde_json::from_slice::<Value>(&std::fs::read(bench.path("report.json"))?)?["recording"].take())
}

fn prediction(bench: &Bench, name: &str, line: &str) -> Result<(), Failure> {
    let predictions = std::cell::RefCell::new(PERIODS.map(|_| Vec::new()));
    // The recording's own length leaves out Contend's start and end, which are not the program's time.
    let time = |index: usize| {
        let Some(period) = PERIODS.get(index) else { return bench.time(&format!("exec {line}")) };
        bench
            .time(&format!("$CONTEND record --kernel off -o sampled --sample cpu-clock --period {period} -- {line}"))?;
        let recording = recording(bench, "sampled")?;
        predictions.borrow_mut()[index].extend(recording["predicted_overhead"].as_f64());
        Ok(recording["wall_ns"].as_f64().ok_or("the report has no length")? / 1e9)
    };
    let rounds: Vec<[f64; PERIODS.len() + 1]> = bench.rounds(RUNS_PER_ROUND * bench.arguments.rounds, time)?;
    let cell = |(index, predicted): (usize, Vec<f64>)| {
        let measured = median(rounds.iter().map(|times| times[index] / times[PERIODS.len()] - 1.0));
        let predicted = median(predicted);
        let mark = if (predicted - measured).abs() <= (0.15 * measured).max(0.01) { "" } else { "**" };
        format!(" {mark}{:.1}% / {:.1}%{mark} |", 100.0 * predicted, 100.0 * measured)
    };
    println!("| {name} |{}", predictions.into_inner().into_iter().enumerate().map(cell).collect::<String>());
    Ok(())
}

fn import(bench: &Bench) -> Result<(), Failure> {
    println!("\n| Reading perf.data | Samples | import | perf report | Ratio |\n|---|---|---|---|---|");
    for options in ["", "-z -g", "--call-graph dwarf -m 4M"] {
        bench.time(&format!("perf record -N --no-bpf-event -e cpu-clock:u -c 50000 {options} {}", PROGRAMS[2].1))?;
        let lines = ["$CONTEND import perf.data", "perf report --stdio --no-children -g none --no-inline"];
        let rounds: Vec<[f64; 2]> = bench.rounds(bench.arguments.rounds, |index| bench.time(lines[index]))?;
        let [ours, theirs] = [0, 1].map(|index| 1e3 * median(rounds.iter().map(|times| times[index])));
        let (samples, ratio) =
            (&recording(bench, "contend.trace")?["samples"], median(rounds.iter().map(|[ours, theirs]| ours / theirs)));
        println!("| `perf record {options}` | {samples} | {ours:.0} ms | {theirs:.0} ms | {ratio:.2} |");
    }
    Ok(())
}

pub fn measure(bench: &Bench) -> Result<(), Failure> {
    let wanted: Vec<_> = PROGRAMS.iter().filter(|(name, _)| bench.wants(&format!("prediction {name}"))).collect();
    if !wanted.is_empty() {
        bench.time(PREPARE)?;
        let periods = PERIODS.map(|period| format!(" {} us |", period / 1000)).concat();
        println!("\n| Predicted / measured |{periods}\n|---|---|---|---|");
    }
    wanted.into_iter().try_for_each(|(name, line)| prediction(bench, name, line))?;
    if bench.wants("import") { import(bench) } else { Ok(()) }
}

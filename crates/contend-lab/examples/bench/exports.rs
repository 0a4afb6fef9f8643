//! The speed and memory of the exports, beside uftrace's export for the same viewer.

use contend_lab::Document;

use crate::tracing::size;
use crate::{Bench, Failure, median};

const FORMATS: [&str; 3] = ["perfetto", "paje", "parquet"];
const CALLS: &str = "./calls 2 2500000";
const WORKLOADS: [(&str, &str, &str); 3] = [
    ("calls", "--probe traced_leaf", CALLS),
    ("markers", "", "./markers 2 5e6 event"),
    ("tokio polls", "", "./tokio_polls 2 1e6"),
];

pub fn measure(bench: &Bench) -> Result<(), Failure> {
    let workloads: Vec<_> = WORKLOADS.iter().filter(|(name, ..)| bench.wants(&format!("export of {name}"))).collect();
    if workloads.is_empty() {
        return Ok(());
    }
    println!("\n| Export | M events/s | Bytes an event | Peak MiB | Times uftrace's speed |\n|---|---|---|---|---|");
    for &(name, options, line) in workloads {
        bench.time(&format!("$CONTEND run --json report.json {options} -- {line}"))?;
        let events = Document::parse(&std::fs::read_to_string(bench.path("report.json"))?).count("events") as f64;
        let has_peer = line == CALLS && bench.time(&format!("uftrace record -P traced_leaf {CALLS}")).is_ok();
        let rounds = bench.rounds::<4>(bench.arguments.rounds.min(3), |index| match FORMATS.get(index) {
            Some(format) => bench.time(&format!("rm -rf {format}")).and_then(|_| {
                bench.time(&format!(
                    "/usr/bin/time -o {format}.peak -f %M $CONTEND export --format {format} -o {format}"
                ))
            }),
            None if has_peer => bench.time("rm -f chrome").and_then(|_| bench.time("uftrace dump --chrome > chrome")),
            None => Ok(f64::NAN),
        })?;
        for (index, format) in FORMATS.into_iter().enumerate() {
            let speed = median(rounds.iter().map(|round| events / round[index] / 1e6));
            let ratio = has_peer.then(|| format!("{:.1}", median(rounds.iter().map(|round| round[3] / round[index]))));
            let peak: f64 = std::fs::read_to_string(bench.path(format!("{format}.peak")))?.trim().parse()?;
            bench.time(&format!("find {format} -type f -exec cat {{}} + > whole"))?;
            let bytes = size(bench, "whole")? / events;
            println!(
                "| export of {name}, {format} | {speed:.1} | {bytes:.1} | {:.0} | {} |",
                peak / 1024.0,
                ratio.unwrap_or_default()
            );
        }
    }
    bench.time("rm -rf uftrace.data* contend.trace* perfetto paje parquet chrome whole").map(drop)
}

//! The costs of starting, of a traced call, of a lock and of analysis, beside uftrace's.

use crate::{Bench, Failure, median};

const CALLS: f64 = 20e6;
const PAIRS: f64 = 10e6;
const MANY_EVENTS: f64 = 200e6;

pub fn heading(peer: &str) {
    println!("\n| Cost | Contend | {peer} | Ratio |\n|---|---|---|---|");
}

/// Prints a row from each round's figure for Contend and for the peer.
pub fn row(name: &str, unit: &str, figures: &[[f64; 2]]) {
    let [own, peer] = [0, 1].map(|side| median(figures.iter().map(|round| round[side])));
    println!(
        "| {name} | {own:.2} {unit} | {peer:.2} {unit} | {:.3} |",
        median(figures.iter().map(|[own, peer]| own / peer))
    );
}

pub fn size(bench: &Bench, name: &str) -> Result<f64, Failure> {
    let path = bench.path(name);
    let files = if path.is_dir() {
        path.read_dir()?.map(|entry| entry?.metadata()).collect()
    } else {
        path.metadata().map(|file| vec![file])
    };
    Ok(files?.iter().map(|file| file.len() as f64).sum())
}

pub fn measure(bench: &Bench) -> Result<(), Failure> {
    if ["start-up", "traced call", "mutex pair", "memory"].iter().any(|name| bench.wants(name)) {
        heading("uftrace");
    }
    let count = bench.arguments.rounds;
    // Contend's and the peer's time beyond the bare run's, in units of `per` seconds. Old recordings go first, untimed.
    let added = |count: usize, lines: [&str; 3], per: f64| {
        let time = |index: usize| {
            bench
                .time(["true", "rm -f contend.trace*", "rm -rf uftrace.data*"][index])
                .and_then(|_| bench.time(lines[index]))
        };
        Ok::<Vec<_>, Failure>(
            bench
                .rounds(count, time)?
                .into_iter()
                .map(|[bare, own, peer]| [(own - bare) / per, (peer - bare) / per])
                .collect(),
        )
    };
    if bench.wants("start-up") {
        row(
            "start-up",
            "ms",
            &added(10 * count, ["/bin/true", "$CONTEND run -- /bin/true", "uftrace record --force /bin/true"], 1e-3)?,
        );
    }
    for threads in [1, 2] {
        if bench.wants("traced call") {
            let bare = format!("./calls {threads} {CALLS}");
            let (own, peer) = (
                format!("$CONTEND record --probe traced_leaf -- {bare}"),
                format!("uftrace record -P traced_leaf {bare}"),
            );
            row(&format!("traced call, {threads} thread(s)"), "ns", &added(count, [&bare, &own, &peer], CALLS * 1e-9)?);
            let calls = CALLS * f64::from(threads);
            row(
                &format!("on disk per call, {threads} thread(s)"),
                "B",
                &[[size(bench, "contend.trace")? / calls, size(bench, "uftrace.data")? / calls]],
            );
            let reports = bench.rounds(count.min(3), |index| {
                Ok(bench.time(["$CONTEND report", "uftrace report"][index])? / (2.0 * calls * 1e-9))
            })?;
            row(&format!("analysis per event, {threads} thread(s)"), "ns", &reports);
        }
        if bench.wants("mutex pair") {
            let bare = format!("./mutex_pairs {threads} {PAIRS}");
            let (own, peer) = (format!("$CONTEND record -- {bare}"), format!("uftrace record --force {bare}"));
            row(
                &format!("uncontended mutex pair, {threads} thread(s)"),
                "ns",
                &added(count, [&bare, &own, &peer], PAIRS * 1e-9)?,
            );
        }
    }
    if bench.wants("memory") {
        bench.time(&format!("$CONTEND record --probe traced_leaf -- ./calls 2 {}", MANY_EVENTS / 4.0))?;
        bench.time("/usr/bin/time -o peak -f %M $CONTEND report")?;
        let peak: f64 = std::fs::read_to_string(bench.path("peak"))?.trim().parse()?;
        println!("| analysis of 200 M events, peak memory | {:.0} MiB | | |", peak / 1024.0);
    }
    bench.time("rm -rf uftrace.data* contend.trace*").map(drop)
}

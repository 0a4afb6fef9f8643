//! How often `requests` is right and how fast it is, and the costs of the kernel level and of the flight recorder.

use contend_lab::{Document, Program};

use crate::tracing::{heading, row};
use crate::{Bench, Failure, median};

const NOISES: [(&str, &str); 6] = [
    ("hog", "preemption"),
    ("lock", "lock"),
    ("faults", "paging"),
    ("fsync", "disk"),
    ("sleep", "sleep"),
    ("work", "work"),
];
const CALLS: f64 = 2e5;
/// `perf` would otherwise leave tracefs mounted.
const PERF: &str =
    "unshare --mount perf record -q -B -N --no-bpf-event -m 1024 -e raw_syscalls:sys_enter,raw_syscalls:sys_exit";

pub fn measure(bench: &Bench) -> Result<(), Failure> {
    type Rows = fn(&Bench) -> Result<(), Failure>;
    let all: [(&str, Rows); 4] = [
        ("request causes", causes),
        ("million requests", speed),
        ("kernel level", kernel),
        ("flight recorder", flight),
    ];
    for (_, rows) in all.into_iter().filter(|(name, _)| bench.wants(name)) {
        for program in Program::all_in("requests")? {
            std::fs::copy(program.build()?, bench.path(&program.name))?;
        }
        rows(bench)?;
    }
    bench.time("rm -rf contend.trace* uftrace.data* perf.data* requests.json").map(drop)
}

fn causes(bench: &Bench) -> Result<(), Failure> {
    println!("\n| Noise | Cause | Right, with a probe | Right, with markers |\n|---|---|---|---|");
    for (noise, cause) in NOISES {
        let score = |command: &str| {
            bench.time(&format!(
                "$CONTEND record {command} {noise} 20000 > hit && $CONTEND requests --json requests.json"
            ))?;
            let document = Document::parse(&std::fs::read_to_string(bench.path("requests.json"))?);
            let hit = std::fs::read_to_string(bench.path("hit"))?
                .lines()
                .map(str::parse)
                .collect::<Result<Vec<usize>, _>>()?;
            let right = hit.iter().filter(|id| document.list("requests")[*id - 1]["cause"] == cause).count();
            Ok::<_, Failure>(format!("{right} of {}", hit.len()))
        };
        println!(
            "| {noise} | `{cause}` | {} | {} |",
            score("--probe handle ./noisy_server")?,
            score("./noisy_server-marked")?
        );
    }
    Ok(())
}

fn speed(bench: &Bench) -> Result<(), Failure> {
    heading("uftrace report");
    bench.time("uftrace record -P handle ./many_requests 1000000")?;
    for (name, probe, options) in [
        ("a million marked requests", "", ""),
        ("a million marked requests, with the JSON", "", "--json requests.json"),
        ("a million calls as requests", "--probe handle", "--of handle"),
    ] {
        bench.time(&format!("$CONTEND record {probe} ./many_requests 1000000"))?;
        let lines = [format!("$CONTEND requests {options}"), "uftrace report".into()];
        let time = |index: usize| bench.time("rm -f requests.json").and_then(|_| bench.time(&lines[index]));
        row(name, "s", &bench.rounds::<2>(bench.arguments.rounds, time)?);
    }
    Ok(())
}

fn kernel(bench: &Bench) -> Result<(), Failure> {
    heading("perf record");
    // Each is also run with no calls, which takes out its start and its end.
    let lines = ["", "$CONTEND record --kernel all", PERF]
        .map(|observer| [CALLS, 0.0].map(|calls| format!("{observer} ./kernel_work {calls} 0 0")));
    let rounds = bench.rounds::<6>(bench.arguments.rounds, |index| bench.time(&lines.as_flattened()[index]))?;
    let added = |times: &[f64; 6]| [2, 4].map(|at| (times[at] - times[at + 1] - times[0] + times[1]) / CALLS * 1e9);
    row("a recorded system call", "ns", &rounds.iter().map(added).collect::<Vec<_>>());

    println!("\n| Program | With --kernel off | Added by the default |\n|---|---|---|");
    for (name, line) in [
        ("nothing but system calls", "./kernel_work 8000000 0 0"),
        ("nothing but wake-ups", "./kernel_work 0 150000 0"),
        ("nothing but page faults", "./kernel_work 0 0 500000"),
        ("a server on loopback", "./noisy_server-marked none 25000"),
        ("starting and ending", "/bin/true"),
    ] {
        let time = |index: usize| bench.time(&format!("$CONTEND record --kernel {} {line}", ["off", "budget"][index]));
        let rounds = bench.rounds::<2>(bench.arguments.rounds, time)?;
        let (off, added) =
            (median(rounds.iter().map(|[off, _]| *off)), median(rounds.iter().map(|[off, on]| on - off)));
        println!("| {name} | {:.0} ms | {:.1} ms ({:.1}%) |", off * 1e3, added * 1e3, 100.0 * added / off);
    }
    Ok(())
}

fn flight(bench: &Bench) -> Result<(), Failure> {
    heading("Keeping everything");
    let time = |index: usize| {
        bench.time(&format!("$CONTEND record {} ./many_requests 3000000", ["--keep-last 0.5", ""][index]))
    };
    row("three million requests, keeping half a second", "s", &bench.rounds::<2>(bench.arguments.rounds, time)?);
    Ok(())
}

//! Each export is read back by its format's own reader, and must agree with `threads` and `report`.

use std::fs::File;

use contend_lab::Workbench;
use contend_trace::{Item, Writer};
use libtest_mimic::Trial;
use serde_json::Value;

use crate::chaos;
use crate::relay::{ROUNDS, TASKS, ask, recorded, total};
use crate::suite::{KERNEL_RECORDS, bench, trial};

const READERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/queries/readers");
const DOCS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs");
const PERFETTO: &str =
    "node -e 'process.exit(+(parseInt(process.versions.node) < 26))' && python3 -c 'import viztracer'";
const PAJE: &str = "command -v pj_dump";
pub const DUCKDB: &str = "python3 -c 'import duckdb'";

pub fn all() -> Vec<Trial> {
    vec![
        trial("perfetto_shows_every_level", perfetto_shows_every_level, &[PERFETTO, KERNEL_RECORDS]),
        trial("paje_shows_every_level", paje_shows_every_level, &[PAJE, KERNEL_RECORDS]),
        trial("parquet_has_every_level", parquet_has_every_level, &[DUCKDB, KERNEL_RECORDS]),
        trial("perfetto_reads_the_export_of_nonsense", perfetto_reads_the_export_of_nonsense, &[PERFETTO]),
        trial("paje_reads_the_export_of_nonsense", paje_reads_the_export_of_nonsense, &[PAJE]),
        trial("memory_does_not_grow_with_the_recording", memory_does_not_grow_with_the_recording, &[]),
    ]
}

/// The answer to each query, which gives one value. The reader must have found no fault.
fn perfetto<const N: usize>(bench: &Workbench, queries: [&str; N]) -> [String; N] {
    bench.run("contend export --format perfetto -o out").exited(0);
    let faults = "SELECT group_concat(name) FROM stats WHERE value > 0 AND severity != 'info'";
    let quoted: String = [faults].iter().chain(&queries).map(|sql| format!(" \"SELECT '' || ({sql})\"")).collect();
    let answers = bench.run(&format!("node {READERS}/perfetto.mjs out{quoted}")).exited(0).stdout;
    let mut answers = answers.lines().map(String::from);
    assert_eq!(answers.next().unwrap(), "");
    queries.map(|_| answers.next().unwrap())
}

/// The rows of each query on a page of the manual.
pub fn examples(bench: &Workbench, engine: &str, page: &str) -> Vec<Vec<Value>> {
    let outcome =
        bench.run(&format!("env SPARK_LOCAL_IP=127.0.0.1 python3 {READERS}/sql.py {engine} {DOCS}/{page}")).exited(0);
    outcome.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Checks the running time on all CPUs, of all threads, and of the task `plan`. An export estimates nothing.
#[track_caller]
fn assert_running(bench: &Workbench, exported: [u64; 3]) {
    let usage = ask(bench, "threads");
    for (rows, exported) in
        [usage.list("threads"), usage.list("threads"), &usage.list("tasks")[1..2]].iter().zip(exported)
    {
        assert!(total(rows, "running_ns").abs_diff(exported) <= total(rows, "estimated_ns"), "{exported} {rows:#?}");
    }
}

fn perfetto_shows_every_level() {
    let (bench, _) = recorded();
    let slices = "FROM slice JOIN track ON track.id = track_id";
    let answers = perfetto(
        &bench,
        [
            &format!("SELECT sum(dur) {slices} WHERE track.name GLOB 'CPU [0-9]*' AND slice.name != 'contend'"),
            &format!("SELECT sum(dur) {slices} WHERE track.name = 'state' AND slice.name = 'running'"),
            &format!("SELECT sum(dur) {slices} WHERE track.name = 'plan #2' AND slice.name = 'running'"),
            "SELECT count(*) FROM slice WHERE name = 'compute' AND depth = 1 AND dur > 0",
            "SELECT count(*) FROM flow JOIN slice ON slice.id = slice_in JOIN track ON track.id = track_id WHERE track.name GLOB '* #*'",
            "SELECT sum(extract_arg(arg_set_id, 'debug.task')) FROM slice WHERE name = 'turn'",
            "SELECT count(*) FROM thread WHERE name IN ('relay', 'left', 'right')",
            "SELECT count(*) FROM counter JOIN track ON track.id = track_id WHERE name = 'alive'",
        ],
    );
    let [cpus, threads, plan, counts @ ..] = answers.map(|answer| answer.parse::<u64>().unwrap());
    assert_running(&bench, [cpus, threads, plan]);
    assert_eq!(counts, [TASKS * ROUNDS, TASKS * ROUNDS, 6 * ROUNDS, 3, TASKS]);
}

fn paje(bench: &Workbench) -> String {
    bench.run("contend export --format paje -o out").exited(0);
    let text = std::fs::read_to_string(bench.path("out")).unwrap();
    let timed = text.lines().filter(|line| matches!(line.as_bytes(), [b'0'..=b'7', b' ', ..]));
    assert!(timed.is_sorted_by_key(|line| line.split(' ').nth(1).unwrap().parse::<f64>().unwrap()));
    bench.run("pj_dump --float-precision=9 out").exited(0).stdout
}

fn paje_shows_every_level() {
    let (bench, _) = recorded();
    let dump = paje(&bench);
    let rows: Vec<Vec<_>> = dump.lines().map(|line| line.split(", ").collect()).collect();
    let time = |is_wanted: fn(&[&str]) -> bool| {
        let states = rows.iter().filter(|row| row[0] == "State" && is_wanted(row));
        states.map(|row| (row[5].parse::<f64>().unwrap() * 1e9).round() as u64).sum::<u64>()
    };
    let cpus = time(|row| row[2] == "CPU state" && row[7] != "contend");
    let threads = time(|row| row[2] == "Thread state" && row[7] == "running");
    assert_running(&bench, [cpus, threads, time(|row| row[1] == "plan #2" && row[7] == "running")]);
    let count = |word: &str| rows.iter().filter(|row| row.contains(&word)).count() as u64;
    assert_eq!(["compute", "turn", "Task wake-up"].map(count), [TASKS * ROUNDS; 3]);
}

fn parquet_has_every_level() {
    let (bench, _) = recorded();
    bench.run("contend export --format parquet -o tables").exited(0);
    let [tasks, markers, columns] = &examples(&bench, "duckdb", "exports.md")[..] else { panic!("three queries") };
    let plan = tasks.iter().find(|task| task["name"] == "plan").unwrap();
    assert_eq!(plan["running_ns"], ask(&bench, "threads").list("tasks")[1]["running_ns"]);
    assert_eq!((markers.len() as u64, total(markers, "events")), (TASKS, TASKS * ROUNDS));
    let page = std::fs::read_to_string(format!("{DOCS}/exports.md")).unwrap();
    let undocumented =
        columns.iter().filter(|column| !page.contains(&format!("`{}`", column["name"].as_str().unwrap())));
    assert_eq!((undocumented.collect::<Vec<_>>(), columns.len() > 25), (Vec::new(), true));
}

fn holding(items: impl IntoIterator<Item = Item>) -> Workbench {
    let bench = bench(&[]);
    Writer::new(File::create(bench.path("contend.trace")).unwrap()).unwrap().items(items).unwrap();
    bench
}

fn perfetto_reads_the_export_of_nonsense() {
    let counts = ["SELECT count(*) > 1000 FROM slice", "SELECT count(*) FROM slice WHERE dur < 0"];
    assert_eq!(perfetto(&holding(chaos::items(1, 5000)), counts), ["1", "0"]);
}

fn paje_reads_the_export_of_nonsense() {
    for seed in 0..3 {
        assert!(paje(&holding(chaos::items(seed, 5000))).lines().count() > 1000);
    }
}

fn memory_does_not_grow_with_the_recording() {
    use contend_trace::{BlockId, CallStep, Event, Mark, Nanos, TaskKey, TaskStep, Tid, What};
    let event = |index: u64| {
        let step = |step| What::Mark(Mark::Task { task: TaskKey { id: index / 4, ..TaskKey::default() }, step });
        let round = [
            step(TaskStep::Run(None)),
            What::Call(CallStep::Enter(BlockId(0))),
            What::Call(CallStep::Exit),
            step(TaskStep::End),
        ];
        Item::Event(Event { time: Nanos(index * 100), tid: Tid(1), what: round[index as usize % 4].clone() })
    };
    let benches = [600_000, 1_800_000].map(|count| holding((0..count).map(event)));
    for options in ["perfetto -o /dev/null", "paje -o /dev/null", "parquet -o tables"] {
        let peak = |bench: &Workbench| bench.run(&format!("contend export --format {options}")).exited(0).peak_kib;
        let [short, long] = benches.each_ref().map(peak);
        assert!(long < short + (40 << 10), "{options}: {short} KiB, then {long} KiB");
    }
}

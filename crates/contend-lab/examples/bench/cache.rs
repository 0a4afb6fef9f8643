//! `contend cache` beside cachegrind: speed, agreement of the counts, and hand-offs against a native measurement.

use contend_lab::{Document, Program};

use crate::{Bench, Failure, median};

const INPUT: &str = "cat /usr/lib/*/*.so.* | head -c 32000000 > large; head -c 8000000 large > small";
const PROGRAMS: [(&str, &str); 7] = [
    ("gzip", "gzip -c small"),
    ("xz -T2", "xz -T2 -3 --block-size=2MiB -c small"),
    ("zstd -T2", "zstd -T2 -c large"),
    (
        "sqlite3",
        "sqlite3 :memory: 'create table t as with recursive n(i) as (select 1 union all select i + 1 from n where i < 200000) \
         select i, hex(i * 7919 % 1000003) k from n; create index by_k on t(k); select count(distinct k) from t'",
    ),
    (
        "python3",
        "/usr/bin/python3 -c 'import collections\nwords = collections.Counter()\nfor i in range(1000000): \
         words[str(i * 7919 % 50021)] += i\nprint(sorted(words.items())[0])'",
    ),
    ("matrix multiply, 500", "./multiply 500"),
    ("matrix multiply, 512", "./multiply 512"),
];
const CACHEGRIND: &str = "valgrind --tool=cachegrind --cache-sim=yes --cachegrind-out-file=cachegrind.out";
/// Threads, operations of each, and multiplications between operations.
const HANDOFFS: [(u32, u32, u32); 2] = [(2, 2_000_000, 0), (2, 1_000_000, 100)];

fn emulate(bench: &Bench, line: &str) -> Result<Document, Failure> {
    bench.time(&line.replace("CACHE", "$CONTEND cache --json cache.json"))?;
    Ok(Document::parse(&std::fs::read_to_string(bench.path("cache.json"))?))
}

fn number(document: &Document, pointer: &str) -> f64 {
    document.0.pointer(pointer).and_then(|value| value.as_f64()).unwrap_or(f64::NAN)
}

fn speed(bench: &Bench) -> Result<(), Failure> {
    println!("\n| Program | Bare | Cachegrind | Contend | Faster by | For each access |\n|---|---|---|---|---|---|");
    let mut ratios = Vec::new();
    for (name, line) in PROGRAMS.into_iter().filter(|(name, _)| bench.wants(&format!("cache speed {name}"))) {
        let runs = ["", CACHEGRIND, "$CONTEND cache --json cache.json --"];
        let rounds =
            bench.rounds::<3>(bench.arguments.rounds, |index| bench.time(&format!("{} {line}", runs[index])))?;
        let [bare, peer, own] = [0, 1, 2].map(|index| median(rounds.iter().map(|round| round[index])));
        let ratio = median(rounds.iter().map(|round| round[1] / round[2]));
        let accesses = number(&Document::parse(&std::fs::read_to_string(bench.path("cache.json"))?), "/accesses");
        println!("| {name} | {bare:.2} s | {peer:.2} s | {own:.2} s | {ratio:.1}x | {:.1} ns |", 1e9 * own / accesses);
        ratios.push(ratio.ln());
    }
    println!("| geometric mean | | | | {:.1}x | |", (ratios.iter().sum::<f64>() / ratios.len() as f64).exp());
    Ok(())
}

fn agreement(bench: &Bench) -> Result<(), Failure> {
    println!(
        "\n| Program | Accesses | Against cachegrind | First-level misses | Against cachegrind |\n|---|---|---|---|---|"
    );
    for (name, line) in
        PROGRAMS.into_iter().filter(|(name, _)| !name.contains("-T2") && bench.wants(&format!("cache counts {name}")))
    {
        bench.time(&format!("PYTHONHASHSEED=0 {CACHEGRIND} --D1=32768,8,64 {line}"))?;
        let own = emulate(bench, &format!("PYTHONHASHSEED=0 CACHE --l1 32K:8:64 --cpu-features valgrind -- {line}"))?;
        let text = std::fs::read_to_string(bench.path("cachegrind.out"))?;
        let summary = text.rsplit("summary:").next().unwrap_or_default().split_whitespace();
        // After three columns for instructions: reads, their first- and last-level misses, and the same for writes.
        let peer = summary.map(str::parse).collect::<Result<Vec<f64>, _>>()?;
        let cells =
            [("/accesses", peer[3] + peer[6]), ("/levels/0/misses", peer[4] + peer[7])].map(|(pointer, peer)| {
                format!("{:.1} M | {:+.2}%", number(&own, pointer) / 1e6, 100.0 * (number(&own, pointer) / peer - 1.0))
            });
        println!("| {name} | {} |", cells.join(" | "));
    }
    Ok(())
}

fn handoffs(bench: &Bench) -> Result<(), Failure> {
    println!("\n| Hand-offs for each operation | Native | Emulated | Emulated on one host core |\n|---|---|---|---|");
    for (threads, operations, work) in HANDOFFS {
        let (line, all) = (format!("./handoffs count {threads} {operations} {work}"), f64::from(threads * operations));
        let count = |index: usize| match index {
            0 => {
                bench.time(&format!("{line} > changes"))?;
                Ok(std::fs::read_to_string(bench.path("changes"))?.trim().parse::<f64>()?)
            }
            _ => {
                let own = emulate(bench, &format!("{} CACHE --cores 2 -- {line}", ["", "taskset -c 0"][index - 1]))?;
                Ok(number(&own, "/levels/0/true_sharing") + number(&own, "/levels/0/false_sharing"))
            }
        };
        let rounds = bench.rounds::<3>(bench.arguments.rounds, count)?;
        let cells = [0, 1, 2].map(|index| format!("{:.3}", median(rounds.iter().map(|round| round[index] / all))));
        println!("| an atomic addition and {work} multiplications | {} |", cells.join(" | "));
    }
    Ok(())
}

pub fn measure(bench: &Bench) -> Result<(), Failure> {
    let wants = |table: &str| PROGRAMS.iter().any(|(name, _)| bench.wants(&format!("cache {table} {name}")));
    type Table = fn(&Bench) -> Result<(), Failure>;
    let tables: [(bool, Table); 3] =
        [(wants("speed"), speed), (wants("counts"), agreement), (bench.wants("cache hand-offs"), handoffs)];
    if tables.iter().any(|(is_wanted, _)| *is_wanted) {
        bench.time(INPUT)?;
        for program in Program::all_in("cache")? {
            std::fs::copy(program.build()?, bench.path(&program.name))?;
        }
    }
    tables.into_iter().filter(|(is_wanted, _)| *is_wanted).try_for_each(|(_, table)| table(bench))
}

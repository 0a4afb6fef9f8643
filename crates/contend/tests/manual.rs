//! The commands in the manual run as they are written, each page's in order and in a directory of its own.

#[allow(dead_code, unused_imports, unused_macros)]
mod suite;

use std::path::Path;

const DOCS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs");
const TOOLS: [&str; 6] = ["contend ", "gcc ", "kill ", "mpirun ", "perf ", "sed "];
/// What the manual takes its reader to have, each with a word that shows that a page needs it.
const BELONGINGS: [(&str, &str); 6] = [
    ("", "for name in app app-old app-new server solver; do ln -s stand_in $name; done; contend record -- ./app"),
    ("before.trace", "cp contend.trace before.trace; cp contend.trace after.trace"),
    ("perf.csv", "perf stat -I 10 -x, -e task-clock,page-faults -o perf.csv ./app"),
    ("perf.data", "perf record -q ./app"),
    ("mpirun", "export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1"),
    ("-p $!", "./server &"),
];
/// The few words that no machine of ours can take as they stand.
const STAND_INS: [(&str, &str); 6] = [
    ("sudo ", ""),
    ("-p 1234", "-p $!"),
    ("-n 64", "-n 2"),
    ("--fail-slower 5", "--runs 3 --fail-slower 500"),
    ("./server &", "./server & sleep 1"),
    ("kill -USR2 $!", "kill -USR2 $!; wait"),
];

/// Those of indented blocks and of sessions. One that needs the checkout is a benchmark's or a scenario's.
fn commands(page: &str) -> Vec<String> {
    let typed = page.lines().filter_map(|line| line.trim_start().strip_prefix("$ ").or(line.strip_prefix("    ")));
    let adapted = typed.map(|line| STAND_INS.iter().fold(line.to_owned(), |line, (from, to)| line.replace(from, to)));
    adapted.filter(|line| TOOLS.iter().any(|tool| line.starts_with(tool)) && !line.contains("target/")).collect()
}

/// The program that the page has its reader save, with its name.
fn listing(page: &str) -> Option<(&str, &str)> {
    let (name, rest) = page.split_once("Save this as `")?.1.split_once('`')?;
    Some((name, rest.split_once("```c\n")?.1.split_once("```")?.0))
}

fn follow(page: &str) {
    let (bench, commands) = (suite::bench(&["stand_in"]), commands(page).join("\n"));
    let belongings = BELONGINGS.iter().filter(|(word, _)| commands.contains(word)).map(|(_, line)| format!("{line}\n"));
    let script = format!("set -ex -o pipefail\n{}{commands}\n", belongings.collect::<String>());
    for (name, text) in listing(page).into_iter().chain([("script", &*script)]) {
        std::fs::write(bench.path(name), text).unwrap();
    }
    bench.run("bash script").exited(0);
}

fn main() -> std::process::ExitCode {
    let trial = |path: &Path| {
        let page = std::fs::read_to_string(path).ok()?;
        let commands = commands(&page).join("\n");
        let needs = [("", suite::KERNEL_RECORDS), ("perf", "perf --version"), ("mpirun", "command -v mpirun")];
        let needs: Vec<_> = needs.iter().filter(|(word, _)| commands.contains(word)).map(|(_, need)| *need).collect();
        let name = format!("the_commands_of_{}_run", path.file_stem()?.display());
        (!commands.is_empty()).then(|| suite::trial(&name, move || follow(&page), &needs))
    };
    suite::run(std::fs::read_dir(DOCS).unwrap().filter_map(|entry| trial(&entry.unwrap().path())))
}

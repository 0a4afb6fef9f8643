//! The first machine's counts in cachegrind's file format, with a column for each class after cachegrind's own.

use std::fmt::Write;

use contend_analysis::cache::{Cost, Report};
use contend_trace::cache::Level;

use crate::text::printable;

const CLASSES: [&str; 5] = ["Cold", "Capacity", "Conflict", "TrueSharing", "FalseSharing"];
const UNKNOWN: &str = "???";

/// In the order of the `events` line.
fn columns(cost: &Cost) -> String {
    let (first, last) = (&cost.levels[0], &cost.levels[cost.levels.len() - 1]);
    let fetches = [cost.instructions, first.instruction_misses, last.instruction_misses].into_iter().flatten();
    let all = [cost.accesses.unwrap_or(0), first.misses, last.misses];
    let writes = [cost.writes, first.write_misses, last.write_misses].map(Option::unwrap_or_default);
    let reads = all.into_iter().zip(writes).map(|(all, writes)| all.saturating_sub(writes));
    let counts = fetches.chain(reads).chain(writes).chain(first.classes()).chain([cost.stall_cycles]);
    counts.map(|count| format!(" {count}")).collect()
}

pub fn file(report: &Report) -> String {
    let (emulation, machine) = (&report.emulation, &report.emulation.machine);
    let mut text = String::new();
    for (name, level) in
        [("I1", machine.instruction_cache.as_ref()), ("D1", machine.levels.first()), ("LL", machine.levels.last())]
    {
        if let Some(Level { size, line, ways, .. }) = level {
            _ = writeln!(text, "desc: {name} cache: {size} B, {line} B, {ways}-way associative");
        }
    }
    let (program, fetches) =
        (report.program.as_deref().unwrap_or(UNKNOWN), emulation.cost.instructions.map_or("", |_| "Ir I1mr ILmr "));
    _ = writeln!(
        text,
        "cmd: {}\nevents: {fetches}Dr D1mr DLmr Dw D1mw DLmw {} Stall",
        printable(program),
        CLASSES.join(" ")
    );
    let mut lines: Vec<_> = emulation.lines.iter().map(|line| (&line.place, &line.cost)).collect();
    lines.sort_by_key(|(place, _)| (&place.file, &place.function, place.line));
    for function in lines.chunk_by(|(one, _), (other, _)| (&one.file, &one.function) == (&other.file, &other.function))
    {
        let [file, name] =
            [&function[0].0.file, &function[0].0.function].map(|name| printable(name.as_deref().unwrap_or(UNKNOWN)));
        _ = writeln!(text, "fl={file}\nfn={name}");
        function.iter().for_each(|(place, cost)| _ = writeln!(text, "{}{}", place.line.unwrap_or(0), columns(cost)));
    }
    text + &format!("summary:{}\n", columns(&emulation.cost))
}

//! The tables of the report: figures on the left, and a name that takes the rest of the line.

use contend_analysis::cache::{Code, Cost, Emulation, Party, Report, bytes};

use crate::findings::place;
use crate::terminal::{BOLD, paragraph};
use crate::text::{percent, short_name};

const SUMMARY_ROWS: usize = 4;
const DETAIL_ROWS: usize = 15;
const CLASSES: [&str; 5] = ["cold", "capacity", "conflict", "true", "false"];

/// To three figures: `812`, `45.1K`, `2.30G`.
pub fn count(number: u64) -> String {
    let thousands = (number.saturating_add(number / 2000).max(1).ilog10() / 3) as usize;
    let value = number as f64 / 1000f64.powi(thousands as i32);
    let digits = usize::from(thousands > 0) * (usize::from(value < 9.995) + usize::from(value < 99.95));
    format!("{value:.digits$}{}", ["", "K", "M", "G", "T", "P", "E"][thousands])
}

fn share(part: u64, whole: u64) -> String {
    if whole == 0 { "?".into() } else { percent(part as f64 / whole as f64) }
}

/// The last cell of each row is its name. Without rows there is no table.
fn table<T: ToString>(header: impl IntoIterator<Item = T>, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let header: Vec<_> = header.into_iter().map(|cell| cell.to_string()).collect();
    let rows: Vec<_> = [header].into_iter().chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    let mut lines = rows.iter().filter_map(|row| {
        let (name, figures) = row.split_last()?;
        let figures = figures.iter().enumerate().map(|(column, cell)| format!("{cell:>0$}  ", width(column)));
        Some(paragraph(&figures.collect::<String>(), name))
    });
    match lines.next() {
        Some(header) if rows.len() > 1 => format!("{BOLD}{header}{BOLD:#}{}\n", lines.collect::<String>()),
        _ => String::new(),
    }
}

pub fn levels(Emulation { machine, cost, .. }: &Emulation) -> String {
    let asked = [cost.accesses.unwrap_or(0)].into_iter().chain(cost.levels.iter().map(|level| level.misses));
    let data = cost.levels.iter().zip(&machine.levels).zip(asked).map(|((level, shape), asked)| {
        let name = format!("{}, {}", level.name, bytes(shape.size));
        [count(level.misses), share(level.misses, asked)]
            .into_iter()
            .chain(level.classes().map(count))
            .chain([name])
            .collect()
    });
    let fetches =
        cost.levels.iter().filter_map(|level| Some(format!("{} in {}", count(level.instruction_misses?), level.name)));
    let fetches = fetches.collect::<Vec<_>>().join(", ");
    let fetches =
        cost.instructions.map(|all| paragraph("", &format!("{} instructions; misses: {fetches}.", count(all))) + "\n");
    table(["misses", "rate"].into_iter().chain(CLASSES).chain(["level"]), data) + &fetches.unwrap_or_default()
}

fn costs<'a>(emulation: &Emulation, noun: &str, most: usize, rows: impl Iterator<Item = (&'a Cost, String)>) -> String {
    let levels = emulation.cost.levels.iter().map(|level| level.name.as_str());
    let row = |(cost, name): (&Cost, String)| {
        let classes = cost.levels[0].classes().into_iter().zip(CLASSES).filter(|(misses, _)| *misses > 0);
        let mostly = classes.max().map_or("-", |(_, class)| class).into();
        let misses = cost.levels.iter().map(|level| count(level.misses));
        [share(cost.stall_cycles, emulation.cost.stall_cycles)]
            .into_iter()
            .chain(misses)
            .chain([mostly, name])
            .collect()
    };
    table(["stalls"].into_iter().chain(levels).chain(["L1 class", noun]), rows.take(most).map(row))
}

fn functions_and_objects(emulation: &Emulation, most: usize) -> String {
    let functions = emulation.functions.iter().map(|code| (&code.cost, function(&code.place.function)));
    let objects = emulation.objects.iter().map(|object| match object.fields.first() {
        Some(field) if field.field.starts_with(&object.name) => (&object.cost, field.field.clone()),
        Some(field) => (&object.cost, format!("{}: {}", object.name, field.field)),
        None => (&object.cost, object.name.clone()),
    });
    costs(emulation, "function", most, functions) + &costs(emulation, "data", most, objects)
}

fn function(name: &Option<String>) -> String {
    name.as_deref().map_or("other code".into(), short_name)
}

pub fn summary(emulation: &Emulation) -> String {
    functions_and_objects(emulation, SUMMARY_ROWS)
}

pub fn details(emulation: &Emulation) -> String {
    let lines = emulation
        .lines
        .iter()
        .filter(|code| code.place.line.is_some())
        .map(|Code { place: at, cost, .. }| (cost, place(at)));
    let threads = emulation.threads.iter().map(|thread| (&thread.cost, thread.name.clone()));
    let party = |party: &Party| format!("{} in {}", party.field.as_ref().unwrap_or(&party.object), place(&party.place));
    let handoffs = emulation.handoffs.iter().map(|handoff| {
        vec![
            count(handoff.true_sharing),
            count(handoff.false_sharing),
            format!("{} -> {}", party(&handoff.writer), party(&handoff.victim)),
        ]
    });
    let thread_handoffs = (emulation.thread_handoffs.iter()).map(|pair| {
        vec![count(pair.true_sharing), count(pair.false_sharing), format!("{} -> {}", pair.writer, pair.victim)]
    });
    let evictions = (emulation.evictions.iter()).map(|pair| {
        vec![
            count(pair.lines),
            pair.level.clone(),
            format!("{} -> {}", function(&pair.evictor), function(&pair.victim)),
        ]
    });
    let loans = emulation.loans.iter().map(|loan| {
        vec![
            count(loan.lines),
            loan.level.clone(),
            format!("{} -> {}: {}", function(&loan.fetcher), function(&loan.user), loan.object),
        ]
    });
    [
        functions_and_objects(emulation, DETAIL_ROWS),
        costs(emulation, "source line", DETAIL_ROWS, lines),
        costs(emulation, "thread", DETAIL_ROWS, threads),
        table(["true", "false", "the write -> the access that it made miss"], handoffs.take(DETAIL_ROWS)),
        table(["true", "false", "the writer -> the thread that it invalidated"], thread_handoffs.take(DETAIL_ROWS)),
        table(["lines", "level", "the evictor -> the function that had fetched them"], evictions.take(DETAIL_ROWS)),
        table(["lines", "level", "fetched in one thread -> used in another"], loans.take(DETAIL_ROWS)),
        timeline(emulation),
    ]
    .concat()
}

/// A working set depends on the length of its interval, so a row has the largest of its intervals'.
fn timeline(emulation: &Emulation) -> String {
    let levels = emulation.cost.levels.iter().map(|level| format!("{} misses", level.name));
    let rows = emulation.timeline.chunks(emulation.timeline.len().div_ceil(DETAIL_ROWS).max(1)).map(|intervals| {
        let sum = |part: &dyn Fn(usize) -> u64| (0..intervals.len()).map(part).fold(0, u64::saturating_add);
        let accesses = sum(&|index| intervals[index].accesses);
        let rates =
            (0..emulation.cost.levels.len()).map(|level| share(sum(&|index| intervals[index].misses[level]), accesses));
        let working_set = bytes(intervals.iter().map(|interval| interval.working_set_bytes).max().unwrap_or(0));
        [count(intervals[intervals.len() - 1].end_cycles), count(accesses)]
            .into_iter()
            .chain(rates)
            .chain([working_set])
            .collect()
    });
    table(["to cycle".into(), "accesses".into()].into_iter().chain(levels).chain(["working set".into()]), rows)
}

pub fn machines(report: &Report) -> String {
    let all = || [&report.emulation].into_iter().chain(&report.compared).filter(|_| !report.compared.is_empty());
    let depth = all().map(|emulation| emulation.cost.levels.len()).max().unwrap_or(0);
    let rows = all().map(|Emulation { machine, cost, .. }| {
        let misses = (0..depth).map(|level| cost.levels.get(level).map_or("-".into(), |level| count(level.misses)));
        let sharing = count(cost.levels[0].true_sharing.saturating_add(cost.levels[0].false_sharing));
        let stalls = [count(cost.stall_cycles), share(cost.stall_cycles, report.emulation.cost.stall_cycles)];
        stalls.into_iter().chain(misses).chain([sharing, machine.name.clone()]).collect()
    });
    let levels = (1..=depth).map(|level| format!("L{level}"));
    table(
        ["stalls".into(), "of first".into()].into_iter().chain(levels).chain(["sharing".into(), "machine".into()]),
        rows,
    )
}

pub fn validation(report: &Report) -> String {
    let row = |check: &contend_analysis::cache::Validation| {
        let ratio = check.ratio.map_or("?".into(), |ratio| format!("{ratio:.2}"));
        vec![count(check.emulated), check.measured.map_or("?".into(), count), ratio, check.event.clone()]
    };
    table(["emulated", "measured", "ratio", "hardware event"], report.validation.iter().map(row))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_have_three_figures() {
        assert_eq!(
            [0, 999, 1000, 45_120, 999_600, u64::MAX].map(count),
            ["0", "999", "1.00K", "45.1K", "1.00M", "18.4E"]
        );
    }
}

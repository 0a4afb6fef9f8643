//! Where the time of each CPU, thread and task went: the page of `threads`, and the report's tab.

use std::cmp::Reverse;

use contend_analysis::query::{Spent, Usage};
use contend_analysis::{Account, Report};
use contend_page::bars::{Fill, bar, legend};
use contend_page::table::{Cell, table};
use contend_page::{Page, panel};
use maud::{Html, html};

use super::{count_cell, hero, missing, time, time_cell, timeline};
use crate::text::percent;

type Part = (Fill, &'static str);

const RUNNING: Part = (Fill::Blue, "running");
const RUNNABLE: Part = (Fill::Amber, "runnable");
const BLOCKED: Part = (Fill::Grey, "blocked");
const IDLE: Part = (Fill::Faint, "idle");
const OBSERVER: Part = (Fill::Dotted, "Contend");

struct Row<const PARTS: usize> {
    name: String,
    times: [Option<u64>; PARTS],
    counts: Vec<Option<u64>>,
}

/// A bar and a column for each part. The busiest come first.
fn breakdown<const PARTS: usize>(
    title: &str,
    parts: [Part; PARTS],
    counts: &[&str],
    rows: impl Iterator<Item = Row<PARTS>>,
) -> Html {
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by_key(|row| Reverse(row.times[0]));
    let longest = rows.iter().map(|row| row.times.iter().flatten().map(|time| *time as f64).sum()).fold(1.0, f64::max);
    let cells = |row: &Row<PARTS>| {
        let filled = parts.iter().zip(row.times).map(|(&(fill, name), time)| (fill, name, time.unwrap_or(0) as f64));
        let start = [Cell::text(&row.name), Cell::html(bar(filled, longest, time))];
        Vec::from_iter(
            start.into_iter().chain(row.times.map(time_cell)).chain(row.counts.iter().copied().map(count_cell)),
        )
    };
    let headings = [&["name", ""], &parts.map(|(_, name)| name)[..], counts].concat();
    html! { @if !rows.is_empty() { (panel(title, "", html! { (legend(parts)) (table(&headings, rows.iter().map(cells))) })) } }
}

pub fn thread_name(name: Option<&str>, tid: u32) -> String {
    format!("{} ({tid})", name.unwrap_or("thread"))
}

pub fn accounts(threads: &[Account]) -> Html {
    let rows = threads.iter().map(|thread| Row {
        name: thread_name(thread.name.as_deref(), thread.tid),
        times: thread.parts(),
        counts: Vec::new(),
    });
    let parts = [RUNNING, (Fill::Violet, "spinning"), RUNNABLE, (Fill::Red, "blocked"), IDLE, OBSERVER];
    breakdown("Where each thread's time went", parts, &[], rows)
}

fn task_row(name: String, spent: &Spent, ready: u64, count: u64) -> Row<4> {
    Row { name, times: [spent.running_ns, spent.runnable_ns, spent.blocked_ns, Some(ready)], counts: vec![Some(count)] }
}

pub fn page(usage: &Usage, report: &Report) -> Page {
    let cpus = usage.cpus.iter().map(|cpu| Row {
        name: format!("CPU {}", cpu.cpu),
        times: [cpu.running_ns, Some(cpu.observer_ns), cpu.idle_ns],
        counts: vec![cpu.slices, cpu.migrations],
    });
    let threads = usage.threads.iter().map(|thread| Row {
        name: thread_name(thread.name.as_deref(), thread.tid),
        times: [thread.spent.running_ns, thread.spent.runnable_ns, thread.spent.blocked_ns, Some(thread.spent.held_ns)],
        counts: vec![thread.spent.slices, thread.spent.migrations],
    });
    let name = |name: &Option<String>| name.clone().unwrap_or_else(|| "task".into());
    let kinds = usage.task_kinds.iter().map(|kind| task_row(name(&kind.name), &kind.spent, kind.ready_ns, kind.tasks));
    let tasks = usage
        .tasks
        .iter()
        .map(|task| task_row(format!("{} #{}", name(&task.name), task.id), &task.spent, task.ready_ns, task.runs));
    let task_parts = [RUNNING, RUNNABLE, BLOCKED, (Fill::Violet, "ready")];
    let length = (usage.to_ns - usage.from_ns) as f64;
    let running = usage.cpus.iter().filter_map(|cpu| cpu.running_ns).map(|time| time as f64).reduce(|a, b| a + b);
    let answer = running.map_or("Where the time went.".into(), |running| {
        format!(
            "The program used {} of its CPUs' time.",
            percent(running / (length.max(1.0) * usage.cpus.len() as f64))
        )
    });
    let counts = [usage.cpus.len() as u64, usage.threads.len() as u64, usage.tasks.len() as u64 + usage.tasks_omitted];
    let figures = [("length", time(length))]
        .into_iter()
        .chain(["CPUs", "threads", "tasks"].into_iter().zip(counts.map(|count| count.to_string())));
    let body = html! {
        (hero(&answer, figures))
        (missing(&usage.missing))
        (breakdown("CPUs", [RUNNING, OBSERVER, IDLE], &["slices", "moves"], cpus))
        (breakdown("Threads", [RUNNING, RUNNABLE, BLOCKED, OBSERVER], &["slices", "moves"], threads))
        (breakdown("Tasks by name", task_parts, &["tasks"], kinds))
        (breakdown("Tasks", task_parts, &["runs"], tasks))
    };
    let mut page = Page::new("threads", usage.program.as_deref().unwrap_or("The program"));
    page.tab("threads", "Threads", body);
    if let Some(illustration) = &report.illustration {
        page.tab("timeline", "Timeline", timeline::tab(&illustration.tracks, report));
    }
    page
}

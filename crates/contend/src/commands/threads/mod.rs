//! `threads`.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use contend_analysis::duration;
use contend_analysis::query::{Meter, Spent, Usage};

use crate::arguments::DEFAULT_TRACE;
use crate::ending::Ending;
use crate::failure::Failure;
use crate::html::{self, PageOptions};
use crate::json::Json;
use crate::options::filter::Filters;
use crate::recording;
use crate::table::{Table, count, time};
use crate::terminal::{self, paragraph};

const SHOWN: usize = 16;

/// Say where the time of each CPU, thread and task went
#[derive(clap::Args)]
#[command(after_help = "Example: contend threads --cpu 0 --from 1s --to 1.5s")]
pub struct Arguments {
    #[arg(value_name = "TRACE", default_value = DEFAULT_TRACE)]
    trace: PathBuf,
    /// Also write the result as JSON; - is standard output
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    #[command(flatten)]
    html: PageOptions,
    /// List every row, not only the busiest
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    filters: Filters,
}

pub fn run(Arguments { trace, json, html, all, filters }: Arguments) -> Result<Ending, Failure> {
    html.check(json.iter().chain([&trace]))?;
    let (json, filter) = (Json::new(json.as_deref(), &[&trace])?, filters.resolve()?);
    let usage = recording::query(&trace, &filter, |query| {
        let mut meter = Meter::new(query);
        // Single calls matter only to these two filters.
        let damage = recording::read(&trace, !(filter.functions.is_empty() && filter.events.is_empty()), |item| {
            meter.take(item);
            Ok(())
        })?;
        Ok(meter.finish(damage))
    })?;
    if !json.takes_standard_output() {
        terminal::to_stdout(&describe(&usage, &trace, if all { usize::MAX } else { SHOWN }));
    }
    json.write(&usage)?;
    if html.is_wanted() {
        let report = recording::analyse_part(&trace, &filter, true)?;
        html.write(|| html::threads::page(&usage, &report))?;
    }
    Ok(Ending::Code(0))
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn describe(usage: &Usage, trace: &Path, most: usize) -> String {
    let [from, length] = [usage.from_ns, usage.to_ns - usage.from_ns].map(|time| duration(time as f64));
    let span = if usage.from_ns > 0 { format!("{length} from {from} on") } else { length };
    let who = match (usage.threads.len() as u64, usage.tasks.len() as u64 + usage.tasks_omitted) {
        (0, 0) => "and no thread or task that passes the filters".into(),
        (threads, 0) => counted(threads, "thread"),
        (threads, tasks) => format!("{} and {}", counted(threads, "thread"), counted(tasks, "task")),
    };
    let mut text =
        paragraph("", &format!("{}: {span}, {who}.", usage.program.as_deref().unwrap_or("The program"))) + "\n";
    text.extend(tables(usage, most).iter().map(|table| table.show(most, "--all")));
    text.extend(usage.missing.iter().map(|line| paragraph("Missing: ", line)));
    let task = usage.tasks.iter().max_by_key(|task| task.spent.running_ns).map(|task| format!(" --task {}", task.id));
    let thread = usage.threads.iter().max_by_key(|thread| thread.spent.running_ns);
    let busiest = task.or(thread.map(|thread| format!(" --thread {}", thread.tid))).unwrap_or_default();
    text + &paragraph("Next: ", &format!("contend events {}{busiest}", trace.display()))
}

fn tables(usage: &Usage, most: usize) -> [Table; 4] {
    let mut cpus = Table::new(&["running", "idle", "observer", "slices", "moves"], "CPU");
    let mut by_use: Vec<_> = usage.cpus.iter().collect();
    by_use.sort_by_key(|cpu| Reverse(cpu.running_ns.filter(|_| usage.cpus.len() > most)));
    for cpu in by_use {
        let figures = [
            time(cpu.running_ns),
            time(cpu.idle_ns),
            time(Some(cpu.observer_ns)),
            count(cpu.slices),
            count(cpu.migrations),
        ];
        cpus.row(&figures, &cpu.cpu.to_string(), "");
    }
    let counts_events = usage.threads.iter().any(|thread| thread.spent.events.is_some());
    let last = if counts_events { "events" } else { "moves" };
    let figures = |spent: &Spent, ready: Option<u64>| {
        let times =
            [spent.running_ns, spent.runnable_ns, spent.blocked_ns].into_iter().chain(ready.map(Some)).map(time);
        times.chain([spent.slices, spent.events.or(spent.migrations)].map(count)).collect::<Vec<_>>()
    };
    let mut threads = Table::new(&["running", "runnable", "blocked", "slices", last], "thread");
    for thread in busiest(&usage.threads, |thread| &thread.spent) {
        threads.row(
            &figures(&thread.spent, None),
            thread.name.as_deref().unwrap_or("thread"),
            &format!(" ({})", thread.tid),
        );
    }
    let headings = ["running", "runnable", "blocked", "ready", "slices", last];
    let mut kinds = Table::new(&headings, "tasks by name");
    for kind in usage.task_kinds.iter().filter(|_| usage.task_kinds.len() < usage.tasks.len()) {
        kinds.row(
            &figures(&kind.spent, Some(kind.ready_ns)),
            kind.name.as_deref().unwrap_or("task"),
            &format!(" x{}", kind.tasks),
        );
    }
    let mut tasks = Table::new(&headings, "task");
    for task in busiest(&usage.tasks, |task| &task.spent) {
        tasks.row(
            &figures(&task.spent, Some(task.ready_ns)),
            task.name.as_deref().unwrap_or("task"),
            &format!(" #{}", task.id),
        );
    }
    [cpus, threads, kinds, tasks]
}

fn busiest<T>(rows: &[T], spent: impl Fn(&T) -> &Spent) -> Vec<&T> {
    let mut rows: Vec<_> = rows.iter().collect();
    rows.sort_by_key(|row| Reverse(spent(row).running_ns));
    rows
}

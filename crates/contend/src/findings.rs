//! The report as people read it: the answer first, in their own names.

use std::fmt::Write as _;
use std::path::Path;

use contend_analysis::{Cause, Finding, Place, Report, duration};
use contend_trace::missing::{KERNEL_LEVEL, SOURCE_LINES};

use crate::terminal::{BOLD, paragraph};
use crate::text::{factor, percent, printable, short_name};

const WOULD_DECIDE: &str = ". A longer run or a higher --budget would decide.";
const SHOWN: usize = 5;

pub fn cause_name(cause: Cause) -> &'static str {
    match cause {
        Cause::Lock => "Lock",
        Cause::FalseSharing => "False sharing",
        Cause::TrueSharing => "True sharing",
        Cause::Imbalance => "Imbalance",
        Cause::Preemption => "Preemption",
        Cause::Disk => "Disk",
        Cause::Network => "Network",
        Cause::Paging => "Paging",
        Cause::Numa => "NUMA",
        Cause::SharedHardware => "Shared hardware",
        Cause::Unknown => "Unknown cause",
    }
}

pub fn place(place: &Place) -> String {
    Place { function: place.function.as_deref().map(short_name), ..place.clone() }.to_string()
}

/// The cause, and the resource or else the function.
pub fn title(finding: &Finding) -> String {
    format!("{}: {}", cause_name(finding.cause), finding.resource.clone().unwrap_or_else(|| place(&finding.place)))
}

/// The words that introduce the finding's own place, and its culprits.
pub fn roles(finding: &Finding) -> (&'static str, &'static str) {
    match finding.cause {
        _ if finding.starved.is_some() => ("delays", "by"),
        Cause::Lock => ("waits in", "held by"),
        Cause::Imbalance => ("waits in", "waits for"),
        Cause::Preemption => ("stopped in", "by"),
        Cause::Disk | Cause::Network => ("waits in", "behind"),
        _ => ("slow in", "because of"),
    }
}

fn card(number: usize, finding: &Finding) -> String {
    let mut card = format!("{BOLD}{}{BOLD:#}", paragraph(&format!("{number}. "), &title(finding)));
    let mut row = |label: &str, text: &str| card += &paragraph(&format!("   {label:<12}"), text);
    let [speedup, low, high] = [finding.speedup, finding.speedup_low, finding.speedup_high].map(factor);
    match finding.is_only_about_latency() {
        true => row("fixing it", "the other tasks run on time"),
        false => row("fixing it", &format!("about {speedup}x faster ({low}-{high})")),
    }
    row(
        "score",
        &format!(
            "{:.2} ({:.2}-{:.2}) of its threads' time is lost",
            finding.score, finding.score_low, finding.score_high
        ),
    );
    let callers: String = finding.callers.iter().take(2).map(|caller| format!(" <- {}", short_name(caller))).collect();
    let (victim, culprit) = roles(finding);
    row(victim, &(place(&finding.place) + &callers));
    for (index, who) in finding.culprits.iter().enumerate() {
        let parts = [
            who.place.function.is_some().then(|| place(&who.place)),
            who.thread.clone(),
            who.share.filter(|_| finding.culprits.len() > 1).map(percent),
        ];
        row(if index == 0 { culprit } else { "" }, &parts.into_iter().flatten().collect::<Vec<_>>().join(", "));
    }
    finding.evidence.iter().for_each(|detail| row(detail.label, &detail.text));
    row("try", &finding.advice);
    if matches!(finding.cause, Cause::FalseSharing | Cause::TrueSharing) {
        row("in detail", "contend cache -- PROGRAM counts every transfer of the line");
    }
    card + "\n"
}

/// The answer in one sentence.
pub fn verdict(report: &Report) -> String {
    // A starved task's waiting is no part of any thread's working time.
    let (starved, others): (Vec<_>, Vec<_>) = report.findings.iter().partition(|finding| finding.starved.is_some());
    let lost: f64 = others.iter().map(|finding| finding.lost_ns as f64).sum();
    let wanted = |thread: &contend_analysis::Account| (thread.lifetime_ns - thread.idle_ns.unwrap_or(0)) as f64;
    match report.findings.len() {
        0 if report.not_worth_fixing.iter().any(Finding::would_matter) => "No interference could be confirmed.".into(),
        0 if report
            .recording
            .missing
            .iter()
            .all(|line| line.starts_with(SOURCE_LINES) || line.starts_with(KERNEL_LEVEL)) =>
        {
            "No interference worth fixing was found.".into()
        }
        0 => "No interference worth fixing was found in what could be observed.".into(),
        _ if others.is_empty() => format!(
            "Tasks were kept from their thread for {} of the run.",
            percent(starved.iter().map(|finding| finding.score).sum::<f64>().min(1.0))
        ),
        _ => format!(
            "{} of the threads' working time was lost to interference.",
            percent((lost / report.threads.iter().map(wanted).sum::<f64>()).min(1.0))
        ),
    }
}

pub fn report(report: &Report, trace: &Path, details: bool) -> String {
    let (recording, threads) = (&report.recording, report.threads.len());
    let plural = if threads == 1 { "" } else { "s" };
    let opening = format!(
        "{}: {}, {threads} thread{plural}. ",
        recording.program.as_deref().unwrap_or("The program"),
        duration(recording.wall_ns as f64)
    );
    let mut text = paragraph("", &(opening + &verdict(report))) + "\n";
    let shown = if details { usize::MAX } else { SHOWN };
    text.extend(report.findings.iter().take(shown).zip(1..).map(|(finding, number)| card(number, finding)));
    if report.findings.len() > shown {
        text += &paragraph("", &format!("{} smaller findings are listed by --details.", report.findings.len() - shown));
    }
    let (doubtful, small): (Vec<_>, Vec<_>) = report.not_worth_fixing.iter().partition(|loss| loss.would_matter());
    for (label, losses, ending) in [("Not certain: ", doubtful, WOULD_DECIDE), ("Not worth fixing: ", small, "")] {
        let item = |loss: &&Finding| format!("{} (score {:.2}, {}x)", title(loss), loss.score, factor(loss.speedup));
        let items: Vec<_> = losses.iter().take(shown.min(3).max(shown / 2)).map(item).collect();
        if !items.is_empty() {
            text += &paragraph(label, &(items.join("; ") + ending));
        }
    }
    let matters = |line: &&String| {
        details || !(line.starts_with(KERNEL_LEVEL) || (line.starts_with(SOURCE_LINES) && report.findings.is_empty()))
    };
    text.extend(recording.missing.iter().filter(matters).map(|line| paragraph("Missing: ", line)));
    if let Some(share) = recording.incomplete_stacks.filter(|share| *share > 0.25 && recording.samples >= 40) {
        text += &paragraph(
            "Missing: ",
            &format!(
                "The outer callers of {} of the samples: the stack was too deep to copy, or has no unwind tables.",
                percent(share)
            ),
        );
    }
    text += if text.ends_with("\n\n") { "" } else { "\n" };
    text += &crate::samples::section(&report.sampling, details);
    if details || report.blocks.iter().any(|block| block.complete) {
        text += &blocks(report, if details { 40 } else { 10 }, details);
    }
    if details {
        text += &accounts(report);
    }
    let cost = recording.predicted_overhead.map_or("an unknown amount".into(), |share| {
        if share > 1.0 { "more than the program's own time".into() } else { format!("about {}", percent(share)) }
    });
    let next = if report.findings.is_empty() && !details { "--details" } else { "--html report.html" };
    text + &paragraph("", &format!("Observing cost {cost}. Recording: {}.", trace.display()))
        + &printable(&format!("More: contend report {next} {}", trace.display()))
        + "\n"
}

fn cell<T>(value: Option<T>, show: impl Fn(T) -> String) -> String {
    value.map_or("?".into(), show)
}

fn blocks(report: &Report, most: usize, with_sampled: bool) -> String {
    let mut table = format!(
        "{BOLD}{:>5} {:>5} {:>10} {:>8} {:>8} {:>8}  {:<8} block{BOLD:#}\n",
        "score", "SCI", "calls", "time", "median", "p99", "kind"
    );
    let mut blocks: Vec<_> = report.blocks.iter().filter(|block| with_sampled || block.complete).collect();
    blocks.sort_by_key(|block| (!block.complete, std::cmp::Reverse(block.total_ns.filter(|_| block.complete))));
    for block in blocks.into_iter().take(most) {
        let [score, sci] = [block.score, block.sci].map(|share| cell(share, |share| format!("{share:.2}")));
        let calls = cell(block.calls, |calls| format!("{}{calls}", if block.complete { "" } else { ">=" }));
        let [time, median, p99] =
            [block.total_ns, block.p50_ns, block.p99_ns].map(|time| cell(time, |time| duration(time as f64)));
        let (kind, callee) = (
            format!("{:?}", block.kind).to_lowercase(),
            block.callee.as_ref().map_or(String::new(), |callee| format!("{callee} in ")),
        );
        _ = writeln!(
            table,
            "{score:>5} {sci:>5} {calls:>10} {time:>8} {median:>8} {p99:>8}  {kind:<8} {}",
            printable(&(callee + &place(&block.place)))
        );
    }
    table + "\n"
}

fn accounts(report: &Report) -> String {
    let mut table = format!(
        "{BOLD}{:>9} {:>7} {:>8} {:>8} {:>7} {:>6} {:>8}  thread{BOLD:#}\n",
        "life", "running", "spinning", "runnable", "blocked", "idle", "observer"
    );
    let mut threads: Vec<_> = report.threads.iter().collect();
    threads.sort_by_key(|thread| std::cmp::Reverse(thread.lifetime_ns - thread.idle_ns.unwrap_or(0)));
    for thread in threads.into_iter().take(40) {
        let [running, spinning, runnable, blocked, idle, observer] =
            thread.parts().map(|part| cell(part, |time| percent(time as f64 / thread.lifetime_ns.max(1) as f64)));
        let (life, name) = (duration(thread.lifetime_ns as f64), printable(thread.name.as_deref().unwrap_or("thread")));
        _ = writeln!(
            table,
            "{life:>9} {running:>7} {spinning:>8} {runnable:>8} {blocked:>7} {idle:>6} {observer:>8}  {name} ({})",
            thread.tid
        );
    }
    table + "\n"
}

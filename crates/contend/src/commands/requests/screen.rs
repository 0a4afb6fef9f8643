//! Requests as people read them: the verdict first.

use std::fmt::Write as _;
use std::path::Path;

use contend_analysis::duration;
use contend_analysis::requests::{Cause, Detail, Document, Interval, Kind, Options, Part, Parts, Recording};

use crate::terminal::{BOLD, paragraph};
use crate::text::{percent, short_name};

const KINDS: usize = 4;
const WORST: usize = 5;
const FUNCTIONS: usize = 3;
/// A cause or a culprit with a smaller share than this is not named.
const NOTABLE: f64 = 0.1;
/// Fewer samples than this say nothing of a function.
const FEWEST_SAMPLES: u64 = 3;

fn time(nanoseconds: impl Into<Option<u64>>) -> String {
    nanoseconds.into().map_or("?".into(), |nanoseconds| duration(nanoseconds as f64))
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Such as "preemption by compactor (1234)".
pub fn blame(part: Part, culprit: Option<&str>) -> String {
    let link = if part == Part::Preemption { " by" } else { ":" };
    culprit.map_or(part.name().into(), |culprit| format!("{}{link} {culprit}", part.name()))
}

fn chief_blame(cause: &Cause) -> String {
    let culprit = cause.culprits.first().filter(|culprit| culprit.share >= 0.5).map(|culprit| &*culprit.name);
    blame(cause.cause, culprit) + &cause.period_ns.map_or(String::new(), |period| format!(", every {}", time(period)))
}

pub fn verdict(kind: &Kind) -> String {
    let (Some(median), Some(limit)) = (kind.p50_ns, kind.slow_above_ns) else {
        return "Every one met a solo hold. Record with --no-solo.".into();
    };
    let Some(cause) = kind.causes.first() else { return format!("None is slow (over {}).", time(limit)) };
    let tails = [("p99", kind.p99_ns), ("p99.9", kind.p999_ns), ("The longest", kind.max_ns)];
    let tail = tails.into_iter().find_map(|(name, tail)| Some((name, tail.filter(|tail| *tail > limit)?)));
    let opening = tail.map_or("The slow ones met solo holds".into(), |(name, tail)| {
        let factor = tail as f64 / median.max(1) as f64;
        format!("{name} is {factor:.*}x the median", usize::from(factor < 9.95))
    });
    format!("{opening}; {} of the excess is {}.", percent(cause.share), chief_blame(cause))
}

fn percentiles(kind: &Kind) -> String {
    let all = [
        ("p50", kind.p50_ns),
        ("p90", kind.p90_ns),
        ("p99", kind.p99_ns),
        ("p99.9", kind.p999_ns),
        ("max", kind.max_ns),
    ];
    all.map(|(name, value)| format!("{name} {}", time(value))).join("  ")
}

fn parts_table(kind: &Kind) -> String {
    let mut table = format!(
        "  {BOLD}{:<11}{:>10}{:>10}{:>8}{:>10}{BOLD:#}\n",
        "mean time", "typical", "slow", "excess", "cause of"
    );
    let of = |parts: &Option<Parts>, part| parts.map(|parts| parts[part].0);
    let cause_of = |part| kind.causes.iter().find(|cause| cause.cause == part);
    let is_worth_a_row = |part: &Part| {
        let is_large = |parts: &Parts| parts[*part].times(100) > parts.total();
        kind.typical_parts.iter().chain(&kind.slow_parts).any(is_large)
            || cause_of(*part).is_some_and(|cause| cause.requests > 0)
    };
    let mut parts: Vec<_> = Part::ALL.into_iter().filter(is_worth_a_row).collect();
    parts.sort_by_key(|part| kind.causes.iter().position(|cause| cause.cause == *part).unwrap_or(usize::MAX));
    for part in parts {
        let [typical, slow] =
            [&kind.typical_parts, &kind.slow_parts].map(|parts| of(parts, part).map_or("-".into(), time));
        _ = write!(table, "  {:<11}{typical:>10}{slow:>10}", part.name());
        let Some(cause) = cause_of(part) else {
            table += "\n";
            continue;
        };
        _ = writeln!(table, "{:>8}{:>10}", percent(cause.share), cause.requests);
        let notable = cause.culprits.iter().filter(|culprit| culprit.share >= NOTABLE).take(3);
        let notes = notable.map(|culprit| format!("{} {}", percent(culprit.share), culprit.name));
        let notes: Vec<_> =
            notes.chain(cause.period_ns.map(|period| format!("comes every {}", time(period)))).collect();
        if !notes.is_empty() && cause.share >= NOTABLE / 2.0 {
            table += &paragraph("    ", &notes.join("; "));
        }
    }
    table
}

fn card(kind: &Kind) -> String {
    let mut card =
        paragraph("", &format!("{}: {}. {}", short_name(&kind.name), counted(kind.count, "request"), verdict(kind)));
    _ = writeln!(card, "\n  {}", percentiles(kind));
    let slow = (kind.slow > 0).then(|| format!("{} slow, over {}.", kind.slow, time(kind.slow_above_ns)));
    let held = (kind.held > 0).then(|| format!("{} met a solo hold, and are not in the percentiles.", kind.held));
    card.extend(slow.into_iter().chain(held).map(|line| paragraph("  ", &line)));
    card += &format!("\n{}", parts_table(kind));
    let is_telling = |function: &&contend_analysis::requests::Function| {
        function.samples.is_none_or(|samples| samples >= FEWEST_SAMPLES) && function.slow_ns > function.typical_ns
    };
    for function in kind.functions.iter().filter(is_telling).take(FUNCTIONS) {
        let (name, slow, typical) = (short_name(&function.function), time(function.slow_ns), time(function.typical_ns));
        let basis = function.samples.map_or(String::new(), |samples| format!(", from {}", counted(samples, "sample")));
        card += &paragraph("  in ", &format!("{name}: {slow} when slow, {typical} when typical{basis}"));
    }
    card + "\n"
}

/// Quoted for a shell, where it needs to be.
fn word(text: &str) -> String {
    let is_plain = text.chars().all(|letter| letter.is_alphanumeric() || "_-./:".contains(letter));
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

pub fn summary(document: &Document, options: &Options, trace: Option<&Path>) -> String {
    let Document { recording, kinds, worst, .. } = document;
    let mut text: String = kinds.iter().take(KINDS).map(card).collect();
    if kinds.len() > KINDS {
        text += &paragraph("", &format!("{} more kinds are in the JSON. Choose one with --of.", kinds.len() - KINDS));
    }
    _ = writeln!(text, "  {BOLD}{:>12}{:>11}{:>10}  cause{BOLD:#}", "worst", "began at", "took");
    for Detail { row, culprit, .. } in worst.iter().take(WORST) {
        let lead = format!("  {:>12}{:>9.3} s{:>10}  ", row.id, row.start_ns as f64 / 1e9, time(row.duration_ns));
        let name = if kinds.len() > 1 { format!(" [{}]", short_name(&row.name)) } else { String::new() };
        text +=
            &paragraph(&lead, &(row.cause.map_or("not slow".into(), |cause| blame(cause, culprit.as_deref())) + &name));
    }
    text += "\n";
    text.extend(recording.missing.iter().map(|line| paragraph("Missing: ", line)));
    if recording.incomplete > 0 {
        text += &paragraph(
            "Left out: ",
            &format!("{} whose beginning or end is not in the recording.", counted(recording.incomplete, "request")),
        );
    }
    let of = options.of.as_ref().map_or(String::new(), |of| format!(" --of {}", word(&of.text)));
    let next = match trace.zip(worst.first()) {
        Some((trace, first)) => {
            format!("Timeline: contend requests {}{of} --show {}", word(&trace.to_string_lossy()), first.row.id)
        }
        None => "For the slow requests and the timelines of the worst, add --json FILE.".into(),
    };
    text + &paragraph("", &next)
}

pub fn timelines(details: &[Detail]) -> String {
    let mut text = String::new();
    for Detail { row, culprit, functions, timeline } in details {
        let verdict = row.cause.map_or("not slow".into(), |cause| blame(cause, culprit.as_deref()));
        let (name, start) = (short_name(&row.name), row.start_ns as f64 / 1e9);
        text += &paragraph(
            "",
            &format!("{name} {} began at {start:.6} s and took {}; {verdict}.", row.id, time(row.duration_ns)),
        );
        text += "\n";
        let mut thread = None;
        for step in timeline {
            const BAR: u64 = 24;
            let column = |time: u64| {
                ((u128::from(time - row.start_ns) * u128::from(BAR)) / u128::from(row.duration_ns.max(1))) as usize
            };
            let (from, to) = (column(step.start_ns), column(step.start_ns + step.duration_ns));
            let bar = " ".repeat(from) + &(if step.part == Part::Work { "=" } else { "#" }).repeat((to - from).max(1));
            if std::mem::replace(&mut thread, step.thread.as_ref()) != step.thread.as_ref() {
                text.extend(thread.map(|thread| paragraph("  on ", thread)));
            }
            let lead = format!(
                "  {:>9}{:>9} |{bar:<24}| ",
                format!("+{}", time(step.start_ns - row.start_ns)),
                time(step.duration_ns)
            );
            text += &paragraph(
                &lead,
                &format!("{}{}", if step.mixed { "mostly " } else { "" }, blame(step.part, step.culprit.as_deref())),
            );
        }
        for inside in functions {
            let seen = match (inside.calls, inside.samples) {
                (Some(calls), _) => format!("{} in {}", time(inside.total_ns), counted(calls, "call")),
                (None, samples) => counted(samples.unwrap_or(0), "sample"),
            };
            text += &paragraph("  in ", &format!("{}: {seen}", short_name(&inside.function)));
        }
        text += "\n";
    }
    let Some(Detail { row, .. }) = details.first() else { return text };
    let end = row.start_ns + row.duration_ns;
    text + &paragraph("", &format!("Every event: contend events --from {}ns --to {end}ns", row.start_ns))
}

pub fn interval(interval: &Interval) -> String {
    let lead = format!("{:>8.2} s  ", interval.end_ns as f64 / 1e9);
    let entry = |kind: &Kind| {
        let line = format!("{}: {}, {} slow", short_name(&kind.name), counted(kind.count, "request"), kind.slow);
        let cause = kind
            .causes
            .first()
            .map_or(String::new(), |cause| format!("; {} {}", percent(cause.share), chief_blame(cause)));
        paragraph(&lead, &(line + &cause)) + &paragraph(&" ".repeat(lead.len()), &percentiles(kind).replace("  ", ", "))
    };
    match &interval.kinds[..] {
        [] => paragraph(&lead, "no requests"),
        kinds => kinds.iter().take(KINDS).map(entry).collect(),
    }
}

pub fn nothing_found(recording: &Recording, of: Option<&str>) -> String {
    let listed = recording.candidates.iter().take(8).map(|name| short_name(name)).collect::<Vec<_>>().join(", ");
    let refusal = recording.missing.iter().find(|line| line.starts_with("Calls"));
    match (of, refusal) {
        (Some(of), _) if recording.incomplete > 0 => format!("no request of '{of}' both began and ended in the recording"),
        (Some(_), Some(refusal)) => format!("there are no requests. {refusal}"),
        (Some(of), None) if listed.is_empty() => {
            format!("no call or marker of '{of}' was recorded. Record with: contend requests --of {} -- PROGRAM", word(of))
        }
        (Some(of), None) => format!("no call or marker of '{of}' was recorded. There are: {listed}"),
        (None, _) if recording.incomplete > 0 => "no request both began and ended. Mark each end with its beginning's name and id".into(),
        (None, _) if listed.is_empty() => {
            "there are no request markers. To take each call of a function for a request: contend requests --of FUNCTION -- PROGRAM".into()
        }
        (None, _) => format!("there are no request markers. Choose with --of among: {listed}"),
    }
}

//! The report as people read it: the totals, what stalls most, and what to try.

use contend_analysis::cache::{Class, Emulation, Finding, Report, bytes};

use super::tables::{self, count};
use crate::findings::place;
use crate::terminal::{BOLD, paragraph};
use crate::text::percent;

const SHOWN: usize = 3;

pub fn class_name(class: Class) -> &'static str {
    match class {
        Class::Cold => "Cold misses",
        Class::Capacity => "Capacity misses",
        Class::Conflict => "Conflict misses",
        Class::TrueSharing => "True sharing",
        Class::FalseSharing => "False sharing",
    }
}

fn plural(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn opening(report: &Report) -> String {
    let Emulation { machine, cost, threads, footprint_bytes, .. } = &report.emulation;
    let mut text = format!(
        "{}: {} accesses by {} to about {}, on {} with {}. About {} stall cycles.",
        report.program.as_deref().unwrap_or("The program"),
        count(cost.accesses.unwrap_or(0)),
        plural(threads.len(), "thread"),
        bytes(*footprint_bytes),
        plural(machine.cores as usize, "core"),
        if machine.name == "host" { "the host's caches".into() } else { format!("the caches of {}", machine.name) },
        count(cost.stall_cycles),
    );
    text.extend(cost.used_share.map(|share| format!(" {} of each fetched line was used.", percent(share))));
    paragraph("", &text) + "\n"
}

/// Sharing is named for its data, and any other miss for its code. Also returns the other of the two, with a label.
pub fn subject(finding: &Finding) -> (String, (&'static str, Option<String>)) {
    let is_sharing = matches!(finding.class, Class::TrueSharing | Class::FalseSharing);
    let (code, data) = (finding.place.function.as_ref().map(|_| place(&finding.place)), finding.data.clone());
    let (subject, other) = if is_sharing { (data, ("misses in", code)) } else { (code, ("data", data)) };
    (subject.unwrap_or_default(), other)
}

fn card(number: usize, finding: &Finding) -> String {
    let (subject, other) = subject(finding);
    let title = format!("{}: {subject}", class_name(finding.class));
    let levels = (1..).zip(&finding.misses).filter(|(_, misses)| **misses > 0);
    let levels: Vec<_> = levels.map(|(level, misses)| format!("{} in L{level}", count(*misses))).collect();
    let writer = finding.writer.as_ref().zip(finding.written.as_ref());
    let rows = [
        ("cost", Some(format!("{} of the stalls; misses: {}", percent(finding.stall_share), levels.join(", ")))),
        other,
        ("because of", writer.map(|(writer, written)| format!("{}, writing {written}", place(writer)))),
        ("used", finding.used_share.map(|share| format!("{} of each line that this function fetches", percent(share)))),
        ("try", Some(finding.advice.clone())),
    ];
    let rows = rows.into_iter().filter_map(|(label, text)| Some(paragraph(&format!("   {label:<12}"), &text?)));
    format!("{BOLD}{}{BOLD:#}{}\n", paragraph(&format!("{number}. "), &title), rows.collect::<String>())
}

pub fn report(report: &Report, trace: &str, details: bool) -> String {
    let emulation = &report.emulation;
    let mut text = opening(report) + &tables::levels(emulation);
    text.extend(
        emulation
            .findings
            .iter()
            .take(if details { usize::MAX } else { SHOWN })
            .zip(1..)
            .map(|(finding, number)| card(number, finding)),
    );
    text += &if details { tables::details(emulation) } else { tables::summary(emulation) };
    text += &(tables::machines(report) + &tables::validation(report));
    if details && report.spin_passes > 0 {
        text += &paragraph("", &format!("{} passes of spin loops were left out.", count(report.spin_passes)));
    }
    text.extend(report.missing.iter().map(|line| paragraph("Missing: ", line)));
    let next =
        if details { "For cg_annotate: contend cache --cachegrind FILE" } else { "More: contend cache --details" };
    text + &format!("Recording: {trace}.\n{next} {trace}\n")
}

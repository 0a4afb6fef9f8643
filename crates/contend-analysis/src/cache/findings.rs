//! The few things that stall the most. Sharing is a property of data, and is listed by object; the rest, by function.

use std::cmp::Reverse;

use contend_trace::cache::{Counts, Machine, Result};

use super::cost::{class_stall, together, used_share};
use super::naming::{Naming, family};
use super::tables::{Data, Line, ranked, total};
use super::{Class, Eviction, Finding, advice, share, sum};
use crate::Place;

const MOST_FINDINGS: usize = 20;
/// Of all stalls.
const LEAST_SHARE: f64 = 0.01;

pub struct Evidence<'a> {
    pub machine: &'a Machine,
    pub naming: &'a Naming<'a>,
    pub results: &'a [Result],
    pub evictions: &'a [Eviction],
    pub stall_cycles: u64,
}

impl Evidence<'_> {
    pub fn findings(&self, functions: &[Vec<&Line<'_>>], data: &[Data<'_>]) -> Vec<Finding> {
        let mut findings = Vec::new();
        for lines in functions {
            let counts = together(&total(lines.iter().copied()));
            findings.extend(Class::ALL[..3].iter().filter_map(|&class| self.of_code(lines, &counts, class)));
        }
        for data in data {
            findings.extend(Class::ALL[3..].iter().filter_map(|&class| self.of_data(data, class)));
        }
        findings.sort_by_key(|finding| Reverse(finding.stall_cycles));
        findings.truncate(MOST_FINDINGS);
        findings
    }

    /// What all findings have. None if it is too small to list.
    fn finding(&self, counts: &Counts, class: Class, stall_cycles: u64) -> Option<Finding> {
        Some(Finding {
            stall_share: share(stall_cycles, self.stall_cycles).filter(|share| *share >= LEAST_SHARE)?,
            misses: counts.misses[..self.machine.levels.len()].iter().map(|misses| misses[class as usize]).collect(),
            used_share: used_share(self.machine, counts),
            place: Place::default(),
            data: None,
            writer: None,
            written: None,
            advice: String::new(),
            class,
            stall_cycles,
        })
    }

    fn of_code(&self, lines: &[&Line<'_>], counts: &Counts, class: Class) -> Option<Finding> {
        let finding = self.finding(counts, class, class_stall(self.machine, counts, class))?;
        let worst = lines.iter().max_by_key(|line| class_stall(self.machine, &together(line.counts), class))?;
        let samples = self.results.iter().filter_map(|result| match result {
            Result::Sample { at, field, samples } if *at == worst.location => {
                let path = field.path.as_deref().map(family);
                Some((
                    self.naming.datum(&contend_trace::cache::Field { object: field.object, offset: None, path }),
                    *samples,
                ))
            }
            _ => None,
        });
        let finding = Finding {
            place: worst.place.clone(),
            data: ranked(samples).into_iter().next().map(|(data, _)| data),
            ..finding
        };
        Some(Finding { advice: advice::advice(&finding, self.machine, self.evictions), ..finding })
    }

    fn of_data(&self, data: &Data<'_>, class: Class) -> Option<Finding> {
        let misses = |class: Class| data.counts.misses.iter().map(|misses| misses[class as usize]).max().unwrap_or(0);
        let all = sum([misses(Class::TrueSharing), misses(Class::FalseSharing)]);
        // Each such miss is one transfer, and may make the writer ask for the line back. Other transfers are not its doing.
        let transfers =
            data.counts.transfer_cycles.min(all.saturating_mul(2 * u64::from(self.machine.transfer_latency)));
        let stall = sum([
            class_stall(self.machine, &data.counts, class),
            (transfers as f64 * share(misses(class), all)?) as u64,
        ]);
        let mut finding =
            Finding { data: Some(data.name.into()), used_share: None, ..self.finding(&data.counts, class, stall)? };
        let handoffs = self.results.iter().filter_map(|result| match result {
            Result::Handoff { writer, written, victim, missed, misses, .. } if data.ids.contains(&missed.object) => {
                let count = if class == Class::TrueSharing { misses.truly } else { misses.falsely };
                Some(((*victim, missed, *writer, written), count))
            }
            _ => None,
        });
        let worst = handoffs.filter(|(_, count)| *count > 0).max_by_key(|((_, missed, ..), count)| {
            (missed.offset.or(missed.path.as_ref().map(|_| 0)).is_some(), *count)
        });
        if let Some(((victim, missed, writer, written), _)) = worst {
            (finding.place, finding.data) = (self.naming.place(victim), Some(self.naming.datum(missed)));
            (finding.writer, finding.written) = (Some(self.naming.place(writer)), Some(self.naming.datum(written)));
        }
        Some(Finding { advice: advice::advice(&finding, self.machine, self.evictions), ..finding })
    }
}

//! Several recordings as one job: the ranks of an MPI run, or one service on many hosts.

use contend_trace::{Item, StackId};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::Seen;
use super::outliers::{Outlier, outliers};
use crate::catalog::Catalog;
use crate::sampling::Sampling;
use crate::site::Sites;
use crate::statistics::{Sums, ratio};
use crate::{Account, Block, Detail, Finding, Recording, Report};

const MOST_FUNCTIONS: usize = 20;

/// One recording's samples, by stack.
#[derive(Default)]
pub(super) struct Profile {
    time: Sums<StackId>,
    count: Sums<StackId>,
}

impl Profile {
    pub fn take(&mut self, item: &Item, seen: &Seen) {
        if let Item::Event(event) = item
            && let Some(sample) = event.what.running_sample().filter(|_| seen.is_chosen)
        {
            self.time.add(sample.stack, sample.period.as_f64());
            self.count.add(sample.stack, 1.0);
        }
    }
}

/// A function's part in a rank's running time.
#[derive(Clone, Debug, Serialize)]
pub struct Sampled {
    pub function: String,
    pub running_ns: u64,
    pub samples: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Rank {
    /// `rank 3`, or else what tells the recording from the others.
    pub name: String,
    pub trace: String,
    pub host: Option<String>,
    pub rank: Option<u32>,
    pub wall_ns: u64,
    pub running_ns: Option<u64>,
    pub runnable_ns: Option<u64>,
    pub blocked_ns: Option<u64>,
    /// The part of the running time that was spent inside MPI, by samples.
    pub mpi_ns: Option<u64>,
    pub lost_ns: u64,
    pub is_outlier: bool,
    /// The busiest outside MPI.
    pub functions: Vec<Sampled>,
    pub findings: Vec<Finding>,
    /// Those of which every call was recorded.
    pub blocks: Vec<Block>,
    pub sampling: Sampling,
}

pub struct Member {
    rank: Rank,
    report: Report,
}

impl Member {
    pub fn into_report(self) -> Report {
        self.report
    }

    pub(super) fn new(trace: String, report: Report, profile: &Profile, catalog: &Catalog) -> Member {
        let total =
            |part: fn(&Account) -> Option<u64>| report.threads.iter().filter_map(part).reduce(u64::saturating_add);
        let running_ns = total(|thread| Some(thread.running_ns?.saturating_add(thread.spinning_ns?)));
        let scale = running_ns.map_or(1.0, |running| ratio(running as f64, profile.time.total()));
        let (sites, mut time, mut count, mut mpi) = (Sites::new(catalog), Sums::default(), Sums::default(), 0.0);
        for (stack, sampled) in profile.time.iter() {
            let mut modules = catalog.stack(stack).iter().filter_map(|location| catalog.module_of(*location));
            if modules.any(|module| contend_trace::runtime::is_message_passing(&module.name)) {
                mpi += sampled * scale;
            } else if let Some(function) = &sites.of(stack).place.function {
                time.add(function.clone(), sampled * scale);
                count.add(function.clone(), profile.count.get(&stack));
            }
        }
        let describe = |(function, time): (String, f64)| Sampled {
            samples: count.get(&function) as u64,
            function,
            running_ns: time as u64,
        };
        let rank = Rank {
            name: String::new(),
            trace,
            host: catalog.host.clone(),
            rank: catalog.rank,
            wall_ns: report.recording.wall_ns,
            running_ns,
            runnable_ns: total(|thread| thread.runnable_ns),
            blocked_ns: total(|thread| thread.blocked_ns),
            mpi_ns: (profile.time.len() > 0).then_some(mpi as u64),
            lost_ns: report.findings.iter().map(|finding| finding.lost_ns).fold(0, u64::saturating_add),
            is_outlier: false,
            functions: time.ranked().into_iter().take(MOST_FUNCTIONS).map(describe).collect(),
            findings: report.findings.clone(),
            blocks: report.blocks.iter().filter(|block| block.complete).cloned().collect(),
            sampling: report.sampling.clone(),
        };
        Member { rank, report }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Job {
    /// Over all the recordings.
    #[serde(flatten)]
    pub report: Report,
    pub ranks: Vec<Rank>,
    /// The greatest excess first.
    pub outliers: Vec<Outlier>,
}

impl Job {
    /// `None` if there are no members.
    pub fn new(mut members: Vec<Member>) -> Option<Job> {
        members.sort_by(|a, b| {
            (a.rank.rank, &a.rank.host, &a.rank.trace).cmp(&(b.rank.rank, &b.rank.host, &b.rank.trace))
        });
        let (mut ranks, mut reports): (Vec<_>, Vec<_>) =
            members.into_iter().map(|member| (member.rank, member.report)).unzip();
        name(&mut ranks);
        let outliers = outliers(&mut ranks);
        let findings = merge_findings(&ranks, reports.iter().map(|report| &report.findings));
        let mut not_worth_fixing = merge_findings(&ranks, reports.iter().map(|report| &report.not_worth_fixing));
        not_worth_fixing.retain(|small| {
            !findings.iter().any(|finding| (finding.cause, &finding.place) == (small.cause, &small.place))
        });
        let blocks = merge_blocks(reports.iter_mut().flat_map(|report| std::mem::take(&mut report.blocks)));
        let missing = merge_missing(&ranks, &reports);
        let mut report = reports.into_iter().reduce(|mut all, report| {
            add_recording(&mut all.recording, report.recording);
            all.threads.extend(report.threads);
            all.sources.extend(report.sources);
            all
        })?;
        report.recording.missing = missing;
        Some(Job {
            report: Report { findings, not_worth_fixing, blocks, sampling: Sampling::default(), ..report },
            ranks,
            outliers,
        })
    }
}

/// Names all by the first of rank, host and file that tells them apart.
fn name(ranks: &mut [Rank]) {
    let ways: [fn(&Rank) -> Option<String>; 2] =
        [|rank| Some(format!("rank {}", rank.rank?)), |rank| rank.host.clone()];
    let is_telling = |way: &fn(&Rank) -> Option<String>| {
        ranks.iter().filter_map(way).collect::<rustc_hash::FxHashSet<_>>().len() == ranks.len()
    };
    let way = ways.into_iter().find(is_telling);
    ranks.iter_mut().for_each(|rank| rank.name = way.and_then(|way| way(rank)).unwrap_or_else(|| rank.trace.clone()));
}

/// `rank 0, rank 2 and 5 more`, or `all 8`.
fn listed(ranks: &[Rank], which: &[usize]) -> String {
    const NAMED: usize = 4;
    let names: Vec<_> = which.iter().take(NAMED).map(|index| ranks[*index].name.as_str()).collect();
    match which.len() {
        count if count == ranks.len() => format!("all {count} recordings"),
        ..=NAMED => names.join(", "),
        count => format!("{} and {} more", names.join(", "), count - NAMED),
    }
}

/// One finding for each cause and place, as it is in the recording where fixing it gains most.
fn merge_findings<'a>(ranks: &[Rank], lists: impl Iterator<Item = &'a Vec<Finding>>) -> Vec<Finding> {
    let mut groups = FxHashMap::<_, Vec<(usize, &Finding)>>::default();
    for (index, findings) in lists.enumerate() {
        for (position, finding) in findings.iter().enumerate() {
            let key = |finding: &'a Finding| (finding.cause, &finding.place);
            // One recording may have several at one place, such as two locks.
            let earlier = findings[..position].iter().filter(|other| key(other) == key(finding)).count();
            groups.entry((key(finding), earlier)).or_default().push((index, finding));
        }
    }
    let merge = |group: Vec<(usize, &Finding)>| {
        let (worst, finding) = *group.iter().max_by(|a, b| a.1.speedup.total_cmp(&b.1.speedup))?;
        let found_in = listed(ranks, &group.iter().map(|(index, _)| *index).collect::<Vec<_>>());
        let text = if group.len() > 1 {
            format!("{found_in}; the figures are those of {}", ranks[worst].name)
        } else {
            found_in
        };
        let mut merged = finding.clone();
        merged.evidence.insert(0, Detail { label: "found in", text });
        merged.lost_ns = group.iter().map(|(_, finding)| finding.lost_ns).fold(0, u64::saturating_add);
        Some(merged)
    };
    let mut merged: Vec<_> = groups.into_values().filter_map(merge).collect();
    merged.sort_by(|a, b| b.speedup.total_cmp(&a.speedup).then_with(|| a.place.cmp(&b.place)));
    merged
}

/// Counts and times add up. Scores and callers are those of the recording where the score is highest.
fn merge_blocks(blocks: impl Iterator<Item = Block>) -> Vec<Block> {
    let (mut merged, mut index) = (Vec::<Block>::new(), FxHashMap::default());
    for mut block in blocks {
        let key = (block.place.clone(), block.kind as u8, block.callee.clone(), block.complete);
        let position = *index.entry(key).or_insert(merged.len());
        let Some(all) = merged.get_mut(position) else {
            merged.push(block);
            continue;
        };
        if (block.score, block.sci) > (all.score, all.sci) {
            std::mem::swap(all, &mut block);
        }
        let add =
            |sum: &mut Option<u64>, part: Option<u64>| *sum = sum.zip(part).map(|(sum, part)| sum.saturating_add(part));
        add(&mut all.calls, block.calls);
        add(&mut all.total_ns, block.total_ns);
        add(&mut all.running_ns, block.running_ns);
        add(&mut all.runnable_ns, block.runnable_ns);
        add(&mut all.blocked_ns, block.blocked_ns);
        add(&mut all.suspended_ns, block.suspended_ns);
        add(&mut all.observer_ns, block.observer_ns);
        all.durations.merge(&block.durations);
    }
    for all in &mut merged {
        [all.p50_ns, all.p90_ns, all.p99_ns, all.max_ns] =
            [0.5, 0.9, 0.99, 1.0].map(|rank| all.durations.percentile(rank));
    }
    merged
        .sort_by(|a, b| b.score.unwrap_or(-1.0).total_cmp(&a.score.unwrap_or(-1.0)).then(b.total_ns.cmp(&a.total_ns)));
    merged
}

fn merge_missing(ranks: &[Rank], reports: &[Report]) -> Vec<String> {
    let mut lines = std::collections::BTreeMap::<&str, Vec<usize>>::new();
    for (index, report) in reports.iter().enumerate() {
        report.recording.missing.iter().for_each(|line| lines.entry(line).or_default().push(index));
    }
    let describe = |(line, which): (&str, Vec<usize>)| {
        if which.len() == ranks.len() { line.to_owned() } else { format!("{line} (In {}.)", listed(ranks, &which)) }
    };
    lines.into_iter().map(describe).collect()
}

/// Counts add up. The length and the shares are the greatest of any recording.
fn add_recording(all: &mut Recording, one: Recording) {
    let greater = |a: Option<f64>, b: Option<f64>| a.into_iter().chain(b).reduce(f64::max);
    all.wall_ns = all.wall_ns.max(one.wall_ns);
    all.cpus = all.cpus.max(one.cpus);
    all.events += one.events;
    all.samples += one.samples;
    all.lost_events = all.lost_events.saturating_add(one.lost_events);
    all.solo_windows += one.solo_windows;
    all.predicted_overhead = greater(all.predicted_overhead, one.predicted_overhead);
    all.incomplete_stacks = greater(all.incomplete_stacks, one.incomplete_stacks);
    all.skipped.extend(one.skipped);
    all.skipped.sort();
    all.skipped.dedup();
}

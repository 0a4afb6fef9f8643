//! How the ranks or hosts of a job compare, as people read it.

use std::cmp::Reverse;
use std::path::PathBuf;

use contend_analysis::duration;
use contend_analysis::query::{Job, Outlier};

use crate::table::{Table, time};
use crate::terminal::paragraph;
use crate::text::short_name;

const SHOWN_RANKS: usize = 8;
const SHOWN_OUTLIERS: usize = 6;

pub fn sentence(outlier: &Outlier) -> String {
    let [value, typical] = [outlier.value_ns, outlier.typical_ns].map(|time| duration(time as f64));
    let what = match (outlier.measure, &outlier.function) {
        (_, Some(function)) => format!("spends {value} in {}", short_name(function)),
        ("wall", _) => format!("lasts {value}"),
        ("running", _) => format!("works for {value}"),
        ("runnable", _) => format!("waits {value} for a CPU"),
        _ => format!("is blocked for {value}"),
    };
    format!("{} {what}, against {typical} in the others.", outlier.name)
}

pub fn describe(job: &Job, details: bool) -> String {
    let mut hosts: Vec<_> = job.ranks.iter().filter_map(|rank| rank.host.as_ref()).collect();
    hosts.sort();
    hosts.dedup();
    let from = if hosts.len() > 1 { format!(" from {} hosts", hosts.len()) } else { String::new() };
    let verdict = if job.outliers.is_empty() { " None stands out from the others." } else { "" };
    let mut text = paragraph("", &format!("{} recordings{from}.{verdict}", job.ranks.len()));
    let most = |shown| if details { usize::MAX } else { shown };
    text.extend(
        job.outliers.iter().take(most(SHOWN_OUTLIERS)).map(|outlier| paragraph("Outlier: ", &sentence(outlier))),
    );
    let mut ranks: Vec<_> = job.ranks.iter().collect();
    if ranks.len() > most(SHOWN_RANKS) {
        ranks.sort_by_key(|rank| Reverse((rank.is_outlier, rank.wall_ns)));
    }
    let mut table = Table::new(&["wall", "running", "in MPI", "runnable", "blocked", "lost"], "recording");
    for rank in ranks {
        let times =
            [Some(rank.wall_ns), rank.running_ns, rank.mpi_ns, rank.runnable_ns, rank.blocked_ns, Some(rank.lost_ns)];
        let host = rank.host.as_ref().filter(|host| hosts.len() > 1 && **host != rank.name);
        table.row(&times.map(time), &rank.name, &host.map_or(String::new(), |host| format!(" on {host}")));
    }
    text + "\n" + &table.show(most(SHOWN_RANKS), "--details")
}

/// The recording to look at next.
pub fn most_telling(job: &Job) -> PathBuf {
    let is_worst = |name: &String| job.outliers.first().is_some_and(|outlier| outlier.name == *name);
    let rank = job.ranks.iter().rev().max_by_key(|rank| (is_worst(&rank.name), rank.lost_ns));
    rank.map(|rank| PathBuf::from(&rank.trace)).unwrap_or_default()
}

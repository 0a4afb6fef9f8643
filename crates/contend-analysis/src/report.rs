//! The result of an analysis, as the JSON shows it. Times are in nanoseconds, and what is unknown is `None`.

use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub version: u32,
    pub recording: Recording,
    /// Most valuable first.
    pub findings: Vec<Finding>,
    /// Losses that are real but small, uncertain, or off the critical path.
    pub not_worth_fixing: Vec<Finding>,
    pub blocks: Vec<Block>,
    pub threads: Vec<Account>,
    pub sampling: crate::sampling::Sampling,
    #[serde(skip)]
    pub illustration: Option<crate::illustration::Illustration>,
    #[serde(skip)]
    pub sources: crate::catalog::Fingerprints,
}

#[derive(Clone, Debug, Serialize)]
pub struct Recording {
    pub program: Option<String>,
    pub wall_ns: u64,
    pub cpus: Option<usize>,
    pub events: u64,
    pub samples: u64,
    pub lost_events: u64,
    pub predicted_overhead: Option<f64>,
    /// Solo windows that had a neighbour to be compared with.
    pub solo_windows: usize,
    /// The share of samples whose stack could not be followed to its root.
    pub incomplete_stacks: Option<f64>,
    pub missing: Vec<String>,
    /// The blocks that could not be patched safely, and why.
    pub skipped: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    Lock,
    FalseSharing,
    TrueSharing,
    Imbalance,
    Preemption,
    Disk,
    Network,
    Paging,
    Numa,
    SharedHardware,
    Unknown,
}

/// A place in the user's own code.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Place {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

impl std::fmt::Display for Place {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.function.as_deref().unwrap_or("unknown code"))?;
        let source = self.file.as_deref().and_then(|file| file.rsplit('/').next()).zip(self.line);
        source.map_or(Ok(()), |(file, line)| write!(formatter, " ({file}:{line})"))
    }
}

/// A length of time, for people to read.
pub fn duration(nanoseconds: f64) -> String {
    match nanoseconds {
        ..1e3 => format!("{} ns", nanoseconds.round() as i64),
        ..1e4 => format!("{:.1} us", nanoseconds / 1e3),
        ..1e6 => format!("{:.0} us", nanoseconds / 1e3),
        ..1e9 => format!("{:.1} ms", nanoseconds / 1e6),
        _ => format!("{:.1} s", nanoseconds / 1e9),
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    #[serde(flatten)]
    pub place: Place,
    /// The functions inlined at that line, innermost first.
    pub inlined: Vec<String>,
    pub callers: Vec<String>,
    pub score: f64,
    pub score_low: f64,
    pub score_high: f64,
    pub sci: Option<f64>,
    pub lost_ns: u64,
    /// The kernel's ids of the threads that lose the time.
    pub threads: Vec<u32>,
    pub cause: Cause,
    pub resource: Option<String>,
    pub culprits: Vec<Culprit>,
    pub speedup: f64,
    pub speedup_low: f64,
    pub speedup_high: f64,
    pub advice: String,
    pub evidence: Vec<Detail>,
    pub starved: Option<StarvedTasks>,
    #[serde(skip)]
    pub exhibit: Option<Box<crate::illustration::Exhibit>>,
}

impl Finding {
    /// For one that is listed as not worth fixing: whether that is only for the width of its interval.
    pub fn would_matter(&self) -> bool {
        self.score >= 0.1 && self.speedup >= 1.2
    }

    /// Whether a fix would let tasks run on time, but hardly shorten the run.
    pub fn is_only_about_latency(&self) -> bool {
        self.starved.is_some() && self.speedup < 1.03
    }
}

/// The two sides of a finding in which one task kept others from their thread.
#[derive(Clone, Debug, Serialize)]
pub struct StarvedTasks {
    pub by: String,
    /// By a blocking call, rather than a long poll.
    pub is_blocking: bool,
    /// Those that waited most first.
    pub victims: Vec<String>,
    pub runs: u64,
    pub longest_ns: u64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Culprit {
    #[serde(flatten)]
    pub place: Place,
    /// Its name, and its id in brackets; or the name of another process.
    pub thread: Option<String>,
    pub share: Option<f64>,
}

/// One fact behind a finding, for people to read.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Detail {
    pub label: &'static str,
    pub text: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum BlockKind {
    #[default]
    Function,
    Loop,
    /// A hooked library call, at one site.
    Call,
    /// A span.
    Marker,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Block {
    #[serde(flatten)]
    pub place: Place,
    pub kind: BlockKind,
    /// The library function of a `call`.
    pub callee: Option<String>,
    /// True if every execution was recorded. Otherwise the figures cover those that were observed.
    pub complete: bool,
    pub calls: Option<u64>,
    pub total_ns: Option<u64>,
    pub running_ns: Option<u64>,
    pub runnable_ns: Option<u64>,
    pub blocked_ns: Option<u64>,
    /// Outside `total_ns`: the time that its task was on no thread.
    pub suspended_ns: Option<u64>,
    /// Outside it too: the predicted cost of observing it, which has been taken off every duration.
    pub observer_ns: Option<u64>,
    /// Of single executions, where each was recorded.
    pub p50_ns: Option<u64>,
    pub p90_ns: Option<u64>,
    pub p99_ns: Option<u64>,
    pub max_ns: Option<u64>,
    #[serde(skip)]
    pub durations: crate::query::Histogram,
    pub sci: Option<f64>,
    pub score: Option<f64>,
    pub contexts: Vec<Context>,
}

/// A block under one chain of callers.
#[derive(Clone, Debug, Serialize)]
pub struct Context {
    pub callers: Vec<String>,
    pub calls: u64,
    pub total_ns: u64,
    pub sci: Option<f64>,
}

/// Where a thread's life went. The parts add up to `lifetime_ns`, and are unknown without the kernel's records.
#[derive(Clone, Debug, Serialize)]
pub struct Account {
    pub pid: u32,
    pub tid: u32,
    pub name: Option<String>,
    pub lifetime_ns: u64,
    pub running_ns: Option<u64>,
    pub spinning_ns: Option<u64>,
    pub runnable_ns: Option<u64>,
    /// The sum of `blocked_by`.
    pub blocked_ns: Option<u64>,
    pub blocked_by: Option<Blocked>,
    /// Asleep, or waiting for work or for something outside the program.
    pub idle_ns: Option<u64>,
    /// Held for a solo window, or displaced by the recorder.
    pub observer_ns: Option<u64>,
}

impl Account {
    /// Its time running, spinning, runnable, blocked and idle, and what observing took.
    pub fn parts(&self) -> [Option<u64>; 6] {
        [self.running_ns, self.spinning_ns, self.runnable_ns, self.blocked_ns, self.idle_ns, self.observer_ns]
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Blocked {
    pub lock_ns: u64,
    pub imbalance_ns: u64,
    pub disk_ns: u64,
    pub network_ns: u64,
    pub paging_ns: u64,
}

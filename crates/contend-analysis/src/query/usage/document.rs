//! Where the time of each CPU, thread and task went, as the JSON shows it.

use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub struct Usage {
    pub version: u32,
    pub program: Option<String>,
    /// The part of the recording that was looked at.
    pub from_ns: u64,
    pub to_ns: u64,
    pub cpus: Vec<CpuUse>,
    pub threads: Vec<ThreadUse>,
    /// In order of appearance.
    pub tasks: Vec<TaskUse>,
    /// Those with the least time are left out of a very long list.
    pub tasks_omitted: u64,
    /// All tasks by name, the busiest first.
    pub task_kinds: Vec<TaskKind>,
    /// What could not be observed, why, and the remedy.
    pub missing: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct CpuUse {
    pub cpu: u32,
    pub running_ns: Option<u64>,
    /// Held threads, and the recorder itself.
    pub observer_ns: u64,
    /// None of the chosen threads was on it. Other processes may have been.
    pub idle_ns: Option<u64>,
    pub slices: Option<u64>,
    /// Slices of threads that came from another CPU.
    pub migrations: Option<u64>,
}

/// The figures that threads and tasks share. For a task they cover its time on a thread.
#[derive(Clone, Debug, Serialize)]
pub struct Spent {
    pub running_ns: Option<u64>,
    pub runnable_ns: Option<u64>,
    pub blocked_ns: Option<u64>,
    pub held_ns: u64,
    /// The part of the times above for which no context switches were recorded.
    pub estimated_ns: u64,
    /// Those that were seen.
    pub slices: Option<u64>,
    pub migrations: Option<u64>,
    /// How many events passed `--event`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub events: Option<u64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ThreadUse {
    pub pid: u32,
    pub tid: u32,
    pub name: Option<String>,
    /// As far as it passes the filter.
    pub lifetime_ns: u64,
    #[serde(flatten)]
    pub spent: Spent,
    /// The most used first.
    pub cpus: Vec<u32>,
}

#[derive(Clone, Debug, Serialize)]
pub struct TaskUse {
    pub id: u64,
    pub name: Option<String>,
    pub pid: u32,
    pub scheduler: &'static str,
    /// What its scheduler calls it.
    pub key: u64,
    pub lifetime_ns: u64,
    #[serde(flatten)]
    pub spent: Spent,
    pub ready_ns: u64,
    pub suspended_ns: u64,
    /// How often a thread took it up.
    pub runs: u64,
    pub threads: Vec<u32>,
    pub cpus: Vec<u32>,
}

#[derive(Clone, Debug, Serialize)]
pub struct TaskKind {
    pub name: Option<String>,
    pub tasks: u64,
    #[serde(flatten)]
    pub spent: Spent,
    pub ready_ns: u64,
    pub suspended_ns: u64,
    pub runs: u64,
}

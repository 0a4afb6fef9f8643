//! The CPU quota of the program's control group, under either version of cgroups.

use std::path::{Path, PathBuf};

use contend_trace::Nanos;

use super::read_setting;

pub struct Quota {
    pub cpus: f64,
    folder: PathBuf,
}

fn limit(folder: &Path) -> Option<f64> {
    let first_version = || {
        Some(format!(
            "{} {}",
            read_setting(folder.join("cpu.cfs_quota_us"))?,
            read_setting(folder.join("cpu.cfs_period_us"))?
        ))
    };
    let text = read_setting(folder.join("cpu.max")).or_else(first_version)?;
    let (quota, period) = text.split_once(' ')?;
    Some(quota.parse::<u64>().ok()? as f64 / period.parse::<f64>().ok()?)
}

impl Quota {
    /// The tightest limit on the process's group or any above it.
    pub fn of(pid: u32) -> Option<Quota> {
        let groups = procfs::process::Process::new(pid as i32).ok()?.cgroups().ok()?;
        let folders = groups.into_iter().filter_map(|group| {
            let root = match &group.controllers[..] {
                [] => "/sys/fs/cgroup",
                names if names.iter().any(|name| name == "cpu") => "/sys/fs/cgroup/cpu",
                _ => return None,
            };
            Some(Path::new(root).join(group.pathname.trim_start_matches('/')))
        });
        let limited = |folder: &Path| Some(Quota { cpus: limit(folder)?, folder: folder.to_owned() });
        folders
            .flat_map(|folder| folder.ancestors().filter_map(limited).collect::<Vec<_>>())
            .min_by(|a, b| a.cpus.total_cmp(&b.cpus))
    }

    pub fn throttled(&self) -> Option<Nanos> {
        read_setting(self.folder.join("cpu.stat"))?.lines().find_map(|line| match line.split_once(' ')? {
            ("throttled_usec", value) => Some(Nanos::micros(value.parse().ok()?)),
            ("throttled_time", value) => Some(Nanos(value.parse().ok()?)),
            _ => None,
        })
    }
}

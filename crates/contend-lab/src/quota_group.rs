//! A control group with a CPU quota, made below the test's own group and removed again. No other group is changed.

use std::fs;
use std::path::PathBuf;
use tempfile::TempDir;

const PERIOD_US: f64 = 100_000.0;

pub struct QuotaGroup(PathBuf);

/// The directory of the group that governs this process's CPU time, under either version of cgroups.
fn own_group() -> Option<PathBuf> {
    let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
    let path_for = |controller: &str| {
        groups.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            controllers.split(',').any(|name| name == controller).then_some(path)
        })
    };
    let first_version = path_for("cpu").map(|path| format!("/sys/fs/cgroup/cpu{path}"));
    first_version.or_else(|| Some(format!("/sys/fs/cgroup{}", path_for("")?))).map(PathBuf::from)
}

/// The scheduler's weight for this process's niceness, where 1 is normal.
#[allow(unsafe_code)]
fn own_weight() -> f64 {
    // SAFETY: takes no pointers.
    1.25f64.powi(-unsafe { libc::getpriority(libc::PRIO_PROCESS, 0) })
}

impl QuotaGroup {
    /// `None` where this user may not make one.
    pub fn new(cpus: f64) -> Option<Self> {
        let group = Self(TempDir::with_prefix_in("contend-test-", own_group()?).ok()?.keep());
        let set = |name: &str, value: String| {
            let path = group.0.join(name);
            (path.exists() && fs::write(path, value).is_ok()).then_some(())
        };
        // A new group competes at normal weight, which would undo a `nice` around the tests.
        set("cpu.shares", format!("{:.0}", 1024.0 * own_weight()))
            .or_else(|| set("cpu.weight", format!("{:.0}", 100.0 * own_weight())));
        let quota = cpus * PERIOD_US;
        set("cpu.cfs_quota_us", format!("{quota:.0}")).or_else(|| set("cpu.max", format!("{quota:.0} {PERIOD_US}")))?;
        Some(group)
    }

    /// The words that go before a command to run it in the group.
    pub fn launcher(&self) -> String {
        format!(r#"sh -c 'echo $$ > "$0" && exec "$@"' '{}'"#, self.0.join("cgroup.procs").display())
    }
}

impl Drop for QuotaGroup {
    fn drop(&mut self) {
        // A killed process keeps its group busy until it is gone.
        for _ in 0..200 {
            if fs::remove_dir(&self.0).is_ok() {
                return;
            }
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    }
}

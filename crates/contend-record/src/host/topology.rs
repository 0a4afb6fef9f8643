//! The CPUs, their cores and their NUMA nodes, from sysfs.

use std::path::Path;

use contend_trace::{Cpu, Processor};
use rustix::thread::{CpuSet, Pid, sched_getaffinity};

use super::read_setting;

pub const SYSTEM: &str = "/sys/devices/system";

/// The members of a list such as `0-3,8`.
pub fn list(path: impl AsRef<Path>) -> Vec<u32> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse::<u32>().ok()?..=last.parse().ok()?)
    };
    read_setting(path).map_or(Vec::new(), |text| text.split(',').filter_map(range).flatten().collect())
}

/// The CPUs that a thread may use; with no id, the recorder's.
pub fn allowed_cpus(tid: Option<u32>) -> Vec<Cpu> {
    let set = sched_getaffinity(tid.and_then(|tid| Pid::from_raw(tid as i32))).unwrap_or_default();
    (0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).map(|cpu| Cpu(cpu as u32)).collect()
}

pub fn online_cpus() -> Vec<Cpu> {
    match list(Path::new(SYSTEM).join("cpu/online")) {
        none if none.is_empty() => allowed_cpus(None),
        online => online.into_iter().map(Cpu).collect(),
    }
}

pub fn processors(system: &Path, cpus: &[Cpu]) -> Vec<Processor> {
    let members = |node| (node, list(system.join(format!("node/node{node}/cpulist"))));
    let nodes: Vec<_> = list(system.join("node/online")).into_iter().map(members).collect();
    let describe = |&cpu: &Cpu| Processor {
        cpu,
        core: list(system.join(format!("cpu/cpu{}/topology/thread_siblings_list", cpu.0)))
            .first()
            .map_or(cpu, |&first| Cpu(first)),
        node: nodes.iter().find(|(_, members)| members.contains(&cpu.0)).map_or(0, |(node, _)| *node),
    };
    cpus.iter().map(describe).collect()
}

/// The node that holds a page of another process.
#[allow(unsafe_code)]
pub fn node_of_page(pid: u32, address: u64) -> Option<u32> {
    let (page, mut status) = (address as usize, -1i32);
    // SAFETY: with no target nodes, the call moves nothing and writes one status.
    let result =
        unsafe { libc::syscall(libc::SYS_move_pages, pid, 1usize, &raw const page, 0usize, &raw mut status, 0) };
    u32::try_from(status).ok().filter(|_| result == 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_two_nodes_with_sibling_threads() {
        let system = tempfile::tempdir().unwrap();
        for (path, text) in [
            ("node/online", "0-1\n"),
            ("node/node0/cpulist", "0,2\n"),
            ("node/node1/cpulist", "1,3\n"),
            ("cpu/cpu2/topology/thread_siblings_list", "0,2\n"),
            ("cpu/cpu3/topology/thread_siblings_list", "1,3\n"),
        ] {
            let path = system.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let found: Vec<_> =
            processors(system.path(), &[Cpu(2), Cpu(3)]).iter().map(|cpu| (cpu.core.0, cpu.node)).collect();
        assert_eq!(found, [(0, 0), (1, 1)]);
    }
}

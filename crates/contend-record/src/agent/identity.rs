//! Translates the ids that an agent sees inside a PID namespace into the recorder's.

use std::os::unix::fs::MetadataExt;

use contend_trace::{Pid, Tid};
use procfs::process::{Process, Status};

pub fn namespace_of(pid: impl std::fmt::Display) -> Option<u64> {
    Some(std::fs::metadata(format!("/proc/{pid}/ns/pid")).ok()?.ino())
}

fn innermost_id(status: Status) -> Option<u32> {
    Some(*status.nspid?.last()? as u32)
}

/// The process among `candidates` that calls itself `inner`. A namespace of zero is one that the agent could not read.
pub fn process(namespace: u64, inner: u32, mut candidates: impl Iterator<Item = Pid>) -> Option<Pid> {
    candidates.find(|pid| {
        (namespace == 0 || namespace_of(pid.0) == Some(namespace))
            && Process::new(pid.0 as i32).and_then(|process| process.status()).ok().and_then(innermost_id)
                == Some(inner)
    })
}

pub fn thread(pid: Pid, inner: u32) -> Option<Tid> {
    let mut tasks = Process::new(pid.0 as i32).ok()?.tasks().ok()?.flatten();
    tasks.find(|task| task.status().ok().and_then(innermost_id) == Some(inner)).map(|task| Tid(task.tid as u32))
}

/// Every process below `root`, and itself.
pub fn descendants(root: Pid) -> Vec<Pid> {
    let (mut found, mut next) = (vec![root], 0);
    while let Some(&pid) = found.get(next) {
        let tasks = Process::new(pid.0 as i32).and_then(|process| process.tasks()).into_iter().flatten().flatten();
        found.extend(tasks.filter_map(|task| task.children().ok()).flatten().map(Pid));
        next += 1;
    }
    found
}

#[allow(unsafe_code)]
pub fn is_gone(pid: Pid, tid: Tid) -> bool {
    // SAFETY: signal zero is never delivered.
    let result = unsafe { libc::syscall(libc::SYS_tgkill, pid.0, tid.0, 0) };
    result != 0 && std::io::Error::last_os_error().raw_os_error() == Some(libc::ESRCH)
}

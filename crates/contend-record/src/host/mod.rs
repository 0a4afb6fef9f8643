//! The machine that the recording is made on.

pub mod checkup;
pub mod clock;
pub mod neighbours;
pub mod processor;
pub mod quota;
pub mod scheduling;
pub mod topology;

/// False inside a PID namespace that still shows another's `/proc`, where a path would name the wrong process.
pub fn proc_is_ours() -> bool {
    std::fs::read_link("/proc/self").is_ok_and(|pid| pid.to_str() == Some(&std::process::id().to_string()))
}

pub const FOREIGN_PROC: &str =
    "Hot code and files: /proc is not mounted for this PID namespace. Mount it (unshare --mount-proc).";

pub fn read_setting(path: impl AsRef<std::path::Path>) -> Option<String> {
    Some(std::fs::read_to_string(path).ok()?.trim().to_owned())
}

//! Says why `perf_event_open` failed, and the remedy.

use std::io;

use crate::host::read_setting;

/// Why the kernel's level is not available.
pub struct Refusal(pub io::Error);

impl Refusal {
    pub fn reason(&self) -> String {
        let paranoid = read_setting("/proc/sys/kernel/perf_event_paranoid").and_then(|level| level.parse::<i32>().ok());
        match (self.0.raw_os_error(), paranoid) {
            (Some(libc::EACCES), Some(level @ 3..)) => {
                format!("kernel.perf_event_paranoid is {level}. Set it to 2 with sysctl.")
            }
            (Some(libc::EACCES), _) => {
                "perf_event_open was denied. Run as the program's user, with kernel.perf_event_paranoid at 2 or less."
                    .into()
            }
            (Some(libc::EPERM), _) => {
                "a seccomp filter refuses perf_event_open. In Docker, add --cap-add PERFMON.".into()
            }
            (Some(libc::ENOSYS | libc::ENODEV | libc::ENOENT), _) => {
                "this kernel or sandbox has no perf_event_open. Use one built with CONFIG_PERF_EVENTS.".into()
            }
            (Some(libc::EMFILE | libc::ENFILE), _) => "too few file descriptors. Raise ulimit -n.".into(),
            (Some(libc::ENOMEM), _) => "no locked memory is left for the kernel's buffers. Raise ulimit -l.".into(),
            _ => format!("perf_event_open failed ({}). Linux 4.17 or later is needed.", self.0),
        }
    }

    pub fn missing(&self) -> String {
        format!("Context switches and samples: {}", self.reason())
    }
}

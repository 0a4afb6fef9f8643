//! The files that would show the translator or the real processors: `/proc/self/exe`, and the lists of CPUs.

use std::ffi::CStr;
use std::io::{Seek, Write};
use std::os::fd::IntoRawFd;

use rustix::fs::{MemfdFlags, Mode, OFlags};

use super::{Arguments, cores};
use crate::x86_64::kernel::{self, Errno, Outcome};
use crate::x86_64::process::Process;
use crate::x86_64::thread::Thread;

/// Above the descriptors that `select` can name, if the limit allows.
const OUT_OF_THE_WAY: [i32; 2] = [1024, 200];

pub fn is_own_program(path: &[u8]) -> bool {
    let process = path.strip_prefix(b"/proc/").and_then(|rest| rest.strip_suffix(b"/exe"));
    process.is_some_and(|process| {
        matches!(process, b"self" | b"thread-self")
            || str::from_utf8(process).is_ok_and(|pid| pid.parse() == Ok(kernel::pid()))
    })
}

/// How to make the text of a file that lists the processors.
fn listing(path: &[u8]) -> Option<fn() -> Option<String>> {
    match path.strip_prefix(b"/sys/devices/system/cpu/") {
        Some(b"online" | b"possible" | b"present") => Some(|| match cores::count() {
            1 => Some("0\n".into()),
            count => Some(format!("0-{}\n", count - 1)),
        }),
        _ if path == b"/proc/cpuinfo" => Some(cpuinfo),
        _ => None,
    }
}

/// The first real processor, once for each emulated core.
fn cpuinfo() -> Option<String> {
    let real = std::fs::read_to_string("/proc/cpuinfo").ok()?;
    let lines = || real.lines().take_while(|line| !line.is_empty()).chain([""]);
    let line_for = |core, line: &str| match line.split_once(':') {
        Some((key, _)) if matches!(key.trim(), "processor" | "core id" | "apicid" | "initial apicid") => {
            format!("{key}: {core}\n")
        }
        Some((key, _)) if matches!(key.trim(), "siblings" | "cpu cores") => format!("{key}: {}\n", cores::count()),
        _ => format!("{line}\n"),
    };
    Some((0..cores::count()).flat_map(|core| lines().map(move |line| line_for(core, line))).collect())
}

fn file_with(text: &str, open_flags: u64) -> Option<u64> {
    let flags = if open_flags & libc::O_CLOEXEC as u64 != 0 { MemfdFlags::CLOEXEC } else { MemfdFlags::empty() };
    let mut file = std::fs::File::from(rustix::fs::memfd_create("processors", flags).ok()?);
    file.write_all(text.as_bytes()).and_then(|()| file.rewind()).ok()?;
    Some(file.into_raw_fd() as u64)
}

impl Thread {
    /// A call whose argument at `position` is a path.
    pub(super) fn use_path(&mut self, number: i64, mut arguments: Arguments, position: usize) -> Outcome {
        let path = kernel::string(arguments[position]).unwrap_or_default();
        let (next, after_next) = (arguments[position + 1], arguments[position + 2]);
        let means_link = match number {
            libc::SYS_newfstatat => after_next as i32 & libc::AT_SYMLINK_NOFOLLOW != 0,
            libc::SYS_statx => next as i32 & libc::AT_SYMLINK_NOFOLLOW != 0,
            _ => false,
        };
        if is_own_program(path) && !means_link {
            let program: &CStr = self.locked(|_, process| process.program);
            if matches!(number, libc::SYS_readlink | libc::SYS_readlinkat) {
                let room =
                    usize::try_from(after_next as i32).ok().filter(|&room| room > 0).ok_or(Errno(libc::EINVAL))?;
                let target = &program.to_bytes()[..program.count_bytes().min(room)];
                return kernel::write_slice(next, target).map(|()| target.len() as u64);
            }
            arguments[position] = program.as_ptr() as u64;
        } else if let Some(text) = listing(path).filter(|_| matches!(number, libc::SYS_open | libc::SYS_openat))
            && let Some(descriptor) = self.locked(|_, _| file_with(&text()?, next))
        {
            return Ok(descriptor);
        }
        self.sleep_in(number, arguments, |_| None)
    }
}

impl Process {
    /// Another user may be unable to reach the program by its path, but can still execute `/proc/self/exe`.
    pub(super) fn keep_program(&mut self) {
        if self.kept_program.is_none()
            && rustix::process::geteuid().is_root()
            && let Ok(file) = rustix::fs::open(self.program, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
            && let Ok(status) = rustix::fs::fstat(&file)
        {
            let moved =
                OUT_OF_THE_WAY.into_iter().find_map(|lowest| rustix::io::fcntl_dupfd_cloexec(&file, lowest).ok());
            self.kept_program = moved.map(|moved| (moved.into_raw_fd(), status.st_ino));
        }
    }

    /// A path by which the program can be executed again.
    pub(super) fn way_to_program(&self) -> Vec<u8> {
        let kept = self.kept_program.map(|(descriptor, inode)| (format!("/proc/self/fd/{descriptor}"), inode));
        let kept = kept.filter(|(path, inode)| rustix::fs::stat(path).is_ok_and(|file| file.st_ino == *inode));
        kept.map_or_else(|| self.program.to_bytes().into(), |(path, _)| path.into())
    }
}

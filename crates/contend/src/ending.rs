//! How Contend ends: as the program did, so that whoever started it sees no difference.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Code(i32),
    Signal(i32),
}

impl From<ExitStatus> for Ending {
    fn from(status: ExitStatus) -> Ending {
        status.signal().map_or(Ending::Code(status.code().unwrap_or(1)), Ending::Signal)
    }
}

impl Ending {
    /// The program's own failure matters more than ours.
    pub fn or(self, code: i32) -> Ending {
        if self == Ending::Code(0) { Ending::Code(code) } else { self }
    }

    #[allow(unsafe_code)]
    pub fn exit(self) -> ! {
        match self {
            Ending::Code(code) => std::process::exit(code),
            Ending::Signal(signal) => {
                // SAFETY: plain system calls. A core dump of ours would replace the program's.
                unsafe {
                    libc::prctl(libc::PR_SET_DUMPABLE, 0);
                    libc::signal(signal, libc::SIG_DFL);
                    let mut set = std::mem::zeroed();
                    libc::sigaddset(&mut set, signal);
                    libc::sigprocmask(libc::SIG_UNBLOCK, &set, std::ptr::null_mut());
                    libc::raise(signal);
                }
                std::process::exit(128 + signal)
            }
        }
    }
}

//! A command that a test talks to and signals while it runs.
//!
//! It leads its own process group, and is reaped only when dropped. So the group's id stays its own, and nothing that it
//! started outlives the test.

#![allow(unsafe_code)]

use std::fs;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use tempfile::NamedTempFile;

const TIME_LIMIT: Duration = Duration::from_secs(120);

/// How a job ended, and what it had written by then.
#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub signal: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// Of the largest among the job and the descendants that it waited for.
    pub peak_kib: u64,
}

impl Outcome {
    #[track_caller]
    pub fn exited(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self
    }

    #[track_caller]
    pub fn died_of(self, signal: i32) -> Self {
        assert_eq!(self.signal, Some(signal), "{self:#?}");
        self
    }

    /// Asserts that standard error has this phrase, however its lines are wrapped.
    #[track_caller]
    pub fn said(self, phrase: &str) -> Self {
        let unwrapped = self.stderr.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(unwrapped.contains(phrase), "no `{phrase}` in {self:#?}");
        self
    }
}

pub struct Job {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

fn text_of(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).expect("the output can be read")).into_owned()
}

impl Job {
    pub(crate) fn start(mut command: Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().expect("a file for output"));
        let writer = |file: &NamedTempFile| file.as_file().try_clone().expect("a spare descriptor");
        command.stdin(Stdio::piped()).stdout(writer(&stdout)).stderr(writer(&stderr)).process_group(0);
        // SAFETY: `signal` may be called between fork and exec. Tests started in the background inherit these as ignored.
        unsafe {
            command.pre_exec(|| {
                for signal in [libc::SIGINT, libc::SIGQUIT, libc::SIGTSTP] {
                    libc::signal(signal, libc::SIG_DFL);
                }
                Ok(())
            })
        };
        Self { child: command.spawn().expect("the shell starts"), stdout, stderr }
    }

    pub fn pid(&self) -> i32 {
        self.child.id().cast_signed()
    }

    pub fn signal(&self, signal: i32) {
        // SAFETY: takes no pointers, and the child has not been reaped.
        assert_eq!(unsafe { libc::kill(self.pid(), signal) }, 0);
    }

    /// As a terminal does for Ctrl-C.
    pub fn signal_group(&self, signal: i32) {
        // SAFETY: takes no pointers, and the group's leader has not been reaped.
        assert_eq!(unsafe { libc::killpg(self.pid(), signal) }, 0);
    }

    pub fn send(&mut self, text: &str) {
        self.child.stdin.as_mut().expect("the input is open").write_all(text.as_bytes()).expect("the input is read");
    }

    pub fn close_input(&mut self) {
        self.child.stdin = None;
    }

    /// Polls until `look` finds something.
    #[track_caller]
    pub fn wait_until<T>(&self, what: &str, mut look: impl FnMut() -> Option<T>) -> T {
        let start = Instant::now();
        while start.elapsed() < TIME_LIMIT {
            match look() {
                Some(found) => return found,
                None => std::thread::sleep(Duration::from_millis(5)),
            }
        }
        panic!("no {what} in time\n--- stdout\n{}\n--- stderr\n{}", text_of(&self.stdout), text_of(&self.stderr));
    }

    /// Waits for `phrase` on standard output, and returns the rest of its line.
    #[track_caller]
    pub fn expect(&self, phrase: &str) -> String {
        self.wait_until(&format!("`{phrase}`"), || {
            Some(text_of(&self.stdout).split_once(phrase)?.1.split_once('\n')?.0.trim().to_owned())
        })
    }

    /// Waits for the end, and leaves standard input open for any descendants.
    #[track_caller]
    pub fn wait(&self) -> Outcome {
        self.wait_until("end", || self.outcome())
    }

    /// Closes standard input, and waits for the end.
    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        self.close_input();
        self.wait()
    }

    /// `None` while the job runs.
    pub fn outcome(&self) -> Option<Outcome> {
        // SAFETY: all zeroes is valid for both structures, which the kernel fills. Only the raw call takes an `rusage`.
        let (kind, status, usage) = unsafe {
            let (mut info, mut usage): (libc::siginfo_t, libc::rusage) = std::mem::zeroed();
            let flags = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
            libc::syscall(libc::SYS_waitid, libc::P_PID, self.pid(), &raw mut info, flags, &raw mut usage);
            (info.si_pid() != 0).then(|| (info.si_code, info.si_status(), usage))?
        };
        Some(Outcome {
            code: (kind == libc::CLD_EXITED).then_some(status),
            signal: (kind != libc::CLD_EXITED).then_some(status),
            stdout: text_of(&self.stdout),
            stderr: text_of(&self.stderr),
            peak_kib: usage.ru_maxrss.cast_unsigned(),
        })
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        // SAFETY: takes no pointers, and the group's leader has not been reaped.
        unsafe { libc::killpg(self.pid(), libc::SIGKILL) };
        let _ = self.child.wait();
    }
}

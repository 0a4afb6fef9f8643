//! Runs tests that may need a tool or a privilege. Where a need is not met, the test is shown as ignored, with the need.

use contend_lab::{TooBusy, Workbench};
use libtest_mimic::{Arguments, Completion, Trial};
use std::panic::{self, UnwindSafe};
use std::path::Path;
use std::process::{Command, ExitCode};

/// A list of test functions, each followed by `if NEED` where it has one. A need is a shell command that must succeed.
macro_rules! trials {
    ($($test:ident $(if $need:expr)?),* $(,)?) => {
        vec![$($crate::suite::trial(stringify!($test), $test, &[$($need)?])),*]
    };
}
pub(crate) use trials;

/// Succeeds where the kernel gives this user its records.
pub const KERNEL_RECORDS: &str = "contend doctor --no-costs | grep -q '^ok *kernel records'";

const CONTEND: &str = env!("CARGO_BIN_EXE_contend");

pub fn bench(programs: &[&str]) -> Workbench {
    Workbench::new(Path::new(CONTEND), programs)
}

pub fn trial(name: &str, test: impl FnOnce() + Send + UnwindSafe + 'static, needs: &[&str]) -> Trial {
    let is_met = |need: &str| {
        let script = format!(r#"PATH="${{0%/*}}:$PATH"; {need}"#);
        Command::new("sh").args(["-c", &script, CONTEND]).output().is_ok_and(|output| output.status.success())
    };
    let unmet = needs.iter().find(|need| !is_met(need)).map(|need| format!("needs `{need}`"));
    let body = move || match panic::catch_unwind(test) {
        Ok(()) => Ok(Completion::Completed),
        Err(payload) if payload.is::<TooBusy>() => Ok(Completion::ignored_with("needs two idle cores")),
        Err(payload) => panic::resume_unwind(payload),
    };
    Trial::ignorable_test(name, body).with_ignored_flag(unmet.is_some()).with_kind(unmet.unwrap_or_default())
}

pub fn run(trials: impl IntoIterator<Item = Trial>) -> ExitCode {
    let mut arguments = Arguments::from_args();
    // Threads contend only if they have a core each.
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    arguments.test_threads.get_or_insert((cores / 2).max(1));
    libtest_mimic::run(&arguments, trials.into_iter().collect()).exit_code()
}

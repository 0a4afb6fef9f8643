//! `requests`, `--keep-last` and the kernel level, as a user meets them.

mod causes;
mod flight;
mod kernel;
#[path = "../suite/mod.rs"]
mod suite;

fn main() -> std::process::ExitCode {
    suite::run([causes::all(), flight::all(), kernel::all()].into_iter().flatten())
}

/// Succeeds where the tests' directories are on a block device.
const DISK: &str = r#"findmnt -no SOURCE -T "${TMPDIR:-/tmp}" | grep -q ^/dev/"#;

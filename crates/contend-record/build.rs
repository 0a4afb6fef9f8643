//! Compiles the agent into a shared library, for `include_bytes!`.
//!
//! The agent depends on no outside crate, so two runs of the compiler are all that it takes.

use std::env::var;
use std::process::Command;

fn rustc(name: &str, source_variable: &str, arguments: &[&str]) {
    let [rustc, target, out, source] =
        ["RUSTC", "TARGET", "OUT_DIR", source_variable].map(|name| var(name).expect(name));
    println!("cargo::rerun-if-changed={source}");
    let mut command = Command::new(rustc);
    command.args(["--edition=2024", "--crate-name", name, "--target", &target, "--out-dir", &out, "-L", &out]);
    // Unwind tables let cancellation and exceptions pass through hooks.
    command.args(["-Copt-level=3", "-Cpanic=abort", "-Ccodegen-units=1", "-Cforce-unwind-tables=yes"]);
    command.args(var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    let status = command.args(arguments).arg(format!("{source}/lib.rs")).status().expect("rustc runs");
    assert!(status.success(), "{name} did not compile");
}

fn main() {
    rustc("contend_abi", "DEP_CONTEND_ABI_SOURCE", &["--crate-type=rlib"]);
    // The agent starts before every other library, and is bound at once, so that no probe ever enters the loader.
    let link = "-Clink-args=-nostartfiles -Wl,-z,defs,-z,now,-z,initfirst -lc -ldl -lpthread";
    let library = ["--crate-type=cdylib", "--cfg=preload", "--extern=contend_abi", "-Clto", "-Cstrip=debuginfo", link];
    rustc("contend_agent", "DEP_CONTEND_AGENT_SOURCE", &library);
}

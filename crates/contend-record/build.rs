//! Compiles the agent into a shared library, for `include_bytes!`.
//!
//! The agent depends on no outside crate, so two runs of the compiler and one of the linker are all that it takes.

use std::env::var;
use std::process::Command;

/// A program that was linked against glibc's first condition variables must keep getting those, not our hooks. The
/// other two versions are for `hooks/mod.rs`.
const VERSIONS: &str =
    "GLIBC_2.3.2 { pthread_cond_wait; pthread_cond_timedwait; pthread_cond_signal; pthread_cond_broadcast; };
    GLIBC_2.30 {}; GLIBC_2.34 {};";

fn run(command: &mut Command) {
    let status = command.current_dir(var("OUT_DIR").expect("OUT_DIR")).status();
    assert!(status.is_ok_and(|status| status.success()), "{command:?} failed");
}

fn rustc(name: &str, source_variable: &str, arguments: &[&str]) {
    let [rustc, target, source] = ["RUSTC", "TARGET", source_variable].map(|name| var(name).expect(name));
    println!("cargo::rerun-if-changed={source}");
    // Unwind tables let cancellation and exceptions pass through hooks.
    let settings =
        ["--edition=2024", "-L.", "-Copt-level=3", "-Cpanic=abort", "-Ccodegen-units=1", "-Cforce-unwind-tables=yes"];
    run(Command::new(rustc)
        .args(["--crate-name", name, "--target", &target])
        .args(settings)
        .args(arguments)
        .arg(format!("{source}/lib.rs")));
}

fn main() {
    let output = std::path::PathBuf::from(var("OUT_DIR").expect("OUT_DIR"));
    if var("CARGO_CFG_TARGET_ARCH").is_ok_and(|architecture| architecture != "x86_64") {
        return std::fs::write(output.join("libcontend_agent.so"), "").expect("OUT_DIR is writable");
    }
    rustc("contend_abi", "DEP_CONTEND_ABI_SOURCE", &["--crate-type=rlib"]);
    let object = ["--crate-type=staticlib", "--cfg=preload", "--extern=contend_abi", "-Clto"];
    rustc("contend_agent", "DEP_CONTEND_AGENT_SOURCE", &object);
    std::fs::write(output.join("versions"), VERSIONS).expect("OUT_DIR is writable");
    // The agent starts before every other library, and is bound at once, so that no probe ever enters the loader. It is
    // not linked against libc, whose symbol versions would keep it out of a program that brings an older one.
    run(Command::new(var("RUSTC_LINKER").unwrap_or("cc".into()))
        .args(["-shared", "-nostdlib", "-o", "libcontend_agent.so", "-upthread_create", "libcontend_agent.a"])
        .args(["-Wl,--no-as-needed", "-l:libdl.so.2", "-l:libpthread.so.0"])
        .arg(
            "-Wl,--version-script=versions,--gc-sections,--strip-debug,-Bsymbolic,-z,now,-z,initfirst,-z,noexecstack",
        ));
}

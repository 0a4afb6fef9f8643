//! A fixture, compiled into a directory of its own.

use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use contend_symbols::{Binary, DebugInfo, FileAddr};
use tempfile::TempDir;

pub struct Program {
    pub directory: TempDir,
    pub path: PathBuf,
}

/// True if `tool` is installed. Otherwise says so, past the test harness's capture.
pub fn have(tool: &str) -> bool {
    let found = Command::new(tool).arg("--version").output().is_ok();
    if !found {
        let _ = writeln!(std::io::stderr(), "SKIPPED: {tool} is not installed");
    }
    found
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

/// The number of the line of a fixture that contains `text`.
pub fn line_of(name: &str, text: &str) -> u32 {
    std::fs::read_to_string(fixture(name)).unwrap().lines().position(|line| line.contains(text)).unwrap() as u32 + 1
}

impl Program {
    pub fn build(source: &str, flags: &str) -> Program {
        let compiler = match source.rsplit('.').next() {
            Some("c") => "gcc",
            Some("cpp") => "g++",
            _ => "rustc",
        };
        let directory = TempDir::new().unwrap();
        let program = Program { path: directory.path().join("program"), directory };
        program.execute(
            Command::new(compiler).arg(fixture(source)).args(["-o", "program"]).args(flags.split_whitespace()),
        );
        program
    }

    /// Runs a command line in the program's directory.
    pub fn run(&self, line: &str) -> &Program {
        let mut words = line.split_whitespace();
        self.execute(Command::new(words.next().unwrap()).args(words));
        self
    }

    fn execute(&self, command: &mut Command) {
        let output = command.current_dir(&self.directory).output().unwrap();
        assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    }

    pub fn binary(&self) -> Arc<Binary> {
        Arc::new(Binary::open(&self.path).unwrap())
    }

    pub fn load(&self) -> (Arc<Binary>, DebugInfo) {
        let binary = self.binary();
        let info = DebugInfo::load(&binary).unwrap();
        (binary, info)
    }
}

pub fn function(binary: &Binary, name: &str) -> Range<FileAddr> {
    let mut functions = binary.functions().iter().filter(|function| !function.is_fragment);
    let found = functions.find(|function| binary.function_name(function.range.start).as_deref() == Some(name));
    found.unwrap_or_else(|| panic!("no function {name}")).range.clone()
}

/// The last byte of the first direct call from `caller` to `callee`.
pub fn call_site(binary: &Binary, caller: &str, callee: &str) -> FileAddr {
    let (range, target) = (function(binary, caller), function(binary, callee).start.0);
    let mut windows = binary.bytes(range.clone()).unwrap().windows(5).zip(range.start.0 + 5..);
    let is_call =
        |&(code, next): &(&[u8], u64)| code[0] == 0xe8 && code[1..] == (target.wrapping_sub(next) as u32).to_le_bytes();
    FileAddr(windows.find(is_call).unwrap_or_else(|| panic!("{caller} does not call {callee}")).1 - 1)
}

//! Walks the stack of a live child process.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use contend_symbols::{Binary, DebugInfo, FileAddr, Start, UnwindCache, Unwinder};

use crate::program::{Program, have};

/// `chain.c`, blocked in `read`.
struct Blocked {
    child: Child,
    memory: File,
    unwinder: Unwinder,
    binary: Arc<Binary>,
    bias: u64,
    stack_variable: u64,
    in_leaf: Start,
    in_kernel: Start,
}

fn hex(text: &str) -> u64 {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap()
}

impl Blocked {
    fn start(program: &Program, arguments: &[&str]) -> Blocked {
        let mut child =
            Command::new(&program.path).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let lines: Vec<_> = BufReader::new(child.stdout.take().unwrap()).lines().take(2).map(Result::unwrap).collect();
        let printed: Vec<_> = lines.iter().flat_map(|line| line.split(' ')).map(hex).collect();
        let proc = Path::new("/proc").join(child.id().to_string());
        let in_read = (0..10_000).find_map(|_| {
            std::thread::sleep(Duration::from_millis(1));
            fs::read_to_string(proc.join("syscall")).ok().filter(|call| call.starts_with("0 "))
        });
        let call: Vec<_> = in_read.unwrap().split_whitespace().map(hex).collect();

        let (mut unwinder, mut own) = (Unwinder::new(), None);
        for line in fs::read_to_string(proc.join("maps")).unwrap().lines() {
            if let [range, "r-xp", offset, _, _, path] = line.split_whitespace().collect::<Vec<_>>()[..]
                && let Ok(binary) = Binary::open(Path::new(path)).map(Arc::new)
            {
                let bias = binary.load_bias(hex(range.split('-').next().unwrap()), hex(offset)).unwrap();
                unwinder.add(&binary, bias);
                own = own.or(path.ends_with("/program").then_some((binary, bias)));
            }
        }
        let (binary, bias) = own.unwrap();
        Blocked {
            child,
            memory: File::open(proc.join("mem")).unwrap(),
            unwinder,
            binary,
            bias,
            stack_variable: printed[0],
            in_leaf: Start { ip: printed[1], sp: printed[2], bp: Some(printed[3]), ip_is_return_address: false },
            in_kernel: Start { ip: call[8], sp: call[7], bp: None, ip_is_return_address: false },
        }
    }

    fn read(&self, address: u64) -> Option<u64> {
        let mut word = [0; 8];
        self.memory.read_exact_at(&mut word, address).ok().map(|()| u64::from_le_bytes(word))
    }

    /// The program's own functions on the stack, and whether the walk reached the root.
    fn walk(&self, start: Start) -> (String, bool) {
        let mut stack = Vec::new();
        let is_complete = self.unwinder.unwind(&mut UnwindCache::default(), start, &mut |at| self.read(at), &mut stack);
        let names =
            stack.iter().filter_map(|address| self.binary.function_name(FileAddr(address.wrapping_sub(self.bias))));
        (names.collect::<Vec<_>>().join(" "), is_complete)
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        self.child.wait().unwrap();
    }
}

fn assert_walks(flags: &str) {
    let blocked = Blocked::start(&Program::build("chain.c", flags), &[]);
    for start in [blocked.in_leaf, blocked.in_kernel] {
        assert_eq!(blocked.walk(start), ("leaf middle main _start".into(), true), "{flags} {start:?}");
    }
}

#[test]
fn the_chain_is_right_for_every_linker() {
    for linker in ["bfd", "lld", "mold"].into_iter().filter(|linker| have(&format!("ld.{linker}"))) {
        assert_walks(&format!("-O2 -fuse-ld={linker} -pie -fPIE"));
        assert_walks(&format!("-O2 -fuse-ld={linker} -no-pie"));
    }
}

#[test]
fn an_unknown_frame_pointer_is_recovered() {
    assert_walks("-O0");
    assert_walks("-O2 -fno-omit-frame-pointer");
}

#[test]
fn frame_pointers_stand_in_for_missing_tables() {
    assert_walks("-O0 -fno-asynchronous-unwind-tables");
}

#[test]
fn a_walk_crosses_a_signal_frame() {
    let blocked = Blocked::start(&Program::build("chain.c", "-O2"), &["signal"]);
    assert_eq!(blocked.walk(blocked.in_kernel), ("leaf middle handler main _start".into(), true));
}

#[test]
fn a_walk_stops_where_it_would_have_to_guess() {
    let blocked =
        Blocked::start(&Program::build("chain.c", "-O2 -fomit-frame-pointer -fno-asynchronous-unwind-tables"), &[]);
    assert_eq!(blocked.walk(blocked.in_leaf), ("leaf".into(), false));

    let mut blocked = Blocked::start(&Program::build("chain.c", "-O2"), &[]);
    blocked.unwinder.remove(blocked.in_kernel.ip..blocked.in_kernel.ip + 1);
    assert_eq!(blocked.walk(blocked.in_leaf), ("leaf middle main".into(), false));
}

#[test]
fn a_stack_address_is_named_through_its_frame() {
    for flags in ["-O0 -g", "-O2 -g"] {
        let blocked = Blocked::start(&Program::build("chain.c", flags), &[]);
        let mut frames = Vec::new();
        blocked.unwinder.unwind_frames(
            &mut UnwindCache::default(),
            blocked.in_leaf,
            &mut |at| blocked.read(at),
            &mut frames,
        );
        let depth = frames.iter().position(|&(_, cfa)| cfa > blocked.stack_variable).unwrap();
        let ((_, bottom), (pc, cfa)) = (frames[depth - 1], frames[depth]);
        let info = DebugInfo::load(&blocked.binary).unwrap();
        let path = info.path_in_frame(FileAddr(pc - blocked.bias), bottom..cfa, blocked.stack_variable);
        assert_eq!(path.unwrap(), "on_stack.hits[2]");
    }
}

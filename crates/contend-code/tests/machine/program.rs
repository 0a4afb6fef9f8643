//! Builds a fixture, and loads it in the middle of 4 GiB that serve as trampoline zones.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;

use contend_code::{Body, CallHandlers, Function, Image, Skip, Space, Tick, Write};
use contend_symbols::Binary;

pub const GIB: u64 = 1 << 30;
const IMAGE_ROOM: u64 = 1 << 28;
const LOG_CAPACITY: u64 = 1 << 23;
const RDI: usize = 5;

thread_local! {
    pub static COUNTER: Cell<i32> = const { Cell::new(0) };
}

/// The registers in the order of the fixture's `run`, an unused word, and the flags.
pub type State = [u64; 17];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Event {
    pub is_exit: bool,
    pub word: u32,
    pub stack_pointer: u64,
}

pub fn compile(fixture: &str, flags: &[&str]) -> Binary {
    let directory = tempfile::tempdir().unwrap();
    let output = directory.path().join("fixture");
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/machine/fixtures").join(fixture);
    assert!(Command::new("cc").args(flags).arg(source).arg("-o").arg(&output).status().unwrap().success());
    Binary::from_bytes(fixture, std::fs::read(output).unwrap()).unwrap()
}

/// A binary at some address.
#[derive(Clone, Copy)]
pub struct Module<'a> {
    pub binary: &'a Binary,
    pub bias: u64,
}

impl<'a> Module<'a> {
    pub fn image(&self) -> Image<'a> {
        let segments = self.binary.read_only_segments().into_iter();
        Image { segments: segments.map(|(start, bytes)| (start.0 + self.bias, bytes)).collect() }
    }

    pub fn bodies(&self) -> Vec<Body> {
        let body = |function: &contend_symbols::Function| Body {
            range: function.range.start.0 + self.bias..function.range.end.0 + self.bias,
            landing_pads: self.binary.landing_pads(function.range.start).iter().map(|pad| pad.0 + self.bias).collect(),
            is_fragment: function.is_fragment,
        };
        self.binary.functions().iter().map(body).collect()
    }

    pub fn names(&self, prefix: &str) -> Vec<&'a str> {
        let whole = self.binary.functions().iter().filter(|function| !function.is_fragment);
        whole.filter_map(|function| function.symbol.as_deref()).filter(|name| name.starts_with(prefix)).collect()
    }

    pub fn index(&self, name: &str) -> usize {
        self.binary.functions().iter().position(|function| function.symbol.as_deref() == Some(name)).expect(name)
    }

    pub fn address(&self, name: &str) -> u64 {
        self.binary.symbol_address(name).expect(name).0 + self.bias
    }

    pub fn analyse(&self, name: &str) -> Result<Function, Skip> {
        analyse(&self.image(), &self.bodies(), self.index(name))
    }
}

pub fn analyse(image: &Image, bodies: &[Body], index: usize) -> Result<Function, Skip> {
    let body = &bodies[index];
    let next = bodies.get(index + 1).map_or(body.range.end, |next| next.range.start);
    Function::analyse(image, body.range.clone(), next, &body.landing_pads)
}

/// Maps zeroed memory that costs nothing until it is touched. It is never unmapped.
pub fn reserve(near: u64, size: u64) -> u64 {
    let protection = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: without MAP_FIXED, no existing mapping is replaced.
    let start = unsafe { libc::mmap(near as *mut _, size as usize, protection, flags, -1, 0) };
    assert_ne!(start, libc::MAP_FAILED);
    start as u64
}

/// This process's memory, by the route that the recorder takes.
fn memory() -> &'static File {
    static MEMORY: OnceLock<File> = OnceLock::new();
    MEMORY.get_or_init(|| File::options().read(true).write(true).open("/proc/self/mem").unwrap())
}

pub fn poke(address: u64, bytes: &[u8]) {
    memory().write_all_at(bytes, address).unwrap();
}

pub fn peek(address: u64) -> u64 {
    let mut bytes = [0; 8];
    memory().read_exact_at(&mut bytes, address).unwrap();
    u64::from_le_bytes(bytes)
}

pub fn apply(writes: &[Write]) {
    writes.iter().for_each(|write| poke(write.address, &write.bytes));
}

/// A private, runnable copy of `zoo.s`.
pub struct Zoo {
    pub module: Module<'static>,
    pub space: Space,
    run: u64,
}

impl Zoo {
    pub fn load() -> Self {
        static BINARY: OnceLock<Binary> = OnceLock::new();
        let binary = BINARY.get_or_init(|| compile("zoo.s", &["-shared", "-nostdlib"]));
        // Far from the libraries, whose surroundings another test needs.
        static NEXT: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(1 << 44);
        let bias = reserve(NEXT.fetch_add(4 * GIB, std::sync::atomic::Ordering::Relaxed), 4 * GIB) + 2 * GIB;
        let module = Module { binary, bias };
        module.image().segments.iter().for_each(|&(address, bytes)| poke(address, bytes));
        let mut space = Space::new();
        space.add_zone(bias - 2 * GIB..bias);
        space.add_zone(bias + IMAGE_ROOM..bias + 2 * GIB);
        Self { module, space, run: module.address("run") }
    }

    pub fn tick(&self, word: u32) -> Tick {
        let thread: u64;
        // SAFETY: the first word of the thread's control block holds its own address.
        unsafe { std::arch::asm!("mov {}, fs:0", out(reg) thread) };
        let counter_offset = COUNTER.with(|counter| (counter.as_ptr() as u64).wrapping_sub(thread)) as i32;
        Tick { counter_offset, handler: self.module.address("on_tick"), word }
    }

    pub fn handlers(&self) -> CallHandlers {
        CallHandlers { enter: self.module.address("on_enter"), exit: self.module.address("on_exit") }
    }

    /// Calls `function` with `count` in rdi, and with values that depend on `count` in the other registers and flags.
    pub fn run(&self, function: u64, count: u64) -> State {
        let mut random = fastrand::Rng::with_seed(count);
        let mut state: State = std::array::from_fn(|_| random.u64(..));
        (state[RDI], state[16]) = (count, state[16] & 0x8d5);
        // SAFETY: `run` keeps the C convention, and the zoo's functions touch only their stack and their own data.
        let run = unsafe { std::mem::transmute::<u64, extern "C" fn(u64, &mut State)>(self.run) };
        run(function, &mut state);
        state
    }

    pub fn event_count(&self) -> u64 {
        peek(self.module.address("log"))
    }

    /// The handlers' calls since this was last asked.
    pub fn take_events(&self) -> Vec<Event> {
        let (log, count) = (self.module.address("log"), self.event_count());
        poke(log, &[0; 8]);
        let mut bytes = vec![0; 16 * count.min(LOG_CAPACITY) as usize];
        memory().read_exact_at(&mut bytes, log + 16).unwrap();
        let records = bytes.as_chunks().0.iter().map(|&record| u128::from_le_bytes(record));
        let event = |record| Event {
            is_exit: (record >> 32) as u32 == 2,
            word: record as u32,
            stack_pointer: (record >> 64) as u64,
        };
        records.map(event).collect()
    }
}

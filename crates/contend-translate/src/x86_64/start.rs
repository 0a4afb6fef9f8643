//! Becomes the translator, if this process was started as one.
//!
//! This happens before `main`, whose runtime would ignore SIGPIPE and fill closed descriptors. The program gets the rest
//! of the kernel's stack, and the very strings of the arguments and the environment.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int};
use std::fs::File;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use contend_abi::accesses::{Header, Moment, Segment};
use rustix::process::{Resource, getrlimit};

use super::cache::CodeCache;
use super::calls::cores;
use super::kernel::{self, Errno, PAGE, address_of, address_of_mut};
use super::load::Loaded;
use super::process::{self, Fixed, Process, fixed};
use super::regions::Region;
use super::signals::Signals;
use super::thread::{ARCH_GET_FS, Cpu, Home, RSP, SaveArea, Thread};
use crate::handover::{DISGUISE, INVITATION, Invitation, Layout};
use crate::note::ImageNumber;

const CACHE_BYTES: u64 = 256 << 20;
const LARGEST_MAIN_STACK: u64 = 1 << 30;
/// Between the translator's break and that of a position-independent program.
const BREAK_DISTANCE: u64 = 64 << 30;

#[used]
#[unsafe(link_section = ".init_array")]
static START: unsafe extern "C" fn(c_int, *const *const c_char, *const *const c_char) = start_if_invited;

/// What the kernel put on the stack.
struct Arrival {
    arguments: Vec<&'static CStr>,
    /// As the program is to see it.
    environment: Vec<&'static CStr>,
    auxiliary: Vec<[u64; 2]>,
    /// The lowest address of all that.
    bottom: u64,
}

/// # Safety
/// glibc calls this with the lists that the kernel made.
unsafe extern "C" fn start_if_invited(_: c_int, arguments: *const *const c_char, environment: *const *const c_char) {
    // SAFETY: each list ends in a null pointer, and the auxiliary vector follows the last.
    unsafe {
        let strings = |list: *const *const c_char| {
            (0..)
                .map(move |index| *list.add(index))
                .take_while(|string| !string.is_null())
                .map(|string| CStr::from_ptr(string))
        };
        let Some(invitation) = strings(environment).find_map(|entry| Invitation::decode(entry.to_bytes())) else {
            return;
        };
        let count = strings(environment).count();
        let pairs = environment.add(count + 1).cast::<[u64; 2]>();
        let undisguise = |entry: &'static CStr| {
            if entry.to_bytes().starts_with(DISGUISE) { &entry[DISGUISE.len()..] } else { entry }
        };
        let arrival = Arrival {
            arguments: strings(arguments).collect(),
            environment: strings(environment)
                .filter(|entry| !entry.to_bytes().starts_with(INVITATION))
                .map(undisguise)
                .collect(),
            auxiliary: (0..).map(|index| *pairs.add(index)).take_while(|[key, _]| *key != libc::AT_NULL).collect(),
            bottom: arguments as u64 - 8,
        };
        start(invitation, arrival)
    }
}

fn list(strings: &[&CStr]) -> Vec<u64> {
    strings.iter().map(|string| string.as_ptr() as u64).chain([0]).collect()
}

impl Arrival {
    fn value(&self, key: u64) -> Option<u64> {
        self.auxiliary.iter().find(|pair| pair[0] == key).map(|pair| pair[1])
    }

    /// What the program finds at its stack pointer.
    fn for_program(&self, program: &Loaded, interpreter: Option<&Loaded>, name: &CStr) -> Vec<u64> {
        let auxiliary = self.auxiliary.iter().flat_map(|&[key, value]| match key {
            libc::AT_PHDR => [key, program.headers.0],
            libc::AT_PHNUM => [key, program.headers.1],
            libc::AT_ENTRY => [key, program.entry],
            libc::AT_BASE => [key, interpreter.map_or(0, |interpreter| interpreter.bias)],
            libc::AT_EXECFN => [key, name.as_ptr() as u64],
            _ => [key, value],
        });
        [
            vec![self.arguments.len() as u64],
            list(&self.arguments),
            list(&self.environment),
            auxiliary.collect(),
            vec![0, 0],
        ]
        .concat()
    }
}

fn attach(invitation: &Invitation) -> Option<Segment<'static>> {
    let base = kernel::own(libc::SYS_shmat, [invitation.segment as u64]).ok()?;
    // SAFETY: any segment has a first page, and with this nonce it is the recorder's, which is as large as it says.
    let segment = unsafe {
        let header = &*(base as *const Header);
        (header.nonce.load(Acquire) == invitation.nonce)
            .then(|| Segment::at(base as *const u8, header.slot_capacity.load(Relaxed) as usize))?
    };
    for advice in [libc::MADV_DONTDUMP, libc::MADV_NOHUGEPAGE] {
        _ = kernel::own(libc::SYS_madvise, [base, Segment::bytes(segment.slots.len()) as u64, advice as u64]);
    }
    Some(segment)
}

/// Sets up the process, unless the program must run as it is.
fn join(segment: Segment<'static>, invitation: &Invitation, arrival: &Arrival) -> Option<()> {
    // Privileges that the translator's file may have are not for any program that it is told to load.
    if arrival.value(libc::AT_SECURE) != Some(0)
        || !is_x86_feature_detected!("xsave")
        || !is_x86_feature_detected!("sse4.2")
    {
        return None;
    }
    let room = getrlimit(Resource::As).current.map_or(CACHE_BYTES, |limit| CACHE_BYTES.min(limit / 16 / PAGE * PAGE));
    let cache = CodeCache::new(room).ok()?;
    let mut own_fs = 0;
    kernel::own(libc::SYS_arch_prctl, [ARCH_GET_FS, address_of_mut(&mut own_fs)]).ok()?;
    let depth = getrlimit(Resource::Stack).current.map_or(LARGEST_MAIN_STACK, |limit| limit.min(LARGEST_MAIN_STACK));
    let top = arrival.value(libc::AT_EXECFN)?.next_multiple_of(PAGE);
    let main_stack = (top - depth) / PAGE * PAGE..top;
    let path = std::fs::read_link(format!("/proc/self/fd/{}", invitation.descriptor)).ok()?;
    let fixed = Fixed {
        segment,
        segment_id: invitation.segment,
        own_fs,
        cache: cache.memory.clone(),
        resume: cache.resume,
        main_stack,
    };
    let process = Process {
        image: ImageNumber(0),
        cache,
        factory: iced_x86::InstructionInfoFactory::new(),
        regions: Default::default(),
        generated: Default::default(),
        hooks: Default::default(),
        stacks: Default::default(),
        homes: Vec::new(),
        program: leak(path.into_os_string().into_vec()),
        kept_program: None,
        program_break: 0..0,
        limit_padding: invitation.limit_padding,
        root: process::root_directory(),
        has_seccomp_filter: false,
        is_mute: false,
    };
    process::install(fixed, process);
    Some(())
}

fn leak(text: Vec<u8>) -> &'static CStr {
    Box::leak(CString::new(text).unwrap_or_default().into())
}

fn start(invitation: Invitation, arrival: Arrival) -> ! {
    // SAFETY: whoever wrote the invitation opened it for this process.
    let file = unsafe { File::from_raw_fd(invitation.descriptor) };
    let mut homes = Vec::new();
    // The segment is large, and comes first so that it does not lie between the code cache and the program.
    let segment = attach(&invitation);
    let home = segment.and_then(|segment| join(segment, &invitation, &arrival)).and_then(|()| {
        let cpu = Cpu {
            registers: [0; 16],
            pc: 0,
            flags: 0,
            fs_base: fixed().own_fs,
            gs_base: 0,
            vectors: SaveArea::initial(),
        };
        Home::occupy(&mut homes, &cpu, Signals::new()).ok()
    });
    let Some(home) = home else {
        segment.inspect(|segment| segment.header.programs_missed.store(1, Relaxed));
        run_untranslated(&file, &arrival)
    };
    process::report_panics();
    home.move_in();
    let beginning = Box::into_raw(Box::new(Beginning { invitation, arrival, file, homes }));
    // SAFETY: nothing on the old stack is used again.
    unsafe {
        std::arch::asm!("mov rsp, {}", "call {}", in(reg) home.stack_top(), sym begin, in("rdi") beginning, options(noreturn))
    }
}

fn run_untranslated(file: &File, arrival: &Arrival) -> ! {
    _ = rustix::io::fcntl_setfd(file, rustix::io::FdFlags::CLOEXEC);
    let (arguments, environment) = (list(&arrival.arguments), list(&arrival.environment));
    let lists = [address_of(arguments.as_slice()), address_of(environment.as_slice())];
    _ = kernel::own(
        libc::SYS_execveat,
        [file.as_raw_fd() as u64, address_of(c""), lists[0], lists[1], libc::AT_EMPTY_PATH as u64],
    );
    std::process::exit(126)
}

struct Beginning {
    invitation: Invitation,
    arrival: Arrival,
    file: File,
    homes: Vec<&'static Home>,
}

extern "C" fn begin(beginning: Box<Beginning>) -> ! {
    // SAFETY: this is the thread that has moved in.
    let thread = unsafe { Home::current().thread() };
    let (placement, after) = (beginning.invitation.placement, Moment::unpack(beginning.invitation.after));
    thread.locked(|thread, process| {
        let Beginning { invitation, arrival, file, homes } = *beginning;
        process.homes = homes;
        process.begin_image(thread, false);
        let (core, allowed) = placement.map_or((None, cores::all()), |(core, allowed)| (Some(core), allowed));
        thread.begin_stream(allowed, core, after, fixed().main_stack.clone());
        if let Err(Errno(code)) = prepare(thread, process, &file, &arrival, leak(invitation.name.as_bytes().into())) {
            process.fail(&format!("it cannot be loaded: {}", std::io::Error::from_raw_os_error(code)));
        }
        thread.cpu.fs_base = 0;
    });
    thread.send_name();
    thread.run()
}

/// Loads the program, and puts the thread at its first instruction.
fn prepare(
    thread: &mut Thread,
    process: &mut Process,
    file: &File,
    arrival: &Arrival,
    name: &CStr,
) -> Result<(), Errno> {
    const UNFIT: Errno = Errno(libc::ENOEXEC);
    let layout = Layout::of(file).map_err(|_| UNFIT)?;
    let program = process.load(file, &layout)?;
    let load_interpreter = |path| {
        let file = File::open(path).map_err(|_| Errno(libc::ELIBACC))?;
        process.load(&file, &Layout::of(&file).map_err(|_| UNFIT)?)
    };
    let interpreter = layout.interpreter.as_ref().map(load_interpreter).transpose()?;
    arrival.value(libc::AT_SYSINFO_EHDR).and_then(|vdso| process.adopt_vdso(vdso));
    let own_break = kernel::own(libc::SYS_brk, [0])?.next_multiple_of(PAGE);
    let start = if program.bias == 0 { program.extent.end } else { own_break + BREAK_DISTANCE };
    process.program_break = Range { start, end: start };
    if program.has_executable_stack {
        process.add_mapping(
            fixed().main_stack.clone(),
            Region::default().with_protection(libc::PROT_WRITE | libc::PROT_EXEC),
            None,
        );
    }
    let words = arrival.for_program(&program, interpreter.as_ref(), name);
    let sp = (arrival.bottom - size_of_val(words.as_slice()) as u64) & !15;
    kernel::write_slice(sp, &words)?;
    (thread.cpu.registers[RSP], thread.cpu.pc) = (sp, interpreter.unwrap_or(program).entry);
    let file_name = name.to_bytes().iter().rposition(|&byte| byte == b'/').map_or(name, |slash| &name[slash + 1..]);
    kernel::own(libc::SYS_prctl, [libc::PR_SET_NAME as u64, address_of(file_name)]).map(drop)
}

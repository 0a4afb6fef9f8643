//! x86-64: thread-local storage, the cycle counter, system calls, and the stubs that probes call.

use core::arch::x86_64::{__rdtscp, _rdtsc};
use core::arch::{asm, global_asm, naked_asm};
use core::mem::offset_of;
use core::sync::atomic::AtomicU64;

use contend_abi::{CALL_CELLS, CallRing};

use crate::thread::Local;

pub mod number {
    pub const READ: usize = 0;
    pub const CLOSE: usize = 3;
    pub const MMAP: usize = 9;
    pub const MUNMAP: usize = 11;
    pub const BRK: usize = 12;
    pub const MADVISE: usize = 28;
    pub const SHMAT: usize = 30;
    pub const NANOSLEEP: usize = 35;
    pub const GETPID: usize = 39;
    pub const GETSOCKNAME: usize = 51;
    pub const GETPEERNAME: usize = 52;
    pub const SHMDT: usize = 67;
    pub const GETRLIMIT: usize = 97;
    pub const SCHED_GETSCHEDULER: usize = 145;
    pub const MLOCK: usize = 149;
    pub const PRCTL: usize = 157;
    pub const GETTID: usize = 186;
    pub const FUTEX: usize = 202;
    pub const OPENAT: usize = 257;
    pub const NEWFSTATAT: usize = 262;
    pub const SECCOMP: usize = 317;
}

/// The versions of glibc's condition variables: the first, and the one that programs use.
pub const CONDITION_VERSIONS: [&core::ffi::CStr; 2] = [c"GLIBC_2.2.5", c"GLIBC_2.3.2"];

// Initial-exec storage is reached without a call into the loader, which could allocate.
global_asm!(
    ".section .tbss.contend,\"awT\",@nobits",
    ".balign 64",
    ".globl contend_local",
    ".hidden contend_local",
    "contend_local: .zero {size}",
    ".text",
    size = const size_of::<Local>(),
);

// The compiler's own calls to these must not reach libc, whose versions use wide vector registers and may be probed.
#[cfg(preload)]
global_asm!(
    ".globl memcpy, memset, memcmp, bcmp, strlen, rust_eh_personality",
    ".hidden memcpy, memset, memcmp, bcmp, strlen, rust_eh_personality",
    "memcpy: mov rax, rdi; mov rcx, rdx; rep movsb; ret",
    "memset: mov r8, rdi; mov eax, esi; mov rcx, rdx; rep stosb; mov rax, r8; ret",
    "memcmp: bcmp: xor eax, eax; mov rcx, rdx; repe cmpsb; seta al; sbb eax, 0; ret",
    "strlen: mov rax, -1; 2: inc rax; cmp byte ptr [rdi + rax], 0; jne 2b; ret",
    "rust_eh_personality: mov eax, 8; ret",
);

/// From the thread pointer to the thread's [`Local`].
#[inline(always)]
pub fn local_offset() -> isize {
    let offset;
    // SAFETY: reads a word that the loader filled in.
    unsafe {
        asm!("mov {}, [rip + contend_local@GOTTPOFF]", out(reg) offset, options(pure, nomem, nostack, preserves_flags))
    };
    offset
}

/// Under glibc, also the thread's `pthread_t`, and an address just above its stack.
#[inline(always)]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: the ABI keeps the thread pointer at its own address.
    unsafe { asm!("mov {}, fs:[0]", out(reg) pointer, options(nostack, readonly, preserves_flags)) };
    pointer
}

#[inline(always)]
pub fn cycles() -> u64 {
    // SAFETY: the agent goes dormant before a program turns the counter off.
    unsafe { _rdtsc() }
}

#[inline(always)]
pub fn cpu() -> u32 {
    let mut word = 0;
    // SAFETY: the recorder plans windows by CPU only where the instruction exists.
    unsafe { __rdtscp(&mut word) };
    word & 0xfff
}

/// Adds to a word that only this thread writes, in one instruction, so that no signal can come between.
#[inline(always)]
pub fn fetch_add_own(word: &AtomicU64, mut amount: u64) -> u64 {
    // SAFETY: the word is live, and an aligned store is atomic to its readers.
    unsafe { asm!("xadd [{}], {}", in(reg) word.as_ptr(), inout(reg) amount, options(nostack)) };
    amount
}

#[inline(always)]
pub fn prefetch_to_write<T>(place: &T) {
    // SAFETY: a hint, which processors that lack it ignore.
    unsafe { asm!("prefetchw [{}]", in(reg) place, options(nostack, readonly, preserves_flags)) };
}

/// The stack that a `ucontext_t` was given, and its size.
///
/// # Safety
/// `context` must point at one.
pub unsafe fn context_stack(context: usize) -> [u64; 2] {
    // SAFETY: left to the caller.
    unsafe { [16, 32].map(|offset| ((context + offset) as *const u64).read()) }
}

/// The stack pointer that a `ucontext_t` resumes with.
///
/// # Safety
/// `context` must point at one.
pub unsafe fn context_sp(context: usize) -> u64 {
    // SAFETY: left to the caller.
    unsafe { ((context + 160) as *const u64).read() }
}

/// Where glibc kept its pointer guard before 2.44, from the thread pointer.
pub const POINTER_GUARD: usize = 48;

/// The stack pointer in one of glibc's jump buffers, where it is scrambled with the pointer guard.
///
/// # Safety
/// `buffer` must point at one.
pub unsafe fn jump_buffer_sp(buffer: usize, guard: u64) -> u64 {
    // SAFETY: left to the caller.
    unsafe { ((buffer + 48) as *const u64).read().rotate_right(17) ^ guard }
}

/// # Safety
/// As for the system call itself.
#[inline]
pub unsafe fn system_call(number: usize, [a, b, c, d, e, f]: [usize; 6]) -> isize {
    let result;
    // SAFETY: left to the caller.
    unsafe {
        asm!("syscall", inlateout("rax") number => result, in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d,
            in("r8") e, in("r9") f, out("rcx") _, out("r11") _, options(nostack));
    }
    result
}

/// The body of an exported hook. It hands the caller's stack and frame pointers on as floating-point arguments, which
/// leaves every integer argument, and the stack itself, where it was.
macro_rules! enter_hook {
    ($body:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc", "endbr64", "movq xmm0, rsp", "movq xmm1, rbp", "jmp {}", ".cfi_endproc", sym $body
        )
    };
    // In a process with one thread, a call goes straight through if its lock word is at most `$calm`.
    ($body:path, $calm:literal) => {
        core::arch::naked_asm!(
            ".cfi_startproc", "endbr64",
            "cmp byte ptr [rip + {alone}], 0; je 2f",
            "cmp dword ptr [rdi], {calm}; ja 2f",
            "jmp [rip + {real}]",
            "2: movq xmm0, rsp", "movq xmm1, rbp", "jmp {body}", ".cfi_endproc",
            alone = sym $crate::process::IS_ALONE, calm = const $calm, real = sym REAL, body = sym $body
        )
    };
}

/// Where a new thread starts. It jumps to the program's routine, so that no frame of ours stays on the stack.
#[unsafe(naked)]
pub extern "C" fn thread_entry(slot: usize) -> usize {
    naked_asm!(
        ".cfi_startproc",
        "endbr64; push rax; .cfi_adjust_cfa_offset 8",
        "call {begin}",
        "pop rcx; .cfi_adjust_cfa_offset -8",
        "mov rdi, rdx; jmp rax",
        ".cfi_endproc",
        begin = sym crate::thread::begin,
    )
}

/// Defines a stub that calls `$body(word, stack pointer)` and keeps every register and flag. The agent is built
/// without AVX, and its SSE instructions leave the upper halves of the vector registers alone.
macro_rules! preserving_stub {
    ($name:ident, $body:path, $unwinding:literal) => {
        #[unsafe(naked)]
        pub extern "C" fn $name() {
            naked_asm!(
                "endbr64; push rbp; mov rbp, rsp; pushfq; cld",
                ".cfi_startproc", $unwinding,
                ".irp r, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11", "push \\r", ".endr",
                "and rsp, -16; sub rsp, 256",
                ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15", "movaps [rsp + 16 * \\n], xmm\\n", ".endr",
                "mov edi, [rbp + 16]; mov rsi, rbp; call {}",
                ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15", "movaps xmm\\n, [rsp + 16 * \\n]", ".endr",
                "lea rsp, [rbp - 80]",
                ".irp r, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax", "pop \\r", ".endr",
                ".cfi_endproc",
                "popfq; pop rbp; ret",
                sym $body,
            )
        }
    };
}

preserving_stub!(tick_handler, crate::experiment::tick, ".cfi_undefined rip");
preserving_stub!(load_handler, crate::calls::code_loaded, ".cfi_undefined rip");
// At an entry or exit, the function's return address lies just beyond the word and the red zone.
preserving_stub!(slow_enter, crate::calls::record::<false>, ".cfi_def_cfa rbp, 160; .cfi_offset rbp, -160");
preserving_stub!(slow_exit, crate::calls::record::<true>, ".cfi_def_cfa rbp, 160; .cfi_offset rbp, -160");

/// Defines a stub for the entry or exit of a function that has no floating-point argument or result and is called by
/// the ABI's rules. It calls `$body(word, the first three arguments, stack pointer)`, which may change those
/// arguments.
macro_rules! hook_stub {
    ($name:ident, $body:path) => {
        #[unsafe(naked)]
        pub extern "C" fn $name() {
            naked_asm!(
                "endbr64; push rbp; mov rbp, rsp",
                ".cfi_startproc", ".cfi_def_cfa rbp, 160; .cfi_offset rbp, -160",
                ".irp r, rax, rcx, r8, r9, r10, r11, rdx, rsi, rdi", "push \\r", ".endr",
                "mov edi, [rbp + 16]; mov rsi, rsp; lea rdx, [rbp + 152]; and rsp, -16; call {}",
                "lea rsp, [rbp - 72]",
                ".irp r, rdi, rsi, rdx, r11, r10, r9, r8, rcx, rax", "pop \\r", ".endr",
                ".cfi_endproc",
                "pop rbp; ret",
                sym $body,
            )
        }
    };
}

hook_stub!(hook_entry, crate::schedulers::enter);
hook_stub!(hook_exit, crate::schedulers::exit);

pub const THUNK_BYTES: usize = 16;

/// A row of functions of one argument, each of which calls `gomp::run` with that and its own index.
#[unsafe(naked)]
pub extern "C" fn thunks() {
    naked_asm!(
        ".cfi_startproc",
        ".set .Lthunk, 0",
        ".rept {count}",
        "endbr64; .byte 0xbe; .long .Lthunk; .byte 0xe9; .long 2f - . - 4; int3; int3",
        ".set .Lthunk, .Lthunk + 1",
        ".endr",
        "2: jmp {run}",
        ".cfi_endproc",
        count = const crate::schedulers::gomp::THUNKS,
        run = sym crate::schedulers::gomp::run,
    )
}

/// Defines the fast path of a whole-call probe: [`CallRing::fill`] by hand, in few registers. Anything unusual goes
/// to the slow stub. Both report the same stack pointer, which is all that pairing needs.
macro_rules! call_stub {
    ($name:ident, $is_exit:literal, $slow:path) => {
        #[unsafe(naked)]
        pub extern "C" fn $name() {
            naked_asm!(
                "endbr64; push rax; push rdx; push rcx; push rsi; push rdi",
                "lahf; seto al; mov edi, eax",
                "mov rsi, [rip + contend_local@GOTTPOFF]",
                "mov rax, [rip + {life}]",
                "cmp rax, fs:[rsi + {calls_life}]; jne 2f",
                "cmp dword ptr fs:[rsi + {parking}], 0; jne 2f",
                "mov rsi, fs:[rsi + {calls}]",
                "test rsi, rsi; jz 2f",
                // Signal handlers that fit between this check and the reservation have this much room.
                "mov rcx, [rsi + {head}]; add rcx, {margin}",
                "cmp rcx, [rsi + {limit}]; jae 2f",
                "rdtsc; shl rdx, 32; or rdx, rax",
                "mov ecx, 1; xadd [rsi + {head}], rcx",
                "mov eax, ecx; and eax, {cells} - 1; shl eax, 4; add rsi, rax",
                "mov [rsi], rdx; prefetchw [rsi + 1024]",
                "shr ecx, {lap_shift}; inc ecx; shl ecx, 24",
                "mov eax, [rsp + 48]; lea ecx, [rcx + 2 * rax + {is_exit}]",
                "lea rax, [rsp + 32]; shl rax, 32; or rax, rcx",
                "mov [rsi + 8], rax",
                "mov eax, edi; add al, 127; sahf",
                "pop rdi; pop rsi; pop rcx; pop rdx; pop rax; ret",
                "2: mov eax, edi; add al, 127; sahf",
                "pop rdi; pop rsi; pop rcx; pop rdx; pop rax; jmp {slow}",
                life = sym crate::process::LIFE,
                calls_life = const offset_of!(Local, life),
                parking = const offset_of!(Local, parking),
                calls = const offset_of!(Local, calls),
                head = const offset_of!(CallRing, head),
                limit = const offset_of!(CallRing, limit),
                margin = const crate::calls::MARGIN,
                cells = const CALL_CELLS,
                lap_shift = const CALL_CELLS.ilog2(),
                is_exit = const $is_exit,
                slow = sym $slow,
            )
        }
    };
}

call_stub!(enter_handler, 0, slow_enter);
call_stub!(exit_handler, 1, slow_exit);

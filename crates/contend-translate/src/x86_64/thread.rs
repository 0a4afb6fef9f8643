//! A thread's context, and the switch between translated code and the runtime.

#![allow(unsafe_code)]

use std::arch::{asm, global_asm};
use std::cell::UnsafeCell;
use std::ffi::CString;
use std::mem::offset_of;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};

use super::calls::cores::Affinity;
use super::heap::Allocations;
use super::kernel::{self, Errno, PAGE};
use super::outbox::{Outbox, SCRAP_WORDS};
use super::process::fixed;
use super::signals::{Caught, Signals};

pub const RAX: usize = 0;
pub const RCX: usize = 1;
pub const RDX: usize = 2;
pub const RBX: usize = 3;
pub const RSP: usize = 4;
pub const RBP: usize = 5;
pub const RSI: usize = 6;
pub const RDI: usize = 7;

const STACK_BYTES: u64 = 128 * 1024;
const SIGNAL_STACK_BYTES: u64 = 32 * 1024;
/// x87, SSE, AVX and AVX-512: all that the runtime may touch.
pub const SAVED_COMPONENTS: u64 = 0xe7;
pub const SAVE_AREA_BYTES: usize = 2688;
pub const ARCH_SET_GS: u64 = 0x1001;
pub const ARCH_SET_FS: u64 = 0x1002;
pub const ARCH_GET_FS: u64 = 0x1003;
pub const ARCH_GET_GS: u64 = 0x1004;

/// Why translated code was left. Unless it says otherwise, the argument is the address at which the program goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u64)]
pub enum Reason {
    /// The stretch of the ring is used up, or the thread was asked to come out.
    Checkpoint,
    /// With the link's number.
    NoLink,
    /// The address is the context's program counter.
    NoDoor,
    /// The code at the address has been rewritten.
    Changed,
    /// With the address of the translated code that faulted.
    Fault,
    SystemCall,
    Cpuid,
    Breakpoint,
    /// An allocator has returned, and the case is not the usual one.
    Allocated,
}

#[repr(C)]
pub struct Leaving {
    pub reason: Reason,
    pub argument: u64,
}

/// In XSAVE's standard format.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct SaveArea(pub [u32; SAVE_AREA_BYTES / 4]);

impl SaveArea {
    pub const MXCSR: usize = 6;
    pub const MXCSR_MASK: usize = 7;
    pub const HEADER: Range<usize> = 128..144;

    pub fn initial() -> SaveArea {
        let mut area = SaveArea([0; _]);
        area.0[Self::MXCSR] = 0x1f80;
        area
    }
}

/// The program's registers while the runtime runs.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Cpu {
    /// In hardware order.
    pub registers: [u64; 16],
    pub pc: u64,
    pub flags: u64,
    pub fs_base: u64,
    pub gs_base: u64,
    pub vectors: SaveArea,
}

/// The part of the context that is the thread's alone.
#[repr(C)]
pub struct Thread {
    pub cpu: Cpu,
    pub spill: u64,
    pub core: u64,
    runtime_sp: u64,
    entry: u64,
    leave: u64,
    resume: u64,
    pub outbox: Outbox,
    pub allocations: Allocations,
    pub signals: Signals,
    pub home: &'static Home,
    pub stack: Range<u64>,
    /// The numbers of a stream that the thread must announce itself.
    pub unannounced: Option<(u32, u32)>,
    /// The word that the kernel clears and wakes when the thread ends.
    pub cleared_at_exit: u64,
    /// Strings for an exec. A `vfork` child cannot free them afterwards, so they go when its home is reused.
    pub exec_strings: (Vec<CString>, Vec<u64>),
}

/// What GS points at: the thread, and all that its signal handler and other threads may touch.
#[repr(C, align(4096))]
pub struct Home {
    this: u64,
    /// The negated address at which the next path must leave. Zero makes it leave at once.
    pub minus_limit: AtomicU64,
    pub has_signal: AtomicU32,
    pub caught: UnsafeCell<Caught>,
    /// The thread may run translated code, or holds an address in it.
    pub is_inside: AtomicBool,
    pub is_free: AtomicU32,
    /// How many threads have lived here before.
    pub tenancy: AtomicU32,
    pub tid: AtomicU32,
    /// One more than the index of its slot in the segment, or zero.
    pub slot: AtomicUsize,
    pub affinity: Affinity,
    thread: UnsafeCell<Thread>,
    pub scrap: UnsafeCell<[u64; SCRAP_WORDS]>,
}

/// Offsets from GS.
pub mod slot {
    use super::*;

    const THREAD: usize = offset_of!(Home, thread);
    pub const MINUS_LIMIT: usize = offset_of!(Home, minus_limit);
    pub const HAS_SIGNAL: usize = offset_of!(Home, has_signal);
    pub const REGISTERS: usize = THREAD + offset_of!(Thread, cpu.registers);
    pub const PC: usize = THREAD + offset_of!(Thread, cpu.pc);
    pub const FLAGS: usize = THREAD + offset_of!(Thread, cpu.flags);
    pub const FS_BASE: usize = THREAD + offset_of!(Thread, cpu.fs_base);
    pub const GS_BASE: usize = THREAD + offset_of!(Thread, cpu.gs_base);
    pub const VECTORS: usize = THREAD + offset_of!(Thread, cpu.vectors);
    pub const SPILL: usize = THREAD + offset_of!(Thread, spill);
    pub const CORE: usize = THREAD + offset_of!(Thread, core);
    pub const RUNTIME_SP: usize = THREAD + offset_of!(Thread, runtime_sp);
    pub const ENTRY: usize = THREAD + offset_of!(Thread, entry);
    pub const LEAVE: usize = THREAD + offset_of!(Thread, leave);
    pub const CURSOR: usize = THREAD + offset_of!(Thread, outbox.cursor);
    pub const RESUME: usize = THREAD + offset_of!(Thread, resume);
    pub const ALLOCATIONS: usize = THREAD + offset_of!(Thread, allocations);
    pub const ON_ALLOCATOR_ENTRY: usize = THREAD + offset_of!(Thread, allocations.on_entry);
    pub const ON_ALLOCATOR_RETURN: usize = THREAD + offset_of!(Thread, allocations.on_return);
    pub const MINUS_ALLOCATOR_SP: usize = THREAD + offset_of!(Thread, allocations.minus_sp);
}

global_asm!(
    r#"
    .pushsection .text.contend_switch, "ax"
    .macro contend_each_register action
        .set contend_number, 0
        .irp register, rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
            .if contend_number / 2 != 5
                \action \register
            .endif
            .set contend_number, contend_number + 1
        .endr
    .endm
    .macro contend_load register
        mov \register, gs:[{registers} + 8 * contend_number]
    .endm
    .macro contend_store register
        mov gs:[{registers} + 8 * contend_number], \register
    .endm

    .globl contend_enter, contend_leave
    .hidden contend_enter, contend_leave
    contend_enter:
        .irp register, rbx, rbp, r12, r13, r14, r15
            push \register
        .endr
        mov gs:[{runtime_sp}], rsp
        mov eax, {components}
        xor edx, edx
        xrstor64 gs:[{vectors}]
        push qword ptr gs:[{flags}]
        popfq
        contend_each_register contend_load
        mov r11, gs:[{cursor}]
        jmp qword ptr gs:[{entry}]
    contend_leave:
        contend_each_register contend_store
        mov rsp, gs:[{runtime_sp}]
        pushfq
        pop qword ptr gs:[{flags}]
        push 0
        popfq
        mov eax, {components}
        xor edx, edx
        xsave64 gs:[{vectors}]
        mov rax, r11
        mov rdx, r10
        .irp register, r15, r14, r13, r12, rbp, rbx
            pop \register
        .endr
        ret
    .popsection
    "#,
    registers = const slot::REGISTERS,
    flags = const slot::FLAGS,
    vectors = const slot::VECTORS,
    cursor = const slot::CURSOR,
    entry = const slot::ENTRY,
    runtime_sp = const slot::RUNTIME_SP,
    components = const SAVED_COMPONENTS,
);

unsafe extern "C" {
    fn contend_enter(thread: *mut u8) -> Leaving;
    safe static contend_leave: u8;
}

/// Where translated code jumps, with the reason in r11 and its argument in r10.
pub fn leave_address() -> u64 {
    kernel::address_of(&contend_leave)
}

impl Home {
    /// From the bottom: a guard page, the runtime's stack, the stack of its signal handler, and the home.
    pub const BYTES: u64 = PAGE + STACK_BYTES + SIGNAL_STACK_BYTES + size_of::<Home>() as u64;

    /// Makes a home for a thread that has yet to start, or reuses one of `homes`.
    pub fn occupy(homes: &mut Vec<&'static Home>, cpu: &Cpu, signals: Signals) -> Result<&'static Home, Errno> {
        let free = homes.iter().copied().find(|home| home.is_free.load(Acquire) != 0);
        let tenancy = free.map_or(0, |home| home.tenancy.load(Relaxed).wrapping_add(1));
        // SAFETY: no thread uses a free home. All of a new one but the thread is valid as zeroes.
        unsafe {
            let address = match free {
                Some(home) => {
                    home.thread.get().drop_in_place();
                    home.this
                }
                None => {
                    let bottom = kernel::reserve(Home::BYTES, libc::PROT_READ | libc::PROT_WRITE)?;
                    kernel::own(libc::SYS_mprotect, [bottom, PAGE, libc::PROT_NONE as u64])?;
                    bottom + Home::BYTES - size_of::<Home>() as u64
                }
            };
            (address as *mut u8).write_bytes(0, offset_of!(Home, thread));
            (address as *mut u64).write(address);
            let home = &*(address as *const Home);
            home.thread.get().write(Thread {
                cpu: *cpu,
                spill: 0,
                core: 0,
                runtime_sp: 0,
                entry: 0,
                leave: leave_address(),
                resume: fixed().resume,
                outbox: Outbox::new(home),
                allocations: Allocations::new(),
                signals,
                home,
                stack: 0..0,
                unannounced: None,
                cleared_at_exit: 0,
                exec_strings: Default::default(),
            });
            home.tenancy.store(tenancy, Relaxed);
            homes.extend(free.is_none().then_some(home));
            Ok(home)
        }
    }

    pub fn current() -> &'static Home {
        let this: *const Home;
        // SAFETY: no signal is let in before GS points at a home, whose first word is its address.
        unsafe {
            asm!("mov {}, gs:[0]", out(reg) this, options(nostack, readonly, preserves_flags));
            &*this
        }
    }

    /// # Safety
    /// Only the thread itself may call this, once, and before that, whoever starts it.
    #[allow(clippy::mut_from_ref)]
    pub unsafe fn thread(&self) -> &mut Thread {
        // SAFETY: passed on to the caller.
        unsafe { &mut *self.thread.get() }
    }

    pub fn stack_top(&self) -> u64 {
        self.this - SIGNAL_STACK_BYTES
    }

    /// Makes this the calling thread's home.
    pub fn move_in(&self) {
        self.tid.store(kernel::tid(), Relaxed);
        _ = kernel::own(libc::SYS_arch_prctl, [ARCH_SET_GS, self.this]);
        _ = kernel::own(libc::SYS_sigaltstack, [kernel::address_of(&[self.stack_top(), 0, SIGNAL_STACK_BYTES])]);
    }

    /// Makes the thread leave translated code at the start of its next path.
    pub fn summon(&self) {
        self.minus_limit.store(0, SeqCst);
    }
}

impl Thread {
    /// Runs translated code from `entry`.
    pub fn enter(&mut self, entry: u64) -> Leaving {
        self.entry = entry;
        // SAFETY: GS points at this thread's home, and all translated code ends in `contend_leave`.
        unsafe { contend_enter(std::ptr::from_mut(self).cast()) }
    }
}

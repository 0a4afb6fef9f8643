//! System calls and the program's memory, without libc, whose `errno` would be the program's.

#![allow(unsafe_code)]

use std::arch::global_asm;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::AtomicU32;

use super::thread::slot;

pub const PAGE: u64 = 4096;
/// Where user addresses end, with five levels of page tables.
const ADDRESS_LIMIT: u64 = 1 << 56;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub i32);

/// A call of the program's was not made, because a signal must be delivered first. No kernel returns this.
pub const NOT_YET: Errno = Errno(512);

pub type Outcome = Result<u64, Errno>;

global_asm!(
    r#"
    .pushsection .text.contend_kernel, "ax"
    .macro contend_label name
        .globl \name
        .hidden \name
    \name:
    .endm
    .macro contend_arguments
        mov rax, rdi
        mov r11, rsi
        mov rdi, [r11]
        mov rsi, [r11 + 8]
        mov rdx, [r11 + 16]
        mov r10, [r11 + 24]
        mov r8, [r11 + 32]
        mov r9, [r11 + 40]
    .endm

    contend_label contend_own_call
        contend_arguments
        syscall
        ret
    contend_label contend_sigreturn
        mov eax, {sigreturn}
        syscall
        ud2
    contend_label contend_own_calls_end

    contend_label contend_program_call
        contend_arguments
    contend_label contend_gate
        cmp dword ptr gs:[{has_signal}], 0
        jne contend_not_yet
        syscall
    contend_label contend_gate_end
        ret
    contend_label contend_not_yet
        mov rax, -{not_yet}
        ret

    contend_label contend_clone
        contend_arguments
        syscall
        test rax, rax
        jz 2f
        ret
    2:  pop rdi
        pop rax
        call rax

    contend_label contend_exit
        mov dword ptr [rsi], 1
        mov eax, {exit}
        syscall
        ud2
    .popsection
    "#,
    sigreturn = const libc::SYS_rt_sigreturn,
    exit = const libc::SYS_exit,
    has_signal = const slot::HAS_SIGNAL,
    not_yet = const NOT_YET.0,
);

unsafe extern "C" {
    fn contend_own_call(number: i64, arguments: &[u64; 6]) -> i64;
    fn contend_program_call(number: i64, arguments: &[u64; 6]) -> i64;
    fn contend_clone(number: i64, arguments: &[u64; 6]) -> i64;
    fn contend_exit(status: u64, is_free: &AtomicU32) -> !;
    safe static contend_sigreturn: u8;
    safe static contend_own_calls_end: u8;
    safe static contend_gate: u8;
    safe static contend_gate_end: u8;
    safe static contend_not_yet: u8;
}

pub fn address_of<T: ?Sized>(value: &T) -> u64 {
    std::ptr::from_ref(value).expose_provenance() as u64
}

/// For the kernel to write to.
pub fn address_of_mut<T: ?Sized>(value: &mut T) -> u64 {
    std::ptr::from_mut(value).expose_provenance() as u64
}

/// The code from which the runtime makes calls of its own.
pub fn own_calls() -> Range<u64> {
    contend_own_call as *const () as u64..address_of(&contend_own_calls_end)
}

pub fn signal_restorer() -> u64 {
    address_of(&contend_sigreturn)
}

/// Where a thread must go on that was interrupted at `ip`. One that was about to make a call of the program's, or
/// that the kernel has set back to make it again, must not: it would block with the signal undelivered.
pub fn after_interruption(ip: u64) -> u64 {
    let is_at_gate = (address_of(&contend_gate)..address_of(&contend_gate_end)).contains(&ip);
    if is_at_gate { address_of(&contend_not_yet) } else { ip }
}

fn outcome(result: i64) -> Outcome {
    if (-4095..0).contains(&result) { Err(Errno(-result as i32)) } else { Ok(result as u64) }
}

/// A call of the runtime's own, which the program's seccomp filters let through.
pub fn own<const N: usize>(number: i64, arguments: [u64; N]) -> Outcome {
    // SAFETY: callers pass only addresses that are theirs or the program's.
    outcome(unsafe { contend_own_call(number, &std::array::from_fn(|index| *arguments.get(index).unwrap_or(&0))) })
}

/// A call on the program's behalf.
pub fn for_program(number: i64, arguments: [u64; 6]) -> Outcome {
    // SAFETY: the program asked for it, and it does not touch what the runtime keeps for itself.
    outcome(unsafe { contend_program_call(number, &arguments) })
}

/// A `clone` whose child calls `main(argument)` on the stack below `top`.
pub fn spawn(mut arguments: [u64; 6], top: u64, main: extern "C" fn(u64) -> !, argument: u64) -> Outcome {
    arguments[1] = top - 16;
    // SAFETY: the stack is the new thread's own, and the child pops these two words.
    unsafe {
        (arguments[1] as *mut [u64; 2]).write([argument, main as usize as u64]);
        outcome(contend_clone(libc::SYS_clone, &arguments))
    }
}

/// Ends the thread. `is_free` is set once its stack is no longer needed.
pub fn exit_thread(status: u64, is_free: &AtomicU32) -> ! {
    // SAFETY: nothing runs on this thread afterwards.
    unsafe { contend_exit(status, is_free) }
}

/// Private memory that costs nothing until it is touched.
pub fn reserve(bytes: u64, protection: i32) -> Outcome {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    own(libc::SYS_mmap, [0, bytes, protection as u64, flags as u64, u64::MAX, 0])
}

pub fn futex_wait(word: &AtomicU32, value: u32, timeout: Option<&libc::timespec>) -> Outcome {
    own(libc::SYS_futex, [address_of(word), libc::FUTEX_WAIT as u64, value.into(), timeout.map_or(0, address_of)])
}

pub fn futex_wake(word: &AtomicU32) {
    _ = own(libc::SYS_futex, [address_of(word), libc::FUTEX_WAKE as u64, 1]);
}

pub fn pid() -> u32 {
    own(libc::SYS_getpid, []).unwrap_or(0) as u32
}

pub fn tid() -> u32 {
    own(libc::SYS_gettid, []).unwrap_or(0) as u32
}

/// Asks the kernel, which reads a signal mask before it finds the request invalid.
pub fn is_readable(address: u64) -> bool {
    address >= PAGE && own(libc::SYS_rt_sigprocmask, [u64::MAX, address & !7, 0, 8]) != Err(Errno(libc::EFAULT))
}

/// An address in each page of the range.
fn pages(address: u64, bytes: usize) -> Result<impl Iterator<Item = u64>, Errno> {
    let end = address.checked_add(bytes as u64).filter(|&end| end < ADDRESS_LIMIT).ok_or(Errno(libc::EFAULT))?;
    Ok(std::iter::successors(Some(address), |at| Some((at / PAGE + 1) * PAGE)).take_while(move |&at| at < end))
}

/// Types of which any bytes are a value.
pub trait Plain: Copy {}
impl Plain for u8 {}
impl Plain for u32 {}
impl Plain for u64 {}
impl<T: Plain, const N: usize> Plain for [T; N] {}

pub fn read_slice<T: Plain>(address: u64, values: &mut [T]) -> Result<(), Errno> {
    if !pages(address, size_of_val(values))?.all(is_readable) {
        return Err(Errno(libc::EFAULT));
    }
    // SAFETY: each page was readable just now.
    unsafe { std::ptr::copy(address as *const u8, values.as_mut_ptr().cast(), size_of_val(values)) };
    Ok(())
}

pub fn read<T: Plain>(address: u64) -> Result<T, Errno> {
    // SAFETY: zeroes are a value.
    let mut value = [unsafe { MaybeUninit::<T>::zeroed().assume_init() }];
    read_slice(address, &mut value).map(|()| value[0])
}

pub fn write_slice<T: Plain>(address: u64, values: &[T]) -> Result<(), Errno> {
    // The kernel tries each page with one byte that is to be overwritten anyway.
    pages(address, size_of_val(values))?.try_for_each(|at| own(libc::SYS_rt_sigpending, [at, 1]).map(drop))?;
    // SAFETY: each page was writable just now, and the program named this place.
    unsafe { std::ptr::copy(values.as_ptr().cast(), address as *mut u8, size_of_val(values)) };
    Ok(())
}

pub fn write<T: Plain>(address: u64, value: T) -> Result<(), Errno> {
    write_slice(address, &[value])
}

/// The program's string at `address`, without its NUL. It is to be used within the current system call.
pub fn string<'a>(address: u64) -> Result<&'a [u8], Errno> {
    for at in address..ADDRESS_LIMIT {
        if (at == address || at % PAGE == 0) && !is_readable(at) {
            break;
        }
        // SAFETY: every page up to here was readable just now.
        unsafe {
            if *(at as *const u8) == 0 {
                return Ok(std::slice::from_raw_parts(address as *const u8, (at - address) as usize));
            }
        }
    }
    Err(Errno(libc::EFAULT))
}

/// As many as are readable of the program's `count` words from `address` on. They are to be copied at once.
pub fn words<'a>(address: u64, count: usize) -> &'a [u64] {
    let Some(mut pages) = pages(address, 8 * count).ok().filter(|_| address != 0 && address.is_multiple_of(8)) else {
        return &[];
    };
    let count = pages.find(|&at| !is_readable(at)).map_or(count, |end| (end - address) as usize / 8);
    // SAFETY: each page was readable just now.
    unsafe { std::slice::from_raw_parts(address as *const u64, count) }
}

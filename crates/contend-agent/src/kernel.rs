//! The agent's own system calls. They bypass libc, so that no other preloaded library sees them and `errno` stays.

use core::ffi::CStr;
use core::sync::atomic::AtomicU32;

use crate::arch::{number, system_call};

const AT_FDCWD: usize = -100isize as usize;
pub const RLIMIT_STACK: usize = 3;
pub const RLIMIT_MEMLOCK: usize = 8;
pub const RLIMIT_AS: usize = 9;

fn call<const N: usize>(number: usize, given: [usize; N]) -> Option<usize> {
    let arguments = core::array::from_fn(|index| given.get(index).copied().unwrap_or(0));
    // SAFETY: each caller in this module passes pointers to live memory of the right size, or ranges that are ours.
    usize::try_from(unsafe { system_call(number, arguments) }).ok()
}

pub fn pid() -> u32 {
    call(number::GETPID, []).unwrap_or(0) as u32
}

pub fn tid() -> u32 {
    call(number::GETTID, []).unwrap_or(0) as u32
}

fn status(path: &CStr) -> Option<[u64; 18]> {
    let mut status = [0u64; 18];
    call(number::NEWFSTATAT, [AT_FDCWD, path.as_ptr() as usize, status.as_mut_ptr() as usize]).map(|_| status)
}

pub fn pid_namespace() -> u64 {
    status(c"/proc/self/ns/pid").map_or(0, |[_, inode, ..]| inode)
}

/// The device, inode and time of last change of this process's executable.
pub fn executable() -> Option<[u64; 4]> {
    status(c"/proc/self/exe").map(|status| [status[0], status[1], status[11], status[12]])
}

pub fn is_real_time() -> bool {
    const RESET_ON_FORK: usize = 0x4000_0000;
    !matches!(call(number::SCHED_GETSCHEDULER, []).map(|policy| policy & !RESET_ON_FORK), Some(0 | 3 | 5))
}

pub fn soft_limit(resource: usize) -> usize {
    let mut limits = [0usize; 2];
    call(number::GETRLIMIT, [resource, limits.as_mut_ptr() as usize]);
    limits[0]
}

pub fn heap_end() -> usize {
    call(number::BRK, []).unwrap_or(0)
}

/// A signal may end the sleep early.
pub fn sleep(microseconds: u64) {
    let time = [microseconds / 1_000_000, microseconds % 1_000_000 * 1000];
    call(number::NANOSLEEP, [time.as_ptr() as usize]);
}

pub fn wake(word: &AtomicU32) {
    call(number::FUTEX, [word.as_ptr() as usize, 1, 1]);
}

/// Hands `take` each line of a file, cut to 128 bytes.
pub fn read_lines(path: &CStr, mut take: impl FnMut(&[u8])) {
    const O_CLOEXEC: usize = 0o2000000;
    let Some(file) = call(number::OPENAT, [AT_FDCWD, path.as_ptr() as usize, O_CLOEXEC]) else { return };
    let (mut buffer, mut line, mut length) = ([0u8; 1024], [0u8; 128], 0);
    while let Some(count @ 1..) = call(number::READ, [file, buffer.as_mut_ptr() as usize, buffer.len()]) {
        for &byte in buffer.iter().take(count) {
            if byte == b'\n' {
                take(line.get(..length).unwrap_or(&[]));
                length = 0;
            } else if let Some(cell) = line.get_mut(length) {
                (*cell, length) = (byte, length + 1);
            }
        }
    }
    call(number::CLOSE, [file]);
}

/// The start of a socket's own address and of its peer's, which is zeroes if it has none.
pub fn socket_addresses(descriptor: u32) -> Option<[[u64; 3]; 2]> {
    let ask = |which| {
        let (mut address, mut length) = ([0u64; 3], 24u32);
        call(which, [descriptor as usize, address.as_mut_ptr() as usize, &raw mut length as usize]).map(|_| address)
    };
    Some([ask(number::GETSOCKNAME)?, ask(number::GETPEERNAME).unwrap_or_default()])
}

pub fn attach_segment(id: usize) -> Option<usize> {
    call(number::SHMAT, [id])
}

pub fn detach_segment(base: usize) {
    call(number::SHMDT, [base]);
}

pub fn wipe_on_fork(start: usize, length: usize) -> bool {
    call(number::MADVISE, [start, length, 18]).is_some()
}

pub fn keep_out_of_core_dumps(start: usize, length: usize) {
    call(number::MADVISE, [start, length, 16]);
}

pub fn lock_in_memory(start: usize, length: usize) {
    call(number::MLOCK, [start, length]);
}

pub fn unmap(start: usize, length: usize) {
    call(number::MUNMAP, [start, length]);
}

/// Maps zeroes that can be executed but not written, at exactly `start`, if nothing is there.
pub fn reserve_code(start: usize, length: usize) -> bool {
    const READ_EXECUTE: usize = 5;
    const PRIVATE_ANONYMOUS_NORESERVE_NOREPLACE: usize = 0x2 | 0x20 | 0x4000 | 0x10_0000;
    match call(number::MMAP, [start, length, READ_EXECUTE, PRIVATE_ANONYMOUS_NORESERVE_NOREPLACE, usize::MAX]) {
        Some(address) if address == start => true,
        // Old kernels take the address as a hint.
        Some(elsewhere) => {
            unmap(elsewhere, length);
            false
        }
        None => false,
    }
}

/// Uses no buffer, since even `memset` may not be bound yet.
pub fn auxiliary_value(key: usize) -> usize {
    let Some(file) = call(number::OPENAT, [AT_FDCWD, c"/proc/self/auxv".as_ptr() as usize]) else { return 0 };
    let mut pair = [usize::MAX, 0];
    while pair[0] != key && call(number::READ, [file, pair.as_mut_ptr() as usize, 16]) == Some(16) {}
    call(number::CLOSE, [file]);
    if pair[0] == key { pair[1] } else { 0 }
}

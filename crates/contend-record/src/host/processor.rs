//! What the recorder asks of the processor itself. Recording has a back end only for x86-64.

#![allow(unsafe_code)]

pub use back_end::*;

#[cfg(target_arch = "x86_64")]
mod back_end {
    use std::arch::x86_64::{__cpuid, _rdtsc};

    /// Why nothing can be recorded here.
    pub const UNSUPPORTED: Option<&str> = None;
    /// System calls that newer architectures leave out.
    pub const OLD_POLLS: &[i64] = &[libc::SYS_poll, libc::SYS_select, libc::SYS_epoll_wait];

    pub fn cycles() -> u64 {
        // SAFETY: every x86-64 processor has the instruction.
        unsafe { _rdtsc() }
    }

    /// Whether a thread can learn its CPU without a system call.
    #[allow(unused_unsafe)]
    pub fn can_read_cpu() -> bool {
        const RDTSCP: u32 = 1 << 27;
        // SAFETY: every x86-64 processor has the instruction, and this leaf.
        unsafe { __cpuid(0x8000_0001) }.edx & RDTSCP != 0
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod back_end {
    pub const UNSUPPORTED: Option<&str> = Some(
        "Recording and cache emulation: Contend has a back end only for x86-64. On this processor, use stat, estimate \
         and import, or read recordings that were made elsewhere.",
    );
    pub const OLD_POLLS: &[i64] = &[];

    pub fn cycles() -> u64 {
        0
    }

    pub fn can_read_cpu() -> bool {
        false
    }
}

pub fn require_back_end() -> Result<(), crate::Error> {
    UNSUPPORTED.map_or(Ok(()), |line| Err(crate::Error::Setup(line.into())))
}

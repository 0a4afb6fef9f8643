//! The library that is preloaded into the observed program.
//!
//! It has no thread, signal, heap, lock or descriptor, and leaves `errno` alone. When it cannot record, it counts the
//! loss and lets the program run. Its frames hold no destructors, so that cancellation can unwind through them.
//!
//! `contend-record` compiles this source with `--cfg preload`. Only then do the hooks get their libc names.

#![cfg(target_arch = "x86_64")]
#![no_std]
#![allow(unsafe_code)]
#![cfg_attr(not(preload), allow(dead_code))]

#[macro_use]
mod arch;
#[macro_use]
mod interpose;

mod calls;
mod clock;
mod experiment;
mod hooks;
mod kernel;
mod markers;
mod marks;
mod process;
mod schedulers;
mod site;
mod thread;
mod wait;
mod zones;

/// Nothing here is meant to panic. Stopping the one thread does least harm.
#[cfg(preload)]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {
        kernel::sleep(1_000_000);
    }
}

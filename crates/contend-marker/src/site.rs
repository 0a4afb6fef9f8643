//! One marker's link to the agent. The layout and the numbers are those of `contend.h`.

#![allow(unsafe_code)]

use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed};
use core::sync::atomic::{AtomicPtr, AtomicU8, AtomicU32};

pub const TEXT: u32 = 0;
pub const GROUP: u32 = 1;
pub const SPAN_BEGIN: u32 = 2;
pub const SPAN_END: u32 = 3;
pub const INSTANT: u32 = 4;
pub const COUNTER: u32 = 5;
pub const REQUEST_BEGIN: u32 = 6;
pub const REQUEST_PAUSE: u32 = 7;
pub const REQUEST_RESUME: u32 = 8;
pub const REQUEST_END: u32 = 9;
pub const TASK_CREATE: u32 = 10;
pub const TASK_WAKE: u32 = 11;
pub const TASK_SWITCH: u32 = 12;
pub const TASK_SUSPEND: u32 = 13;
pub const TASK_END: u32 = 14;
pub const START: u32 = 15;
pub const STOP: u32 = 16;
pub const SNAPSHOT: u32 = 17;

const OFF: u8 = 0;
const ON: u8 = 1;
const UNBOUND: u8 = 2;

type Emit = unsafe extern "C" fn(&Site, u32, u64, u64, u64, u64) -> u64;

#[repr(C)]
pub struct Site {
    gate: AtomicPtr<u8>,
    emit: AtomicPtr<()>,
    word: AtomicU32,
    line: u32,
    kind: u32,
    arguments: u32,
    /// The name, the group, the arguments' names and the file.
    strings: [Option<&'static u8>; 4],
}

const fn c_string(text: &'static str) -> Option<&'static u8> {
    match text.as_bytes() {
        [] => None,
        [.., 0] => Some(&text.as_bytes()[0]),
        _ => panic!("a marker's strings end in a zero byte"),
    }
}

impl Site {
    /// Each string is empty, or ends in a zero byte.
    pub const fn new(kind: u32, arguments: u32, line: u32, [name, group, names, file]: [&'static str; 4]) -> Site {
        Site {
            gate: AtomicPtr::new(&UNBOUND as *const u8 as *mut u8),
            emit: AtomicPtr::new(null_mut()),
            word: AtomicU32::new(0),
            line,
            kind,
            arguments,
            strings: [c_string(name), c_string(group), c_string(names), c_string(file)],
        }
    }

    pub(crate) const fn unnamed(kind: u32) -> Site {
        Site::new(kind, 0, 0, [""; 4])
    }

    #[inline(always)]
    fn gate(&self) -> u8 {
        // SAFETY: the gate is a constant or a byte of the agent's memory, which is never unmapped. A relaxed load of
        // one byte may be made of read-only memory.
        unsafe { (*self.gate.load(Acquire).cast::<AtomicU8>()).load(Relaxed) }
    }

    #[inline(always)]
    pub fn is_on(&self) -> bool {
        match self.gate() {
            OFF => false,
            gate => gate == ON || self.bind(),
        }
    }

    #[cold]
    #[inline(never)]
    fn bind(&self) -> bool {
        if let Some(bind) = agent() {
            bind(self);
        }
        if self.gate() == UNBOUND {
            self.gate.store(&OFF as *const u8 as *mut u8, Relaxed);
        }
        self.gate() == ON
    }

    /// Does nothing unless the site has been on.
    #[inline(always)]
    pub fn emit(&self, types: u32, [a, b, c, d]: [u64; 4]) -> u64 {
        // SAFETY: the agent stores a function of this type. Only this crate makes sites whose values are addresses.
        unsafe {
            core::mem::transmute::<*mut (), Option<Emit>>(self.emit.load(Relaxed))
                .map_or(0, |emit| emit(self, types, a, b, c, d))
        }
    }

    #[inline(always)]
    pub fn mark(&self, values: impl FnOnce() -> [u64; 4]) -> u64 {
        if self.is_on() { self.emit(0, values()) } else { 0 }
    }
}

/// Under Contend, `getauxval` answers this key with a function that binds a site.
#[cfg(all(target_os = "linux", target_env = "gnu", not(miri)))]
fn agent() -> Option<extern "C" fn(&Site)> {
    const KEY: core::ffi::c_ulong = 0x436f_6e01;
    #[link(name = "c")]
    unsafe extern "C" {
        fn getauxval(key: core::ffi::c_ulong) -> Option<extern "C" fn(&Site)>;
        fn __errno_location() -> *mut i32;
    }
    // SAFETY: both are libc's, and the kernel has no entry with this key.
    unsafe {
        let (error, bind) = (*__errno_location(), getauxval(KEY));
        *__errno_location() = error;
        bind
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu", not(miri))))]
fn agent() -> Option<extern "C" fn(&Site)> {
    None
}

/// Emits an instant or a counter.
#[inline(always)]
pub fn emit_arguments<const N: usize>(site: &Site, arguments: [(u32, u64); N]) {
    let (mut types, mut values) = (0, [0; 4]);
    for (place, (kind, bits)) in arguments.into_iter().enumerate() {
        (types, values[place]) = (types | kind << (4 * place), bits);
    }
    site.emit(types, values);
}

//! Defines hooks, and finds the functions that they stand in front of.
//!
//! `dlsym` takes the loader's lock, so all look-ups happen together, as the agent starts. Before glibc 2.34 other
//! libraries may have started threads by then, and each of those looks up what it needs.

use core::ffi::{CStr, c_char};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::arch::CONDITION_VERSIONS;

pub const NEXT: isize = -1;

unsafe extern "C" {
    pub fn dlsym(handle: isize, name: *const c_char) -> usize;
    pub fn dlvsym(handle: isize, name: *const c_char, version: *const c_char) -> usize;
    pub fn dlerror() -> usize;
    fn gnu_get_libc_version() -> *const [u8; 3];
}

/// The next definition of a function, after ours.
#[repr(C)]
pub struct Real {
    address: AtomicUsize,
    name: &'static str,
}

impl Real {
    pub const fn new(name_with_nul: &'static str) -> Real {
        Real { name: name_with_nul, address: AtomicUsize::new(0) }
    }

    #[inline(always)]
    pub fn address(&self) -> usize {
        match self.address.load(Relaxed) {
            0 => self.resolve(),
            address => address,
        }
    }

    /// For a function that glibc has had from the start: false if another library stands in front of it too.
    pub fn is_libcs(&self) -> bool {
        // SAFETY: both strings end in a zero byte.
        self.address() == unsafe { dlvsym(NEXT, self.name.as_ptr().cast(), CONDITION_VERSIONS[0].as_ptr()) }
    }

    #[cold]
    pub fn resolve(&self) -> usize {
        let is_resolving = &crate::thread::local().is_resolving;
        // Older loaders allocate here, and cope with failure.
        extern "C" fn nothing() -> usize {
            0
        }
        if is_resolving.replace(true) {
            return nothing as *const () as usize;
        }
        let name = self.name.as_ptr().cast();
        // SAFETY: the names end in a zero byte.
        let address = unsafe {
            let versioned = |version: &CStr| dlvsym(NEXT, name, version.as_ptr());
            // A failed look-up allocates, which would move the program's heap. These functions came with glibc 2.30.
            let is_absent = self.name.contains("_clock") && *gnu_get_libc_version() == *b"2.2";
            let found = if is_absent { 0 } else { dlsym(NEXT, name) };
            // Before glibc 2.36, `dlsym` picks the oldest version, whose condition variables have another layout.
            let has_versions = self.name.starts_with("pthread_cond_") && !self.name.contains("clock");
            // libc_malloc_debug.so has only hidden versions, which `dlsym` passes over.
            let is_allocator = ["alloc\0", "memalign\0", "free\0"].iter().any(|end| self.name.ends_with(end));
            let has_malloc_debug =
                || dlsym(NEXT, c"mtrace".as_ptr()) != dlvsym(NEXT, c"mtrace".as_ptr(), CONDITION_VERSIONS[0].as_ptr());
            match found {
                0 => {
                    dlerror();
                    nothing as *const () as usize
                }
                _ if has_versions && found == versioned(CONDITION_VERSIONS[0]) => versioned(CONDITION_VERSIONS[1]),
                _ if is_allocator && has_malloc_debug() => {
                    versioned(if self.name == "aligned_alloc\0" { c"GLIBC_2.16" } else { CONDITION_VERSIONS[0] })
                }
                _ => found,
            }
        };
        is_resolving.set(false);
        self.address.store(address, Relaxed);
        address
    }
}

/// Defines hooks. In a body, the hook's name calls the real function, and the name in brackets is its `Caller`.
/// Arguments and results are whole registers, so an `int` result must be read with `as i32`.
macro_rules! hooks {
    ($(fn $name:ident [$caller:pat $(, unless alone with at most $calm:literal)?] ($($argument:ident),*) $body:block)*) => {
        $(
            #[inline(always)]
            #[allow(clippy::too_many_arguments)]
            fn $name($($argument: usize),*) -> usize {
                // SAFETY: libc declares this function with these arguments, each of which fits a register.
                unsafe { core::mem::transmute::<usize, extern "C" fn($($argument: usize),*) -> usize>($name::REAL.address())($($argument),*) }
            }

            mod $name {
                use super::*;

                pub static REAL: $crate::interpose::Real = $crate::interpose::Real::new(concat!(stringify!($name), "\0"));

                #[cfg_attr(preload, unsafe(export_name = stringify!($name)))]
                #[unsafe(naked)]
                pub extern "C" fn entry() {
                    enter_hook!(body $(, $calm)?)
                }

                extern "C" fn body($($argument: usize,)* sp: f64, bp: f64) -> usize {
                    let $caller = $crate::site::Caller::new(&REAL, sp, bp);
                    $body
                }
            }
        )*

        pub fn resolve() {
            $($name::REAL.address();)*
        }
    };
}

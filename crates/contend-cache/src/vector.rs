//! What depends on the host's processor: prefetching, and a second copy of hot functions for recent x86-64.
//!
//! The baseline has no vector minimum, population count or flag-free shift, and each miss needs all three.

/// Defines functions that run the best copies of their bodies. Whatever a body inlines is compiled with it, and the
/// copies call each other directly.
macro_rules! for_each_processor {
    ($($(#[$attribute:meta])* fn $name:ident$(<$life:lifetime>)?($($argument:ident: $kind:ty),* $(,)?) -> $result:ty $body:block)*) => {
        #[cfg(target_arch = "x86_64")]
        mod wide {
            use super::*;
            $(
                $(#[$attribute])*
                #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
                pub(super) fn $name$(<$life>)?($($argument: $kind),*) -> $result $body
            )*
        }

        mod baseline {
            use super::*;
            $($(#[$attribute])* pub(super) fn $name$(<$life>)?($($argument: $kind),*) -> $result $body)*
        }

        $(
            #[allow(unsafe_code, dead_code)]
            #[inline(always)]
            fn $name$(<$life>)?($($argument: $kind),*) -> $result {
                #[cfg(target_arch = "x86_64")]
                if *$crate::vector::IS_WIDE {
                    // SAFETY: the processor has every feature that these copies are compiled for.
                    return unsafe { wide::$name($($argument),*) };
                }
                baseline::$name($($argument),*)
            }
        )*
    };
}
pub(crate) use for_each_processor;

pub static IS_WIDE: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
    cfg_select! {
        target_arch = "x86_64" => {
            use std::is_x86_feature_detected as has;
            has!("avx2") && has!("bmi1") && has!("bmi2") && has!("lzcnt") && has!("popcnt")
        }
        _ => false,
    }
});

#[inline(always)]
#[allow(unsafe_code, unused_variables)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch(address.cast(), std::arch::x86_64::_MM_HINT_T0);
    }
}

//! Compiles a hot function a second time, for the x86-64 processors of the last ten years.
//!
//! The baseline has no vector minimum, population count or flag-free shift, and each miss needs all three.

/// Defines a function that runs the best copy of its body. Whatever the body inlines is compiled with it.
macro_rules! widened {
    ($(#[$doc:meta])* $visibility:vis fn $name:ident($($argument:ident: $kind:ty),* $(,)?) -> $result:ty $body:block) => {
        $(#[$doc])*
        #[allow(unsafe_code, clippy::too_many_arguments)]
        $visibility fn $name($($argument: $kind),*) -> $result {
            #[cfg(target_arch = "x86_64")]
            {
                #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
                fn wide($($argument: $kind),*) -> $result $body

                if *$crate::vector::IS_WIDE {
                    // SAFETY: the processor has every feature that `wide` is compiled for.
                    return unsafe { wide($($argument),*) };
                }
            }
            $body
        }
    };
}
pub(crate) use widened;

#[cfg(target_arch = "x86_64")]
pub static IS_WIDE: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
    use std::is_x86_feature_detected as has;
    has!("avx2") && has!("bmi1") && has!("bmi2") && has!("lzcnt") && has!("popcnt")
});

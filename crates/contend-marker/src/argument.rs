//! The values that an event can carry.

use crate::site::{self, Site};

/// An integer, a float, a boolean, a pointer or a string.
///
/// A recording holds each different string once, cut to 120 bytes, and has room for about 28,000 of them.
pub trait Argument {
    /// The number of its type in `contend.h`, and its bits.
    #[doc(hidden)]
    fn contend_bits(&self) -> (u32, u64);
}

macro_rules! arguments {
    ($($($type:ty),* => $number:literal, |$value:ident| $bits:expr;)*) => {$($(
        impl Argument for $type {
            #[inline(always)]
            fn contend_bits(&self) -> (u32, u64) {
                let $value = self;
                ($number, $bits)
            }
        }
    )*)*};
}

arguments! {
    u64 => 1, |value| *value;
    u8, u16, u32, usize => 1, |value| *value as u64;
    i8, i16, i32, i64, isize => 2, |value| *value as u64;
    f64 => 3, |value| value.to_bits();
    f32 => 3, |value| f64::from(*value).to_bits();
    bool => 4, |value| u64::from(*value);
    str => 6, |value| text(value);
}

impl<T> Argument for *const T {
    fn contend_bits(&self) -> (u32, u64) {
        (5, *self as u64)
    }
}

impl<T> Argument for *mut T {
    fn contend_bits(&self) -> (u32, u64) {
        self.cast_const().contend_bits()
    }
}

impl<T: Argument + ?Sized> Argument for &T {
    #[inline(always)]
    fn contend_bits(&self) -> (u32, u64) {
        T::contend_bits(self)
    }
}

pub(crate) fn text(text: &str) -> u64 {
    static SITE: Site = Site::unnamed(site::TEXT);
    SITE.mark(|| [text.as_ptr() as u64, text.len() as u64, 0, 0])
}

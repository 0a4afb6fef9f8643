//! Numbers that must not be mixed up.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub};

use serde::{Deserialize, Serialize};

macro_rules! numbers {
    ($($(#[$doc:meta])* $name:ident($inner:ty);)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub $inner);
    )*};
}

numbers! {
    /// A length of time, or a moment counted from the start of the recording. Arithmetic saturates.
    Nanos(u64);
    /// As the recorder sees it. Zero in events that concern no thread.
    Tid(u32);
    Pid(u32);
    Cpu(u32);
    RuntimeAddr(u64);
    /// An address divided by the line size.
    CacheLine(u64);
    ModuleId(u32);
    LocationId(u32);
    StackId(u32);
    BlockId(u32);
    FileId(u32);
    LabelId(u32);
}

impl Nanos {
    pub const ZERO: Nanos = Nanos(0);

    pub const fn micros(count: u64) -> Nanos {
        Nanos(count * 1000)
    }

    pub const fn millis(count: u64) -> Nanos {
        Nanos(count * 1_000_000)
    }

    #[inline]
    pub fn as_f64(self) -> f64 {
        self.0 as f64
    }

    #[inline]
    pub fn times(self, factor: u64) -> Nanos {
        Nanos(self.0.saturating_mul(factor))
    }
}

impl Add for Nanos {
    type Output = Nanos;

    #[inline]
    fn add(self, other: Nanos) -> Nanos {
        Nanos(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Nanos {
    #[inline]
    fn add_assign(&mut self, other: Nanos) {
        *self = *self + other;
    }
}

impl Sub for Nanos {
    type Output = Nanos;

    #[inline]
    fn sub(self, other: Nanos) -> Nanos {
        Nanos(self.0.saturating_sub(other.0))
    }
}

impl Sum for Nanos {
    fn sum<I: Iterator<Item = Nanos>>(parts: I) -> Nanos {
        parts.fold(Nanos::ZERO, Add::add)
    }
}

impl RuntimeAddr {
    #[inline]
    pub fn line(self) -> CacheLine {
        CacheLine(self.0 / CacheLine::BYTES)
    }
}

impl CacheLine {
    pub const BYTES: u64 = 64;
}

//! A table whose indices are checked only in debug builds. The checks are a quarter of the instructions of a miss.
//!
//! It is only for indices that the emulator itself has made: slots, words, and places in a shadow. No number from the
//! program or from the caller may be one.

#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut, Index, IndexMut};
use std::slice::SliceIndex;

pub struct Table<T>(Vec<T>);

impl<T> From<Vec<T>> for Table<T> {
    fn from(entries: Vec<T>) -> Table<T> {
        Table(entries)
    }
}

impl<T> Deref for Table<T> {
    type Target = Vec<T>;

    fn deref(&self) -> &Vec<T> {
        &self.0
    }
}

impl<T> DerefMut for Table<T> {
    fn deref_mut(&mut self) -> &mut Vec<T> {
        &mut self.0
    }
}

impl<T, I: SliceIndex<[T]>> Index<I> for Table<T> {
    type Output = I::Output;

    #[inline(always)]
    fn index(&self, index: I) -> &I::Output {
        // SAFETY: see above. The standard library checks this in debug builds.
        unsafe { self.0.get_unchecked(index) }
    }
}

impl<T, I: SliceIndex<[T]>> IndexMut<I> for Table<T> {
    #[inline(always)]
    fn index_mut(&mut self, index: I) -> &mut I::Output {
        // SAFETY: the same.
        unsafe { self.0.get_unchecked_mut(index) }
    }
}

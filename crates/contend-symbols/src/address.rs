//! Addresses as the linker assigned them.

use std::fmt;
use std::ops::Range;

/// An ELF virtual address. Adding a module's load bias gives the address at run time.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileAddr(pub u64);

impl FileAddr {
    pub(crate) fn range(range: Range<u64>) -> Range<FileAddr> {
        FileAddr(range.start)..FileAddr(range.end)
    }
}

impl fmt::Debug for FileAddr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "FileAddr({self})")
    }
}

impl fmt::Display for FileAddr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

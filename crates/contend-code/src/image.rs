//! The bytes that go in, and the bytes that come out.

use std::ops::Range;

/// A module's non-writable segments at their runtime addresses: its code and its jump tables.
#[derive(Clone, Debug, Default)]
pub struct Image<'a> {
    pub segments: Vec<(u64, &'a [u8])>,
}

impl<'a> Image<'a> {
    /// The bytes from `address` to the end of its segment; empty if no segment holds it.
    pub(crate) fn tail(&self, address: u64) -> &'a [u8] {
        let within = |&(start, bytes): &(u64, &'a [u8])| {
            bytes.get(usize::try_from(address.checked_sub(start)?).ok()?..).filter(|tail| !tail.is_empty())
        };
        self.segments.iter().find_map(within).unwrap_or_default()
    }

    pub(crate) fn bytes(&self, range: Range<u64>) -> Option<&'a [u8]> {
        self.tail(range.start).get(..usize::try_from(range.end.checked_sub(range.start)?).ok()?)
    }

    pub(crate) fn array<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        self.tail(address).first_chunk().copied()
    }
}

/// Bytes to be stored in the observed process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write {
    pub address: u64,
    pub bytes: Vec<u8>,
}

impl Write {
    pub(crate) fn range(&self) -> Range<u64> {
        self.address..self.address + self.bytes.len() as u64
    }
}

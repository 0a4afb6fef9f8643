//! Shared, immutable bytes: a mapped file or a buffer. All of the crate's `unsafe` is here.

#![allow(unsafe_code)]

use std::fs::{self, File};
use std::ops::Deref;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use memmap2::Mmap;

#[derive(Clone)]
pub(crate) struct Image(Arc<Storage>);

enum Storage {
    Mapped { map: Mmap, inode: u64 },
    Owned(Vec<u8>),
}

impl Image {
    pub fn map(path: &Path) -> io::Result<Image> {
        // Paths come from the files being read, and opening a FIFO or a device could block for ever.
        if !fs::metadata(path)?.is_file() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file"));
        }
        let file = File::open(path)?;
        let inode = file.metadata()?.ino();
        // SAFETY: the mapping is read-only and every access is bounds-checked. It relies, as the dynamic loader
        // does, on the file being replaced rather than rewritten in place, which is what linkers and installers do.
        let map = unsafe { Mmap::map(&file)? };
        Ok(Image(Arc::new(Storage::Mapped { map, inode })))
    }

    pub fn inode(&self) -> Option<u64> {
        match *self.0 {
            Storage::Mapped { inode, .. } => Some(inode),
            Storage::Owned(_) => None,
        }
    }
}

impl From<Vec<u8>> for Image {
    fn from(bytes: Vec<u8>) -> Image {
        Image(Arc::new(Storage::Owned(bytes)))
    }
}

impl Deref for Image {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &*self.0 {
            Storage::Mapped { map, .. } => map,
            Storage::Owned(bytes) => bytes,
        }
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Image({} bytes)", self.len())
    }
}

// SAFETY: the bytes sit behind an `Arc` and are never resized, so moving an `Image` does not move them.
unsafe impl gimli::StableDeref for Image {}
// SAFETY: a clone shares the `Arc`, so it dereferences to the same bytes and keeps them alive.
unsafe impl gimli::CloneStableDeref for Image {}

//! Fingerprints of source files, by which a page knows that it may show them.
//!
//! A recording holds no source text, only a hash of each file that the program was built from. A file that has changed
//! since no longer matches. Nor can a stranger's recording draw a private file into a page, since whoever made it would
//! have had to know the file's content.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::{Deserialize, Serialize};

const MOST_BYTES: u64 = 16 << 20;
/// Debug information can name any file, so only those that a compiler would take are read.
const EXTENSIONS: &str = "c h cc cpp cxx c++ hh hpp hxx h++ ipp tcc tpp inl inc def cu cuh rs go zig d nim swift m mm \
    f for f77 f90 f95 f03 f08 s asm adb ads y l pyx ml";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint(u64);

/// The text of a source file. `None` for anything else, and for a relative path, which could mean another project's file.
pub fn read(path: &str) -> Option<(String, Fingerprint)> {
    let path = Some(Path::new(path)).filter(|path| path.is_absolute())?.canonicalize().ok()?;
    let extension = path.extension()?.to_str()?;
    let is_source = EXTENSIONS.split(' ').any(|known| known.eq_ignore_ascii_case(extension));
    path.metadata().ok().filter(|file| is_source && file.is_file() && file.len() <= MOST_BYTES)?;
    let mut bytes = Vec::new();
    File::open(path).ok()?.take(MOST_BYTES).read_to_end(&mut bytes).ok()?;
    Some((String::from_utf8_lossy(&bytes).into_owned(), Fingerprint(twox_hash::XxHash64::oneshot(0, &bytes))))
}

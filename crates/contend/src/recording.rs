//! Reads a recording, and analyses it.

use std::fs::File;
use std::path::Path;

use contend_analysis::{Analysis, Report};
use contend_trace::{Damage, Item, ReadError, Reader};

use crate::failure::Failure;

fn unreadable(path: &Path, cause: impl Into<ReadError>) -> Failure {
    Failure::Read { path: path.to_owned(), cause: cause.into() }
}

pub fn open(path: &Path) -> Result<Reader<File>, Failure> {
    Reader::new(File::open(path).map_err(|cause| unreadable(path, cause))?).map_err(|cause| unreadable(path, cause))
}

/// Hands out every item in order of time. See [`Reader::unbatched`].
pub fn read(
    path: &Path,
    unbatched: bool,
    mut take: impl FnMut(Item) -> Result<(), Failure>,
) -> Result<Damage, Failure> {
    let mut reader = if unbatched { open(path)?.unbatched() } else { open(path)? };
    for item in &mut reader {
        take(item.map_err(|cause| unreadable(path, cause))?)?;
    }
    Ok(reader.damage())
}

pub fn analyse(path: &Path) -> Result<Report, Failure> {
    let mut analysis = Analysis::default();
    let damage = read(path, false, |item| {
        analysis.take(item);
        Ok(())
    })?;
    Ok(analysis.finish(damage))
}

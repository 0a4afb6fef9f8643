//! A file that gets its name only once it is whole, so that a failed export leaves any earlier one as it was.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

pub struct Staged {
    draft: NamedTempFile,
    path: PathBuf,
}

impl Staged {
    /// Like a recording, the file is for its owner only.
    pub fn new(path: &Path) -> io::Result<Staged> {
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let draft = tempfile::Builder::new().prefix(".contend").tempfile_in(path.parent().unwrap_or(&path));
        // The library's message would name the draft, which means nothing to the user.
        Ok(Staged { draft: draft.map_err(|error| io::Error::from(error.kind()))?, path })
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    pub fn commit(self) -> io::Result<()> {
        self.draft.persist(self.path).map(drop).map_err(|failure| failure.error)
    }
}

impl Write for Staged {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.draft.as_file_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

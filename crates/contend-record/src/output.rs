//! The recording's file. An earlier file of that name is kept as `.old`, and only once the program has really started.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempPath};

pub struct Output {
    path: PathBuf,
    /// None for a device or a pipe, which is written in place.
    draft: Option<TempPath>,
}

impl Output {
    pub fn create(path: &Path) -> io::Result<(Output, File)> {
        let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        match fs::metadata(&path) {
            Ok(existing) if !existing.is_file() => {
                let file = File::options().write(true).mode(0o600).open(&path)?;
                return Ok((Output { path, draft: None }, file));
            }
            Ok(_) if is_being_written(&path) => return Err(io::Error::other("another Contend is recording to it")),
            Ok(existing) if existing.len() > 0 && !is_recording(&path) => {
                return Err(io::Error::other("that would overwrite a file of another kind"));
            }
            // A file that may not be written is not moved aside either.
            Ok(_) => drop(File::options().append(true).open(&path)?),
            Err(error)
                if error.kind() == io::ErrorKind::NotFound && !path.as_os_str().as_encoded_bytes().ends_with(b"/") => {}
            Err(error) => return Err(error),
        }
        let (file, draft) = draft_beside(&path)?.into_parts();
        _ = file.try_lock();
        Ok((Output { path, draft: Some(draft) }, file))
    }

    /// Gives the file its name.
    pub fn commit(self) -> io::Result<()> {
        let Some(mut draft) = self.draft else { return Ok(()) };
        draft.disable_cleanup(true);
        if self.path.exists() {
            fs::rename(&self.path, self.path.with_added_extension("old"))?;
        }
        fs::rename(&draft, &self.path)
    }
}

fn draft_beside(path: &Path) -> io::Result<NamedTempFile> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // The library's message would name the draft, which means nothing to the user.
    tempfile::Builder::new().prefix(".contend").tempfile_in(folder).map_err(|error| error.kind().into())
}

/// Writes a file under the first free name of `PATH.1`, `PATH.2` and so on. It appears only once it is whole.
pub fn save_beside(path: &Path, write: impl FnOnce(&File) -> io::Result<()>) -> io::Result<PathBuf> {
    let is_device = fs::metadata(path).is_ok_and(|existing| !existing.is_file());
    let path = if is_device { Path::new("contend.trace") } else { path };
    let (mut draft, mut number) = (draft_beside(path)?, 0u64);
    write(draft.as_file())?;
    loop {
        number += 1;
        let name = path.with_added_extension(number.to_string());
        match draft.persist_noclobber(&name) {
            Ok(_) => return Ok(name),
            Err(refused) if refused.error.kind() == io::ErrorKind::AlreadyExists => draft = refused.file,
            Err(refused) => return Err(refused.error),
        }
    }
}

/// A damaged one is known by its name.
fn is_recording(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "trace")
        || File::open(path).is_ok_and(|file| contend_trace::Reader::new(file).is_ok())
}

fn is_being_written(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

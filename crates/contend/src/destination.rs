//! The files that results are written to. None may take the place of an input or a recording.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::failure::Failure;

/// Fails now if the file cannot be written, rather than after a long run; and refuses to write over a recording.
pub fn check_writable(option: &str, path: &Path, recordings: &[&Path]) -> Result<(), Failure> {
    let is_recording =
        || path.is_file() && std::fs::File::open(path).is_ok_and(|file| contend_trace::Reader::new(file).is_ok());
    if recordings.iter().any(|recording| std::path::absolute(recording).ok() == std::path::absolute(path).ok())
        || is_recording()
    {
        return Err(Failure::Usage(format!("{option} {path:?} would overwrite a recording; choose another name")));
    }
    let tried = match std::fs::metadata(path) {
        Ok(existing) if existing.is_file() || existing.is_dir() => {
            std::fs::File::options().append(true).open(path).map(drop)
        }
        Ok(_) => Ok(()),
        Err(_) => std::fs::File::create(path).and_then(|_| std::fs::remove_file(std::fs::canonicalize(path)?)),
    };
    tried.map_err(|cause| Failure::Write { path: path.to_owned(), cause })
}

/// A closed pipe is no failure.
pub fn written(path: &Path, result: io::Result<()>) -> Result<(), Failure> {
    match result {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => Err(Failure::Write { path: path.to_owned(), cause }),
        _ => Ok(()),
    }
}

pub fn refuse_overwriting(option: &str, output: Option<&Path>, others: &[&Path]) -> Result<(), Failure> {
    let identity =
        |path: &Path| path.metadata().ok().filter(|file| file.is_file()).map(|file| (file.dev(), file.ino()));
    let is_same = |output: &Path, other: &Path| {
        identity(output)
            .map_or(output == other && !output.exists() && output != "-", |own| Some(own) == identity(other))
    };
    match output.filter(|output| others.iter().any(|other| is_same(output, other))) {
        Some(path) => Err(Failure::Usage(format!(
            "{option} {path:?} would overwrite another of this command's files; choose another name"
        ))),
        None => Ok(()),
    }
}

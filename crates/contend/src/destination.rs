//! The files that results are written to. None may take the place of an input, a recording or a file of another kind.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, absolute};

use crate::failure::Failure;

/// An existing file is an earlier result if it has one of the extensions, or the start.
pub struct Kind {
    option: &'static str,
    extensions: &'static [&'static str],
    start: &'static str,
}

pub const JSON: Kind = Kind { option: "--json", extensions: &["json"], start: "{" };
pub const CSV: Kind = Kind { option: "--csv", extensions: &["csv"], start: "scope," };
pub const PAGE: Kind = Kind { option: "--html", extensions: &["html", "htm"], start: "<" };
pub const CACHEGRIND: Kind = Kind { option: "--cachegrind", extensions: &[], start: "desc: " };
pub const PAJE: Kind = Kind { option: "-o", extensions: &["paje"], start: "%EventDef" };
pub const PERFETTO: Kind = Kind { option: "-o", extensions: &["pftrace", "perfetto-trace"], start: "\n" };

fn is_same(one: &Path, other: &Path) -> bool {
    match (one.metadata(), other.metadata()) {
        (Ok(one), Ok(other)) => one.is_file() && (one.dev(), one.ino()) == (other.dev(), other.ino()),
        _ => absolute(one).ok() == absolute(other).ok(),
    }
}

impl Kind {
    fn may_replace(&self, path: &Path) -> bool {
        let is_named_so = |end: &std::ffi::OsStr| self.extensions.iter().any(|known| end.eq_ignore_ascii_case(known));
        let mut start = Vec::new();
        _ = File::open(path).and_then(|file| file.take(self.start.len() as u64).read_to_end(&mut start));
        path.extension().is_some_and(is_named_so) || start.is_empty() || start == self.start.as_bytes()
    }

    /// Fails now, rather than after a long run. `others` are the files that the command reads and writes.
    pub fn check(&self, path: &Path, others: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<(), Failure> {
        let refuse =
            |what| Err(Failure::Usage(format!("{} {path:?} would overwrite {what}; choose another name", self.option)));
        let tried = match path.metadata() {
            _ if path == "-" => Ok(()),
            Ok(file) if file.is_file() && crate::recording::open(path).is_ok() => return refuse("a recording"),
            _ if others.into_iter().any(|other| is_same(path, other.as_ref())) => {
                return refuse("another of this command's files");
            }
            Ok(file) if file.is_file() && !self.may_replace(path) => return refuse("a file of another kind"),
            Ok(file) if file.is_file() || file.is_dir() => File::options().append(true).open(path).map(drop),
            Ok(_) => Ok(()),
            Err(_) => create(path).and_then(|_| std::fs::remove_file(path.canonicalize()?)),
        };
        tried.map_err(|cause| Failure::Write { path: path.to_owned(), cause })
    }
}

/// Like a recording, a result is for its owner alone: it has names and paths, and a page has source lines.
pub fn create(path: &Path) -> io::Result<File> {
    File::options().write(true).create(true).truncate(true).mode(0o600).open(path)
}

pub fn write(path: &Path, text: &str) -> Result<(), Failure> {
    written(path, create(path).and_then(|mut file| file.write_all(text.as_bytes())))
}

/// A closed pipe is no failure.
pub fn written(path: &Path, result: io::Result<()>) -> Result<(), Failure> {
    match result {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => Err(Failure::Write { path: path.to_owned(), cause }),
        _ => Ok(()),
    }
}

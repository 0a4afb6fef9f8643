//! A source file under `programs/`, in one of its variants.

use crate::error::{Error, cannot};
use crate::header::Header;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// One way to build and run one source file.
#[derive(Clone, Debug)]
pub struct Program {
    /// The file's stem, followed by `-variant` for a variant.
    pub name: String,
    pub(crate) source: PathBuf,
    pub(crate) header: Header,
}

pub(crate) fn workspace_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("the crate is two levels below the workspace")
}

/// The entries of a directory under `programs/`, sorted.
pub(crate) fn files_in(directory: &str) -> Result<Vec<PathBuf>, Error> {
    let directory = workspace_root().join("programs").join(directory);
    let entries = fs::read_dir(&directory).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = entries.map_err(cannot(format!("list {}", directory.display())))?;
    paths.sort();
    Ok(paths)
}

pub(crate) fn read_text(path: &Path) -> Result<String, Error> {
    fs::read_to_string(path).map_err(cannot(format!("read {}", path.display())))
}

impl Program {
    pub fn all_in(directory: &str) -> Result<Vec<Self>, Error> {
        let mut programs = Vec::new();
        for source in files_in(directory)? {
            let stem = source.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            let header = Header::parse(&read_text(&source)?);
            let header = header.map_err(|problem| Error::Header { program: stem.clone(), problem })?;
            for variant in [None].into_iter().chain(header.variants().into_iter().map(Some)) {
                let name = variant.map_or_else(|| stem.clone(), |variant| format!("{stem}-{variant}"));
                programs.push(Self { name, source: source.clone(), header: header.select(variant) });
            }
        }
        Ok(programs)
    }

    /// The first of the program's `needs` commands that fails on this machine.
    pub fn unmet_need(&self) -> Option<&str> {
        self.header.all("needs").find(|need| {
            let status = Command::new("sh").args(["-c", need]).stdout(Stdio::null()).stderr(Stdio::null()).status();
            !status.is_ok_and(|status| status.success())
        })
    }

    pub(crate) fn bad_header(&self, problem: impl Into<String>) -> Error {
        Error::Header { program: self.name.clone(), problem: problem.into() }
    }
}

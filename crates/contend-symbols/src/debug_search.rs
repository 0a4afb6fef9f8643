//! Finds separate debug files on the local disk, in the places where GDB looks.
//!
//! A file from another build gives believable wrong names, so every candidate must prove that it belongs.

use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::elf::{Elf, c_string};

/// Where debug files are looked for, besides next to the binary.
#[derive(Clone, Debug, Default)]
pub struct DebugSearch {
    /// Trees laid out like `/usr/lib/debug`.
    pub debug_roots: Vec<PathBuf>,
    /// Directories filled by a debuginfod client. No server is ever asked.
    pub debuginfod_caches: Vec<PathBuf>,
}

pub(crate) struct DebugFile {
    pub path: PathBuf,
    pub elf: Elf,
}

pub(crate) fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// The directory that really holds `path`: links to debug files are relative to it, not to a symbolic link.
pub(crate) fn directory_of(path: &Path) -> PathBuf {
    let mut directory = path.canonicalize().unwrap_or_else(|_| path.into());
    directory.pop();
    directory
}

fn open(path: PathBuf) -> Option<DebugFile> {
    Some(DebugFile { elf: Elf::open(&path).ok()?, path })
}

impl DebugSearch {
    /// `/usr/lib/debug`, and the caches under `DEBUGINFOD_CACHE_PATH`, `XDG_CACHE_HOME` and `HOME`.
    pub fn from_environment() -> DebugSearch {
        let caches = [
            ("DEBUGINFOD_CACHE_PATH", ""),
            ("XDG_CACHE_HOME", "debuginfod_client"),
            ("HOME", ".cache/debuginfod_client"),
            ("HOME", ".debuginfod_client_cache"),
        ];
        let cache = |(variable, below)| {
            env::var_os(variable).filter(|value| !value.is_empty()).map(|value| Path::new(&value).join(below))
        };
        DebugSearch {
            debug_roots: vec!["/usr/lib/debug".into()],
            debuginfod_caches: caches.into_iter().filter_map(cache).collect(),
        }
    }

    pub(crate) fn debug_file(&self, binary: &Elf, path: &Path) -> Option<DebugFile> {
        binary.build_id.as_deref().and_then(|id| self.by_build_id(id)).or_else(|| self.by_debuglink(binary, path))
    }

    /// The file into which `dwz` moved what `debug` shares with other debug files.
    pub(crate) fn supplement(&self, debug: &Elf, path: &Path) -> Option<DebugFile> {
        let named = |name| open(directory_of(path).join(path_of(name)));
        if let Some(link) = debug.section_data(".gnu_debugaltlink") {
            let name = c_string(link);
            let id = link.get(name.len() + 1..)?;
            return named(name)
                .filter(|file| file.elf.build_id.as_deref() == Some(id))
                .or_else(|| self.by_build_id(id));
        }
        let (name, checksum) = standard_supplement_link(debug)?;
        named(name).filter(|file| standard_supplement_link(&file.elf).is_some_and(|link| link.1 == checksum))
    }

    fn by_build_id(&self, id: &[u8]) -> Option<DebugFile> {
        let hex: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
        let (head, tail) = hex.split_at_checked(2)?;
        let installed = self.debug_roots.iter().map(|root| root.join(format!(".build-id/{head}/{tail}.debug")));
        let cached = self.debuginfod_caches.iter().map(|cache| cache.join(&hex).join("debuginfo"));
        (installed.chain(cached))
            .filter_map(open)
            .find(|file| file.elf.build_id.as_deref() == Some(id) && !file.elf.sections.is_empty())
    }

    fn by_debuglink(&self, binary: &Elf, path: &Path) -> Option<DebugFile> {
        let link = binary.section_data(".gnu_debuglink")?;
        let name = path_of(c_string(link));
        let checksum = u32::from_le_bytes(*link.last_chunk()?);
        let directory = directory_of(path);
        let relative = directory.strip_prefix("/").unwrap_or(&directory);
        [directory.clone(), directory.join(".debug")]
            .into_iter()
            .chain(self.debug_roots.iter().map(|root| root.join(relative)))
            .filter_map(|directory| open(directory.join(name)))
            .find(|file| file.elf.build_id == binary.build_id && crc32fast::hash(&file.elf.image) == checksum)
    }
}

/// The file name and checksum in DWARF 5's `.debug_sup`, which follow a version and a flag.
fn standard_supplement_link(elf: &Elf) -> Option<(&[u8], &[u8])> {
    let link = elf.section_data(".debug_sup")?.get(3..)?;
    let name = c_string(link);
    Some((name, link.get(name.len() + 1..)?))
}

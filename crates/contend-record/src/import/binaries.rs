//! Finds the binaries that an imported file names. A file that may be another build gives no names, never wrong ones.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::SystemTime;

use contend_symbols::Binary;
use rustc_hash::FxHashMap;

use super::description::Description;
use crate::perf::record::Mapping;
use crate::program::{self, Module, Modules};
use crate::sink::Sink;

pub struct Binaries {
    root: Option<PathBuf>,
    /// When the imported file was last written, unless it is a stream.
    recorded: Option<SystemTime>,
    /// By path, and build id or inode.
    known: FxHashMap<(Vec<u8>, Vec<u8>), Rc<Module>>,
}

impl Binaries {
    pub fn new(root: Option<PathBuf>, recorded: Option<SystemTime>) -> Binaries {
        Binaries { root, recorded, known: FxHashMap::default() }
    }

    pub fn module(
        &mut self,
        mapping: &Mapping<'_>,
        description: &Description,
        is_program: bool,
        modules: &mut Modules,
        sink: &mut Sink,
    ) -> Rc<Module> {
        let build_id = mapping.build_id.or(description.build_ids.get(mapping.path).map(Vec::as_slice));
        let version = build_id.map_or_else(|| mapping.inode.unwrap_or(0).to_le_bytes().into(), Vec::from);
        let key = (mapping.path.to_owned(), version);
        if let Some(module) = self.known.get(&key) {
            return module.clone();
        }
        let path = Path::new(OsStr::from_bytes(mapping.path));
        let is_from_here = description.host == crate::host::read_setting("/proc/sys/kernel/hostname");
        let binary = match build_id {
            Some(id) => self.by_build_id(path, id),
            None if path == Path::new("[vdso]") => None,
            None => self.by_age(path, mapping.inode.filter(|_| !is_from_here), is_from_here),
        };
        self.known.entry(key).insert_entry(modules.add(path, binary, is_program, sink)).get().clone()
    }

    fn place(&self, path: &Path) -> PathBuf {
        self.root.as_deref().unwrap_or(Path::new("/")).join(path.strip_prefix("/").unwrap_or(path))
    }

    /// At its own path, or among the copies that `perf record` and `perf archive` keep.
    fn by_build_id(&self, path: &Path, id: &[u8]) -> Option<Binary> {
        let hex: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
        let copy = std::env::home_dir()
            .zip(hex.split_at_checked(2))
            .map(|(home, (first, rest))| home.join(format!(".debug/.build-id/{first}/{rest}/elf")));
        let files = [Some(self.place(path)), copy].into_iter().flatten().filter(|place| place.is_file());
        let found = files.filter_map(|place| Binary::open_as(&place, &self.place(path)).ok());
        // Older files pad a short id with zeroes.
        let is_right = |binary: &Binary| {
            binary
                .build_id()
                .and_then(|own| id.strip_prefix(own))
                .is_some_and(|rest| rest.iter().all(|byte| *byte == 0))
        };
        found.chain((path == Path::new("[vdso]")).then(program::vdso).flatten()).find(is_right)
    }

    /// A file under the user's own root is taken on their word. Any other must be this machine's, and unchanged since.
    fn by_age(&self, path: &Path, inode: Option<u64>, is_from_here: bool) -> Option<Binary> {
        let status = self.place(path).metadata().ok().filter(|status| status.is_file())?;
        let is_unchanged =
            self.recorded.is_none_or(|recorded| status.modified().is_ok_and(|modified| modified <= recorded));
        let is_right = self.root.is_some() || (is_unchanged && (is_from_here || inode == Some(status.ino())));
        is_right.then(|| Binary::open(&self.place(path)).ok())?
    }
}

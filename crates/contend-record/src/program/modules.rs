//! The files of code that the program maps.
//!
//! Each is opened when it first appears and stays mapped, so its names survive its being rebuilt or deleted.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use contend_symbols::Binary;
use contend_trace::{Definition, LocationId, ModuleId, Pid, SourceFrame};
use rustc_hash::FxHashMap;

use super::Program;
use super::memory::Memory;
use crate::agent::library;
use crate::perf::record::Mapping;
use crate::sink::Sink;

pub struct Module {
    pub id: ModuleId,
    pub name: String,
    pub binary: Option<Arc<Binary>>,
    pub is_agent: bool,
    /// libc and its kin: their work is counted at their callers, and their source lines are of no use to the user.
    pub is_runtime: bool,
    /// Why its code must not be patched, if there is a reason.
    pub unpatchable: Option<&'static str>,
}

#[derive(Default)]
pub struct Modules {
    /// By id.
    pub all: Vec<Rc<Module>>,
    by_file: FxHashMap<(PathBuf, u64), (Rc<Module>, Option<SystemTime>)>,
    kernel: Option<LocationId>,
}

/// The vDSO, which is the same in every 64-bit process.
pub fn vdso() -> Option<Binary> {
    let maps = procfs::process::Process::myself().ok()?.maps().ok()?;
    let (start, end) = maps.into_iter().find(|map| map.pathname == procfs::process::MMapPath::Vdso)?.address;
    Binary::from_bytes("[vdso]", Memory::open(Pid(std::process::id())).ok()?.read(start..end)?).ok()
}

impl Modules {
    pub fn get(&mut self, pid: Pid, path: &Path, inode: u64, is_program: bool, sink: &mut Sink) -> Rc<Module> {
        // A build can put a new file at the same path with the same inode number.
        let modified = std::fs::metadata(path).and_then(|file| file.modified()).ok();
        let key = (path.to_owned(), inode);
        if let Some((module, _)) = self.by_file.get(&key).filter(|(_, then)| modified.is_none() || *then == modified) {
            return module.clone();
        }
        let binary = if path == Path::new("[vdso]") { vdso() } else { open(pid, path, inode, is_program) };
        let module = self.add(path, binary, is_program, sink);
        self.by_file.insert(key, (module.clone(), modified));
        module
    }

    /// The one place that stands for all of the kernel's code.
    pub fn kernel(&mut self, sink: &mut Sink) -> LocationId {
        const NAME: &str = "[kernel]";
        let location = self.kernel.unwrap_or_else(|| {
            let module = self.add(NAME.as_ref(), None, false, sink).id;
            let location = sink.location(Some(module), 0, || None);
            let frame = SourceFrame { function: Some(NAME.into()), ..SourceFrame::default() };
            sink.define(Definition::Symbol(location, vec![frame]));
            location
        });
        *self.kernel.insert(location)
    }

    pub fn add(&mut self, path: &Path, binary: Option<Binary>, is_program: bool, sink: &mut Sink) -> Rc<Module> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let unpatchable = match &binary {
            None => Some("it could not be read"),
            Some(binary) if binary.traits().is_go => Some("Go moves and inspects its own stacks"),
            Some(binary) if binary.traits().has_text_relocations => Some("the loader rewrites its code"),
            Some(binary) if binary.has_section("__rseq_cs") => Some("it has restartable sequences"),
            Some(_) => None,
        };
        let id = ModuleId(self.all.len() as u32);
        let (is_agent, is_runtime) = (name == library::FILE_NAME, contend_trace::runtime::is_runtime_library(&name));
        let module = Rc::new(Module { id, name, binary: binary.map(Arc::new), is_agent, is_runtime, unpatchable });
        sink.define(Definition::Module { id, path: path.to_string_lossy().into_owned(), is_program });
        self.all.push(module.clone());
        module
    }
}

impl Program {
    /// Enters a mapping of code. `find` gives its module, and is told whether that is the program itself.
    pub fn map(&mut self, pid: Pid, mapping: &Mapping<'_>, find: impl FnOnce(&mut Modules, bool) -> Rc<Module>) {
        let Some(image) = self.id_of(pid).and_then(|id| self.images.get_mut(&id)) else { return };
        let (range, covered) = (mapping.range.clone(), image.mapping(mapping.range.start).cloned());
        match mapping.is_file().then(|| find(&mut self.modules, image.program.is_none())) {
            Some(module) => image.map(range.clone(), mapping.offset, module),
            None => image.unmap(range.clone()),
        }
        // A file that begins with its code is first mapped whole, and other things may then take the gaps in it.
        if let Some(old) = covered.filter(|old| old.range.start < range.start && old.bias == old.range.start) {
            image.map(old.range.start..range.start, 0, old.module);
        }
    }
}

fn open(pid: Pid, path: &Path, inode: u64, is_program: bool) -> Option<Binary> {
    let process = PathBuf::from(format!("/proc/{}", pid.0));
    let places = [
        Some(process.join("root").join(path.strip_prefix("/").ok()?)),
        Some(path.to_owned()),
        is_program.then(|| process.join("exe")),
    ];
    // Overlay file systems report another inode than the mapping does. Their files are the right ones unless just
    // replaced, or seen from outside the process's mount namespace.
    let is_settled = |file: &std::fs::Metadata| {
        SystemTime::UNIX_EPOCH + Duration::from_secs(file.ctime() as u64 + 2) < SystemTime::now()
    };
    places.iter().enumerate().find_map(|(rank, place)| {
        let file = std::fs::metadata(place.as_ref()?).ok()?;
        (file.ino() == inode || (rank == 0 && is_settled(&file)))
            .then(|| Binary::open_as(place.as_ref()?, path).ok())?
    })
}

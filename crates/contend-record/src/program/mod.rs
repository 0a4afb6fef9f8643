//! The observed processes, as address spaces.
//!
//! An exec gives a process a new image. The old one is kept a little longer, for records that are still on their way.

pub mod files;
pub mod heap;
mod image;
pub mod memory;
mod modules;

use contend_trace::{Nanos, Pid};
use rustc_hash::FxHashMap;

pub use image::{Image, Mapping, Stack};
pub use modules::{Module, Modules, vdso};

use crate::sink::Sink;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ImageId(u32);

#[derive(Default)]
pub struct Program {
    pub modules: Modules,
    pub images: FxHashMap<ImageId, Image>,
    current: FxHashMap<Pid, ImageId>,
    ended: Vec<(Nanos, ImageId)>,
    created: u32,
}

impl Program {
    pub fn id_of(&self, pid: Pid) -> Option<ImageId> {
        self.current.get(&pid).copied()
    }

    pub fn image_of(&mut self, pid: Pid) -> Option<&mut Image> {
        self.images.get_mut(self.current.get(&pid)?)
    }

    pub fn pids(&self) -> impl Iterator<Item = Pid> {
        self.current.keys().copied()
    }

    /// The image that the process had at `time`.
    pub fn id_at(&self, pid: Pid, time: Nanos) -> Option<ImageId> {
        let ids = self.id_of(pid).into_iter().chain(self.ended.iter().rev().map(|(_, id)| *id));
        ids.into_iter().find(|id| self.images.get(id).is_some_and(|image| image.pid == pid && image.born <= time))
    }

    /// A fork of `parent`, or with none, a new program.
    pub fn begin(&mut self, pid: Pid, time: Nanos, parent: Option<ImageId>) -> ImageId {
        self.end(pid, time);
        self.created += 1;
        let id = ImageId(self.created);
        let image = parent
            .and_then(|parent| self.images.get(&parent))
            .map_or_else(|| Image::new(id, pid, time), |parent| parent.fork(id, pid, time));
        self.images.insert(id, image);
        self.current.insert(pid, id);
        id
    }

    pub fn end(&mut self, pid: Pid, time: Nanos) {
        if let Some(id) = self.current.remove(&pid) {
            self.images.entry(id).and_modify(|image| image.ended = Some(time));
            self.ended.push((time, id));
        }
    }

    /// Drops the images that ended before `time`, and says what was missing from them.
    pub fn forget(&mut self, time: Nanos, sink: &mut Sink) {
        for (_, id) in self.ended.extract_if(.., |(ended, _)| *ended < time) {
            if let Some(line) = self.images.remove(&id).and_then(|image| image.shortfall()) {
                sink.missing(line);
            }
        }
    }

    /// Reads an image's mappings from `/proc`, where the kernel's records of them are not to be had.
    pub fn read_maps(&mut self, id: ImageId, sink: &mut Sink) {
        use procfs::process::{MMPermissions, MMapPath, Process};
        let Some(image) = self.images.get_mut(&id).filter(|image| image.ended.is_none()) else { return };
        let Ok(process) = Process::new(image.pid.0 as i32) else { return };
        let (Ok(maps), executable) = (process.maps(), process.exe().ok()) else { return };
        let mut code: Vec<_> = maps.into_iter().filter(|map| map.perms.contains(MMPermissions::EXECUTE)).collect();
        code.sort_by_key(|map| !matches!(&map.pathname, MMapPath::Path(path) if Some(path) == executable.as_ref()));
        image.retain_mappings(|start| {
            code.iter()
                .any(|map| (map.address.0..map.address.1).contains(&start) && map.pathname != MMapPath::Anonymous)
        });
        for map in code {
            let path = match &map.pathname {
                MMapPath::Path(path) => path.as_path(),
                MMapPath::Vdso => "[vdso]".as_ref(),
                _ => continue,
            };
            let module = self.modules.get(image.pid, path, map.inode, image.program.is_none(), sink);
            image.map(map.address.0..map.address.1, map.offset, module);
        }
    }
}

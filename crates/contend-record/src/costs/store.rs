//! Keeps the measured costs between runs. A home may be shared by a cluster, so each kind of machine has its own file.

use std::hash::BuildHasher;
use std::io;
use std::path::{Path, PathBuf};

use super::Costs;
use crate::host::read_setting;

pub struct Store(PathBuf);

impl Store {
    pub fn of_this_machine() -> Option<Store> {
        let cache = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|cache| cache.is_absolute());
        let cache = cache.or_else(|| Some(std::env::home_dir().filter(|home| home.is_dir())?.join(".cache")))?;
        // Its list of features also tells a guest from bare metal.
        let processor = read_setting("/sys/devices/system/cpu/modalias");
        let machine = (processor, read_setting("/proc/version"), env!("CARGO_PKG_VERSION"));
        Some(Store(cache.join(format!("contend/costs-{:016x}.json", rustc_hash::FxBuildHasher.hash_one(machine)))))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// A damaged file is as good as none.
    pub fn read(&self) -> Costs {
        std::fs::read(&self.0).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
    }

    fn draft(&self) -> io::Result<tempfile::NamedTempFile> {
        let folder = self.0.parent().unwrap_or(&self.0);
        std::fs::create_dir_all(folder).and_then(|()| tempfile::NamedTempFile::new_in(folder))
    }

    pub(super) fn is_writable(&self) -> bool {
        self.draft().is_ok()
    }

    pub fn write(&self, costs: &Costs) -> io::Result<()> {
        let draft = self.draft()?;
        std::fs::write(draft.path(), serde_json::to_vec_pretty(costs)?)?;
        Ok(draft.persist(&self.0).map(drop)?)
    }
}

//! The kernel's tracepoints, as tracefs lists them.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use wildmatch::WildMatch;

use super::sysfs::entries;
use crate::host::read_setting;

const MOUNTS: [&str; 2] = ["sys/kernel/tracing", "sys/kernel/debug/tracing"];

pub struct Tracefs {
    events: PathBuf,
}

impl Tracefs {
    /// Fails with the reason and the remedy.
    pub(super) fn under(root: &Path) -> Result<Tracefs, &'static str> {
        let places = MOUNTS.map(|mount| root.join(mount).join("events"));
        if let Some(events) = places.iter().find(|events| events.read_dir().is_ok()) {
            return Ok(Tracefs { events: events.clone() });
        }
        Err(match places[0].read_dir() {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                "this user may not read /sys/kernel/tracing. Run as root, or remount it with -o mode=755."
            }
            _ => "tracefs is not mounted. As root: mount -t tracefs nodev /sys/kernel/tracing",
        })
    }

    /// The folder of `system:name`, which holds its `id` and `format`.
    pub fn folder(&self, tracepoint: &str) -> PathBuf {
        self.events.join(tracepoint.replacen(':', "/", 1))
    }

    pub fn id(&self, tracepoint: &str) -> Option<u64> {
        read_setting(self.folder(tracepoint).join("id"))?.parse().ok()
    }

    /// The `system:name` and id of each tracepoint that two globs match.
    pub fn matching(&self, systems: &str, names: &str) -> Vec<(String, u64)> {
        let within = |folder: &Path, glob| {
            let glob = WildMatch::new(glob);
            entries(folder).into_iter().filter(move |name| glob.matches(name))
        };
        within(&self.events, systems)
            .flat_map(|system| within(&self.events.join(&system), names).map(move |name| format!("{system}:{name}")))
            .filter_map(|tracepoint| Some((self.id(&tracepoint)?, tracepoint)))
            .map(|(id, tracepoint)| (tracepoint, id))
            .collect()
    }
}

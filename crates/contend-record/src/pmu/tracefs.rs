//! The kernel's tracepoints, as tracefs lists them.

use std::io::ErrorKind;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsmount, fsopen};
use wildmatch::WildMatch;

use super::sysfs::entries;
use crate::host::read_setting;

pub struct Tracefs {
    events: PathBuf,
    /// Keeps a mount of our own alive.
    _mount: Option<OwnedFd>,
}

/// A read-only mount that is attached nowhere, and so changes nothing for anyone else. It needs privilege.
fn detached_mount() -> rustix::io::Result<OwnedFd> {
    let context = fsopen("tracefs", FsOpenFlags::FSOPEN_CLOEXEC)?;
    fsconfig_create(&context)?;
    fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::MOUNT_ATTR_RDONLY)
}

impl Tracefs {
    /// Fails with the reason and the remedy.
    pub(super) fn under(root: &Path) -> Result<Tracefs, &'static str> {
        let events = root.join("sys/kernel/tracing/events");
        let Err(error) = events.read_dir() else { return Ok(Tracefs { events, _mount: None }) };
        match (root == Path::new("/")).then(detached_mount) {
            Some(Ok(mount)) => Ok(Tracefs {
                events: format!("/proc/self/fd/{}/events", mount.as_raw_fd()).into(),
                _mount: Some(mount),
            }),
            _ if error.kind() == ErrorKind::PermissionDenied => Err(
                "this user may not read /sys/kernel/tracing. Run as root, or remount it with -o mode=750,gid=YOUR_GROUP.",
            ),
            _ => Err("tracefs is not mounted. As root: mount -t tracefs nodev /sys/kernel/tracing"),
        }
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

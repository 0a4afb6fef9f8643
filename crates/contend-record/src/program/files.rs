//! What a process's descriptors stand for.

use std::net::{IpAddr, SocketAddr};
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use contend_trace::{File, FileId, FileKind, Nanos, Pid};
use rustc_hash::FxHashMap;

use crate::sink::Sink;

/// A descriptor can be replaced without a `close` that the agent sees, so an answer is checked again after this long.
const TRUSTED: Nanos = Nanos::millis(500);

struct Entry {
    closes: Option<u8>,
    /// None for a socket that only the agent has described so far.
    inode: Option<u64>,
    checked: Nanos,
    file: Option<(FileId, FileKind)>,
}

#[derive(Default)]
pub struct Descriptors {
    entries: FxHashMap<u32, Entry>,
}

impl Descriptors {
    /// `closes` tells apart the files that have had this number, and `is_still_open` says whether it is the present one.
    pub fn file(
        &mut self,
        pid: Pid,
        (descriptor, closes): (u32, Option<u8>),
        is_still_open: impl Fn() -> bool,
        now: Nanos,
        sink: &mut Sink,
    ) -> Option<(FileId, FileKind)> {
        let known = self.entries.get_mut(&descriptor).filter(|entry| closes.is_none() || entry.closes == closes);
        let is_trusted =
            |entry: &&mut Entry| now < entry.checked + TRUSTED && (closes.is_some() || entry.inode.is_some());
        if known.as_ref().is_some_and(is_trusted) || !is_still_open() {
            return known?.file;
        }
        let link = format!("/proc/{}/fd/{descriptor}", pid.0);
        let Ok(status) = std::fs::metadata(&link) else { return known?.file };
        let is_same =
            |entry: &&mut Entry| entry.inode.map_or(status.file_type().is_socket(), |own| own == status.ino());
        if let Some(entry) = known.filter(is_same).filter(|entry| entry.file.is_some()) {
            (entry.inode, entry.checked) = (Some(status.ino()), now);
            return entry.file;
        }
        let file = describe(&link, &status).filter(|_| is_still_open());
        let file = file.and_then(|file| Some((sink.file(file.clone())?, file.kind)));
        self.entries.insert(descriptor, Entry { closes, inode: Some(status.ino()), checked: now, file });
        file
    }

    /// Takes the agent's word for what a descriptor is: the start of its own `sockaddr` and of its peer's.
    pub fn note_socket(&mut self, (descriptor, closes): (u32, u8), addresses: [[u64; 3]; 2], sink: &mut Sink) {
        let name = match addresses.map(internet_address) {
            [Some(own), Some(peer)] => format!("socket {own} -> {peer}"),
            [Some(own), None] => format!("socket {own}"),
            [None, _] => return,
        };
        let file = sink.file(File { name, kind: FileKind::Socket }).map(|id| (id, FileKind::Socket));
        self.entries.insert(descriptor, Entry { closes: Some(closes), inode: None, checked: Nanos(u64::MAX), file });
    }
}

fn internet_address(words: [u64; 3]) -> Option<SocketAddr> {
    let bytes = words.map(u64::to_ne_bytes).concat();
    let address = match i32::from(u16::from_ne_bytes([bytes[0], bytes[1]])) {
        libc::AF_INET => IpAddr::from(*bytes[4..].first_chunk::<4>()?),
        libc::AF_INET6 => IpAddr::from(*bytes[8..].first_chunk::<16>()?).to_canonical(),
        _ => return None,
    };
    Some(SocketAddr::new(address, u16::from_be_bytes([bytes[2], bytes[3]])))
}

fn describe(link: &str, status: &std::fs::Metadata) -> Option<File> {
    let kind = match status.file_type() {
        kind if kind.is_block_device() => FileKind::Disk { device: status.rdev() },
        kind if kind.is_file() || kind.is_dir() => FileKind::Disk { device: status.dev() },
        kind if kind.is_socket() => FileKind::Socket,
        _ => FileKind::Other,
    };
    Some(File { name: std::fs::read_link(link).ok()?.to_string_lossy().into_owned(), kind })
}

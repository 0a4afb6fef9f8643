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
    inode: u64,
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
        let known = self
            .entries
            .get(&descriptor)
            .filter(|entry| entry.closes == closes || (closes.is_none() && entry.inode != 0));
        if known.is_some_and(|entry| now < entry.checked + TRUSTED) || !is_still_open() {
            return known?.file;
        }
        let (earlier, link) =
            (known.map(|entry| (entry.inode, entry.file)), format!("/proc/{}/fd/{descriptor}", pid.0));
        let status = std::fs::metadata(&link).ok();
        let file = match (&status, earlier) {
            (Some(status), Some((inode, file @ Some(_)))) if status.ino() == inode => file,
            (None, _) => earlier.and_then(|(_, file)| file),
            (Some(status), _) => describe(&link, status)
                .filter(|_| is_still_open())
                .and_then(|file| Some((sink.file(file.clone())?, file.kind))),
        };
        self.entries
            .insert(descriptor, Entry { closes, inode: status.map_or(0, |status| status.ino()), checked: now, file });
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
        self.entries.insert(descriptor, Entry { closes: Some(closes), inode: 0, checked: Nanos(u64::MAX), file });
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

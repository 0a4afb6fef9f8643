//! What a process's descriptors stand for.

use std::os::unix::fs::{FileTypeExt, MetadataExt};

use contend_trace::{File, FileId, FileKind, Nanos, Pid};
use procfs::net::TcpState;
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
    sockets: FxHashMap<u64, File>,
    next_socket_survey: Nanos,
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
        let known = self.entries.get(&descriptor).filter(|entry| entry.closes == closes || closes.is_none());
        if known.is_some_and(|entry| now < entry.checked + TRUSTED) || !is_still_open() {
            return known?.file;
        }
        let (earlier, link) =
            (known.map(|entry| (entry.inode, entry.file)), format!("/proc/{}/fd/{descriptor}", pid.0));
        let status = std::fs::metadata(&link).ok();
        let file = match (&status, earlier) {
            (Some(status), Some((inode, file @ Some(_)))) if status.ino() == inode => file,
            (None, _) => earlier.and_then(|(_, file)| file),
            (Some(status), _) => {
                let file = if status.file_type().is_socket() {
                    self.socket(pid, status.ino(), now)
                } else {
                    describe(&link, status)
                };
                file.filter(|_| is_still_open()).map(|file| (file.kind, sink.file(file))).map(|(kind, id)| (id, kind))
            }
        };
        self.entries
            .insert(descriptor, Entry { closes, inode: status.map_or(0, |status| status.ino()), checked: now, file });
        file
    }

    fn socket(&mut self, pid: Pid, inode: u64, now: Nanos) -> Option<File> {
        if !self.sockets.contains_key(&inode) && now >= self.next_socket_survey {
            // The kernel walks its whole table of connections, which takes milliseconds.
            self.next_socket_survey = now + now.max(Nanos::millis(50)).min(Nanos::millis(10_000));
            self.sockets = survey_sockets(pid).unwrap_or_default();
        }
        self.sockets.get(&inode).cloned()
    }
}

fn describe(link: &str, status: &std::fs::Metadata) -> Option<File> {
    let kind = match status.file_type() {
        kind if kind.is_block_device() => FileKind::Disk { device: status.rdev() },
        kind if kind.is_file() || kind.is_dir() => FileKind::Disk { device: status.dev() },
        _ => FileKind::Other,
    };
    Some(File { name: std::fs::read_link(link).ok()?.to_string_lossy().into_owned(), kind })
}

fn survey_sockets(pid: Pid) -> Option<FxHashMap<u64, File>> {
    let process = procfs::process::Process::new(pid.0 as i32).ok()?;
    let socket = |inode, name, is_server| (inode, File { name, kind: FileKind::Socket { is_server } });
    let tcp: Vec<_> = process.tcp().into_iter().chain(process.tcp6()).flatten().collect();
    let listening: Vec<_> =
        tcp.iter().filter(|entry| entry.state == TcpState::Listen).map(|entry| entry.local_address.port()).collect();
    let tcp = tcp.iter().filter(|entry| entry.inode != 0).map(|entry| {
        socket(
            entry.inode,
            format!("tcp {} -> {}", entry.local_address, entry.remote_address),
            listening.contains(&entry.local_address.port()),
        )
    });
    let udp = process.udp().into_iter().chain(process.udp6()).flatten().map(|entry| {
        socket(
            entry.inode,
            format!("udp {} -> {}", entry.local_address, entry.remote_address),
            entry.remote_address.port() == 0,
        )
    });
    let unix = process.unix().into_iter().flatten().map(|entry| match entry.path {
        Some(path) => socket(entry.inode, format!("unix socket {}", path.display()), true),
        None => socket(entry.inode, format!("unix socket {}", entry.inode), false),
    });
    Some(tcp.chain(udp).chain(unix).collect())
}

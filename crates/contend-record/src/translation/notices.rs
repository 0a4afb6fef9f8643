//! Gathers all threads' notes, in an order in which none comes before its cause.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use contend_abi::accesses::StreamId;
use contend_trace::{Pid, Tid};
use contend_translate::note::{Identity, ImageNumber, Note};
use rustc_hash::FxHashMap;

use super::block::{Blocks, CodeMapping};
use super::memory::Memory;
use super::stream::{Stream, Task};
use crate::agent::identity;

const SHORTFALLS: [&str; 3] = [
    "Accesses of some threads: more ran at once than the shared memory has room for.",
    "Accesses of a program that ran untranslated: the translator needs /proc, XSAVE, memory that is writable and \
     executable, and a contend that is not set-user-ID and has no file capabilities.",
    "The end of the run: Contend stood still for so long that the program went on alone.",
];

pub enum Notice {
    /// A fork of `parent`, or with none, a new program.
    Image {
        image: ImageNumber,
        pid: Pid,
        parent: Option<ImageNumber>,
    },
    /// The first after a new program's `Image` is the program itself.
    Code {
        image: ImageNumber,
        mapping: Arc<CodeMapping>,
    },
    Thread(Stream),
    /// A line for the list of what is missing.
    Unobserved(String),
    /// Why a process could not go on.
    Failed(String),
}

pub struct Notices {
    memory: Arc<Memory>,
    pub root: Pid,
    pub blocks: Blocks,
    pub retired: Vec<Range<u32>>,
    own_namespace: Option<u64>,
    seen: u64,
    /// Notes that were read before some earlier one could be.
    early: Vec<(u64, Note)>,
    /// For each process, what tells its streams that an exec has ended them.
    replaced: FxHashMap<Pid, Arc<AtomicBool>>,
    own: Vec<Notice>,
    told: [bool; SHORTFALLS.len()],
}

impl Notices {
    pub fn new(memory: Arc<Memory>) -> Notices {
        Notices {
            memory,
            root: Pid(0),
            blocks: Blocks::default(),
            retired: Vec::new(),
            own_namespace: identity::namespace_of("self"),
            seen: 0,
            early: Vec::new(),
            replaced: FxHashMap::default(),
            own: Vec::new(),
            told: Default::default(),
        }
    }

    pub fn add(&mut self, notice: Notice) {
        self.own.push(notice);
    }

    pub fn poll(&mut self) -> Vec<Notice> {
        self.retired.clear();
        let mut notices = self.shortfalls();
        let segment = self.memory.segment();
        let written = segment.header.notes_written.load(Acquire);
        if std::mem::replace(&mut self.seen, written) == written {
            return notices;
        }
        let mut notes = std::mem::take(&mut self.early);
        for slot in segment.used_slots() {
            slot.notes
                .drain(|order, bytes| notes.extend(Note::decode(&Vec::from_iter(bytes)).map(|note| (order, note))));
        }
        notes.sort_by_key(|&(order, _)| order);
        self.early = notes.split_off(notes.partition_point(|&(order, _)| order < written));
        notices.extend(notes.into_iter().filter_map(|(_, note)| self.take(note)));
        if notices.iter().any(|notice| matches!(notice, Notice::Image { .. })) {
            self.retired = self.blocks.retire();
        }
        notices
    }

    fn shortfalls(&mut self) -> Vec<Notice> {
        let header = self.memory.segment().header;
        let signs = [&header.threads_missed, &header.programs_missed, &header.abandoned];
        let mut notices = std::mem::take(&mut self.own);
        for ((sign, line), is_told) in signs.into_iter().zip(SHORTFALLS).zip(&mut self.told) {
            if sign.load(Relaxed) != 0 && !std::mem::replace(is_told, true) {
                notices.push(Notice::Unobserved(line.into()));
            }
        }
        notices
    }

    fn take(&mut self, note: Note) -> Option<Notice> {
        Some(match note {
            Note::Image { image, process, parent } => {
                self.blocks.begin(image, parent);
                let pid = self.find(process);
                if let Some(replaced) = pid.and_then(|pid| self.replaced.remove(&pid)) {
                    replaced.store(true, Release);
                }
                self.replaced.retain(|_, replaced| Arc::strong_count(replaced) > 1);
                Notice::Image { image, pid: pid.unwrap_or(Pid(process.pid)), parent }
            }
            Note::Thread { stream, slot, image, process, tid } => {
                let ids = match self.find(process) {
                    Some(pid) if self.is_near(process) => Some((pid, Tid(tid))),
                    pid => pid.and_then(|pid| Some((pid, identity::thread(pid, tid)?))),
                };
                let (pid, tid) = ids.unwrap_or((Pid(process.pid), Tid(tid)));
                let replaced = ids.map(|_| self.replaced.entry(pid).or_default().clone());
                let task = Task {
                    id: StreamId(stream),
                    image,
                    pid,
                    tid,
                    replaced,
                    lease: self.blocks.lease_for_thread(image),
                };
                Notice::Thread(Stream::open(self.memory.clone(), slot as usize, task)?)
            }
            Note::Code { number, image, range, offset, path, inode } => {
                let mapping = Arc::new(CodeMapping { range, offset, path: path.into(), inode });
                self.blocks.map(image, number, mapping.clone());
                Notice::Code { image, mapping }
            }
            Note::Path { image, path } => {
                self.blocks.define(image, path);
                return None;
            }
            Note::Forking(image) => {
                self.blocks.await_fork(image);
                return None;
            }
            Note::Unobserved(line) => Notice::Unobserved(line),
            Note::Failed { reason, place } => {
                let place = place.and_then(|(number, address)| Some(self.blocks.mapping(number)?.describe(address)));
                Notice::Failed(reason + &place.map(|place| format!("; it is at {place}")).unwrap_or_default())
            }
        })
    }

    fn is_near(&self, process: Identity) -> bool {
        process.namespace == 0 || Some(process.namespace) == self.own_namespace
    }

    fn find(&self, process: Identity) -> Option<Pid> {
        if self.is_near(process) {
            return Some(Pid(process.pid));
        }
        identity::process(process.namespace, process.pid, identity::descendants(self.root).into_iter())
    }
}

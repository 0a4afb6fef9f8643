//! Gathers all threads' notes, in an order in which none comes before its cause.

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
    own_namespace: Option<u64>,
    seen: u64,
    /// Notes that were read before some earlier one could be.
    early: Vec<(u64, Note)>,
    mappings: FxHashMap<u32, Arc<CodeMapping>>,
    /// For each process, what tells its streams that an exec has ended them.
    replaced: FxHashMap<Pid, Arc<AtomicBool>>,
    own: Vec<Notice>,
    told_of_missed: bool,
    told_of_abandonment: bool,
}

impl Notices {
    pub fn new(memory: Arc<Memory>) -> Notices {
        Notices {
            memory,
            root: Pid(0),
            blocks: Blocks::default(),
            own_namespace: identity::namespace_of("self"),
            seen: 0,
            early: Vec::new(),
            mappings: FxHashMap::default(),
            replaced: FxHashMap::default(),
            own: Vec::new(),
            told_of_missed: false,
            told_of_abandonment: false,
        }
    }

    pub fn add(&mut self, notice: Notice) {
        self.own.push(notice);
    }

    pub fn poll(&mut self) -> Vec<Notice> {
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
        notices
    }

    fn shortfalls(&mut self) -> Vec<Notice> {
        let (segment, mut lines) = (self.memory.segment(), Vec::new());
        if segment.header.threads_missed.load(Relaxed) != 0 && !std::mem::replace(&mut self.told_of_missed, true) {
            lines.push(format!("Accesses of some threads: more than {} ran at once.", segment.slots.len()));
        }
        if segment.header.abandoned.load(Relaxed) != 0 && !std::mem::replace(&mut self.told_of_abandonment, true) {
            lines.push("The end of the run: Contend stood still for so long that the program went on alone.".into());
        }
        self.own.drain(..).chain(lines.into_iter().map(Notice::Unobserved)).collect()
    }

    fn take(&mut self, note: Note) -> Option<Notice> {
        Some(match note {
            Note::Image { image, process, parent } => {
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
                let task = Task { id: StreamId(stream), image, pid, tid, replaced };
                Notice::Thread(Stream::open(self.memory.clone(), slot as usize, task)?)
            }
            Note::Code { number, image, range, offset, path, inode } => {
                let mapping = Arc::new(CodeMapping { range, offset, path: path.into(), inode });
                self.mappings.insert(number, mapping.clone());
                Notice::Code { image, mapping }
            }
            Note::Path(path) => {
                let mapping = path.mapping.and_then(|number| self.mappings.get(&number)).cloned();
                self.blocks.define(path, mapping);
                return None;
            }
            Note::Unobserved(line) => Notice::Unobserved(line),
            Note::Failed(reason) => Notice::Failed(reason),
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

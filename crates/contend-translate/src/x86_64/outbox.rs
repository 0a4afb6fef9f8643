//! The translator's end of the shared memory: a thread's records, and the process's notes.
//!
//! A thread waits for room only while the recorder lives and works. Otherwise its records go to scrap.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use contend_abi::accesses::{Event, Header, LONGEST_NOTE, LONGEST_RECORD, Moment, Slot, StreamId};

use super::kernel::{self, Errno};
use super::process::{self, Process, fixed};
use super::thread::{Home, Thread};
use crate::note::Note;

pub const SCRAP_WORDS: usize = 4096;
/// How long the recorder may stand still before the program goes on without it.
const PATIENCE_NANOS: i64 = 20_000_000_000;

#[repr(C)]
pub struct Outbox {
    pub cursor: *mut u64,
    /// No record may start here or later.
    pub limit: *mut u64,
    home: &'static Home,
    stream: Option<(StreamId, &'static Slot)>,
    releases: u32,
}

/// Counts sleeps, not time, so that a job which is stopped as a whole does not give up when it goes on.
struct Patience {
    heartbeat: u32,
    nanos: i64,
}

impl Patience {
    fn new() -> Patience {
        Patience { heartbeat: header().heartbeat.load(Relaxed), nanos: 0 }
    }

    fn spend(&mut self, nanos: i64) {
        if header().heartbeat.load(Relaxed) != self.heartbeat {
            *self = Patience::new();
        }
        self.nanos += nanos;
        if self.nanos > PATIENCE_NANOS {
            header().abandoned.store(1, Relaxed);
        }
    }
}

pub fn header() -> &'static Header {
    fixed().segment.header
}

fn ring_doorbell() {
    let doorbell = &header().doorbell;
    if doorbell.load(SeqCst) == 0 && doorbell.swap(1, SeqCst) == 0 {
        kernel::futex_wake(doorbell);
    }
}

/// Where the last release of a futex, or the end of a process, is remembered.
fn release_entry(key: u64) -> &'static [std::sync::atomic::AtomicU64; 2] {
    let releases = &header().releases;
    &releases[(key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize % releases.len()]
}

pub fn last_release(key: u64) -> Option<Moment> {
    let [known, moment] = release_entry(key);
    (known.load(Acquire) == key).then(|| Moment::unpack(moment.load(Acquire)))?
}

impl Outbox {
    pub fn new(home: &'static Home) -> Outbox {
        let cursor = home.scrap.get().cast();
        home.slot.store(0, Relaxed);
        Outbox { cursor, limit: cursor, home, stream: None, releases: 0 }
    }

    pub fn slot(&self) -> Option<&'static Slot> {
        self.stream.map(|(_, slot)| slot)
    }

    /// Takes a slot if there is one, which the recorder does not yet know of.
    pub fn open(&mut self, process: &Process) {
        *self = Outbox::new(self.home);
        if !header().recorder_listens() {
            return;
        }
        let Some(index) = (!process.is_mute).then(|| fixed().segment.claim()).flatten() else {
            header().threads_missed.fetch_add(1, Relaxed);
            return;
        };
        let slot = &fixed().segment.slots[index];
        self.home.slot.store(index + 1, Relaxed);
        self.stream = Some((StreamId(header().streams_used.fetch_add(1, Relaxed)), slot));
        Range { start: self.cursor, end: self.limit } = slot.records.next_stretch().expect("a new ring is empty");
    }

    /// The stream's id and slot, for its announcement.
    pub fn numbers(&self) -> Option<(u32, u32)> {
        self.stream.map(|(id, _)| (id.0, self.home.slot.load(Relaxed) as u32 - 1))
    }

    pub fn publish(&self) {
        if let Some(slot) = self.slot() {
            slot.records.publish(self.cursor);
            // A thread that waits for room may be waiting for the replay to get past this one.
            if slot.records.is_filling() || header().writers_asleep.load(Relaxed) != 0 {
                ring_doorbell();
            }
        }
    }

    /// May sleep, so the process must not be locked.
    #[inline]
    pub fn make_room(&mut self) {
        if self.cursor >= self.limit {
            self.publish();
            let stretch = self.slot().and_then(await_stretch).unwrap_or_else(|| {
                self.end_stream();
                let scrap = self.home.scrap.get().cast::<u64>();
                scrap..scrap.wrapping_add(SCRAP_WORDS - LONGEST_RECORD as usize)
            });
            Range { start: self.cursor, end: self.limit } = stretch;
        }
    }

    pub fn send(&mut self, event: Event) {
        self.make_room();
        event.encode(|word| {
            // SAFETY: there is room for the longest record behind the limit.
            unsafe { self.cursor.write(word) };
            self.cursor = self.cursor.wrapping_add(1);
        });
    }

    /// Marks a point that others will come after. Whoever waits for one of `keys` is told of it.
    pub fn release(&mut self, keys: &[u64]) -> Option<Moment> {
        self.send(Event::Release);
        self.publish();
        self.releases += 1;
        let moment = self.stream.map(|(stream, _)| Moment { stream, count: self.releases });
        for &key in keys {
            let [known, last] = release_entry(key);
            last.store(Moment::pack(moment), Release);
            known.store(key, Release);
        }
        moment
    }

    fn end_stream(&mut self) {
        if let Some(slot) = self.slot() {
            *self = Outbox::new(self.home);
            slot.has_ended.store(1, Release);
            ring_doorbell();
        }
    }
}

fn await_stretch(slot: &Slot) -> Option<Range<*mut u64>> {
    const NAP: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 100_000_000 };
    let mut patience = None;
    while header().recorder_listens() && slot.is_ignored.load(Relaxed) == 0 {
        if let Some(stretch) = slot.records.next_stretch() {
            return Some(stretch);
        }
        if slot.records.prepare_to_sleep() {
            let patience = patience.get_or_insert_with(Patience::new);
            header().writers_asleep.fetch_add(1, SeqCst);
            ring_doorbell();
            if kernel::futex_wait(&slot.records.writer_sleeps, 1, Some(&NAP)) == Err(Errno(libc::ETIMEDOUT)) {
                patience.spend(NAP.tv_nsec);
            }
            header().writers_asleep.fetch_sub(1, Relaxed);
        }
    }
    None
}

impl Thread {
    /// Ends the stream for good.
    pub fn close_outbox(&mut self) {
        self.outbox.publish();
        // Another thread may be writing a note into this slot.
        self.locked(|thread, _| thread.outbox.end_stream());
    }
}

impl Process {
    /// False if nobody will read it.
    pub fn note(&mut self, note: &Note) -> bool {
        const NAP: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 200_000 };
        let homes = [Home::current()].into_iter().chain(self.homes.iter().copied());
        let slot = homes
            .filter(|home| home.is_free.load(Relaxed) == 0)
            .find_map(|home| home.slot.load(Relaxed).checked_sub(1));
        let Some(ring) = slot.map(|slot| &fixed().segment.slots[slot].notes) else {
            self.is_mute = true;
            return false;
        };
        let (bytes, mut patience) = (note.encode(), Patience::new());
        while header().recorder_listens() && bytes.len() <= LONGEST_NOTE {
            let is_written = ring.push(header().notes_written.load(SeqCst), &bytes);
            header().notes_written.fetch_add(is_written.into(), SeqCst);
            if ring.is_filling() {
                ring_doorbell();
            }
            if is_written {
                return true;
            }
            _ = kernel::own(libc::SYS_nanosleep, [kernel::address_of(&NAP)]);
            patience.spend(NAP.tv_nsec);
        }
        false
    }

    /// Tells the recorder of a stream, by its [`Outbox::numbers`].
    pub fn announce(&mut self, numbers: Option<(u32, u32)>, tid: u32) {
        if let Some((stream, slot)) = numbers {
            self.note(&Note::Thread { stream, slot, image: self.image, process: process::identity(), tid });
        }
    }

    /// Makes this a new address space for the recorder, with the calling thread as its only one.
    pub fn begin_image(&mut self, thread: &mut Thread, is_fork: bool) {
        let parent = is_fork.then_some(self.image);
        self.image.0 = header().images_used.fetch_add(1, Relaxed);
        thread.outbox.open(self);
        self.note(&Note::Image { image: self.image, process: process::identity(), parent });
        self.announce(thread.outbox.numbers(), kernel::tid());
    }
}

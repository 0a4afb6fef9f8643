//! Feeds the threads' records to the emulators, a turn at a time, in the order of [`super::schedule`].
//!
//! A thread that is due and has no records is waited for, and a full ring stops its thread. Of the order in which
//! things really happened, only that which blocking imposes is kept.

mod absence;
mod turn;

use std::time::{Duration, Instant};

use contend_cache::{Emulator, Machine, Results, Runner, ThreadId};
use contend_trace::cache::{self, Fact};
use contend_trace::{Definition, Nanos};
use rustc_hash::FxHashMap;

use self::absence::Expected;
use super::code::Code;
use super::schedule::Schedule;
use super::spaces::Spaces;
use super::spin::Spin;
use crate::Error;
use crate::sink::Sink;
use crate::translation::{Notice, Stream, StreamId, Translation};

/// Later threads are counted together.
const MOST_NAMED_THREADS: ThreadId = 4096;
/// A real core keeps a contended line for several transfer latencies. Fitted to the benchmark's measured hand-offs.
const TRANSFERS_PER_TURN: u64 = 9;
/// Turns lengthen up to this many cycles while no line changes hands.
const LONGEST_TURN: u64 = 1 << 15;
/// A turn takes at most this fraction of the time since a line last did.
const QUIET_PER_TURN: u64 = 16;
/// Words are given back to a ring, and the threads that are not running are looked at, about this often.
const BATCH_WORDS: usize = 4096;
/// With many of those, they are looked at less often.
const WORDS_PER_ABSENTEE: usize = 128;
const RING_WORDS: u64 = 1 << 16;
/// A thread that is due and stays silent for this long may have been stopped, and the others go on.
const PATIENCE: Duration = Duration::from_millis(100);

enum State {
    Runnable,
    /// It runs once its next record allows.
    Away,
    Spinning(Spin),
}

struct Thread {
    stream: Stream,
    /// Of the stream's words, those that have been replayed and not yet given back.
    read: usize,
    id: ThreadId,
    core: u32,
    is_pinned: bool,
    releases: u32,
    state: State,
}

impl Thread {
    fn words(&self) -> &[u64] {
        self.stream.words().get(self.read..).unwrap_or_default()
    }

    fn advance(&mut self, words: usize) {
        self.read += words;
        if self.read >= BATCH_WORDS || self.words().is_empty() {
            self.stream.consume(std::mem::take(&mut self.read));
        }
    }

    fn runner<'a>(&self, spaces: &'a Spaces) -> Runner<'a> {
        let space = spaces.of(self.stream.image);
        Runner { core: self.core, thread: self.id, space: space.number, objects: &space.objects }
    }
}

/// Why a turn ended.
enum End {
    Passes,
    /// It has let another thread go on.
    Releases,
    Yields,
    Leaves(State),
    IsSilent,
    /// The program wrote on its own ring.
    IsGarbled,
}

pub struct Replayed {
    pub results: Vec<Results>,
    pub cycles: u64,
    pub code: Code,
    pub spaces: Spaces,
    pub sink: Sink,
}

pub struct Replay {
    translation: Translation,
    emulators: Vec<Emulator>,
    code: Code,
    spaces: Spaces,
    sink: Sink,
    threads: Vec<Option<Thread>>,
    by_stream: FxHashMap<StreamId, usize>,
    /// Those that are not in the schedule.
    absent: Vec<usize>,
    expected: Expected,
    schedule: Schedule,
    named_threads: ThreadId,
    shortest_turn: u64,
    /// The first emulator's invalidations, and when they last rose.
    last_handoff: (u64, u64),
    words: u64,
    spins: u64,
    /// The program's pointers are looked at each time that the words have doubled.
    next_look: u64,
    silent_since: Option<Instant>,
    is_over: bool,
    failure: Option<String>,
}

impl Replay {
    pub fn new(translation: Translation, emulators: Vec<Emulator>, machines: &[Machine], sink: Sink) -> Replay {
        let (spaces, threads, by_stream, absent, named_threads, last_handoff) = Default::default();
        let (words, spins, silent_since, is_over, failure) = Default::default();
        Replay {
            code: Code::new(machines.iter().any(|machine| machine.instruction_cache.is_some())),
            schedule: Schedule::new(machines[0].cores),
            shortest_turn: (TRANSFERS_PER_TURN * u64::from(machines[0].transfer_latency)).clamp(1, LONGEST_TURN),
            next_look: RING_WORDS,
            expected: Expected::new(),
            translation,
            emulators,
            spaces,
            sink,
            threads,
            by_stream,
            absent,
            named_threads,
            last_handoff,
            words,
            spins,
            silent_since,
            is_over,
            failure,
        }
    }

    pub fn accesses(&self) -> u64 {
        self.emulators[0].accesses()
    }

    /// Returns early if there is nothing to do.
    pub fn run_until(&mut self, deadline: Instant) {
        self.spaces.sweep(&mut self.emulators);
        while Instant::now() < deadline {
            if !self.run_batch() {
                return self.translation.wait(Nanos::millis(2));
            }
        }
    }

    /// Replays what the program left behind. Processes that outlive it are not waited for.
    pub fn finish(mut self) -> Result<Replayed, Error> {
        self.is_over = true;
        self.poll();
        let limit = self.words + 2 * RING_WORDS * (self.by_stream.len() as u64 + 1);
        while self.words < limit && self.run_batch() {}
        let (Replay { emulators, code, spaces, mut sink, spins, failure, .. }, cycles) = {
            let now = self.schedule.now();
            (self, now)
        };
        sink.define(Definition::Cache(Fact::Spins(spins)));
        let results = emulators.into_iter().map(|emulator| emulator.finish(cycles)).collect();
        failure.map_or(Ok(Replayed { results, cycles, code, spaces, sink }), |failure| Err(Error::Setup(failure)))
    }

    /// False if it must wait for the program.
    fn run_batch(&mut self) -> bool {
        self.poll();
        self.recall_absent();
        if let Some((index, _)) = self.schedule.next().filter(|_| self.words >= self.next_look) {
            let image = self.thread(index).stream.image;
            self.spaces.look_at_pointers(image);
            self.next_look = 2 * self.words;
        }
        let (start, end) = (self.words, self.words + BATCH_WORDS.max(WORDS_PER_ABSENTEE * self.absent.len()) as u64);
        while self.words < end {
            self.await_expected();
            let Some((index, core)) = self.schedule.next() else { return self.words > start };
            let quiet = self.schedule.now().saturating_sub(self.last_handoff.1);
            let (words, mut cycles) = (self.words, 0);
            let end =
                self.turn(index, core, (quiet / QUIET_PER_TURN).clamp(self.shortest_turn, LONGEST_TURN), &mut cycles);
            if self.words > words {
                self.silent_since = None;
            }
            match end {
                End::Passes | End::Yields => self.schedule.pass(cycles, matches!(end, End::Yields)),
                End::Releases => {
                    self.expected.has_woken = true;
                    self.schedule.pass(cycles, false);
                    return true;
                }
                End::IsSilent if self.words > words => self.schedule.pass(cycles, false),
                End::IsSilent if !self.gives_up_on(index) => return false,
                End::IsSilent | End::IsGarbled | End::Leaves(_) => {
                    self.schedule.leave(cycles);
                    self.absent.push(index);
                    match end {
                        End::IsGarbled => self.remove(index),
                        End::Leaves(state) => self.thread(index).state = state,
                        _ => self.thread(index).state = State::Away,
                    }
                    return true;
                }
            }
            let now = self.schedule.now();
            self.emulators.iter_mut().for_each(|emulator| emulator.advance(now));
            if self.last_handoff.0 != self.emulators[0].invalidations() {
                self.last_handoff = (self.emulators[0].invalidations(), now);
                self.recall(|state| matches!(state, State::Spinning(_)), false);
            }
        }
        true
    }

    fn thread(&mut self, index: usize) -> &mut Thread {
        self.threads[index].as_mut().expect("a thread leaves the schedule before it is removed")
    }

    fn gives_up_on(&mut self, index: usize) -> bool {
        self.is_over
            || self.thread(index).stream.has_ended()
            || self.silent_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE
    }

    fn poll(&mut self) {
        for notice in self.translation.poll() {
            match notice {
                Notice::Image { image, pid, parent } => self.spaces.begin(image, pid, parent),
                Notice::Code { image, mapping } => {
                    let found = self.spaces.map_code(image, &mapping, &mut self.sink, &mut self.emulators);
                    found.into_iter().for_each(|found| self.code.map(mapping.clone(), found));
                }
                Notice::Thread(stream) => self.add(stream),
                Notice::Unobserved(line) => self.sink.missing(line),
                Notice::Failed(failure) => _ = self.failure.get_or_insert(failure),
            }
        }
        if !self.translation.retired().is_empty() {
            self.code.drop_unused_mappings();
        }
    }

    fn add(&mut self, stream: Stream) {
        self.named_threads = self.named_threads.saturating_add(1);
        let id = self.named_threads.min(MOST_NAMED_THREADS + 1);
        self.emulators.iter_mut().for_each(|emulator| emulator.add_thread(id));
        self.spaces.join(stream.image, stream.pid);
        let index = self.threads.iter().position(Option::is_none).unwrap_or(self.threads.len());
        self.threads.resize_with(self.threads.len().max(index + 1), || None);
        self.by_stream.insert(stream.id, index);
        self.absent.push(index);
        let thread = Thread { stream, read: 0, id, core: 0, is_pinned: false, releases: 0, state: State::Away };
        name(&thread, None, &mut self.sink);
        self.threads[index] = Some(thread);
    }

    fn remove(&mut self, index: usize) {
        self.absent.retain(|&absent| absent != index);
        let Some(thread) = self.threads[index].take() else { return };
        self.by_stream.remove(&thread.stream.id);
        self.spaces.leave(thread.stream.image);
    }
}

fn name(thread: &Thread, bytes: Option<&[u8]>, sink: &mut Sink) {
    let name = bytes
        .and_then(|bytes| bytes.split(|&byte| byte == 0).next())
        .map(|name| String::from_utf8_lossy(name).into_owned());
    if thread.id <= MOST_NAMED_THREADS {
        let (id, pid, tid) = (cache::ThreadId(thread.id.into()), thread.stream.pid, thread.stream.tid);
        sink.define(Definition::Cache(Fact::Thread { id, pid, tid, name }));
    }
}

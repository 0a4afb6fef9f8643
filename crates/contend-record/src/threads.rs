//! The program's threads, and what the kernel's records last said of each.

use contend_trace::{Cpu, Nanos, Pid, Tid, Usage, What};
use rustc_hash::FxHashMap;

use crate::host::{read_setting, topology};
use crate::sink::Sink;

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Unknown,
    Running(Cpu),
    Runnable,
    Blocked,
}

pub struct Thread {
    pub pid: Pid,
    pub state: State,
    pub since: Nanos,
    /// The agent's slot for this thread.
    pub slot: Option<usize>,
    pub last_block: Option<Nanos>,
    /// Its last sleep was short, so it probably takes many, seen or not.
    pub dozes: bool,
    pub last_look: Nanos,
    name: String,
    last_poll: Option<Nanos>,
}

#[derive(Default)]
pub struct Threads {
    pub live: FxHashMap<Tid, Thread>,
    per_process: FxHashMap<Pid, usize>,
    /// The thread that was last on each CPU, and when it left.
    last_on: FxHashMap<Cpu, (Tid, Option<Nanos>)>,
    /// CPUs taken from a runnable thread and not yet given to another of the program's.
    taken: FxHashMap<Cpu, Nanos>,
    /// How long they have been so, in all.
    pub lost_to_others: Nanos,
}

impl Threads {
    pub fn start(&mut self, time: Nanos, pid: Pid, tid: Tid, parent: Option<Tid>, sink: &mut Sink) -> &mut Thread {
        self.live.entry(tid).or_insert_with(|| {
            sink.event(time, tid, What::Start { pid, parent });
            *self.per_process.entry(pid).or_default() += 1;
            Thread {
                pid,
                state: State::Unknown,
                since: time,
                slot: None,
                last_block: None,
                dozes: false,
                last_look: Nanos::ZERO,
                name: String::new(),
                last_poll: None,
            }
        })
    }

    /// True if that was the last thread of its process.
    pub fn end(&mut self, time: Nanos, tid: Tid, sink: &mut Sink) -> bool {
        let Some(thread) = self.live.remove(&tid) else { return false };
        sink.event(time, tid, What::End);
        self.last_on.retain(|_, (last, _)| *last != tid);
        self.per_process.entry(thread.pid).and_modify(|count| *count -= 1);
        self.count_in(thread.pid) == 0 && self.per_process.remove(&thread.pid).is_some()
    }

    /// Ends the threads of a process, but for one that goes on after an exec.
    pub fn end_process(&mut self, time: Nanos, pid: Pid, survivor: Option<Tid>, sink: &mut Sink) {
        if self.count_in(pid) > usize::from(survivor.is_some_and(|tid| self.live.contains_key(&tid))) {
            let gone: Vec<_> = self
                .live
                .iter()
                .filter(|(tid, thread)| thread.pid == pid && Some(**tid) != survivor)
                .map(|(tid, _)| *tid)
                .collect();
            gone.into_iter().for_each(|tid| _ = self.end(time, tid, sink));
        }
    }

    pub fn count_in(&self, pid: Pid) -> usize {
        self.per_process.get(&pid).copied().unwrap_or(0)
    }

    pub fn name(&mut self, time: Nanos, tid: Tid, name: String, sink: &mut Sink) {
        if let Some(thread) = self.live.get_mut(&tid).filter(|thread| thread.name != name) {
            thread.name.clone_from(&name);
            sink.event(time, tid, What::Name(name));
        }
    }

    /// False for a thread that is not the program's.
    #[inline]
    pub fn switch(&mut self, time: Nanos, tid: Tid, cpu: Cpu, state: State) -> bool {
        let Some(thread) = self.live.get_mut(&tid) else { return false };
        if thread.state == State::Blocked {
            thread.dozes = time < thread.since + Nanos::millis(1);
        }
        (thread.state, thread.since) = (state, time);
        thread.last_block = if state == State::Blocked { Some(time) } else { thread.last_block };
        self.last_on.insert(cpu, (tid, (state != State::Running(cpu)).then_some(time)));
        if state == State::Runnable {
            self.taken.insert(cpu, time);
        } else if let Some(since) = self.taken.remove(&cpu) {
            self.lost_to_others += time - since;
        }
        true
    }

    /// The CPUs on which the program has run since `time`, each with its last thread there.
    pub fn busy_cpus(&self, time: Nanos) -> impl Iterator<Item = (Cpu, Tid)> {
        self.last_on
            .iter()
            .filter(move |(_, (_, left))| left.is_none_or(|left| left >= time))
            .map(|(cpu, (tid, _))| (*cpu, *tid))
    }

    /// Asks the kernel about a few of the threads that it has not been asked about for a while.
    pub fn poll(&mut self, now: Nanos, sink: &mut Sink) {
        let pause = Nanos(now.0 / 8).clamp(Nanos::millis(60), Nanos::millis(1000));
        let is_due = |thread: &Thread| match thread.last_poll {
            None => true,
            Some(last) => now > last + pause && (thread.state != State::Blocked || thread.since > last || thread.dozes),
        };
        let mut due: Vec<_> = self
            .live
            .iter()
            .filter(|(_, thread)| is_due(thread))
            .map(|(tid, thread)| (thread.last_poll, *tid))
            .collect();
        if due.len() > 4 {
            due.select_nth_unstable(4);
        }
        for (_, tid) in due.into_iter().take(4) {
            let thread = self.live.get_mut(&tid).expect("just listed");
            thread.last_poll = Some(now);
            let (folder, is_unheard_of) =
                (format!("/proc/{}/task/{}", thread.pid.0, tid.0), thread.state == State::Unknown);
            let totals = read_setting(format!("{folder}/schedstat")).unwrap_or_default();
            if let [Ok(running), Ok(runnable), ..] = totals.split(' ').map(str::parse).collect::<Vec<_>>()[..] {
                let usage = Usage {
                    running: Nanos(running),
                    runnable: Nanos(runnable),
                    allowed_cpus: topology::allowed_cpus(Some(tid.0)),
                };
                sink.event(now, tid, What::Usage(Box::new(usage)));
            }
            if let Some(name) = is_unheard_of.then(|| read_setting(format!("{folder}/comm"))).flatten() {
                self.name(now, tid, name, sink);
            }
        }
    }
}

//! When the threads that sleep or spin come back into the schedule.

use std::time::{Duration, Instant};

use procfs::FromRead;
use procfs::process::Stat;

use super::{PATIENCE, Replay, State, Thread, turn};
use crate::translation::{Event, Moment};

/// With no expected thread arriving for this long, the rest were waiting for something else.
const LONGEST_WAIT: Duration = Duration::from_millis(10);
const NAP: Duration = Duration::from_micros(10);
/// Beyond this much, waiting in vain takes at most a fraction of the run.
const FREE_WAITING: Duration = Duration::from_millis(200);
const WAITING_SHARE: u32 = 8;

/// The threads that may be on their way back.
pub struct Expected {
    /// Spinners whose lines have been written.
    threads: Vec<usize>,
    /// Whether a wake has been replayed. Only the kernel knows whom it woke.
    pub has_woken: bool,
    since: Instant,
    /// In vain. The program needed the rest of the time anyway.
    spent: Duration,
    /// Since when no thread could run.
    stuck_since: Option<Instant>,
}

impl Expected {
    pub fn new() -> Expected {
        Expected {
            threads: Vec::new(),
            has_woken: false,
            since: Instant::now(),
            spent: Duration::ZERO,
            stuck_since: None,
        }
    }

    fn is_any(&self) -> bool {
        self.has_woken || !self.threads.is_empty()
    }
}

impl Replay {
    fn has_passed(&self, moment: Moment) -> bool {
        let thread = self.by_stream.get(&moment.stream).and_then(|&index| self.threads[index].as_ref());
        thread.is_none_or(|thread| thread.releases >= moment.count)
    }

    pub(super) fn recall_absent(&mut self) {
        self.recall(|_| true, false);
        if self.schedule.runnable() == 0 {
            self.recall(|_| true, true);
        }
        let is_stuck = self.schedule.runnable() == 0;
        self.expected.stuck_since = is_stuck.then(|| self.expected.stuck_since.unwrap_or_else(Instant::now));
    }

    /// Puts back in the schedule the absent threads that can run. With `is_stuck`, no thread is left to wait for.
    pub(super) fn recall(&mut self, wanted: fn(&State) -> bool, is_stuck: bool) {
        let mut place = 0;
        while let Some(&index) = self.absent.get(place) {
            let can_run =
                wanted(&self.thread(index).state) && self.can_run(index, is_stuck && self.schedule.runnable() == 0);
            let thread = self.thread(index);
            if can_run {
                thread.state = State::Runnable;
                let (core, is_pinned) = (thread.core, thread.is_pinned);
                self.schedule.enter(index, core, is_pinned);
                self.absent.remove(place);
            } else if wanted(&thread.state) && thread.stream.has_ended() {
                self.remove(index);
            } else {
                place += 1;
            }
        }
    }

    fn can_run(&mut self, index: usize, is_stuck: bool) -> bool {
        let Some(thread) = self.threads[index].as_mut() else { return false };
        let (runner, emulator) = (thread.runner(&self.spaces), &mut self.emulators[0]);
        let State::Spinning(spin) = &mut thread.state else {
            let (after, core) = match Event::decode(thread.words()) {
                Some((Event::Start { after, core, .. }, _)) => (after, core),
                Some((Event::Resume { after }, _)) => (after, thread.core),
                _ => return !thread.words().is_empty(),
            };
            thread.core = core;
            // Streams that wait for each other are wrong, but must not stop the program for good.
            let is_hopeless = is_stuck && self.expected.stuck_since.is_some_and(|since| since.elapsed() > PATIENCE);
            return after.is_none_or(|moment| self.has_passed(moment) || is_hopeless);
        };
        let is_stale = spin.addresses.iter().any(|&address| !emulator.holds(runner, address));
        if is_stale && !spin.is_released {
            self.expected.threads.push(index);
        }
        spin.is_released |= is_stale || self.words >= spin.released_by;
        if !spin.is_released && !is_stuck {
            return false;
        }
        let (words, passes, has_ended) = spin.skip(thread.stream.words().get(thread.read..).unwrap_or_default());
        if is_stale && !has_ended {
            turn::run_pass(&spin.pass, runner, &mut self.emulators);
        }
        self.spins += passes;
        thread.advance(words);
        has_ended
    }

    /// Gives the host time to run the threads that the replay has just let go on. They would otherwise come back
    /// whenever the host gets to them, and miss what the others do meanwhile.
    pub(super) fn await_expected(&mut self) {
        let is_due = |(index, _): (usize, u32)| self.threads[index].as_ref().is_some_and(|due| !due.words().is_empty());
        if !self.expected.is_any() || !self.schedule.next().is_some_and(is_due) {
            return;
        }
        let (start, mut threads) = (Instant::now(), std::mem::take(&mut self.expected.threads));
        let has_woken = std::mem::take(&mut self.expected.has_woken);
        if self.is_over || self.expected.spent > FREE_WAITING + (start - self.expected.since) / WAITING_SHARE {
            return;
        }
        if has_woken {
            threads.extend(
                self.absent.iter().filter(|&&index| self.threads[index].as_ref().is_some_and(Thread::is_waking)),
            );
        }
        let mut last_arrival = start;
        while !threads.is_empty() && last_arrival.elapsed() < LONGEST_WAIT {
            self.recall(|_| true, false);
            let before = threads.len();
            threads.retain(|&index| self.threads[index].as_ref().is_some_and(Thread::is_missing));
            if threads.len() < before {
                last_arrival = Instant::now();
            } else {
                std::thread::sleep(NAP);
            }
        }
        self.expected.spent += last_arrival.elapsed();
    }
}

impl Thread {
    /// Whether it has yet to say what it does next.
    fn is_missing(&self) -> bool {
        match self.state {
            State::Runnable => false,
            State::Away => self.words().is_empty(),
            State::Spinning(_) => true,
        }
    }

    fn is_waking(&self) -> bool {
        let path = || format!("/proc/{}/task/{}/stat", self.stream.pid.0, self.stream.tid.0);
        matches!(self.state, State::Away)
            && self.is_missing()
            && Stat::from_file(path()).is_ok_and(|stat| stat.state == 'R')
    }
}

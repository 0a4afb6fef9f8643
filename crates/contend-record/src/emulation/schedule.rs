//! Which thread runs next, in virtual time.
//!
//! Each emulated core has a clock, and the busy core with the lowest goes next. The host's own order would be useless:
//! it depends on how many cores the host has, and on how far the rings let each thread run ahead.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

/// How long a thread keeps a core that others are waiting for.
const TIME_SLICE: u64 = 1 << 20;

#[derive(Clone, Copy)]
struct Runnable {
    thread: usize,
    is_pinned: bool,
}

#[derive(Default)]
struct Core {
    clock: u64,
    /// The first is running.
    queue: VecDeque<Runnable>,
    slice_end: u64,
}

pub struct Schedule {
    cores: Vec<Core>,
    /// The cores that have a thread, by clock.
    busy: BinaryHeap<Reverse<(u64, u32)>>,
    runnable: usize,
    now: u64,
}

impl Schedule {
    pub fn new(cores: u32) -> Schedule {
        Schedule { cores: (0..cores).map(|_| Core::default()).collect(), busy: BinaryHeap::new(), runnable: 0, now: 0 }
    }

    pub fn now(&self) -> u64 {
        self.busy.peek().map_or(self.now, |next| next.0.0)
    }

    pub fn runnable(&self) -> usize {
        self.runnable
    }

    /// The thread and its core.
    pub fn next(&self) -> Option<(usize, u32)> {
        self.busy.peek().map(|&Reverse((_, core))| (self.cores[core as usize].queue[0].thread, core))
    }

    /// Starts a thread now, on its usual core unless that is busy and another is idle.
    pub fn enter(&mut self, thread: usize, usual: u32, is_pinned: bool) {
        let (count, now) = (self.cores.len() as u32, self.now());
        let choices = (0..if is_pinned { 1 } else { count }).map(|distance| (usual + distance) % count);
        let mut choices = choices.map(|core| (self.cores[core as usize].queue.len(), core));
        let best =
            choices.clone().find(|(load, _)| *load == 0).or_else(|| choices.by_ref().min_by_key(|(load, _)| *load));
        let number = best.map_or(0, |(_, core)| core);
        let core = &mut self.cores[number as usize];
        if core.queue.is_empty() {
            core.clock = core.clock.max(now);
            core.slice_end = core.clock + TIME_SLICE;
            self.busy.push(Reverse((core.clock, number)));
        }
        core.queue.push_back(Runnable { thread, is_pinned });
        self.runnable += 1;
    }

    /// Ends the turn of [`Schedule::next`], which stays runnable.
    pub fn pass(&mut self, cycles: u64, yields: bool) {
        let Some(mut next) = self.busy.peek_mut() else { return };
        let core = &mut self.cores[next.0.1 as usize];
        core.clock += cycles;
        next.0.0 = core.clock;
        if yields || core.clock >= core.slice_end {
            core.queue.rotate_left(1);
            core.slice_end = core.clock + TIME_SLICE;
        }
    }

    /// Ends the turn of [`Schedule::next`], which stops running. Its core may take over a thread that is waiting.
    pub fn leave(&mut self, cycles: u64) {
        let Some(Reverse((_, number))) = self.busy.pop() else { return };
        let core = &mut self.cores[number as usize];
        core.clock += cycles;
        core.slice_end = core.clock + TIME_SLICE;
        core.queue.pop_front();
        (self.now, self.runnable) = (self.now.max(core.clock), self.runnable - 1);
        if core.queue.is_empty() && self.runnable > self.busy.len() {
            let waiting = self.cores.iter_mut().find_map(|core| {
                let place = core.queue.iter().skip(1).position(|waiting| !waiting.is_pinned)?;
                core.queue.remove(place + 1)
            });
            self.cores[number as usize].queue.extend(waiting);
        }
        let core = &self.cores[number as usize];
        self.busy.extend((!core.queue.is_empty()).then_some(Reverse((core.clock, number))));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_clock_goes_next() {
        let mut schedule = Schedule::new(2);
        (0..2).for_each(|thread| schedule.enter(thread, 0, false));
        let turn = |_| {
            let (thread, _) = schedule.next().unwrap();
            schedule.pass([250, 100][thread], false);
            thread
        };
        assert_eq!((0..6).map(turn).collect::<Vec<_>>(), [0, 1, 1, 1, 0, 1]);
    }

    #[test]
    fn an_idle_core_takes_a_waiting_thread_unless_it_is_pinned() {
        for (is_pinned, core) in [(false, 0), (true, 1)] {
            let mut schedule = Schedule::new(2);
            [(0, 0), (1, 1), (2, 1)].into_iter().for_each(|(thread, core)| schedule.enter(thread, core, is_pinned));
            schedule.leave(10);
            assert_eq!(schedule.next(), Some((1, 1)));
            schedule.pass(TIME_SLICE, false);
            assert_eq!(schedule.next(), Some((2, core)));
        }
    }
}

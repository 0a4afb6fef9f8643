//! One thread's turn: its blocks go to the emulators, and its events to whatever they concern.

use contend_cache::{Emulator, Progress, Runner};

use super::{End, RING_WORDS, Replay, State, name};
use crate::emulation::spin::{self, Shape, Spin};
use crate::translation::Event;

const SYSTEM_CALL_CYCLES: u64 = 200;

impl Replay {
    /// Runs a thread for about `budget` cycles, not counting its stalls. All its cycles are added to `cycles`.
    pub(super) fn turn(&mut self, index: usize, core: u32, mut budget: u64, cycles: &mut u64) -> End {
        self.thread(index).core = core;
        loop {
            let Some(&header) = self.thread(index).words().first() else { return End::IsSilent };
            let (progress, end) = match self.emulators[0].describe(header) {
                Some((_, false)) => self.blocks(index, budget, usize::MAX, false),
                Some((length, true)) => self.maybe_spin(index, length, budget),
                None if (header as i64) < 0 => self.event(index),
                None => (Progress::default(), (!self.define(header)).then_some(End::IsGarbled)),
            };
            self.thread(index).advance(progress.words);
            self.words += progress.words as u64;
            (*cycles, budget) = (*cycles + progress.cycles + progress.stall, budget.saturating_sub(progress.cycles));
            if let Some(end) = end.or((budget == 0).then_some(End::Passes)) {
                return end;
            }
        }
    }

    fn define(&mut self, header: u64) -> bool {
        let Ok(number) = u32::try_from(header) else { return false };
        let block = self.translation.block(number).or_else(|| {
            self.poll();
            self.translation.block(number)
        });
        block.inspect(|block| self.code.define(number, block, &mut self.emulators)).is_some()
    }

    /// The first emulator decides how far they all go.
    fn blocks(&mut self, index: usize, budget: u64, most_words: usize, through_spins: bool) -> (Progress, Option<End>) {
        let (Some(thread), [first, others @ ..]) = (&self.threads[index], &mut self.emulators[..]) else {
            unreachable!()
        };
        let (runner, words) = (thread.runner(&self.spaces), thread.words());
        let progress = first.run(runner, &words[..words.len().min(most_words)], budget, through_spins);
        others.iter_mut().for_each(|emulator| _ = emulator.run(runner, &words[..progress.words], u64::MAX, true));
        (progress, (progress.words == 0).then_some(End::IsGarbled))
    }

    fn maybe_spin(&mut self, index: usize, length: usize, budget: u64) -> (Progress, Option<End>) {
        match self.spin(index) {
            Ok(spinning) => spinning,
            Err(Shape::Delays) => self.blocks(index, budget, length * 16, true),
            Err(_) => self.blocks(index, budget, length, true),
        }
    }

    /// If the thread has begun to spin, runs one pass and has it wait.
    fn spin(&mut self, index: usize) -> Result<(Progress, Option<End>), Shape> {
        let thread = self.threads[index].as_ref().filter(|_| self.by_stream.len() > 1).ok_or(Shape::Unknown)?;
        let (runner, words) = (thread.runner(&self.spaces), thread.words());
        let shape = spin::shape(words, &self.emulators[0]);
        let Shape::Waits(length) = shape else { return Err(shape) };
        let progress = run_pass(&words[..length], runner, &mut self.emulators);
        let released_by = self.words + RING_WORDS * self.schedule.runnable() as u64;
        let mut spin = Spin::new(&words[..length], &self.emulators[0], released_by);
        // In virtual time the awaited write may have come first.
        spin.is_released = spin.addresses.iter().any(|&address| self.emulators[0].has_just_regained(runner, address));
        Ok((Progress { words: length, ..progress }, Some(End::Leaves(State::Spinning(spin)))))
    }

    fn event(&mut self, index: usize) -> (Progress, Option<End>) {
        let thread = self.threads[index].as_mut().expect("it is running");
        let words = thread.stream.words().get(thread.read..).unwrap_or_default();
        let Some((event, length)) = Event::decode(words) else { return (Progress::default(), Some(End::IsGarbled)) };
        let (image, spaces, emulators) = (thread.stream.image, &mut self.spaces, &mut self.emulators[..]);
        let (mut progress, mut end) = (Progress::default(), None);
        match event {
            Event::Repeat { block, .. } | Event::Lanes { block, .. }
                if emulators[0].describe(block.into()).is_none() =>
            {
                return (progress, (!self.define(block.into())).then_some(End::IsGarbled));
            }
            Event::Repeat { times, step, record, .. } => {
                progress = on_all(emulators, |emulator| emulator.repeat(thread.runner(spaces), &record, times, step));
            }
            Event::Lanes { block, lanes } => {
                progress =
                    on_all(emulators, |emulator| emulator.scatter(thread.runner(spaces), block.into(), lanes.clone()));
            }
            Event::Allocate { address, size, caller } => {
                let range = address..address.saturating_add(size);
                spaces.allocate((image, false), range, caller, &mut self.sink, emulators);
            }
            Event::Map { range, caller } => spaces.allocate((image, true), range, caller, &mut self.sink, emulators),
            Event::Spawn { caller } => spaces.note_frames(image, thread.id, caller, &mut self.sink),
            Event::Free { address } => spaces.free(image, address, emulators),
            Event::Unmap { range } => spaces.unmap(image, range, emulators),
            Event::Start { stack, .. } => spaces.start_thread(image, thread.id, stack, emulators),
            Event::Named { name: bytes } => name(thread, Some(&bytes), &mut self.sink),
            Event::Moved { core } => {
                (thread.core, thread.is_pinned, end) = (core, true, Some(End::Leaves(State::Away)))
            }
            Event::Release => (thread.releases, end) = (thread.releases + 1, Some(End::Releases)),
            Event::Sleep => (progress.cycles, end) = (SYSTEM_CALL_CYCLES, Some(End::Leaves(State::Away))),
            Event::Yield => match self.spin(index) {
                Ok(spinning) => return spinning,
                Err(_) => (progress.cycles, end) = (SYSTEM_CALL_CYCLES, Some(End::Yields)),
            },
            Event::Resume { .. } => {}
        }
        (Progress { words: length, ..progress }, end)
    }
}

/// Returns the progress of the first.
fn on_all(emulators: &mut [Emulator], run: impl FnMut(&mut Emulator) -> Progress) -> Progress {
    emulators.iter_mut().map(run).reduce(|first, _| first).unwrap_or_default()
}

pub(super) fn run_pass(pass: &[u64], runner: Runner<'_>, emulators: &mut [Emulator]) -> Progress {
    let records: Vec<u64> = spin::records(pass, &emulators[0]).flatten().flatten().copied().collect();
    on_all(emulators, |emulator| emulator.run(runner, &records, u64::MAX, true))
}

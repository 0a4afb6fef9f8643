//! The fixed pieces of work that are timed under observation. Each takes about a millisecond.

use std::hint::black_box;

/// Branches, calls and a few hundred kilobytes of data, so that it pays for cold caches and predictors after an
/// interrupt as ordinary code does.
pub struct Mixed {
    table: Vec<u32>,
}

impl Mixed {
    pub fn new() -> Mixed {
        let mut random = fastrand::Rng::with_seed(1);
        Mixed { table: (0..1 << 17).map(|_| random.u32(..)).collect() }
    }

    pub fn run(&self) {
        let (mut state, mut sum) = (1u32, 0u32);
        for step in 0..1u32 << 17 {
            let entry = self.table[(state.wrapping_add(step) >> 3) as usize % self.table.len()];
            state = state.rotate_left(5) ^ entry;
            if entry.is_multiple_of(8) {
                sum = black_box(sum.wrapping_mul(entry));
            }
        }
        black_box((state, sum));
    }
}

/// Loads from random lines, one after another, so that every step waits for wherever its line is.
pub struct Chase {
    lines: Vec<Line>,
    /// Multiplications between two loads.
    pause: u32,
    random: fastrand::Rng,
}

/// Every line holds the same number, which the next address needs.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line(usize);

impl Chase {
    pub fn new(bytes: usize, pause: u32) -> Chase {
        Chase { lines: vec![Line(1); bytes / size_of::<Line>()], pause, random: fastrand::Rng::with_seed(1) }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.lines[..])
    }

    pub fn next_line(&mut self) -> usize {
        self.random.usize(..self.lines.len())
    }

    pub fn run(&mut self, steps: usize) {
        let step = |one: usize, _| {
            let line = self.next_line();
            (0..self.pause).fold(self.lines[line + one - 1].0, |one, _| one.wrapping_mul(one))
        };
        black_box((0..steps).fold(1, step));
    }
}

/// Faults this many fresh pages in.
pub fn fault(pages: usize) {
    let page = rustix::param::page_size();
    if let Ok(mut memory) = memmap2::MmapMut::map_anon(pages * page) {
        memory.iter_mut().step_by(page).for_each(|byte| *byte = 1);
        black_box(&memory);
    }
}

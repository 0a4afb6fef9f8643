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
        Mixed { table: (0..1 << 16).map(|_| random.u32(..)).collect() }
    }

    pub fn run(&self) {
        let (mut state, mut sum) = (1u32, 0u32);
        for step in 0..1u32 << 17 {
            let entry = self.table[(state.wrapping_add(step) >> 3) as usize % self.table.len()];
            state = state.rotate_left(5) ^ entry;
            if entry % 8 == 0 {
                sum = black_box(sum.wrapping_mul(entry));
            }
        }
        black_box((state, sum));
    }
}

/// Follows a random cycle through cache lines, so that every step waits for wherever its line is.
pub struct Chase {
    lines: Vec<Line>,
    at: usize,
}

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line(usize);

impl Chase {
    pub fn new(bytes: usize) -> Chase {
        let (count, mut random) = (bytes / size_of::<Line>(), fastrand::Rng::with_seed(1));
        let mut lines: Vec<_> = (0..count).map(Line).collect();
        // Sattolo's shuffle leaves one cycle.
        (1..count).rev().for_each(|index| lines.swap(index, random.usize(..index)));
        Chase { lines, at: 0 }
    }

    pub fn run(&mut self, steps: usize) {
        self.at = black_box((0..steps).fold(self.at, |at, _| self.lines[at].0));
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

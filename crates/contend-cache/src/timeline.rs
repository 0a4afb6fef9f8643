//! The working set and the misses over time, in a bounded number of intervals.
//!
//! Distinct lines are counted by HyperLogLog, to about 2%. Its sketches can be merged, so neighbouring intervals can.

use crate::machine::MOST_LEVELS;

const REGISTER_BITS: u32 = 12;
const REGISTERS: usize = 1 << REGISTER_BITS;
const MOST_INTERVALS: usize = 128;
const FIRST_LENGTH: u64 = 1 << 16;

#[derive(Clone)]
pub struct Sketch([u8; REGISTERS]);

impl Sketch {
    const EMPTY: Sketch = Sketch([0; REGISTERS]);

    #[inline(always)]
    pub fn add(&mut self, line: u64) {
        // One multiplication would spread consecutive lines more evenly than chance, which the estimate relies on.
        let hash = line.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let hash = (hash ^ hash >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93);
        let register = &mut self.0[(hash >> (64 - REGISTER_BITS)) as usize];
        *register = (*register).max((hash << REGISTER_BITS).leading_zeros() as u8 + 1);
    }

    fn merge(&mut self, other: &Sketch) {
        self.0.iter_mut().zip(other.0).for_each(|(own, other)| *own = other.max(*own));
    }

    fn estimate(&self) -> u64 {
        let (registers, empty) = (REGISTERS as f64, self.0.iter().filter(|&&rank| rank == 0).count());
        let harmonic: f64 = self.0.iter().map(|&rank| 0.5f64.powi(rank.into())).sum();
        let raw = 0.7213 / (1.0 + 1.079 / registers) * registers * registers / harmonic;
        let is_small = raw < 3.0 * registers && empty > 0;
        (if is_small { registers * (registers / empty as f64).ln() } else { raw }).round() as u64
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interval {
    /// In cycles since the start.
    pub end: u64,
    pub accesses: u64,
    pub misses: [u64; MOST_LEVELS],
    /// Distinct lines of the first level's size.
    pub lines: u64,
}

pub struct Timeline {
    pub sketch: Sketch,
    /// With counts since the start.
    closed: Vec<(Interval, Sketch)>,
    length: u64,
    pub due: u64,
}

impl Timeline {
    pub fn new() -> Timeline {
        Timeline { sketch: Sketch::EMPTY, closed: Vec::new(), length: FIRST_LENGTH, due: FIRST_LENGTH }
    }

    /// `totals` counts from the start of the run.
    pub fn close(&mut self, totals: Interval) {
        self.closed.push((totals, std::mem::replace(&mut self.sketch, Sketch::EMPTY)));
        if self.closed.len() == MOST_INTERVALS {
            for pair in 0..MOST_INTERVALS / 2 {
                let earlier = self.closed.remove(pair).1;
                self.closed[pair].1.merge(&earlier);
            }
            self.length *= 2;
        }
        self.due = totals.end + self.length;
    }

    /// The intervals, and the distinct lines of the whole run.
    pub fn finish(mut self) -> (Vec<Interval>, u64) {
        let mut before = Interval::default();
        let interval = |(totals, sketch): &(Interval, Sketch)| {
            self.sketch.merge(sketch);
            let before = std::mem::replace(&mut before, *totals);
            let misses = std::array::from_fn(|level| totals.misses[level] - before.misses[level]);
            Interval { end: totals.end, accesses: totals.accesses - before.accesses, misses, lines: sketch.estimate() }
        };
        (self.closed.iter().map(interval).collect(), self.sketch.estimate())
    }
}

//! Finds spin loops in a thread's records.
//!
//! How often a thread really spun says only how the host scheduled it. So all passes but the first are dropped, and
//! the thread waits, in virtual time, for a write to what it was reading.

use contend_cache::Emulator;

use crate::translation::Event;

/// In words.
const LONGEST_PASS: usize = 64;

#[derive(Debug, PartialEq, Eq)]
pub enum Shape {
    /// A pass of this many words is repeated, and looks at memory or yields.
    Waits(usize),
    /// A loop that only passes time.
    Delays,
    Unknown,
}

/// The records of a pass, without its yields. They end at any other event, and at a block that is not defined.
pub fn records<'a>(mut words: &'a [u64], emulator: &Emulator) -> impl Iterator<Item = Option<&'a [u64]>> {
    std::iter::from_fn(move || {
        let length = emulator.describe(*words.first()?).map(|(length, _)| length);
        let record = words
            .split_off(..length.or_else(|| Event::decode(words).filter(|event| event.0 == Event::Yield).map(|_| 1))?)?;
        Some(length.map(|_| record))
    })
}

pub fn shape(words: &[u64], emulator: &Emulator) -> Shape {
    let (mut length, mut waits) = (0, false);
    for record in records(words, emulator) {
        length += record.map_or(1, <[u64]>::len);
        waits |= record.is_none_or(|record| emulator.addresses(record).next().is_some());
        if length > LONGEST_PASS {
            break;
        } else if words.get(length..2 * length) == Some(&words[..length]) {
            return if waits { Shape::Waits(length) } else { Shape::Delays };
        }
    }
    Shape::Unknown
}

pub struct Spin {
    pub pass: Vec<u64>,
    /// Those that the pass reads or writes.
    pub addresses: Vec<u64>,
    /// How much of the pass had been dropped when the records ran out.
    phase: usize,
    /// Whether what it waits for may have been replayed.
    pub is_released: bool,
    /// By the time that this many words have been replayed, it must have been.
    pub released_by: u64,
}

impl Spin {
    pub fn new(pass: &[u64], emulator: &Emulator, released_by: u64) -> Spin {
        let addresses = records(pass, emulator).flatten().flat_map(|record| emulator.addresses(record)).collect();
        Spin { pass: pass.to_vec(), addresses, phase: 0, is_released: false, released_by }
    }

    /// How many words to drop, how many passes that completes, and whether the loop has ended there.
    pub fn skip(&mut self, words: &[u64]) -> (usize, u64, bool) {
        let expected = self.pass.iter().cycle().skip(self.phase);
        let same = words.iter().zip(expected).take_while(|(word, expected)| word == expected).count();
        let (passes, phase) = ((self.phase + same) / self.pass.len(), (self.phase + same) % self.pass.len());
        self.phase = phase;
        // The last, partial pass is kept whole: it may differ in the middle of a record.
        if same < words.len() {
            (same.saturating_sub(phase), passes as u64, true)
        } else {
            (same, passes as u64, false)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pass_may_be_split_between_two_batches() {
        let mut spin =
            Spin { pass: vec![7, 100, 8], addresses: Vec::new(), phase: 0, is_released: true, released_by: 0 };
        assert_eq!(spin.skip(&[7, 100, 8, 7, 100]), (5, 1, false));
        assert_eq!(spin.skip(&[8, 7, 100, 8, 7, 200, 9]), (4, 2, true));
    }
}

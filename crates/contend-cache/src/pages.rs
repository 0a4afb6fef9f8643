//! A sparse table with an entry for each line, in pages of 64 so that neighbours in memory stay neighbours.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::table::Table;

pub const PAGE_LINES: u64 = 64;

pub struct Pages<T> {
    /// The first page belongs to no line: index 0 can stand for none, and be written freely.
    pub entries: Table<T>,
    numbers: Vec<u64>,
    starts: FxHashMap<u64, u32>,
    free: Vec<u32>,
}

impl<T: Copy + Default> Pages<T> {
    pub fn new() -> Pages<T> {
        let entries = vec![T::default(); PAGE_LINES as usize].into();
        Pages { entries, numbers: vec![0], starts: FxHashMap::default(), free: Vec::new() }
    }

    #[inline]
    pub fn find(&self, line: u64) -> Option<u32> {
        Some(self.starts.get(&(line / PAGE_LINES))? + (line % PAGE_LINES) as u32)
    }

    /// The index of a line's entry, which is made if need be.
    #[inline]
    pub fn index(&mut self, line: u64) -> u32 {
        self.find(line).unwrap_or_else(|| self.add(line / PAGE_LINES) + (line % PAGE_LINES) as u32)
    }

    fn add(&mut self, number: u64) -> u32 {
        let start = self.free.pop().unwrap_or_else(|| {
            self.numbers.push(0);
            self.entries.extend([T::default(); PAGE_LINES as usize]);
            u32::try_from(self.entries.len()).expect("a cache sees fewer than 2^32 lines") - PAGE_LINES as u32
        });
        self.numbers[start as usize / PAGE_LINES as usize] = number;
        self.starts.insert(number, start);
        start
    }

    pub fn line(&self, index: u32) -> u64 {
        self.numbers[index as usize / PAGE_LINES as usize] * PAGE_LINES + u64::from(index) % PAGE_LINES
    }

    /// The entries of the pages that start among `lines`.
    pub fn within(&self, lines: &Range<u64>) -> Vec<u32> {
        let pages = self.starts.iter().filter(|(number, _)| lines.contains(&(*number * PAGE_LINES)));
        pages.flat_map(|(_, &start)| start..start + PAGE_LINES as u32).collect()
    }

    pub fn release(&mut self, lines: &Range<u64>) {
        for (_, start) in self.starts.extract_if(|number, _| lines.contains(&(number * PAGE_LINES))) {
            self.entries[start as usize..][..PAGE_LINES as usize].fill(T::default());
            self.free.push(start);
        }
    }
}

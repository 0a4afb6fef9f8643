//! Sorts more entries than memory holds: sorted runs go to a nameless file, and are merged at the end.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::thread::JoinHandle;

/// The first word is the key. Entries with equal keys keep their order.
pub type Entry = [u64; 3];
type Bytes = [[u8; 8]; 3];
/// The file, and the room that a run had.
type Written = (File, Vec<Bytes>);

const ENTRY_BYTES: usize = size_of::<Bytes>();
const RUN_ENTRIES: usize = 1 << 18;
const READ_ENTRIES: usize = 512;

pub struct Sorter {
    folder: PathBuf,
    /// Sorts and writes the last run.
    writer: Option<JoinHandle<io::Result<Written>>>,
    entries: Vec<Bytes>,
    /// Where each run lies in the file.
    runs: Vec<Range<u64>>,
}

fn key(entry: &Bytes) -> u64 {
    u64::from_ne_bytes(entry[0])
}

/// A run that is being read back.
struct Run {
    unread: Range<u64>,
    entries: Vec<Bytes>,
    next: usize,
}

impl Run {
    #[inline]
    fn peek(&mut self, file: &File) -> io::Result<Option<&Bytes>> {
        if self.next == self.entries.len() {
            let count = ((self.unread.end - self.unread.start) as usize / ENTRY_BYTES).min(READ_ENTRIES);
            self.entries.resize(count, Bytes::default());
            self.entries.shrink_to_fit();
            file.read_exact_at(self.entries.as_flattened_mut().as_flattened_mut(), self.unread.start)?;
            (self.unread.start, self.next) = (self.unread.start + (count * ENTRY_BYTES) as u64, 0);
        }
        Ok(self.entries.get(self.next))
    }
}

impl Sorter {
    pub fn new(folder: PathBuf) -> Sorter {
        Sorter { folder, writer: None, entries: Vec::new(), runs: Vec::new() }
    }

    #[inline]
    pub fn push(&mut self, entry: Entry) {
        self.entries.push(entry.map(u64::to_ne_bytes));
    }

    #[inline]
    pub fn spill(&mut self) -> io::Result<()> {
        if self.entries.len() >= RUN_ENTRIES { self.write_run() } else { Ok(()) }
    }

    fn join(&mut self) -> io::Result<Written> {
        match self.writer.take() {
            Some(writer) => writer.join().expect("sorting does not panic"),
            None => Ok((tempfile::tempfile_in(&self.folder)?, Vec::new())),
        }
    }

    fn write_run(&mut self) -> io::Result<()> {
        let (mut file, room) = self.join()?;
        let (mut entries, start) =
            (std::mem::replace(&mut self.entries, room), self.runs.last().map_or(0, |run| run.end));
        self.runs.push(start..start + size_of_val(&entries[..]) as u64);
        self.writer = Some(std::thread::Builder::new().spawn(move || {
            entries.sort_by_key(key);
            file.write_all(entries.as_flattened().as_flattened())?;
            entries.clear();
            Ok((file, entries))
        })?);
        Ok(())
    }

    pub fn drain(mut self, mut take: impl FnMut(Entry) -> io::Result<()>) -> io::Result<()> {
        self.write_run()?;
        let (file, _) = self.join()?;
        let mut runs: Vec<_> =
            self.runs.into_iter().map(|unread| Run { unread, entries: Vec::new(), next: 0 }).collect();
        let mut heads = BinaryHeap::new();
        for (index, run) in runs.iter_mut().enumerate() {
            heads.extend(run.peek(&file)?.map(|entry| Reverse((key(entry), index))));
        }
        // Runs hardly overlap, so one is followed for as long as it leads.
        while let Some(Reverse((_, index))) = heads.pop() {
            let (run, rival) = (&mut runs[index], heads.peek().map_or((u64::MAX, usize::MAX), |head| head.0));
            while let Some(entry) = run.peek(&file)? {
                if (key(entry), index) > rival {
                    heads.push(Reverse((key(entry), index)));
                    break;
                }
                take(entry.map(u64::from_ne_bytes))?;
                run.next += 1;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_runs_merge_into_one_stable_order() {
        let entries: Vec<Entry> = (0..3 * RUN_ENTRIES as u64).map(|index| [index * 7919 % 1000, index, 0]).collect();
        let (mut sorter, mut sorted) = (Sorter::new(std::env::temp_dir()), Vec::new());
        for entry in &entries {
            sorter.push(*entry);
            sorter.spill().unwrap();
        }
        let keep = |entry| {
            sorted.push(entry);
            Ok(())
        };
        sorter.drain(keep).unwrap();
        assert!(sorted.len() == entries.len() && sorted.is_sorted());
    }
}

//! Puts records in order of time. perf writes one CPU's buffer after another's, in rounds.

use std::ops::Range;

use super::Flaw;

/// Past this, the earlier half is let go even though its round has not ended.
const MOST_BYTES: usize = 192 << 20;

#[derive(Default)]
pub struct Queue {
    bytes: Vec<u8>,
    index: Vec<(u64, Range<usize>)>,
    latest: u64,
    /// The latest time of the round before. Every record up to then has now been written.
    settled: u64,
    /// How many records the last release had to keep.
    kept: usize,
}

impl Queue {
    /// A record without a time stays behind those that came before it.
    pub fn push(
        &mut self,
        time: Option<u64>,
        record: &[u8],
        take: impl FnMut(&[u8]) -> Result<(), Flaw>,
    ) -> Result<(), Flaw> {
        let time = time.unwrap_or(self.latest);
        self.latest = self.latest.max(time);
        self.index.push((time, self.bytes.len()..self.bytes.len() + record.len()));
        self.bytes.extend_from_slice(record);
        if self.bytes.len() + size_of_val(&self.index[..]) < MOST_BYTES {
            return Ok(());
        }
        let mut times: Vec<_> = self.index.iter().map(|(time, _)| *time).collect();
        let middle = *times.select_nth_unstable(self.index.len() / 2).1;
        self.release(middle, take)
    }

    pub fn end_round(&mut self, take: impl FnMut(&[u8]) -> Result<(), Flaw>) -> Result<(), Flaw> {
        let limit = std::mem::replace(&mut self.settled, self.latest);
        // Waiting until the queue has doubled keeps the work in proportion, however short the rounds.
        if self.index.len() > 2 * self.kept { self.release(limit, take) } else { Ok(()) }
    }

    /// Hands over the records up to `limit`.
    pub fn release(&mut self, limit: u64, mut take: impl FnMut(&[u8]) -> Result<(), Flaw>) -> Result<(), Flaw> {
        self.index.sort_by_key(|(time, _)| *time);
        let due = self.index.partition_point(|(time, _)| *time <= limit);
        self.index.drain(..due).try_for_each(|(_, range)| take(&self.bytes[range]))?;
        self.index.sort_unstable_by_key(|(_, range)| range.start);
        let mut end = 0;
        for (_, range) in &mut self.index {
            self.bytes.copy_within(range.clone(), end);
            *range = end..end + range.len();
            end = range.end;
        }
        self.bytes.truncate(end);
        self.kept = self.index.len();
        Ok(())
    }
}

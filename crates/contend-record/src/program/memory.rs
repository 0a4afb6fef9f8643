//! Another process's memory, through `/proc`. The handle belongs to one image: after an exec it reaches nothing.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use contend_trace::Pid;

pub struct Memory(File);

pub fn refusal(error: &io::Error) -> String {
    format!(
        "Probes: the program's code cannot be written through /proc ({error}). Run it as your own user, on a kernel without proc_mem.force_override."
    )
}

impl Memory {
    pub fn open(pid: Pid) -> io::Result<Memory> {
        File::options().read(true).write(true).open(format!("/proc/{}/mem", pid.0)).map(Memory)
    }

    pub fn read(&self, range: Range<u64>) -> Option<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.0.read_exact_at(&mut bytes, range.start).ok().map(|()| bytes)
    }

    /// As much as is there, up to `length` bytes.
    pub fn read_words(&self, start: u64, length: usize) -> Vec<u64> {
        let mut bytes = vec![0; length];
        let read = self.0.read_at(&mut bytes, start).unwrap_or(0);
        bytes[..read].as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect()
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all_at(bytes, address)
    }
}

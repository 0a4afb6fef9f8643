//! Which of the program's memory holds code, as its system calls have left it.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ops::Range;

const LONGEST_INSTRUCTION: u64 = 15;
/// A path's instructions are described by their distance from its start.
const REACH: u64 = 1 << 30;

/// Memory that has no region is private, anonymous and not executable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Region {
    pub is_executable: bool,
    pub is_writable: bool,
    pub is_shared: bool,
    /// The number under which the recorder knows the file behind it.
    pub mapping: Option<u32>,
    pub has_allocator: bool,
    pub is_vdso: bool,
}

impl Region {
    pub fn with_protection(self, protection: i32) -> Region {
        Region {
            is_executable: protection & libc::PROT_EXEC != 0,
            is_writable: protection & libc::PROT_WRITE != 0,
            ..self
        }
    }

    fn is_notable(&self) -> bool {
        self.is_executable || self.is_shared || self.mapping.is_some()
    }

    fn may_change(&self) -> bool {
        self.is_writable || self.is_shared
    }
}

/// The executable memory from which one path may be taken.
pub struct Source {
    /// Where its instructions may start.
    pub range: Range<u64>,
    readable_end: u64,
    /// It can be written without a system call.
    pub may_change: bool,
    /// For such code, the bytes from the path's start on, so that what is checked is what was translated.
    snapshot: Vec<u8>,
    pub mapping: Option<u32>,
    pub has_allocator: bool,
    pub is_vdso: bool,
}

impl Source {
    pub fn bytes(&self, range: Range<u64>) -> &[u8] {
        if self.may_change {
            return &self.snapshot[(range.start - self.range.start) as usize..(range.end - self.range.start) as usize];
        }
        // SAFETY: executable memory is kept readable, and this cannot be written.
        unsafe { std::slice::from_raw_parts(range.start as *const u8, (range.end - range.start) as usize) }
    }

    /// Enough for one instruction, if there is that much.
    pub fn bytes_from(&self, address: u64) -> &[u8] {
        self.bytes(address..self.readable_end.min(address + LONGEST_INSTRUCTION))
    }
}

#[derive(Default)]
pub struct Regions {
    /// By start, each with its end.
    all: BTreeMap<u64, (u64, Region)>,
}

impl Regions {
    fn holding(&self, address: u64) -> Option<(Range<u64>, Region)> {
        let (&start, &(end, region)) = self.all.range(..=address).next_back()?;
        (address < end).then_some((start..end, region))
    }

    pub fn at(&self, address: u64) -> Region {
        self.holding(address).map(|(_, region)| region).unwrap_or_default()
    }

    /// Takes out what lies within `range`.
    pub fn remove(&mut self, range: &Range<u64>) -> Vec<(Range<u64>, Region)> {
        for cut in [range.start, range.end] {
            if let Some((whole, region)) = self.holding(cut).filter(|(whole, _)| whole.start < cut) {
                self.all.extend([(whole.start, (cut, region)), (cut, (whole.end, region))]);
            }
        }
        self.all.extract_if(range.clone(), |_, _| true).map(|(start, (end, region))| (start..end, region)).collect()
    }

    /// `range` must be free.
    pub fn insert(&mut self, range: Range<u64>, region: Region) {
        if region.is_notable() && !range.is_empty() {
            self.all.insert(range.start, (range.end, region));
        }
    }

    /// Returns the parts whose translations no longer hold.
    pub fn protect(&mut self, range: &Range<u64>, protection: i32) -> Vec<Range<u64>> {
        let (mut done, mut changed) = (range.start, Vec::new());
        let anonymous = Region::default().with_protection(protection);
        for (part, old) in self.remove(range) {
            let new = old.with_protection(protection);
            changed.extend((old.is_executable && new != old).then(|| part.clone()));
            self.insert(std::mem::replace(&mut done, part.end)..part.start, anonymous);
            self.insert(part, new);
        }
        self.insert(done..range.end, anonymous);
        changed
    }

    pub fn source(&self, address: u64) -> Option<Source> {
        const LONGEST_CHECKED: u64 = 256;
        let executable = |address| self.holding(address).filter(|(_, region)| region.is_executable);
        let (whole, region) = executable(address)?;
        let is_near_end = whole.end - address < LONGEST_INSTRUCTION;
        let next = executable(whole.end).filter(|_| is_near_end).map(|(_, next)| next);
        let may_change = region.may_change() || next.is_some_and(|next| next.may_change());
        let mut source = Source {
            range: whole.start.max(address.saturating_sub(REACH))..whole.end.min(address + REACH),
            readable_end: whole.end + next.map_or(0, |_| LONGEST_INSTRUCTION),
            may_change: false,
            snapshot: Vec::new(),
            mapping: region.mapping,
            has_allocator: region.has_allocator,
            is_vdso: region.is_vdso,
        };
        if may_change {
            source.readable_end = source.readable_end.min(address + LONGEST_CHECKED);
            source.range = address..source.range.end.min(source.readable_end);
            source.snapshot = source.bytes(address..source.readable_end).to_vec();
            source.may_change = true;
        }
        Some(source)
    }
}

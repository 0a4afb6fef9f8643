//! The translated code of a process, which all its threads share.
//!
//! Every way into a path is a link, so a path is dropped by undoing the links to it. Its bytes stay, for threads that
//! are still inside, until the cache is full and is emptied as a whole.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering::Release;
use std::sync::atomic::{AtomicU32, AtomicU64};

use rustc_hash::FxHashMap;

use super::compile::{Link, Origin, Piece, lookup};
use super::kernel::{self, Errno, PAGE};

/// No path is longer.
const HEADROOM: u64 = 1 << 16;
const ALIGNMENT: u64 = 16;

struct Placed {
    address: u64,
    start: u64,
    origins: Box<[Origin]>,
}

/// What is known of one address of the program's.
#[derive(Default)]
struct Target {
    entry: Option<u64>,
    has_door: bool,
    /// The links that lead to `entry`.
    incoming: Vec<u32>,
}

pub struct CodeCache {
    /// The table of chains, and then code.
    pub memory: Range<u64>,
    used: u64,
    /// Code that goes on at the context's program counter.
    pub resume: u64,
    targets: FxHashMap<u64, Target>,
    links: Vec<Link>,
    /// By address.
    placed: Vec<Placed>,
    /// The starts of the paths that have instructions in each page.
    by_page: BTreeMap<u64, Vec<u64>>,
}

impl CodeCache {
    pub fn new(bytes: u64) -> Result<CodeCache, Errno> {
        let start = kernel::reserve(bytes, libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC)?;
        Ok(CodeCache::within(start..start + bytes))
    }

    fn within(memory: Range<u64>) -> CodeCache {
        let used = memory.start + 8 * lookup::CHAINS as u64;
        let (targets, links, placed, by_page) = Default::default();
        let mut cache = CodeCache { memory, used, resume: 0, targets, links, placed, by_page };
        cache.resume = cache.place(&lookup::resume(cache.table()));
        let end_of_chain = cache.place(&lookup::end_of_chain());
        (0..lookup::CHAINS).for_each(|chain| cache.chain(chain).store(end_of_chain, Release));
        cache
    }

    /// No thread may be inside.
    pub fn clear(&mut self) {
        *self = CodeCache::within(self.memory.clone());
    }

    pub fn is_full(&self) -> bool {
        self.used + HEADROOM > self.memory.end
    }

    pub fn table(&self) -> u64 {
        self.memory.start
    }

    pub fn next_address(&self) -> u64 {
        self.used
    }

    pub fn next_link(&self) -> usize {
        self.links.len()
    }

    fn chain(&self, chain: usize) -> &AtomicU64 {
        // SAFETY: the table has a word for each chain, and is never unmapped.
        unsafe { AtomicU64::from_ptr((self.table() as *mut u64).add(chain)) }
    }

    fn place(&mut self, piece: &Piece) -> u64 {
        let address = self.used;
        let bytes = piece.code.stub.link(address).expect("the compiler refers only to what is in reach");
        // SAFETY: the cache is not full, and no thread runs beyond `used`.
        unsafe { std::ptr::copy_nonoverlapping(bytes.as_ptr(), address as *mut u8, bytes.len()) };
        self.used += (bytes.len() as u64).next_multiple_of(ALIGNMENT);
        self.links.extend(piece.links.iter().map(|link| Link { field: address + link.field, ..*link }));
        address
    }

    /// Adds the path from `start`, whose instructions lie at `extents`, and returns its entry.
    pub fn add(&mut self, start: u64, piece: Piece, extents: impl Iterator<Item = Range<u64>>) -> u64 {
        let first_link = self.links.len();
        let address = self.place(&piece);
        self.placed.push(Placed { address, start, origins: piece.origins.into() });
        self.targets.entry(start).or_default().entry = Some(address + piece.entry);
        let mut pages: Vec<_> = extents.flat_map(|extent| [extent.start / PAGE, (extent.end - 1) / PAGE]).collect();
        pages.dedup();
        pages.into_iter().for_each(|page| self.by_page.entry(page).or_default().push(start));
        (first_link..self.links.len()).for_each(|link| self.connect(link));
        address + piece.entry
    }

    pub fn entry(&self, start: u64) -> Option<u64> {
        self.targets.get(&start)?.entry
    }

    pub fn link_target(&self, link: usize) -> u64 {
        self.links[link].target
    }

    /// Points a link at its target's translation, if there is one.
    pub fn connect(&mut self, link: usize) {
        let Link { field, target } = self.links[link];
        if let Some(Target { entry: Some(entry), incoming, .. }) = self.targets.get_mut(&target) {
            incoming.push(link as u32);
            redirect(field, *entry);
        }
    }

    /// Lets indirect jumps reach `start`.
    pub fn add_door(&mut self, start: u64) {
        if !std::mem::replace(&mut self.targets.entry(start).or_default().has_door, true) {
            let (chain, link) = (lookup::chain_of(start), self.links.len());
            let next_door = self.chain(chain).load(std::sync::atomic::Ordering::Relaxed);
            let door = self.place(&lookup::door(start, next_door, link));
            self.connect(link);
            self.chain(chain).store(door, Release);
        }
    }

    pub fn drop_path(&mut self, start: u64) {
        let Some(target) = self.targets.get_mut(&start) else { return };
        target.entry = None;
        for link in std::mem::take(&mut target.incoming) {
            let field = self.links[link as usize].field;
            redirect(field, field + 4);
        }
    }

    pub fn drop_range(&mut self, range: &Range<u64>) {
        let pages: Vec<_> =
            self.by_page.extract_if(range.start / PAGE..range.end.div_ceil(PAGE), |_, _| true).collect();
        pages.into_iter().flat_map(|(_, starts)| starts).for_each(|start| self.drop_path(start));
    }

    /// The program's instruction for which the code at `address` stands, and the register that is spilled there.
    pub fn origin(&self, address: u64) -> Option<(u64, Option<u8>)> {
        let placed = self.placed[..self.placed.partition_point(|placed| placed.address <= address)].last()?;
        let origin = placed.origins.iter().rfind(|origin| placed.address + u64::from(origin.offset) <= address)?;
        Some((placed.start.wrapping_add_signed(origin.distance.into()), origin.spilled))
    }
}

fn redirect(field: u64, target: u64) {
    // SAFETY: a link's displacement is aligned, so a thread that runs it sees the old target or the new.
    unsafe { AtomicU32::from_ptr(field as *mut u32) }.store(target.wrapping_sub(field + 4) as u32, Release);
}

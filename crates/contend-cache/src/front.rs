//! A first-level cache: the only kind that sees every access, and so knows which bytes of a line were used.
//!
//! A line's *stay* lasts from the miss that fetches it until it leaves. Only then is it known how much of it was used,
//! and whether a miss that another core caused was for the sake of that core's bytes.

use crate::cache::{Cache, MODIFIED};
use crate::ledger::{Charge, Class, Handoff, Ledger, ObjectId, SiteId, ThreadId, Usage};
use crate::losses::Losses;
use crate::machine::{Level, MOST_LEVELS};
use crate::pages::PAGE_LINES;
use crate::prefetch::Prefetcher;
use crate::table::Table;

pub const HINT_BITS: u32 = 13;
/// A hint is the place of a slot's first word, and so also of its stamp's first byte.
const HINT_STEP: usize = size_of::<Slot>() / size_of::<u64>();
const KNOWN_PAGES: usize = 1 << 15;
const NO_LINE: u64 = u64::MAX;
/// Other caches may have lost this line, and must learn which bytes are written.
const WATCHED: u32 = 1;
const AWAITS_VERDICT: u32 = 2;

pub type FrontId = u16;
/// The number of the cache that a front uses at each level. The first is its own.
pub type Path = [u16; MOST_LEVELS];

/// Both halves are indexed by whether an access writes.
#[derive(Clone, Copy)]
#[repr(C, align(32))]
pub struct Slot {
    /// The line; for writes, only while no other core has it.
    pub tags: [u64; 2],
    /// The bytes used, and those written since others were last told.
    pub masks: [u64; 2],
}

impl Slot {
    /// As it is after its line's first access.
    #[inline(always)]
    pub fn new(line: u64, is_own: bool, mask: u64, writes: bool) -> Slot {
        Slot { tags: [line, if is_own { line } else { NO_LINE }], masks: [mask, if writes { mask } else { 0 }] }
    }
}

const EMPTY: Slot = Slot { tags: [NO_LINE; 2], masks: [0; 2] };

#[derive(Clone, Copy, Default)]
struct Stay {
    site: SiteId,
    object: ObjectId,
    flags: u32,
}

/// A miss that another core's write caused.
#[derive(Clone, Copy, Default)]
pub struct Suspense {
    pub charge: Charge,
    /// A bit for each level that missed for this reason.
    pub levels: u8,
    /// The bytes that other cores have written.
    pub foreign: u64,
    pub handoff: Handoff,
    pub writer: ThreadId,
}

/// Where everything about one line is kept, or about the first of a page.
#[derive(Clone, Copy)]
pub struct Place {
    pub words: [u32; MOST_LEVELS],
    /// In the directory; 0 on a page that no other core has used.
    pub entry: u32,
    /// See [`crate::Objects::meaning`].
    pub meaning: u32,
}

pub struct Front {
    pub cache: Cache,
    pub path: Path,
    /// The slot in which a line with this hash was last found.
    hints: Box<[u32; 1 << HINT_BITS]>,
    /// One more than the cache has, which stays empty.
    slots: Table<Slot>,
    stays: Table<Stay>,
    suspenses: Box<[Suspense]>,
    /// A page's number plus one, and its [`Place`]. Plain numbers, so that the table starts as untouched zeroes.
    known_pages: Box<[[u32; 8]; KNOWN_PAGES]>,
    pub prefetcher: Prefetcher,
    /// The last line that missed because of another core, and the stamp of that time.
    pub last_taken: (u64, u32),
}

#[inline(always)]
fn hint(line: u64) -> usize {
    line as usize % (1 << HINT_BITS)
}

fn table<T: Clone, const N: usize>(value: T) -> Box<[T; N]> {
    vec![value; N].try_into().unwrap_or_else(|_| unreachable!("the length is N"))
}

impl Front {
    pub fn new(level: &Level, keeps_fetchers: bool, path: Path) -> Front {
        let lines = level.lines() as usize;
        Front {
            cache: Cache::new(level, keeps_fetchers),
            path,
            hints: table((lines * HINT_STEP) as u32),
            slots: vec![EMPTY; lines + 1].into(),
            stays: vec![Stay::default(); lines].into(),
            suspenses: vec![Suspense::default(); lines].into(),
            known_pages: table([0; 8]),
            prefetcher: Prefetcher::new(),
            last_taken: (NO_LINE, 0),
        }
    }

    /// The slot of a line, if an access needs nothing more than a mark and a touch.
    #[inline(always)]
    pub fn hit(&self, line: u64, writes: bool) -> Option<usize> {
        let slot = self.hints[hint(line)] as usize / HINT_STEP;
        (self.slots[slot].tags[usize::from(writes)] == line).then_some(slot)
    }

    /// Every hint stands for a slot, which has a stamp.
    #[inline(always)]
    pub fn tables(&mut self) -> (&[u32; 1 << HINT_BITS], &mut [Slot], &mut Cache) {
        (&self.hints, &mut self.slots, &mut self.cache)
    }

    #[inline(always)]
    pub fn mark(&mut self, slot: usize, mask: u64, writes: bool) {
        self.slots[slot].masks[usize::from(writes)] |= mask;
    }

    #[inline(always)]
    pub fn point_at(&mut self, slot: usize, line: u64) {
        self.hints[hint(line)] = (slot * HINT_STEP) as u32;
    }

    /// The next access to each line will not be a plain hit, and so will be noticed.
    pub fn drop_hints(&mut self) {
        self.hints.fill((self.stays.len() * HINT_STEP) as u32);
    }

    #[inline(always)]
    pub fn known_place(&self, line: u64) -> Option<Place> {
        let (page, offset) = (line / PAGE_LINES, (line % PAGE_LINES) as u32);
        let [low, high, entry, meaning, words @ ..] = self.known_pages[page as usize % KNOWN_PAGES];
        (u64::from(low) | u64::from(high) << 32 == page + 1).then(|| Place {
            words: words.map(|word| word + offset),
            entry: if entry == 0 { 0 } else { entry + offset },
            meaning,
        })
    }

    /// Only where all levels have lines of 64 bytes, so that they and the objects have the same pages.
    pub fn know_place(&mut self, line: u64, place: Place) {
        let (page, first) = (line / PAGE_LINES, |index: u32| index - index % PAGE_LINES as u32);
        let (key, [a, b, c, d]) = (page + 1, place.words.map(first));
        self.known_pages[page as usize % KNOWN_PAGES] =
            [key as u32, (key >> 32) as u32, first(place.entry), place.meaning, a, b, c, d];
    }

    pub fn forget_places(&mut self, pages: std::ops::Range<u64>) {
        for page in pages.take(KNOWN_PAGES) {
            // A write would make the untouched part of the table real.
            let known = &mut self.known_pages[page as usize % KNOWN_PAGES];
            if known[..2] != [0; 2] {
                *known = [0; 8];
            }
        }
    }

    /// Puts a line in the place of the slot's present one, whose usage it returns. Its own is charged to `charge`.
    #[inline(always)]
    pub fn replace(
        &mut self,
        slot: usize,
        new: Slot,
        word: u32,
        charge: Charge,
        books: (&mut Ledger, &mut Losses),
    ) -> Usage {
        let (flags, usage) = self.end_stay(slot, books);
        self.cache.displace(slot, flags);
        self.stays[slot] = Stay { site: charge.site, object: charge.object, flags: self.cache.fill(slot, word) };
        self.slots[slot] = new;
        usage
    }

    #[inline(always)]
    pub fn allow_writes(&mut self, slot: usize) {
        let tags = &mut self.slots[slot].tags;
        tags[1] = tags[0];
    }

    pub fn watch(&mut self, slot: usize) {
        self.stays[slot].flags |= WATCHED;
    }

    pub fn suspend(&mut self, slot: usize, suspense: Suspense) {
        self.stays[slot].flags |= AWAITS_VERDICT;
        self.suspenses[slot] = suspense;
    }

    /// Another core is about to use the line.
    pub fn forbid_writes(&mut self, slot: usize, losses: &mut Losses) {
        self.publish(slot, losses);
        self.stays[slot].flags = self.stays[slot].flags & AWAITS_VERDICT | self.modified_flag(slot);
        let Slot { tags, masks } = self.slots[slot];
        self.slots[slot] = Slot { tags: [tags[0], NO_LINE], masks: [masks[0] | masks[1], 0] };
    }

    fn publish(&self, slot: usize, losses: &mut Losses) {
        let Slot { tags: [line, _], masks: [_, written] } = self.slots[slot];
        if self.stays[slot].flags & WATCHED != 0 && written != 0 {
            losses.note_written(line, written, &self.path);
        }
    }

    #[inline(always)]
    fn modified_flag(&self, slot: usize) -> u32 {
        self.stays[slot].flags & MODIFIED | (u32::from(self.slots[slot].masks[1] != 0) * MODIFIED)
    }

    pub fn is_modified(&self, line: u64) -> bool {
        let Some(word) = self.cache.words.find(line) else { return false };
        let flags =
            self.cache.slot(word).map_or(self.cache.words.entries[word as usize], |slot| self.modified_flag(slot));
        flags & MODIFIED != 0
    }

    /// Writes to the line must have been forbidden.
    pub fn clean(&mut self, line: u64) {
        let Some(word) = self.cache.words.find(line) else { return };
        match self.cache.slot(word) {
            Some(slot) => self.stays[slot].flags &= !MODIFIED,
            None => self.cache.words.entries[word as usize] &= !MODIFIED,
        }
    }

    /// The bytes that other cores wrote, if this stay has used none of them.
    pub fn unused_foreign(&self, slot: usize) -> u64 {
        let ([read, written], foreign) = (self.slots[slot].masks, self.suspenses[slot].foreign);
        if self.stays[slot].flags & AWAITS_VERDICT != 0 && (read | written) & foreign == 0 { foreign } else { 0 }
    }

    /// Returns the flags for the line's word, and what the ledger is yet to be told.
    #[inline(always)]
    fn end_stay(&mut self, slot: usize, (ledger, losses): (&mut Ledger, &mut Losses)) -> (u32, Usage) {
        if self.stays[slot].flags & (WATCHED | AWAITS_VERDICT) != 0 {
            self.end_shared_stay(slot, ledger, losses);
        }
        let (Stay { site, object, .. }, [read, written]) = (self.stays[slot], self.slots[slot].masks);
        (self.modified_flag(slot), Usage { site, object, bits: (read | written).count_ones() })
    }

    #[cold]
    #[inline(never)]
    fn end_shared_stay(&self, slot: usize, ledger: &mut Ledger, losses: &mut Losses) {
        self.publish(slot, losses);
        let ([read, written], suspense) = (self.slots[slot].masks, &self.suspenses[slot]);
        if self.stays[slot].flags & AWAITS_VERDICT != 0 && suspense.levels != 0 {
            let class = if (read | written) & suspense.foreign != 0 { Class::TrueSharing } else { Class::FalseSharing };
            ledger.verdict(suspense.charge, suspense.levels, class, suspense.handoff, suspense.writer);
        }
    }

    pub fn vacate(&mut self, slot: usize, (ledger, losses): (&mut Ledger, &mut Losses)) {
        let (flags, usage) = self.end_stay(slot, (ledger, losses));
        ledger.usage(usage);
        self.cache.vacate(slot, flags);
        (self.slots[slot], self.stays[slot]) = (EMPTY, Stay::default());
    }

    /// Ends the stays of these lines.
    pub fn flush(&mut self, lines: &std::ops::Range<u64>, ledger: &mut Ledger, losses: &mut Losses) {
        for slot in 0..self.stays.len() {
            if lines.contains(&self.slots[slot].tags[0]) {
                self.vacate(slot, (ledger, losses));
            }
        }
    }
}

//! Which cores may have a unit. It only spares searches: whatever it allows, the caches themselves are asked.
//!
//! Most pages are only ever used by one core, and have no entries.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::front::FrontId;
use crate::pages::{PAGE_LINES, Pages};

/// The front that last wrote a unit, and three flags.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Entry(u16);

impl Entry {
    /// No cache off the owner's path has the unit.
    pub const SOLE: u16 = 1 << 13;
    /// The owner may have it modified.
    pub const MODIFIED: u16 = 1 << 14;
    /// Some cache may have lost it.
    pub const LOSSES: u16 = 1 << 15;

    pub fn owned_by(front: FrontId) -> Entry {
        Entry(front | Entry::SOLE | Entry::MODIFIED)
    }

    pub fn owner(self) -> FrontId {
        self.0 & (Entry::SOLE - 1)
    }

    pub fn has(self, flags: u16) -> bool {
        self.0 & flags != 0
    }

    pub fn set(&mut self, flag: u16, is_on: bool) {
        self.0 = if is_on { self.0 | flag } else { self.0 & !flag };
    }

    /// Anyone may read it without disturbing another.
    pub fn is_calm(self) -> bool {
        !self.has(Entry::SOLE | Entry::MODIFIED | Entry::LOSSES)
    }
}

enum Users {
    One(FrontId),
    /// Sorted.
    Many(Box<[FrontId]>),
}

pub struct Directory {
    users: FxHashMap<u64, Users>,
    pub units: Pages<Entry>,
}

impl Directory {
    pub fn new() -> Directory {
        Directory { users: FxHashMap::default(), units: Pages::new() }
    }

    /// The index of a unit's entry, or 0; and the front that had the page to itself until now, if any.
    pub fn join(&mut self, unit: u64, front: FrontId) -> (u32, Option<FrontId>) {
        let users = self.users.entry(unit / PAGE_LINES).or_insert(Users::One(front));
        let (others, first) = match users {
            Users::One(only) if *only == front => return (0, None),
            Users::Many(all) if all.binary_search(&front).is_ok() => return (self.units.index(unit), None),
            Users::One(only) => (std::slice::from_ref(only), Some(*only)),
            Users::Many(all) => (&all[..], None),
        };
        let mut all = [others, &[front]].concat();
        all.sort_unstable();
        *users = Users::Many(all.into());
        if let Some(first) = first {
            let start = self.units.index(unit - unit % PAGE_LINES) as usize;
            self.units.entries[start..][..PAGE_LINES as usize].fill(Entry::owned_by(first));
        }
        (self.units.index(unit), first)
    }

    /// The fronts that have used a unit's page.
    pub fn users(&self, unit: u64) -> &[FrontId] {
        match self.users.get(&(unit / PAGE_LINES)) {
            Some(Users::One(only)) => std::slice::from_ref(only),
            Some(Users::Many(all)) => all,
            None => &[],
        }
    }

    pub fn forget(&mut self, units: &Range<u64>) {
        self.users.retain(|page, _| !units.contains(&(page * PAGE_LINES)));
        self.units.release(units);
    }
}

//! The allocations that the agent reported, kept so that a contended address can be traced to one.

use std::collections::BTreeMap;
use std::rc::Rc;

use contend_trace::Nanos;

use crate::agent::CallSite;

/// Past this many, freed objects are dropped, and then small ones are no longer taken.
const CAPACITY: usize = 16 * 1024;

#[derive(Clone)]
pub struct Allocation {
    pub start: u64,
    pub size: u64,
    pub site: Option<Rc<CallSite>>,
    pub made: Nanos,
    pub freed: Option<Nanos>,
}

#[derive(Default)]
pub struct Heap {
    by_start: BTreeMap<u64, Allocation>,
    since_sweep: usize,
}

impl Heap {
    pub fn allocate(&mut self, allocation: Allocation) {
        self.since_sweep += 1;
        if self.by_start.len() >= CAPACITY && self.since_sweep >= CAPACITY / 4 {
            self.by_start.retain(|_, old| old.freed.is_none());
            self.since_sweep = 0;
        }
        let end = allocation.start.saturating_add(allocation.size.max(1));
        while let Some((&start, _)) = self
            .by_start
            .range(..end)
            .next_back()
            .filter(|(start, old)| start.saturating_add(old.size.max(1)) > allocation.start)
        {
            self.by_start.remove(&start);
        }
        if self.by_start.len() < if allocation.size < 4096 { CAPACITY } else { 2 * CAPACITY } {
            self.by_start.insert(allocation.start, allocation);
        }
    }

    pub fn free(&mut self, start: u64, time: Nanos) {
        if let Some(allocation) = self.by_start.get_mut(&start).filter(|allocation| allocation.made <= time) {
            allocation.freed.get_or_insert(time);
        }
    }

    pub fn at(&self, address: u64, time: Nanos) -> Option<&Allocation> {
        let (_, found) = self.by_start.range(..=address).next_back()?;
        (address - found.start < found.size && found.made <= time && found.freed.is_none_or(|freed| time <= freed))
            .then_some(found)
    }
}

//! Stands in for CPUs in a file whose switch records name none: a thread takes the lowest number that is free.

use std::collections::BTreeSet;

use contend_trace::{Cpu, Tid};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Lanes {
    taken: FxHashMap<Tid, Cpu>,
    free: BTreeSet<Cpu>,
}

impl Lanes {
    pub fn enter(&mut self, tid: Tid) -> Cpu {
        let fresh = Cpu(self.taken.len() as u32);
        *self.taken.entry(tid).or_insert_with(|| self.free.pop_first().unwrap_or(fresh))
    }

    pub fn leave(&mut self, tid: Tid) -> Cpu {
        let lane = self.enter(tid);
        self.taken.remove(&tid);
        self.free.insert(lane);
        lane
    }
}

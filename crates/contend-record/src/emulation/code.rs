//! Numbers the program's instructions and functions for the emulators.
//!
//! A site is a place in a file, so every process that runs the file adds to the same counts.

use std::ops::Range;
use std::sync::Arc;

use contend_cache::{Access, Block, Emulator, Kind, RoutineId, SiteId};
use contend_symbols::FileAddr;
use contend_trace::ModuleId;
use rustc_hash::FxHashMap;

use crate::program::Mapping;
use crate::translation::{self, CodeMapping};

/// Any other instruction takes one. This is fitted to measured hand-offs, like the length of a turn.
const ATOMIC_CYCLES: usize = 52;
const PAUSE_CYCLES: usize = 60;

/// What an instruction does to memory, in the order of [`contend_trace::cache::Result::Code`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Role {
    /// One that also writes the place counts here, as it does for cachegrind.
    Reads,
    Writes,
    Runs,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Spot {
    /// None for generated code, all of which is one spot.
    pub module: Option<ModuleId>,
    pub offset: u64,
}

const GENERATED: Spot = Spot { module: None, offset: 0 };

#[derive(Clone, Copy)]
pub struct Site {
    pub spot: Spot,
    pub role: Role,
    pub routine: RoutineId,
}

pub struct Code {
    pub sites: Vec<Site>,
    site_ids: FxHashMap<(Spot, Role), SiteId>,
    /// Where each starts.
    pub routines: Vec<Spot>,
    routine_ids: FxHashMap<Spot, RoutineId>,
    last_routine: (Option<ModuleId>, Range<u64>, RoutineId),
    /// By the address of the translator's description, which is kept alive so that no other can have it.
    mappings: FxHashMap<*const CodeMapping, (Arc<CodeMapping>, Mapping)>,
    with_fetches: bool,
}

impl Code {
    pub fn new(with_fetches: bool) -> Code {
        let (site_ids, routine_ids, last_routine, mappings) = Default::default();
        let sites = vec![Site { spot: GENERATED, role: Role::Reads, routine: 0 }];
        Code { sites, site_ids, routines: vec![GENERATED], routine_ids, last_routine, mappings, with_fetches }
    }

    pub fn map(&mut self, described: Arc<CodeMapping>, mapping: Mapping) {
        self.mappings.insert(Arc::as_ptr(&described), (described, mapping));
    }

    pub fn drop_unused_mappings(&mut self) {
        self.mappings.retain(|_, (described, _)| Arc::strong_count(described) > 1);
    }

    pub fn define(&mut self, number: u32, block: &translation::Block, emulators: &mut [Emulator]) {
        let mapping = block.mapping.as_ref().and_then(|mapping| self.mappings.get(&Arc::as_ptr(mapping)));
        let mapping = mapping.map(|(_, mapping)| mapping.clone());
        let (mut accesses, mut data) = (Vec::with_capacity(block.accesses.len()), block.accesses.iter().peekable());
        let with_fetches = self.with_fetches;
        for instruction in &block.instructions {
            let mut site = |role| self.site(mapping.as_ref(), instruction.address, role, emulators);
            if with_fetches {
                // The record's first word is the block's number.
                let (offset, size) = (instruction.address.wrapping_sub(number.into()), instruction.length.into());
                accesses.push(Access { word: 0, offset, size, kind: Kind::Fetch, site: site(Role::Runs) });
            }
            while let Some(access) = data.next_if(|access| access.instruction == instruction.address) {
                let (kind, role) = match access.kind {
                    translation::Kind::Read => (Kind::Read, Role::Reads),
                    translation::Kind::Modify => (Kind::Write, Role::Reads),
                    translation::Kind::Write => (Kind::Write, Role::Writes),
                };
                accesses.push(Access {
                    word: access.word,
                    offset: access.offset,
                    size: access.size,
                    kind,
                    site: site(role),
                });
            }
        }
        let atomics = block.accesses.iter().filter(|access| access.atomic).count();
        let cycles = block.instructions.len() + atomics * ATOMIC_CYCLES + usize::from(block.pauses) * PAUSE_CYCLES;
        let block = Block {
            words: block.words as u16,
            cycles: cycles.max(1) as u16,
            may_spin: block.pauses || block.spins,
            accesses,
        };
        emulators.iter_mut().for_each(|emulator| emulator.define(number, &block));
    }

    fn site(&mut self, mapping: Option<&Mapping>, address: u64, role: Role, emulators: &mut [Emulator]) -> SiteId {
        let spot = mapping
            .map_or(GENERATED, |mapping| Spot { module: Some(mapping.module.id), offset: mapping.in_file(address).0 });
        let fresh = self.sites.len() as SiteId;
        let site = *self.site_ids.entry((spot, role)).or_insert(fresh);
        if site == fresh {
            let routine = self.routine(mapping, spot);
            self.sites.push(Site { spot, role, routine });
            emulators.iter_mut().for_each(|emulator| emulator.add_site(site, routine));
        }
        site
    }

    /// Code that belongs to no known function is one routine for each module.
    fn routine(&mut self, mapping: Option<&Mapping>, spot: Spot) -> RoutineId {
        if self.last_routine.0 != spot.module || !self.last_routine.1.contains(&spot.offset) {
            let function = mapping.and_then(|mapping| mapping.binary()?.function_at(FileAddr(spot.offset)));
            let range = function.map_or(0..0, |function| function.start.0..function.end.0);
            let start = Spot { offset: range.start, ..spot };
            let routine = *self.routine_ids.entry(start).or_insert_with(|| {
                self.routines.push(start);
                self.routines.len() as RoutineId - 1
            });
            self.last_routine = (spot.module, range, routine);
        }
        self.last_routine.2
    }
}

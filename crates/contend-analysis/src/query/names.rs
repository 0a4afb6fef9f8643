//! The names of blocks and stacks, each worked out once.

use std::cell::OnceCell;

use contend_trace::{BlockId, LocationId, Scheduler, StackId, sampling};
use rustc_hash::FxHashMap;

use crate::Place;
use crate::catalog::Catalog;
use crate::site::Sites;

pub struct Stack {
    /// In the user's own code, if the stack reaches it.
    pub place: Place,
    /// Innermost first, with inlined functions.
    pub functions: Vec<String>,
}

pub struct Names<'a> {
    pub catalog: &'a Catalog,
    sites: Sites<'a>,
    blocks: FxHashMap<BlockId, String>,
    stacks: FxHashMap<StackId, OnceCell<Stack>>,
    samplers: FxHashMap<sampling::SamplerId, &'a str>,
}

impl<'a> Names<'a> {
    pub fn new(catalog: &'a Catalog) -> Names<'a> {
        let sites = Sites::new(catalog);
        let functions = catalog.blocks.iter().filter_map(|(id, block)| Some((*id, sites.function(block.location)?)));
        let spans = catalog.spans.iter().filter_map(|(id, label)| Some((*id, catalog.label_name(*label)?.into())));
        let blocks = functions.chain(spans).collect();
        let samplers = catalog.sampling.iter().filter_map(|fact| match fact {
            sampling::Fact::Sampler(id, sampler) => Some((*id, sampler.event.as_str())),
            _ => None,
        });
        let stacks = catalog.stack_ids().map(|id| (id, OnceCell::new())).collect();
        Names { catalog, sites, blocks, stacks, samplers: samplers.collect() }
    }

    /// A span's name, or the function that the block is or lies in.
    #[inline]
    pub fn block(&self, id: BlockId) -> Option<&str> {
        self.blocks.get(&id).map(String::as_str)
    }

    pub fn blocks(&self) -> impl Iterator<Item = (BlockId, &str)> {
        self.blocks.iter().map(|(id, name)| (*id, name.as_str()))
    }

    pub fn sampler(&self, id: sampling::SamplerId) -> Option<&str> {
        self.samplers.get(&id).copied()
    }

    /// The inlined functions at a location, and then the real one.
    pub fn functions_at(&self, id: LocationId) -> Vec<String> {
        let inlined = self.catalog.frames(id).split_last().map_or(&[][..], |(_, inlined)| inlined);
        inlined.iter().filter_map(|frame| frame.function.clone()).chain(self.sites.function(id)).collect()
    }

    pub fn stack(&self, id: StackId) -> Option<&Stack> {
        Some(self.stacks.get(&id)?.get_or_init(|| {
            let locations = self.catalog.stack(id);
            let functions = locations.iter().flat_map(|location| self.functions_at(*location)).collect();
            Stack { place: self.sites.read(locations).place, functions }
        }))
    }

    pub fn scheduler(scheduler: Scheduler) -> &'static str {
        match scheduler {
            Scheduler::Marked => "marked",
            Scheduler::Fiber => "fiber",
            Scheduler::Tokio => "tokio",
            Scheduler::OpenMp => "openmp",
        }
    }
}

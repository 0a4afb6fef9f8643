//! The names of blocks and stacks, each worked out once.

use std::cell::OnceCell;

use contend_trace::{ArgumentType, BlockId, LabelId, LocationId, MAX_ARGUMENTS, Scheduler, StackId, sampling};
use rustc_hash::FxHashMap;

use super::{Field, Value};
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
        let ids = catalog.blocks.keys().chain(catalog.spans.keys());
        let blocks = ids.filter_map(|id| Some((*id, sites.block(*id)?))).collect();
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

    /// Those of an instant marker, by their names and types.
    #[inline]
    pub fn arguments(&self, label: LabelId, bits: [u64; MAX_ARGUMENTS]) -> impl Iterator<Item = Field<'a>> + use<'a> {
        let catalog = self.catalog;
        let value = move |bits: u64, kind: ArgumentType| match kind {
            ArgumentType::Unsigned => Value::Unsigned(bits),
            ArgumentType::Signed => Value::Signed(bits as i64),
            ArgumentType::Float => Value::Float(f64::from_bits(bits)),
            ArgumentType::Bool => Value::Bool(bits != 0),
            ArgumentType::Pointer => Value::Address(bits),
            ArgumentType::Text => {
                let text = catalog.label_name(LabelId(bits as u32));
                text.map_or(Value::Nested(serde_json::Value::Null), |text| Value::Text(text.into()))
            }
        };
        let types = catalog.labels.get(&label).map_or(&[][..], |label| &label.arguments);
        types.iter().zip(bits).map(move |((name, kind), bits)| (name.into(), value(bits, *kind)))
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

//! The functions of one module, and the jumps that cross from one into another.

use std::ops::Range;

use iced_x86::{Instruction, Mnemonic, OpKind};

use super::listing::{Listing, decoder};
use super::padding::filler_in;
use crate::range_set::RangeSet;
use crate::{Image, Skip};

/// A longer stretch between two functions is another section, and not code that lacks a description.
const MAX_GAP: u64 = 1 << 16;
const MAX_PARTS: usize = 16;

/// A function, or a part of one that the compiler put elsewhere.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Body {
    pub range: Range<u64>,
    pub landing_pads: Vec<u64>,
    /// A cold part, which is not entered by a call.
    pub is_fragment: bool,
}

pub struct Module<'a> {
    image: &'a Image<'a>,
    bodies: &'a [Body],
    /// Sorted (target, source) pairs: code that names an address outside its own body, other than a function's start.
    crossings: Vec<(u64, u64)>,
}

/// A function with its cold parts.
pub struct Whole {
    pub listing: Listing,
    pub padding: RangeSet,
}

impl<'a> Module<'a> {
    pub fn scan(image: &'a Image<'a>, bodies: &'a [Body]) -> Self {
        let mut module = Self { image, bodies, crossings: Vec::new() };
        let code = bodies.first().map_or(0, |first| first.range.start)..bodies.last().map_or(0, |last| last.range.end);
        let starts: Vec<_> = bodies.iter().filter(|body| !body.is_fragment).map(|body| body.range.start).collect();
        let mut instruction = Instruction::default();
        for (index, body) in bodies.iter().enumerate() {
            let gap = Some(module.gap_after(index)).filter(|gap| gap.end.saturating_sub(gap.start) <= MAX_GAP);
            for range in [body.range.clone()].into_iter().chain(gap) {
                let mut decoder = decoder(image.bytes(range.clone()).unwrap_or_default(), range.start);
                while decoder.can_decode() {
                    decoder.decode_out(&mut instruction);
                    let target = if instruction.op0_kind() == OpKind::NearBranch64 {
                        instruction.near_branch64()
                    } else if instruction.mnemonic() == Mnemonic::Lea && instruction.is_ip_rel_memory_operand() {
                        instruction.ip_rel_memory_address()
                    } else {
                        continue;
                    };
                    if !range.contains(&target) && code.contains(&target) && starts.binary_search(&target).is_err() {
                        module.crossings.push((target, instruction.ip()));
                    }
                }
            }
        }
        module.crossings.sort_unstable();
        module
    }

    /// Decodes the function at `index`, with every part that it continues in.
    pub fn whole(&self, index: usize) -> Result<Whole, Skip> {
        let body = self.bodies.get(index).ok_or(Skip::NoCode)?;
        if body.is_fragment {
            return Err(Skip::Fragment);
        }
        let mut parts = vec![index];
        loop {
            let listing = self.decode(&parts, body.range.start)?;
            let known = parts.len();
            let pads = parts.iter().flat_map(|&part| &self.bodies[part].landing_pads).map(|&pad| (pad, true));
            // With a frame still on the stack, a jump is no tail call, whatever its target is said to be.
            let jumps = listing.jumps_out().filter(|&(source, _)| listing.ops[source].reached);
            let jumps =
                jumps.map(|(source, target)| (target, listing.ops[source].depth.is_some_and(|depth| depth > 0)));
            let continues =
                |(target, has_frame)| self.body_at(target).filter(|&part| has_frame || self.bodies[part].is_fragment);
            let more: Vec<_> = jumps.chain(pads).filter_map(continues).collect();
            parts.extend(more);
            parts.sort_unstable();
            parts.dedup();
            if parts.len() > MAX_PARTS {
                return Err(Skip::UnusualExit);
            } else if parts.len() == known {
                let padding = self.padding(&listing, &parts);
                return Ok(Whole { listing, padding });
            }
        }
    }

    fn decode(&self, parts: &[usize], entry: u64) -> Result<Listing, Skip> {
        let ranges: Vec<_> = parts.iter().map(|&part| self.bodies[part].range.clone()).collect();
        let overlaps =
            |part: usize| self.bodies.get(part + 1).is_some_and(|next| next.range.start < self.bodies[part].range.end);
        let is_sorted = ranges.windows(2).all(|pair| pair[0].end <= pair[1].start);
        if !is_sorted || parts.iter().any(|&part| overlaps(part) || part.checked_sub(1).is_some_and(overlaps)) {
            return Err(Skip::Overlapping);
        }
        let pads: Vec<_> = parts.iter().flat_map(|&part| self.bodies[part].landing_pads.iter().copied()).collect();
        let crossings = ranges.iter().flat_map(|range| self.crossings_into(range));
        let foreign = crossings.filter(|(_, source)| !ranges.iter().any(|range| range.contains(source)));
        let others =
            parts.iter().map(|&part| &self.bodies[part]).filter(|body| !body.is_fragment && body.range.start != entry);
        let side_entries = foreign.map(|&(target, _)| target).chain(others.map(|body| body.range.start)).collect();
        Listing::decode(self.image, &ranges, entry, &pads, |_| side_entries)
    }

    fn padding(&self, listing: &Listing, parts: &[usize]) -> RangeSet {
        let behind = parts.iter().filter_map(|&part| {
            let gap = self.gap_after(part);
            let last = listing.index_around(gap.start.checked_sub(1)?)?;
            Some(filler_in(self.image, gap))
                .filter(|filler| !listing.runs_off(last) && self.crossings_into(filler).is_empty())
        });
        listing.inner_padding().chain(behind).collect()
    }

    fn crossings_into(&self, range: &Range<u64>) -> &[(u64, u64)] {
        let onward = &self.crossings[self.crossings.partition_point(|&(target, _)| target < range.start)..];
        &onward[..onward.partition_point(|&(target, _)| target < range.end)]
    }

    fn gap_after(&self, index: usize) -> Range<u64> {
        let end = self.bodies[index].range.end;
        end..self.bodies.get(index + 1).map_or(end.saturating_add(15) & !15, |next| next.range.start)
    }

    fn body_at(&self, address: u64) -> Option<usize> {
        let index = self.bodies.partition_point(|body| body.range.start <= address).checked_sub(1)?;
        self.bodies[index].range.contains(&address).then_some(index)
    }
}

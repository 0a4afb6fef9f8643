//! Picks the blocks worth probing, from recent samples.

use std::collections::VecDeque;

use contend_trace::Tid;
use rustc_hash::FxHashMap;

use crate::program::{Image, ImageId, Program};

const REMEMBERED: usize = 240;
const LEAST_SAMPLES: usize = 16;
const FRAMES: usize = 4;
const MOST_SPOTS: usize = 14;
const MOST_IMAGES: usize = 16;

/// A function, or one of its loops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Spot {
    pub function: u64,
    pub cycle: Option<usize>,
}

#[derive(Default)]
pub struct Heat {
    /// The innermost frames outside the runtime libraries; zero where there are none.
    samples: VecDeque<(ImageId, [u64; FRAMES])>,
    /// Without samples: the blocks that strips were seen in, with the greatest share of a thread that each had.
    found: FxHashMap<(ImageId, Spot), f64>,
    chosen: Vec<(ImageId, Vec<Spot>)>,
    since_choice: usize,
    /// Which of the latest samples were in no chosen block, one bit each.
    strangers: u32,
    /// Which of each thread's latest samples looked like cache misses, one bit each.
    roaming: FxHashMap<Tid, u32>,
}

impl Heat {
    /// False if the program seems to have moved on to other code.
    pub fn add(&mut self, image: &Image, frames: impl Iterator<Item = u64>) -> bool {
        let mut own =
            frames.filter(|address| image.mapping(*address).is_some_and(|mapping| !mapping.module.is_runtime));
        let frames = [(); FRAMES].map(|()| own.next().unwrap_or(0));
        if self.samples.len() == REMEMBERED {
            self.samples.pop_front();
        }
        self.samples.push_back((image.id, frames));
        self.since_choice += 1;
        let Some((_, spots)) = self.chosen.iter().find(|(id, _)| *id == image.id) else { return true };
        let is_known = frames
            .iter()
            .take(2)
            .filter_map(|address| image.function_range(*address))
            .any(|function| spots.iter().any(|spot| spot.function == function.start));
        self.strangers = self.strangers << 1 | u32::from(!is_known);
        let has_moved_on = (self.strangers & 0xfff).count_ones() >= 10;
        if has_moved_on {
            self.forget_the_past();
        }
        !has_moved_on
    }

    /// Lets the next choice rest on the latest samples only.
    pub fn forget_the_past(&mut self) {
        self.samples.drain(..self.samples.len().saturating_sub(2 * LEAST_SAMPLES));
        (self.strangers, self.since_choice) = (0, self.since_choice.max(LEAST_SAMPLES / 2));
    }

    pub fn note_roaming(&mut self, tid: Tid, is_roaming: bool) {
        if self.roaming.len() > REMEMBERED {
            self.roaming.clear();
        }
        let latest = self.roaming.entry(tid).or_default();
        *latest = *latest << 1 | u32::from(is_roaming);
    }

    /// Whether a thread spends most of its time waiting for memory.
    pub fn is_roaming(&self, tid: Tid) -> bool {
        self.roaming.get(&tid).is_some_and(|latest| latest.count_ones() >= 22)
    }

    pub fn add_spot(&mut self, image: ImageId, spot: Spot, share: f64) {
        self.found.entry((image, spot)).and_modify(|old| *old = (*old + share) / 2.0).or_insert(share);
        self.since_choice = usize::MAX / 2;
    }

    pub fn hottest(&mut self, program: &mut Program) -> Vec<(ImageId, Vec<Spot>)> {
        if self.since_choice >= LEAST_SAMPLES {
            self.since_choice = 0;
            let mut ranked: Vec<_> = self.weigh(program).into_iter().filter(|(_, weight)| *weight >= 1.0).collect();
            ranked.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
            self.chosen.clear();
            for ((image, spot), _) in ranked {
                match self.chosen.iter().position(|(id, _)| *id == image) {
                    Some(index) if self.chosen[index].1.len() < MOST_SPOTS => self.chosen[index].1.push(spot),
                    None if self.chosen.len() < MOST_IMAGES => self.chosen.push((image, vec![spot])),
                    _ => {}
                }
            }
        }
        self.chosen.retain(|(id, _)| {
            program.images.get(id).is_some_and(|image| image.ended.is_none() && image.slot.is_some())
        });
        self.chosen.clone()
    }

    /// A weight of 1 is worth probing: 2% of the samples in the block itself, or 8% in and under it.
    fn weigh(&self, program: &mut Program) -> FxHashMap<(ImageId, Spot), f64> {
        let mut by_function = FxHashMap::<(ImageId, u64), FxHashMap<u64, f64>>::default();
        let unit = 1.0 / (self.samples.len() as f64 * 0.02).max(2.0);
        for (id, frames) in &self.samples {
            let Some(image) = program.images.get(id) else { continue };
            for (depth, &address) in frames.iter().enumerate() {
                let Some(function) = image.function_range(address) else { continue };
                *by_function.entry((*id, function.start)).or_default().entry(address).or_default() +=
                    if depth == 0 { unit } else { unit / 4.0 };
            }
        }
        let mut weights: FxHashMap<_, _> = self.found.iter().map(|(key, share)| (*key, share / 0.02)).collect();
        for ((id, start), addresses) in
            by_function.into_iter().filter(|(_, addresses)| addresses.values().sum::<f64>() >= 1.0)
        {
            let Some(function) = program.images.get_mut(&id).and_then(|image| image.function(start)) else { continue };
            for (address, weight) in addresses {
                let working = |cycle: &usize| function.loops()[*cycle].spin.is_none();
                let cycles = std::iter::successors(function.loop_at(address), |&cycle| function.loops()[cycle].parent)
                    .filter(working);
                // The block around a short loop can stand in for it, at a fraction of the disturbance.
                for (cycle, part) in cycles.map(Some).chain([None]).zip([1.0, 0.3]) {
                    *weights.entry((id, Spot { function: start, cycle })).or_default() += weight * part;
                }
            }
        }
        weights
    }
}

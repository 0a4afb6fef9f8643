//! Finds hot code where the kernel gives no samples, by probing the program's blocks a batch at a time and seeing
//! which run. It starts from the threads' start routines and works outwards, since related code is linked together.

use contend_trace::Nanos;
use rustc_hash::FxHashMap;

use super::heat::Spot;
use crate::program::{Image, ImageId};
use crate::scene::Scene;

const BATCH: usize = 96;
/// Each probe that has ever been in keeps a page or two of the program's memory.
const MOST_FUNCTIONS: usize = 2048;
/// These come at once, since nothing else can be learnt before them.
const URGENT_BATCHES: u32 = 8;

#[derive(Default)]
pub struct Search {
    /// Each image's functions, in the order to try them, and how far it has got.
    queues: FxHashMap<ImageId, (Vec<u64>, usize)>,
    batches: u32,
    not_before: Nanos,
}

fn functions_to_try(image: &Image) -> Vec<u64> {
    let near = image.patches.start_routine;
    let is_candidate = |mapping: &&crate::program::Mapping| {
        !mapping.module.is_runtime
            && (mapping.range.contains(&near)
                || image.program.as_ref().is_some_and(|program| program.id == mapping.module.id))
    };
    let mut ranked = Vec::new();
    for mapping in image.mappings().filter(is_candidate) {
        for function in mapping
            .binary()
            .map_or(&[][..], |binary| binary.functions())
            .iter()
            .filter(|function| !function.is_fragment)
        {
            let is_standard = function
                .symbol
                .as_ref()
                .is_some_and(|name| ["3std", "4core", "5alloc", "_ZNSt"].iter().any(|part| name.contains(part)));
            let start = mapping.at_runtime(function.range.clone()).start;
            ranked.push((
                is_standard
                    && !function
                        .symbol
                        .as_ref()
                        .is_some_and(|name| name.contains("short_backtrace") || name.contains("_M_run")),
                start.abs_diff(near),
                start,
            ));
        }
    }
    ranked.sort_unstable();
    ranked.into_iter().take(MOST_FUNCTIONS).map(|(.., start)| start).collect()
}

impl Search {
    pub fn next_batch(&mut self, scene: &mut Scene) -> Option<Vec<(ImageId, Vec<Spot>)>> {
        if scene.has_kernel_records
            || scene.now < self.not_before
            || (self.batches >= URGENT_BATCHES && scene.budget.is_overdrawn())
        {
            return None;
        }
        self.queues.retain(|id, _| scene.program.images.contains_key(id));
        let busy = scene
            .program
            .images
            .values_mut()
            .filter(|image| image.ended.is_none() && scene.threads.count_in(image.pid) > 1);
        let image = fastrand::choice(busy.collect::<Vec<_>>())?;
        let (queue, next) = self.queues.entry(image.id).or_insert_with(|| (functions_to_try(image), 0));
        let mut spots = Vec::new();
        while let Some(&start) = queue.get(*next).filter(|_| spots.len() < BATCH) {
            *next += 1;
            let Some(function) = image.function(start) else { continue };
            let cycles = function
                .loops()
                .iter()
                .enumerate()
                .filter(|(_, cycle)| cycle.spin.is_none())
                .map(|(index, _)| Some(index));
            spots.extend(cycles.chain([None]).map(|cycle| Spot { function: start, cycle }));
        }
        self.batches += 1;
        let is_done = *next == queue.len();
        *next %= queue.len().max(1);
        // It goes round again, ever more slowly, in case the program moves on to other code.
        self.not_before = if is_done || self.batches >= URGENT_BATCHES {
            scene.now + Nanos(scene.now.0 / 2).min(Nanos::millis(1000))
        } else {
            scene.now
        };
        Some(vec![(image.id, spots)])
    }
}

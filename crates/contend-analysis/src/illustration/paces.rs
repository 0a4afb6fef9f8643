//! The time per pass of every strip that counts towards a solo score.

use std::collections::BTreeMap;

use contend_trace::{BlockId, BlockKind, Tid};

use super::{Contrast, Distribution};
use crate::cause::Evidence;
use crate::statistics::ratio;

const MOST_KEPT: usize = 4096;
const MOST_CONTRASTS: usize = 24;
/// Fewer strips than this show no distribution.
const LEAST_STRIPS: u64 = 8;

/// By stratum and thread: beside the others, and alone.
#[derive(Default)]
pub struct Paces(BTreeMap<(usize, Tid), [Distribution; 2]>);

impl Paces {
    pub fn add(&mut self, tid: Tid, stratum: usize, is_solo: bool, time: f64, passes: f64) {
        if self.0.len() < MOST_KEPT || self.0.contains_key(&(stratum, tid)) {
            self.0.entry((stratum, tid)).or_default()[usize::from(is_solo)].add(time / passes, passes, time);
        }
    }
}

/// For each block, its busiest stratum: passes in other company do other work, and cannot share a picture.
pub fn contrasts(evidence: &Evidence<'_>, is_wanted: impl Fn(BlockId, Tid) -> bool) -> Vec<Contrast> {
    let windows = &evidence.tally.windows;
    let mut strata = BTreeMap::<usize, [Distribution; 2]>::new();
    for (&(stratum, tid), [beside, alone]) in windows.paces.iter().flat_map(|paces| &paces.0) {
        if beside.readings > 0 && alone.readings > 0 && is_wanted(windows.strata[stratum].block, tid) {
            let [all_beside, all_alone] = strata.entry(stratum).or_default();
            all_beside.merge(beside, 1.0);
            // Threads may differ in their work, so each has the same number of passes on both sides.
            all_alone.merge(alone, ratio(beside.count, alone.count));
        }
    }
    let mut ranked: Vec<_> =
        strata.into_iter().filter(|(_, sides)| sides.iter().all(|side| side.readings >= LEAST_STRIPS)).collect();
    ranked.sort_by(|a, b| b.1[0].time.total_cmp(&a.1[0].time));
    let mut shown = rustc_hash::FxHashSet::default();
    let contrast = |(stratum, [beside, alone]): (usize, [Distribution; 2])| {
        let id = Some(windows.strata[stratum].block).filter(|id| shown.insert(*id))?;
        let block = evidence.tally.catalog.blocks.get(&id)?;
        let unit = if block.kind == BlockKind::Loop { "pass" } else { "call" };
        Some(Contrast { place: evidence.sites.read(&[block.location]).place, unit, alone: Some(alone), beside })
    };
    ranked.into_iter().filter_map(contrast).take(MOST_CONTRASTS).collect()
}

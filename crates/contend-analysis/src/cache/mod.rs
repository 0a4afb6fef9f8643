//! The results of cache emulation, in the user's names, ranked by the cycles that they stall.

mod advice;
mod cost;
mod document;
mod findings;
mod naming;
mod tables;

use std::collections::BTreeMap;

use contend_trace::cache::{Fact, Result};
use contend_trace::{Damage, Definition};

pub use advice::bytes;
pub use document::*;

use crate::catalog::Catalog;
use naming::{Known, Naming};

#[derive(Default)]
pub struct Analysis {
    pub catalog: Catalog,
    known: Known,
    by_machine: BTreeMap<u8, Vec<Result>>,
    validation: Vec<Validation>,
    spin_passes: u64,
}

fn share(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

/// A damaged recording may hold any numbers.
fn sum(parts: impl IntoIterator<Item = u64>) -> u64 {
    parts.into_iter().fold(0, u64::saturating_add)
}

impl Analysis {
    pub fn define(&mut self, definition: Definition) {
        match definition {
            Definition::Cache(Fact::Object(id, object)) => _ = self.known.objects.insert(id, object),
            Definition::Cache(Fact::Thread { id, pid, tid, name }) => {
                _ = self.known.threads.insert(id, (pid, tid, name))
            }
            Definition::Cache(Fact::Of(machine, result)) => self.by_machine.entry(machine).or_default().push(result),
            Definition::Cache(Fact::Validation { event, emulated, measured }) => {
                let ratio = measured.and_then(|measured| share(emulated, measured));
                self.validation.push(Validation { event, emulated, measured, ratio });
            }
            Definition::Cache(Fact::Spins(passes)) => self.spin_passes = passes,
            other => self.catalog.define(other),
        }
    }

    /// None if the recording has no results of emulation.
    pub fn report(&self, damage: Damage) -> Option<Report> {
        let naming = Naming::new(&self.catalog, &self.known);
        let mut emulations = self.by_machine.values().filter_map(|results| tables::emulation(results, &naming));
        let mut missing = self.catalog.missing.clone();
        if damage.chunks > 0 || self.catalog.summary.is_none() {
            missing.push("Part of the results: the recording is damaged or cut short, so counts are too low.".into());
        }
        Some(Report {
            version: 1,
            program: self.catalog.program.clone(),
            wall_ns: self.catalog.summary.as_ref().map(|summary| summary.wall.0),
            emulation: emulations.next()?,
            compared: emulations.collect(),
            validation: self.validation.clone(),
            spin_passes: self.spin_passes,
            missing,
            sources: self.catalog.sources.clone(),
        })
    }
}

//! Reads the samples of chosen events out of a recording, with their names resolved.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use contend_analysis::catalog::Catalog;
use contend_trace::sampling::{Chosen, Event, Fact};
use contend_trace::{Item, What};

use crate::events::items;

pub struct Row {
    pub tid: u32,
    pub thread: Option<String>,
    /// On the clock of the file that was imported.
    pub time: u64,
    pub event: String,
    pub module: Option<String>,
    /// Innermost first.
    pub functions: Vec<String>,
    pub depth: usize,
    pub chosen: Chosen,
}

pub fn data(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/sampling/data").join(format!("perf.data.{name}"))
}

pub fn rows(trace: &Path) -> Vec<Row> {
    let (mut catalog, mut names, mut samples) = (Catalog::default(), HashMap::new(), Vec::new());
    for item in items(trace) {
        match item {
            Item::Definition(definition) => catalog.define(definition),
            Item::Event(event) => match event.what {
                What::Name(name) => _ = names.insert(event.tid, name),
                What::Sampling(sample) => {
                    samples.push((event.time, event.tid, names.get(&event.tid).cloned(), *sample))
                }
                _ => {}
            },
            Item::Gap => panic!("the recording has a gap"),
        }
    }
    let origin =
        catalog.sampling.iter().find_map(|fact| if let Fact::Origin(time) = fact { Some(*time) } else { None });
    let row = |(time, tid, thread, Event::Sample(chosen)): (contend_trace::Nanos, contend_trace::Tid, _, _)| {
        let event = catalog.sampling.iter().find_map(|fact| match fact {
            Fact::Sampler(id, sampler) if *id == chosen.sampler => Some(sampler.event.clone()),
            _ => None,
        });
        let stack = catalog.stack(chosen.sample.stack);
        Row {
            tid: tid.0,
            thread,
            time: origin.unwrap_or(0) + time.0,
            event: event.expect("the sampler is defined"),
            module: stack.first().and_then(|leaf| catalog.module_of(*leaf)).map(|module| module.name.clone()),
            functions: stack.iter().filter_map(|location| catalog.frames(*location).last()?.function.clone()).collect(),
            depth: stack.len(),
            chosen,
        }
    };
    samples.into_iter().map(row).collect()
}

//! Looks inside a recording, for what the report does not show.

use contend_trace::{Item, Nanos, Reader, What};
use std::fs::File;
use std::path::Path;

pub fn items(trace: &Path) -> impl Iterator<Item = Item> + use<> {
    let reader = Reader::new(File::open(trace).expect("the recording exists")).expect("the recording opens");
    reader.map(|item| item.expect("the recording can be read"))
}

pub fn events(trace: &Path) -> impl Iterator<Item = What> + use<> {
    items(trace).filter_map(|item| if let Item::Event(event) = item { Some(event.what) } else { None })
}

pub fn holds(trace: &Path) -> Vec<Nanos> {
    events(trace).filter_map(|what| if let What::Hold { length } = what { Some(length) } else { None }).collect()
}

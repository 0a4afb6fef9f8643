//! Trace files in memory.

use contend_trace::{Damage, Event, Item, Nanos, Reader, Tid, What, Writer};

pub fn random_items(seed: u64, most_bytes: usize) -> Vec<Item> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut bytes = vec![0; random.usize(..most_bytes)];
    random.fill(&mut bytes);
    crate::nonsense::items(&bytes)
}

pub fn hold(time: u64, tid: u32) -> Event {
    Event { time: Nanos(time), tid: Tid(tid), what: What::Hold { length: Nanos(time) } }
}

/// Events must be in order. A gap ends a chunk.
pub fn write(items: &[Item]) -> Vec<u8> {
    Writer::new(Vec::new()).unwrap().items(items.to_vec()).unwrap()
}

pub fn read(file: &[u8]) -> (Vec<Item>, Damage) {
    let mut reader = Reader::new(file).unwrap();
    (reader.by_ref().map(Result::unwrap).collect(), reader.damage())
}

pub fn events(items: &[Item]) -> Vec<Event> {
    items.iter().filter_map(|item| if let Item::Event(event) = item { Some(event.clone()) } else { None }).collect()
}

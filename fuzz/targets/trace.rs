//! A trace that is damaged under its checksums and over them, through the reader and the analysis.

#![no_main]

#[path = "../../crates/contend-trace/tests/trace/forgery.rs"]
mod forgery;
#[path = "../../crates/contend-trace/tests/trace/nonsense.rs"]
mod nonsense;

use contend_trace::{Item, Nanos, Reader, Writer};

/// Each three bytes are a place and its new value.
fn damage(bytes: &mut [u8], edits: &[u8]) {
    for &[low, high, value] in edits.as_chunks().0 {
        if let Some(byte) = bytes.get_mut(usize::from(u16::from_le_bytes([low, high]) % 4096)) {
            *byte = value;
        }
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((edits, script)) = bytes.split_first_chunk::<96>() else { return };
    let whole = Writer::new(Vec::new()).unwrap().items(nonsense::items(script)).unwrap();
    let mut file = forgery::HEADER.to_vec();
    for (_, mut content) in forgery::contents(&whole) {
        damage(&mut content, &edits[6..]);
        file.extend(forgery::chunk(&content));
    }
    damage(&mut file, &edits[..6]);
    let Ok(mut reader) = Reader::new(&file[..]) else { return };
    let (mut analysis, mut now) = (contend_analysis::Analysis::default(), Nanos::ZERO);
    for item in reader.by_ref().map(Result::unwrap) {
        if let Item::Event(event) = &item {
            assert!(std::mem::replace(&mut now, event.time) <= event.time);
        }
        analysis.take(item);
    }
    analysis.finish(reader.damage());
});

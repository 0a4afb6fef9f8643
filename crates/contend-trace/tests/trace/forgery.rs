//! Writes the file format by hand, so that any content can be given a valid checksum.

pub const HEADER: &[u8] = b"CONTEND\0TRC\n\x01\0\0\0";

pub fn chunk(content: &[u8]) -> Vec<u8> {
    let packed = lz4_flex::block::compress(content);
    let lengths = [packed.len(), content.len()].map(|length| (length as u32).to_le_bytes()).concat();
    let sum = crc32fast::hash(&[&lengths[..], &packed].concat());
    [b"CHNK", &lengths[..], &sum.to_le_bytes(), &packed].concat()
}

/// Where each chunk of an undamaged file starts, and its content.
pub fn contents(file: &[u8]) -> Vec<(usize, Vec<u8>)> {
    let field = |at: usize| u32::from_le_bytes(file[at..at + 4].try_into().unwrap()) as usize;
    let (mut start, mut all) = (HEADER.len(), Vec::new());
    while start < file.len() {
        let end = start + 16 + field(start + 4);
        all.push((start, lz4_flex::block::decompress(&file[start + 16..end], field(start + 8)).unwrap()));
        start = end;
    }
    all
}

//! The framing of the file: a header, then chunks that each stand alone.
//!
//! A chunk is the mark, the packed length, the unpacked length and a CRC-32 of both lengths and the packed bytes, each
//! in four bytes, low byte first; then an LZ4 block.

use std::io::{self, Read};

pub const MAGIC: &[u8; 12] = b"CONTEND\0TRC\n";
pub const VERSION: u32 = 1;
pub const MAX_CHUNK_BYTES: usize = 16 << 20;
const MARK: &[u8; 4] = b"CHNK";

pub fn pack(content: &[u8], chunk: &mut Vec<u8>) {
    chunk.resize(16 + lz4_flex::block::get_maximum_output_size(content.len()), 0);
    let packed = lz4_flex::compress_into(content, &mut chunk[16..]).expect("room for the worst case");
    chunk.truncate(16 + packed);
    chunk[..4].copy_from_slice(MARK);
    chunk[4..8].copy_from_slice(&(packed as u32).to_le_bytes());
    chunk[8..12].copy_from_slice(&(content.len() as u32).to_le_bytes());
    let sum = checksum(&chunk[4..12], &chunk[16..]);
    chunk[12..16].copy_from_slice(&sum.to_le_bytes());
}

fn checksum(lengths: &[u8], packed: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(lengths);
    hasher.update(packed);
    hasher.finalize()
}

pub enum Unpacked {
    Content,
    /// This chunk is damaged, but the next may be whole.
    Damaged,
    /// Nothing further can be read.
    Broken,
    End,
}

/// Reads the next chunk into `content`. `packed` is scratch space.
pub fn unpack(input: &mut impl Read, packed: &mut Vec<u8>, content: &mut Vec<u8>) -> io::Result<Unpacked> {
    let mut read = |length: usize, into: &mut Vec<u8>| {
        into.clear();
        input.by_ref().take(length as u64).read_to_end(into)
    };
    read(16, packed)?;
    let Ok(header) = <[u8; 16]>::try_from(&packed[..]) else {
        return Ok(if packed.is_empty() { Unpacked::End } else { Unpacked::Broken });
    };
    let [_, packed_length, length, sum] = std::array::from_fn(|field| u32::from_le_bytes(header.as_chunks().0[field]));
    let (packed_length, length) = (packed_length as usize, length as usize);
    if !header.starts_with(MARK) || packed_length > 2 * MAX_CHUNK_BYTES || read(packed_length, packed)? < packed_length
    {
        return Ok(Unpacked::Broken);
    }
    // LZ4 cannot shrink anything to less than a 255th.
    if length > MAX_CHUNK_BYTES.min(packed_length * 255) || checksum(&header[4..12], packed) != sum {
        return Ok(Unpacked::Damaged);
    }
    content.resize(length, 0);
    Ok(if lz4_flex::decompress_into(packed, content).is_ok_and(|got| got == length) {
        Unpacked::Content
    } else {
        Unpacked::Damaged
    })
}

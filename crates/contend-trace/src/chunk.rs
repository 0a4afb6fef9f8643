//! The framing of the file: a header, then chunks that each stand alone.
//!
//! A chunk is the mark, the packed length, the unpacked length and a CRC-32 of both lengths and the packed bytes, each
//! in four bytes, low byte first; then an LZ4 block.

use std::io::{self, Read};

pub const MAGIC: &[u8; 12] = b"CONTEND\0TRC\n";
pub const VERSION: u32 = 1;
pub const MAX_CHUNK_BYTES: usize = 16 << 20;
/// The writer ends a chunk with the record that takes its definitions and bodies to this size.
pub const FULL_BYTES: usize = 256 << 10;
const HEADER_BYTES: usize = 16;
const MARK: &[u8; 4] = b"CHNK";

pub fn pack(content: &[u8], chunk: &mut Vec<u8>) {
    chunk.resize(16 + lz4_flex::block::get_maximum_output_size(content.len()), 0);
    let packed = lz4_flex::block::compress_into(content, &mut chunk[16..]).expect("room for the worst case");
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

/// Reads chunks one after another. After a damaged header it goes on at the next plausible one, and reads no byte twice.
#[derive(Default)]
pub struct Unpacker {
    /// The next chunk's header, if a search has already read it.
    header: Vec<u8>,
    packed: Vec<u8>,
}

/// Reads until `bytes` has `length` of them, and says whether the input had enough.
fn fill(input: &mut impl Read, bytes: &mut Vec<u8>, length: usize) -> io::Result<bool> {
    input.take((length - bytes.len()) as u64).read_to_end(bytes)?;
    Ok(bytes.len() == length)
}

/// The packed length, the unpacked length and the checksum, if the header could be one that [`pack`] wrote.
fn fields(header: &[u8]) -> Option<(usize, usize, u32)> {
    let &[packed, length, sum] = header.strip_prefix(MARK)?.as_chunks().0 else { return None };
    let [packed, length] = [packed, length].map(|field| u32::from_le_bytes(field) as usize);
    // LZ4 cannot shrink anything to less than a 255th.
    let is_possible =
        length <= MAX_CHUNK_BYTES.min(packed * 255) && packed <= lz4_flex::block::get_maximum_output_size(length);
    is_possible.then_some((packed, length, u32::from_le_bytes(sum)))
}

impl Unpacker {
    /// Reads the next chunk into `content`.
    pub fn unpack(&mut self, input: &mut impl Read, content: &mut Vec<u8>) -> io::Result<Unpacked> {
        if !fill(input, &mut self.header, HEADER_BYTES)? {
            return Ok(if self.header.is_empty() { Unpacked::End } else { Unpacked::Broken });
        }
        let Some((packed_length, length, sum)) = fields(&self.header) else { return self.find_header(input) };
        self.packed.clear();
        if !fill(input, &mut self.packed, packed_length)? {
            return Ok(Unpacked::Broken);
        }
        let is_intact = checksum(&self.header[4..12], &self.packed) == sum && {
            content.resize(length, 0);
            lz4_flex::block::decompress_into(&self.packed, content).is_ok_and(|got| got == length)
        };
        self.header.clear();
        Ok(if is_intact { Unpacked::Content } else { Unpacked::Damaged })
    }

    fn find_header(&mut self, input: &mut impl Read) -> io::Result<Unpacked> {
        while fields(&self.header).is_none() {
            let next = (1..HEADER_BYTES).find(|&at| self.header[at] == MARK[0]).unwrap_or(HEADER_BYTES);
            self.header.drain(..next);
            if !fill(input, &mut self.header, HEADER_BYTES)? {
                return Ok(Unpacked::Broken);
            }
        }
        Ok(Unpacked::Damaged)
    }
}

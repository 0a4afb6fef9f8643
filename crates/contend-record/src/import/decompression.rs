//! The records inside those that `perf record -z` writes: one Zstandard frame, cut anywhere, and never ended.

use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use super::Flaw;
use crate::perf::record::{HEADER_BYTES, Header};

const DAMAGED: Flaw = Flaw::Damaged("its compressed records do not decompress");
/// The highest level's.
const LARGEST_WINDOW: u64 = 128 << 20;
const BLOCK_HEADER_BYTES: usize = 3;
/// The decoder holds a window's worth back until it meets such a block.
const EMPTY_LAST_BLOCK: [u8; BLOCK_HEADER_BYTES] = [1, 0, 0];

#[derive(Default)]
pub struct Decompressor {
    decoder: Option<FrameDecoder>,
    input: Vec<u8>,
    output: Vec<u8>,
    /// How much of `output` has been handed over.
    taken: usize,
    /// It has ended, with a whole block.
    is_whole: bool,
}

impl Decompressor {
    pub fn feed(&mut self, bytes: &[u8]) {
        self.input.extend_from_slice(bytes);
    }

    pub fn is_used(&self) -> bool {
        self.decoder.is_some()
    }

    /// Says that nothing more will be fed. True if the last block is not whole: perf never writes the rest of one that
    /// overflows its last record.
    pub fn end(&mut self) -> bool {
        self.is_whole = std::mem::take(&mut self.input).is_empty();
        if self.decoder.as_ref().is_some_and(|decoder| !decoder.is_finished()) {
            self.feed(&EMPTY_LAST_BLOCK);
        }
        !self.is_whole
    }

    /// Puts the next record in `record`, if a whole one has come.
    pub fn next(&mut self, record: &mut Vec<u8>) -> Result<bool, Flaw> {
        loop {
            let rest = &self.output[self.taken..];
            match Header::of(rest).map(|header| header.size) {
                Some(..HEADER_BYTES) => return Err(DAMAGED),
                Some(size) if size <= rest.len() => {
                    rest[..size].clone_into(record);
                    self.taken += size;
                    return Ok(true);
                }
                _ if self.decode_block()? => {}
                _ if self.is_whole && self.taken < self.output.len() => {
                    return Err(Flaw::Cut("its compressed records"));
                }
                _ => return Ok(false),
            }
        }
    }

    /// One block at a time, so that a small input cannot ask for much memory at once.
    fn decode_block(&mut self) -> Result<bool, Flaw> {
        const REPEATED_BYTE: usize = 1;
        let mut input = &self.input[..];
        let Some(&[low, middle, high]) = input.first_chunk() else { return Ok(false) };
        let decoder = self.decoder.get_or_insert_with(FrameDecoder::new);
        if decoder.is_finished() {
            decoder.set_max_window_size(LARGEST_WINDOW);
            decoder.reset(&mut input).map_err(|_| DAMAGED)?;
        } else {
            let header = u32::from_le_bytes([low, middle, high, 0]) as usize;
            if input.len() < BLOCK_HEADER_BYTES + if header >> 1 & 3 == REPEATED_BYTE { 1 } else { header >> 3 } {
                return Ok(false);
            }
            decoder.decode_blocks(&mut input, BlockDecodingStrategy::UptoBlocks(1)).map_err(|_| DAMAGED)?;
            self.output.drain(..std::mem::take(&mut self.taken));
            decoder.collect_to_writer(&mut self.output)?;
        }
        self.input.drain(..self.input.len() - input.len());
        Ok(true)
    }
}

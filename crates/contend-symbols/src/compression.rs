//! The contents of debug sections, which may be compressed.
//!
//! A section's header is not trusted for an allocation: memory grows only with the data really produced.

use std::io::Read;

use gimli::{EndianReader, LittleEndian};

use crate::elf::Elf;
use crate::image::Image;

/// Part of a section. It keeps the section alive, so that parsed units need no lifetime.
pub(crate) type Reader = EndianReader<LittleEndian, Image>;

const ZLIB: u32 = 1;
const ZSTD: u32 = 2;

/// The most that deflate can achieve. Real debug sections shrink about tenfold.
const MAX_RATIO: usize = 1032;

pub(crate) fn empty_reader() -> Reader {
    Reader::new(Vec::new().into(), LittleEndian)
}

/// The section `name` (`.debug_info`), or its GNU-compressed form (`.zdebug_info`).
pub(crate) fn read_section(elf: &Elf, name: &str) -> Option<Reader> {
    let bytes = if let Some(section) = elf.section(name) {
        let data = elf.data(&section.offsets)?;
        if !section.is_compressed {
            let start = section.offsets.start as usize;
            return Some(Reader::new(elf.image.clone(), LittleEndian).range(start..start + data.len()));
        }
        let word = |at: usize| Some(u32::from_le_bytes(*data.get(at..)?.first_chunk()?));
        let (size, header_size) = match elf.is_64_bit {
            true => (u64::from(word(8)?) | u64::from(word(12)?) << 32, 24),
            false => (u64::from(word(4)?), 12),
        };
        decompress(word(0)?, data.get(header_size..)?, size)?
    } else {
        let data = elf.section_data(&name.replacen('.', ".z", 1))?;
        let (size, stream) = data.strip_prefix(b"ZLIB")?.split_first_chunk()?;
        decompress(ZLIB, stream, u64::from_be_bytes(*size))?
    };
    Some(Reader::new(bytes.into(), LittleEndian))
}

fn decompress(format: u32, mut stream: &[u8], size: u64) -> Option<Vec<u8>> {
    let size = usize::try_from(size).ok().filter(|size| size / MAX_RATIO <= stream.len())?;
    let mut bytes = Vec::new();
    match format {
        ZLIB => bytes = miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(stream, size).ok()?,
        // Linkers that compress in parallel write one frame per shard.
        ZSTD => {
            while bytes.len() < size {
                let frame = ruzstd::decoding::StreamingDecoder::new(&mut stream).ok()?;
                frame.take((size - bytes.len()) as u64).read_to_end(&mut bytes).ok()?;
            }
        }
        _ => return None,
    }
    (bytes.len() == size).then_some(bytes)
}

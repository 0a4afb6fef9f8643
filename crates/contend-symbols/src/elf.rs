//! The headers of an ELF file, 32- or 64-bit, in one form.
//!
//! Only the file and program headers must be sound: a file without usable section headers still runs.

use std::ops::Range;
use std::path::Path;

use object::read::elf::{Dyn, FileHeader, NoteIterator, ProgramHeader, SectionHeader, Sym};
use object::{Endianness, elf};

use crate::Error;
use crate::image::Image;

type Elf32 = elf::FileHeader32<Endianness>;
type Elf64 = elf::FileHeader64<Endianness>;

pub(crate) struct Elf {
    pub image: Image,
    pub endian: Endianness,
    pub is_64_bit: bool,
    pub machine: elf::Machine,
    pub file_type: elf::FileType,
    pub segments: Vec<Segment>,
    pub sections: Vec<Section>,
    section_names: usize,
    pub build_id: Option<Vec<u8>>,
}

pub(crate) struct Segment {
    pub kind: elf::ProgramType,
    pub is_executable: bool,
    pub is_writable: bool,
    pub addresses: Range<u64>,
    pub offsets: Range<u64>,
}

pub(crate) struct Section {
    name: u32,
    link: u32,
    pub kind: elf::SectionType,
    pub is_compressed: bool,
    pub addresses: Range<u64>,
    pub offsets: Range<u64>,
}

pub(crate) struct Symbol {
    /// Where in the file the name starts. Most names are never read.
    pub name_offset: usize,
    pub addresses: Range<u64>,
    pub kind: elf::SymbolType,
    pub is_local: bool,
    pub is_defined: bool,
}

fn span(start: impl Into<u64>, size: impl Into<u64>) -> Range<u64> {
    let start = start.into();
    start..start.saturating_add(size.into())
}

/// The bytes before the first NUL.
pub(crate) fn c_string(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

impl Elf {
    pub fn open(path: &Path) -> Result<Elf, Error> {
        let image = Image::map(path).map_err(|source| Error::Unreadable { path: path.into(), source })?;
        Elf::parse(image, path)
    }

    pub fn parse(image: Image, path: &Path) -> Result<Elf, Error> {
        let parsed = match image[..] {
            [0x7f, b'E', b'L', b'F', 1, ..] => Elf::parse_class::<Elf32>(&image),
            [0x7f, b'E', b'L', b'F', ..] => Elf::parse_class::<Elf64>(&image),
            _ => return Err(Error::NotElf { path: path.into() }),
        };
        parsed.map_err(|error| Error::Damaged { path: path.into(), reason: error.to_string() })
    }

    fn parse_class<H: FileHeader<Endian = Endianness>>(image: &Image) -> object::Result<Elf> {
        let data = &image[..];
        let header = H::parse(data)?;
        let endian = header.endian()?;
        let segments = header.program_headers(endian, data)?;
        let sections = header.section_headers(endian, data).unwrap_or_default();

        let find_build_id = |mut notes: NoteIterator<'_, H>| {
            std::iter::from_fn(|| notes.next().ok()?)
                .find(|note| note.name() == b"GNU" && note.n_type(endian) == elf::NT_GNU_BUILD_ID)
                .map(|note| note.desc().to_vec())
        };
        // Sections come first because a debug file's program headers describe the binary, not the debug file.
        let section_notes = sections.iter().filter_map(|section| section.notes(endian, data).ok()?);
        let segment_notes = segments.iter().filter_map(|segment| segment.notes(endian, data).ok()?);
        let build_id = section_notes.chain(segment_notes).find_map(find_build_id).filter(|id| !id.is_empty());

        let segments = segments.iter().map(|segment| Segment {
            kind: segment.p_type(endian),
            is_executable: segment.p_flags(endian).contains(elf::PF_X),
            is_writable: segment.p_flags(endian).contains(elf::PF_W),
            addresses: span(segment.p_vaddr(endian), segment.p_memsz(endian)),
            offsets: span(segment.p_offset(endian), segment.p_filesz(endian)),
        });
        let sections = sections.iter().map(|section| Section {
            name: section.sh_name(endian),
            link: section.sh_link(endian),
            kind: section.sh_type(endian),
            is_compressed: section.sh_flags(endian).contains(elf::SHF_COMPRESSED),
            addresses: span(section.sh_addr(endian), section.sh_size(endian)),
            offsets: section.file_range(endian).map_or(0..0, |(offset, size)| span(offset, size)),
        });
        Ok(Elf {
            image: image.clone(),
            endian,
            is_64_bit: header.is_class_64(),
            machine: header.e_machine(endian),
            file_type: header.e_type(endian),
            segments: segments.collect(),
            sections: sections.collect(),
            section_names: header.shstrndx(endian, data).unwrap_or(0) as usize,
            build_id,
        })
    }

    pub fn data(&self, offsets: &Range<u64>) -> Option<&[u8]> {
        self.image.get(usize::try_from(offsets.start).ok()?..usize::try_from(offsets.end).ok()?)
    }

    pub fn string_at(&self, offset: usize) -> &[u8] {
        c_string(self.image.get(offset..).unwrap_or_default())
    }

    pub fn section_name(&self, section: &Section) -> &[u8] {
        let names = self.sections.get(self.section_names).and_then(|names| self.data(&names.offsets));
        names.and_then(|names| names.get(section.name as usize..)).map_or(&[], c_string)
    }

    /// The section of that name, if it has contents in this file.
    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections
            .iter()
            .find(|section| !section.offsets.is_empty() && self.section_name(section) == name.as_bytes())
    }

    pub fn section_data(&self, name: &str) -> Option<&[u8]> {
        self.data(&self.section(name)?.offsets)
    }

    pub fn has_dwarf(&self) -> bool {
        self.section_data(".debug_info").or_else(|| self.section_data(".zdebug_info")).is_some()
    }

    pub fn segment(&self, kind: elf::ProgramType) -> Option<&Segment> {
        self.segments.iter().find(|segment| segment.kind == kind)
    }

    pub fn loads(&self) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(|segment| segment.kind == elf::PT_LOAD)
    }

    /// The file's bytes from `address` to the end of its segment.
    pub fn bytes_from(&self, address: u64) -> Option<&[u8]> {
        let segment = self.loads().find(|segment| segment.addresses.contains(&address))?;
        self.data(&segment.offsets)?.get(usize::try_from(address - segment.addresses.start).ok()?..)
    }

    pub fn address_size(&self) -> u8 {
        if self.is_64_bit { 8 } else { 4 }
    }

    /// The entries of the symbol table of type `kind`.
    pub fn symbols(&self, kind: elf::SectionType) -> Box<dyn Iterator<Item = Symbol> + '_> {
        let symbols = if self.is_64_bit { self.symbols_of::<Elf64>(kind) } else { self.symbols_of::<Elf32>(kind) };
        symbols.unwrap_or_else(|| Box::new(std::iter::empty()))
    }

    fn symbols_of<H>(&self, kind: elf::SectionType) -> Option<Box<dyn Iterator<Item = Symbol> + '_>>
    where
        H: FileHeader<Endian = Endianness>,
    {
        let table = self.sections.iter().find(|section| section.kind == kind)?;
        let names = &self.sections.get(table.link as usize)?.offsets;
        let names_size = self.data(names)?.len();
        let symbols: &[H::Sym] = object::pod::slice_from_all_bytes(self.data(&table.offsets)?).ok()?;
        let endian = self.endian;
        let named = symbols.iter().filter(move |symbol| (1..names_size).contains(&(symbol.st_name(endian) as usize)));
        Some(Box::new(named.map(move |symbol| Symbol {
            name_offset: names.start as usize + symbol.st_name(endian) as usize,
            addresses: span(symbol.st_value(endian), symbol.st_size(endian)),
            kind: symbol.st_type(),
            is_local: symbol.is_local(),
            is_defined: !symbol.is_undefined(endian),
        })))
    }

    pub fn has_text_relocations(&self) -> bool {
        let found = if self.is_64_bit { self.find_textrel::<Elf64>() } else { self.find_textrel::<Elf32>() };
        found == Some(true)
    }

    fn find_textrel<H: FileHeader<Endian = Endianness>>(&self) -> Option<bool> {
        let data = self.data(&self.segment(elf::PT_DYNAMIC)?.offsets)?;
        let entries: &[H::Dyn] = object::pod::slice_from_all_bytes(data).ok()?;
        let tags = entries.iter().map(|entry| (entry.tag(self.endian), entry.val(self.endian)));
        Some(
            tags.take_while(|&(tag, _)| tag != elf::DT_NULL)
                .any(|(tag, value)| tag == elf::DT_TEXTREL || (tag == elf::DT_FLAGS && value & elf::DF_TEXTREL.0 != 0)),
        )
    }
}

//! The unwind table, `.eh_frame`. It survives stripping, so it also gives function bounds and exception tables.

use std::ops::Range;

use gimli::{BaseAddresses, CieOrFde, EhFrame, EhFrameHdr, EhFrameOffset, LittleEndian, UnwindSection};
use object::elf;

use crate::Binary;
use crate::range_map::RangeMap;

pub(crate) type Slice<'a> = gimli::EndianSlice<'a, LittleEndian>;
pub(crate) type FrameEntry<'a> = gimli::FrameDescriptionEntry<Slice<'a>>;
pub(crate) type Row = gimli::UnwindTableRow<usize>;
pub(crate) type RowContext = gimli::UnwindContext<usize>;

/// Where the table is, and how to search it.
pub(crate) struct CallFrameIndex {
    address: u64,
    size: usize,
    search: Search,
}

enum Search {
    /// The linker's sorted table, in `.eh_frame_hdr` at this address.
    Header(u64),
    Built(RangeMap<usize>),
}

pub(crate) struct CallFrames<'a> {
    binary: &'a Binary,
    index: &'a CallFrameIndex,
    pub section: EhFrame<Slice<'a>>,
    bases: BaseAddresses,
}

impl Binary {
    pub(crate) fn call_frames(&self) -> Option<CallFrames<'_>> {
        CallFrames::new(self, self.call_frame_index.get_or_init(|| CallFrameIndex::new(self)).as_ref()?)
    }
}

fn parse_header(binary: &Binary, address: u64) -> Option<gimli::ParsedEhFrameHdr<Slice<'_>>> {
    let header = EhFrameHdr::new(binary.elf.bytes_from(address)?, LittleEndian);
    header.parse(&BaseAddresses::default().set_eh_frame_hdr(address), binary.elf.address_size()).ok()
}

impl CallFrameIndex {
    fn new(binary: &Binary) -> Option<CallFrameIndex> {
        let header_address = binary.elf.segment(elf::PT_GNU_EH_FRAME).map(|segment| segment.addresses.start);
        let header = header_address.and_then(|address| parse_header(binary, address));
        let Range { start: address, end } = match binary.elf.section(".eh_frame") {
            Some(section) => section.addresses.clone(),
            None => header.as_ref()?.eh_frame_ptr().direct().ok()?..u64::MAX,
        };
        let size = binary.elf.bytes_from(address)?.len().min(usize::try_from(end - address).unwrap_or(usize::MAX));
        if header.is_some_and(|header| header.table().is_some()) {
            return Some(CallFrameIndex { address, size, search: Search::Header(header_address?) });
        }
        let unsorted = CallFrameIndex { address, size, search: Search::Built(RangeMap::new(Vec::new())) };
        let frames = CallFrames::new(binary, &unsorted)?;
        let entries = frames.entries().map(|entry| (range_of(&entry), entry.offset())).collect();
        Some(CallFrameIndex { address, size, search: Search::Built(RangeMap::new(entries)) })
    }
}

pub(crate) fn range_of(entry: &FrameEntry<'_>) -> Range<u64> {
    entry.initial_address()..entry.end_address()
}

impl<'a> CallFrames<'a> {
    fn new(binary: &'a Binary, index: &'a CallFrameIndex) -> Option<Self> {
        let mut section = EhFrame::new(binary.elf.bytes_from(index.address)?.get(..index.size)?, LittleEndian);
        section.set_address_size(binary.elf.address_size());
        let mut bases = BaseAddresses::default().set_eh_frame(index.address);
        if let Search::Header(address) = index.search {
            bases = bases.set_eh_frame_hdr(address);
        }
        Some(CallFrames { binary, index, section, bases })
    }

    pub fn entry_at(&self, address: u64) -> Option<FrameEntry<'a>> {
        let offset = match &self.index.search {
            Search::Header(header) => {
                let header = parse_header(self.binary, *header)?;
                let entry_address = header.table()?.lookup(address, &self.bases).ok()?.direct().ok()?;
                usize::try_from(entry_address.checked_sub(self.index.address)?).ok()?
            }
            Search::Built(entries) => entries.containing(address).next()?.1,
        };
        let entry = self.section.fde_from_offset(&self.bases, EhFrameOffset(offset), EhFrame::cie_from_offset).ok()?;
        entry.contains(address).then_some(entry)
    }

    /// Every entry that describes code, in the table's order.
    pub fn entries(&self) -> impl Iterator<Item = FrameEntry<'a>> {
        let mut entries = self.section.entries(&self.bases);
        std::iter::from_fn(move || entries.next().ok()?)
            .filter_map(|entry| match entry {
                CieOrFde::Fde(partial) => partial.parse(EhFrame::cie_from_offset).ok(),
                CieOrFde::Cie(_) => None,
            })
            .filter(|entry| {
                !range_of(entry).is_empty() && self.binary.is_code(crate::FileAddr(entry.initial_address()))
            })
    }

    pub fn row<'c>(&self, entry: &FrameEntry<'a>, address: u64, context: &'c mut RowContext) -> Option<&'c Row> {
        entry.unwind_info_for_address(&self.section, &self.bases, context, address).ok()
    }
}

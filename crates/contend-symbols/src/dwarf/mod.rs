//! A binary's DWARF, wherever it is kept.
//!
//! Loading reads unit headers and `.debug_aranges` only. A unit is parsed when a question first lands in it.

mod entry;
mod frames;
mod lines;
mod outline;
mod split;
mod unit;
mod variables;

use std::collections::HashMap;
use std::convert::Infallible;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use gimli::SectionId;

use crate::Binary;
use crate::compression::{Reader, empty_reader, read_section};
use crate::elf::Elf;
use crate::range_map::RangeMap;
pub(crate) use entry::Entry;
pub use frames::Frame;
use unit::{Unit, Units};

type Dwarf = gimli::Dwarf<Reader>;
/// A type's name, and those of what it is declared in.
type QualifiedName = (String, Vec<Option<String>>);
/// A unit's index, and an entry in it.
type Place = (usize, gimli::UnitOffset);

/// Source lines, inlined functions and the types of data.
pub struct DebugInfo {
    pub(crate) binary: Arc<Binary>,
    /// The file that holds the DWARF.
    path: PathBuf,
    units: Units,
    supplement: Option<Units>,
    package: OnceLock<Option<gimli::DwarfPackage<Reader>>>,
    listed_ranges: RangeMap<usize>,
    /// The code of units that `.debug_aranges` omits, which by default is all that Clang compiles.
    unlisted_ranges: OnceLock<RangeMap<usize>>,
    /// Where each unit's part of `.debug_addr` starts, sorted.
    address_tables: OnceLock<Vec<(usize, usize)>>,
    definitions: Mutex<HashMap<QualifiedName, Option<Place>>>,
}

impl DebugInfo {
    /// `None` if neither the binary nor a debug file that belongs to it has DWARF.
    pub fn load(binary: &Arc<Binary>) -> Option<DebugInfo> {
        let (elf, path) = match binary.elf.has_dwarf() {
            true => (&binary.elf, binary.path()),
            false => binary.debug_file().map(|file| (&file.elf, file.path.as_path()))?,
        };
        let mut dwarf = load_sections(elf, |id| Some(id.name()));
        if let Some(file) = binary.debug_search().supplement(elf, path) {
            dwarf.set_sup(load_sections(&file.elf, |id| Some(id.name())));
        }
        let supplement = dwarf.sup.clone().map(|dwarf| Units::new(dwarf, true));
        let units = Units::new(Arc::new(dwarf), false);
        (units.len() > 0).then(|| DebugInfo {
            binary: Arc::clone(binary),
            path: path.into(),
            listed_ranges: listed_ranges(&units),
            unlisted_ranges: OnceLock::new(),
            address_tables: OnceLock::new(),
            package: OnceLock::new(),
            definitions: Mutex::default(),
            supplement,
            units,
        })
    }

    /// The units that claim `address`. Several can, when the linker has merged copies of a function.
    fn units_at(&self, address: u64) -> impl Iterator<Item = &Unit> {
        self.indices_at(address).filter_map(|index| self.units.get(index, self))
    }

    fn indices_at(&self, address: u64) -> impl Iterator<Item = usize> {
        let mut listed = self.listed_ranges.containing(address).peekable();
        let unlisted = listed.peek().is_none().then(|| self.unlisted_ranges().containing(address));
        listed.chain(unlisted.into_iter().flatten()).map(|(_, index)| *index)
    }

    fn unlisted_ranges(&self) -> &RangeMap<usize> {
        self.unlisted_ranges.get_or_init(|| {
            let mut is_listed = vec![false; self.units.len()];
            self.listed_ranges.iter().for_each(|(_, index)| is_listed[*index] = true);
            let mut ranges = Vec::new();
            for index in (0..self.units.len()).filter(|&index| !is_listed[index]) {
                if let Some(Ok(list)) = self.units.parse(index).map(|unit| self.units.dwarf.unit_ranges(&unit)) {
                    ranges.extend(live_ranges(list).map(|range| (range, index)));
                }
            }
            RangeMap::new(ranges)
        })
    }
}

fn load_sections(elf: &Elf, name: impl Fn(SectionId) -> Option<&'static str>) -> Dwarf {
    let Ok(dwarf) = Dwarf::load(|id| Ok::<_, Infallible>(load_section(elf, id, name(id))));
    dwarf
}

/// Sections that no question reads stay empty, which saves decompressing them.
fn load_section(elf: &Elf, id: SectionId, name: Option<&str>) -> Reader {
    use SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugNames};
    let is_read = !matches!(id, DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | DebugNames);
    name.filter(|_| is_read).and_then(|name| read_section(elf, name)).unwrap_or_else(empty_reader)
}

fn listed_ranges(units: &Units) -> RangeMap<usize> {
    let mut ranges = Vec::new();
    for header in units.dwarf.debug_aranges.headers().map_while(Result::ok) {
        let Some(index) = units.index_containing(header.debug_info_offset().0) else { continue };
        let listed = header.entries().map_while(Result::ok).map(|entry| entry.range().begin..entry.range().end);
        ranges.extend(listed.filter(is_live).map(|range| (range, index)));
    }
    RangeMap::new(ranges)
}

/// Linkers move discarded code to address 0 or 1, from where a long function would overlap real ones.
fn is_live(range: &Range<u64>) -> bool {
    range.start > 1 && !range.is_empty()
}

fn live_ranges(list: gimli::RangeIter<Reader>) -> impl Iterator<Item = Range<u64>> {
    list.map_while(Result::ok).map(|range| range.begin..range.end).filter(is_live)
}

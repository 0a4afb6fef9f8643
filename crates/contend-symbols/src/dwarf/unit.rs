//! Compilation units, each parsed on first use.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use super::lines::Lines;
use super::outline::Outline;
use super::{DebugInfo, Dwarf, Place};
use crate::compression::Reader;

/// The units of one file's `.debug_info`.
pub(super) struct Units {
    pub dwarf: Arc<Dwarf>,
    pub types: HashMap<gimli::DebugTypeSignature, Place>,
    is_supplement: bool,
    offsets: Vec<usize>,
    parsed: Vec<OnceLock<Option<Box<Unit>>>>,
}

/// A unit as gimli parses it, with the sections that it refers to.
pub(super) struct Part {
    pub dwarf: Arc<Dwarf>,
    pub unit: gimli::Unit<Reader>,
}

impl Part {
    pub fn get(&self) -> gimli::UnitRef<'_, Reader> {
        self.unit.unit_ref(&self.dwarf)
    }
}

pub(super) struct Unit {
    /// Has the line table, and the entries too unless they are split off.
    linked: Part,
    split: Option<Part>,
    pub is_in_supplement: bool,
    lines: OnceLock<Lines>,
    outline: OnceLock<Outline>,
}

impl Units {
    pub fn new(dwarf: Arc<Dwarf>, is_supplement: bool) -> Units {
        let (mut offsets, mut types) = (Vec::new(), HashMap::new());
        for header in dwarf.units().map_while(Result::ok) {
            if let gimli::UnitType::Type { type_signature, type_offset } = header.type_() {
                types.insert(type_signature, (offsets.len(), type_offset));
            }
            offsets.push(header.offset().0);
        }
        Units { dwarf, types, is_supplement, parsed: offsets.iter().map(|_| OnceLock::new()).collect(), offsets }
    }

    pub fn len(&self) -> usize {
        self.offsets.len()
    }

    pub fn index_containing(&self, offset: usize) -> Option<usize> {
        self.offsets.partition_point(|&start| start <= offset).checked_sub(1)
    }

    /// Parses the unit's root without keeping it or looking for a split part.
    pub fn parse(&self, index: usize) -> Option<gimli::Unit<Reader>> {
        self.dwarf.unit(self.dwarf.unit_header(gimli::DebugInfoOffset(self.offsets[index])).ok()?).ok()
    }

    pub fn get(&self, index: usize, info: &DebugInfo) -> Option<&Unit> {
        let load = || {
            let linked = Part { dwarf: Arc::clone(&self.dwarf), unit: self.parse(index)? };
            Some(Box::new(Unit {
                split: info.split_part(&linked),
                linked,
                is_in_supplement: self.is_supplement,
                lines: OnceLock::new(),
                outline: OnceLock::new(),
            }))
        };
        self.parsed[index].get_or_init(load).as_deref()
    }
}

impl Unit {
    /// The part that has the entries.
    pub fn entries(&self) -> gimli::UnitRef<'_, Reader> {
        self.split.as_ref().unwrap_or(&self.linked).get()
    }

    pub fn is_split(&self) -> bool {
        self.split.is_some()
    }

    pub fn lines(&self) -> &Lines {
        self.lines.get_or_init(|| Lines::new(self.linked.get()))
    }

    pub fn file(&self, index: u64) -> Option<String> {
        super::lines::file_path(self.linked.get(), index)
    }

    pub fn outline(&self) -> &Outline {
        self.outline.get_or_init(|| Outline::new(self.entries()))
    }
}

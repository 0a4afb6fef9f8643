//! One debugging entry, with references that lead across units and files.
//!
//! References in a damaged file can form cycles, so every chain of them has a bounded length.

use std::iter::successors;

use gimli::{AttributeValue, DebuggingInformationEntry, DwAt, DwTag, UnitOffset, constants as dw};

use super::unit::{Unit, Units};
use super::{DebugInfo, live_ranges};
use crate::compression::Reader;
use crate::demangle;

const MAX_ORIGINS: usize = 8;
const MAX_UNITS_SEARCHED: usize = 16;
const MAX_NESTING: usize = 32;

#[derive(Clone)]
pub(crate) struct Entry<'a> {
    info: &'a DebugInfo,
    unit: &'a Unit,
    raw: DebuggingInformationEntry<Reader>,
}

impl<'a> Entry<'a> {
    pub(super) fn at(info: &'a DebugInfo, unit: &'a Unit, offset: UnitOffset) -> Option<Entry<'a>> {
        Some(Entry { info, unit, raw: unit.entries().entry(offset).ok()? })
    }

    pub fn tag(&self) -> DwTag {
        self.raw.tag()
    }

    pub fn has(&self, name: DwAt) -> bool {
        self.raw.has_attr(name)
    }

    /// The attribute's expression, if that is a single operation.
    pub fn operation(&self, name: DwAt) -> Option<gimli::Operation<Reader>> {
        super::outline::sole_operation(self.raw.attr_value(name)?, self.unit.entries().encoding())
    }

    pub fn number(&self, name: DwAt) -> Option<u64> {
        self.raw.attr(name)?.udata_value()
    }

    pub fn covers(&self, address: u64) -> bool {
        self.unit
            .entries()
            .die_ranges(&self.raw)
            .is_ok_and(|list| live_ranges(list).any(|range| range.contains(&address)))
    }

    pub fn children(&self) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        let (info, unit) = (self.info, self.unit);
        let mut cursor =
            unit.entries().unit.entries_at_offset(self.raw.offset()).ok().filter(|_| self.raw.has_children());
        let mut is_first = true;
        std::iter::from_fn(move || {
            let cursor = cursor.as_mut()?;
            let raw = if std::mem::take(&mut is_first) {
                cursor.next_entry().and_then(|_| cursor.next_entry()).ok()?;
                cursor.current()?
            } else {
                cursor.next_sibling().ok()??
            };
            Some(Entry { info, unit, raw: raw.clone() })
        })
        .fuse()
    }

    /// The entry that the attribute `name` refers to.
    pub fn follow(&self, name: DwAt) -> Option<Entry<'a>> {
        let within = |unit: &'a Unit, offset: gimli::DebugInfoOffset| {
            Entry::at(self.info, unit, offset.to_unit_offset(&unit.entries().header)?)
        };
        let among = |units: &'a Units, offset: gimli::DebugInfoOffset| {
            within(units.get(units.index_containing(offset.0)?, self.info)?, offset)
        };
        match self.raw.attr_value(name)? {
            AttributeValue::UnitRef(offset) => Entry::at(self.info, self.unit, offset),
            AttributeValue::DebugInfoRef(offset) if self.unit.is_split() => within(self.unit, offset),
            AttributeValue::DebugInfoRef(offset) if !self.unit.is_in_supplement => among(&self.info.units, offset),
            AttributeValue::DebugInfoRef(offset) | AttributeValue::DebugInfoRefSup(offset) => {
                among(self.info.supplement.as_ref()?, offset)
            }
            AttributeValue::DebugTypesRef(signature) => {
                let &(index, offset) = self.info.units.types.get(&signature)?;
                Entry::at(self.info, self.info.units.get(index, self.info)?, offset)
            }
            _ => None,
        }
    }

    /// A C++ class may be described in full only in a type unit, or in the unit that has its constructor or its first
    /// virtual function.
    pub fn definition(&self) -> Option<Entry<'a>> {
        if let Some(in_type_unit) = self.follow(dw::DW_AT_signature) {
            return Some(in_type_unit);
        }
        let (info, name) = (self.info, self.name().filter(|_| self.has(dw::DW_AT_declaration))?);
        let path = |entry: &Entry<'_>| entry.containers().map(|outer| outer.name()).collect::<Vec<_>>();
        let (own_path, base) = (path(self), name.split('<').next()?);
        let is_it = |entry: &Entry<'_>| {
            (!entry.has(dw::DW_AT_declaration) || entry.has(dw::DW_AT_signature))
                && entry.name().as_ref() == Some(&name)
                && path(entry) == own_path
        };
        let search = || {
            let mangled = format!("{}{base}", base.len());
            let mut tried = std::collections::HashSet::new();
            let units = info.binary.functions_named_with(&mangled).flat_map(|start| info.indices_at(start.0));
            units.filter(|index| tried.insert(*index)).take(MAX_UNITS_SEARCHED).find_map(|index| {
                let unit = info.units.get(index, info)?;
                let mut containers = unit.outline().containers();
                Some((
                    index,
                    containers.find(|&offset| Entry::at(info, unit, offset).is_some_and(|entry| is_it(&entry)))?,
                ))
            })
        };
        let (index, offset) =
            *info.definitions.lock().ok()?.entry((name.clone(), own_path.clone())).or_insert_with(search).as_ref()?;
        let found = Entry::at(info, info.units.get(index, info)?, offset)?;
        found.follow(dw::DW_AT_signature).or(Some(found))
    }

    /// This entry, then the abstract instances and declarations that it takes attributes from.
    pub fn origins(&self) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        let origin = |entry: &Entry<'a>| {
            entry.follow(dw::DW_AT_abstract_origin).or_else(|| entry.follow(dw::DW_AT_specification))
        };
        successors(Some(self.clone()), origin).take(MAX_ORIGINS)
    }

    fn string(&self, name: DwAt) -> Option<String> {
        let bytes = self.unit.entries().attr_string(self.raw.attr_value(name)?).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub fn name(&self) -> Option<String> {
        self.string(dw::DW_AT_name).or_else(|| self.origins().find_map(|entry| entry.string(dw::DW_AT_name)))
    }

    /// The namespaces, types and functions around this entry's declaration, innermost first.
    pub fn containers(&self) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        let container = |entry: &Entry<'a>| {
            let declared = entry.origins().last()?;
            Entry::at(declared.info, declared.unit, declared.unit.outline().container_of(declared.raw.offset())?)
        };
        successors(container(self), container).take(MAX_NESTING)
    }

    /// The name of a function, as [`demangle`] would give it.
    pub(super) fn function_name(&self) -> Option<String> {
        let linkage_name = |entry: Entry<'_>| {
            entry.string(dw::DW_AT_linkage_name).or_else(|| entry.string(dw::DW_AT_MIPS_linkage_name))
        };
        // In C a linkage name is an assembler alias, such as `__GI_memcpy`, and the plain name is the better one.
        if let Some(mangled) =
            self.origins().find_map(linkage_name).filter(|name| name.starts_with("_Z") || name.starts_with("_R"))
        {
            return Some(demangle(&mangled));
        }
        let mut name = self.name()?;
        if name.contains("._omp_fn.") {
            return Some(demangle(&name));
        }
        for container in self.containers() {
            let unnamed = match container.tag() {
                dw::DW_TAG_namespace => "(anonymous namespace)",
                _ if name.starts_with("operator()") => "{lambda}",
                _ => "{unnamed type}",
            };
            name = format!("{}::{name}", container.name().as_deref().unwrap_or(unnamed));
        }
        Some(name)
    }

    /// The file that an inlined call was made from.
    pub(super) fn call_file(&self) -> Option<String> {
        match self.raw.attr_value(dw::DW_AT_call_file)? {
            AttributeValue::FileIndex(index) => self.unit.file(index),
            _ => None,
        }
    }
}

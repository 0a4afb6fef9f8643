//! What one pass over a unit finds: its functions, its static variables, and which entry encloses which.

use std::ops::Range;

use gimli::{AttributeValue, DebuggingInformationEntry, Operation, UnitOffset, UnitRef, constants as dw};

use crate::compression::Reader;
use crate::range_map::RangeMap;

pub(super) struct Outline {
    pub functions: RangeMap<UnitOffset>,
    pub variables: Vec<(u64, UnitOffset)>,
    /// Namespaces, types and functions, in order of offset.
    containers: Vec<Container>,
}

struct Container {
    offsets: Range<usize>,
    parent: Option<usize>,
}

#[derive(Default)]
struct Found {
    functions: Vec<(Range<u64>, UnitOffset)>,
    variables: Vec<(u64, UnitOffset)>,
    containers: Vec<Container>,
}

impl Outline {
    pub fn new(unit: UnitRef<'_, Reader>) -> Outline {
        let mut found = Found::default();
        // The entries before a damaged one are still good.
        let _ = found.scan(unit);
        Outline { functions: RangeMap::new(found.functions), variables: found.variables, containers: found.containers }
    }

    pub fn containers(&self) -> impl Iterator<Item = UnitOffset> {
        self.containers.iter().map(|container| UnitOffset(container.offsets.start))
    }

    /// The innermost namespace, type or function around the entry at `offset`.
    pub fn container_of(&self, offset: UnitOffset) -> Option<UnitOffset> {
        let before = self.containers.partition_point(|container| container.offsets.start < offset.0).checked_sub(1);
        std::iter::successors(before, |&index| self.containers[index].parent)
            .map(|index| &self.containers[index].offsets)
            .find(|offsets| offsets.contains(&offset.0))
            .map(|offsets| UnitOffset(offsets.start))
    }
}

impl Found {
    fn scan(&mut self, unit: UnitRef<'_, Reader>) -> gimli::Result<()> {
        let mut input = unit.entries_raw(None)?;
        let mut entry = DebuggingInformationEntry::null();
        let mut open: Vec<(isize, usize)> = Vec::new();
        while !input.is_empty() {
            let (offset, depth) = (input.next_offset(), input.next_depth());
            while let Some((_, index)) = open.pop_if(|(opened_at, _)| *opened_at >= depth) {
                self.containers[index].offsets.end = offset.0;
            }
            let Some(abbreviation) = input.read_abbreviation()? else { continue };
            let (tag, attributes) = (abbreviation.tag(), abbreviation.attributes());
            if abbreviation.has_children() && is_container(tag) {
                let parent = open.last().map(|&(_, index)| index);
                open.push((depth, self.containers.len()));
                self.containers.push(Container { offsets: offset.0..usize::MAX, parent });
            }
            let has = |name| attributes.iter().any(|attribute| attribute.name() == name);
            if tag == dw::DW_TAG_subprogram && (has(dw::DW_AT_low_pc) || has(dw::DW_AT_ranges)) {
                input.read_attributes(attributes, &mut entry.attrs)?;
                let ranges = unit.die_ranges(&entry).into_iter().flat_map(super::live_ranges);
                self.functions.extend(ranges.map(|range| (range, offset)));
            } else if tag == dw::DW_TAG_variable && has(dw::DW_AT_location) {
                input.read_attributes(attributes, &mut entry.attrs)?;
                self.variables.extend(static_address(unit, &entry).map(|address| (address, offset)));
            } else {
                input.skip_attributes(attributes)?;
            }
        }
        Ok(())
    }
}

fn is_container(tag: gimli::DwTag) -> bool {
    matches!(
        tag,
        dw::DW_TAG_namespace
            | dw::DW_TAG_structure_type
            | dw::DW_TAG_class_type
            | dw::DW_TAG_union_type
            | dw::DW_TAG_enumeration_type
            | dw::DW_TAG_subprogram
    )
}

/// The operation of an expression that has exactly one.
pub(super) fn sole_operation(value: AttributeValue<Reader>, encoding: gimli::Encoding) -> Option<Operation<Reader>> {
    let mut operations = value.exprloc_value()?.operations(encoding);
    let first = operations.next().ok()??;
    operations.next().ok()?.is_none().then_some(first)
}

fn static_address(unit: UnitRef<'_, Reader>, variable: &DebuggingInformationEntry<Reader>) -> Option<u64> {
    match sole_operation(variable.attr_value(dw::DW_AT_location)?, unit.encoding())? {
        Operation::Address { address } => Some(address),
        Operation::AddressIndex { index } => unit.address(index).ok(),
        _ => None,
    }
}

//! Finds the entries of variables: a global by its address, locals by a place in the code.

use gimli::{Operation, Section, constants as dw};

use super::{DebugInfo, Entry};
use crate::FileAddr;

impl DebugInfo {
    /// The global or static variable that contains `address`, and the offset into it.
    pub(crate) fn global_at(&self, address: FileAddr) -> Option<(Entry<'_>, u64)> {
        let start = self.binary.variable_at(address)?.range.start.0;
        let variable = self.units_mentioning(start).find_map(|index| {
            let unit = self.units.get(index, self)?;
            let (_, offset) = unit.outline().variables.iter().find(|(address, _)| *address == start)?;
            Entry::at(self, unit, *offset)
        })?;
        Some((variable, address.0 - start))
    }

    /// No index leads from data to its unit. But a variable's address is spelled out in its location or in its
    /// unit's address table, and searching for those bytes is a hundred times quicker than parsing.
    fn units_mentioning(&self, address: u64) -> impl Iterator<Item = usize> {
        let address = address.to_le_bytes()[..self.binary.elf.address_size().into()].to_vec();
        let location = [&[dw::DW_OP_addr.0], &address[..]].concat();
        let dwarf = &self.units.dwarf;
        let in_tables = memchr::memmem::find_iter(dwarf.debug_addr.reader(), &address).into_owned();
        let in_entries = memchr::memmem::find_iter(dwarf.debug_info.reader(), &location).into_owned();
        let in_tables = in_tables.filter_map(|offset| self.unit_of_address_table(offset));
        in_tables.chain(in_entries.filter_map(|offset| self.units.index_containing(offset)))
    }

    fn unit_of_address_table(&self, offset: usize) -> Option<usize> {
        let tables = self.address_tables.get_or_init(|| {
            let table = |index| {
                let unit = self.units.parse(index)?;
                // Only the pre-standard split format has a table at offset 0. Otherwise 0 means none.
                (unit.addr_base.0 != 0 || unit.dwo_id.is_some()).then_some((unit.addr_base.0, index))
            };
            let mut tables: Vec<_> = (0..self.units.len()).filter_map(table).collect();
            tables.sort_unstable();
            tables
        });
        Some(tables[..tables.partition_point(|&(start, _)| start <= offset)].last()?.1)
    }

    /// The scopes around `pc`, from its function inwards.
    pub(crate) fn scopes_at(&self, pc: FileAddr) -> Vec<Entry<'_>> {
        let mut scopes = self.units_at(pc.0).map(|unit| self.scopes_in(unit, pc.0));
        scopes.find(|scopes| !scopes.is_empty()).unwrap_or_default()
    }
}

impl<'a> Entry<'a> {
    /// The variables and parameters declared directly in this scope.
    pub fn locals(&self) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        self.children().filter(|child| matches!(child.tag(), dw::DW_TAG_variable | dw::DW_TAG_formal_parameter))
    }

    /// A member's offset in bytes. Members of unions have none stated, and virtual bases none that is fixed.
    pub fn member_offset(&self) -> Option<u64> {
        if !self.has(dw::DW_AT_data_member_location) {
            return Some(self.number(dw::DW_AT_data_bit_offset).unwrap_or(0) / 8);
        }
        self.number(dw::DW_AT_data_member_location).or_else(|| {
            match self.operation(dw::DW_AT_data_member_location)? {
                Operation::PlusConstant { value } => Some(value),
                _ => None,
            }
        })
    }
}

//! Paths that start at a global or static variable.

use gimli::constants as dw;

use super::path::{descend, spell};
use super::pointer::{Holds, Pointer};
use super::types::Type;
use crate::dwarf::Entry;
use crate::{DebugInfo, FileAddr};

impl DebugInfo {
    /// The path to an address inside a global or static variable: `stats.slots[3].hits`.
    pub fn global_path(&self, address: FileAddr) -> Option<String> {
        let (variable, offset) = self.global_at(address)?;
        Some(spell(&qualified_name(&variable)?, &descend(Type::of(&variable)?, offset, |_| false).steps))
    }

    /// The path to a datum `offset` bytes past where the pointer stored at `pointer_at` points: `gm->memlock`, or
    /// `table[5].count` past the first element. The pointer may be a smart pointer or a vector's first word.
    pub fn path_through_global(&self, pointer_at: FileAddr, offset: u64) -> Option<String> {
        let (variable, within) = self.global_at(pointer_at)?;
        let holder = descend(Type::of(&variable)?, within, |of_type| Pointer::new(of_type).is_some());
        let pointer = Pointer::new(&holder.of_type)?;
        // The other words of these point at the end of the data, or at the reference counts.
        if holder.offset != 0 && matches!(holder.of_type.base_name(), "vector" | "shared_ptr") {
            return None;
        }
        // A `shared_ptr` points at the value, but an `Arc` at the counts before it.
        let is_after_counts =
            matches!(pointer.holds, Holds::Shared | Holds::SharedMany) && holder.of_type.base_name() != "shared_ptr";
        let offset = if is_after_counts { offset.checked_sub(pointer.counts_size())? } else { offset };
        let size = pointer.target.size().filter(|&size| size > 0)?;
        let (index, offset) = match pointer.holds {
            Holds::One | Holds::Shared if offset >= size => return None,
            Holds::Many | Holds::SharedMany => (Some(offset / size), offset % size),
            _ if offset < size || pointer.target.has_flexible_array() => (None, offset),
            _ => (Some(offset / size), offset % size),
        };
        let name = spell(&qualified_name(&variable)?, &holder.steps);
        Some(pointer.spell(&name, index, &descend(pointer.target.clone(), offset, |_| false).steps))
    }
}

/// The name with its namespaces and classes. A function's static goes by its name alone.
fn qualified_name(variable: &Entry<'_>) -> Option<String> {
    let containers = variable.containers().take_while(|container| container.tag() != dw::DW_TAG_subprogram);
    let prefixes = containers.filter_map(|container| container.name());
    Some(prefixes.fold(variable.name()?, |name, prefix| format!("{prefix}::{name}")))
}

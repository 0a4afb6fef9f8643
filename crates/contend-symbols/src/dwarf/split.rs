//! Finds the entries that `-gsplit-dwarf` leaves in `.dwo` files or in a `.dwp` package.
//!
//! A split unit is used only if it has the skeleton's id, so a stale `.dwo` is ignored.

use std::sync::Arc;

use gimli::{DwarfPackage, SectionId};

use super::unit::Part;
use super::{DebugInfo, Dwarf, load_sections};
use crate::compression::{Reader, empty_reader, read_section};
use crate::debug_search::{directory_of, path_of};
use crate::elf::Elf;

impl DebugInfo {
    pub(super) fn split_part(&self, skeleton: &Part) -> Option<Part> {
        let id = skeleton.unit.dwo_id?;
        let packaged = self.package().and_then(|package| package.find_cu(id, &skeleton.dwarf).ok()?);
        packaged.and_then(|dwarf| matching_unit(dwarf, skeleton)).or_else(|| self.loose_part(skeleton))
    }

    fn package(&self) -> Option<&DwarfPackage<Reader>> {
        let load = || {
            let beside = [self.binary.path(), &self.path].map(|path| path.with_added_extension("dwp"));
            let elf = beside.iter().find_map(|path| Elf::open(path).ok())?;
            // The package's index points into every section, so none can be left out.
            let section = |id: SectionId| id.dwo_name().and_then(|name| read_section(&elf, name));
            DwarfPackage::load(|id| gimli::Result::Ok(section(id).unwrap_or_else(empty_reader)), empty_reader()).ok()
        };
        self.package.get_or_init(load).as_ref()
    }

    fn loose_part(&self, skeleton: &Part) -> Option<Part> {
        let name = skeleton.get().attr_string(skeleton.unit.dwo_name().ok()??).ok()?;
        let name = path_of(&name);
        let built_in = path_of(skeleton.unit.comp_dir.as_deref().unwrap_or_default());
        let beside = directory_of(self.binary.path());
        [built_in.join(name), beside.join(name), beside.join(name.file_name()?)].iter().find_map(|path| {
            let mut dwarf = load_sections(&Elf::open(path).ok()?, SectionId::dwo_name);
            dwarf.make_dwo(&skeleton.dwarf);
            matching_unit(dwarf, skeleton)
        })
    }
}

fn matching_unit(dwarf: Dwarf, skeleton: &Part) -> Option<Part> {
    let mut units = dwarf.units().map_while(Result::ok).filter_map(|header| dwarf.unit(header).ok());
    let mut unit = units.find(|unit| unit.dwo_id == skeleton.unit.dwo_id)?;
    unit.copy_relocated_attributes(&skeleton.unit);
    Some(Part { dwarf: Arc::new(dwarf), unit })
}

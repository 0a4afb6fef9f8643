//! A unit's line table.

use crate::compression::Reader;
use crate::debug_search::path_of;
use crate::range_map::RangeMap;

pub(super) struct Lines {
    sequences: RangeMap<Vec<Line>>,
}

#[derive(Clone, Copy)]
pub(super) struct Line {
    address: u64,
    pub file: u32,
    /// 0 for code that belongs to no line.
    pub number: u32,
}

impl Lines {
    pub fn new(unit: gimli::UnitRef<'_, Reader>) -> Lines {
        let mut sequences = Vec::new();
        if let Some(program) = unit.line_program.clone() {
            let mut rows = program.rows();
            let mut lines: Vec<Line> = Vec::new();
            while let Ok(Some((_, row))) = rows.next_row() {
                if row.end_sequence() {
                    let range = lines.first().map_or(0, |line| line.address)..row.address();
                    sequences.push((range, std::mem::take(&mut lines)));
                    continue;
                }
                // Of several rows at one address, only the last describes the instruction.
                lines.pop_if(|line| line.address == row.address());
                let number = row.line().map_or(0, |line| line.get() as u32);
                lines.push(Line { address: row.address(), file: row.file_index() as u32, number });
            }
        }
        sequences.retain(|(range, _)| super::is_live(range));
        Lines { sequences: RangeMap::new(sequences) }
    }

    pub fn at(&self, address: u64) -> Option<Line> {
        let (_, lines) = self.sequences.containing(address).next()?;
        lines[..lines.partition_point(|line| line.address <= address)].last().copied()
    }
}

/// The path of file number `index`, as absolute as the compiler recorded it.
pub(super) fn file_path(unit: gimli::UnitRef<'_, Reader>, index: u64) -> Option<String> {
    let header = unit.line_program.as_ref()?.header();
    let file = header.file(index)?;
    let mut path = path_of(unit.comp_dir.as_deref().unwrap_or_default()).to_owned();
    // Directory 0 is the compilation directory again.
    if file.directory_index() != 0 {
        path.push(path_of(&unit.attr_string(file.directory(header)?).ok()?));
    }
    path.push(path_of(&unit.attr_string(file.path_name()).ok()?));
    Some(path.components().as_path().to_string_lossy().replace("/./", "/"))
}

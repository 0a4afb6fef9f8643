//! The source position of an address, through the functions inlined there.

use gimli::constants as dw;

use super::unit::Unit;
use super::{DebugInfo, Entry};
use crate::FileAddr;

const MAX_SCOPES: usize = 512;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Frame {
    /// Demangled and qualified.
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

impl DebugInfo {
    /// The innermost inlined function first and the real function last. Empty if no unit describes `address`.
    ///
    /// The last frame has the name that [`crate::Binary::function_name`] gives, when there is a symbol.
    pub fn frames(&self, address: FileAddr) -> Vec<Frame> {
        self.units_at(address.0).find_map(|unit| self.frames_in(unit, address)).unwrap_or_default()
    }

    /// The name of the function at `address` as it was declared: in Rust, with its generic arguments.
    pub fn declared_name(&self, address: FileAddr) -> Option<String> {
        self.units_at(address.0).find_map(|unit| self.scopes_in(unit, address.0).first()?.name())
    }

    fn frames_in(&self, unit: &Unit, address: FileAddr) -> Option<Vec<Frame>> {
        let scopes = self.scopes_in(unit, address.0);
        let position = unit.lines().at(address.0);
        if scopes.is_empty() && position.is_none() {
            return None;
        }
        let mut file = position.and_then(|line| unit.file(line.file.into()));
        let mut line = position.map(|line| line.number).filter(|&number| number != 0);
        let mut frames = Vec::new();
        for call in scopes.iter().rev().filter(|scope| scope.tag() == dw::DW_TAG_inlined_subroutine) {
            frames.push(Frame { function: call.function_name(), file, line });
            file = call.call_file();
            line = call.number(dw::DW_AT_call_line).and_then(|line| line.try_into().ok()).filter(|&line| line != 0);
        }
        let function = self.binary.function_name(address).or_else(|| scopes.first()?.function_name());
        frames.push(Frame { function, file, line });
        Some(frames)
    }

    /// The function at `address`, then the blocks and inlined calls that lead down to the address.
    pub(super) fn scopes_in<'a>(&'a self, unit: &'a Unit, address: u64) -> Vec<Entry<'a>> {
        let function = unit.outline().functions.containing(address).next();
        let function = function.and_then(|(_, offset)| Entry::at(self, unit, *offset));
        let inner = |scope: &Entry<'a>| scope.children().find(|child| is_scope(child) && child.covers(address));
        std::iter::successors(function, inner).take(MAX_SCOPES).collect()
    }
}

fn is_scope(entry: &Entry<'_>) -> bool {
    matches!(
        entry.tag(),
        dw::DW_TAG_inlined_subroutine | dw::DW_TAG_lexical_block | dw::DW_TAG_try_block | dw::DW_TAG_catch_block
    )
}

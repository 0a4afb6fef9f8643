//! The bounds of functions, from the unwind table where it has them and from symbols elsewhere.

use std::ops::Range;

use crate::call_frames::{RowContext, range_of};
use crate::range_map::RangeMap;
use crate::{Binary, FileAddr, x86_64};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function {
    pub range: Range<FileAddr>,
    /// Raw: not demangled.
    pub symbol: Option<String>,
    /// Not entered by a call, so no return address is on top of the stack: a `.cold` part, `_start`, a signal return.
    pub is_fragment: bool,
}

fn is_named_fragment(symbol: &str) -> bool {
    symbol == "_start" || symbol.split('.').skip(1).any(|suffix| suffix == "cold")
}

impl Binary {
    /// The function that contains `address`. Builds no index if `.eh_frame_hdr` covers the address.
    pub fn function_at(&self, address: FileAddr) -> Option<Range<FileAddr>> {
        let range = match self.call_frames().and_then(|frames| frames.entry_at(address.0)) {
            Some(entry) => range_of(&entry),
            None => self.symbol_table().functions.containing(address.0).next()?.0.clone(),
        };
        Some(FileAddr::range(range))
    }

    /// All functions outside the PLT, sorted and without overlaps.
    pub fn functions(&self) -> &[Function] {
        self.functions.get_or_init(|| {
            let symbols = &self.symbol_table().functions;
            let described = self.described_functions();
            let undescribed = (symbols.iter())
                .filter(|(range, _)| !range.is_empty() && !described.overlaps(range))
                .map(|(range, _)| (range.clone(), true));
            let mut bounds: Vec<_> = described.iter().cloned().chain(undescribed).collect();
            bounds.retain(|(range, _)| self.is_code(FileAddr(range.start)) && !self.is_plt(FileAddr(range.start)));
            bounds.sort_by_key(|(range, _)| range.start);
            bounds.dedup_by(|next, kept| next.0.start < kept.0.end);

            let function = |(range, is_called): (Range<u64>, bool)| {
                let symbol = self.best_alias(symbols.starting_at(range.start)).map(|(_, name)| name.into_owned());
                let is_fragment = match &symbol {
                    Some(symbol) => is_named_fragment(symbol),
                    None => symbols.containing(range.start).next().is_some(),
                };
                Function { range: FileAddr::range(range), symbol, is_fragment: is_fragment || !is_called }
            };
            bounds.into_iter().map(function).collect()
        })
    }

    /// The unwind table's ranges, and whether each starts in the state that a call leaves.
    fn described_functions(&self) -> RangeMap<bool> {
        let Some(frames) = self.call_frames() else { return RangeMap::new(Vec::new()) };
        let mut context = RowContext::new();
        let entries = frames.entries().map(|entry| {
            let first_row = frames.row(&entry, entry.initial_address(), &mut context);
            (range_of(&entry), !entry.is_signal_trampoline() && first_row.is_some_and(x86_64::is_state_after_call))
        });
        RangeMap::new(entries.collect())
    }
}

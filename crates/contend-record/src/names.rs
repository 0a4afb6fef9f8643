//! Gives the recording's locations their functions, files and lines, so that it needs no binary afterwards.
//!
//! Function names are cheap, and are written as the run goes, in case the recorder is killed. Lines wait for the end.

use contend_symbols::{DebugInfo, FileAddr};
use contend_trace::{Definition, LocationId, ModuleId, SourceFrame};
use rustc_hash::FxHashMap;

use crate::program::{Module, Modules};
use crate::sink::Sink;

/// Only this many locations, the most used, get their lines. The rest could never be in a finding.
const WITH_LINES: usize = 4000;

#[derive(Default)]
pub struct Names {
    /// Of the locations before `seen`, those that still lack their function.
    unnamed: Vec<usize>,
    seen: usize,
    debug_info: FxHashMap<ModuleId, Option<DebugInfo>>,
}

impl Names {
    pub fn debug_info(&mut self, module: &Module) -> Option<&DebugInfo> {
        let load = || DebugInfo::load(module.binary.as_ref().filter(|_| !module.is_runtime)?);
        self.debug_info.entry(module.id).or_insert_with(load).as_ref()
    }

    /// The C library's long table of symbols is left until `is_last`.
    pub fn write_functions(&mut self, modules: &Modules, sink: &mut Sink, is_last: bool) {
        self.unnamed.extend(std::mem::replace(&mut self.seen, sink.locations.len())..sink.locations.len());
        self.unnamed.retain(|&index| {
            let location = sink.locations[index];
            let Some(module) = location.module.map(|module| &modules.all[module.0 as usize]) else { return false };
            let is_put_off = module.is_runtime && !is_last;
            if let function @ Some(_) = module
                .binary
                .as_ref()
                .filter(|_| !is_put_off)
                .and_then(|binary| binary.function_name(FileAddr(location.offset)))
            {
                sink.define(Definition::Symbol(
                    LocationId(index as u32),
                    vec![SourceFrame { function, ..SourceFrame::default() }],
                ));
            }
            is_put_off
        });
    }

    pub fn write_lines(&mut self, modules: &Modules, sink: &mut Sink) {
        let mut uses_without_lines = FxHashMap::<ModuleId, u64>::default();
        let most_used = sink.most_used_locations(WITH_LINES);
        let all_uses: u64 = most_used.iter().map(|(_, uses)| u64::from(*uses)).sum();
        for (id, uses) in most_used {
            let location = sink.locations[id.0 as usize];
            let Some(module) =
                location.module.map(|module| &modules.all[module.0 as usize]).filter(|module| !module.is_runtime)
            else {
                continue;
            };
            let Some(info) = self.debug_info(module) else {
                *uses_without_lines.entry(module.id).or_default() += u64::from(uses);
                continue;
            };
            let frames = info.frames(FileAddr(location.offset)).into_iter();
            let mut frames: Vec<_> = frames
                .map(|frame| SourceFrame { function: frame.function, file: frame.file, line: frame.line })
                .collect();
            if let Some(outermost) = frames.last_mut() {
                let symbol = module.binary.as_ref().and_then(|binary| binary.function_name(FileAddr(location.offset)));
                outermost.function = outermost.function.take().or(symbol);
                sink.define(Definition::Symbol(id, frames));
            }
        }
        for (module, _) in uses_without_lines.into_iter().filter(|(_, uses)| uses * 10 > all_uses) {
            let module = &modules.all[module.0 as usize];
            sink.missing(match module.binary {
                Some(_) => format!(
                    "Source lines: {} has no debug information. Build it with -g, or install its debug package.",
                    module.name
                ),
                None => format!(
                    "Names: {} could not be read. Make it readable, and keep it in place as the program starts.",
                    module.name
                ),
            });
        }
    }
}

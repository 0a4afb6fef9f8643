//! Gives the recording's locations their functions, files and lines, so that it needs no binary afterwards.
//!
//! Function names are cheap, and are written as the run goes, in case the recorder is killed. Lines wait for the end.

use std::time::SystemTime;

use contend_symbols::{DebugInfo, FileAddr};
use contend_trace::{Definition, LocationId, ModuleId, Nanos, SourceFrame, source};
use rustc_hash::FxHashMap;

use crate::program::{Module, Modules};
use crate::sink::Sink;

/// Only this many locations, the most used, get their lines. The rest could never be in a finding.
const WITH_LINES: usize = 4000;
/// And only this many of their files a fingerprint.
const MOST_SOURCES: usize = 300;

#[derive(Default)]
pub struct Names {
    /// The program ran earlier, and perhaps elsewhere.
    is_import: bool,
    /// Of the locations before `seen`, those that still lack their function.
    unnamed: Vec<usize>,
    seen: usize,
    debug_info: FxHashMap<ModuleId, Option<DebugInfo>>,
    /// The files that lines were found in, each with the binary that was built from it.
    sources: FxHashMap<String, ModuleId>,
}

impl Names {
    pub fn for_import() -> Names {
        Names { is_import: true, ..Names::default() }
    }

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

    /// Give the most important lines first.
    pub fn note_sources(&mut self, module: ModuleId, frames: &[SourceFrame]) {
        for file in frames.iter().filter_map(|frame| frame.file.as_ref()) {
            if self.sources.len() < MOST_SOURCES && !self.sources.contains_key(file) {
                self.sources.insert(file.clone(), module);
            }
        }
    }

    /// After the lines, and only for a program that has just run here, for `wall`. A file that is newer
    /// than its binary or than the run is not what the program was built from.
    pub fn write_sources(&self, modules: &Modules, wall: Nanos, sink: &mut Sink) {
        let modified = |path: &std::path::Path| path.metadata().and_then(|file| file.modified()).ok();
        let began = SystemTime::now().checked_sub(std::time::Duration::from_nanos(wall.0));
        for (file, module) in &self.sources {
            let built = modules.all[module.0 as usize].binary.as_ref().and_then(|binary| modified(binary.path()));
            let is_older = modified(file.as_ref()).is_some_and(|written| Some(written) <= built.min(began));
            if let Some((_, fingerprint)) = is_older.then(|| source::read(file)).flatten() {
                sink.define(Definition::Source(file.clone(), fingerprint));
            }
        }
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
            self.note_sources(module.id, &frames);
            if let Some(outermost) = frames.last_mut() {
                let symbol = module.binary.as_ref().and_then(|binary| binary.function_name(FileAddr(location.offset)));
                outermost.function = outermost.function.take().or(symbol);
                sink.define(Definition::Symbol(id, frames));
            }
        }
        for (module, _) in uses_without_lines.into_iter().filter(|(_, uses)| uses * 10 > all_uses) {
            let module = &modules.all[module.0 as usize];
            sink.missing(match module.binary {
                Some(_) => contend_trace::missing::no_debug_information(&module.name),
                None if self.is_import => format!(
                    "Names: the very build of {} that ran was not found. Copy it here at its own path, or under --root.",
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

//! `--probe`: plans probes of every entry and exit of the functions that the user names.

use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

use contend_abi::{MAX_FUNCTIONS, Process};
use contend_code::{CallHandlers, Write};
use contend_symbols::{Binary, FileAddr, demangle};
use contend_trace::{Block, BlockId, BlockKind, Definition, ModuleId, SourceFrame};
use rustc_hash::FxHashMap;
use wildmatch::WildMatch;

use crate::program::{Image, ImageId, Mapping, Module};
use crate::scene::Scene;
use crate::sink::Sink;

struct Pattern {
    text: String,
    glob: WildMatch,
    /// Any symbol that matches has this in its mangled form too, which spares demangling the rest.
    needle: String,
    has_matched: bool,
}

impl Pattern {
    fn new(text: &str) -> Pattern {
        let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
        // Mangling abbreviates the standard library's names, types and operators.
        let is_plain = !text.contains("operator") && !text.contains("std::") && !text.contains(['<', '{', '(']);
        let needle = words.max_by_key(|word| word.len()).filter(|_| is_plain).unwrap_or("");
        Pattern { text: text.into(), glob: WildMatch::new(text), needle: needle.into(), has_matched: false }
    }

    /// A name matches in full, or without its namespaces.
    fn matches(&self, symbol: &str) -> bool {
        symbol.contains(&self.needle)
            && (self.glob.matches(symbol) || {
                let name = demangle(symbol);
                self.glob.matches(&name) || name.match_indices("::").any(|(at, _)| self.glob.matches(&name[at + 2..]))
            })
    }
}

#[derive(Default)]
pub struct Probes {
    patterns: Vec<Pattern>,
    /// The matching functions of each module, by index, with their blocks.
    wanted: FxHashMap<ModuleId, Vec<(usize, u32)>>,
    /// By block, until its first call: most probed functions never run, and need no place in the recording.
    undefined: Vec<Option<(Rc<Module>, usize)>>,
    skipped: Vec<String>,
    instrumented: FxHashMap<(ImageId, u64), Option<BlockId>>,
    instrumented_in_files: FxHashMap<(ModuleId, FileAddr), BlockId>,
}

fn name_of(module: &Module, function: &contend_symbols::Function) -> String {
    function.symbol.clone().unwrap_or_else(|| format!("{}+{:#x}", module.name, function.range.start.0))
}

impl Probes {
    pub fn new(globs: &[String]) -> Probes {
        Probes { patterns: globs.iter().map(|glob| Pattern::new(glob)).collect(), ..Probes::default() }
    }

    pub fn are_wanted(&self) -> bool {
        !self.patterns.is_empty()
    }

    #[inline(always)]
    pub fn note_call(&mut self, block: u32, sink: &mut Sink) {
        if let Some(Some(_)) = self.undefined.get(block as usize) {
            define(&mut self.undefined, block, sink);
        }
    }

    /// The block of a function that calls the agent itself, having been built with `-finstrument-functions`.
    #[inline]
    pub fn instrumented(&mut self, image: ImageId, address: u64, scene: &mut Scene) -> Option<BlockId> {
        *self.instrumented.entry((image, address)).or_insert_with(|| {
            let mapping = scene.program.images.get(&image)?.mapping(address)?;
            let start = mapping.in_file(address);
            let block = self.instrumented_in_files.entry((mapping.module.id, start)).or_insert_with(|| {
                let (block, range) =
                    (scene.sink.reserve_block(), mapping.binary().and_then(|binary| binary.function_at(start)));
                define_function(block, &mapping.module, range.unwrap_or(start..start), &mut scene.sink);
                block
            });
            Some(*block)
        })
    }

    pub fn forget_ended(&mut self, scene: &Scene) {
        if self.instrumented.len() > 2 * self.instrumented_in_files.len() * scene.program.images.len() {
            self.instrumented.retain(|(image, _), _| scene.program.images.contains_key(image));
        }
    }

    pub fn plan(
        &mut self,
        image: &mut Image,
        mapping: &Mapping,
        binary: &Binary,
        process: &Process,
        sink: &mut Sink,
    ) -> Vec<Write> {
        let (module, functions) = (&mapping.module, binary.functions());
        let wanted = self.wanted.entry(module.id).or_insert_with(|| {
            let matching = functions.iter().enumerate().filter(|(_, function)| {
                let name = name_of(module, function);
                let matches =
                    self.patterns.iter_mut().filter(|pattern| !function.is_fragment && pattern.matches(&name));
                matches.map(|pattern| pattern.has_matched = true).count() > 0
            });
            let numbered =
                matching.map(|(index, _)| (index, sink.reserve_block().0)).filter(|(_, block)| *block < MAX_FUNCTIONS);
            numbered
                .inspect(|&(index, block)| {
                    self.undefined.resize(block as usize, None);
                    self.undefined.push(Some((module.clone(), index)));
                })
                .collect()
        });
        if wanted.is_empty() {
            return Vec::new();
        }
        if let Some(reason) = module.unpatchable {
            sink.missing(format!("Calls in {}: it cannot be probed, since {reason}.", module.name));
            return Vec::new();
        }
        let handlers =
            CallHandlers { enter: process.enter_handler.load(Relaxed), exit: process.exit_handler.load(Relaxed) };
        let plan = image.patches.space.plan_calls(&mapping.code(), &mapping.bodies(), wanted, handlers);
        for (index, reason) in plan.skipped {
            let block = wanted[wanted.partition_point(|(other, _)| *other < index)].1;
            if define(&mut self.undefined, block, sink).is_some() {
                sink.define(Definition::Skipped(BlockId(block), reason.to_string()));
                self.skipped.push(format!("{} ({reason})", demangle(&name_of(module, &functions[index]))));
            }
        }
        plan.writes
    }

    pub fn finish(&self, sink: &mut Sink) {
        for pattern in self.patterns.iter().filter(|pattern| !pattern.has_matched) {
            sink.missing(format!(
                "Calls of '{}': no function of that name could be probed. It may be inlined, or stripped of its name.",
                pattern.text
            ));
        }
        if !self.skipped.is_empty() {
            let more = if self.skipped.len() > 3 { ". The JSON lists them all" } else { "" };
            let listed = self.skipped[..self.skipped.len().min(3)].join(", ");
            sink.missing(format!(
                "Calls of {} functions, which cannot be patched safely: {listed}{more}.",
                self.skipped.len()
            ));
        }
    }
}

#[cold]
fn define(undefined: &mut [Option<(Rc<Module>, usize)>], block: u32, sink: &mut Sink) -> Option<()> {
    let (module, index) = undefined[block as usize].take()?;
    define_function(BlockId(block), &module, module.binary.as_ref()?.functions()[index].range.clone(), sink);
    Some(())
}

/// The name is written at once, so that a reader knows the block by its first call.
fn define_function(block: BlockId, module: &Module, range: Range<FileAddr>, sink: &mut Sink) {
    let (start, end) = (range.start.0, range.end.0);
    let location = sink.location(Some(module.id), start, || Some(start));
    sink.insist_on(location);
    if let function @ Some(_) = module.binary.as_ref().and_then(|binary| binary.function_name(range.start)) {
        sink.define(Definition::Symbol(location, vec![SourceFrame { function, ..SourceFrame::default() }]));
    }
    sink.define(Definition::Block(
        block,
        Block { kind: BlockKind::Function, location, ranges: Vec::from([start..end; 1]) },
    ));
}

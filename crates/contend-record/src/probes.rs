//! `--probe`: probes every entry and exit of the functions that the user names.
//!
//! These patches replace several bytes, so they go in only while the agent holds the process: at start-up, and when
//! the loader has mapped a library that nothing has run yet.

use std::rc::Rc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use contend_abi::{MAX_FUNCTIONS, Process, Session};
use contend_code::{Body, CallHandlers, Write};
use contend_symbols::{Binary, demangle};
use contend_trace::{Block, BlockId, BlockKind, Definition, ModuleId};
use rustc_hash::FxHashMap;
use wildmatch::WildMatch;

use crate::program::{Image, ImageId, Mapping, Module, memory};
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

    /// Probes the new code of every process that is waiting for that, and lets it go on.
    pub fn serve(&mut self, session: Session<'_>, scene: &mut Scene) {
        let waiting = scene.program.images.values().filter(|image| image.ended.is_none()).filter_map(|image| {
            let (_, process) = session.process(image.slot?)?;
            Some((image.id, process, process.loads.load(Acquire)))
                .filter(|(.., loads)| *loads != process.loads_probed.load(Relaxed))
        });
        for (id, process, loads) in waiting.collect::<Vec<_>>() {
            if let Err(line) = self.probe_image(id, process, scene) {
                scene.sink.missing(line);
            }
            process.loads_probed.store(loads, Release);
        }
    }

    fn probe_image(&mut self, id: ImageId, process: &Process, scene: &mut Scene) -> Result<(), String> {
        scene.program.read_maps(id, &mut scene.sink);
        let image = scene.program.images.get_mut(&id).expect("just listed");
        let is_start = image.patches.probed.is_empty();
        if is_start
            && procfs::process::Process::new(image.pid.0 as i32)
                .and_then(|process| process.stat())
                .is_ok_and(|stat| stat.num_threads > 1)
        {
            return Err("Whole-call probes: a library started threads before the agent could hold the program. Load that library later.".into());
        }
        crate::experiment::prepare(image, process)?;
        let fresh: Vec<_> =
            image.mappings().filter(|mapping| !image.patches.probed.contains(&mapping.range.start)).cloned().collect();
        for mapping in fresh {
            image.patches.probed.push(mapping.range.start);
            let Some(binary) = mapping.binary().filter(|_| !mapping.module.is_agent && mapping.module.name != "[vdso]")
            else {
                continue;
            };
            // The thread that is waiting for us stands in the loader, which so gets one hook and no probes.
            let mut writes =
                match binary.symbol_address("_dl_debug_state").filter(|_| mapping.module.name.starts_with("ld-")) {
                    Some(hook) => watch_loader(image, &mapping, hook.0.wrapping_add(mapping.bias), process),
                    None => self.plan(image, &mapping, binary, process, &mut scene.sink),
                };
            let memory = image.memory().map_err(memory::refusal)?;
            // A debugger's breakpoints, or a file that was replaced, would make the plan wrong.
            let is_as_in_file = |range: std::ops::Range<u64>| {
                memory.read(range.clone()).as_deref()
                    == binary.bytes(mapping.in_file(range.start)..mapping.in_file(range.end))
            };
            if !writes
                .iter()
                .filter(|write| mapping.range.contains(&write.address))
                .all(|write| is_as_in_file(write.address..write.address + write.bytes.len() as u64))
            {
                scene.sink.missing(format!(
                    "Calls in {}: its code in memory differs from its file. Run it without a debugger.",
                    mapping.module.name
                ));
                continue;
            }
            // Trampolines go first, so that a failure never leaves a jump to nowhere.
            writes.sort_by_key(|write| mapping.range.contains(&write.address));
            writes
                .iter()
                .try_for_each(|write| memory.write(write.address, &write.bytes))
                .map_err(|error| memory::refusal(&error))?;
        }
        Ok(())
    }

    fn plan(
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
        let body = |function: &contend_symbols::Function| {
            let range = mapping.at_runtime(function.range.clone());
            Body { landing_pads: mapping.landing_pads(range.start), range, is_fragment: function.is_fragment }
        };
        let handlers =
            CallHandlers { enter: process.enter_handler.load(Relaxed), exit: process.exit_handler.load(Relaxed) };
        let plan = image.patches.space.plan_calls(
            &mapping.code(),
            &functions.iter().map(body).collect::<Vec<_>>(),
            wanted,
            handlers,
        );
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
    let range = &module.binary.as_ref()?.functions()[index].range;
    let (start, end) = (range.start.0, range.end.0);
    let location = sink.location(Some(module.id), start, || Some(start));
    sink.insist_on(location);
    sink.define(Definition::Block(
        BlockId(block),
        Block { kind: BlockKind::Function, location, ranges: Vec::from([start..end; 1]) },
    ));
    Some(())
}

fn watch_loader(image: &mut Image, mapping: &Mapping, hook: u64, process: &Process) -> Vec<Write> {
    let Some(range) = image.function_range(hook) else { return Vec::new() };
    let (next, body) = (mapping.next_function(range.end), Body { range, landing_pads: Vec::new(), is_fragment: false });
    image.patches.space.plan_hook(&mapping.code(), &body, next, process.load_handler.load(Relaxed)).unwrap_or_default()
}

//! Finds the functions of schedulers in a program's modules, and plans their probes.
//!
//! A scheduler is followed whole or not at all, since a switch that went unseen would charge one task another's time.

use std::sync::atomic::Ordering::Relaxed;

use contend_abi::{Hook, Process};
use contend_code::{CallHandlers, Write};
use contend_symbols::{Binary, demangle};
use contend_trace::ModuleId;
use rustc_hash::{FxHashMap, FxHashSet};

use super::tokio;
use crate::names::Names;
use crate::program::{Image, Mapping, Module, Modules};
use crate::sink::Sink;

const UCONTEXT: [(&str, Hook); 5] = [
    ("makecontext", Hook::MakeContext),
    ("swapcontext", Hook::SwapContext),
    ("setcontext", Hook::SetContext),
    ("siglongjmp", Hook::LongJump),
    ("__longjmp_chk", Hook::LongJump),
];
const BOOST: [(&str, Hook); 3] =
    [("make_fcontext", Hook::BoostMake), ("jump_fcontext", Hook::BoostJump), ("ontop_fcontext", Hook::BoostJump)];
const GOMP: [(&str, Hook); 16] = [
    ("GOMP_parallel", Hook::GompRegion),
    ("GOMP_parallel_reductions", Hook::GompRegion),
    ("GOMP_parallel_sections", Hook::GompRegion),
    ("GOMP_parallel_loop_static", Hook::GompRegion),
    ("GOMP_parallel_loop_dynamic", Hook::GompRegion),
    ("GOMP_parallel_loop_guided", Hook::GompRegion),
    ("GOMP_parallel_loop_runtime", Hook::GompRegion),
    ("GOMP_parallel_loop_nonmonotonic_dynamic", Hook::GompRegion),
    ("GOMP_parallel_loop_nonmonotonic_guided", Hook::GompRegion),
    ("GOMP_parallel_loop_nonmonotonic_runtime", Hook::GompRegion),
    ("GOMP_parallel_loop_maybe_nonmonotonic_runtime", Hook::GompRegion),
    ("GOMP_task", Hook::GompTask),
    ("GOMP_taskloop", Hook::GompTask),
    ("GOMP_taskloop_ull", Hook::GompTask),
    ("GOMP_taskwait", Hook::GompWait),
    ("GOMP_taskgroup_end", Hook::GompWait),
];

/// In both of Rust's manglings.
const PARKING_LOT: &str = "11parking_lot";
const PARKING_LOCKS: [&str; 6] = [
    "lock_slow",
    "unlock_slow",
    "lock_exclusive_slow",
    "unlock_exclusive_slow",
    "lock_shared_slow",
    "unlock_shared_slow",
];

/// What a module's symbols say of it.
#[derive(Clone, Copy, Default)]
struct Signs {
    makes_contexts: bool,
    has_boost: bool,
    has_tokio: bool,
    has_parking_lot: bool,
    is_gomp: bool,
}

#[derive(Default)]
pub struct Hooks {
    pub polls: tokio::Polls,
    signs: FxHashMap<ModuleId, Signs>,
    /// The start of each function to probe, as an index among the module's functions, with its hook and index.
    tokio: FxHashMap<ModuleId, Vec<(usize, Hook, u32)>>,
    met: FxHashSet<ModuleId>,
}

fn signs(module: &Module, is_program: bool) -> Signs {
    let is_gomp = module.name.starts_with("libgomp");
    let Some(binary) = module.binary.as_deref().filter(|_| module.unpatchable.is_none()) else {
        return Signs::default();
    };
    if module.is_runtime {
        return Signs { is_gomp: is_gomp && binary.symbol_address("__kmpc_fork_call").is_none(), ..Signs::default() };
    }
    let has = |text| binary.has_symbol_with(text) || (is_program && binary.has_debug_symbol_with(text));
    Signs {
        // OpenSSL has fibers for engines that few programs use, and is in very many.
        makes_contexts: !module.name.starts_with("libcrypto") && binary.imports("makecontext"),
        has_boost: has("jump_fcontext") && binary.symbol_address("jump_fcontext").is_some(),
        has_tokio: has(tokio::SYMBOL),
        has_parking_lot: has(PARKING_LOT),
        is_gomp,
    }
}

fn parking_locks(mapping: &Mapping, binary: &Binary) -> Vec<(u64, Hook, u32)> {
    let is_slow_path = |symbol: &str| {
        let name = demangle(symbol);
        let (owner, method) = name.rsplit_once("::").unwrap_or_default();
        owner.trim_start_matches('<').starts_with("parking_lot::raw_") && PARKING_LOCKS.contains(&method)
    };
    let paths = binary.functions().iter().filter(|function| {
        !function.is_fragment
            && function.symbol.as_deref().is_some_and(|symbol| symbol.contains(PARKING_LOT) && is_slow_path(symbol))
    });
    paths.map(|function| (mapping.at_runtime(function.range.clone()).start, Hook::ParkingLock, 0)).collect()
}

impl Hooks {
    fn signs(&mut self, image: &Image, module: &Module) -> Signs {
        let is_program = image.program.as_ref().is_some_and(|program| program.id == module.id);
        *self.signs.entry(module.id).or_insert_with(|| signs(module, is_program))
    }

    pub fn has_scheduler(&mut self, image: &Image) -> bool {
        let mut all = image.mappings().map(|mapping| self.signs(image, &mapping.module));
        all.any(|signs| {
            signs.makes_contexts || signs.has_boost || signs.has_tokio || signs.has_parking_lot || signs.is_gomp
        })
    }

    /// The writes that probe the schedulers in one mapping.
    pub fn plan(&mut self, image: &mut Image, mapping: &Mapping, process: &Process, sink: &mut Sink) -> Vec<Write> {
        let (signs, Some(binary)) = (self.signs(image, &mapping.module), mapping.binary()) else { return Vec::new() };
        let has_contexts = contend_trace::runtime::is_libc(&mapping.module.name);
        let has_contexts =
            has_contexts && image.mappings().any(|other| self.signs(image, &other.module).makes_contexts);
        let named = |hooks: &[(&str, Hook)]| {
            let start = |name| binary.symbol_address(name).map(|start| start.0.wrapping_add(mapping.bias));
            hooks.iter().filter_map(|&(name, hook)| Some((start(name)?, hook, 0))).collect::<Vec<_>>()
        };
        let families = [
            ("ucontext fibers", has_contexts.then(|| named(&UCONTEXT))),
            ("Boost's fibers", signs.has_boost.then(|| named(&BOOST))),
            ("parking_lot's locks", signs.has_parking_lot.then(|| parking_locks(mapping, binary))),
            ("OpenMP tasks", signs.is_gomp.then(|| named(&GOMP))),
            ("tokio's tasks", signs.has_tokio.then(|| self.tokio(image, mapping, binary, process, sink))),
        ];
        // Their first tasks run before the recorder has seen any.
        if signs.has_tokio || signs.has_boost {
            sink.want_detail();
        }
        let mut writes = Vec::new();
        for (what, hooks) in families.into_iter().filter_map(|(what, hooks)| Some((what, hooks?))) {
            let before = image.patches.space.clone();
            match plan(image, mapping, binary, hooks, process) {
                Ok(planned) => writes.extend(planned),
                Err(reason) => {
                    image.patches.space = before;
                    sink.missing(format!(
                        "{what}: their code in {} cannot be patched safely ({reason}). Use task markers.",
                        mapping.module.name
                    ));
                }
            }
        }
        writes
    }

    fn tokio(
        &mut self,
        image: &Image,
        mapping: &Mapping,
        binary: &Binary,
        process: &Process,
        sink: &mut Sink,
    ) -> Vec<(u64, Hook, u32)> {
        let versions = tokio::versions(binary);
        self.met.insert(mapping.module.id);
        // Only in these is a poll's first argument known to be the task.
        let is_known = versions.iter().all(|version| version.starts_with("1."));
        let free = process.vtables.iter().find(|[_, end]| end.load(Relaxed) == 0);
        let tables = binary
            .section_range(".data.rel.ro")
            .filter(|_| binary.traits().is_position_independent)
            .or(binary.section_range(".rodata"));
        let (true, Some([start, end]), Some(tables), Ok(memory)) = (is_known, free, tables, image.memory()) else {
            sink.missing(format!(
                "The tasks of {} in {}: Contend does not know this version or build. Use task markers.",
                tokio::described(&versions),
                mapping.module.name
            ));
            return Vec::new();
        };
        let tables = mapping.at_runtime(tables);
        start.store(tables.start, Relaxed);
        end.store(tables.end, Relaxed);
        let found = self.tokio.entry(mapping.module.id).or_insert_with(|| self.polls.find(mapping, binary, memory));
        found
            .iter()
            .map(|&(place, hook, index)| {
                (binary.functions()[place].range.start.0.wrapping_add(mapping.bias), hook, index)
            })
            .collect()
    }

    pub fn finish(&self, modules: &Modules, names: &mut Names, sink: &mut Sink) {
        self.polls.finish(modules, |module| self.met.contains(&module), names, sink);
    }
}

fn plan(
    image: &mut Image,
    mapping: &Mapping,
    binary: &Binary,
    mut hooks: Vec<(u64, Hook, u32)>,
    process: &Process,
) -> Result<Vec<Write>, contend_code::Skip> {
    let [enter, exit] = process.hook_handlers.each_ref().map(|handler| handler.load(Relaxed));
    // Several names may stand for one function.
    hooks.sort_by_key(|(start, ..)| *start);
    hooks.dedup_by_key(|(start, ..)| *start);
    let (whole, entries): (Vec<_>, Vec<_>) =
        hooks.into_iter().partition(|(_, hook, _)| matches!(hook, Hook::TokioPoll | Hook::GompWait));
    let mut writes = Vec::new();
    if !whole.is_empty() {
        let place =
            |start| binary.functions().partition_point(|function| function.range.start < mapping.in_file(start));
        let wanted: Vec<_> = whole.iter().map(|&(start, hook, index)| (place(start), hook.word(index))).collect();
        let plan =
            image.patches.space.plan_calls(&mapping.code(), &mapping.bodies(), &wanted, CallHandlers { enter, exit });
        if let Some((_, reason)) = plan.skipped.into_iter().next() {
            return Err(reason);
        }
        writes = plan.writes;
    }
    for (start, hook, index) in entries {
        match image.plan_hook(mapping, start, enter, hook.word(index)) {
            Ok(planned) => writes.extend(planned),
            // Without these, times are still right.
            Err(_) if matches!(hook, Hook::TokioSchedule | Hook::TokioComplete | Hook::ParkingLock) => {}
            Err(reason) => return Err(reason),
        }
    }
    Ok(writes)
}

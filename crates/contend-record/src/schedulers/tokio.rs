//! Finds tokio's polls among a module's functions, and names their futures.
//!
//! Each type of future has a copy of its own of the functions that poll it. An ordinary build's symbols do not say which
//! type, so the copy is named after the user's code that it calls, until debug information says better.

use std::collections::VecDeque;
use std::rc::Rc;

use contend_abi::{Hook, MAX_INDEX};
use contend_symbols::{Binary, FileAddr, Function, demangle};
use contend_trace::{BLOCKING_POOL, LabelId, LocationId, ModuleId};
use rustc_hash::FxHashSet;

use super::naming::generic_arguments;
use crate::agent::labels::{Labels, rename_task};
use crate::names::Names;
use crate::program::memory::Memory;
use crate::program::{Mapping, Module, Modules};
use crate::sink::Sink;

/// In both of Rust's manglings.
pub const SYMBOL: &str = "5tokio7runtime4task3raw";
const WORKER: &str = "tokio::runtime::scheduler::multi_thread::worker::run";
/// A poll this short only jumps to the harness, and so has no end of its own.
const LONGEST_THUNK: u64 = 16;
const MOST_CALLEES: usize = 48;

struct Poll {
    module: Rc<Module>,
    start: FileAddr,
    name: Option<String>,
    label: Option<(LabelId, LocationId, bool)>,
    is_host: bool,
}

/// The probed copies, by the index in their probes' words.
#[derive(Default)]
pub struct Polls {
    all: Vec<Poll>,
    pub is_unreadable: bool,
}

fn hook_of(function: &Function) -> Option<Hook> {
    let name =
        demangle(function.symbol.as_deref().filter(|symbol| symbol.contains("tokio") && symbol.contains("task"))?);
    let name = name.trim_start_matches('<').strip_prefix("tokio::runtime::task::")?;
    let is = |raw: &str| name.strip_prefix(raw).is_some_and(|rest| rest.is_empty() || rest.starts_with("::<"));
    let is_method = |method: &str| name.starts_with("harness::Harness<") && name.ends_with(method);
    let is_thunk = function.range.end.0 - function.range.start.0 <= LONGEST_THUNK;
    match () {
        _ if function.is_fragment => None,
        _ if is_method(">::poll") || (is("raw::poll") && !is_thunk) => Some(Hook::TokioPoll),
        _ if is_method(">::complete") => Some(Hook::TokioComplete),
        _ => is("raw::schedule").then_some(Hook::TokioSchedule),
    }
}

fn is_library(name: &str) -> bool {
    let name = name.trim_start_matches(['<', '&']);
    ["tokio::", "core::", "std::", "alloc::", "tracing", "T as ", "F as "].iter().any(|prefix| name.starts_with(prefix))
}

/// `app::serve::{async_fn_env#0}` and `app::serve::{{closure}}` are the future of `app::serve`.
fn future_name(future: &str) -> String {
    let inner = ["BlockingTask<", "Pin<", "Box<", "Instrumented<"]
        .into_iter()
        .find(|wrapper| future.find('<').is_some_and(|at| future[..=at].ends_with(wrapper)));
    if let Some(inner) = inner.and_then(|wrapper| generic_arguments(future, wrapper).first().copied()) {
        return future_name(inner);
    }
    let future = future.replace("::{async_fn#0}", "").replace("::{async_fn_env#0}", "").replace("_env#", "#");
    let function = future.strip_suffix("::{{closure}}").or(future.strip_suffix("::{closure#0}"));
    function.filter(|function| !function.ends_with('}')).unwrap_or(&future).to_owned()
}

/// The future in the name of a poll, if that has its generic arguments.
fn future_in(poll: &str) -> Option<String> {
    let opening = ["Harness<", "poll::<", "poll<"].into_iter().find(|opening| poll.contains(opening))?;
    generic_arguments(poll, opening).first().filter(|future| **future != "T").map(|future| future_name(future))
}

/// The nearest function of the user's, or a worker's loop, that `poll` reaches through the functions that poll.
fn first_callee(mapping: &Mapping, binary: &Binary, poll: &Function, memory: &Memory) -> Option<String> {
    let (code, mut seen) = (mapping.code(), FxHashSet::default());
    let (mut queue, mut inner) = (VecDeque::from([poll.range.clone()]), None);
    while let Some(range) = queue.pop_front().filter(|_| seen.len() < 8 * MOST_CALLEES) {
        let callees = code.callees(mapping.at_runtime(range), |slot| memory.read_words(slot, 8).first().copied());
        for callee in callees.into_iter().filter(|callee| seen.insert(*callee)).map(|callee| mapping.in_file(callee)) {
            let Some(name) = binary.function_name(callee).filter(|name| name.contains("::") && !name.starts_with("__"))
            else {
                continue;
            };
            if name == WORKER {
                return Some(name);
            } else if !is_library(&name) && name.ends_with('}') {
                return Some(future_name(&name));
            } else if !is_library(&name) {
                inner.get_or_insert(format!("task that calls {name}"));
            } else if !name.contains("drop_in_place")
                && ["::poll", "catch_unwind", "::call_once", "::with_mut", "launch", "::try"]
                    .iter()
                    .any(|step| name.contains(step))
                && !name.contains("::time::")
            {
                queue.extend(binary.function_at(callee));
            }
        }
    }
    inner
}

/// The versions whose source paths stand in the module's messages.
pub fn versions(binary: &Binary) -> Vec<String> {
    let version = |rest: &[u8]| {
        let length = rest.iter().take(16).position(|byte| !byte.is_ascii_digit() && *byte != b'.')?;
        (length > 0 && rest[length..].starts_with(b"/src/runtime/task/"))
            .then(|| String::from_utf8_lossy(&rest[..length]).into_owned())
    };
    let mut versions: Vec<_> = binary.after_text(".rodata", "tokio-").filter_map(version).collect();
    versions.sort();
    versions.dedup();
    versions
}

impl Polls {
    /// The functions to probe, by their place among the module's, each with its hook and index.
    pub fn find(&mut self, mapping: &Mapping, binary: &Binary, memory: &Memory) -> Vec<(usize, Hook, u32)> {
        let mut found = Vec::new();
        for (place, function) in binary.functions().iter().enumerate() {
            match hook_of(function) {
                Some(Hook::TokioPoll) if self.all.len() + 1 < MAX_INDEX as usize => {
                    let callee = first_callee(mapping, binary, function, memory);
                    let name =
                        function.symbol.as_deref().and_then(|symbol| future_in(&demangle(symbol))).or(callee.clone());
                    let (module, start, is_host) =
                        (mapping.module.clone(), function.range.start, callee.as_deref() == Some(WORKER));
                    self.all.push(Poll { module, start, name, label: None, is_host });
                    found.push((place, Hook::TokioPoll, self.all.len() as u32));
                }
                Some(Hook::TokioPoll) | None => {}
                Some(hook) => found.push((place, hook, 0)),
            }
        }
        found
    }

    fn get(&mut self, index: u32) -> Option<&mut Poll> {
        self.all.get_mut((index as usize).checked_sub(1)?)
    }

    /// Also says whether the task only hosts a worker.
    #[inline(always)]
    pub fn label(
        &mut self,
        index: u32,
        is_blocking: bool,
        labels: &mut Labels,
        sink: &mut Sink,
    ) -> (Option<LabelId>, bool) {
        let Some(poll) = self.get(index) else { return (None, false) };
        if poll.label.is_none() && !poll.is_host {
            let location = sink.location(Some(poll.module.id), poll.start.0, || Some(poll.start.0));
            let name = poll.name.clone().unwrap_or_else(|| format!("{}+{:#x}", poll.module.name, poll.start.0));
            poll.label = Some((
                labels.of_task(name, is_blocking.then_some(BLOCKING_POOL), location, sink),
                location,
                is_blocking,
            ));
        }
        (poll.label.map(|(label, ..)| label), poll.is_host)
    }

    pub fn note_host(&mut self, index: u32) {
        self.get(index).into_iter().for_each(|poll| poll.is_host = true);
    }

    pub fn finish(&self, modules: &Modules, followed: impl Fn(ModuleId) -> bool, names: &mut Names, sink: &mut Sink) {
        for (poll, (label, location, is_blocking)) in self.all.iter().filter_map(|poll| Some((poll, poll.label?))) {
            let declared = names.debug_info(&poll.module).and_then(|info| info.declared_name(poll.start));
            if let Some(name) = declared.as_deref().and_then(future_in) {
                rename_task(label, name, is_blocking.then_some(BLOCKING_POOL), location, sink);
            }
        }
        for module in modules.all.iter().filter(|module| !module.is_runtime) {
            let Some(binary) =
                module.binary.as_deref().filter(|binary| binary.after_text(".comment", "rustc").next().is_some())
            else {
                continue;
            };
            let (has_symbols, is_stripped) = (binary.has_symbol_with(SYMBOL), !binary.has_section(".symtab"));
            let why = match followed(module.id) {
                true if self.is_unreadable => {
                    "its tasks are not laid out as in the versions that Contend knows, 1.25 and later."
                }
                true => continue,
                false if has_symbols => {
                    "it was loaded too late, or without the agent. Link it to the program, or name it in LD_PRELOAD."
                }
                false if is_stripped && !versions(binary).is_empty() => "it is stripped. Build it with strip = false.",
                false => continue,
            };
            sink.missing(format!("The tasks of {} in {}: {why}", described(&versions(binary)), module.name));
        }
    }
}

pub fn described(versions: &[String]) -> String {
    format!("tokio {}", versions.join(" and ")).trim_end().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_future_is_named_as_its_author_would() {
        let named = |poll| future_in(poll).unwrap_or_default();
        assert_eq!(named("poll<app::serve::{async_fn_env#0}, alloc::sync::Arc<Handle, Global>>"), "app::serve");
        assert_eq!(
            named("poll<app::main::{async_block#0}::{async_block_env#1}, S>"),
            "app::main::{async_block#0}::{async_block#1}"
        );
        assert_eq!(
            named(
                "<tokio::runtime::task::harness::Harness<core::pin::Pin<alloc::boxed::Box<app::big::{closure#0}>>, S>>::poll"
            ),
            "app::big"
        );
        assert_eq!(named("tokio::runtime::task::harness::Harness<T,S>::poll"), "");
    }
}

//! One address space: what is mapped where, and so what an address means.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::rc::Rc;

use contend_code::{Body, Function, Skip, Write};
use contend_symbols::{Binary, FileAddr, Start, UnwindCache, Unwinder};
use contend_trace::{LocationId, Nanos, Pid, StackId, Tid};
use rustc_hash::FxHashMap;

use super::files::Descriptors;
use super::heap::Heap;
use super::memory::Memory;
use super::{ImageId, Module};
use crate::experiment::Patches;
use crate::sink::Sink;

#[derive(Clone)]
pub struct Mapping {
    pub range: Range<u64>,
    pub module: Rc<Module>,
    /// A runtime address minus the same address in the file.
    pub bias: u64,
}

impl Mapping {
    pub fn in_file(&self, address: u64) -> FileAddr {
        FileAddr(address.wrapping_sub(self.bias))
    }

    pub fn at_runtime(&self, range: Range<FileAddr>) -> Range<u64> {
        range.start.0.wrapping_add(self.bias)..range.end.0.wrapping_add(self.bias)
    }

    pub fn binary(&self) -> Option<&Binary> {
        self.module.binary.as_deref()
    }

    /// What the file has for these addresses of the process.
    pub fn file_bytes(&self, range: &Range<u64>) -> Option<&[u8]> {
        self.binary()?.bytes(self.in_file(range.start)..self.in_file(range.end))
    }

    pub fn code(&self) -> contend_code::Image<'_> {
        let segments = self.binary().map_or(Vec::new(), Binary::read_only_segments);
        contend_code::Image {
            segments: segments.into_iter().map(|(start, bytes)| (start.0.wrapping_add(self.bias), bytes)).collect(),
        }
    }

    /// Where the padding after a function must end.
    pub fn next_function(&self, end: u64) -> u64 {
        let is_code =
            |address: &u64| self.binary().is_none_or(|binary| binary.function_at(self.in_file(*address)).is_some());
        (end..end.next_multiple_of(16)).find(is_code).unwrap_or(end.next_multiple_of(16))
    }

    /// All of the module's functions, in order.
    pub fn bodies(&self) -> Vec<Body> {
        let body = |function: &contend_symbols::Function| {
            let range = self.at_runtime(function.range.clone());
            Body { landing_pads: self.landing_pads(range.start), range, is_fragment: function.is_fragment }
        };
        self.binary().map_or(&[][..], Binary::functions).iter().map(body).collect()
    }

    pub fn landing_pads(&self, function: u64) -> Vec<u64> {
        let pads = self.binary().map_or(Vec::new(), |binary| binary.landing_pads(self.in_file(function)));
        pads.into_iter().map(|pad| pad.0.wrapping_add(self.bias)).collect()
    }
}

pub struct Stack {
    pub id: StackId,
    pub locations: Vec<LocationId>,
    pub frames: Vec<(u64, u64)>,
}

pub struct Image {
    pub id: ImageId,
    pub pid: Pid,
    pub born: Nanos,
    pub ended: Option<Nanos>,
    pub program: Option<Rc<Module>>,
    /// The agent's slot for this process.
    pub slot: Option<usize>,
    /// Whether it was started with the agent on offer, and so should have joined.
    pub was_invited: bool,
    pub is_threaded: bool,
    pub patches: Patches,
    pub heap: Heap,
    pub descriptors: Descriptors,
    /// Each thread's frames when last seen waiting, innermost first: an address in its code, and its extent.
    pub frames: FxHashMap<Tid, Vec<(u64, Range<u64>)>>,
    mappings: BTreeMap<u64, Mapping>,
    unwinder: Unwinder,
    functions: FxHashMap<u64, Option<Rc<Function>>>,
    /// Starts and ends, of those that have been looked up.
    function_ranges: RefCell<BTreeMap<u64, u64>>,
    memory: OnceCell<io::Result<Memory>>,
}

impl Image {
    pub(super) fn new(id: ImageId, pid: Pid, born: Nanos) -> Image {
        let (ended, program, slot, was_invited, is_threaded, patches, heap, descriptors) = Default::default();
        let (frames, mappings, unwinder, functions, function_ranges, memory) = Default::default();
        Image {
            id,
            pid,
            born,
            ended,
            program,
            slot,
            was_invited,
            is_threaded,
            patches,
            heap,
            descriptors,
            frames,
            mappings,
            unwinder,
            functions,
            function_ranges,
            memory,
        }
    }

    pub(super) fn fork(&self, id: ImageId, pid: Pid, born: Nanos) -> Image {
        let (program, mappings, unwinder) = (self.program.clone(), self.mappings.clone(), self.unwinder.clone());
        Image { program, mappings, unwinder, patches: self.patches.inherited(born), ..Image::new(id, pid, born) }
    }

    pub fn map(&mut self, range: Range<u64>, file_offset: u64, module: Rc<Module>) {
        let bias = module.binary.as_ref().and_then(|binary| binary.load_bias(range.start, file_offset));
        let bias = bias.unwrap_or(range.start.wrapping_sub(file_offset));
        let is_same = |old: &Mapping| old.module.id == module.id && old.bias == bias && old.range.end >= range.end;
        if self.mapping(range.start).is_some_and(is_same) {
            return;
        }
        self.unmap(range.clone());
        if let Some(binary) = &module.binary {
            self.unwinder.add(binary, bias);
        }
        self.program.get_or_insert_with(|| module.clone());
        self.mappings.insert(range.start, Mapping { range, module, bias });
    }

    /// Forgets every mapping that overlaps `range`.
    pub fn unmap(&mut self, range: Range<u64>) {
        while let Some((&start, _)) =
            self.mappings.range(..range.end).next_back().filter(|(_, old)| old.range.end > range.start)
        {
            let gone = self.mappings.remove(&start).expect("just found").range;
            self.functions.retain(|start, _| !gone.contains(start));
            self.function_ranges.get_mut().retain(|start, _| !gone.contains(start));
            self.unwinder.remove(gone.clone());
            self.patches.forget(gone);
        }
    }

    pub(super) fn retain_mappings(&mut self, keep: impl Fn(u64) -> bool) {
        let gone: Vec<_> = self.mappings.keys().copied().filter(|&start| !keep(start)).collect();
        gone.into_iter().for_each(|start| self.unmap(start..start + 1));
    }

    pub fn mapping(&self, address: u64) -> Option<&Mapping> {
        self.mappings
            .range(..=address)
            .next_back()
            .map(|(_, mapping)| mapping)
            .filter(|mapping| mapping.range.contains(&address))
    }

    pub fn mappings(&self) -> impl Iterator<Item = &Mapping> {
        self.mappings.values()
    }

    pub fn memory(&self) -> Result<&Memory, &io::Error> {
        // After the image has ended, the path would reach its successor.
        self.memory
            .get_or_init(|| {
                if self.ended.is_none() { Memory::open(self.pid) } else { Err(io::ErrorKind::NotFound.into()) }
            })
            .as_ref()
    }

    pub fn locate(&self, address: u64, sink: &mut Sink) -> LocationId {
        let Some(mapping) = self.mapping(address) else { return sink.location(None, 0, || None) };
        let offset = mapping.in_file(address);
        sink.location(Some(mapping.module.id), offset.0, || Some(mapping.binary()?.function_at(offset)?.start.0))
    }

    /// Each frame's address and canonical frame address, without the agent's frames; and whether they reach the root.
    pub fn unwind(
        &self,
        cache: &mut UnwindCache,
        start: Start,
        mut read: impl FnMut(u64) -> Option<u64>,
    ) -> (Vec<(u64, u64)>, bool) {
        let mut frames = Vec::with_capacity(16);
        let is_complete = self.unwinder.unwind_frames(cache, start, &mut read, &mut frames);
        if frames.is_empty() {
            frames.push((start.ip - u64::from(start.ip_is_return_address), start.sp));
        }
        frames.retain(|(address, _)| !self.mapping(*address).is_some_and(|mapping| mapping.module.is_agent));
        (frames, is_complete)
    }

    /// Unwinds a stack and enters it in the recording.
    pub fn stack(
        &self,
        cache: &mut UnwindCache,
        start: Start,
        read: impl FnMut(u64) -> Option<u64>,
        sink: &mut Sink,
    ) -> Stack {
        let (frames, is_complete) = self.unwind(cache, start, read);
        let locations: Vec<_> = frames.iter().map(|(address, _)| self.locate(*address, sink)).collect();
        Stack { id: sink.stack(&locations, is_complete), locations, frames }
    }

    pub fn function_range(&self, address: u64) -> Option<Range<u64>> {
        let mapping = self.mapping(address)?;
        let mut known = self.function_ranges.borrow_mut();
        if let Some((start, end)) = known.range(..=address).next_back().filter(|(_, end)| address < **end) {
            return Some(*start..*end);
        }
        let binary = mapping.binary().filter(|binary| !binary.is_plt(mapping.in_file(address)))?;
        let range = mapping.at_runtime(binary.function_at(mapping.in_file(address))?);
        known.insert(range.start, range.end);
        Some(range)
    }

    /// Plans a call of `handler` at the entry of a function that no thread is running.
    pub fn plan_hook(&mut self, mapping: &Mapping, function: u64, handler: u64, word: u32) -> Result<Vec<Write>, Skip> {
        let range = self.function_range(function).filter(|range| range.start == function).ok_or(Skip::NoCode)?;
        let (next, body) = (
            mapping.next_function(range.end),
            Body { range, landing_pads: mapping.landing_pads(function), is_fragment: false },
        );
        self.patches.space.plan_hook(&mapping.code(), &body, next, handler, word)
    }

    pub fn is_analysed(&self, function_start: u64) -> bool {
        self.functions.contains_key(&function_start)
    }

    /// The function around `address`, analysed on first use.
    pub fn function(&mut self, address: u64) -> Option<Rc<Function>> {
        let range = self.function_range(address)?;
        if !self.is_analysed(range.start) {
            let mapping = self.mapping(address)?;
            let function = Function::analyse(
                &mapping.code(),
                range.clone(),
                mapping.next_function(range.end),
                &mapping.landing_pads(range.start),
            );
            self.functions.insert(range.start, function.ok().map(Rc::new));
        }
        self.functions[&range.start].clone()
    }

    /// Why the agent did not observe this image, if it should have.
    pub(super) fn shortfall(&self) -> Option<String> {
        let program = self.program.as_ref()?;
        let traits = program.binary.as_ref()?.traits();
        let why = match traits.interpreter {
            _ if !self.was_invited => return None,
            _ if traits.is_go => {
                "is written in Go, whose locks and code Contend leaves alone. Go's mutex profile covers them."
            }
            _ if self.slot.is_some() => return None,
            _ if !traits.is_64_bit => "is a 32-bit program. Build it for 64 bits.",
            None => "is linked statically, so it cannot load the agent. Link it dynamically.",
            Some(loader) if loader.contains("musl") => "uses musl, which cannot load the agent. Link it with glibc.",
            _ if !self.mappings().any(|mapping| contend_trace::runtime::is_libc(&mapping.module.name)) => return None,
            _ if self.mappings().any(|mapping| mapping.module.is_agent) => {
                "could not join the recording from another user, IPC namespace or seccomp filter. Run it under Contend directly."
            }
            _ => "was started without LD_PRELOAD. Keep that and CONTEND_SESSION in its environment.",
        };
        Some(format!("Lock waits and solo windows: {} {why}", program.name))
    }
}

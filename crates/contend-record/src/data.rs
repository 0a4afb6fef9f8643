//! Works out what the addresses that threads wait for or touch belong to.
//!
//! The object must be found while the program runs, before it is freed. Its field can wait for the debug information,
//! which is read at the end.

use std::ops::Range;
use std::rc::Rc;

use contend_symbols::{DebugInfo, FileAddr, UnwindCache};
use contend_trace::{CacheLine, Datum, Definition, LocationId, Nanos, Object, ObjectKind, RuntimeAddr, Tid};
use rustc_hash::FxHashMap;

use crate::host::topology;
use crate::names::Names;
use crate::program::{Image, ImageId, Module, Program};
use crate::sink::Sink;

const CAPACITY: usize = 16 * 1024;
/// How many of the most used addresses are looked up in the debug information.
const NAMED: usize = 96;
/// The heap may lie below the program, as it does under the translator.
const USER_ADDRESSES: Range<u64> = 1 << 22..1 << 47;
const POINTER_SEARCH_BYTES: u64 = 128 << 10;

#[derive(Clone, Copy)]
pub enum Use {
    Lock,
    Access { tid: Tid, stalled: bool, writes: bool, atomic: bool },
}

/// A global, and its value or its distance to a datum.
pub type Pointer = (Rc<Module>, FileAddr, u64);

/// What the debug information should be asked.
pub enum Clue {
    Global(Rc<Module>, FileAddr),
    /// Globals that point at or into the object, each with its distance to the datum; and where it was allocated.
    Heap {
        pointers: Vec<Pointer>,
        allocated_at: Rc<[LocationId]>,
    },
    /// A place in a frame's code, the frame's extent, and the address.
    Stack(LocationId, Range<u64>, u64),
}

/// How a datum on the heap was used.
pub struct Usage<'a> {
    /// Within its allocation, which has `size` bytes.
    pub offset: u64,
    pub size: u64,
    pub at: &'a [LocationId],
    pub is_lock: bool,
}

impl Clue {
    /// The variable and field, as the source would write them.
    pub fn path(&self, usage: Usage<'_>, program: &Program, names: &mut Names, sink: &Sink) -> Option<String> {
        let mut ask = |location: &LocationId, question: &dyn Fn(&DebugInfo, FileAddr) -> Option<String>| {
            let location = sink.locations[location.0 as usize];
            question(names.debug_info(&program.modules.all[location.module?.0 as usize])?, FileAddr(location.offset))
        };
        match self {
            Clue::Global(module, address) => names.debug_info(module)?.global_path(*address),
            Clue::Heap { pointers, allocated_at } => {
                let local = |info: &DebugInfo, pc| info.path_through_local(pc, usage.offset, usage.size, usage.is_lock);
                // A lock is best known as its owner's field, and an array by the name that it was allocated under.
                let allocated = &allocated_at[..allocated_at.len().min(5)];
                let places = if usage.is_lock { [usage.at, allocated] } else { [allocated, usage.at] };
                let by_local = places.concat().iter().find_map(|location| ask(location, &local));
                let by_global =
                    |(module, at, distance): &Pointer| names.debug_info(module)?.path_through_global(*at, *distance);
                pointers.iter().find_map(by_global).or(by_local)
            }
            Clue::Stack(code, frame, address) => ask(code, &|info, pc| info.path_in_frame(pc, frame.clone(), *address)),
        }
    }
}

/// Those of `globals` that point into an object at or before `address`, each with its distance, the farthest first.
pub fn pointers_to(globals: &[Pointer], start: u64, address: u64) -> Vec<Pointer> {
    let inside = globals.iter().filter(|(.., value)| (start..=address).contains(value));
    let mut pointers: Vec<_> =
        inside.take(8).map(|(module, at, value)| (module.clone(), *at, address - value)).collect();
    pointers.sort_by_key(|(.., distance)| std::cmp::Reverse(*distance));
    pointers
}

struct Entry {
    uses: u32,
    is_lock: bool,
    /// It may be the word of a lock that sleeps elsewhere, as parking_lot's do, and then few samples show it.
    is_atomic: bool,
    last_use: Nanos,
    used_at: Vec<LocationId>,
    found: Option<(Datum, Option<Clue>)>,
}

/// What samples have shown of one cache line.
#[derive(Default)]
pub struct Line {
    pub stalls: u32,
    pub first_user: Tid,
    pub is_shared: bool,
    pub is_written: bool,
    pub is_watched: bool,
}

#[derive(Default)]
pub struct Data {
    entries: FxHashMap<(ImageId, RuntimeAddr), Entry>,
    pub lines: FxHashMap<(ImageId, CacheLine), Line>,
    /// Lines whose stalls have just passed a round number.
    pub suspects: Vec<(ImageId, CacheLine)>,
    unsettled: Vec<(ImageId, RuntimeAddr)>,
    /// The globals that held pointers: when, and in which image.
    globals: (Nanos, Option<ImageId>, Vec<Pointer>),
    pub has_nodes: bool,
}

impl Data {
    pub fn note(&mut self, image: ImageId, address: RuntimeAddr, time: Nanos, stack: &[LocationId], how: Use) {
        if self.entries.len() >= CAPACITY {
            // Code that streams through memory gives a new address at every sample.
            let mut least = 1;
            while self.entries.len() > CAPACITY / 2 {
                self.entries.retain(|_, entry| entry.uses > least);
                least *= 2;
            }
            self.lines.retain(|_, line| line.stalls > least);
        }
        if let Use::Access { tid, stalled, writes, .. } = how {
            let line = self
                .lines
                .entry((image, address.line()))
                .or_insert_with(|| Line { first_user: tid, ..Line::default() });
            line.stalls += u32::from(stalled);
            if stalled && line.stalls.is_multiple_of(12) && self.suspects.len() < 64 {
                self.suspects.push((image, address.line()));
            }
            line.is_shared |= tid != line.first_user;
            line.is_written |= writes;
        }
        let used_at = || stack.iter().take(5).copied().collect();
        let entry = self.entries.entry((image, address)).or_insert_with(|| Entry {
            uses: 0,
            is_lock: false,
            is_atomic: false,
            last_use: time,
            used_at: used_at(),
            found: None,
        });
        entry.is_lock |= matches!(how, Use::Lock);
        entry.is_atomic |= matches!(how, Use::Access { atomic: true, .. });
        (entry.uses, entry.last_use) = (entry.uses.saturating_add(1), time);
        let is_unknown = entry.found.as_ref().is_none_or(|(datum, _)| datum.object.is_none());
        let is_worth_it = entry.uses > 1 || entry.is_lock || matches!(how, Use::Access { stalled: true, .. });
        if is_worth_it && ((is_unknown && entry.uses.is_power_of_two()) || entry.uses == 8 || entry.uses == 256) {
            self.unsettled.push((image, address));
        }
    }

    /// Finds the objects of the addresses noted in this round, now that its allocations are known.
    pub fn settle(&mut self, program: &Program, cache: &mut UnwindCache, sink: &mut Sink) {
        for key @ (id, address) in std::mem::take(&mut self.unsettled) {
            let (Some(entry), Some(image)) = (self.entries.get_mut(&key), program.images.get(&id)) else { continue };
            let Some((object, mut clue)) = find(image, address.0, entry.last_use, cache, sink)
                .map(|(object, clue)| (Some(object), Some(clue)))
                .or_else(|| entry.found.is_none().then_some((None, None)))
            else {
                continue;
            };
            if let (Some(object), Some(Clue::Heap { pointers, .. })) = (&object, &mut clue)
                && (entry.uses >= 8 || entry.is_lock)
            {
                // Reading the globals is slow, so it is done ever more rarely.
                if entry.last_use > self.globals.0.times(2) {
                    self.globals = (entry.last_use, Some(id), global_pointers(image));
                }
                if self.globals.1 == Some(id) {
                    *pointers = pointers_to(&self.globals.2, object.start.0, address.0);
                }
            }
            let node = self.has_nodes.then(|| topology::node_of_page(image.pid.0, address.0)).flatten();
            let datum = Datum { pid: image.pid, address, object, path: None, node };
            if datum.object.is_some() || node.is_some() {
                sink.define(Definition::Datum(datum.clone()));
            }
            entry.found = Some((datum, clue));
        }
    }

    /// Gives the most used addresses their variable and field.
    pub fn name(&mut self, program: &Program, names: &mut Names, sink: &mut Sink) {
        let mut entries: Vec<_> = self.entries.drain().filter(|(_, entry)| entry.found.is_some()).collect();
        let is_shared = |(image, address): &(ImageId, RuntimeAddr)| {
            self.lines.get(&(*image, address.line())).is_some_and(|line| line.is_shared && line.is_written)
        };
        entries.retain(|(key, entry)| entry.is_lock || entry.is_atomic || entry.uses >= 4 || is_shared(key));
        entries.sort_by_key(|(key, entry)| {
            std::cmp::Reverse(u64::from(entry.uses) * if entry.is_lock || is_shared(key) { 16 } else { 1 })
        });
        for (_, entry) in entries.into_iter().take(NAMED) {
            let Some((mut datum, Some(clue))) = entry.found else { continue };
            let Some(object) = &mut datum.object else { continue };
            let (offset, mut size) = (datum.address.0.wrapping_sub(object.start.0), 0);
            match (&clue, &object.kind) {
                (Clue::Global(module, address), _) => {
                    if let Some(variable) = module.binary.as_ref().and_then(|binary| binary.variable_at(*address)) {
                        let start = RuntimeAddr(object.start.0 - (address.0 - variable.range.start.0));
                        *object = Object { start, kind: ObjectKind::Global { name: variable.name } };
                    }
                }
                (_, ObjectKind::Heap { size: allocated, .. }) => size = *allocated,
                _ => {}
            }
            let usage = Usage { offset, size, at: &entry.used_at, is_lock: entry.is_lock };
            datum.path = clue.path(usage, program, names, sink);
            sink.define(Definition::Datum(datum));
        }
    }
}

fn find(image: &Image, address: u64, time: Nanos, cache: &mut UnwindCache, sink: &mut Sink) -> Option<(Object, Clue)> {
    if let Some(allocation) = image.heap.at(address, time) {
        let site = allocation.site.as_ref().map(|site| site.resolve(image, cache, sink));
        let kind = ObjectKind::Heap { size: allocation.size, allocated_at: site.map(|site| site.stack) };
        let allocated_at = site.map_or(Rc::default(), |site| site.locations.clone());
        allocated_at.iter().for_each(|&location| sink.insist_on(location));
        return Some((
            Object { start: RuntimeAddr(allocation.start), kind },
            Clue::Heap { pointers: Vec::new(), allocated_at },
        ));
    }
    if let Some(mapping) = image
        .mappings()
        .find(|mapping| mapping.binary().is_some_and(|binary| mapping.at_runtime(binary.extent()).contains(&address)))
    {
        let offset = mapping.in_file(address);
        let kind = ObjectKind::Global { name: format!("{}+{:#x}", mapping.module.name, offset.0) };
        return Some((Object { start: RuntimeAddr(address), kind }, Clue::Global(mapping.module.clone(), offset)));
    }
    let (code, frame) = image.frames.values().flatten().find(|(_, frame)| frame.contains(&address))?;
    let location = image.locate(*code, sink);
    sink.insist_on(location);
    let object = Object { start: RuntimeAddr(frame.start), kind: ObjectKind::Stack { frame: Some(location) } };
    Some((object, Clue::Stack(location, frame.clone(), address)))
}

/// The program's globals that hold what may be pointers: where each is, and its value.
pub fn global_pointers(image: &Image) -> Vec<Pointer> {
    let mut pointers = Vec::new();
    let Ok(memory) = image.memory() else { return pointers };
    for mapping in
        image.mappings().filter(|mapping| image.program.as_ref().is_some_and(|program| program.id == mapping.module.id))
    {
        for range in mapping.binary().map_or(Vec::new(), |binary| binary.writable_ranges()) {
            let range = mapping.at_runtime(range);
            let first = range.start.next_multiple_of(8);
            let words = memory.read_words(first, range.end.saturating_sub(first).min(POINTER_SEARCH_BYTES) as usize);
            let found = (first..)
                .step_by(8)
                .zip(words)
                .filter(|(_, word)| USER_ADDRESSES.contains(word) && !range.contains(word));
            pointers.extend(found.map(|(at, word)| (mapping.module.clone(), mapping.in_file(at), word)));
        }
    }
    pointers
}

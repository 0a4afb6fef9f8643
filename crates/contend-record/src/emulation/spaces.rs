//! The program's address spaces, and the data objects in them.
//!
//! An object is a global of a file, a thread's stack, or all that is allocated at one place. Like sites, objects are
//! the same in every process.

use std::ops::Range;
use std::rc::Rc;
use std::time::{Duration, Instant};

use contend_cache::{Emulator, ObjectId, Objects, ThreadId};
use contend_symbols::{FileAddr, Start, UnwindCache};
use contend_trace::{LocationId, ModuleId, Nanos, Pid};
use rustc_hash::FxHashMap;

use crate::data::{Pointer, global_pointers};
use crate::program::{Image, ImageId, Mapping, Module, Program};
use crate::sink::Sink;
use crate::translation::{Caller, CodeMapping, ImageNumber};

/// Allocations are told apart by this many frames of the program's own, beyond those of libraries.
const OWN_FRAMES: usize = 4;
const MOST_CALLERS: usize = 1 << 18;
/// A process whose last thread has ended may have started another that is not known yet.
const AFTERLIFE: Duration = Duration::from_millis(100);
const FIRST_HEAP: ObjectId = Objects::UNKNOWN + 1;

#[derive(Default)]
pub struct Heap {
    /// Innermost first. Empty for the allocations that there was no room to tell apart.
    pub at: Rc<[LocationId]>,
    pub is_mapped: bool,
    pub allocations: u64,
    pub largest: u64,
    /// The latest few, since the map of objects rounds them.
    pub sizes: [u64; 4],
}

pub enum Fixed {
    /// All of a module that no variable covers.
    Module(Rc<Module>),
    Variable(Rc<Module>, Range<FileAddr>),
    Stack(ThreadId),
}

pub struct Space {
    /// For the emulators.
    pub number: u16,
    pub objects: Objects,
    image: ImageId,
    /// Of a fork that has yet to start.
    parent: Option<ImageNumber>,
    /// Its threads, and its forks that have yet to start.
    users: u32,
    last_used: Instant,
    /// By return address and stack pointer.
    callers: FxHashMap<(u64, u64), ObjectId>,
}

#[derive(Default)]
pub struct Spaces {
    pub program: Program,
    spaces: FxHashMap<ImageNumber, Space>,
    free_numbers: Vec<u16>,
    /// From [`FIRST_HEAP`] on.
    heaps: Vec<Heap>,
    heap_ids: FxHashMap<(Rc<[LocationId]>, bool), ObjectId>,
    /// From [`Objects::PAINTABLE`] on.
    fixed: Vec<Fixed>,
    module_ids: FxHashMap<ModuleId, Range<ObjectId>>,
    stack_ids: FxHashMap<ThreadId, ObjectId>,
    /// The program's globals that held pointers when last seen.
    pub pointers: Vec<Pointer>,
    /// The frames in which a thread started others: a place in each one's code, and its extent.
    pub frames: FxHashMap<ThreadId, Vec<(LocationId, Range<u64>)>>,
    unwind_cache: UnwindCache,
}

impl Space {
    fn publish(&mut self, emulators: &mut [Emulator]) {
        for pages in self.objects.take_changes() {
            emulators.iter_mut().for_each(|emulator| emulator.objects_changed(self.number, pages.clone()));
        }
    }
}

fn add_fixed(
    fixed: &mut Vec<Fixed>,
    more: impl IntoIterator<Item = Fixed>,
    emulators: &mut [Emulator],
) -> Range<ObjectId> {
    let first = Objects::PAINTABLE + fixed.len() as ObjectId;
    fixed.extend(more);
    let end = Objects::PAINTABLE + fixed.len() as ObjectId;
    emulators.iter_mut().for_each(|emulator| emulator.add_object(end - 1));
    first..end
}

fn unwind(image: &Image, cache: &mut UnwindCache, Caller { ip, sp, fp, stack }: Caller<'_>) -> Vec<(u64, u64)> {
    let start = Start { ip, sp, bp: Some(fp), ip_is_return_address: true };
    image.unwind(cache, start, |address| stack.get(address.checked_sub(sp)? as usize / 8).copied()).0
}

impl Spaces {
    pub fn heap(&self, object: ObjectId) -> Option<&Heap> {
        self.heaps.get(object.checked_sub(FIRST_HEAP)? as usize)
    }

    pub fn fixed(&self, object: ObjectId) -> Option<&Fixed> {
        self.fixed.get(object.checked_sub(Objects::PAINTABLE)? as usize)
    }

    /// Of a thread that has joined and not left.
    pub fn of(&self, image: ImageNumber) -> &Space {
        &self.spaces[&image]
    }

    pub fn begin(&mut self, number: ImageNumber, pid: Pid, parent: Option<ImageNumber>) {
        let parents_image = parent.and_then(|parent| self.spaces.get_mut(&parent)).map(|parent| {
            parent.users += 1;
            parent.image
        });
        let space = Space {
            number: self.free_numbers.pop().unwrap_or(self.spaces.len() as u16),
            objects: Objects::default(),
            image: self.program.begin(pid, Nanos::ZERO, parents_image),
            parent: parents_image.and(parent),
            users: 0,
            last_used: Instant::now(),
            callers: FxHashMap::default(),
        };
        self.spaces.insert(number, space);
    }

    pub fn join(&mut self, image: ImageNumber, pid: Pid) {
        if !self.spaces.contains_key(&image) {
            self.begin(image, pid, None);
        }
        self.spaces.entry(image).and_modify(|space| space.users += 1);
    }

    pub fn leave(&mut self, image: ImageNumber) {
        self.spaces.entry(image).and_modify(|space| (space.users, space.last_used) = (space.users - 1, Instant::now()));
    }

    /// Frees the spaces of processes that have ended.
    pub fn sweep(&mut self, emulators: &mut [Emulator]) {
        let is_over = |_: &_, space: &mut Space| space.users == 0 && space.last_used.elapsed() > AFTERLIFE;
        for (_, space) in self.spaces.extract_if(is_over).collect::<Vec<_>>() {
            emulators.iter_mut().for_each(|emulator| emulator.end_space(space.number));
            self.program.images.remove(&space.image);
            self.free_numbers.push(space.number);
            space.parent.inspect(|&parent| self.leave(parent));
        }
    }

    /// A fork inherits its parent's objects now, when the parent has been replayed up to the fork.
    pub fn start_thread(
        &mut self,
        image: ImageNumber,
        thread: ThreadId,
        stack: Range<u64>,
        emulators: &mut [Emulator],
    ) {
        let parent = self.spaces.get_mut(&image).and_then(|space| space.parent.take());
        let inherited = parent.map(|parent| self.spaces[&parent].objects.clone());
        parent.inspect(|&parent| self.leave(parent));
        let Some(space) = self.spaces.get_mut(&image) else { return };
        if let Some(objects) = inherited {
            space.objects = objects;
        }
        let fresh = || add_fixed(&mut self.fixed, [Fixed::Stack(thread)], emulators).start;
        space.objects.assign(stack, *self.stack_ids.entry(thread).or_insert_with(fresh));
        space.publish(emulators);
    }

    pub fn map_code(
        &mut self,
        image: ImageNumber,
        code: &CodeMapping,
        sink: &mut Sink,
        emulators: &mut [Emulator],
    ) -> Option<Mapping> {
        let space = self.spaces.get_mut(&image)?;
        let image = self.program.images.get_mut(&space.image)?;
        let module = self.program.modules.get(image.pid, &code.path, code.inode, image.program.is_none(), sink);
        image.map(code.range.clone(), code.offset, module.clone());
        let mapping = image.mapping(code.range.start)?.clone();
        let Some(binary) = mapping.binary() else { return Some(mapping) };
        let ids = self.module_ids.entry(module.id).or_insert_with(|| {
            let variables = binary.variable_ranges().map(|range| Fixed::Variable(module.clone(), range));
            add_fixed(&mut self.fixed, [Fixed::Module(module.clone())].into_iter().chain(variables), emulators)
        });
        for (id, range) in ids.clone().zip([binary.extent()].into_iter().chain(binary.variable_ranges())) {
            space.objects.assign(mapping.at_runtime(range), id);
        }
        space.publish(emulators);
        Some(mapping)
    }

    pub fn allocate(
        &mut self,
        (image, is_mapped): (ImageNumber, bool),
        range: Range<u64>,
        caller: Caller<'_>,
        sink: &mut Sink,
        emulators: &mut [Emulator],
    ) {
        let Some(space) = self.spaces.get_mut(&image) else { return };
        let image = || &self.program.images[&space.image];
        let is_around = |mapping: &Mapping| {
            mapping.binary().is_some_and(|binary| mapping.at_runtime(binary.extent()).contains(&range.start))
        };
        // The loader maps the zeroed end of a library's data like this.
        if is_mapped && image().mappings().any(is_around) {
            return;
        }
        let known = space.callers.get(&(caller.ip, caller.sp)).filter(|_| caller.stack.is_empty());
        let object = known.copied().unwrap_or_else(|| {
            let frames = unwind(image(), &mut self.unwind_cache, caller);
            let is_library = |address: u64| image().mapping(address).is_none_or(|mapping| mapping.module.is_runtime);
            let wanted = frames.iter().take_while(|(address, _)| is_library(*address)).count() + OWN_FRAMES;
            let at: Rc<[_]> = frames.iter().take(wanted).map(|(address, _)| image().locate(*address, sink)).collect();
            let has_room = FIRST_HEAP as usize + self.heaps.len() + 2 < Objects::PAINTABLE as usize;
            let key = if has_room || self.heap_ids.contains_key(&(at.clone(), is_mapped)) { at } else { Rc::default() };
            let object = *self.heap_ids.entry((key.clone(), is_mapped)).or_insert_with(|| {
                self.heaps.push(Heap { at: key, is_mapped, ..Heap::default() });
                FIRST_HEAP + self.heaps.len() as ObjectId - 1
            });
            emulators.iter_mut().for_each(|emulator| emulator.add_object(object));
            if space.callers.len() >= MOST_CALLERS {
                space.callers.clear();
            }
            space.callers.insert((caller.ip, caller.sp), object);
            object
        });
        let (heap, size) = (&mut self.heaps[(object - FIRST_HEAP) as usize], range.end.saturating_sub(range.start));
        heap.sizes[heap.allocations as usize % heap.sizes.len()] = size;
        (heap.allocations, heap.largest) = (heap.allocations + 1, heap.largest.max(size));
        space.objects.allocate(range, object);
        space.publish(emulators);
    }

    pub fn free(&mut self, image: ImageNumber, address: u64, emulators: &mut [Emulator]) {
        if let Some(space) = self.spaces.get_mut(&image) {
            space.objects.free(address);
            space.publish(emulators);
        }
    }

    pub fn unmap(&mut self, image: ImageNumber, range: Range<u64>, emulators: &mut [Emulator]) {
        let Some(space) = self.spaces.get_mut(&image) else { return };
        self.program.images.entry(space.image).and_modify(|image| image.unmap(range.clone()));
        space.objects.assign(range, Objects::UNKNOWN);
        space.publish(emulators);
    }

    /// A thread that starts another may hand it the address of a local variable.
    pub fn note_frames(&mut self, image: ImageNumber, thread: ThreadId, caller: Caller<'_>, sink: &mut Sink) {
        const MOST_FRAMES: usize = 256;
        let image = &self.program.images[&self.spaces[&image].image];
        let (known, mut low) = (self.frames.entry(thread).or_default(), caller.sp);
        for (address, high) in unwind(image, &mut self.unwind_cache, caller) {
            let frame = (image.locate(address, sink), std::mem::replace(&mut low, high)..high);
            if known.len() < MOST_FRAMES && !known.contains(&frame) {
                known.push(frame);
            }
        }
    }

    pub fn look_at_pointers(&mut self, image: ImageNumber) {
        let pointers = global_pointers(&self.program.images[&self.spaces[&image].image]);
        if !pointers.is_empty() {
            self.pointers = pointers;
        }
    }
}

//! Turns one thread's raw records into events.

use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

use contend_abi::{self as abi, Record};
use contend_trace::{BlockId, Class, FileKind, Nanos, Pid, RuntimeAddr, StackId, Strip, Tid, Wait, Wake, What};
use rustc_hash::FxHashMap;

use super::CallSite;
use crate::data::Use;
use crate::experiment::Feedback;
use crate::program::ImageId;
use crate::program::heap::Allocation;
use crate::scene::Scene;

pub struct Stream {
    pub pid: Pid,
    pub tid: Tid,
    pub image: ImageId,
    pub process: usize,
    slot: usize,
    pub sites: FxHashMap<u32, Rc<CallSite>>,
    maps_read: Nanos,
}

enum HeapChange {
    Allocate(Allocation),
    Free(u64),
}

/// What one thread's records need to know of the others'.
#[derive(Default)]
pub struct Round {
    /// One thread frees what another allocated, so these are applied in order of time once all rings are read.
    heap_changes: Vec<(Nanos, ImageId, HeapChange)>,
    /// The threads that have had each `pthread_t`, and when they started.
    handles: FxHashMap<(ImageId, u64), Vec<(Nanos, Tid)>>,
}

impl Round {
    pub fn note_handle(&mut self, image: ImageId, handle: u64, started: Nanos, tid: Tid) {
        let owners = self.handles.entry((image, handle)).or_default();
        owners.retain(|(earlier, _)| *earlier + Nanos::millis(100) > started);
        owners.push((started, tid));
    }

    fn owner(&self, image: ImageId, handle: u64, time: Nanos) -> Option<Tid> {
        Some(self.handles.get(&(image, handle))?.iter().filter(|(started, _)| *started <= time).max()?.1)
    }

    pub fn finish(&mut self, scene: &mut Scene) {
        self.heap_changes.sort_by_key(|(time, ..)| *time);
        for (time, image, change) in self.heap_changes.drain(..) {
            match (scene.program.images.get_mut(&image), change) {
                (Some(image), HeapChange::Allocate(allocation)) => image.heap.allocate(allocation),
                (Some(image), HeapChange::Free(address)) => image.heap.free(address, time),
                (None, _) => {}
            }
        }
        if self.handles.len() > 2 * abi::MAX_THREADS {
            self.handles.retain(|_, owners| owners.iter().any(|(_, tid)| scene.threads.live.contains_key(tid)));
        }
    }
}

fn class_of(class: abi::Class) -> Class {
    macro_rules! alike {
        ($($name:ident)*) => { match class { $(abi::Class::$name => Class::$name,)* } };
    }
    alike!(Mutex ReadLock WriteLock SpinLock Condition Barrier Semaphore Join Futex Read Write Sync Map)
}

impl Stream {
    pub fn new(pid: Pid, tid: Tid, image: ImageId, process: usize, slot: usize) -> Stream {
        let (sites, maps_read) = Default::default();
        Stream { pid, tid, image, process, slot, sites, maps_read }
    }

    pub fn take(
        &mut self,
        record: Record,
        words: &[u64],
        process: Option<&abi::Process>,
        round: &mut Round,
        scene: &mut Scene,
        feedback: &mut Feedback,
    ) {
        let clock = scene.clock;
        match record {
            Record::Stack { site, callee, ip, sp, bp } => {
                if !words.is_empty() || !self.sites.contains_key(&site) {
                    self.sites.insert(site, Rc::new(CallSite::new(callee, ip, sp, bp, words)));
                }
                self.note_frames(site, scene);
            }
            Record::Wait { class, site, object, detail, start, end, weight, count } => {
                let (class, time, weight) = (class_of(class), clock.of_ticks(end), clock.length(weight));
                let is_address = !class.is_io() && class != Class::Join;
                let stack = self.stack(site, scene, is_address.then_some((object, time)));
                if class == Class::Condition && detail != 0 {
                    self.stack(site, scene, Some((detail, time)));
                }
                let object = match class {
                    Class::Join => round.owner(self.image, object, time).map_or(0, |tid| tid.0.into()),
                    Class::Read | Class::Write | Class::Sync => {
                        let (descriptor, closes) = (object as u32, (object >> 32) as u8);
                        let is_still_open =
                            || process.is_some_and(|process| process.closes(descriptor).load(Relaxed) == closes);
                        let image = scene.program.images.get_mut(&self.image);
                        let file = image.and_then(|image| {
                            image.descriptors.file(
                                self.pid,
                                (descriptor, Some(closes)),
                                is_still_open,
                                scene.now,
                                &mut scene.sink,
                            )
                        });
                        let waits_for_peer = |kind| class == Class::Read && kind == FileKind::Socket;
                        if file.is_none_or(|(_, kind)| kind != FileKind::Other && !waits_for_peer(kind)) {
                            feedback.note_io(self.slot, self.tid, weight, count);
                        }
                        file.map_or(0, |(id, _)| id.0.into())
                    }
                    Class::Map => {
                        feedback.note_io(self.slot, self.tid, weight, count);
                        0
                    }
                    _ => object,
                };
                let length = clock.length(end.saturating_sub(start));
                scene.sink.event(
                    time,
                    self.tid,
                    What::Wait(Wait { class, object, detail, stack, length, weight, count }),
                );
            }
            Record::Wake { class, site, object, time, cost, everyone } => {
                let wake = Wake {
                    class: class_of(class),
                    object,
                    stack: self.stack(site, scene, None),
                    cost: clock.length(cost),
                    everyone,
                };
                scene.sink.event(clock.of_ticks(time), self.tid, What::Wake(wake));
            }
            Record::Strip { block, start, ticks, outside, passes, company } => {
                let strip = Strip {
                    block: BlockId(block),
                    passes,
                    length: clock.length(ticks.into()),
                    outside: clock.length(outside.into()),
                    company,
                };
                let end = clock.of_ticks(start.wrapping_add(ticks.into()));
                if feedback.note_strip(self.slot, self.tid, end, &strip) {
                    scene.sink.event(end, self.tid, What::Strip(strip));
                }
            }
            Record::Socket { object, addresses } => {
                if let Some(image) = scene.program.images.get_mut(&self.image) {
                    image.descriptors.note_socket((object as u32, (object >> 32) as u8), addresses, &mut scene.sink);
                }
            }
            Record::Hold { start, end } => {
                let length = clock.length(end.saturating_sub(start));
                feedback.note_hold(length);
                scene.sink.event(clock.of_ticks(end), self.tid, What::Hold { length });
            }
            Record::Allocate { site, address, size, time } => {
                let (made, site) = (clock.of_ticks(time), self.sites.get(&site).cloned());
                round.heap_changes.push((
                    made,
                    self.image,
                    HeapChange::Allocate(Allocation { start: address, size, site, made, freed: None }),
                ));
            }
            Record::Free { address, time } => {
                round.heap_changes.push((clock.of_ticks(time), self.image, HeapChange::Free(address)))
            }
        }
    }

    /// The stack of a site. With an `object`, also notes that it was waited for there.
    fn stack(&mut self, site: u32, scene: &mut Scene, object: Option<(u64, Nanos)>) -> StackId {
        let Scene { program, sink, data, unwind_cache, .. } = scene;
        let Some(site) = self.sites.get(&site) else { return sink.stack(&[], false) };
        let is_unmapped = !site.is_resolved()
            && program.images.get(&self.image).is_some_and(|image| image.mapping(site.return_address()).is_none());
        if is_unmapped && !scene.has_kernel_records && scene.now > self.maps_read + Nanos::millis(100) {
            self.maps_read = scene.now;
            program.read_maps(self.image, sink);
        }
        let Some(image) = program.images.get(&self.image) else { return sink.stack(&[], false) };
        let resolved = site.resolve(image, unwind_cache, sink);
        if let Some((address, time)) = object {
            data.note(self.image, RuntimeAddr(address), time, &resolved.locations, Use::Lock);
        }
        resolved.stack
    }

    /// Remembers the frames of a thread that has started others, since they may share its local variables.
    fn note_frames(&self, site: u32, scene: &mut Scene) {
        let Scene { program, sink, unwind_cache, .. } = scene;
        let Some(image) = program.images.get_mut(&self.image).filter(|_| site == abi::SPAWN_SITE) else { return };
        let frames = self.sites[&site].resolve(image, unwind_cache, sink).frames.clone();
        image.frames.insert(self.tid, frames);
    }
}

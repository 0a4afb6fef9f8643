//! The live probes of one image, and the only code that writes to a program while its threads run.
//!
//! A probe's trampoline is written where nothing executes. After that, one byte turns it on or off, so no thread can
//! see half a patch, and the recorder may die at any moment. Every write first checks that the code is as expected.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};

use contend_abi::{COUNTERS, Process, Session, TickWord};
use contend_code::{Detour, Space, Target, Tick};
use contend_trace::{Block, BlockId, BlockKind, ModuleId, Nanos};
use procfs::process::{MMPermissions, MMapPath};
use rustc_hash::FxHashMap;

use super::heat::Spot;
use crate::agent::segment::seccomp_depth;
use crate::program::{Image, ImageId, memory};
use crate::scene::Scene;
use crate::sink::Sink;

#[derive(Clone)]
struct Site {
    block: BlockId,
    counter: usize,
    detour: Detour,
    /// The bytes of `detour.depends_on` while the probe is off.
    original: Vec<u8>,
    is_installed: bool,
}

#[derive(Clone, Default)]
pub struct Patches {
    pub space: Space,
    zones: Vec<Range<u64>>,
    /// None for a spot that cannot be probed.
    sites: FxHashMap<Spot, Option<Site>>,
    /// The starts of the mappings that whole-call probes have been through.
    pub probed: Vec<u64>,
    pub start_routine: u64,
    /// The probes that were last in, and from when until when.
    last_in: Option<(Range<Nanos>, Vec<Spot>)>,
    leftovers: Option<Vec<Spot>>,
    own_zones: usize,
}

impl Patches {
    /// What a fork at `time` has.
    pub fn inherited(&self, time: Nanos) -> Patches {
        let leftovers = self.last_in.clone().filter(|(when, _)| when.contains(&time)).map(|(_, spots)| spots);
        let mut child = Patches { leftovers, last_in: None, own_zones: 0, ..self.clone() };
        // The latest trampolines may have been written after the fork.
        child.sites.values_mut().flatten().for_each(|site| site.is_installed = false);
        child
    }

    pub fn forget(&mut self, code: Range<u64>) {
        self.sites.retain(|spot, _| !code.contains(&spot.function));
        self.probed.retain(|start| !code.contains(start));
        self.space.forget(code);
    }

    pub fn is_ours(&self, address: u64) -> bool {
        self.zones.iter().any(|zone| zone.contains(&address))
    }

    pub fn note_thread(&mut self, start_routine: u64) {
        if start_routine != 0 {
            self.start_routine = start_routine;
        }
    }

    pub(super) fn spot_of(&self, block: BlockId) -> Option<Spot> {
        self.sites.iter().find(|(_, site)| site.as_ref().is_some_and(|site| site.block == block)).map(|(spot, _)| *spot)
    }

    pub(super) fn take_leftovers(&mut self) -> Option<Vec<Spot>> {
        self.leftovers.take()
    }
}

/// The blocks of all images. The same code in two processes is one block, with one counter.
#[derive(Default)]
pub struct Blocks {
    known: FxHashMap<(ModuleId, u64, bool), (BlockId, usize)>,
    last_use: [u64; COUNTERS],
    uses: u64,
}

impl Blocks {
    fn touch(&mut self, counter: usize) {
        self.uses += 1;
        self.last_use[counter] = self.uses;
    }
}

/// Learns the image's zones, and makes sure that they, and the process, are still what the agent said.
pub fn prepare(image: &mut Image, process: &Process) -> Result<(), String> {
    let patches = &mut image.patches;
    for [start, end] in process.zones.iter().take(process.zone_count.load(Acquire) as usize).skip(patches.own_zones) {
        let zone = start.load(Relaxed)..end.load(Relaxed);
        patches.space.add_zone(zone.clone());
        patches.zones.push(zone);
        patches.own_zones += 1;
    }
    if !crate::host::proc_is_ours() {
        return Err(crate::host::FOREIGN_PROC.into());
    }
    image.memory().map_err(memory::refusal)?;
    let maps = procfs::process::Process::new(image.pid.0 as i32)
        .and_then(|process| process.maps())
        .map_or(Vec::new(), |maps| maps.0);
    let is_zone = |map: &&procfs::process::MemoryMap| {
        map.pathname == MMapPath::Anonymous
            && map.perms == MMPermissions::READ | MMPermissions::EXECUTE | MMPermissions::PRIVATE
    };
    let covered = |zone: &Range<u64>| {
        maps.iter()
            .filter(is_zone)
            .map(|map| map.address.1.min(zone.end).saturating_sub(map.address.0.max(zone.start)))
            .sum::<u64>()
    };
    let has_agent = image.mapping(process.tick_handler.load(Relaxed)).is_some_and(|mapping| mapping.module.is_agent);
    if has_agent
        && !image.patches.zones.is_empty()
        && image.patches.zones.iter().all(|zone| covered(zone) == zone.end - zone.start)
    {
        return Ok(());
    }
    Err("Probes: the program left no address space for them, or forbids new code. Lift ulimit -v, mlockall or its sandbox.".into())
}

fn plan(image: &mut Image, process: &Process, spot: Spot, blocks: &mut Blocks, sink: &mut Sink) -> Option<Site> {
    let function = image.function(spot.function)?;
    let mapping = image.mapping(spot.function).filter(|mapping| mapping.module.unpatchable.is_none())?.clone();
    let (kind, target, head, ranges) = match spot.cycle {
        Some(cycle) => (
            BlockKind::Loop,
            Target::Loop(cycle),
            function.loops()[cycle].header,
            function.loops()[cycle].ranges.clone(),
        ),
        None => (BlockKind::Function, Target::Entry, spot.function, Vec::from([function.range(); 1])),
    };
    let least_used = (0..COUNTERS).min_by_key(|&counter| blocks.last_use[counter])?;
    let (block, counter) =
        *blocks.known.entry((mapping.module.id, mapping.in_file(head).0, spot.cycle.is_some())).or_insert_with(|| {
            let ranges =
                ranges.iter().map(|range| mapping.in_file(range.start).0..mapping.in_file(range.end).0).collect();
            let location = image.locate(head, sink);
            (sink.block(Block { kind, location, ranges }), least_used)
        });
    blocks.touch(counter);
    let counter_offset = process.counters_offset.load(Relaxed) + 4 * counter as i32;
    let tick =
        Tick { counter_offset, handler: process.tick_handler.load(Relaxed), word: TickWord::new(block.0, counter).0 };
    let detour = match image.patches.space.plan_tick(&mapping.code(), &function, target, tick) {
        Ok(detour) => detour,
        Err(reason) => {
            sink.define(contend_trace::Definition::Skipped(block, reason.to_string()));
            return None;
        }
    };
    let original = mapping.file_bytes(&detour.depends_on)?.to_vec();
    Some(Site { block, counter, detour, original, is_installed: false })
}

/// Asks the program to keep from delicate work, such as unloading code. False if it is at some already.
fn lock(process: &Process) -> bool {
    process.patching.store(1, SeqCst);
    let is_safe = process.delicate.load(SeqCst) == 0;
    process.patching.store(is_safe.into(), SeqCst);
    is_safe
}

fn unlock(process: &Process) {
    process.patching.store(0, SeqCst);
}

/// Makes the probes of `spots` ready to be switched on, and returns those that are, with block and counter.
pub fn install(
    scene: &mut Scene,
    session: Session<'_>,
    id: ImageId,
    spots: &[Spot],
    blocks: &mut Blocks,
) -> Vec<(Spot, BlockId, usize)> {
    let Scene { program, sink, .. } = scene;
    let Some(image) = program.images.get_mut(&id) else { return Vec::new() };
    let Some((_, process)) = image.slot.and_then(|slot| session.process(slot)) else { return Vec::new() };
    // A filter installed by a raw system call passes the agent by.
    if process.sandboxed.load(Relaxed) != 0 || seccomp_depth(image.pid.0) > scene.seccomp_depth {
        process.sandboxed.store(1, Relaxed);
        sink.missing("Solo windows: the program has its own seccomp filter, so its threads are never held. Turn its sandbox off for one run.");
        return Vec::new();
    }
    let is_new = |image: &Image, spot| {
        image.patches.sites.get(spot).is_none_or(|site| site.as_ref().is_some_and(|site| !site.is_installed))
    };
    if spots.iter().any(|spot| is_new(image, spot)) {
        let written = prepare(image, process).and_then(|()| {
            spots.iter().try_for_each(|spot| {
                let mut site =
                    image.patches.sites.remove(spot).unwrap_or_else(|| plan(image, process, *spot, blocks, sink));
                let result = site
                    .as_mut()
                    .filter(|site| !site.is_installed)
                    .map_or(Ok(()), |site| write_setup(image, process, site));
                image.patches.sites.insert(*spot, site);
                result
            })
        });
        if let Err(line) = written {
            spots.iter().for_each(|spot| _ = image.patches.sites.insert(*spot, None));
            // A process that has just ended refuses everything.
            if image.memory().ok().is_none_or(|memory| memory.read(spots[0].function..spots[0].function + 1).is_some())
            {
                sink.missing(line);
            }
        }
    }
    let ready = spots
        .iter()
        .filter_map(|spot| Some((*spot, image.patches.sites.get(spot)?.as_ref().filter(|site| site.is_installed)?)));
    ready.inspect(|(_, site)| blocks.touch(site.counter)).map(|(spot, site)| (spot, site.block, site.counter)).collect()
}

fn write_setup(image: &Image, process: &Process, site: &mut Site) -> Result<(), String> {
    let memory = image.memory().map_err(memory::refusal)?;
    let written = lock(process).then(|| {
        let is_as_in_file = |range: Range<u64>| {
            let expected = image.mapping(range.start).and_then(|mapping| mapping.file_bytes(&range));
            expected.is_some() && memory.read(range).as_deref() == expected
        };
        let in_code = site.detour.setup.iter().filter(|write| !image.patches.is_ours(write.address));
        let mut touched = in_code
            .map(|write| write.address..write.address + write.bytes.len() as u64)
            .chain([site.detour.depends_on.clone()]);
        touched
            .all(is_as_in_file)
            .then(|| site.detour.setup.iter().try_for_each(|write| memory.write(write.address, &write.bytes)))
    });
    unlock(process);
    site.is_installed = written.flatten().transpose().map_err(|error| memory::refusal(&error))?.is_some();
    Ok(())
}

pub fn switch(scene: &mut Scene, session: Session<'_>, id: ImageId, spots: &[Spot], on: bool) {
    let Some(image) = scene.program.images.get_mut(&id) else { return };
    let (Ok(memory), before) = (image.memory(), scene.clock.now()) else { return };
    let process = image.slot.and_then(|slot| session.process(slot)).map(|(_, process)| process);
    if on && !process.is_some_and(lock) {
        return;
    }
    for Site { detour, original, .. } in spots.iter().filter_map(|spot| image.patches.sites.get(spot)?.as_ref()) {
        let (from, to) = if on { (detour.off, detour.on) } else { (detour.on, detour.off) };
        let expected = detour
            .depends_on
            .clone()
            .zip(original)
            .map(|(address, byte)| if address == detour.switch { from } else { *byte });
        if memory.read(detour.depends_on.clone()).is_some_and(|found| found.into_iter().eq(expected)) {
            _ = memory.write(detour.switch, &[to]);
        }
    }
    if on {
        image.patches.last_in = Some((before..Nanos(u64::MAX), spots.to_vec()));
    } else {
        process.into_iter().for_each(unlock);
        // The kernel reports a fork a little after it has copied the memory.
        image
            .patches
            .last_in
            .iter_mut()
            .for_each(|(when, _)| when.end = when.end.min(scene.clock.now() + Nanos::millis(2)));
    }
}

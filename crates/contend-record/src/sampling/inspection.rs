//! Reads a sample's registers against its code: the addresses in use around it, and whether the thread is spinning.

use contend_code::{Function, Nearness};
use contend_symbols::UnwindCache;
use contend_trace::{Access, LocationId, Nanos, RuntimeAddr, Sample, Spin, StackId, Tid};
use rustc_hash::FxHashMap;

use crate::data::{Data, Use};
use crate::experiment::Heat;
use crate::perf::Snapshot;
use crate::program::{Image, ImageId, Stack};
use crate::sink::Sink;

const ACCESSES_PER_SAMPLE: usize = 8;

/// The thread and moment of a sample, and where what it shows is written.
pub struct Moment<'a> {
    pub time: Nanos,
    pub tid: Tid,
    pub image: &'a mut Image,
    pub sink: &'a mut Sink,
    pub data: &'a mut Data,
    pub unwind_cache: &'a mut UnwindCache,
}

impl Moment<'_> {
    /// Whether the code there is Contend's own.
    pub fn is_in_observer(&self, ip: u64) -> bool {
        self.image.patches.is_ours(ip) || self.image.mapping(ip).is_some_and(|mapping| mapping.module.is_agent)
    }

    pub fn stack(&mut self, snapshot: &Snapshot<'_>) -> Stack {
        self.image.stack(self.unwind_cache, snapshot.start(), |address| snapshot.stack_word(address), self.sink)
    }
}

pub fn plain_sample(stack: StackId, period: Nanos) -> Sample {
    Sample { stack, period, spin: None, is_roaming: false, accesses: Vec::new() }
}

#[derive(Default)]
pub struct Inspector {
    /// Samples seen in functions that are not analysed yet.
    sightings: FxHashMap<(ImageId, u64), u8>,
    /// Set when a sample falls in code that was not hot before.
    pub saw_news: bool,
}

impl Inspector {
    /// A sample that stands for `period` of running time.
    pub fn inspect(
        &mut self,
        moment: &mut Moment<'_>,
        heat: &mut Heat,
        snapshot: &Snapshot<'_>,
        period: Nanos,
    ) -> Sample {
        let Stack { id, locations, frames } = moment.stack(snapshot);
        let (mut sample, image) = (plain_sample(id, period), &mut *moment.image);
        // Analysing a function costs more than a sample, so it must have been seen before.
        let is_hot = image.is_threaded
            && image.function_range(snapshot.ip).is_some_and(|function| {
                let mut seen_again = || {
                    let count = self.sightings.entry((image.id, function.start)).or_default();
                    *count = count.saturating_add(1);
                    u64::from(*count) >= (1 + (function.end - function.start) / 1024).min(50)
                };
                image.is_analysed(function.start) || seen_again()
            });
        if let Some(function) = is_hot.then(|| image.function(snapshot.ip)).flatten() {
            add_accesses(&mut sample, moment, &function, snapshot, &locations);
            heat.note_roaming(moment.tid, sample.is_roaming);
        }
        let image = &mut *moment.image;
        // Only a sleep or a yield can be called from a busy wait.
        let is_in_library =
            image.is_threaded && image.mapping(snapshot.ip).is_some_and(|mapping| mapping.module.is_runtime);
        let caller = frames.get(1).map(|(address, _)| *address).filter(|address| {
            is_in_library
                && sample.spin.is_none()
                && image.function_range(*address).is_some_and(|caller| image.is_analysed(caller.start))
        });
        if let Some(spin) = caller.and_then(|caller| image.function(caller)?.is_spinning_at(caller)) {
            sample.spin = Some(Spin { word: None, acquires: spin.acquires, counts_in: spin.counts_in, yields: true });
        }
        self.saw_news |=
            image.is_threaded && sample.spin.is_none() && !heat.add(image, frames.iter().map(|(address, _)| *address));
        sample
    }
}

fn add_accesses(
    sample: &mut Sample,
    moment: &mut Moment<'_>,
    function: &Function,
    snapshot: &Snapshot<'_>,
    locations: &[LocationId],
) {
    let Moment { time, tid, ref image, ref mut sink, ref mut data, .. } = *moment;
    let mut accesses = snapshot.accesses(function, image.memory().ok());
    accesses.retain(|access| !access.in_own_frame);
    accesses.sort_by_key(|access| {
        (access.nearness != Nearness::Stalled, !access.writes, access.instruction.abs_diff(snapshot.ip))
    });
    let mut seen = Vec::new();
    accesses.retain(|access| {
        !seen.contains(&(access.address, access.writes)) && {
            seen.push((access.address, access.writes));
            true
        }
    });
    accesses.truncate(ACCESSES_PER_SAMPLE);
    sample.spin = function.is_spinning_at(snapshot.ip).map(|spin| {
        let in_loop = accesses.iter().filter(|access| function.is_spinning_at(access.instruction).is_some());
        let word = in_loop
            .min_by_key(|access| (!access.atomic, access.instruction.abs_diff(snapshot.ip)))
            .or(accesses.iter().find(|access| access.atomic));
        Spin {
            word: word.map(|access| RuntimeAddr(access.address)),
            acquires: spin.acquires,
            counts_in: spin.counts_in,
            yields: false,
        }
    });
    let is_familiar = |access: &contend_code::Access| {
        access.nearness == Nearness::Stalled
            && data.lines.get(&(image.id, RuntimeAddr(access.address).line())).is_some_and(|line| line.stalls > 0)
    };
    sample.is_roaming =
        sample.spin.is_none() && function.follows_load(snapshot.ip) && !accesses.iter().any(is_familiar);
    for access in accesses {
        let (location, address) = (image.locate(access.instruction, sink), RuntimeAddr(access.address));
        let stalled = access.nearness == Nearness::Stalled;
        let is_lock = sample.spin.is_some_and(|spin| spin.word == Some(address));
        data.note(
            image.id,
            address,
            time,
            locations,
            Use::Access { tid, stalled: stalled || is_lock, writes: access.writes, atomic: access.atomic },
        );
        sample.accesses.push(Access {
            location,
            address,
            size: access.size,
            writes: access.writes,
            atomic: access.atomic,
            stalled,
        });
    }
}

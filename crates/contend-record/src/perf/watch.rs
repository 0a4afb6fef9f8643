//! Watches a cache line that one thread stalls on, to learn who else uses it.
//!
//! A thread that writes the line now and then hardly ever shows in a sample. A hardware watchpoint catches it in the
//! act. Each is allowed a few hits, and a line that nobody else touches costs none.

use contend_code::Nearness;
use contend_trace::sampling::Observation;
use contend_trace::{Access, CacheLine, Nanos, RuntimeAddr, Tid, What};

use super::record::{self, Body, Layout};
use super::{Event, Kind, Ring, Snapshot};
use crate::data::Use;
use crate::program::{ImageId, Stack};
use crate::scene::Scene;

/// The processor has four debug registers, of eight bytes each.
const WORDS_AT_ONCE: u64 = 4;
const HITS: i32 = 3;
const MOST_THREADS: usize = 3;
const MOST_LINES: u32 = 6;
const LEAST_STALLS: u32 = 12;

#[derive(Default)]
pub struct Watcher {
    lines_watched: u32,
    /// The parts of a line that are still to be watched, and the threads to watch.
    pending: Vec<(ImageId, u64, Vec<Tid>)>,
    armed: Vec<(Ring, Vec<Event>)>,
    armed_at: Nanos,
}

impl Watcher {
    pub fn step(&mut self, scene: &mut Scene) {
        if !self.armed.is_empty() && scene.now < self.armed_at + Nanos::millis(5) {
            return;
        }
        self.collect(scene);
        if self.pending.is_empty() && self.lines_watched < MOST_LINES + (scene.now.0 / 5_000_000_000) as u32 {
            self.choose(scene);
        }
        let Some((_, start, tids)) = self.pending.pop() else { return };
        self.armed = tids.into_iter().filter_map(|tid| arm(start, tid)).collect();
        self.armed_at = scene.now;
    }

    fn choose(&mut self, scene: &mut Scene) {
        let lines = scene.data.suspects.drain(..).filter_map(|key| Some((key, scene.data.lines.get(&key)?)));
        let unexplained = lines.filter(|(_, line)| {
            line.stalls >= LEAST_STALLS && !line.is_watched && !(line.is_shared && line.is_written)
        });
        let Some((key @ (id, line), user)) =
            unexplained.max_by_key(|(_, line)| line.stalls).map(|(key, line)| (key, line.first_user))
        else {
            return;
        };
        let Some(pid) = scene.program.images.get(&id).map(|image| image.pid) else { return };
        let mut others: Vec<_> =
            scene.threads.live.iter().filter(|(tid, thread)| thread.pid == pid && **tid != user).collect();
        others.sort_by_key(|(_, thread)| {
            (thread.state == crate::threads::State::Blocked, std::cmp::Reverse(thread.since))
        });
        let tids: Vec<_> = others
            .into_iter()
            .take(MOST_THREADS)
            .filter(|(_, thread)| {
                thread.state != crate::threads::State::Blocked || thread.since + Nanos::millis(10) > scene.now
            })
            .map(|(tid, _)| *tid)
            .collect();
        scene.data.lines.entry(key).and_modify(|line| line.is_watched = true);
        self.lines_watched += 1;
        let starts =
            (0..CacheLine::BYTES).step_by(WORDS_AT_ONCE as usize * 8).map(|offset| line.0 * CacheLine::BYTES + offset);
        self.pending = starts.map(|start| (id, start, tids.clone())).collect();
    }

    pub fn collect(&mut self, scene: &mut Scene) {
        let mut bytes = Vec::new();
        self.armed.drain(..).for_each(|(mut ring, _)| ring.drain(&mut bytes));
        let layout = Layout::of(&Kind::Watch(0).attributes());
        for record in record::split(&bytes, 0).filter_map(|range| layout.parse(&bytes[range])) {
            if let Body::Sample(sample) = &record.body
                && let Some(snapshot) = &sample.snapshot()
            {
                scene.budget.charge_events(Observation::WatchpointHit, 1);
                note_hit(scene, &record, snapshot);
            }
        }
    }
}

fn arm(start: u64, tid: Tid) -> Option<(Ring, Vec<Event>)> {
    let watch = |word| Event::open(&Kind::Watch(start + 8 * word).attributes(), Some(tid), None, None).ok();
    let events: Vec<_> = (0..WORDS_AT_ONCE).map_while(watch).collect();
    let ring = Ring::map(events.first()?, 4).ok()?;
    events[1..].iter().try_for_each(|event| event.write_to(&events[0])).ok()?;
    events.iter().for_each(|event| event.allow(HITS));
    Some((ring, events))
}

/// The trap comes after the instruction. If that is not plain from the registers, the hit is dropped.
fn note_hit(scene: &mut Scene, record: &record::Record<'_>, snapshot: &Snapshot<'_>) -> Option<()> {
    let Scene { program, sink, data, unwind_cache, clock, .. } = scene;
    let (image, time) = (program.image_of(record.pid)?, clock.of_kernel(record.time));
    let accesses = snapshot.accesses(&*image.function(snapshot.ip - 1)?, image.memory().ok());
    let hit = accesses.into_iter().find(|access| {
        let overlaps =
            access.address < snapshot.address + 8 && snapshot.address < access.address + u64::from(access.size);
        access.nearness == Nearness::Stalled && access.instruction < snapshot.ip && overlaps
    })?;
    let Stack { id: stack, locations, .. } =
        image.stack(unwind_cache, snapshot.start(), |address| snapshot.stack_word(address), sink);
    let (location, address) = (image.locate(hit.instruction, sink), RuntimeAddr(hit.address));
    sink.insist_on(location);
    data.note(
        image.id,
        address,
        time,
        &locations,
        Use::Access { tid: record.tid, stalled: true, writes: hit.writes, atomic: hit.atomic },
    );
    let access = Access { location, address, size: hit.size, writes: hit.writes, atomic: hit.atomic, stalled: false };
    sink.event(time, record.tid, What::Touch { stack, access });
    Some(())
}

//! Writes the flight recorder's contents as a recording of their own.

use std::io::{self, Write};
use std::sync::Arc;

use contend_trace::{CallBatchBuilder, Definition, Event, Item, Nanos, Reader, Tid, Usage, What, Writer, scope};
use rustc_hash::FxHashMap;

use super::glossary::Glossary;
use super::standing::Standing;

/// The events of a fraction of a second, as a trace without definitions.
pub struct Reel {
    pub bytes: Vec<u8>,
    pub earliest: Nanos,
    pub latest: Nanos,
    /// No later reel has an event before this, but for stragglers.
    pub watermark: Nanos,
}

impl Reel {
    /// `unbatched` takes even the batches apart that have only calls.
    pub fn events(&self, unbatched: bool) -> impl Iterator<Item = Event> {
        let reader = Reader::new(&self.bytes[..]).map(|reader| if unbatched { reader.unbatched() } else { reader });
        let items = reader.into_iter().flatten().flatten();
        items.filter_map(|item| if let Item::Event(event) = item { Some(event) } else { None })
    }
}

pub struct Excerpt {
    pub glossary: Glossary,
    /// After the reels that came before `reels`.
    pub standing: Standing,
    pub reels: Vec<Arc<Reel>>,
    /// What becomes time zero.
    pub start: Nanos,
}

impl Excerpt {
    pub fn write(self, output: impl Write) -> io::Result<()> {
        let Excerpt { glossary, mut standing, reels, start } = self;
        let mut writer = Writer::new(output)?;
        writer.define(&Definition::Scope(scope::Fact::Skipped(start)));
        let mut summary = None;
        for definition in glossary.into_definitions() {
            match definition {
                Definition::Summary(whole) => summary = Some(whole),
                _ => writer.define(&definition),
            }
        }
        let early = reels.iter().filter(|reel| reel.earliest < start).flat_map(|reel| reel.events(false));
        early.filter(|event| event.time < start).for_each(|event| standing.note(event));
        standing.restate(|tid, what| writer.event(&Event { time: Nanos::ZERO, tid, what }));
        let mut cut = Cut { start, standing, baselines: FxHashMap::default() };
        for reel in reels.iter().filter(|reel| reel.latest >= start) {
            write_batched(reel.events(true).filter_map(|event| cut.trim(event)), &mut writer);
            writer.advance(reel.watermark - start);
        }
        if let Some(mut summary) = summary {
            summary.wall = summary.wall - start;
            writer.define(&Definition::Summary(summary));
        }
        writer.finish().map(drop)
    }
}

/// Puts each thread's calls and marks back into a batch.
fn write_batched(events: impl Iterator<Item = Event>, writer: &mut Writer<impl Write>) {
    let mut batches = FxHashMap::default();
    for event in events {
        let batch = || CallBatchBuilder::new(event.time, 0);
        match event.what {
            What::Call(step) => batches.entry(event.tid).or_insert_with(batch).push(event.time, step),
            What::Mark(mark) => batches.entry(event.tid).or_insert_with(batch).mark(event.time, mark),
            _ => writer.event(&event),
        }
    }
    for (tid, (batch, time)) in batches.into_iter().map(|(tid, batch)| (tid, batch.finish())) {
        writer.event(&Event { time, tid, what: What::Calls(Box::new(batch)) });
    }
}

struct Cut {
    start: Nanos,
    standing: Standing,
    /// Each thread's running and runnable time before the start.
    baselines: FxHashMap<Tid, [Nanos; 2]>,
}

impl Cut {
    /// The part of an event that lies after the start, on the new clock. The exit of a call that began earlier comes
    /// when no other is open, and so closes nothing.
    fn trim(&mut self, Event { time, tid, mut what }: Event) -> Option<Event> {
        let since = Nanos(time.0.checked_sub(self.start.0)?);
        match &mut what {
            What::Wait(wait) => {
                (wait.weight, wait.length) = (wait.weight - (wait.length - since), wait.length.min(since))
            }
            What::Hold { length } | What::Observer { length, .. } => *length = since.min(*length),
            What::Kernel(event) => event.length_mut().into_iter().for_each(|length| *length = since.min(*length)),
            What::Strip(strip) if strip.length > since => return None,
            What::Start { .. } => _ = self.baselines.insert(tid, [Nanos::ZERO; 2]),
            What::Usage(usage) => {
                let [running, runnable] = self.baseline(time, tid, usage);
                (usage.running, usage.runnable) = (usage.running - running, usage.runnable - runnable);
            }
            _ => {}
        }
        Some(Event { time: since, tid, what })
    }

    /// Read off the line between the last totals before the start and the first after it.
    fn baseline(&mut self, time: Nanos, tid: Tid, usage: &Usage) -> [Nanos; 2] {
        *self.baselines.entry(tid).or_insert_with(|| {
            let unread = (Nanos::ZERO, Usage::default());
            let (then, before) = self.standing.usage(tid).unwrap_or(&unread);
            let share = (self.start - *then).as_f64() / (time - *then).as_f64().max(1.0);
            [(before.running, usage.running), (before.runnable, usage.runnable)]
                .map(|(before, after)| before + Nanos(((after - before).as_f64() * share) as u64))
        })
    }
}

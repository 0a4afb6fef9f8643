//! Each thread's own counts.
//!
//! In a program that we start, the kernel reports a thread's counts when it ends, so that none is missed, however short.
//! In one that was attached to, each thread of that moment has its own counters, which include the threads it starts.

use std::collections::BTreeMap;
use std::io;

use contend_trace::{Pid, Tid};
use perf_event_open_sys::bindings as sys;
use rustc_hash::FxHashMap;

use super::bank::{Bank, Row};
use crate::host::read_setting;
use crate::perf::fields::Fields;
use crate::perf::record::{self, Body, HEADER_BYTES, Header};
use crate::perf::{self, Batch, Channel, Event, Ring, Scope};
use crate::pmu::Reading;

/// Room for 400 threads that end within one slice.
const RING_PAGES: usize = 4;
const NAME_PAGES: usize = 16;
/// Later threads are counted among the rest.
const MOST_THREADS: usize = 100_000;

pub struct Thread {
    /// None for the rest: threads that still ran at the end, or whose report was lost.
    pub id: Option<(Pid, Tid)>,
    pub name: Option<String>,
    pub cpu_ns: u64,
    /// For each event: what was seen, and for what share of the thread's time.
    pub readings: Vec<(f64, f64)>,
}

/// Reports of threads that end.
struct Reports {
    /// With the event's row. The kernel lets only one thread at a time report on an event, so each has its own ring.
    rings: Vec<(usize, Ring)>,
    lives: Channel,
    batch: Batch,
    /// An event that is not inherited. Without one, the kernel may swap this thread's set of events with the program's,
    /// and it then pairs the two sets in different orders, which moves counts from one event to another.
    _distinction: Event,
}

#[derive(Default)]
pub struct Threads {
    reports: Option<Reports>,
    names: FxHashMap<Tid, String>,
    /// For each row.
    readings: BTreeMap<(Pid, Tid), Vec<Reading>>,
    rows: usize,
    attached: Option<Pid>,
}

impl Threads {
    /// To be called in the thread that opened the bank, before it starts the program.
    pub fn follow_children(bank: &Bank) -> io::Result<Threads> {
        let mut rings = Vec::new();
        for (index, row) in bank.rows.iter().enumerate() {
            for part in row.counter.iter().flat_map(|counter| &counter.parts) {
                rings.push((
                    index,
                    Ring::map(&part.handle, RING_PAGES).map_err(|_| io::Error::from_raw_os_error(libc::ENOMEM))?,
                ));
            }
        }
        let mut attributes = perf::recording_attributes(sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_DUMMY.into());
        let _distinction = Event::open(&attributes, Some(Tid(0)), None, None)?;
        attributes.set_comm(1);
        attributes.set_task(1);
        let lives = Channel::open(&[attributes.into()], Scope::Children, NAME_PAGES)?;
        Ok(Threads {
            reports: Some(Reports { rings, lives, batch: Batch::default(), _distinction }),
            rows: bank.rows.len(),
            ..Threads::default()
        })
    }

    pub fn attach(pid: Pid, tids: &[Tid]) -> Threads {
        let name = |&tid: &Tid| Some((tid, read_setting(format!("/proc/{}/task/{}/comm", pid.0, tid.0))?));
        Threads { names: tids.iter().filter_map(name).collect(), attached: Some(pid), ..Threads::default() }
    }

    pub fn drain(&mut self) {
        let Some(Reports { rings, lives, batch, .. }) = &mut self.reports else { return };
        lives.drain(batch);
        for (_, record) in batch.records() {
            let name = match record.body {
                Body::Fork { parent_tid, .. } => self.names.get(&parent_tid).cloned(),
                Body::Name { name, .. } => Some(String::from_utf8_lossy(name).into_owned()),
                _ => None,
            };
            if self.names.len() < 2 * MOST_THREADS {
                self.names.extend(name.map(|name| (record.tid, name)));
            }
        }
        let (mut bytes, rows) = (Vec::new(), self.rows);
        for (row, ring) in rings {
            bytes.clear();
            ring.drain(&mut bytes);
            for (id, reading) in record::split(&bytes, 0).filter_map(|range| report(&bytes[range])) {
                note(&mut self.readings, rows, id, *row, reading);
            }
        }
    }

    pub fn finish(mut self, bank: &Bank) -> Vec<Thread> {
        self.drain();
        if let Some(pid) = self.attached {
            for (index, row) in bank.rows.iter().enumerate() {
                for (tid, reading) in row.counter.iter().flat_map(|counter| counter.read_each()) {
                    note(&mut self.readings, bank.rows.len(), (pid, tid), index, reading.unwrap_or_default());
                }
            }
        }
        let describe = |id: Option<(Pid, Tid)>, readings: &[Reading]| {
            let cpu_ns = readings[bank.clock].running_ns;
            let cell = |(row, &reading): (&Row<_>, &Reading)| {
                (reading.value as f64 * row.line.event.scale, row.share(reading, cpu_ns, !row.line.takes_turns))
            };
            let name = id.and_then(|(_, tid)| self.names.get(&tid).cloned());
            Thread { id, name, cpu_ns, readings: bank.rows.iter().zip(readings).map(cell).collect() }
        };
        let mut threads: Vec<_> = self.readings.iter().map(|(&id, readings)| describe(Some(id), readings)).collect();
        let rest = bank.rows.iter().enumerate().map(|(index, row)| {
            let total = row.counter.as_ref().and_then(|counter| counter.read()).unwrap_or_default();
            self.readings.values().fold(total, |rest, readings| rest.since(readings[index]))
        });
        let rest = describe(None, &rest.collect::<Vec<_>>());
        threads.extend((self.attached.is_none() && rest.cpu_ns > 0).then_some(rest));
        threads
    }
}

fn note(readings: &mut BTreeMap<(Pid, Tid), Vec<Reading>>, rows: usize, id: (Pid, Tid), row: usize, reading: Reading) {
    if readings.len() < MOST_THREADS || readings.contains_key(&id) {
        let own = &mut readings.entry(id).or_insert_with(|| vec![Reading::default(); rows])[row];
        *own = own.beside(reading);
    }
}

fn report(record: &[u8]) -> Option<((Pid, Tid), Reading)> {
    Header::of(record).filter(|header| header.kind == sys::PERF_RECORD_READ)?;
    let mut fields = Fields(record.get(HEADER_BYTES..)?);
    let (pid, tid) = fields.halves()?;
    Some((
        (Pid(pid), Tid(tid)),
        Reading { value: fields.word()?, enabled_ns: fields.word()?, running_ns: fields.word()? },
    ))
}

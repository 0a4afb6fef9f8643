//! Perfetto's protobuf format, as track events. Its reader sorts them, so each is written as it comes.

mod fields;
mod wire;

use std::io::{self, Write};
use std::ops::Range;

use contend_analysis::query::{Field, Value};
use contend_trace::Nanos;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::canvas::{Canvas, Kind, Lane, Name, Row, Track};
use fields::{annotation, event, interned, packet, process, thread, trace, track};
use wire::Wire;

const SEQUENCE: u64 = 1;
const BUFFER_BYTES: usize = 256 << 10;
/// A lane's rows, and one more track for a process, which holds its tasks.
const TRACKS_PER_LANE: u64 = 8;
const TASK_GROUP: u64 = TRACKS_PER_LANE - 1;

pub struct Perfetto<W> {
    output: W,
    wire: Wire,
    /// By name, from 1.
    names: Vec<String>,
    detail_names: FxHashMap<Box<str>, u64>,
    /// Kept for its room.
    detail_ids: Vec<u64>,
    task_groups: FxHashSet<u64>,
    arrows: u64,
}

/// The row that is drawn on the lane's own track. The others are its children.
fn main_row(kind: Kind) -> Row {
    match kind {
        Kind::Machine => Row::Events,
        Kind::Thread => Row::Calls,
        Kind::Cpu | Kind::Process | Kind::Task | Kind::Counter => Row::State,
    }
}

fn lane_uuid(lane: u64) -> u64 {
    lane * TRACKS_PER_LANE
}

fn uuid(track: Track) -> u64 {
    lane_uuid(track.lane) + if track.row == main_row(track.kind) { 0 } else { 1 + track.row as u64 }
}

#[inline]
fn annotate<'a>(wire: &'a mut Wire, name: Name, details: &[Field<'_>], ids: &[u64]) -> &'a mut Wire {
    details.iter().zip(ids).fold(wire.number(event::NAME_ID, name.0.into()), |wire, ((_, value), id)| {
        wire.message(event::DEBUG_ANNOTATIONS, |wire| {
            wire.number(annotation::NAME_ID, *id);
            match *value {
                Value::Unsigned(number) | Value::Time(number) => wire.number(annotation::UNSIGNED, number),
                Value::Signed(number) => wire.number(annotation::SIGNED, number as u64),
                Value::Float(number) => wire.fixed(annotation::DOUBLE, number.to_bits()),
                Value::Bool(truth) => wire.number(annotation::BOOL, truth.into()),
                Value::Address(address) => wire.number(annotation::POINTER, address),
                Value::Text(ref text) => wire.text(annotation::TEXT, text),
                Value::Nested(ref value) => wire.text(annotation::TEXT, &value.to_string()),
            }
        })
    })
}

impl<W: Write> Perfetto<W> {
    pub fn new(output: W) -> Perfetto<W> {
        let (wire, names, detail_names, detail_ids, task_groups, arrows) = Default::default();
        let mut perfetto = Perfetto { output, wire, names, detail_names, detail_ids, task_groups, arrows };
        perfetto.packet(|wire| wire.number(packet::SEQUENCE_FLAGS, packet::INCREMENTAL_STATE_CLEARED));
        perfetto
    }

    #[inline(always)]
    fn packet(&mut self, write: impl FnOnce(&mut Wire) -> &mut Wire) {
        self.wire.message(trace::PACKET, |wire| write(wire.number(packet::SEQUENCE_ID, SEQUENCE)));
    }

    fn intern(&mut self, table: u32, id: u64, text: &str) {
        self.packet(|wire| {
            wire.message(packet::INTERNED_DATA, |wire| {
                wire.message(table, |wire| wire.number(interned::ID, id).text(interned::NAME, text))
            })
        });
    }

    fn detailed(&mut self, kind: u64, track: Track, time: Nanos, name: Name, details: &[Field<'_>]) {
        let mut ids = std::mem::take(&mut self.detail_ids);
        ids.clear();
        for (text, _) in details {
            ids.push(self.detail_names.get(&**text).copied().unwrap_or_else(|| {
                let id = self.detail_names.len() as u64 + 1;
                self.detail_names.insert((**text).into(), id);
                self.intern(interned::ANNOTATION_NAMES, id, text);
                id
            }));
        }
        self.event(kind, track, time, |wire| annotate(wire, name, details, &ids));
        self.detail_ids = ids;
    }

    fn describe(&mut self, uuid: u64, write: impl FnOnce(&mut Wire) -> &mut Wire) {
        self.packet(|wire| wire.message(packet::TRACK_DESCRIPTOR, |wire| write(wire.number(track::UUID, uuid))));
    }

    #[inline(always)]
    fn event(&mut self, kind: u64, track: Track, time: Nanos, write: impl FnOnce(&mut Wire) -> &mut Wire) {
        self.packet(|wire| {
            wire.number(packet::TIMESTAMP, time.0).message(packet::TRACK_EVENT, |wire| {
                write(wire.number(event::TYPE, kind).number(event::TRACK_UUID, uuid(track)))
            })
        });
    }
}

fn child<'a>(wire: &'a mut Wire, parent: u64, name: &str) -> &'a mut Wire {
    wire.number(track::PARENT_UUID, parent).text(track::NAME, name)
}

impl<W: Write> Canvas for Perfetto<W> {
    const SHOWS_DETAILS: bool = true;

    fn name(&mut self, name: Name, text: &str) {
        self.names.push(text.into());
        self.intern(interned::EVENT_NAMES, name.0.into(), text);
    }

    fn lane(&mut self, Lane { lane, kind, parent, name, pid, id, .. }: Lane) {
        let (name, pid, parent) = (self.names[name.0 as usize - 1].clone(), pid.into(), lane_uuid(parent));
        if kind == Kind::Task && self.task_groups.insert(parent) {
            self.describe(parent + TASK_GROUP, |wire| {
                child(wire, parent, "Tasks").number(track::CHILD_ORDERING, track::EXPLICIT)
            });
        }
        self.describe(lane_uuid(lane), |wire| match kind {
            Kind::Machine => {
                wire.text(track::NAME, &format!("CPUs of {name}")).number(track::CHILD_ORDERING, track::EXPLICIT)
            }
            Kind::Cpu => child(wire, parent, &format!("{name} {id}")).number(track::SIBLING_ORDER_RANK, id),
            Kind::Process => {
                wire.message(track::PROCESS, |wire| wire.number(process::PID, pid).text(process::NAME, &name))
            }
            Kind::Thread => wire.message(track::THREAD, |wire| {
                wire.number(thread::PID, pid).number(thread::TID, id).text(thread::NAME, &name)
            }),
            Kind::Task => {
                child(wire, parent + TASK_GROUP, &format!("{name} #{id}")).number(track::SIBLING_ORDER_RANK, id)
            }
            Kind::Counter => child(wire, parent, &name).message(track::COUNTER, |wire| wire),
        });
    }

    fn rename(&mut self, lane: Lane) {
        self.lane(lane);
    }

    fn track(&mut self, track: Track) {
        if track.row != main_row(track.kind) {
            self.describe(uuid(track), |wire| child(wire, lane_uuid(track.lane), track.row.name()));
        }
    }

    fn retire(&mut self, _: u64, _: Nanos) {}

    #[inline]
    fn begin(&mut self, track: Track, time: Nanos, name: Name) {
        self.event(event::SLICE_BEGIN, track, time, |wire| annotate(wire, name, &[], &[]));
    }

    #[inline]
    fn end(&mut self, track: Track, time: Nanos) {
        self.event(event::SLICE_END, track, time, |wire| wire);
    }

    fn slice(&mut self, track: Track, span: Range<Nanos>, name: Name, details: &[Field<'_>]) {
        self.detailed(event::SLICE_BEGIN, track, span.start, name, details);
        self.end(track, span.end);
    }

    fn instant(&mut self, track: Track, time: Nanos, name: Name, details: &[Field<'_>]) {
        self.detailed(event::INSTANT, track, time, name, details);
    }

    fn count(&mut self, track: Track, time: Nanos, value: f64) {
        self.event(event::COUNTER, track, time, |wire| wire.fixed(event::DOUBLE_COUNTER_VALUE, value.to_bits()));
    }

    fn arrow(&mut self, from: (Track, Nanos), to: (Track, Nanos), name: Name) {
        self.arrows += 1;
        let arrow = self.arrows;
        for ((track, time), field) in [(from, event::FLOW_IDS), (to, event::TERMINATING_FLOW_IDS)] {
            self.event(event::INSTANT, track, time, |wire| annotate(wire, name, &[], &[]).fixed(field, arrow));
        }
    }

    #[inline]
    fn spill(&mut self) -> io::Result<()> {
        if self.wire.0.len() >= BUFFER_BYTES {
            self.output.write_all(&self.wire.0)?;
            self.wire.0.clear();
        }
        Ok(())
    }

    fn finish(mut self, _: Nanos) -> io::Result<()> {
        self.output.write_all(&self.wire.0).and_then(|()| self.output.flush())
    }
}

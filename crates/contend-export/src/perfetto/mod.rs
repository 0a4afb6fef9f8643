//! Perfetto's protobuf format, as track events. Its reader sorts them, so each is written as it comes.

mod schema;

use std::io::{self, Write};
use std::ops::Range;

use contend_analysis::query::{Fields, Value};
use contend_trace::Nanos;
use rustc_hash::FxHashMap;

use crate::canvas::{Canvas, Kind, Lane, Name, Row, Track};
use schema::*;

const SEQUENCE: u32 = 1;
const BUFFER_BYTES: usize = 256 << 10;
/// A lane's rows, and one more track for a process, which holds its tasks.
const TRACKS_PER_LANE: u64 = 8;
const TASK_GROUP: u64 = TRACKS_PER_LANE - 1;

pub struct Perfetto<W> {
    output: W,
    buffer: Vec<u8>,
    /// By name, from 1.
    names: Vec<String>,
    detail_names: FxHashMap<String, u64>,
    /// Kept for its room.
    event: EventPacket,
    task_groups: rustc_hash::FxHashSet<u64>,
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

impl<W: Write> Perfetto<W> {
    pub fn new(output: W) -> Perfetto<W> {
        let (buffer, names, detail_names, task_groups, arrows) = Default::default();
        let event = EventPacket { trusted_packet_sequence_id: SEQUENCE, ..EventPacket::default() };
        let mut perfetto = Perfetto { output, buffer, names, detail_names, event, task_groups, arrows };
        perfetto.packet(TracePacket { sequence_flags: INCREMENTAL_STATE_CLEARED, ..TracePacket::default() });
        perfetto
    }

    fn packet(&mut self, packet: TracePacket) {
        prost::encoding::message::encode(
            PACKET,
            &TracePacket { trusted_packet_sequence_id: SEQUENCE, ..packet },
            &mut self.buffer,
        );
    }

    fn describe(&mut self, track: TrackDescriptor) {
        self.packet(TracePacket { track_descriptor: Some(track), ..TracePacket::default() });
    }

    fn intern(&mut self, data: InternedData) {
        self.packet(TracePacket { interned_data: Some(data), ..TracePacket::default() });
    }

    /// Adds to the next event.
    fn annotate(&mut self, details: &Fields<'_>) {
        for (name, value) in &details.0 {
            let name_iid = self.detail_names.get(&**name).copied().unwrap_or_else(|| {
                let iid = self.detail_names.len() as u64 + 1;
                self.detail_names.insert(name.to_string(), iid);
                self.intern(InternedData {
                    event_names: None,
                    debug_annotation_names: Some(InternedName { iid, name: name.to_string() }),
                });
                iid
            });
            let value = match value {
                Value::Unsigned(number) | Value::Time(number) => Annotation::Unsigned(*number),
                Value::Signed(number) => Annotation::Signed(*number),
                Value::Float(number) => Annotation::Double(*number),
                Value::Bool(truth) => Annotation::Bool(*truth),
                Value::Address(address) => Annotation::Pointer(*address),
                Value::Text(text) => Annotation::Text(text.to_string()),
                Value::Nested(value) => Annotation::Text(value.to_string()),
            };
            self.event.track_event.debug_annotations.push(DebugAnnotation { name_iid, value: Some(value) });
        }
    }

    #[inline]
    fn event(&mut self, kind: u32, track: Track, time: Nanos, name: Option<Name>) {
        self.event.timestamp = time.0;
        let event = &mut self.event.track_event;
        (event.r#type, event.track_uuid, event.name_iid) = (kind, uuid(track), name.map_or(0, |name| name.0.into()));
        prost::encoding::message::encode(PACKET, &self.event, &mut self.buffer);
        let event = &mut self.event.track_event;
        event.debug_annotations.clear();
        (event.double_counter_value, event.flow_ids, event.terminating_flow_ids) = (None, 0, 0);
    }
}

impl<W: Write> Canvas for Perfetto<W> {
    fn name(&mut self, name: Name, text: &str) {
        self.names.push(text.into());
        self.intern(InternedData {
            event_names: Some(InternedName { iid: name.0.into(), name: text.into() }),
            debug_annotation_names: None,
        });
    }

    fn lane(&mut self, Lane { lane, kind, parent, name, pid, id, .. }: Lane) {
        let (name, pid, parent_uuid) = (self.names[name.0 as usize - 1].clone(), pid as i32, lane_uuid(parent));
        let (own, sibling_order_rank) =
            (TrackDescriptor { uuid: lane_uuid(lane), ..TrackDescriptor::default() }, id as i32);
        if kind == Kind::Task && self.task_groups.insert(parent) {
            let (uuid, name) = (parent_uuid + TASK_GROUP, "Tasks".into());
            self.describe(TrackDescriptor {
                uuid,
                name,
                parent_uuid,
                child_ordering: ORDER_EXPLICIT,
                ..TrackDescriptor::default()
            });
        }
        self.describe(match kind {
            Kind::Machine => TrackDescriptor { name: format!("CPUs of {name}"), child_ordering: ORDER_EXPLICIT, ..own },
            Kind::Cpu => TrackDescriptor { name: format!("{name} {id}"), parent_uuid, sibling_order_rank, ..own },
            Kind::Process => TrackDescriptor { process: Some(ProcessDescriptor { pid, process_name: name }), ..own },
            Kind::Thread => {
                TrackDescriptor { thread: Some(ThreadDescriptor { pid, tid: id as i32, thread_name: name }), ..own }
            }
            Kind::Task => TrackDescriptor {
                name: format!("{name} #{id}"),
                parent_uuid: parent_uuid + TASK_GROUP,
                sibling_order_rank,
                ..own
            },
            Kind::Counter => TrackDescriptor { name, parent_uuid, counter: Some(()), ..own },
        });
    }

    fn rename(&mut self, lane: Lane) {
        self.lane(lane);
    }

    fn track(&mut self, track: Track) {
        if track.row != main_row(track.kind) {
            let (name, parent_uuid) = (track.row.name().into(), lane_uuid(track.lane));
            self.describe(TrackDescriptor { uuid: uuid(track), name, parent_uuid, ..TrackDescriptor::default() });
        }
    }

    fn retire(&mut self, _: u64, _: Nanos) {}

    #[inline]
    fn begin(&mut self, track: Track, time: Nanos, name: Name) {
        self.event(SLICE_BEGIN, track, time, Some(name));
    }

    #[inline]
    fn end(&mut self, track: Track, time: Nanos) {
        self.event(SLICE_END, track, time, None);
    }

    fn slice(&mut self, track: Track, span: Range<Nanos>, name: Name, details: &Fields<'_>) {
        self.annotate(details);
        self.begin(track, span.start, name);
        self.end(track, span.end);
    }

    fn instant(&mut self, track: Track, time: Nanos, name: Name, details: &Fields<'_>) {
        self.annotate(details);
        self.event(INSTANT, track, time, Some(name));
    }

    fn count(&mut self, track: Track, time: Nanos, value: f64) {
        self.event.track_event.double_counter_value = Some(value);
        self.event(COUNTER, track, time, None);
    }

    fn arrow(&mut self, from: (Track, Nanos), to: (Track, Nanos), name: Name) {
        self.arrows += 1;
        self.event.track_event.flow_ids = self.arrows;
        self.event(INSTANT, from.0, from.1, Some(name));
        self.event.track_event.terminating_flow_ids = self.arrows;
        self.event(INSTANT, to.0, to.1, Some(name));
    }

    #[inline]
    fn spill(&mut self) -> io::Result<()> {
        if self.buffer.len() >= BUFFER_BYTES {
            self.output.write_all(&self.buffer)?;
            self.buffer.clear();
        }
        Ok(())
    }

    fn finish(mut self, _: Nanos) -> io::Result<()> {
        self.output.write_all(&self.buffer).and_then(|()| self.output.flush())
    }
}

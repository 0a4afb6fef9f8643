//! The few fields of Perfetto's `TracePacket` that are written, under the names and numbers of its `.proto` files.

use prost::{Message, Oneof};

pub const INCREMENTAL_STATE_CLEARED: u32 = 1;
pub const SLICE_BEGIN: u32 = 1;
pub const SLICE_END: u32 = 2;
pub const INSTANT: u32 = 3;
pub const COUNTER: u32 = 4;
pub const ORDER_EXPLICIT: u32 = 3;

/// The field of `Trace` that holds the packets.
pub const PACKET: u32 = 1;

#[derive(Message)]
pub struct TracePacket {
    #[prost(uint32, tag = "10")]
    pub trusted_packet_sequence_id: u32,
    #[prost(message, optional, tag = "12")]
    pub interned_data: Option<InternedData>,
    #[prost(uint32, tag = "13")]
    pub sequence_flags: u32,
    #[prost(message, optional, tag = "60")]
    pub track_descriptor: Option<TrackDescriptor>,
}

#[derive(Message)]
pub struct InternedData {
    #[prost(message, optional, tag = "2")]
    pub event_names: Option<InternedName>,
    #[prost(message, optional, tag = "3")]
    pub debug_annotation_names: Option<InternedName>,
}

#[derive(Message)]
pub struct InternedName {
    #[prost(uint64, tag = "1")]
    pub iid: u64,
    #[prost(string, required, tag = "2")]
    pub name: String,
}

#[derive(Message)]
pub struct TrackDescriptor {
    #[prost(uint64, tag = "1")]
    pub uuid: u64,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(message, optional, tag = "3")]
    pub process: Option<ProcessDescriptor>,
    #[prost(message, optional, tag = "4")]
    pub thread: Option<ThreadDescriptor>,
    #[prost(uint64, tag = "5")]
    pub parent_uuid: u64,
    #[prost(message, optional, tag = "8")]
    pub counter: Option<()>,
    #[prost(uint32, tag = "11")]
    pub child_ordering: u32,
    #[prost(int32, tag = "12")]
    pub sibling_order_rank: i32,
}

#[derive(Message)]
pub struct ProcessDescriptor {
    #[prost(int32, required, tag = "1")]
    pub pid: i32,
    #[prost(string, tag = "6")]
    pub process_name: String,
}

#[derive(Message)]
pub struct ThreadDescriptor {
    #[prost(int32, required, tag = "1")]
    pub pid: i32,
    #[prost(int32, required, tag = "2")]
    pub tid: i32,
    #[prost(string, tag = "5")]
    pub thread_name: String,
}

/// A `TracePacket` with only an event, which is most of them.
#[derive(Message)]
pub struct EventPacket {
    #[prost(uint64, required, tag = "8")]
    pub timestamp: u64,
    #[prost(uint32, tag = "10")]
    pub trusted_packet_sequence_id: u32,
    #[prost(message, required, tag = "11")]
    pub track_event: TrackEvent,
}

#[derive(Message)]
pub struct TrackEvent {
    #[prost(message, repeated, tag = "4")]
    pub debug_annotations: Vec<DebugAnnotation>,
    #[prost(uint32, tag = "9")]
    pub r#type: u32,
    #[prost(uint64, tag = "10")]
    pub name_iid: u64,
    #[prost(uint64, tag = "11")]
    pub track_uuid: u64,
    #[prost(double, optional, tag = "44")]
    pub double_counter_value: Option<f64>,
    #[prost(fixed64, tag = "47")]
    pub flow_ids: u64,
    #[prost(fixed64, tag = "48")]
    pub terminating_flow_ids: u64,
}

#[derive(Message)]
pub struct DebugAnnotation {
    #[prost(uint64, tag = "1")]
    pub name_iid: u64,
    #[prost(oneof = "Annotation", tags = "2, 3, 4, 5, 6, 7")]
    pub value: Option<Annotation>,
}

#[derive(Oneof)]
pub enum Annotation {
    #[prost(bool, tag = "2")]
    Bool(bool),
    #[prost(uint64, tag = "3")]
    Unsigned(u64),
    #[prost(int64, tag = "4")]
    Signed(i64),
    #[prost(double, tag = "5")]
    Double(f64),
    #[prost(string, tag = "6")]
    Text(String),
    #[prost(uint64, tag = "7")]
    Pointer(u64),
}

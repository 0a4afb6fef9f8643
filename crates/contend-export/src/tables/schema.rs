//! The columns of each table. `docs/exports.md` says what they mean.

use super::table::Form::{self, Flag, Name, Number, Text};

pub const CALLS: [(&str, Form); 14] = [
    ("recording", Number),
    ("start_ns", Number),
    ("pid", Number),
    ("tid", Number),
    ("cpu", Number),
    ("task", Number),
    ("block", Name),
    ("block_id", Number),
    ("duration_ns", Number),
    ("net_ns", Number),
    ("running_ns", Number),
    ("depth", Number),
    ("context", Number),
    ("is_recursive", Flag),
];

pub const EVENTS: [(&str, Form); 11] = [
    ("recording", Number),
    ("time_ns", Number),
    ("pid", Number),
    ("tid", Number),
    ("cpu", Number),
    ("task", Number),
    ("kind", Name),
    ("name", Name),
    ("duration_ns", Number),
    ("stack", Number),
    ("fields", Text),
];

pub const MARKERS: [(&str, Form); 12] = [
    ("recording", Number),
    ("time_ns", Number),
    ("pid", Number),
    ("tid", Number),
    ("cpu", Number),
    ("task", Number),
    ("name", Name),
    ("argument_1", Number),
    ("argument_2", Number),
    ("argument_3", Number),
    ("argument_4", Number),
    ("fields", Text),
];

pub const LABELS: [(&str, Form); 3] = [("recording", Number), ("name", Name), ("arguments", Text)];

pub const STATES: [(&str, Form); 9] = [
    ("recording", Number),
    ("start_ns", Number),
    ("pid", Number),
    ("tid", Number),
    ("cpu", Number),
    ("task", Number),
    ("state", Name),
    ("duration_ns", Number),
    ("is_presumed", Flag),
];

pub const WAKEUPS: [(&str, Form); 7] = [
    ("recording", Number),
    ("time_ns", Number),
    ("waker_tid", Number),
    ("waker_task", Number),
    ("resumed_ns", Number),
    ("tid", Number),
    ("task", Number),
];

pub const TASKS: [(&str, Form); 8] = [
    ("recording", Number),
    ("task", Number),
    ("pid", Number),
    ("name", Name),
    ("scheduler", Name),
    ("key", Number),
    ("start_ns", Number),
    ("end_ns", Number),
];

pub const THREADS: [(&str, Form); 6] =
    [("recording", Number), ("pid", Number), ("tid", Number), ("name", Name), ("start_ns", Number), ("end_ns", Number)];

pub const BLOCKS: [(&str, Form); 6] =
    [("recording", Number), ("block_id", Number), ("block", Name), ("kind", Name), ("file", Name), ("line", Number)];

pub const STACKS: [(&str, Form); 6] =
    [("recording", Number), ("stack", Number), ("function", Name), ("file", Name), ("line", Number), ("frames", Text)];

pub const RECORDINGS: [(&str, Form); 6] = [
    ("recording", Number),
    ("trace", Name),
    ("program", Name),
    ("origin_ns", Number),
    ("wall_ns", Number),
    ("is_complete", Flag),
];
